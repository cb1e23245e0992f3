#include "fuzz/exercise.h"

#include "base/memory.h"
#include "fuzz/values.h"
#include "support/fixture.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_INPUT = 1 << 18, MOST_BOUND = 16, TIME_LIMIT_NS = 500 * 1000 * 1000 };

#if defined(__x86_64__)
#define LOWER_ISA "avx2"
#else
#define LOWER_ISA "auto"
#endif

typedef struct engine {
    ulna_model *model;
    ulna_session *session;
    void *inputs[MOST_BOUND]; // each of its exact size, so that a sanitizer sees past its end
} engine;

typedef struct attempt {
    const fuzz_target *target;
    const exercise_settings *settings;
    uint64_t hash; // of the input; it decides the options and what is fed
    size_t live;
    exercise_result result;
    ulna_runtime *runtime;
    ulna_network *network;
    engine tested, reference;
    ulna_error error;
} attempt;

static void *allocate(void *user, size_t size, size_t alignment) {
    attempt *a = user;
    void *pointer = NULL;
    if (++a->result.allocations == a->settings->failing_allocation ||
        posix_memalign(&pointer, alignment, size) != 0) {
        return NULL;
    }
    if (a->settings->filler) {
        memset(pointer, a->settings->filler, size);
    }
    a->live++;
    return pointer;
}

static void release(void *user, void *pointer) {
    ((attempt *)user)->live--;
    free(pointer);
}

// For the status of a call that was given `&a->error`.
static ulna_status checked(attempt *a, ulna_status status) {
    if (status != ULNA_OK && (a->error.status != status || !*a->error.message)) {
        report_finding("status %d came with error %d, '%s'", status, a->error.status,
                       a->error.message);
    }
    if (status == ULNA_BACKEND_ERROR) {
        report_finding("%s", a->error.message);
    }
    if (status != ULNA_OK && a->settings->is_verbose) {
        (void)fprintf(stderr, "error: %s\n", a->error.message);
    }
    a->result.was_cut_short |= status == ULNA_LIMIT_EXCEEDED || status == ULNA_TIMED_OUT;
    *a->error.message = '\0';
    return status;
}

static void write_text(void *user, const char *text, size_t length) {
    if (((const attempt *)user)->settings->is_verbose) {
        (void)fwrite(text, 1, length, stderr);
    }
}

static ulna_status start(attempt *a, const ulna_model_options *options, engine *made) {
    ULNA_TRY(checked(a, ulna_optimize(a->network, options, &made->model, &a->error)));
    ULNA_TRY(checked(a, ulna_session_create(made->model, &made->session, &a->error)));
    ulna_session_set_time_limit(made->session, TIME_LIMIT_NS);
    ulna_session_set_seed(made->session, a->hash);
    return ULNA_OK;
}

// What the model leaves open is at first typical, and then small.
static ulna_shape some_shape(const ulna_tensor *input, int round, uint64_t seed) {
    ulna_shape shape = round == 0 || input->shape.rank < 0 ? input->typical_shape : input->shape;
    shape = shape.rank < 0 ? (ulna_shape)ULNA_SHAPE(2, ULNA_UNKNOWN) : shape;
    const int64_t open = round == 0 ? 3 : random_below(&seed, 6);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis] < 0 ? open : shape.dims[axis];
    }
    return shape;
}

static ulna_status feed(attempt *a, engine *e, size_t index, const ulna_tensor *fed) {
    const size_t size = ulna_tensor_bytes(fed);
    if (index >= MOST_BOUND || !size) {
        return ulna_session_set_input(e->session, index, fed->data, size, &fed->shape, &a->error);
    }
    ulna_release(&ulna_default_allocator, e->inputs[index]);
    e->inputs[index] = ulna_allocate(&ulna_default_allocator, size);
    if (!e->inputs[index]) {
        report_finding("no memory for an input");
    }
    memcpy(e->inputs[index], fed->data, size);
    return ulna_session_bind_input(e->session, index, e->inputs[index], size, &fed->shape,
                                   &a->error);
}

static void release_inputs(const engine *e) {
    for (size_t i = 0; i < MOST_BOUND; i++) {
        ulna_release(&ulna_default_allocator, e->inputs[i]);
    }
}

static ulna_status feed_and_run(attempt *a, engine *e, int round, value_style style) {
    static int64_t data[LARGEST_INPUT / sizeof(int64_t)];
    uint64_t seed = a->hash + (uint64_t)round;
    for (size_t i = 0; i < ulna_model_input_count(e->model); i++) {
        ulna_tensor fed = *ulna_model_input(e->model, i)->tensor;
        fed.shape = some_shape(&fed, round, a->hash);
        fed.data = data;
        if (ulna_tensor_count(&fed) > sizeof data || ulna_tensor_bytes(&fed) > sizeof data) {
            return ULNA_LIMIT_EXCEEDED;
        }
        fill_values(&fed, style, &seed);
        ULNA_TRY(checked(a, feed(a, e, i, &fed)));
    }
    ULNA_TRY(checked(a, ulna_session_run(e->session, &a->error)));
    const ulna_tensor *output = NULL;
    for (size_t i = 0; (output = ulna_session_output(e->session, i)); i++) {
        ulna_hash_bytes(&a->result.outputs, output->data,
                        output->data ? ulna_tensor_bytes(output) : 0);
    }
    return ULNA_OK;
}

