// Recognising SiLU, hard sigmoid, hard swish and GELU where they are spelled out as x times a gate.
#include "optimize/passes/match.h"

#define SQRT_HALF 0.70710678F
#define SQRT_2_OVER_PI 0.79788456F
#define CUBIC 0.044715F

// The x of clamp(x + 3, 0, 6), or NULL.
static const ulna_tensor *match_shifted_relu6(const ulna_tensor *gate) {
    const ulna_tensor *sum = ulna_match_unary(gate, ULNA_CLAMP);
    float low = 0;
    float high = 0;
    float offset = 0;
    const ulna_tensor *x = ulna_match_offset(sum, &offset);
    return x && ulna_clamp_bounds(gate->producer, &low, &high) && low == 0 && high == 6 &&
                   offset == 3
               ? x
               : NULL;
}

static bool is_hard_sigmoid_of(const ulna_tensor *gate, const ulna_tensor *x) {
    const ulna_unary_desc *desc =
        ulna_match_unary(gate, ULNA_HARD_SIGMOID) == x ? gate->producer->desc : NULL;
    return desc && ulna_is_about(desc->alpha, 1.0F / 6) && desc->beta == 0.5F;
}

// The u of 1 + function(u), or NULL.
static const ulna_tensor *match_one_plus(const ulna_tensor *gate, ulna_unary_function function) {
    float offset = 0;
    const ulna_tensor *u = ulna_match_unary(ulna_match_offset(gate, &offset), function);
    return offset == 1 ? u : NULL;
}

// sqrt(2 / pi) times either x + 0.044715 x^3 or x (1 + 0.044715 x^2).
static bool is_tanh_argument(const ulna_tensor *argument, const ulna_tensor *x) {
    const ulna_product outer = ulna_match_product(argument, false);
    const ulna_layer *sum = outer.count == 1 ? ulna_match_binary(outer.factors[0], ULNA_ADD) : NULL;
    bool is = false;
    for (size_t i = 0; i < 2; i++) {
        float one = 0;
        if (sum && sum->inputs[i] == x) {
            const ulna_product cube = ulna_match_product(sum->inputs[1 - i], false);
            is = is || ulna_is_monomial(&cube, CUBIC, x, 3);
        } else if (outer.count == 2 && outer.factors[i] == x) {
            const ulna_product square =
                ulna_match_product(ulna_match_offset(outer.factors[1 - i], &one), false);
            is = is || (one == 1 && ulna_is_monomial(&square, CUBIC, x, 2));
        }
    }
    return is && ulna_is_about(outer.coefficient, SQRT_2_OVER_PI);
}

// What coefficient * x * gate is, or 0.
static ulna_unary_function gated(float coefficient, const ulna_tensor *x, const ulna_tensor *gate) {
    if (coefficient == 1 && ulna_match_unary(gate, ULNA_SIGMOID) == x) {
        return ULNA_SILU;
    }
    if ((coefficient == 1 && is_hard_sigmoid_of(gate, x)) ||
        (ulna_is_about(coefficient, 1.0F / 6) && match_shifted_relu6(gate) == x)) {
        return ULNA_HARD_SWISH;
    }
    const ulna_product scaled = ulna_match_product(match_one_plus(gate, ULNA_ERF), false);
    if (coefficient == 0.5F && ulna_is_monomial(&scaled, SQRT_HALF, x, 1)) {
        return ULNA_GELU;
    }
    return coefficient == 0.5F && is_tanh_argument(match_one_plus(gate, ULNA_TANH), x)
               ? ULNA_GELU_TANH
               : 0;
}

bool ulna_recognize_activation(ulna_network *network, ulna_node *node) {
    if (node->layer.op != ULNA_OP_BINARY) {
        return false;
    }
    const ulna_product product = ulna_match_product(node->layer.outputs[0], true);
    const ulna_tensor *shifted =
        product.count == 1 ? match_shifted_relu6(product.factors[0]) : NULL;
    if (shifted && ulna_is_about(product.coefficient, 1.0F / 6)) {
        const ulna_unary_desc desc = {ULNA_HARD_SIGMOID, 1.0F / 6, 0.5F};
        return ulna_replace_layer(node, ulna_add_unary(network, NULL, shifted, &desc));
    }
    for (size_t i = 0; product.count == 2 && i < 2; i++) {
        const ulna_unary_desc desc = {
            gated(product.coefficient, product.factors[i], product.factors[1 - i])};
        if (desc.function) {
            return ulna_replace_layer(node,
                                      ulna_add_unary(network, NULL, product.factors[i], &desc));
        }
    }
    return false;
}
