// Arithmetic, logic, activations and casts.
#include "formats/onnx/elementwise.h"

#include "formats/onnx/random.h"

#include <float.h>
#include <math.h>

static const ulna_tensor *map_unary(ulna_onnx_node *node) {
    return unary(node, (ulna_unary_function)node->variant, node->inputs[0]);
}

static const ulna_tensor *map_activation(ulna_onnx_node *node) {
    static const struct {
        float alpha;
        const char *beta_name;
        float beta;
    } defaults[] = {
        [ULNA_LEAKY_RELU] = {0.01F},
        [ULNA_THRESHOLDED_RELU] = {1},
        [ULNA_HARD_SIGMOID] = {0.2F, "beta", 0.5F},
        [ULNA_ELU] = {1},
        [ULNA_SELU] = {1.67326319F, "gamma", 1.05070102F},
    };
    const int row = node->variant;
    ulna_unary_desc desc = {(ulna_unary_function)row,
                            ulna_onnx_float(node, "alpha", defaults[row].alpha)};
    if (defaults[row].beta_name) {
        desc.beta = ulna_onnx_float(node, defaults[row].beta_name, defaults[row].beta);
    }
    return ulna_add_unary(node->network, NULL, node->inputs[0], &desc);
}

static const ulna_tensor *map_binary(ulna_onnx_node *node) {
    return binary(node, (ulna_binary_function)node->variant, node->inputs[0], node->inputs[1]);
}

static const ulna_tensor *map_variadic(ulna_onnx_node *node) {
    const ulna_tensor *y = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++) {
        y = binary(node, (ulna_binary_function)node->variant, y, node->inputs[i]);
    }
    return y;
}

static const ulna_tensor *map_mean(ulna_onnx_node *node) {
    return with_number(node, ULNA_DIV, map_variadic(node), (double)node->input_count);
}

static const ulna_tensor *map_mod(ulna_onnx_node *node) {
    const bool truncates = ulna_onnx_int(node, "fmod", 0);
    return binary(node, truncates ? ULNA_TRUNC_MOD : ULNA_FLOOR_MOD, node->inputs[0],
                  node->inputs[1]);
}

static const ulna_tensor *map_bit_shift(ulna_onnx_node *node) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    if (!ulna_onnx_has(node, "direction")) {
        return REJECT(node, "the attribute 'direction' is missing");
    }
    const bool right = ulna_onnx_choice(node, "direction", directions);
    return binary(node, right ? ULNA_SHIFT_RIGHT : ULNA_SHIFT_LEFT, node->inputs[0],
                  node->inputs[1]);
}

static const ulna_tensor *map_where(ulna_onnx_node *node) {
    return where(node, node->inputs[0], node->inputs[1], node->inputs[2]);
}

// NaN unless it is fixed, and exact as a float.
static float fixed_bound(const ulna_tensor *bound) {
    const double value = has_one_value(bound) ? ulna_load_real(bound, 0) : NAN;
    return (float)value == value ? (float)value : NAN;
}

static double largest_finite(ulna_type type) {
    switch (type) {
    case ULNA_FLOAT16:
        return 65504;
    case ULNA_BFLOAT16:
        return 0x1.FEp127;
    default:
        return type == ULNA_FLOAT64 ? DBL_MAX : FLT_MAX;
    }
}

// A bound that is left out is the type's largest finite number, with that sign. One that is NaN
// bounds nothing.
static const ulna_tensor *real_bound(ulna_onnx_node *node, const ulna_tensor *bound, double sign) {
    const ulna_type type = node->inputs[0]->type;
    if (!bound) {
        return scalar(node, type, sign * largest_finite(type));
    }
    if (has_one_value(bound) && !isnan(ulna_load_real(bound, 0))) {
        return bound;
    }
    return keep_where(node, binary(node, ULNA_EQUAL, bound, bound), bound, sign * INFINITY);
}

static const ulna_tensor *map_clip(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_type type = x->type;
    const ulna_tensor *low = ulna_onnx_parameter(node, "min", 11, 1);
    const ulna_tensor *high = ulna_onnx_parameter(node, "max", 11, 2);
    if (ulna_type_is_float(type)) {
        low = real_bound(node, low, -1);
        high = real_bound(node, high, 1);
        const ulna_unary_desc clamp = {ULNA_CLAMP, fixed_bound(low), fixed_bound(high)};
        if (clamp.alpha <= clamp.beta) {
            return ulna_add_unary(node->network, NULL, x, &clamp);
        }
    }
    x = low ? binary(node, ULNA_MAX, x, as_scalar(node, cast(node, low, type))) : x;
    return high ? binary(node, ULNA_MIN, x, as_scalar(node, cast(node, high, type))) : x;
}

