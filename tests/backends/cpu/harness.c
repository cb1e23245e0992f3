// Runs kernel cases on every target and thread count, against `ref`.
#include "backends/cpu/harness.h"

#include "backends/cpu/targets.h"
#include "base/half.h"
#include "os/clock.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OUTPUTS = 8, DEFAULT_ROUNDS = 24, LARGE_ROUND = 2 };

// Few threads get several tasks each; with many, some get none.
static const int thread_counts[] = {1, 2, 3, 16};

typedef struct job {
    const kernel_case *test;
    size_t rounds;
    bool timed;
    const char *isa; // NULL for all
    fixture *f;
} job;

// What one backend made of a trial.
typedef struct result {
    char label[96];
    size_t count;
    ulna_tensor outputs[MAX_OUTPUTS];
    guarded memory[MAX_OUTPUTS];
} result;

static void release_result(result *r) {
    for (size_t i = 0; i < r->count; i++) {
        guarded_release(&r->memory[i]);
    }
}

// `expected` gives the outputs' sizes; without it they stay in the session and are copied.
static void run_model(trial *t, const result *expected, result *r) {
    fixture *f = t->f;
    fixture_optimize(f);
    for (size_t i = 0; i < t->input_count; i++) {
        expect_ok(f, ulna_session_bind_input(f->session, i, t->inputs[i].data, t->inputs[i].size,
                                             t->hides_rows ? &t->shapes[i] : NULL, &f->error));
    }
    r->count = ulna_model_output_count(f->model);
    assert_in_range(r->count, 1, MAX_OUTPUTS);
    for (size_t i = 0; expected && i < r->count; i++) {
        const guarded memory = r->memory[i] = guarded_allocate(t, expected->memory[i].size);
        memset(memory.data, 0xA5, memory.size);
        expect_ok(f, ulna_session_bind_output(f->session, i, memory.data, memory.size, &f->error));
    }
    expect_ok(f, ulna_session_run(f->session, &f->error));
    for (size_t i = 0; i < r->count; i++) {
        r->outputs[i] = *ulna_session_output(f->session, i);
        if (!expected) {
            r->memory[i] = guarded_allocate(t, ulna_tensor_bytes(&r->outputs[i]));
            if (r->memory[i].size) {
                memcpy(r->memory[i].data, r->outputs[i].data, r->memory[i].size);
            }
        }
        r->outputs[i].data = r->memory[i].data;
    }
}

static void print_text(void *user, const char *text, size_t length) {
    (void)user;
    print_error("%.*s", (int)length, text);
}

#define FAIL_TRIAL(t, r, format, ...)                                                              \
    do {                                                                                           \
        ulna_network_print((t)->network, print_text, NULL);                                        \
        fail_msg("round %zu, %s: " format, (t)->round, (r)->label, __VA_ARGS__);                   \
    } while (0)

// By default float16 layers would run in float32.
static ulna_precision precision_of(const trial *t) {
    if (t->is_bf16) {
        return ULNA_PRECISION_BF16;
    }
    return t->needs_fp16 ? ULNA_PRECISION_FP16 : ULNA_PRECISION_FP32;
}

static double float_at(const ulna_tensor *tensor, size_t i) {
    if (tensor->type == ULNA_FLOAT64) {
        return ((const double *)tensor->data)[i];
    }
    if (tensor->type == ULNA_FLOAT32) {
        return ((const float *)tensor->data)[i];
    }
    const uint16_t bits = ((const uint16_t *)tensor->data)[i];
    return tensor->type == ULNA_FLOAT16 ? ulna_float16_to_float(bits)
                                        : ulna_bfloat16_to_float(bits);
}

static void compare_floats(const trial *t, const result *r, const ulna_tensor *found,
                           const ulna_tensor *wanted) {
    const size_t count = ulna_tensor_count(wanted);
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        const double size = fabs(float_at(wanted, i));
        largest = isfinite(size) && size > largest ? size : largest;
    }
    for (size_t i = 0; i < count; i++) {
        const double a = float_at(found, i);
        const double b = float_at(wanted, i);
        const double scale = t->is_relative && isfinite(b) ? fabs(b) : largest;
        if (a != b && !(isnan(a) && isnan(b)) && !(fabs(a - b) <= t->tolerance * scale)) {
            FAIL_TRIAL(t, r, "element %zu is %.17g, not %.17g", i, a, b);
        }
    }
}

