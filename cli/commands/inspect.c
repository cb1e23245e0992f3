// ulna inspect: what is in a model's file, and every operator in it that cannot run.
#include "command.h"
#include "data/files.h"
#include "labels/labels.h"
#include "memory.h"
#include "records.h"
#include "reports.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

typedef const ulna_port *port_list(const ulna_network *network, size_t index);

static void describe_input(const model_metadata *metadata, const ulna_port *port, json_t *record) {
    static const char *const keys[] = {"mean", "std", "sample_rate"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        double numbers[4];
        size_t count = 0;
        if (!parse_numbers(input_metadata(metadata, port, keys[i]), numbers, 4, &count)) {
            continue;
        }
        json_t *list = json_array();
        for (size_t j = 0; j < count; j++) {
            append(list, number_record(numbers[j]));
        }
        const bool is_one = strcmp(keys[i], "sample_rate") == 0;
        put(record, keys[i], json_incref(is_one ? json_array_get(list, 0) : list));
        json_decref(list);
    }
}

static void describe_output(const model_metadata *metadata, const ulna_port *port, size_t index,
                            json_t *record) {
    enum { SHOWN_LABELS = 4 };
    label_file labels = labels_of_output(metadata, port, index);
    if (labels.given.count) {
        json_t *first = json_array();
        for (size_t i = 0; i < labels.given.count && i < SHOWN_LABELS; i++) {
            append(first, text_record(labels.given.items[i].name));
        }
        put_count(record, "label_count", labels.given.count);
        put(record, "first_labels", first);
    }
    labels_free(&labels);
}

static json_t *describe_ports(const ulna_network *network, const model_metadata *metadata,
                              bool are_outputs) {
    port_list *port_at = are_outputs ? ulna_network_output : ulna_network_input;
    json_t *ports = json_array();
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = port_at(network, i)); i++) {
        const ulna_tensor *tensor = port->tensor;
        json_t *record = tensor_record(port->name, tensor);
        if (tensor->dim_names) {
            json_t *names = json_array();
            for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
                append(names, text_record(tensor->dim_names[axis]));
            }
            put(record, "dim_names", names);
        }
        const char *meaning =
            (are_outputs ? output_metadata : input_metadata)(metadata, port, "meaning");
        if (*meaning) {
            put_text(record, "meaning", meaning);
        }
        if (are_outputs) {
            describe_output(metadata, port, i, record);
        } else {
            describe_input(metadata, port, record);
        }
        append(ports, record);
    }
    return ports;
}

typedef struct census {
    json_t *operators; // counts, by the format's name for the operator
    json_t *counted;   // one operator of the file may have become several layers
    uint64_t macs;
} census;

static bool count_layer(void *user, const ulna_layer *layer, size_t depth) {
    census *totals = user;
    totals->macs += ulna_layer_macs(layer);
    for (size_t i = 0; i < layer->origin_count; i++) {
        const ulna_origin *origin = &layer->origins[i];
        char *key = format_text("%zu %zu %s %s", depth, origin->index, origin->op, origin->name);
        if (!json_object_get(totals->counted, key)) {
            json_t *op = text_record(origin->op);
            const char *name = json_string_value(op);
            (void)json_object_set_new_nocheck(totals->counted, key, json_true());
            put_count(totals->operators, name, (uint64_t)get_number(totals->operators, name) + 1);
            json_decref(op);
        }
        free(key);
    }
    return true;
}

static void note_refusal(void *unsupported, const ulna_layer *layer, const char *reasons) {
    json_t *record = layer_record(layer);
    put_text(record, "reason", reasons);
    append(unsupported, record);
}

// Long or binary values are given by their size alone.
static json_t *describe_metadata(const ulna_network *network) {
    enum { LONGEST_SHOWN = 200 };
    json_t *entries = json_array();
    const ulna_metadata *entry = NULL;
    for (size_t i = 0; (entry = ulna_network_metadata(network, i)); i++) {
        const char *text = entry->value.data;
        size_t size = entry->value.size;
        while (size > 0 && text[size - 1] == '\0') {
            size--;
        }
        json_t *record = json_object();
        put_text(record, "key", entry->key);
        put_count(record, "bytes", entry->value.size);
        put_text(record, "value", size <= LONGEST_SHOWN && strlen(text) == size ? text : NULL);
        append(entries, record);
    }
    return entries;
}