const ulna_tensor *ulna_onnx_celu(ulna_onnx_node *node, const ulna_tensor *x, float alpha) {
    if (alpha == 0 || isnan(alpha)) {
        return REJECT(node, "alpha is %g, which nothing can be divided by", alpha);
    }
    if (alpha < 0) {
        const ulna_tensor *power = unary(node, ULNA_EXP, with_number(node, ULNA_DIV, x, alpha));
        const ulna_tensor *low =
            with_number(node, ULNA_MUL, with_number(node, ULNA_SUB, power, 1), alpha);
        return where(node, with_number(node, ULNA_LESS, x, 0), low, x);
    }
    const ulna_unary_desc scaled_elu = {ULNA_SELU, 1, alpha};
    return ulna_add_unary(node->network, NULL, with_number(node, ULNA_DIV, x, alpha), &scaled_elu);
}

static const ulna_tensor *map_celu(ulna_onnx_node *node) {
    return ulna_onnx_celu(node, node->inputs[0], ulna_onnx_float(node, "alpha", 1));
}

// A second input is the linear half of a gated unit.
static const ulna_tensor *gate(ulna_onnx_node *node, const ulna_tensor *activated) {
    return node->inputs[1] ? binary(node, ULNA_MUL, activated, node->inputs[1]) : activated;
}

static const ulna_tensor *map_gelu(ulna_onnx_node *node) {
    static const char *const approximations[] = {"none", "tanh", NULL};
    const bool by_tanh = ulna_onnx_choice(node, "approximate", approximations);
    return gate(node, unary(node, by_tanh ? ULNA_GELU_TANH : ULNA_GELU, node->inputs[0]));
}

static const ulna_tensor *map_biased_gelu(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    x = node->inputs[1] ? binary(node, ULNA_ADD, x, node->inputs[1]) : x;
    return unary(node, (ulna_unary_function)node->variant, x);
}

enum { SWISH, QUICK_GELU };

static const ulna_tensor *map_swish(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const float alpha = ulna_onnx_float(node, "alpha", node->variant == QUICK_GELU ? 1.702F : 1);
    if (alpha == 1) {
        return gate(node, unary(node, ULNA_SILU, x));
    }
    const ulna_tensor *weight = unary(node, ULNA_SIGMOID, with_number(node, ULNA_MUL, x, alpha));
    return gate(node, binary(node, ULNA_MUL, x, weight));
}

static const ulna_tensor *map_shrink(ulna_onnx_node *node) {
    const ulna_type type = node->inputs[0]->type;
    const ulna_tensor *x =
        cast(node, node->inputs[0], ulna_type_is_float(type) ? type : ULNA_FLOAT64);
    const float bias = ulna_onnx_float(node, "bias", 0);
    const float limit = ulna_onnx_float(node, "lambd", 0.5F);
    const ulna_tensor *is_above = with_number(node, ULNA_GREATER, x, limit);
    const ulna_tensor *rest = keep_where(node, is_above, with_number(node, ULNA_SUB, x, bias), 0);
    const ulna_tensor *is_below = with_number(node, ULNA_LESS, x, -limit);
    const ulna_tensor *raised = with_number(node, ULNA_ADD, x, bias);
    return cast(node, where(node, is_below, raised, rest), type);
}

// tanh(x / 2) (exp(x) + 1), which loses no digits near 0.
static const ulna_tensor *map_expm1(ulna_onnx_node *node) {
    const ulna_type type = node->inputs[0]->type;
    const ulna_tensor *x = at_least_float32(node, node->inputs[0]);
    const ulna_tensor *ratio = unary(node, ULNA_TANH, with_number(node, ULNA_MUL, x, 0.5));
    const ulna_tensor *sum = with_number(node, ULNA_ADD, unary(node, ULNA_EXP, x), 1);
    return cast(node, binary(node, ULNA_MUL, ratio, sum), type);
}