static void compare(const trial *t, const result *r, const result *expected) {
    for (size_t output = 0; output < expected->count; output++) {
        const ulna_tensor *found = &r->outputs[output];
        const ulna_tensor *wanted = &expected->outputs[output];
        assert_true(ulna_shape_equal(&found->shape, &wanted->shape));
        if (ulna_type_is_float(wanted->type)) {
            compare_floats(t, r, found, wanted);
            continue;
        }
        const uint8_t *a = found->data;
        const uint8_t *b = wanted->data;
        for (size_t i = 0, size = ulna_tensor_bytes(wanted); i < size; i++) {
            if (a[i] != b[i]) {
                FAIL_TRIAL(t, r, "byte %zu of output %zu is %d, not %d", i, output, a[i], b[i]);
            }
        }
    }
}

static void expect_all_on_cpu(const trial *t, const result *r) {
    const ulna_report *report = ulna_model_report(t->f->model);
    size_t steps = 0;
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placement = report->placements[i];
        steps += strcmp(placement->backend, "cpu") == 0;
        if (strcmp(placement->backend, "ref") == 0) {
            FAIL_TRIAL(t, r, "%s was left to ref: %s", placement->layer->name,
                       placement->refusal_count ? placement->refusals[0]->reason : "");
        }
    }
    if (t->steps && steps != t->steps) {
        FAIL_TRIAL(t, r, "%zu layers ran on cpu, not %zu", steps, t->steps);
    }
}

// The name of the target's own microkernel that the case is for, or NULL.
static const char *wanted_microkernel(const trial *t, const cpu_target *target) {
    const cpu_microkernel *record = NULL;
    for (size_t i = 0; t->microkernel && (record = ulna_cpu_microkernel_at(i)); i++) {
        if (record->features == target->features &&
            strncmp(record->name, t->microkernel, strlen(t->microkernel)) == 0) {
            return record->name;
        }
    }
    return NULL;
}

// Pipelines and batched products are not named for their microkernels.
static void expect_microkernel(const trial *t, const result *r, const char *name) {
    const ulna_report *report = ulna_model_report(t->f->model);
    for (size_t i = 0; name && i < report->placement_count; i++) {
        const char *kernel = report->placements[i]->kernel;
        if (strstr(kernel, name) || strstr(kernel, "pipeline") || strstr(kernel, "batched")) {
            return;
        }
    }
    if (name) {
        FAIL_TRIAL(t, r, "it chose %s, not %s", report->placements[0]->kernel, name);
    }
}

// The shortest run within a tenth of a second, in microseconds.
static double time_session(fixture *f) {
    const uint64_t begun = ulna_nanoseconds();
    uint64_t best = UINT64_MAX;
    for (uint64_t start = begun; start - begun < 100000000; start = ulna_nanoseconds()) {
        expect_ok(f, ulna_session_run(f->session, &f->error));
        const uint64_t taken = ulna_nanoseconds() - start;
        best = taken < best ? taken : best;
    }
    return (double)best / 1000;
}

static void check_target(trial *t, const cpu_target *target, const result *expected,
                         double ref_time) {
    const char *isa = target->name;
    fixture *f = t->f;
    ulna_option options[] = {{"cpu.isa", ULNA_OPTION_TEXT, {.text = isa}},
                             {"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 1}},
                             {"cpu.spin_us", ULNA_OPTION_INTEGER, {.integer = 0}}};
    f->options = (ulna_model_options){"cpu,ref", options, ULNA_COUNT_OF(options),
                                      .precision = precision_of(t)};
    // A small layer stays on one thread, so one count in each round is enough for it.
    const size_t first = t->large ? 0 : t->round % ULNA_COUNT_OF(thread_counts);
    for (size_t i = first; i < (t->large ? ULNA_COUNT_OF(thread_counts) : first + 1); i++) {
        const int threads = thread_counts[i];
        options[1].value.integer = threads;
        result r = {0};
        (void)snprintf(r.label, sizeof r.label, "%s on %d threads", isa, threads);
        run_model(t, expected, &r);
        expect_all_on_cpu(t, &r);
        expect_microkernel(t, &r, wanted_microkernel(t, target));
        compare(t, &r, expected);
        if (ref_time > 0 && threads == 1) {
            const double time = time_session(f);
            print_message("  %-12s %-28s %10.1f us %8.1f times ref's speed\n", isa,
                          ulna_model_report(f->model)->placements[0]->kernel, time,
                          ref_time / time);
        }
        release_result(&r);
    }
}

static bool note_narrow_tensors(void *found, const ulna_layer *layer, size_t depth) {
    (void)depth;
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        const ulna_tensor *tensor =
            i < layer->input_count ? layer->inputs[i] : layer->outputs[i - layer->input_count];
        *(bool *)found |= tensor && tensor->type != ULNA_BOOL && ulna_type_bits(tensor->type) < 32;
    }
    return true;
}

