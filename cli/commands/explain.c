// ulna explain: where each layer runs and why, what was fused, and what is copied.
#include "command.h"
#include "data/writing.h"
#include "inputs/inputs.h"
#include "memory.h"
#include "records.h"
#include "reports.h"
#include "terminal.h"

#include <stdlib.h>

static json_t *describe_placement(const ulna_placement *placement, const char *kernel) {
    static const char *const edge_names[] = {[ULNA_EDGE_DIRECT] = "direct",
                                             [ULNA_EDGE_EXPORTED] = "exported",
                                             [ULNA_EDGE_COPIED] = "copied"};
    const ulna_layer *layer = placement->layer;
    json_t *refused = json_array();
    for (size_t i = 0; i < placement->refusal_count; i++) {
        json_t *refusal = json_object();
        put_text(refusal, "backend", placement->refusals[i]->backend);
        put_text(refusal, "reason", placement->refusals[i]->reason);
        append(refused, refusal);
    }
    json_t *fused = json_array();
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        append(fused, text_record(ulna_layer_kind(layer->body->layers[i])));
    }
    json_t *edges = json_array();
    for (size_t i = 0; i < layer->input_count; i++) {
        append(edges, text_record(layer->inputs[i] ? edge_names[placement->edges[i]] : NULL));
    }
    json_t *memory = json_array();
    for (size_t i = 0; i < layer->output_count; i++) {
        append(memory, text_record(placement->memory[i]));
    }
    json_t *record = placement_record(placement, kernel);
    put(record, "partition",
        placement->partition == SIZE_MAX ? json_null()
                                         : json_integer((json_int_t)placement->partition));
    put_count(record, "depth", placement->depth);
    put(record, "refused", refused);
    put(record, "fused", fused);
    put(record, "edges", edges);
    put(record, "memory", memory);
    return record;
}

static json_t *describe_layers(const ulna_report *report, const ulna_session *session) {
    const char **kernels = allocate_list(report->placement_count, sizeof *kernels);
    const ulna_event *event = NULL;
    for (size_t i = 0, position = 0; (event = ulna_session_event(session, i)); i++) {
        position = find_placement(report, event, position);
        kernels[position] = event->kernel;
    }
    json_t *layers = json_array();
    for (size_t i = 0; i < report->placement_count; i++) {
        append(layers, describe_placement(report->placements[i], kernels[i]));
    }
    free(kernels);
    return layers;
}

static void write_text(void *stream, const char *text, size_t length) {
    (void)fwrite(text, 1, length, stream);
}

static ulna_status write_picture(const ulna_model *model, const char *path, ulna_error *error) {
    draft file;
    ULNA_TRY(draft_open(path, &file, error));
    ulna_model_draw(model, write_text, file.stream);
    return drafts_commit(&file, 1, error);
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    work->options.profile = true;
    ULNA_TRY(job_load(work, error));
    if (work->given->dot) {
        ULNA_TRY(write_picture(work->model, work->given->dot, error));
    }
    // Only a run tells the arena and the kernels for its shapes. Made-up inputs may not suit the
    // model, and the rest is worth having without them.
    const bool ran =
        inputs_feed(work, MISSING_ARE_RANDOM, error) == ULNA_OK && job_run(work, error) == ULNA_OK;
    if (!ran && work->given->inputs.count > 0) {
        return ULNA_INVALID_DATA;
    }
    if (!ran) {
        print_message("warning: a run on random inputs failed, so the arena is unknown",
                      error->message);
    }
    const ulna_report *report = ulna_model_report(work->model);
    json_t *warnings = json_array();
    for (size_t i = 0; i < report->warning_count; i++) {
        append(warnings, text_record(report->warnings[i]));
    }
    const size_t arena_bytes = ulna_session_statistics(work->session)->arena_bytes;
    put(result, "layers", describe_layers(report, work->session));
    put_count(result, "partitions", report->partition_count);
    put_count(result, "copies", report->copy_count);
    put(result, "arena_bytes", ran ? json_integer((json_int_t)arena_bytes) : json_null());
    put_count(result, "weight_bytes", report->weight_bytes);
    put(result, "ref_share", ran ? json_real(reference_share(work->session)) : json_null());
    put_count(result, "cache_hits", report->cache_hits);
    put_count(result, "cache_misses", report->cache_misses);
    put(result, "warnings", warnings);
    return ULNA_OK;
}

static void show_refusals(const json_t *rows) {
    static const column columns[] = {
        {"refused by", "backend"}, {"reason", "reason"}, {"in the file", "from"}, {0}};
    json_t *refusals = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *layer = json_array_get(rows, i);
        const json_t *refused = json_object_get(layer, "refused");
        for (size_t k = 0; k < json_array_size(refused); k++) {
            json_t *refusal = json_copy(json_array_get(refused, k));
            put_text(refusal, "from", get_text(layer, "from"));
            append(refusals, refusal);
        }
    }
    if (json_array_size(refusals) > 0) {
        print_gap(stdout);
        print_table(columns, refusals);
    }
    json_decref(refusals);
}

static void show(const json_t *result) {
    static const column columns[] = {
        {"partition", "partition", CELL_NUMBER},
        {"backend", "backend"},
        {"operator", "op"},
        {"fuses", "fused"},
        {"kernel", "kernel"},
        {"output", "shape", CELL_SHAPE},
        {"in the file", "from"},
        {0},
    };
    static const column totals[] = {
        {"partitions", "partitions"},
        {"copies", "copies"},
        {"arena", "arena_bytes", CELL_BYTES},
        {"weights", "weight_bytes", CELL_BYTES},
        {0},
    };
    json_t *rows = with_origin_summaries(json_object_get(result, "layers"));
    print_table(columns, rows);
    show_refusals(rows);
    json_decref(rows);
    print_gap(stdout);
    print_fields(totals, result);
    print_reference_share(get_number(result, "ref_share"));
}

const command explain_command = {
    "explain", "MODEL", "Show where each layer runs and why", {"model", "session"}, execute, show,
};
