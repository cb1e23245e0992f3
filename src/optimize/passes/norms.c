// Recognising LayerNorm and RMSNorm where they are spelled out. Their scale and bias join them
// later.
#include "optimize/passes/match.h"
#include "semantics/axes.h"

// The input of a mean that keeps its dimensions, whose axes become bits of `*axes`; or NULL.
static const ulna_tensor *match_mean(const ulna_tensor *tensor, uint32_t *axes) {
    const ulna_layer *layer = ulna_match(tensor, ULNA_OP_REDUCE);
    const ulna_reduce_desc *desc = layer ? layer->desc : NULL;
    if (!desc || desc->function != ULNA_REDUCE_MEAN || !desc->keep_dims ||
        !ulna_is_float32_layer(layer) || !layer->inputs[1] || !layer->inputs[1]->is_constant ||
        tensor->shape.rank < 1) {
        return NULL;
    }
    *axes = ulna_listed_axes(&tensor->shape, layer->inputs[1]);
    return *axes ? layer->inputs[0] : NULL;
}

// The v of 1 / sqrt(v), or NULL.
static const ulna_tensor *match_inverse_root(const ulna_tensor *tensor) {
    const ulna_layer *quotient = ulna_match_binary(tensor, ULNA_DIV);
    float one = 0;
    if (quotient && ulna_match_scalar(quotient->inputs[0], quotient->inputs[1], &one) && one == 1) {
        return ulna_match_unary(quotient->inputs[1], ULNA_SQRT);
    }
    const ulna_tensor *v = ulna_match_unary(tensor, ULNA_RSQRT);
    return v ? v : ulna_match_unary(ulna_match_unary(tensor, ULNA_RECIPROCAL), ULNA_SQRT);
}

// The x of x - mean(x) over those axes, or NULL.
static const ulna_tensor *match_centred(const ulna_tensor *tensor, uint32_t axes) {
    const ulna_layer *layer = tensor->producer;
    uint32_t mean_axes = 0;
    const bool is_centred = ulna_binary_function_of(layer) == ULNA_SUB &&
                            match_mean(layer->inputs[1], &mean_axes) == layer->inputs[0];
    return is_centred && mean_axes == axes ? layer->inputs[0] : NULL;
}

// `node` is x / sqrt(variance).
static bool normalize(ulna_network *network, const ulna_node *node, const ulna_tensor *x,
                      const ulna_tensor *variance) {
    ulna_normalize_desc desc = {ULNA_NORM_RMS};
    uint32_t axes = 0;
    const ulna_product square =
        ulna_match_product(match_mean(ulna_match_offset(variance, &desc.epsilon), &axes), false);
    if (!ulna_is_monomial(&square, 1, x, 2) || square.coefficient != 1 || desc.epsilon <= 0) {
        return false;
    }
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        if (ulna_has_bit(axes, (size_t)axis)) {
            desc.axes.values[desc.axes.count++] = axis;
        }
    }
    const ulna_tensor *uncentred = match_centred(x, axes);
    desc.norm = uncentred ? ULNA_NORM_MEAN_VARIANCE : ULNA_NORM_RMS;
    return ulna_replace_layer(
        node, ulna_add_normalize(network, NULL, uncentred ? uncentred : x, NULL, NULL, &desc));
}

bool ulna_recognize_norm(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_BINARY || !ulna_is_float32_layer(layer)) {
        return false;
    }
    const ulna_binary_function function = ulna_binary_function_of(layer);
    if (function == ULNA_DIV) {
        return normalize(network, node, layer->inputs[0],
                         ulna_match_unary(layer->inputs[1], ULNA_SQRT));
    }
    return function == ULNA_MUL &&
           (normalize(network, node, layer->inputs[0], match_inverse_root(layer->inputs[1])) ||
            normalize(network, node, layer->inputs[1], match_inverse_root(layer->inputs[0])));
}

// A norm over every axis but the channels, and perhaps the batch, becomes the layer that backends
// have kernels for.
bool ulna_recognize_instance_norm(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_normalize_desc *desc = layer->op == ULNA_OP_NORMALIZE ? layer->desc : NULL;
    if (!desc || desc->norm != ULNA_NORM_MEAN_VARIANCE || layer->inputs[1] || layer->inputs[2] ||
        !ulna_is_float32_layer(layer)) {
        return false;
    }
    const ulna_shape *shape = &layer->inputs[0]->shape;
    uint32_t axes = 0;
    for (int32_t i = 0; shape->rank >= 2 && i < desc->axes.count; i++) {
        axes |= 1U << ulna_axis_index(shape, desc->axes.values[i]);
    }
    const bool lacks_batch = ulna_has_bit(axes, 0);
    bool is_spatial = axes && !ulna_has_bit(axes, (size_t)shape->rank - 1) &&
                      (!lacks_batch || shape->rank < ULNA_MAX_RANK);
    for (int32_t axis = 1; axis < shape->rank - 1; axis++) {
        is_spatial = is_spatial && (ulna_has_bit(axes, (size_t)axis) || shape->dims[axis] == 1);
    }
    if (!is_spatial) {
        return false;
    }
    const ulna_tensor *batch = lacks_batch ? ulna_add_integers(network, (int64_t[]){0}, 1) : NULL;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y =
        ulna_add_group_norm(network, NULL, batch ? ulna_add_unsqueeze(network, NULL, x, batch) : x,
                            NULL, NULL, &(ulna_group_norm_desc){.epsilon = desc->epsilon});
    return ulna_replace_layer(node, batch ? ulna_add_squeeze(network, NULL, y, batch) : y);
}
