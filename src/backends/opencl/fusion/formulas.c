#include "backends/opencl/fusion/formulas.h"

#include "base/half.h"
#include "semantics/quantized.h"

#include <ulna/ops/elementwise.h>

static const char *const unary_formulas[] = {
    [ULNA_ABS] = "fabs(a)",
    [ULNA_NEG] = "-a",
    [ULNA_SIGN] = "a != a ? a : sign(a)",
    [ULNA_SQUARE] = "a * a",
    [ULNA_SQRT] = "sqrt(a)",
    [ULNA_RSQRT] = "rsqrt(a)",
    [ULNA_RECIPROCAL] = "one / a",
    [ULNA_EXP] = "EXP(a)",
    [ULNA_LOG] = "log(a)",
    [ULNA_SIN] = "sin(a)",
    [ULNA_COS] = "cos(a)",
    [ULNA_TAN] = "tan(a)",
    [ULNA_ASIN] = "asin(a)",
    [ULNA_ACOS] = "acos(a)",
    [ULNA_ATAN] = "atan(a)",
    [ULNA_SINH] = "sinh(a)",
    [ULNA_COSH] = "cosh(a)",
    [ULNA_TANH] = "safe_tanh(a)",
    [ULNA_ASINH] = "asinh(a)",
    [ULNA_ACOSH] = "acosh(a)",
    [ULNA_ATANH] = "atanh(a)",
    [ULNA_ERF] = "erf(a)",
    [ULNA_FLOOR] = "floor(a)",
    [ULNA_CEIL] = "ceil(a)",
    [ULNA_ROUND] = "rint(a)",
    [ULNA_IS_NAN] = "a != a ? one : zero",
    [ULNA_RELU] = "a < zero ? zero : a",
    [ULNA_CLAMP] = "limit(a, alpha, beta)",
    [ULNA_LEAKY_RELU] = "a < zero ? alpha * a : a",
    [ULNA_THRESHOLDED_RELU] = "a > alpha ? a : zero",
    [ULNA_LINEAR] = "mad(alpha, a, beta)",
    [ULNA_SIGMOID] = "sigmoid(a)",
    [ULNA_HARD_SIGMOID] = "limit(mad(alpha, a, beta), zero, one)",
    [ULNA_SCALED_TANH] = "alpha * safe_tanh(beta * a)",
    [ULNA_SOFTPLUS] = "softplus(a)",
    [ULNA_SOFTSIGN] = "a / (one + fabs(a))",
    [ULNA_ELU] = "a < zero ? alpha * expm1(a) : a",
    [ULNA_SELU] = "beta * (a < zero ? alpha * expm1(a) : a)",
    [ULNA_HARD_SWISH] = "a * (limit(a + 3.0f, zero, one * 6.0f) * (1.0f / 6))",
    [ULNA_SILU] = "a * sigmoid(a)",
    [ULNA_MISH] = "a * safe_tanh(softplus(a))",
    [ULNA_GELU] = "gelu(a)",
    [ULNA_GELU_TANH] = "a * sigmoid(1.59576912f * (a + 0.044715f * a * a * a))",
};

// Quicker ones that are as good once the result is a half.
static const char *const half_formulas[] = {
    [ULNA_SIGMOID] = "sigmoid_for_half(a)",
    [ULNA_SILU] = "a * sigmoid_for_half(a)",
    [ULNA_GELU] = "gelu_for_half(a)",
    [ULNA_GELU_TANH] = "a * sigmoid_for_half(a * mad(a * a, 0.07135481f * one, 1.59576912f * one))",
};

static const char *const binary_formulas[] = {
    [ULNA_ADD] = "a + b",
    [ULNA_SUB] = "a - b",
    [ULNA_MUL] = "a * b",
    [ULNA_DIV] = "a / b",
    [ULNA_TRUNC_MOD] = "fmod(a, b)",
    [ULNA_MIN] = "a < b || a != a ? a : b",
    [ULNA_MAX] = "a > b || a != a ? a : b",
    [ULNA_SQUARED_DIFFERENCE] = "(a - b) * (a - b)",
    [ULNA_POW] = "pow(a, b)",
    [ULNA_PRELU] = "a < zero ? a * b : a",
    [ULNA_ATAN2] = "atan2(a, b)",
    [ULNA_EQUAL] = "a == b ? one : zero",
    [ULNA_NOT_EQUAL] = "a != b ? one : zero",
    [ULNA_LESS] = "a < b ? one : zero",
    [ULNA_LESS_EQUAL] = "a <= b ? one : zero",
    [ULNA_GREATER] = "a > b ? one : zero",
    [ULNA_GREATER_EQUAL] = "a >= b ? one : zero",
};

static const char *const logical_formulas[] = {
    [ULNA_AND] = "a * b",
    [ULNA_OR] = "fmax(a, b)",
    [ULNA_XOR] = "fabs(a - b)",
};

#define FORMULA(table, function)                                                                   \
    ((size_t)(function) < ULNA_COUNT_OF(table) ? (table)[function] : NULL)

static bool is_bool(const ulna_tensor *tensor) {
    return tensor->type == ULNA_BOOL;
}

bool ulna_opencl_needs_table(const ulna_layer *layer) {
    const ulna_tensor *y = layer->outputs[0];
    const bool requantises = layer->op == ULNA_OP_CONVERT && opencl_is_byte(y);
    return (layer->op == ULNA_OP_UNARY || requantises) && opencl_is_byte(layer->inputs[0]) &&
           (opencl_is_byte(y) || opencl_is_float(y));
}