// Near 0 it is 2 atanh(x / (x + 2)), for the same reason.
static const ulna_tensor *map_log1p(ulna_onnx_node *node) {
    const ulna_type type = node->inputs[0]->type;
    const ulna_tensor *x = at_least_float32(node, node->inputs[0]);
    const ulna_tensor *ratio = binary(node, ULNA_DIV, x, with_number(node, ULNA_ADD, x, 2));
    const ulna_tensor *near = with_number(node, ULNA_MUL, unary(node, ULNA_ATANH, ratio), 2);
    const ulna_tensor *far = unary(node, ULNA_LOG, with_number(node, ULNA_ADD, x, 1));
    const ulna_tensor *is_near = with_number(node, ULNA_LESS, unary(node, ULNA_ABS, x), 0.5);
    return cast(node, where(node, is_near, near, far), type);
}

static const ulna_tensor *map_is_inf(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const bool negative = ulna_onnx_int(node, "detect_negative", 1);
    const bool positive = ulna_onnx_int(node, "detect_positive", 1);
    if (x->type == ULNA_FLOAT16 && positive && negative) { // on its bits, which need no widening
        enum { ALL_BUT_SIGN = 0x7fff, INFINITE = 0x7c00 };
        const ulna_tensor *bits = ulna_add_bitcast(node->network, NULL, x, ULNA_INT16, NULL);
        return with_number(node, ULNA_EQUAL, with_number(node, ULNA_AND, bits, ALL_BUT_SIGN),
                           INFINITE);
    }
    const double sought = positive ? INFINITY : (negative ? -INFINITY : NAN);
    return with_number(node, ULNA_EQUAL, positive && negative ? unary(node, ULNA_ABS, x) : x,
                       sought);
}

static const ulna_tensor *map_cast(ulna_onnx_node *node) {
    ulna_onnx_ignore(node, "saturate"); // both are for float8 alone
    ulna_onnx_ignore(node, "round_mode");
    const ulna_type type = node->inputs[1] ? node->inputs[1]->type : ulna_onnx_type(node, "to", 0);
    const ulna_tensor *x = node->inputs[0];
    return x->type == type ? x : ulna_add_cast(node->network, NULL, x, type);
}

static const ulna_tensor *map_bit_cast(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_type type = ulna_onnx_type(node, "to", 0);
    if (ulna_type_bits(type) != ulna_type_bits(x->type)) {
        return REJECT(node, "%s and %s differ in width", ulna_type_name(x->type),
                      ulna_type_name(type));
    }
    return ulna_add_bitcast(node->network, NULL, x, type, NULL);
}

static bool is_zero(const ulna_tensor *x) {
    return has_one_value(x) && ulna_load_real(x, 0) == 0;
}

static const ulna_tensor *map_dropout(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    ulna_onnx_ignore(node, "ratio");
    ulna_onnx_ignore(node, "seed");
    if (node->inputs[2] && !is_zero(node->inputs[2]) && !is_zero(node->inputs[1])) {
        return ulna_onnx_training_dropout(node);
    }
    if (ulna_onnx_wants(node, 1)) {
        node->outputs[1] =
            filled(node, node->opset < 10 ? x->type : ULNA_BOOL, 1, shape_of(node, x));
    }
    return x;
}

