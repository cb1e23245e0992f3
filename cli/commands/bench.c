// ulna bench: latency, load time and memory.
#include "command.h"
#include "data/inputs.h"
#include "records.h"
#include "terminal.h"
#include "timing.h"

#include <stdlib.h>

enum { MOST_RUNS = 1000000 };

// getrusage() would count the memory of whichever process started this one.
static uint64_t peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    unsigned long long kibibytes = 0;
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        (void)sscanf(line, "VmHWM: %llu", &kibibytes);
    }
    if (status) {
        (void)fclose(status);
    }
    return kibibytes * 1024;
}

static uint64_t count_macs(const ulna_report *report) {
    uint64_t macs = 0;
    for (size_t i = 0; i < report->placement_count; i++) {
        macs += ulna_layer_macs(report->placements[i]->layer);
    }
    return macs;
}

static ulna_status measure(job *work, series *times, json_t *result, ulna_error *error) {
    const double opened = now_ms();
    ULNA_TRY(job_load(work, error));
    const double load_ms = now_ms() - opened;
    ULNA_TRY(inputs_feed(work, MISSING_ARE_RANDOM, error));
    const double started = now_ms();
    ULNA_TRY(job_run(work, error));
    const double first_run_ms = now_ms() - started;
    const uint64_t peak_bytes = peak_resident_bytes(); // before the samples add to it
    ULNA_TRY(time_runs(work, MOST_RUNS, times, NULL, NULL, error));

    const ulna_report *report = ulna_model_report(work->model);
    put_count(result, "runs", times->count);
    put_number(result, "min_ms", series_quantile(times, 0));
    put_number(result, "median_ms", series_quantile(times, 0.5));
    put_number(result, "p99_ms", series_quantile(times, 0.99));
    put_number(result, "load_ms", load_ms);
    put_number(result, "first_run_ms", first_run_ms);
    put_count(result, "peak_rss_bytes", peak_bytes);
    put_count(result, "arena_bytes", ulna_session_statistics(work->session)->arena_bytes);
    put_count(result, "weight_bytes", report->weight_bytes);
    put_count(result, "macs", count_macs(report));
    return ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    series times = {0};
    const ulna_status status = measure(work, &times, result, error);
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