static opencl_formula unary(const ulna_layer *layer) {
    const ulna_unary_desc *desc = layer->desc;
    const ulna_tensor *y = layer->outputs[0];
    if (desc->function == ULNA_NOT && is_bool(y)) {
        return (opencl_formula){"one - a"};
    }
    const bool is_real = opencl_is_float(layer->inputs[0]) && (opencl_is_float(y) || is_bool(y));
    const char *quick = y->type == ULNA_FLOAT16 ? FORMULA(half_formulas, desc->function) : NULL;
    const char *text = quick ? quick : FORMULA(unary_formulas, desc->function);
    return (opencl_formula){is_real ? text : NULL, desc->alpha, desc->beta};
}

static opencl_formula quantized_binary(const ulna_layer *layer, ulna_binary_function function) {
    const float a = layer->inputs[0]->quantization.scale;
    const float b = layer->inputs[1]->quantization.scale;
    const float y = layer->outputs[0]->quantization.scale;
    if (function == ULNA_MUL) {
        return (opencl_formula){"a * b * alpha", ulna_product_factor(a, b, y)};
    }
    const float sign = function == ULNA_SUB ? -1 : 1;
    return (opencl_formula){function == ULNA_ADD || function == ULNA_SUB ? "a * alpha + b * beta"
                                                                         : NULL,
                            ulna_sum_factor(a, y, 1), sign * ulna_sum_factor(b, y, 1)};
}

static opencl_formula binary(const ulna_layer *layer) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const ulna_tensor *a = layer->inputs[0];
    const ulna_tensor *b = layer->inputs[1];
    const ulna_tensor *y = layer->outputs[0];
    if (opencl_is_byte(a) && opencl_is_byte(b) && opencl_is_byte(y)) {
        return quantized_binary(layer, function);
    }
    if (is_bool(a) && is_bool(b)) {
        return (opencl_formula){FORMULA(logical_formulas, function)};
    }
    const bool is_real =
        opencl_is_float(a) && opencl_is_float(b) && (opencl_is_float(y) || is_bool(y));
    return (opencl_formula){is_real ? FORMULA(binary_formulas, function) : NULL};
}

static opencl_formula convert(const ulna_tensor *x, const ulna_tensor *y) {
    if (opencl_is_float(x) && opencl_is_byte(y)) {
        return (opencl_formula){"a / alpha", y->quantization.scale, .divides_exactly = true};
    }
    if (!opencl_is_float(y) || !(opencl_is_float(x) || opencl_is_byte(x))) {
        return (opencl_formula){NULL};
    }
    return (opencl_formula){y->type == ULNA_FLOAT16 ? "to_finite_half(a * alpha)" : "a * alpha",
                            opencl_is_byte(x) ? x->quantization.scale : 1};
}

static opencl_formula cast(const ulna_tensor *x, const ulna_tensor *y) {
    if (!ulna_opencl_type_name(x->type) || ulna_is_quantized(x)) {
        return (opencl_formula){NULL};
    }
    if (is_bool(y)) {
        return (opencl_formula){"a != zero ? one : zero"};
    }
    return (opencl_formula){!opencl_is_float(y)       ? NULL
                            : y->type == ULNA_FLOAT16 ? "to_half(a)"
                                                      : "a"};
}

opencl_formula ulna_opencl_formula(const ulna_layer *layer) {
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    if (ulna_opencl_needs_table(layer)) {
        return (opencl_formula){"look_up(table, a + alpha)", (float)x->quantization.zero_point};
    }
    switch (layer->op) {
    case ULNA_OP_UNARY:
        return unary(layer);
    case ULNA_OP_BINARY:
        return binary(layer);
    case ULNA_OP_SELECT:
        return (opencl_formula){(opencl_is_float(y) || opencl_is_byte(y) || is_bool(y)) &&
                                        ulna_same_encoding(layer->inputs[1], y)
                                    ? "a != zero ? b : c"
                                    : NULL};
    case ULNA_OP_CAST:
        return cast(x, y);
    default:
        return convert(x, y);
    }
}

// Entry i is for the byte i, whether that is signed or not.
ulna_status ulna_opencl_fill_table(const opencl_model *model, const ulna_layer *layer, void *table,
                                   ulna_error *error) {
    uint8_t bytes[256];
    union {
        int8_t int8[256];
        uint8_t uint8[256];
        uint16_t float16[256];
        float float32[256];
    } results;
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)i;
    }
    ulna_tensor x = *layer->inputs[0];
    ulna_tensor y = *layer->outputs[0];
    x.shape = y.shape = (ulna_shape)ULNA_SHAPE(256);
    x.data = bytes;
    y.data = &results;
    ulna_layer copy = *layer;
    copy.inputs = (const ulna_tensor *[]){&x};
    copy.outputs = (const ulna_tensor *[]){&y};
    ULNA_TRY(model->host->evaluate(model->host, &copy, error));
    float *values = table;
    for (size_t i = 0; i < sizeof bytes; i++) {
        const int stored = y.type == ULNA_INT8 ? results.int8[i] : results.uint8[i];
        values[i] = y.type == ULNA_FLOAT32   ? results.float32[i]
                    : y.type == ULNA_FLOAT16 ? ulna_float16_to_float(results.float16[i])
                                             : (float)stored - (float)y.quantization.zero_point;
    }
    return ULNA_OK;
}