const ulna_onnx_mapping ulna_onnx_elementwise[] = {
    {"Abs", map_unary, 1, 1, ULNA_ABS},
    {"Acos", map_unary, 1, 1, ULNA_ACOS},
    {"Acosh", map_unary, 1, 1, ULNA_ACOSH},
    {"Asin", map_unary, 1, 1, ULNA_ASIN},
    {"Asinh", map_unary, 1, 1, ULNA_ASINH},
    {"Atan", map_unary, 1, 1, ULNA_ATAN},
    {"Atanh", map_unary, 1, 1, ULNA_ATANH},
    {"BitwiseNot", map_unary, 1, 1, ULNA_NOT},
    {"Ceil", map_unary, 1, 1, ULNA_CEIL},
    {"Cos", map_unary, 1, 1, ULNA_COS},
    {"Cosh", map_unary, 1, 1, ULNA_COSH},
    {"Erf", map_unary, 1, 1, ULNA_ERF},
    {"Exp", map_unary, 1, 1, ULNA_EXP},
    {"Floor", map_unary, 1, 1, ULNA_FLOOR},
    {"HardSwish", map_unary, 1, 1, ULNA_HARD_SWISH},
    {"IsNaN", map_unary, 1, 1, ULNA_IS_NAN},
    {"Log", map_unary, 1, 1, ULNA_LOG},
    {"Mish", map_unary, 1, 1, ULNA_MISH},
    {"Neg", map_unary, 1, 1, ULNA_NEG},
    {"Not", map_unary, 1, 1, ULNA_NOT},
    {"Reciprocal", map_unary, 1, 1, ULNA_RECIPROCAL},
    {"Relu", map_unary, 1, 1, ULNA_RELU},
    {"Round", map_unary, 1, 1, ULNA_ROUND},
    {"Sigmoid", map_unary, 1, 1, ULNA_SIGMOID},
    {"Sign", map_unary, 1, 1, ULNA_SIGN},
    {"Sin", map_unary, 1, 1, ULNA_SIN},
    {"Sinh", map_unary, 1, 1, ULNA_SINH},
    {"Softplus", map_unary, 1, 1, ULNA_SOFTPLUS},
    {"Softsign", map_unary, 1, 1, ULNA_SOFTSIGN},
    {"Sqrt", map_unary, 1, 1, ULNA_SQRT},
    {"Tan", map_unary, 1, 1, ULNA_TAN},
    {"Tanh", map_unary, 1, 1, ULNA_TANH},
    {"Elu", map_activation, 1, 1, ULNA_ELU},
    {"HardSigmoid", map_activation, 1, 1, ULNA_HARD_SIGMOID},
    {"LeakyRelu", map_activation, 1, 1, ULNA_LEAKY_RELU},
    {"Selu", map_activation, 1, 1, ULNA_SELU},
    {"ThresholdedRelu", map_activation, 1, 1, ULNA_THRESHOLDED_RELU},
    {"Add", map_binary, 2, 2, ULNA_ADD},
    {"And", map_binary, 2, 2, ULNA_AND},
    {"BitwiseAnd", map_binary, 2, 2, ULNA_AND},
    {"BitwiseOr", map_binary, 2, 2, ULNA_OR},
    {"BitwiseXor", map_binary, 2, 2, ULNA_XOR},
    {"Div", map_binary, 2, 2, ULNA_DIV},
    {"Equal", map_binary, 2, 2, ULNA_EQUAL},
    {"Greater", map_binary, 2, 2, ULNA_GREATER},
    {"GreaterOrEqual", map_binary, 2, 2, ULNA_GREATER_EQUAL},
    {"Less", map_binary, 2, 2, ULNA_LESS},
    {"LessOrEqual", map_binary, 2, 2, ULNA_LESS_EQUAL},
    {"Or", map_binary, 2, 2, ULNA_OR},
    {"Pow", map_binary, 2, 2, ULNA_POW},
    {"PRelu", map_binary, 2, 2, ULNA_PRELU},
    {"Sub", map_binary, 2, 2, ULNA_SUB},
    {"Xor", map_binary, 2, 2, ULNA_XOR},
    {"Max", map_variadic, 1, ULNA_ONNX_MANY, ULNA_MAX},
    {"Min", map_variadic, 1, ULNA_ONNX_MANY, ULNA_MIN},
    {"Sum", map_variadic, 1, ULNA_ONNX_MANY, ULNA_ADD},
    {"Mean", map_mean, 1, ULNA_ONNX_MANY, ULNA_ADD},
    {"BitCast", map_bit_cast, 1, 1},
    {"BitShift", map_bit_shift, 2, 2},
    {"Cast", map_cast, 1, 1},
    {"CastLike", map_cast, 2, 2},
    {"Celu", map_celu, 1, 1},
    {"Clip", map_clip, 1, 3},
    {"Dropout", map_dropout, 1, 3},
    {"Expm1", map_expm1, 1, 1},
    {"GeGLU", map_gelu, 2, 2},
    {"Gelu", map_gelu, 1, 1},
    {"IsInf", map_is_inf, 1, 1},
    {"Log1p", map_log1p, 1, 1},
    {"Mod", map_mod, 2, 2},
    {"Shrink", map_shrink, 1, 1},
    {"SwiGLU", map_swish, 2, 2, SWISH},
    {"Swish", map_swish, 1, 1, SWISH},
    {"Where", map_where, 3, 3},
    {"com.microsoft:BiasGelu", map_biased_gelu, 2, 2, ULNA_GELU},
    {"com.microsoft:FastGelu", map_biased_gelu, 1, 2, ULNA_GELU_TANH},
    {"com.microsoft:Gelu", map_unary, 1, 1, ULNA_GELU},
    {"com.microsoft:QuickGelu", map_swish, 1, 1, QUICK_GELU},
    {0},
};
