// Tries a group on the importer and the backends, and finds the node to blame for a refusal.
#include "provider/trial.h"

#include <stdlib.h>
#include <string.h>

// Before this version, a fused node does not get the captures of the nodes that it stands for.
enum { FIRST_VERSION_WITH_CAPTURES = 27 };

// Multiply-adds, or elements. `ref` takes a nanosecond or more for each, and a crossing to ONNX
// Runtime and back takes a few microseconds.
enum { HEAVY_WORK = 100000 };

static bool has_left(const group *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        if (nodes->nodes[i]->fate == LEFT) {
            return true;
        }
    }
    return false;
}

// ---- The boundary

static void leave_for_value(const group *nodes, graph_node *node, const graph_value *value,
                            const char *why) {
    ulna_error reason;
    ulna_error_set(&reason, ULNA_UNSUPPORTED, "'%s' %s", value->name, why);
    graph_leave(nodes->graph, node, reason.message);
}

static void check_boundary_of(const group *nodes, graph_node *node) {
    static const char no_tensor[] = "is not a tensor of a type and rank that Ulna has";
    const graph *whole = nodes->graph;
    const bool loses_captures =
        whole->provider->api->version < FIRST_VERSION_WITH_CAPTURES && !whole->encoder.is_detached;
    for (size_t i = 0; i < node->input_count; i++) {
        const graph_value *value = node->inputs[i];
        const value_use *use = group_use(nodes, value);
        const bool is_read_in_runs = !use->is_made && (!value->is_constant || value->is_supplied);
        if (!use->is_made && !value->tensor.type) {
            leave_for_value(nodes, node, value, no_tensor);
        } else if (loses_captures && is_read_in_runs && use->reads == use->captures) {
            leave_for_value(nodes, node, value,
                            "is read only by a subgraph, so this ONNX Runtime would not pass it");
        }
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (group_has_output(nodes, node->outputs[i]) && !node->outputs[i]->tensor.type) {
            leave_for_value(nodes, node, node->outputs[i], no_tensor);
        }
    }
}

static size_t count_outputs(const group *nodes) {
    size_t count = 0;
    for (size_t i = 0; i < nodes->graph->value_count; i++) {
        const graph_value *value = &nodes->graph->values[i];
        count += group_has_output(nodes, value) && value->tensor.type;
    }
    return count;
}

static bool check_boundary(const group *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        check_boundary_of(nodes, nodes->nodes[i]);
    }
    const bool is_idle = !has_left(nodes) && !count_outputs(nodes);
    for (size_t i = 0; is_idle && i < nodes->count; i++) {
        graph_leave(nodes->graph, nodes->nodes[i], "nothing reads its outputs");
    }
    return !has_left(nodes);
}

// ---- The importer and the backends

// ONNX Runtime sizes each output by the type that it expects.
static ulna_status check_types(const group *nodes, const ulna_network *network, ulna_error *error) {
    for (size_t i = 0, index = 0; i < nodes->graph->value_count; i++) {
        const graph_value *value = &nodes->graph->values[i];
        if (group_has_output(nodes, value) && value->tensor.type) {
            const ulna_type type = ulna_network_output(network, index++)->tensor->type;
            if (type != value->tensor.type) {
                return ULNA_FAIL(error, ULNA_UNSUPPORTED, "'%s' would be %s, not %s", value->name,
                                 ulna_type_name(type), ulna_type_name(value->tensor.type));
            }
        }
    }
    return ULNA_OK;
}

// A layer of a subgraph has its origins there, and matches no node of the group.
static void leave_origins(void *user, const ulna_layer *layer, const char *reasons) {
    const group *nodes = user;
    for (size_t i = 0; i < layer->origin_count; i++) {
        const ulna_origin *origin = &layer->origins[i];
        graph_node *node = origin->index < nodes->count ? nodes->nodes[origin->index] : NULL;
        if (node && strcmp(node->name, origin->name) == 0) {
            graph_leave(nodes->graph, node, reasons);
        }
    }
}

