// Reads the nodes and values of a graph that ONNX Runtime offers.
#include "provider/graph.h"

#include <stdlib.h>
#include <string.h>

enum { LIST_COUNT = NODE_OUTPUTS + 1 };

// What ONNX Runtime lists for one node, by ort_node_list.
typedef struct node_lists {
    ort_values of[LIST_COUNT];
} node_lists;

void graph_free(graph *self) {
    for (size_t i = 0; i < self->node_count; i++) {
        free(self->nodes[i].inputs);
    }
    free(self->nodes);
    free(self->values);
    encoder_free(&self->encoder);
}

void graph_leave(const graph *self, graph_node *node, const char *reason) {
    if (node->fate == UNDECIDED && !self->encoder.is_detached) {
        provider_log(self->provider, ORT_LOGGING_LEVEL_INFO, "Ulna leaves %s node '%s': %s",
                     node->op, node->name, reason);
    }
    node->fate = LEFT;
}

// ---- Values. They are sorted by name, which is unique within a graph.

static int compare_names(const void *a, const void *b) {
    return strcmp(((const graph_value *)a)->name, ((const graph_value *)b)->name);
}

static ulna_status list_values(graph *self, const node_lists *lists, ulna_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < self->node_count * LIST_COUNT; i++) {
        count += lists[i / LIST_COUNT].of[i % LIST_COUNT].count;
    }
    graph_value *values = self->values = calloc(count + 1, sizeof *values);
    if (!values) {
        return OUT_OF_MEMORY(error);
    }
    count = 0;
    for (size_t i = 0; i < self->node_count * LIST_COUNT; i++) {
        const ort_values *list = &lists[i / LIST_COUNT].of[i % LIST_COUNT];
        for (size_t j = 0; j < list->count; j++) {
            if (list->items[j]) {
                graph_value *value = &values[count++];
                value->handle = list->items[j];
                ORT_TRY(self->encoder.api, GetValueInfoName(value->handle, &value->name), error);
            }
        }
    }
    qsort(values, count, sizeof *values, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (!self->value_count || compare_names(&values[self->value_count - 1], &values[i]) != 0) {
            values[self->value_count++] = values[i];
        }
    }
    return ULNA_OK;
}

static encoding begin_encoding(const encoder *with) {
    return (encoding){.message.start = with->messages.size, .weights.start = with->weight_count};
}

static void end_encoding(const encoder *with, encoding *made) {
    made->message.end = with->messages.size;
    made->weights.end = with->weight_count;
}

static ulna_status read_value(graph *self, graph_value *value, ulna_error *error) {
    const ort_api *api = self->encoder.api;
    ULNA_TRY(ort_read_declaration(api, value->handle, &value->tensor, error));
    if (self->encoder.is_detached) {
        return ULNA_OK;
    }
    ORT_TRY(api, ValueInfo_IsGraphOutput(value->handle, &value->is_graph_output), error);
    ORT_TRY(api, ValueInfo_IsConstantInitializer(value->handle, &value->is_constant), error);
    ORT_TRY(api, ValueInfo_IsOptionalGraphInput(value->handle, &value->has_default), error);
    value->has_default &= !value->is_constant;
    if (value->is_constant) {
        ULNA_TRY(
            supplied_names_find(self->encoder.supplied, value->name, &value->is_supplied, error));
    }
    if (value->is_constant || value->has_default) {
        value->initializer = begin_encoding(&self->encoder);
        const ulna_status status = encode_initializer(&self->encoder, value->handle, error);
        end_encoding(&self->encoder, &value->initializer);
        if (status == ULNA_UNSUPPORTED) {
            value->tensor.type = 0; // so its readers are left
            return ULNA_OK;
        }
        return status;
    }
    return ULNA_OK;
}

// ONNX Runtime holds a run to the shapes of the model's inputs, and to no others. Those that a file
// declares for other values are often stale once somebody has opened a size of an input, and in a
// subgraph they may change from turn to turn.
static ulna_status find_sure_sizes(graph *self, const OrtGraph *offered, ulna_error *error) {
    const ort_api *api = self->encoder.api;
    const OrtNode *parent = NULL;
    ORT_TRY(api, Graph_GetParentNode(offered, &parent), error);
    bool is_fixed = !parent;
    for (size_t i = 0; !parent && i < self->value_count; i++) {
        graph_value *value = &self->values[i];
        ORT_TRY(api, ValueInfo_IsRequiredGraphInput(value->handle, &value->has_sure_size), error);
        value->has_sure_size |= value->has_default;
        is_fixed &= !value->has_sure_size || ulna_shape_is_known(&value->tensor.shape);
    }
    for (size_t i = 0; is_fixed && i < self->value_count; i++) {
        self->values[i].has_sure_size = true;
    }
    return ULNA_OK;
}

// ---- Nodes