static bool is_verdict(ulna_status status) {
    return status != ULNA_OUT_OF_MEMORY && status != ULNA_LIMIT_EXCEEDED &&
           status != ULNA_TIMED_OUT;
}

// The optimiser may drop a layer that would have failed, but must not bring a failure about.
static void compare(attempt *a, int round, ulna_status status) {
    if (feed_and_run(a, &a->reference, round, TAME_VALUES) != ULNA_OK || !is_verdict(status)) {
        return;
    }
    if (status != ULNA_OK) {
        report_finding("ref runs it, but cpu gives status %d", status);
    }
    const ulna_tensor *found = NULL;
    for (size_t i = 0; (found = ulna_session_output(a->tested.session, i)); i++) {
        if (strcmp(found->name, UNCOMPARED) != 0) {
            compare_values(found, ulna_session_output(a->reference.session, i));
        }
    }
}

static void compile(attempt *a, const ulna_model_options *options) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%016" PRIx64, a->settings->compile_into, a->hash);
    checked(a, ulna_compile(a->network, options, path, &a->error));
}

// Most inputs get the defaults. The others take turns at what a user may change.
static void vary(const attempt *a, ulna_model_options *options, ulna_option *isa) {
    const uint64_t turn = a->target->keeps_options || a->settings->compile_into ? 0 : a->hash % 16;
    options->no_simplify = turn == 1 || turn == 2;
    options->backends = turn == 2 || turn == 3 ? "ref" : NULL;
    if (turn == 4 && !a->target->compares) {
        options->precision = a->hash & 16 ? ULNA_PRECISION_FP16 : ULNA_PRECISION_BF16;
    }
    options->profile = turn == 5;
    isa->value.text = turn == 6 || turn == 7 ? "portable" : turn > 11 ? LOWER_ISA : "auto";
}

static void run_other_signatures(attempt *a) {
    const char *name = NULL;
    for (size_t i = 1; (name = ulna_model_signature_name(a->tested.model, i)); i++) {
        engine part = {0};
        if (!checked(a, ulna_model_signature(a->tested.model, name,
                                             (const ulna_model **)&part.model, &a->error)) &&
            !checked(a,
                     ulna_session_signature(a->tested.session, name, &part.session, &a->error))) {
            feed_and_run(a, &part, 0, TAME_VALUES);
        }
        release_inputs(&part);
    }
}

static void optimize_and_run(attempt *a) {
    ulna_option cpu[] = {{"cpu.isa"}, {"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 1}}};
    ulna_model_options options = {.backend_options = cpu, .backend_option_count = 2};
    vary(a, &options, cpu);
    if (options.profile || a->settings->is_verbose) {
        ulna_network_print(a->network, write_text, a);
    }
    const ulna_status started = start(a, &options, &a->tested);
    const ulna_model_options plain = {.backends = "ref", .no_simplify = true};
    const bool compares = a->target->compares && start(a, &plain, &a->reference) == ULNA_OK;
    if (started != ULNA_OK) {
        if (compares) {
            compare(a, 0, started);
        }
        return;
    }
    if (options.profile && !a->settings->is_verbose) {
        ulna_model_draw(a->tested.model, write_text, a);
    }
    for (int round = 0; round < 3; round++) {
        const value_style style = round == 1 ? WILD_VALUES : TAME_VALUES;
        const ulna_status status = feed_and_run(a, &a->tested, round, style);
        if (compares && style == TAME_VALUES) {
            compare(a, round, status);
        }
        if (round == 0 && status == ULNA_OK && a->settings->compile_into) {
            compile(a, &options);
        }
        if (round == 1) {
            run_other_signatures(a);
        }
    }
}

exercise_result exercise(const fuzz_target *target, ulna_bytes input,
                         const exercise_settings *settings) {
    ulna_hash hash = {0};
    ulna_hash_bytes(&hash, input.data, input.size);
    attempt a = {target, settings, hash.low};
    const ulna_runtime_options options = {.allocator = {allocate, release, &a},
                                          .max_model_bytes = 16 << 20,
                                          .max_session_bytes = 8 << 20,
                                          .max_layers = 1000,
                                          .max_layer_work = target->compares ? 1 << 18 : 1 << 17,
                                          .max_loop_ms = 5,
                                          .max_fold_bytes = 1 << 17,
                                          .max_fold_work = 1 << 17};
    if (!checked(&a, ulna_runtime_create(&options, &a.runtime, &a.error)) &&
        !checked(&a, target->read(a.runtime, input, &a.network, &a.error))) {
        optimize_and_run(&a);
    }
    ulna_runtime_free(a.runtime); // any order will do
    ulna_network_free(a.network);
    const engine engines[] = {a.tested, a.reference};
    for (size_t i = 0; i < ULNA_COUNT_OF(engines); i++) {
        ulna_model_free(engines[i].model);
        ulna_session_free(engines[i].session);
        release_inputs(&engines[i]);
    }
    if (a.live) {
        report_finding("%zu allocations were never released", a.live);
    }
    return a.result;
}
