// Cancels the bitcasts with which ONNX's integers lose their scale and regain it.
#include "base/sizes.h"
#include "optimize/passes/passes.h"

#include <ulna/ops.h>

static const ulna_tensor *simpler_bitcast(ulna_network *network, const ulna_node *node) {
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_tensor *y = node->layer.outputs[0];
    if (ulna_same_encoding(x, y)) {
        return x;
    }
    const ulna_node *earlier = ulna_producer_if(x, ULNA_OP_BITCAST);
    if (!earlier || ulna_type_bits(earlier->layer.inputs[0]->type) != ulna_type_bits(y->type)) {
        return NULL;
    }
    return ulna_same_encoding(earlier->layer.inputs[0], y)
               ? earlier->layer.inputs[0]
               : ulna_graph_add_like(network, node, NULL, earlier->layer.inputs, NULL);
}

bool ulna_merge_bitcasts(ulna_network *network, ulna_node *node) {
    return node->layer.op == ULNA_OP_BITCAST &&
           ulna_replace_layer(node, simpler_bitcast(network, node));
}

// The maximum of such a window is 0, which a scale's zero point moves.
static bool may_have_empty_window(const ulna_layer *layer) {
    const ulna_pool_desc *desc = layer->desc;
    const ulna_window *window = &desc->window;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    bool may = desc->global && shape->rank < 0;
    for (int32_t axis = 1; desc->global && axis < shape->rank - 1; axis++) {
        may = may || shape->dims[axis] <= 0;
    }
    for (int axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        const int64_t pad = ulna_max_int(window->pads_before[axis], window->pads_after[axis]);
        may = may || window->dilations[axis] > 1 || (pad > 0 && pad >= desc->size[axis]);
    }
    return may;
}

// Whether each output element is a stored element of input 0, whatever its scale. A transpose is
// left out, since it moves through bitcasts the other way, and so is a layer that transposes wrap.
static bool picks_elements(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_POOL) {
        return ((const ulna_pool_desc *)layer->desc)->function == ULNA_POOL_MAX &&
               !may_have_empty_window(layer) && !ulna_value_of(layer->outputs[0])->is_encoded;
    }
    return ulna_has_trait(layer, ULNA_PICKS_ELEMENTS) && layer->op != ULNA_OP_TRANSPOSE &&
           !ulna_node_of(layer)->def->layout_inputs;
}

bool ulna_drop_scale_later(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_node *bitcast =
        picks_elements(layer) ? ulna_producer_if(layer->inputs[0], ULNA_OP_BITCAST) : NULL;
    const ulna_tensor *x = bitcast ? bitcast->layer.inputs[0] : NULL;
    if (!x || x->type != layer->inputs[0]->type || x->quantization.scale == 0 ||
        x->quantization.count || ulna_is_quantized(layer->inputs[0])) {
        return false;
    }
    const ulna_tensor **inputs =
        ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->input_count + layer->output_count);
    if (!inputs) {
        return false;
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = i ? layer->inputs[i] : x;
    }
    const ulna_tensor **outputs = inputs + layer->input_count;
    ulna_graph_add_like(network, node, NULL, inputs, outputs);
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_graph_replace(layer->outputs[i],
                           ulna_add_bitcast(network, NULL, outputs[i], x->type, NULL));
    }
    return true;
}
