// Giving a reduction the plain form in which other rules look for it.
#include "optimize/passes/match.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

enum { MOST_DEPTH = 4 }; // of layers between a reduction and its reshape

// A mean that TFLite's reader could not show to have elements is multiplied by 1 or by NaN.
bool ulna_drop_unit_factor(ulna_network *network, ulna_node *node) {
    (void)network;
    const ulna_layer *layer = &node->layer;
    float factor = 0;
    return ulna_binary_function_of(layer) == ULNA_MUL && ulna_is_float32_layer(layer) &&
           ulna_producer_if(layer->inputs[0], ULNA_OP_REDUCE) &&
           ulna_match_scalar(layer->inputs[1], layer->inputs[0], &factor) && factor == 1 &&
           ulna_replace_layer(node, layer->inputs[0]);
}

// The position of the one input that is no scalar, of a layer that works on each element alone.
static size_t varying_input(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY) {
        return 0;
    }
    float scalar = 0;
    for (size_t i = 0; layer->op == ULNA_OP_BINARY && i < 2; i++) {
        if (ulna_match_scalar(layer->inputs[1 - i], layer->inputs[i], &scalar)) {
            return i;
        }
    }
    return SIZE_MAX;
}

static bool would_keep(const ulna_layer *reduce, const ulna_shape *shape) {
    const ulna_tensor *axes = reduce->inputs[1];
    ulna_shape kept = reduce->inputs[0]->shape;
    if (((const ulna_reduce_desc *)reduce->desc)->keep_dims || !axes || !axes->is_constant ||
        kept.rank < 1) {
        return false;
    }
    const unsigned reduced = ulna_listed_axes(&kept, axes);
    for (int32_t axis = 0; axis < kept.rank; axis++) {
        kept.dims[axis] = ulna_has_bit(reduced, (size_t)axis) ? 1 : kept.dims[axis];
    }
    return ulna_shape_equal(&kept, shape);
}

// The same values in that shape, from a reduction that keeps its axes; or NULL.
static const ulna_tensor *with_axes_kept(ulna_network *network, const ulna_tensor *x,
                                         const ulna_shape *shape, int depth) {
    const ulna_layer *layer = x->reader_count == 1 ? x->producer : NULL;
    if (!layer || !ulna_is_float32_layer(layer)) {
        return NULL;
    }
    if (layer->op == ULNA_OP_REDUCE && would_keep(layer, shape)) {
        ulna_reduce_desc desc = *(const ulna_reduce_desc *)layer->desc;
        desc.keep_dims = true;
        return ulna_graph_add_like(network, ulna_node_of(layer), &desc, layer->inputs, NULL);
    }
    const size_t varying = depth ? varying_input(layer) : SIZE_MAX;
    if (varying == SIZE_MAX) {
        return NULL;
    }
    const ulna_tensor *inputs[] = {layer->inputs[0], ulna_optional_input(layer, 1)};
    inputs[varying] = with_axes_kept(network, layer->inputs[varying], shape, depth - 1);
    return inputs[varying] ? ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL)
                           : NULL;
}

// Converters from StableHLO, whose reductions drop their axes, put them back some layers later.
bool ulna_keep_reduced_axes(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_shape *shape = ulna_only_reshapes(layer) ? &layer->outputs[0]->shape : NULL;
    return shape && ulna_shape_is_known(shape) &&
           ulna_replace_layer(node, with_axes_kept(network, layer->inputs[0], shape, MOST_DEPTH));
}