// Targets with dot products add nothing for types of 32 bits or more, so those would only run the
// same kernels again.
static bool repeats_a_target(const trial *t, const cpu_target *target) {
    bool is_narrow = precision_of(t) != ULNA_PRECISION_FP32;
    ulna_network_visit(t->network, note_narrow_tensors, &is_narrow);
    return !is_narrow &&
           (target->features & (ULNA_CPU_AVX_VNNI | ULNA_CPU_AVX512_VNNI | ULNA_CPU_NEON_DOT));
}

static bool suits(const job *j, const trial *t, const cpu_target *target) {
    if (!target->is_usable || (j->isa && strcmp(j->isa, target->name) != 0) ||
        (t->needs_fp16 && !(target->features & ULNA_CPU_NEON_FP16))) {
        return false;
    }
    return t->microkernel ? wanted_microkernel(t, target) != NULL
                          : j->isa || !(target->is_on_request || repeats_a_target(t, target));
}

static void check_targets(const job *j, trial *t) {
    t->f->options =
        (ulna_model_options){.backends = "ref", .no_simplify = true, .precision = precision_of(t)};
    result expected = {"ref"};
    run_model(t, NULL, &expected);
    const double ref_time = j->timed ? time_session(t->f) : 0;
    cpu_target target;
    for (size_t i = 0; ulna_cpu_target_at(i, &target); i++) {
        if (suits(j, t, &target)) {
            check_target(t, &target, &expected, ref_time);
        }
    }
    release_result(&expected);
}

static void run_round(const job *j, size_t round) {
    fixture *f = j->f;
    fixture_restart(f);
    trial t = {f, f->network, round + 1, round, j->timed || round == LARGE_ROUND, 1e-5F};
    for (const char *letter = j->test->name; *letter; letter++) {
        t.seed = (t.seed * 131) + (uint8_t)*letter;
    }
    fixture_output(f, j->test->build(&t));
    size_t targets = 0;
    cpu_target target;
    for (size_t i = 0; ulna_cpu_target_at(i, &target); i++) {
        targets += suits(j, &t, &target);
    }
    if (targets) {
        check_targets(j, &t);
    }
    for (size_t i = 0; i < t.input_count; i++) {
        guarded_release(&t.inputs[i]);
    }
    if (!targets) {
        skip();
    }
}

static void run_job(void **state) {
    const job *j = *state;
    for (size_t round = 0; round < j->rounds; round++) {
        run_round(j, round);
    }
}

static int start_job(void **state) {
    job *j = *state;
    void *f = NULL;
    const int status = fixture_setup(&f);
    j->f = f;
    return status;
}

static int end_job(void **state) {
    void *f = ((job *)*state)->f;
    return fixture_teardown(&f);
}

static void name_what_was_not_run(void) {
    cpu_target target;
    for (size_t i = 0; ulna_cpu_target_at(i, &target); i++) {
        if (target.is_usable) {
            continue;
        }
        print_message("Not run, as this processor lacks it: %s", target.name);
        const cpu_microkernel *record = NULL;
        for (size_t j = 0; (record = ulna_cpu_microkernel_at(j)); j++) {
            if (record->features == target.features) {
                print_message(" %s", record->name);
            }
        }
        print_message("\n");
    }
}

int run_kernel_cases(int argc, char **argv, const kernel_case *cases, size_t count) {
    static const struct option flags[] = {{"time", no_argument, NULL, 't'},
                                          {"rounds", required_argument, NULL, 'r'},
                                          {"isa", required_argument, NULL, 'i'},
                                          {0}};
    job chosen = {0};
    for (int flag = 0; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == '?') {
            return 2;
        }
        chosen.timed |= flag == 't';
        chosen.isa = flag == 'i' ? optarg : chosen.isa;
        chosen.rounds = flag == 'r' ? strtoul(optarg, NULL, 10) : chosen.rounds;
    }
    if (optind < argc) {
        cmocka_set_test_filter(argv[optind]);
    }
    job *jobs = calloc(count, sizeof *jobs);
    struct CMUnitTest *tests = calloc(count, sizeof *tests);
    for (size_t i = 0; jobs && tests && i < count; i++) {
        const size_t usual = cases[i].rounds ? cases[i].rounds : DEFAULT_ROUNDS;
        const size_t unasked = chosen.timed ? 1 : usual;
        jobs[i] =
            (job){&cases[i], chosen.rounds ? chosen.rounds : unasked, chosen.timed, chosen.isa};
        tests[i] = (struct CMUnitTest){cases[i].name, run_job, start_job, end_job, &jobs[i]};
    }
    const int failed = !jobs || !tests || _cmocka_run_group_tests("cpu", tests, count, NULL, NULL);
    name_what_was_not_run();
    free(jobs);
    free(tests);
    return failed;
}
