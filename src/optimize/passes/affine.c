// Folding a constant scale or shift for each channel, such as a batch norm, into the convolution,
// matrix product or normalisation before it. The arithmetic on weights is left to constant folding.
#include "ops/elements.h"
#include "optimize/passes/match.h"

#include <float.h>
#include <math.h>

enum { X, WEIGHTS, BIAS, MOST_INPUTS = 4 };

static bool is_for_each_channel(const ulna_tensor *constant, const ulna_tensor *y) {
    const int32_t rank = constant->shape.rank;
    const size_t count = ulna_tensor_count(constant);
    if (!constant->is_constant || y->shape.rank < 1 || rank > y->shape.rank) {
        return false;
    }
    const int64_t channels = y->shape.dims[y->shape.rank - 1];
    bool fits =
        channels > 0 &&
        (count == 1 || (count == (size_t)channels && constant->shape.dims[rank - 1] == channels));
    for (size_t i = 0; fits && i < count; i++) {
        fits = isfinite(((const float *)constant->data)[i]);
    }
    return fits;
}

// The constant as [channels, 1, ...], with that rank.
static const ulna_tensor *down_first_axis(ulna_network *network, const ulna_tensor *constant,
                                          int64_t channels, int32_t rank) {
    int64_t dims[ULNA_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    const ulna_tensor *column = ulna_add_reshape(
        network, NULL, constant, ulna_add_integers(network, dims, (size_t)rank), NULL);
    dims[0] = channels;
    return ulna_add_broadcast(network, NULL, column,
                              ulna_add_integers(network, dims, (size_t)rank));
}

static bool is_fixed(const ulna_tensor *tensor) {
    return !tensor || (tensor->is_constant && tensor->type == ULNA_FLOAT32);
}

// 0 for a tensor that is left out.
static double largest_magnitude(const ulna_tensor *constant) {
    const size_t count = constant ? ulna_tensor_count(constant) : 0;
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        const float magnitude =
            fabsf(constant->type == ULNA_FLOAT32 ? ((const float *)constant->data)[i]
                                                 : (float)ulna_load_real(constant, i));
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

// Small inputs may keep a result finite whose folded weights or bias would not be.
static bool stays_finite(const ulna_layer *layer, const ulna_tensor *constant, bool is_scale) {
    const double most = largest_magnitude(constant);
    const double bias = largest_magnitude(layer->inputs[BIAS]);
    if (!is_scale) {
        return bias + most <= FLT_MAX;
    }
    return most <= 1 || fmax(largest_magnitude(layer->inputs[WEIGHTS]), bias) * most <= FLT_MAX;
}

static bool is_norm(const ulna_layer *layer) {
    return layer->op == ULNA_OP_NORMALIZE || layer->op == ULNA_OP_GROUP_NORM;
}

static bool can_take(const ulna_layer *layer, bool is_scale) {
    const ulna_tensor *weights = layer->inputs[WEIGHTS];
    if (is_norm(layer)) {
        return ulna_is_float32_layer(layer) && is_fixed(weights) && is_fixed(layer->inputs[BIAS]);
    }
    if (layer->op == ULNA_OP_MATMUL && weights->shape.rank != 2) {
        return false;
    }
    const ulna_tensor *stored = ulna_match_dequantized(weights);
    // A product's narrow weights are worth more than the fold; a convolution's are not.
    const bool can_scale =
        is_fixed(weights) ||
        (layer->op == ULNA_OP_CONV && weights->is_constant && ulna_is_half(weights->type));
    const bool has_fixed_weights = is_scale ? can_scale && weights->reader_count == 1
                                            : (stored ? stored : weights)->is_constant;
    return layer->inputs[X]->type == ULNA_FLOAT32 && is_fixed(layer->inputs[BIAS]) &&
           has_fixed_weights;
}

static const ulna_tensor *scaled_weights(ulna_network *network, const ulna_layer *layer,
                                         const ulna_tensor *scales) {
    const ulna_tensor *weights = layer->inputs[WEIGHTS];
    if (!weights || !scales) {
        return scales;
    }
    const bool channels_last =
        is_norm(layer) ||
        (layer->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)layer->desc)->transpose_b);
    if (!channels_last) {
        scales = down_first_axis(network, scales, scales->shape.dims[0], weights->shape.rank);
    }
    if (weights->type != ULNA_FLOAT32) {
        weights = ulna_add_convert(network, NULL, weights, ULNA_FLOAT32, NULL);
    }
    return ulna_add_binary(network, NULL, ULNA_MUL, weights, scales);
}

static bool fold(ulna_network *network, const ulna_node *node, ulna_binary_function function,
                 const ulna_tensor *y, const ulna_tensor *constant) {
    const ulna_layer *layer = y->reader_count == 1 ? y->producer : NULL;
    if (!layer || !(ulna_has_trait(layer, ULNA_GEMM) || is_norm(layer)) ||
        !is_for_each_channel(constant, y) || !can_take(layer, function == ULNA_MUL) ||
        !stays_finite(layer, constant, function == ULNA_MUL)) {
        return false;
    }
    const ulna_tensor *inputs[MOST_INPUTS] = {0};
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = layer->inputs[i];
    }
    const ulna_tensor *each =
        down_first_axis(network, constant, y->shape.dims[y->shape.rank - 1], 1);
    if (function == ULNA_MUL) {
        inputs[WEIGHTS] = scaled_weights(network, layer, each);
    }
    if (inputs[BIAS]) {
        inputs[BIAS] = ulna_add_binary(network, NULL, function, inputs[BIAS], each);
    } else if (function != ULNA_MUL) {
        inputs[BIAS] = function == ULNA_ADD
                           ? each
                           : ulna_add_unary(network, NULL, each, &(ulna_unary_desc){ULNA_NEG});
    }
    return ulna_replace_layer(
        node, ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL));
}

bool ulna_fold_affine(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_BINARY || !ulna_is_float32_layer(layer)) {
        return false;
    }
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const bool commutes = function == ULNA_ADD || function == ULNA_MUL;
    return ((commutes || function == ULNA_SUB) &&
            fold(network, node, function, layer->inputs[0], layer->inputs[1])) ||
           (commutes && fold(network, node, function, layer->inputs[1], layer->inputs[0]));
}
