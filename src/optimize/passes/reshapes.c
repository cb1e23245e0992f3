// Drops identities, and merges chains of reshapes and squeezes.
#include "optimize/passes/reshapes.h"

#include "ops/parameters.h"
#include "optimize/passes/passes.h"

#include <ulna/ops/shaping.h>

bool ulna_can_reshape_like(const ulna_tensor *x, const ulna_tensor *y) {
    int unknown = 0;
    bool has_zero = false;
    for (int32_t axis = 0; axis < y->shape.rank; axis++) {
        unknown += y->shape.dims[axis] < 0;
        has_zero = has_zero || y->shape.dims[axis] == 0;
    }
    return y->shape.rank >= 0 && unknown <= (has_zero ? 0 : 1) && !x->quantization.count;
}

const ulna_tensor *ulna_add_reshaped(ulna_network *network, const ulna_tensor *x,
                                     const ulna_shape *shape) {
    if (ulna_shape_equal(&x->shape, shape)) {
        return x;
    }
    const ulna_tensor *dims = ulna_add_integers(network, shape->dims, (size_t)shape->rank);
    return ulna_add_reshape(network, NULL, x, dims, NULL);
}

bool ulna_only_reshapes(const ulna_layer *layer) {
    return layer && (layer->op == ULNA_OP_RESHAPE || layer->op == ULNA_OP_SQUEEZE ||
                     layer->op == ULNA_OP_UNSQUEEZE);
}

static bool may_hold(const ulna_tensor *dims, int64_t value) {
    bool may = !ulna_has_values(dims);
    for (size_t i = 0; !may && i < ulna_tensor_count(dims); i++) {
        may = ulna_parameter_at(dims, i) == value;
    }
    return may;
}

// Whether a target may have a -1. One that is put together from tensors' sizes has none.
static bool may_be_open(const ulna_tensor *dims, int depth) {
    const ulna_layer *source = dims->producer;
    if (ulna_has_values(dims) || !source || !depth) {
        return may_hold(dims, -1);
    }
    if (ulna_has_trait(source, ULNA_PICKS_ELEMENTS)) {
        return may_be_open(source->inputs[0], depth - 1);
    }
    bool may = source->op != ULNA_OP_SHAPE && source->op != ULNA_OP_CONCAT;
    for (size_t i = 0; !may && source->op == ULNA_OP_CONCAT && i < source->input_count; i++) {
        may = source->input_count > ULNA_MAX_RANK || may_be_open(source->inputs[i], depth - 1);
    }
    return may;
}

// Whether a Reshape's result depends on nothing but the number of its input's elements. A 0 may
// copy a size, and a -1 beside a 0 is worked out from the input's sizes that are not 0.
static bool ignores_input_shape(const ulna_layer *layer) {
    enum { MOST_DEPTH = 4 }; // a Concat, an Unsqueeze and a Gather, with one to spare
    if (layer->op != ULNA_OP_RESHAPE) {
        return false;
    }
    const ulna_reshape_desc *desc = layer->desc;
    const ulna_tensor *dims = layer->inputs[1];
    return !may_hold(dims, 0) || !(desc->zero_copies || may_be_open(dims, MOST_DEPTH));
}

static const ulna_tensor *simpler_reshape(ulna_network *network, ulna_node *node) {
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_tensor *y = node->layer.outputs[0];
    if (ulna_can_reshape_like(x, y) && ulna_shape_equal(&x->shape, &y->shape)) {
        return x;
    }
    if (!ulna_only_reshapes(x->producer)) {
        return NULL;
    }
    const ulna_tensor *inputs[] = {x->producer->inputs[0], node->layer.inputs[1]};
    if (ulna_can_reshape_like(inputs[0], y)) {
        return ulna_add_reshaped(network, inputs[0], &y->shape);
    }
    return ignores_input_shape(&node->layer) && !inputs[0]->quantization.count
               ? ulna_graph_add_like(network, node, NULL, inputs, NULL)
               : NULL;
}

bool ulna_simplify_view(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_IDENTITY || (layer->op == ULNA_OP_CONCAT && layer->input_count == 1)) {
        return ulna_replace_layer(node, layer->inputs[0]);
    }
    return ulna_only_reshapes(layer) && ulna_replace_layer(node, simpler_reshape(network, node));
}