typedef struct question {
    ulna_model **model;           // to make it, or NULL
    ulna_refusal_handler *refuse; // to hear why there is none, or NULL
    void *user;
} question;

// Imports the group, and then makes its model or only checks that the backends support it.
static ulna_status ask(const group *nodes, question asked, ulna_error *error) {
    const provider *owner = nodes->graph->provider;
    const ulna_model_options *options = &owner->settings.model;
    writer written = {0};
    ulna_network *network = NULL;
    group_write(nodes, &written);
    ulna_status status = read_written(owner->runtime, &written, nodes->graph->encoder.weights, NULL,
                                      0, &network, error);
    if (status == ULNA_OK) {
        status = check_types(nodes, network, error);
    }
    if (status == ULNA_OK) {
        status = asked.model
                     ? ulna_optimize(network, options, asked.model, error)
                     : ulna_check_support(network, options, asked.refuse, asked.user, error);
    }
    if (status == ULNA_UNSUPPORTED && network && asked.model && asked.refuse) {
        (void)ulna_check_support(network, options, asked.refuse, asked.user, NULL);
    }
    ulna_network_free(network);
    free(written.data);
    return status;
}

static bool is_refusal(ulna_status status) {
    return status == ULNA_UNSUPPORTED || status == ULNA_INVALID_MODEL ||
           status == ULNA_INVALID_DATA;
}

// The group failed with `error`, which names no node of its own. The last node of the shortest
// prefix that fails is to blame.
static ulna_status bisect(group *nodes, ulna_error *error) {
    size_t passing = 0;
    size_t failing = nodes->count;
    while (failing - passing > 1) {
        ulna_model *model = NULL;
        ulna_error found;
        group_settle(nodes, passing + ((failing - passing) / 2));
        const ulna_status status =
            count_outputs(nodes) ? ask(nodes, (question){.model = &model}, &found) : ULNA_OK;
        ulna_model_free(model);
        if (status == ULNA_OK) {
            passing = nodes->count;
            continue;
        }
        *error = found;
        failing = nodes->count;
        if (!is_refusal(status)) {
            return status;
        }
    }
    graph_leave(nodes->graph, nodes->nodes[failing - 1], error->message);
    return ULNA_OK;
}

static bool is_heavy(const ulna_layer *layer) {
    return ulna_layer_macs(layer) >= HEAVY_WORK ||
           ulna_shape_count(&layer->outputs[0]->typical_shape) >= HEAVY_WORK;
}

// Unless the program chose the backends, it wants speed, and ONNX Runtime has more of it than
// `ref`.
static void leave_slow_layers(group *nodes, const ulna_model *model) {
    const ulna_report *report = ulna_model_report(model);
    if (!report->slow_path || nodes->graph->provider->settings.model.backends) {
        return;
    }
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placed = report->placements[i];
        if (strcmp(placed->backend, "ref") == 0 && is_heavy(placed->layer)) {
            leave_origins(nodes, placed->layer, "only ref would run it, which is slow");
        }
    }
}

ulna_status try_group(group *nodes, ulna_model **model, ulna_error *error) {
    *model = NULL;
    if (!check_boundary(nodes)) {
        return ULNA_OK;
    }
    const ulna_status status =
        ask(nodes, (question){.model = model, .refuse = leave_origins, .user = nodes}, error);
    if (status == ULNA_OK) {
        leave_slow_layers(nodes, *model);
    }
    if (has_left(nodes)) {
        ulna_model_free(*model);
        *model = NULL;
        return ULNA_OK;
    }
    return is_refusal(status) ? bisect(nodes, error) : status;
}

static void note_refusal(void *is_supported, const ulna_layer *layer, const char *reasons) {
    (void)layer;
    (void)reasons;
    *(bool *)is_supported = false;
}

bool is_group_supported(group *nodes) {
    bool is_supported = true;
    const question asked = {.refuse = note_refusal, .user = &is_supported};
    return check_boundary(nodes) && ask(nodes, asked, NULL) == ULNA_OK && is_supported;
}
