#include "graph/subgraph.h"

#include "graph/values.h"

#include <stdlib.h>

// Room for a view's lists, all in one piece.
static ulna_subgraph *new_subgraph(ulna_network *network, ulna_arena *arena, size_t layer_count,
                                   size_t input_count, size_t output_count) {
    ulna_subgraph *view = ULNA_NEW(arena, ulna_subgraph, 1);
    const ulna_layer **layers = ULNA_NEW(arena, const ulna_layer *, layer_count);
    const ulna_tensor **tensors = ULNA_NEW(arena, const ulna_tensor *, input_count + output_count);
    if (!view || !layers || !tensors) {
        return ulna_graph_check(network, NULL);
    }
    *view =
        (ulna_subgraph){layer_count, layers, .inputs = tensors, .outputs = tensors + input_count};
    return view;
}

static void append(const ulna_tensor *const *list, size_t *count, const ulna_tensor *tensor) {
    ((const ulna_tensor **)list)[(*count)++] = tensor;
}

const ulna_subgraph *ulna_whole_subgraph(ulna_network *network) {
    ulna_subgraph *view = new_subgraph(network, ulna_graph_arena(network), network->node_count,
                                       network->inputs.count, network->outputs.count);
    if (!view) {
        return NULL;
    }
    size_t position = 0;
    for (const ulna_node *node = network->first; node; node = node->next) {
        ((const ulna_layer **)view->layers)[position++] = &node->layer;
    }
    while (view->input_count < network->inputs.count) {
        append(view->inputs, &view->input_count,
               ulna_port_tensor(&network->inputs, view->input_count));
    }
    while (view->output_count < network->outputs.count) {
        append(view->outputs, &view->output_count,
               ulna_port_tensor(&network->outputs, view->output_count));
    }
    return view;
}

static int by_position(const void *a, const void *b) {
    const size_t first = (*(const ulna_layer *const *)a)->index;
    const size_t second = (*(const ulna_layer *const *)b)->index;
    return (first > second) - (first < second);
}

static bool is_read_outside(const ulna_tensor *tensor, size_t inside) {
    for (const ulna_use *use = ulna_value_of(tensor)->uses; use; use = use->next) {
        if (!use->node || use->node->mark != inside) {
            return true;
        }
    }
    return false;
}

static void find_boundary(ulna_subgraph *view, const ulna_layer *layer, size_t inside) {
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        if (input && !input->is_constant && ulna_value_of(input)->mark != inside) {
            ulna_value_of(input)->mark = inside;
            append(view->inputs, &view->input_count, input);
        }
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_value_of(layer->outputs[i])->mark = inside;
        if (is_read_outside(layer->outputs[i], inside)) {
            append(view->outputs, &view->output_count, layer->outputs[i]);
        }
    }
}

const ulna_subgraph *ulna_subgraph_of(ulna_network *network, ulna_arena *arena,
                                      const ulna_layer *const *layers, size_t count) {
    const size_t inside = ulna_graph_stamp(network);
    size_t most_inputs = 0;
    size_t most_outputs = 0;
    for (size_t i = 0; i < count; i++) {
        ulna_node_of(layers[i])->mark = inside;
        most_inputs += layers[i]->input_count;
        most_outputs += layers[i]->output_count;
    }
    ulna_subgraph *view = new_subgraph(network, arena, count, most_inputs, most_outputs);
    if (!view) {
        return NULL;
    }
    const ulna_layer **sorted = (const ulna_layer **)view->layers;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = layers[i];
    }
    qsort((void *)sorted, count, sizeof *sorted, by_position);
    for (size_t i = 0; i < count; i++) {
        find_boundary(view, sorted[i], inside);
    }
    return view;
}
