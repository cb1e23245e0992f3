// Functions of one element, activations included. Their values are defined in semantics/unary.c.
#include "semantics/unary.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

static const char *const names[] = {
    [ULNA_ABS] = "abs",
    [ULNA_NEG] = "neg",
    [ULNA_SIGN] = "sign",
    [ULNA_SQUARE] = "square",
    [ULNA_SQRT] = "sqrt",
    [ULNA_RSQRT] = "rsqrt",
    [ULNA_RECIPROCAL] = "reciprocal",
    [ULNA_EXP] = "exp",
    [ULNA_LOG] = "log",
    [ULNA_SIN] = "sin",
    [ULNA_COS] = "cos",
    [ULNA_TAN] = "tan",
    [ULNA_ASIN] = "asin",
    [ULNA_ACOS] = "acos",
    [ULNA_ATAN] = "atan",
    [ULNA_SINH] = "sinh",
    [ULNA_COSH] = "cosh",
    [ULNA_TANH] = "tanh",
    [ULNA_ASINH] = "asinh",
    [ULNA_ACOSH] = "acosh",
    [ULNA_ATANH] = "atanh",
    [ULNA_ERF] = "erf",
    [ULNA_FLOOR] = "floor",
    [ULNA_CEIL] = "ceil",
    [ULNA_ROUND] = "round",
    [ULNA_NOT] = "not",
    [ULNA_IS_NAN] = "is_nan",
    [ULNA_RELU] = "relu",
    [ULNA_CLAMP] = "clamp",
    [ULNA_LEAKY_RELU] = "leaky_relu",
    [ULNA_THRESHOLDED_RELU] = "thresholded_relu",
    [ULNA_LINEAR] = "linear",
    [ULNA_SIGMOID] = "sigmoid",
    [ULNA_HARD_SIGMOID] = "hard_sigmoid",
    [ULNA_SCALED_TANH] = "scaled_tanh",
    [ULNA_SOFTPLUS] = "softplus",
    [ULNA_SOFTSIGN] = "softsign",
    [ULNA_ELU] = "elu",
    [ULNA_SELU] = "selu",
    [ULNA_HARD_SWISH] = "hard_swish",
    [ULNA_SILU] = "silu",
    [ULNA_MISH] = "mish",
    [ULNA_GELU] = "gelu",
    [ULNA_GELU_TANH] = "gelu_tanh",
};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_unary_desc, function, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_unary_desc, alpha, FLOAT)},
    {ULNA_FIELD(ulna_unary_desc, beta, FLOAT)},
    {0},
};

static const uint64_t with_beta = ULNA_BIT(ULNA_CLAMP) | ULNA_BIT(ULNA_LINEAR) |
                                  ULNA_BIT(ULNA_HARD_SIGMOID) | ULNA_BIT(ULNA_SCALED_TANH) |
                                  ULNA_BIT(ULNA_SELU);
static const uint64_t with_alpha_alone =
    ULNA_BIT(ULNA_LEAKY_RELU) | ULNA_BIT(ULNA_THRESHOLDED_RELU) | ULNA_BIT(ULNA_ELU);
static const uint64_t for_integers =
    ULNA_BIT(ULNA_ABS) | ULNA_BIT(ULNA_NEG) | ULNA_BIT(ULNA_SIGN) | ULNA_BIT(ULNA_SQUARE) |
    ULNA_BIT(ULNA_FLOOR) | ULNA_BIT(ULNA_CEIL) | ULNA_BIT(ULNA_ROUND) | ULNA_BIT(ULNA_RELU) |
    ULNA_BIT(ULNA_CLAMP) | ULNA_BIT(ULNA_THRESHOLDED_RELU) | ULNA_BIT(ULNA_IS_NAN);

static const char *kind(const void *desc) {
    return names[((const ulna_unary_desc *)desc)->function];
}

static bool takes(ulna_unary_function function, const ulna_tensor *x) {
    if (function == ULNA_NOT) {
        return !ulna_is_real(x) && x->type != ULNA_COMPLEX64;
    }
    return ulna_is_real(x) ||
           (ulna_type_is_integer(x->type) && ulna_has_bit(for_integers, function));
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_unary_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    if (!takes(desc->function, x)) {
        return ULNA_CANNOT(call, "%s does not take %s %s", kind(desc),
                           ulna_is_quantized(x) ? "quantised" : "plain", ulna_type_name(x->type));
    }
    if (desc->alpha != 0 && !ulna_has_bit(with_beta | with_alpha_alone, desc->function)) {
        return ULNA_INVALID(call, "%s has no use for alpha, which must be 0", kind(desc));
    }
    if (desc->beta != 0 && !ulna_has_bit(with_beta, desc->function)) {
        return ULNA_INVALID(call, "%s has no use for beta, which must be 0", kind(desc));
    }
    call->outputs[0]->shape = x->shape;
    if (desc->function == ULNA_IS_NAN) {
        ulna_set_type(call->outputs[0], ULNA_BOOL);
    }
    return ULNA_OK;
}

static void run_on_integer(const ulna_op_call *call, size_t index) {
    const ulna_unary_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    const double real = ulna_load_real(x, index);
    uint64_t bits = (uint64_t)ulna_load_integer(x, index);
    if (desc->function == ULNA_NOT) {
        bits = x->type == ULNA_BOOL ? !bits : ~bits;
    } else if (desc->function == ULNA_NEG || (desc->function == ULNA_ABS && real < 0)) {
        bits = -bits;
    } else if (desc->function == ULNA_SQUARE) {
        bits *= bits;
    } else if (ulna_unary_value(desc, real) != real) { // else keep what a double cannot hold
        ulna_store_real(y, index, ulna_unary_value(desc, real));
        return;
    }
    ulna_store_integer(y, index, (int64_t)bits);
}

static ulna_status run(const ulna_op_call *call) {
    const size_t count = ulna_tensor_count(call->outputs[0]);
    if (!ulna_is_real(call->inputs[0])) {
        for (size_t i = 0; i < count; i++) {
            run_on_integer(call, i);
        }
        return ULNA_OK;
    }
    for (size_t first = 0; first < count; first += ULNA_CHUNK) {
        const size_t length = ulna_min_size(ULNA_CHUNK, count - first);
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0], first, length, values);
        for (size_t i = 0; i < length; i++) {
            values[i] = ulna_unary_value(call->desc, values[i]);
        }
        ulna_store_reals(call->outputs[0], first, length, values);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_unary_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_ELEMENTWISE | ULNA_FUSES_QDQ,
    .desc_size = sizeof(ulna_unary_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
    .kind = kind,
};
