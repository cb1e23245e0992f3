#include "conform/trial.h"

#include "data/difference.h"
#include "memory.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 5, SPOILED_RUN = 1, SESSIONS = 4 };

// What open dimensions are in each run: the first size comes back, one run is empty, and one has
// the batch of 1 that a backend with static shapes gets.
static const int64_t open_sizes[RUNS] = {6, 1, 11, 0, 6};

// The inputs of one run, and what `ref` made of them.
typedef struct sample {
    array inputs[MOST_INPUTS];
    ulna_session *reference;
    ulna_status status;
} sample;

typedef struct trial {
    const job *work;
    const maker *made;
    ulna_model *model;
    sample samples[RUNS];
} trial;

// A session of the backend's, which goes through all the samples from `first` on.
typedef struct runner {
    const trial *shared;
    size_t first;
    verdict result;
} runner;

static ulna_status make_inputs(const maker *m, size_t run, sample *made, ulna_error *error) {
    uint64_t random = m->random + (run * 0x9E3779B97F4A7C15U);
    for (size_t i = 0; i < m->input_count; i++) {
        const ulna_tensor *tensor = ulna_network_input(m->network, i)->tensor;
        array *values = &made->inputs[i];
        *values = (array){tensor->type, tensor->shape};
        for (int32_t axis = 0; axis < values->shape.rank; axis++) {
            int64_t *dim = &values->shape.dims[axis];
            *dim = *dim < 0 ? open_sizes[run] : *dim;
        }
        value_range range = m->ranges[i];
        if (range.spoils_a_run && run == SPOILED_RUN) {
            range.low = range.high += 100;
        }
        ULNA_TRY(array_allocate(values, error));
        fill_array(values, range, &random);
    }
    return ULNA_OK;
}

// Inputs are copied in some runs and used where they lie in others.
static ulna_status feed_and_run(const trial *t, ulna_session *session, size_t run,
                                ulna_error *error) {
    for (size_t i = 0; i < t->made->input_count; i++) {
        const array *values = &t->samples[run].inputs[i];
        ULNA_TRY((run % 2 ? ulna_session_set_input : ulna_session_bind_input)(
            session, i, values->data, array_bytes(values), &values->shape, error));
    }
    return ulna_session_run(session, error);
}

// Relative L2, except that results near zero, where sums cancel, are measured against 1/8.
static double distance(const array *found, const array *expected) {
    const difference total = difference_between(found, expected);
    const double least_size = (double)array_numbers(expected) / 64;
    return total.squared_error == 0
               ? 0
               : sqrt(total.squared_error / fmax(total.squared_size, least_size));
}

static ulna_status compare_steps(const array *found, const array *expected, int64_t allowed,
                                 ulna_error *fault) {
    double most = 0;
    for (size_t i = 0; i < array_count(expected); i++) {
        most = fmax(most, fabs(array_stored(found, i) - array_stored(expected, i)));
    }
    return most <= (double)allowed
               ? ULNA_OK
               : ULNA_FAIL(fault, ULNA_BACKEND_ERROR,
                           "an output of %s%s is off by %.0f steps, above %lld",
                           ulna_type_name(found->type), ulna_shape_text(&found->shape).text, most,
                           (long long)allowed);
}

static ulna_status compare_output(runner *r, const ulna_tensor *found,
                                  const ulna_tensor *expected) {
    const optional_number given = r->shared->work->given->tolerance;
    ulna_error *fault = &r->result.fault;
    if (found->type != expected->type || !ulna_shape_equal(&found->shape, &expected->shape)) {
        return ULNA_FAIL(fault, ULNA_BACKEND_ERROR, "an output is %s%s, not %s%s",
                         ulna_type_name(found->type), ulna_shape_text(&found->shape).text,
                         ulna_type_name(expected->type), ulna_shape_text(&expected->shape).text);
    }
    const double tolerance =
        given.given ? given.value : default_tolerance(found->type, ULNA_PRECISION_FP32);
    const array ours = array_of(found);
    const array theirs = array_of(expected);
    const double error = distance(&ours, &theirs);
    r->result.error = fmax(r->result.error, error);
    const int64_t steps = r->shared->work->given->steps;
    if (steps && ulna_is_quantized(found)) {
        return compare_steps(&ours, &theirs, steps, fault);
    }
    if (!(error <= tolerance)) {
        return ULNA_FAIL(fault, ULNA_BACKEND_ERROR, "an output of %s%s is off by %.3g, above %g",
                         ulna_type_name(found->type), ulna_shape_text(&found->shape).text, error,
                         tolerance);
    }
    return ULNA_OK;
}

static ulna_status check_run(runner *r, ulna_session *session, size_t run) {
    const sample *expected = &r->shared->samples[run];
    ulna_error error;
    const ulna_status status = feed_and_run(r->shared, session, run, &error);
    if (status != expected->status) {
        return ULNA_FAIL(&r->result.fault, ULNA_BACKEND_ERROR,
                         "where ref gives status %d, it gives %d%s%.1900s", expected->status,
                         status, status ? ": " : "", status ? error.message : "");
    }
    for (size_t i = 0; status == ULNA_OK && ulna_session_output(session, i); i++) {
        ULNA_TRY(compare_output(r, ulna_session_output(session, i),
                                ulna_session_output(expected->reference, i)));
    }
    return ULNA_OK;
}