// The lists come in the order in which the node keeps them.
static void add_value(const graph *self, graph_node *node, ort_node_list which,
                      graph_value *value) {
    node->inputs[node->input_count + node->output_count] = value;
    if (which == NODE_OUTPUTS) {
        node->output_count++;
        value->producer = node;
        value->is_graph_output |= self->encoder.is_detached;
    } else {
        node->input_count++;
        node->capture_count += which == NODE_CAPTURES;
        value->reader_count++;
    }
}

static ulna_status connect_node(graph *self, graph_node *node, const node_lists *lists,
                                ulna_error *error) {
    const ort_values *of = lists->of;
    const size_t count = of[NODE_INPUTS].count + of[NODE_CAPTURES].count + of[NODE_OUTPUTS].count;
    node->inputs = calloc(count + 1, sizeof *node->inputs);
    if (!node->inputs) {
        return OUT_OF_MEMORY(error);
    }
    for (ort_node_list which = 0; which <= NODE_OUTPUTS; which++) {
        for (size_t i = 0; i < of[which].count; i++) {
            if (of[which].items[i]) {
                graph_value key;
                ORT_TRY(self->encoder.api, GetValueInfoName(of[which].items[i], &key.name), error);
                add_value(
                    self, node, which,
                    bsearch(&key, self->values, self->value_count, sizeof key, compare_names));
            }
        }
    }
    node->outputs = node->inputs + node->input_count;
    return ULNA_OK;
}

static ulna_status read_node(graph *self, graph_node *node, const node_lists *lists,
                             ulna_error *error) {
    ULNA_TRY(connect_node(self, node, lists, error));
    ORT_TRY(self->encoder.api, Node_GetOperatorType(node->handle, &node->op), error);
    ORT_TRY(self->encoder.api, Node_GetName(node->handle, &node->name), error);
    if (!*node->name && node->output_count) {
        node->name = node->outputs[0]->name;
    }
    node->encoded = begin_encoding(&self->encoder);
    const ulna_status status = encode_node(&self->encoder, node->handle, error);
    end_encoding(&self->encoder, &node->encoded);
    if (status != ULNA_OK && status != ULNA_OUT_OF_MEMORY) {
        graph_leave(self, node, error->message);
        return ULNA_OK;
    }
    return status;
}

static ulna_status read_all(graph *self, node_lists *lists, ulna_error *error) {
    for (size_t i = 0; i < self->node_count; i++) {
        for (ort_node_list which = 0; which <= NODE_OUTPUTS; which++) {
            ULNA_TRY(ort_node_values(self->encoder.api, self->nodes[i].handle, which,
                                     &lists[i].of[which], error));
        }
    }
    ULNA_TRY(list_values(self, lists, error));
    for (size_t i = 0; i < self->value_count; i++) {
        ULNA_TRY(read_value(self, &self->values[i], error));
    }
    for (size_t i = 0; i < self->node_count; i++) {
        ULNA_TRY(read_node(self, &self->nodes[i], &lists[i], error));
    }
    return self->encoder.messages.has_failed ? OUT_OF_MEMORY(error) : ULNA_OK;
}

static ulna_status read_nodes(graph *self, const OrtGraph *offered, ort_nodes nodes,
                              ulna_error *error) {
    ULNA_TRY(encode_opsets(&self->encoder, offered, error));
    self->opsets.end = self->encoder.messages.size;
    self->nodes = calloc(nodes.count + 1, sizeof *self->nodes);
    node_lists *lists = self->nodes ? calloc(nodes.count + 1, sizeof *lists) : NULL;
    if (!lists) {
        return OUT_OF_MEMORY(error);
    }
    for (; self->node_count < nodes.count; self->node_count++) {
        self->nodes[self->node_count].handle = nodes.items[self->node_count];
    }
    const ulna_status status = read_all(self, lists, error);
    for (size_t i = 0; i < nodes.count * LIST_COUNT; i++) {
        free(lists[i / LIST_COUNT].of[i % LIST_COUNT].items);
    }
    free(lists);
    return status;
}

ulna_status graph_read(graph *self, const provider *owner, const OrtGraph *offered,
                       ulna_error *error) {
    *self =
        (graph){.provider = owner, .encoder = {.api = owner->api, .supplied = &owner->supplied}};
    ort_nodes nodes;
    ulna_status status = ort_graph_nodes(owner->api, offered, &nodes, error);
    if (status == ULNA_OK) {
        status = read_nodes(self, offered, nodes, error);
    }
    free(nodes.items);
    return status == ULNA_OK ? find_sure_sizes(self, offered, error) : status;
}

ulna_status graph_read_parent(graph *self, const provider *owner, const OrtGraph *body,
                              const OrtNode *parent, ulna_error *error) {
    *self =
        (graph){.provider = owner,
                .encoder = {.api = owner->api, .supplied = &owner->supplied, .is_detached = true}};
    return read_nodes(self, body, (ort_nodes){&parent, 1}, error);
}
