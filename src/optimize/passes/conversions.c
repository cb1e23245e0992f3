// Conversions that do nothing, that follow one another, or that can wait until data has moved.
#include "optimize/passes/match.h"

// Whether float32 is what the tensor's values would be turned into anyway.
static bool widens_exactly(const ulna_tensor *x) {
    return ulna_is_quantized(x) || ulna_is_half(x->type);
}

bool ulna_simplify_conversion(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (!ulna_has_trait(layer, ULNA_CHANGES_TYPE)) {
        return false;
    }
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    if (ulna_same_encoding(x, y)) {
        return ulna_replace_layer(node, x);
    }
    const ulna_node *first =
        layer->op == ULNA_OP_CONVERT ? ulna_producer_if(x, ULNA_OP_CONVERT) : NULL;
    if (!first || x->type != ULNA_FLOAT32 || !widens_exactly(first->layer.inputs[0])) {
        return false;
    }
    return ulna_replace_layer(
        node, ulna_add_convert(network, NULL, first->layer.inputs[0], y->type, &y->quantization));
}

// Whether each output element is a copy of one element of input 0.
static bool picks_elements(const ulna_layer *layer) {
    const ulna_pool_desc *pool = layer->op == ULNA_OP_POOL ? layer->desc : NULL;
    return pool ? pool->function == ULNA_POOL_MAX && layer->outputs[0]->type == ULNA_FLOAT32
                : ulna_has_trait(layer, ULNA_PICKS_ELEMENTS);
}

// Moving bytes is cheaper than moving floats, and leaves the dequantising next to what computes.
bool ulna_sink_dequantize(ulna_network *network, ulna_node *node) {
    enum { MOST_INPUTS = 5 };
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *stored =
        picks_elements(layer) ? ulna_match_dequantized(layer->inputs[0]) : NULL;
    if (!stored || stored->quantization.count || ulna_type_bits(stored->type) < 8 ||
        (layer->op == ULNA_OP_POOL && ulna_type_bits(stored->type) > 16)) {
        return false;
    }
    const ulna_tensor *inputs[MOST_INPUTS] = {stored};
    for (size_t i = 1; i < layer->input_count; i++) {
        inputs[i] = layer->inputs[i];
    }
    const ulna_tensor **outputs = ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->output_count);
    const ulna_layer_spec spec = {
        layer->op,          NULL, layer->desc, node->def->desc_size, inputs, layer->input_count,
        layer->output_count};
    ulna_add_layer(network, &spec, outputs);
    for (size_t i = 0; outputs && i < layer->output_count; i++) {
        outputs[i] = ulna_add_convert(network, NULL, outputs[i], ULNA_FLOAT32, NULL);
    }
    for (size_t i = 0; outputs && i < layer->output_count; i++) {
        ulna_graph_replace(layer->outputs[i], outputs[i]);
    }
    return true;
}

// Element-wise arithmetic on floats with a quantised output is defined as these two layers, and
// backends have kernels for each.
bool ulna_quantize_apart(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    bool applies = (layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY) &&
                   ulna_is_quantized(layer->outputs[0]);
    for (size_t i = 0; applies && i < layer->input_count; i++) {
        applies = layer->inputs[i]->type == ULNA_FLOAT32;
    }
    if (!applies) {
        return false;
    }
    const ulna_tensor *y = layer->outputs[0];
    const ulna_tensor *real = ulna_add_op(network, layer->op, NULL, layer->desc,
                                          node->def->desc_size, layer->inputs, layer->input_count);
    return ulna_replace_layer(node,
                              ulna_add_convert(network, NULL, real, y->type, &y->quantization));
}