static void *run_session(void *argument) {
    runner *r = argument;
    ulna_session *session = NULL;
    ulna_status status = ulna_session_create(r->shared->model, &session, &r->result.fault);
    for (size_t i = 0; status == ULNA_OK && i < RUNS; i++) {
        status = check_run(r, session, (r->first + i) % RUNS);
    }
    ulna_session_free(session);
    return NULL;
}

static verdict run_sessions(const trial *t, size_t count) {
    runner runners[SESSIONS] = {{t}};
    pthread_t threads[SESSIONS];
    size_t started = 1;
    for (size_t i = 0; i < count; i++) {
        runners[i] = (runner){t, i, {.is_claimed = true}};
    }
    while (started < count &&
           !pthread_create(&threads[started], NULL, run_session, &runners[started])) {
        started++;
    }
    run_session(&runners[0]);
    verdict result = runners[0].result;
    for (size_t i = 1; i < started; i++) {
        pthread_join(threads[i], NULL);
        result.error = fmax(result.error, runners[i].result.error);
        result.fault = result.fault.status ? result.fault : runners[i].result.fault;
    }
    if (started < count) {
        ulna_error_set(&result.fault, ULNA_OUT_OF_MEMORY, "cannot start %zu threads", count);
    }
    return result;
}

// A sample may fail, as with an index out of range. The backend must then fail in the same way.
static ulna_status run_reference(trial *t, ulna_model_options options, ulna_error *error) {
    ulna_model *model = NULL;
    options.backends = "ref";
    ulna_status status = ulna_optimize(t->made->network, &options, &model, error);
    for (size_t run = 0; status == ULNA_OK && run < RUNS; run++) {
        sample *each = &t->samples[run];
        status = make_inputs(t->made, run, each, error);
        status = status ? status : ulna_session_create(model, &each->reference, error);
        each->status = status ? status : feed_and_run(t, each->reference, run, NULL);
    }
    ulna_model_free(model);
    return status;
}

// A conversion that the optimiser added has its origin in another kind of layer.
static bool is_added_conversion(const ulna_layer *layer) {
    return layer->op == ULNA_OP_CONVERT && layer->origin_count == 1 &&
           strcmp(layer->origins[0].op, ulna_layer_kind(layer)) != 0;
}

static bool has_layer_on(const ulna_model *model, const char *backend) {
    const ulna_report *report = ulna_model_report(model);
    bool found = false;
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placement = report->placements[i];
        found = found || (strcmp(placement->backend, backend) == 0 &&
                          !is_added_conversion(placement->layer));
    }
    return found;
}

static void note_refusal(void *is_refused, const ulna_layer *layer, const char *reasons) {
    (void)layer;
    (void)reasons;
    *(bool *)is_refused = true;
}

// It only asks, and so spares the backend's compiler.
static bool claims_all(const maker *m, ulna_model_options options, const char *backend) {
    options.backends = backend;
    options.no_simplify = true; // or a layer that does nothing would pass for claimed
    bool is_refused = false;
    return ulna_check_support(m->network, &options, note_refusal, &is_refused, NULL) == ULNA_OK &&
           !is_refused;
}

// Simplifying would offer the layers in float32 too, and taking those is no claim on these.
static bool claims_halves(const maker *m, ulna_model_options options, const char *backend) {
    options.precision = ULNA_PRECISION_FP16;
    options.no_simplify = true;
    ulna_model *model = NULL;
    const bool claims = ulna_optimize(m->network, &options, &model, NULL) != ULNA_OK ||
                        has_layer_on(model, backend);
    ulna_model_free(model);
    return claims;
}

verdict run_trial(const job *work, const maker *m, bool simplify, bool is_concurrent) {
    const char *backend = work->given->operand;
    char *backends = format_text(strcmp(backend, "ref") ? "%s,ref" : "%s", backend);
    ulna_model_options options = work->options;
    options.backends = backends;
    options.no_simplify = !simplify;
    options.on_message = NULL;
    const ulna_type type = m->encoding->type;
    const bool is_half = type == ULNA_FLOAT16 || type == ULNA_BFLOAT16;
    if (is_half && simplify && !claims_halves(m, options, backend)) {
        free(backends);
        return (verdict){0};
    }
    if (type == ULNA_FLOAT16 || (is_half && !simplify)) {
        options.precision = ULNA_PRECISION_FP16; // or the layers would be offered in float32
    }
    trial t = {work, m};
    verdict result = {.is_claimed = true};
    if (!(work->given->claims && claims_all(m, options, backend)) &&
        ulna_optimize(m->network, &options, &t.model, &result.fault) == ULNA_OK) {
        result.is_claimed = has_layer_on(t.model, backend);
        const bool is_refused = strcmp(backend, "ref") != 0 && has_layer_on(t.model, "ref");
        if (result.is_claimed && !work->given->claims &&
            run_reference(&t, options, &result.fault) == ULNA_OK) {
            result = run_sessions(&t, is_concurrent ? SESSIONS : 1);
        }
        result.is_refused = is_refused;
    }
    for (sample *each = t.samples; each < t.samples + RUNS; each++) {
        ulna_session_free(each->reference);
        for (size_t i = 0; i < m->input_count; i++) {
            free(each->inputs[i].data);
        }
    }
    ulna_model_free(t.model);
    free(backends);
    return result;
}
