// ulna bench: latency, load time and memory.
#include "command.h"
#include "inputs/inputs.h"
#include "records.h"
#include "reports.h"
#include "system/system.h"
#include "terminal.h"
#include "timing.h"

#include <stdlib.h>

enum { MOST_RUNS = 1000000 };

static bool has_fixed_inputs(const ulna_model *model) {
    bool fixed = true;
    for (size_t i = 0; i < ulna_model_input_count(model); i++) {
        fixed &= ulna_shape_is_known(&ulna_model_input(model, i)->tensor->shape);
    }
    return fixed;
}

// With open sizes the count depends on the inputs, and takes a profiled run of a new model.
static ulna_status count_macs(job *work, const input_set *inputs, uint64_t *macs,
                              ulna_error *error) {
    if (has_fixed_inputs(work->model)) {
        *macs = model_macs(work->model);
        return ULNA_OK;
    }
    work->options.profile = true;
    work->options.on_message = NULL;
    ULNA_TRY(job_load(work, error));
    ULNA_TRY(inputs_set(inputs, work->session, error));
    ULNA_TRY(job_run(work, error));
    const ulna_event *event = NULL;
    for (size_t i = 0; (event = ulna_session_event(work->session, i)); i++) {
        *macs += event->macs;
    }
    return ULNA_OK;
}

static ulna_status measure(job *work, input_set *inputs, sample_list *times, json_t *result,
                           ulna_error *error) {
    const double opened = now_ms();
    ULNA_TRY(job_load(work, error));
    const double load_ms = now_ms() - opened;
    ULNA_TRY(inputs_read(work, MISSING_ARE_RANDOM, inputs, error));
    ULNA_TRY(inputs_set(inputs, work->session, error));
    const double started = now_ms();
    ULNA_TRY(job_run(work, error));
    const double first_run_ms = now_ms() - started;
    const uint64_t peak_bytes = peak_resident_bytes(); // before the samples add to it
    ULNA_TRY(time_runs(work, MOST_RUNS, times, NULL, NULL, error));
    const size_t arena_bytes = ulna_session_statistics(work->session)->arena_bytes;
    const size_t weight_bytes = ulna_model_report(work->model)->weight_bytes;
    uint64_t macs = 0;
    ULNA_TRY(count_macs(work, inputs, &macs, error));

    put_count(result, "runs", times->count);
    put_number(result, "min_ms", samples_quantile(times, 0));
    put_number(result, "median_ms", samples_quantile(times, 0.5));
    put_number(result, "p99_ms", samples_quantile(times, 0.99));
    put_number(result, "load_ms", load_ms);
    put_number(result, "first_run_ms", first_run_ms);
    put_count(result, "peak_rss_bytes", peak_bytes);
    put_count(result, "arena_bytes", arena_bytes);
    put_count(result, "weight_bytes", weight_bytes);
    put_count(result, "macs", macs);
    return ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    sample_list times = {0};
    input_set inputs = {0};
    const ulna_status status = measure(work, &inputs, &times, result, error);
    inputs_free(&inputs);
    free(times.values);
    return status;
}

static void show(const json_t *result) {
    static const column fields[] = {
        {"median (ms)", "median_ms", CELL_FIXED},
        {"fastest (ms)", "min_ms", CELL_FIXED},
        {"p99 (ms)", "p99_ms", CELL_FIXED},
        {"runs", "runs"},
        {"load (ms)", "load_ms", CELL_FIXED},
        {"first run (ms)", "first_run_ms", CELL_FIXED},
        {"peak memory", "peak_rss_bytes", CELL_BYTES},
        {"arena", "arena_bytes", CELL_BYTES},
        {"weights", "weight_bytes", CELL_BYTES},
        {"multiply-adds", "macs"},
        {0},
    };
    print_fields(fields, result);
}

const command bench_command = {
    "bench", "MODEL", "Measure latency, load time and memory", {"model", "session", "timing"},
    execute, show,
};
