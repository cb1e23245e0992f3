// ulna profile: the time, share and achieved rate of each layer.
#include "command.h"
#include "data/writing.h"
#include "inputs/inputs.h"
#include "memory.h"
#include "records.h"
#include "reports.h"
#include "terminal.h"
#include "timing.h"

#include <stdlib.h>

enum { MOST_RUNS = 200 };

typedef struct layer_samples {
    sample_list ms;
    ulna_event last;
    char *kernel;
} layer_samples;

typedef struct profile {
    const ulna_report *report;
    layer_samples *layers; // one for each placement
    sample_list run_ms, reference_shares;
} profile;

static void record_run(void *user, const ulna_session *session) {
    profile *samples = user;
    const ulna_event *event = NULL;
    for (size_t i = 0, position = 0; (event = ulna_session_event(session, i)); i++) {
        position = find_placement(samples->report, event, position);
        layer_samples *layer = &samples->layers[position];
        samples_add(&layer->ms, (double)event->nanoseconds / 1e6);
        layer->last = *event;
        if (!layer->kernel && event->kernel) {
            layer->kernel = format_text("%s", event->kernel);
        }
    }
    samples_add(&samples->reference_shares, reference_share(session));
}

static json_t *describe_layer(layer_samples *layer, double total_ms) {
    const ulna_event *event = &layer->last;
    const double ms = samples_quantile(&layer->ms, 0.5);
    json_t *record = placement_record(event->placement, layer->kernel);
    put_number(record, "median_ms", ms);
    put_number(record, "min_ms", samples_quantile(&layer->ms, 0));
    put_number(record, "share", total_ms > 0 ? ms / total_ms : 0);
    put_count(record, "calls", event->calls);
    put_count(record, "macs", event->macs);
    put_count(record, "bytes", event->bytes);
    put(record, "gmacs_per_second",
        event->macs && ms > 0 ? json_real((double)event->macs / ms / 1e6) : json_null());
    put(record, "gigabytes_per_second",
        ms > 0 ? json_real((double)event->bytes / ms / 1e6) : json_null());
    return record;
}

static json_t *describe_layers(profile *samples) {
    const ulna_report *report = samples->report;
    double total_ms = 0;
    for (size_t i = 0; i < report->placement_count; i++) {
        total_ms += holds_other_layers(report->placements[i])
                        ? 0
                        : samples_quantile(&samples->layers[i].ms, 0.5);
    }
    json_t *layers = json_array();
    for (size_t i = 0; i < report->placement_count; i++) {
        if (samples->layers[i].ms.count > 0) {
            append(layers, describe_layer(&samples->layers[i], total_ms));
        }
    }
    return layers;
}

// The layers summed by backend and kernel, slowest first.
static json_t *describe_kernels(const json_t *layers) {
    json_t *kernels = json_array();
    json_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        char *name = format_text("%s %s", get_text(layer, "backend"), get_text(layer, "kernel"));
        json_t *sum = json_object_get(by_name, name);
        if (!sum) {
            sum = json_pack("{ss,ss}", "backend", get_text(layer, "backend"), "kernel",
                            get_text(layer, "kernel"));
            put(by_name, name, json_incref(sum));
            append(kernels, sum);
        }
        put_count(sum, "layer_count", (uint64_t)get_number(sum, "layer_count") + 1);
        put_number(sum, "median_ms", get_number(sum, "median_ms") + get_number(layer, "median_ms"));
        put_number(sum, "share", get_number(sum, "share") + get_number(layer, "share"));
        free(name);
    }
    json_decref(by_name);
    sort_records(kernels, "median_ms");
    return kernels;
}

static json_t *describe_phases(const ulna_report *report) {
    json_t *phases = json_array();
    for (size_t i = 0; i < report->phase_count; i++) {
        append(phases, json_pack("{ss,sf}", "name", report->phases[i]->name, "ms",
                                 (double)report->phases[i]->nanoseconds / 1e6));
    }
    return phases;
}

