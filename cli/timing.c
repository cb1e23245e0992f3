// The measuring loop that bench and profile share.
#include "timing.h"

#include "memory.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

void samples_add(sample_list *samples, double value) {
    samples->values = grow_list(samples->values, samples->count, sizeof *samples->values);
    samples->values[samples->count++] = value;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_quantile(sample_list *samples, double fraction) {
    if (samples->count == 0) {
        return 0;
    }
    qsort(samples->values, samples->count, sizeof *samples->values, ascending);
    const double position = fraction * (double)(samples->count - 1);
    const double below = samples->values[(size_t)floor(position)];
    const double above = samples->values[(size_t)ceil(position)];
    return below + ((above - below) * (position - floor(position)));
}

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return ((double)time.tv_sec * 1e3) + ((double)time.tv_nsec / 1e6);
}

// A cache would grow from run to run, and no longer suit the inputs.
static ulna_status empty_caches(const job *work, ulna_error *error) {
    const ulna_port *state = NULL;
    for (size_t i = 0; (state = ulna_model_state(work->model, i)); i++) {
        if (!ulna_shape_is_known(&state->tensor->shape)) {
            return ulna_session_reset(work->session, error);
        }
    }
    return ULNA_OK;
}

ulna_status time_runs(job *work, size_t most_runs, sample_list *times, run_observer *after_run,
                      void *user, ulna_error *error) {
    enum { DEFAULT_SECONDS = 2, WARM_UP_RUNS = 5, WARM_UP_MS = 200 };
    const arguments *given = work->given;
    const size_t runs = given->runs ? (size_t)given->runs : most_runs;
    double seconds = given->seconds;
    if (seconds == 0) {
        seconds = given->runs ? INFINITY : DEFAULT_SECONDS;
    }
    const double warm = now_ms() + WARM_UP_MS;
    for (int i = 0; i < WARM_UP_RUNS && now_ms() < warm; i++) {
        ULNA_TRY(empty_caches(work, error));
        ULNA_TRY(job_run(work, error));
    }
    const double deadline = now_ms() + (seconds * 1e3);
    do {
        ULNA_TRY(empty_caches(work, error));
        const double start = now_ms();
        ULNA_TRY(job_run(work, error));
        samples_add(times, now_ms() - start);
        if (after_run) {
            after_run(user, work->session);
        }
    } while (times->count < runs && now_ms() < deadline);
    return ULNA_OK;
}
