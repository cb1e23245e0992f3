// Clamps: made from Min and Max, merged, and dropped where a quantised range does their work.
#include "optimize/passes/match.h"
#include "semantics/quantized.h"

static const ulna_tensor *add_clamp(ulna_network *network, const ulna_tensor *x, float low,
                                    float high) {
    const bool is_relu = low == 0 && high == INFINITY;
    return ulna_add_unary(network, NULL, x,
                          is_relu ? &(ulna_unary_desc){ULNA_RELU}
                                  : &(ulna_unary_desc){ULNA_CLAMP, low, high});
}

static bool from_min_or_max(ulna_network *network, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const bool applies =
        (function == ULNA_MIN || function == ULNA_MAX) && ulna_is_float32_layer(layer);
    float bound = 0;
    for (size_t i = 0; applies && i < 2; i++) {
        const ulna_tensor *x = layer->inputs[1 - i];
        if (ulna_match_scalar(layer->inputs[i], x, &bound)) {
            return ulna_replace_layer(node, function == ULNA_MIN
                                                ? add_clamp(network, x, -INFINITY, bound)
                                                : add_clamp(network, x, bound, INFINITY));
        }
    }
    return false;
}

static bool changes_nothing(const ulna_tensor *tensor, float low, float high) {
    const ulna_quantization *quantization = &tensor->quantization;
    if (quantization->scale == 0 || ulna_type_bits(tensor->type) > 16) {
        return low == -INFINITY && high == INFINITY;
    }
    const ulna_range range = ulna_type_range(tensor->type);
    return ulna_round_to_stored(low / quantization->scale, quantization->zero_point, range) ==
               range.min &&
           ulna_round_to_stored(high / quantization->scale, quantization->zero_point, range) ==
               range.max;
}

bool ulna_simplify_clamp(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_BINARY) {
        return from_min_or_max(network, node);
    }
    float low = 0;
    float high = 0;
    if (!ulna_clamp_bounds(layer, &low, &high) ||
        !ulna_same_encoding(layer->inputs[0], layer->outputs[0])) {
        return false;
    }
    const ulna_tensor *x = layer->inputs[0];
    if (changes_nothing(x, low, high)) {
        return ulna_replace_layer(node, x);
    }
    const ulna_layer *first = ulna_match(x, ULNA_OP_UNARY);
    float first_low = 0;
    float first_high = 0;
    if (!ulna_clamp_bounds(first, &first_low, &first_high) ||
        !ulna_same_encoding(first->inputs[0], x)) {
        return false;
    }
    return ulna_replace_layer(node, add_clamp(network, first->inputs[0],
                                              fminf(fmaxf(first_low, low), high),
                                              fminf(fmaxf(first_high, low), high)));
}

// Quantising keeps order, so it can go first. That brings it next to the layer before the clamp.
bool ulna_quantize_before_clamp(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_CONVERT) {
        return false;
    }
    const ulna_tensor *y = layer->outputs[0];
    const ulna_layer *clamp = ulna_match(layer->inputs[0], ULNA_OP_UNARY);
    float low = 0;
    float high = 0;
    if (y->quantization.scale == 0 || ulna_type_bits(y->type) > 16 ||
        !ulna_clamp_bounds(clamp, &low, &high) || !ulna_is_float32_layer(clamp)) {
        return false;
    }
    const ulna_tensor *stored =
        ulna_add_convert(network, NULL, clamp->inputs[0], y->type, &y->quantization);
    return ulna_replace_layer(node, add_clamp(network, stored, low, high));
}