// The Chrome trace format: a complete ("X") event for each layer, with times in microseconds.
static ulna_status write_trace(const ulna_session *session, const char *path, ulna_error *error) {
    draft file;
    ULNA_TRY(draft_open(path, &file, error));
    json_t *events = json_array();
    const ulna_event *event = NULL;
    for (size_t i = 0; (event = ulna_session_event(session, i)); i++) {
        json_t *layer = placement_record(event->placement, event->kernel);
        put_count(layer, "calls", event->calls);
        put_count(layer, "macs", event->macs);
        // A loop's layers have their turns summed and so overlap: each gets a track of its own.
        const json_int_t track = event->calls > 1 ? (json_int_t)i + 2 : 1;
        append(events,
               json_pack("{ss,ss,ss,sf,sf,si,sI,so}", "name", get_text(layer, "name"), "cat",
                         get_text(layer, "backend"), "ph", "X", "ts", (double)event->start / 1e3,
                         "dur", (double)event->nanoseconds / 1e3, "pid", 1, "tid", track, "args",
                         layer));
    }
    json_t *trace = json_pack("{so}", "traceEvents", events);
    (void)json_dumpf(trace, file.stream, JSON_REAL_PRECISION(15));
    json_decref(trace);
    return drafts_commit(&file, 1, error);
}

static ulna_status measure(job *work, profile *samples, json_t *result, ulna_error *error) {
    ULNA_TRY(inputs_feed(work, MISSING_ARE_RANDOM, error));
    ULNA_TRY(time_runs(work, MOST_RUNS, &samples->run_ms, record_run, samples, error));
    if (work->given->trace) {
        ULNA_TRY(write_trace(work->session, work->given->trace, error));
    }
    json_t *layers = describe_layers(samples);
    put_count(result, "runs", samples->run_ms.count);
    put_number(result, "median_ms", samples_quantile(&samples->run_ms, 0.5));
    put_number(result, "min_ms", samples_quantile(&samples->run_ms, 0));
    put_number(result, "ref_share", samples_quantile(&samples->reference_shares, 0.5));
    put(result, "layers", layers);
    put(result, "kernels", describe_kernels(layers));
    put(result, "phases", describe_phases(samples->report));
    return ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    work->options.profile = true;
    ULNA_TRY(job_load(work, error));
    const ulna_report *report = ulna_model_report(work->model);
    profile samples = {report, allocate_list(report->placement_count, sizeof *samples.layers)};
    const ulna_status status = measure(work, &samples, result, error);
    for (size_t i = 0; i < report->placement_count; i++) {
        free(samples.layers[i].ms.values);
        free(samples.layers[i].kernel);
    }
    free(samples.layers);
    free(samples.run_ms.values);
    free(samples.reference_shares.values);
    return status;
}

static void show(const json_t *result) {
    static const column layer_columns[] = {
        {"ms", "median_ms", CELL_FIXED},
        {"fastest", "min_ms", CELL_FIXED},
        {"share", "share", CELL_PERCENT},
        {"GMAC/s", "gmacs_per_second", CELL_FIXED},
        {"GB/s", "gigabytes_per_second", CELL_FIXED},
        {"backend", "backend"},
        {"kernel", "kernel"},
        {"output", "shape", CELL_SHAPE},
        {"in the file", "from"},
        {0},
    };
    static const column kernel_columns[] = {
        {"ms", "median_ms", CELL_FIXED},
        {"share", "share", CELL_PERCENT},
        {"layers", "layer_count", CELL_NUMBER},
        {"backend", "backend"},
        {"kernel", "kernel"},
        {0},
    };
    static const column phase_columns[] = {{"ms", "ms", CELL_FIXED}, {"loading", "name"}, {0}};
    json_t *rows = with_origin_summaries(json_object_get(result, "layers"));
    print_table(layer_columns, rows);
    json_decref(rows);
    print_gap(stdout);
    print_table(phase_columns, json_object_get(result, "phases"));
    print_gap(stdout);
    print_table(kernel_columns, json_object_get(result, "kernels"));
    print_gap(stdout);
    print_line(stdout, "A run takes %.3f ms (the median of %.0f; the fastest took %.3f ms).",
               get_number(result, "median_ms"), get_number(result, "runs"),
               get_number(result, "min_ms"));
    print_reference_share(get_number(result, "ref_share"));
}

const command profile_command = {
    "profile",
    "MODEL",
    "Show each layer's time, share and achieved rate",
    {"model", "session", "timing"},
    execute,
    show,
};