// Shapes that the command line gives take effect only as the network is optimised.
static ulna_status count_at_given_shapes(job *work, uint64_t *macs, ulna_error *error) {
    work->options.on_message = NULL; // the check of support has given the warnings
    ULNA_TRY(ulna_optimize(work->network, &work->options, &work->model, error));
    *macs = model_macs(work->model);
    return ULNA_OK;
}

static bool has_open_sizes(const job *work) {
    for (size_t i = 0;; i++) {
        const ulna_port *input =
            work->model ? ulna_model_input(work->model, i) : ulna_network_input(work->network, i);
        if (!input || !ulna_shape_is_known(&input->tensor->typical_shape)) {
            return input != NULL;
        }
    }
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    ULNA_TRY(job_read(work, error));
    const ulna_network *network = work->network;
    census totals = {json_object(), json_object(), 0};
    ulna_network_visit(network, count_layer, &totals);
    json_decref(totals.counted);
    json_t *unsupported = json_array();
    ulna_status status =
        ulna_check_support(network, &work->options, note_refusal, unsupported, error);
    if (status == ULNA_OK && work->options.input_shape_count && !json_array_size(unsupported)) {
        status = count_at_given_shapes(work, &totals.macs, error);
    }
    if (status != ULNA_OK) {
        json_decref(totals.operators);
        json_decref(unsupported);
        return status;
    }
    put_text(result, "format", ulna_network_format(network));
    put_count(result, "file_bytes", file_size(work->given->operand));
    if (has_open_sizes(work)) {
        put(result, "macs", json_null());
    } else {
        put_count(result, "macs", totals.macs);
    }
    model_metadata metadata = metadata_of_network(network);
    put(result, "inputs", describe_ports(network, &metadata, false));
    put(result, "outputs", describe_ports(network, &metadata, true));
    metadata_free(&metadata);
    put(result, "operators", totals.operators);
    put(result, "metadata", describe_metadata(network));
    put(result, "unsupported", unsupported);
    return ULNA_OK;
}

static void show_section(const column *columns, const json_t *rows) {
    if (json_array_size(rows) > 0) {
        print_gap(stdout);
        print_table(columns, rows);
    }
}

static void show_ports(const char *heading, const json_t *ports) {
    const column columns[] = {
        {heading, "name"},
        {"type", "type"},
        {"shape", "shape", CELL_SHAPE},
        {"named sizes", "dim_names", CELL_SHAPE},
        {"scale", "scale", CELL_NUMBER},
        {"zero point", "zero_point", CELL_NUMBER},
        {"meaning", "meaning"},
        {"mean", "mean"},
        {"std", "std"},
        {"Hz", "sample_rate", CELL_NUMBER},
        {"labels", "label_count", CELL_NUMBER},
        {"starting with", "first_labels"},
        {0},
    };
    show_section(columns, ports);
}

static void show_operators(json_t *operators) {
    static const column columns[] = {{"operator", "op"}, {"count", "count", CELL_NUMBER}, {0}};
    json_t *rows = json_array();
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach(operators, name, count) {
        append(rows, json_pack("{ss,sO}", "op", name, "count", count));
    }
    sort_records(rows, "count");
    show_section(columns, rows);
    json_decref(rows);
}

static void show(const json_t *result) {
    static const column facts[] = {
        {"format", "format"}, {"size", "file_bytes", CELL_BYTES}, {"multiply-adds", "macs"}, {0}};
    static const column entries[] = {
        {"metadata", "key"}, {"size", "bytes", CELL_BYTES}, {"value", "value"}, {0}};
    static const column refusals[] = {{"cannot run", "from"}, {"reason", "reason"}, {0}};
    print_fields(facts, result);
    if (json_is_null(json_object_get(result, "macs"))) {
        print_line(stdout, "To count multiply-adds, give the inputs' sizes with --shape.");
    }
    show_ports("input", json_object_get(result, "inputs"));
    show_ports("output", json_object_get(result, "outputs"));
    show_operators(json_object_get(result, "operators"));
    show_section(entries, json_object_get(result, "metadata"));
    json_t *unsupported = with_origin_summaries(json_object_get(result, "unsupported"));
    show_section(refusals, unsupported);
    if (json_array_size(unsupported) == 0) {
        print_gap(stdout);
        print_line(stdout, "Every operator can run.");
    }
    json_decref(unsupported);
}

const command inspect_command = {
    "inspect", "MODEL", "Show a model's inputs, outputs and operators, and any that cannot run",
    {"model"}, execute, show,
};
