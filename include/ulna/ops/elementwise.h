// Layers that work on each element alone. Inputs broadcast against each other, as in NumPy.
#ifndef ULNA_OPS_ELEMENTWISE_H
#define ULNA_OPS_ELEMENTWISE_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef enum ulna_unary_function {
    ULNA_ABS = 1,
    ULNA_NEG,
    ULNA_SIGN,
    ULNA_SQUARE,
    ULNA_SQRT,
    ULNA_RSQRT,
    ULNA_RECIPROCAL,
    ULNA_EXP,
    ULNA_LOG,
    ULNA_SIN,
    ULNA_COS,
    ULNA_TAN,
    ULNA_ASIN,
    ULNA_ACOS,
    ULNA_ATAN,
    ULNA_SINH,
    ULNA_COSH,
    ULNA_TANH,
    ULNA_ASINH,
    ULNA_ACOSH,
    ULNA_ATANH,
    ULNA_ERF,
    ULNA_FLOOR,
    ULNA_CEIL,
    ULNA_ROUND,  // ties go to even
    ULNA_NOT,    // logical for bool, bitwise for integers
    ULNA_IS_NAN, // gives bool
    ULNA_RELU,
    ULNA_CLAMP,            // min(max(x, alpha), beta); the bounds may be infinite
    ULNA_LEAKY_RELU,       // x < 0 ? alpha * x : x
    ULNA_THRESHOLDED_RELU, // x > alpha ? x : 0
    ULNA_LINEAR,           // alpha * x + beta
    ULNA_SIGMOID,
    ULNA_HARD_SIGMOID, // min(max(alpha * x + beta, 0), 1)
    ULNA_SCALED_TANH,  // alpha * tanh(beta * x)
    ULNA_SOFTPLUS,
    ULNA_SOFTSIGN,
    ULNA_ELU,  // x < 0 ? alpha * (exp(x) - 1) : x
    ULNA_SELU, // beta * elu(x)
    ULNA_HARD_SWISH,
    ULNA_SILU,
    ULNA_MISH,
    ULNA_GELU,
    ULNA_GELU_TANH, // the tanh approximation
} ulna_unary_function;

typedef struct ulna_unary_desc {
    ulna_unary_function function;
    float alpha, beta; // 0 where the function has no use for them
} ulna_unary_desc;

static inline const ulna_tensor *ulna_add_unary(ulna_network *network, const char *name,
                                                const ulna_tensor *x, const ulna_unary_desc *desc) {
    return ulna_add_op(network, ULNA_OP_UNARY, name, desc, sizeof *desc, &x, 1);
}

// Plain integers wrap around, and dividing one by zero fails the run.
typedef enum ulna_binary_function {
    ULNA_ADD = 1,
    ULNA_SUB,
    ULNA_MUL,
    ULNA_DIV, // integers round towards zero
    ULNA_FLOOR_DIV,
    ULNA_FLOOR_MOD, // has the divisor's sign
    ULNA_TRUNC_MOD, // has the dividend's sign
    ULNA_MIN,       // NaN if either is
    ULNA_MAX,
    ULNA_SQUARED_DIFFERENCE,
    ULNA_POW,   // the exponent may be of any type
    ULNA_PRELU, // a < 0 ? a * b : a
    ULNA_ATAN2,
    ULNA_EQUAL, // the six comparisons give bool
    ULNA_NOT_EQUAL,
    ULNA_LESS,
    ULNA_LESS_EQUAL,
    ULNA_GREATER,
    ULNA_GREATER_EQUAL,
    ULNA_AND, // logical for bool, bitwise for integers
    ULNA_OR,
    ULNA_XOR,
    ULNA_SHIFT_LEFT,
    ULNA_SHIFT_RIGHT,
} ulna_binary_function;

typedef struct ulna_binary_desc {
    ulna_binary_function function;
} ulna_binary_desc;

// Both inputs have one type; quantised ones may differ in scale and zero point.
static inline const ulna_tensor *ulna_add_binary(ulna_network *network, const char *name,
                                                 ulna_binary_function function,
                                                 const ulna_tensor *a, const ulna_tensor *b) {
    const ulna_binary_desc desc = {function};
    const ulna_tensor *inputs[] = {a, b};
    return ulna_add_op(network, ULNA_OP_BINARY, name, &desc, sizeof desc, inputs, 2);
}

// condition ? a : b, where `a` and `b` have one encoding.
static inline const ulna_tensor *ulna_add_select(ulna_network *network, const char *name,
                                                 const ulna_tensor *condition, const ulna_tensor *a,
                                                 const ulna_tensor *b) {
    const ulna_tensor *inputs[] = {condition, a, b};
    return ulna_add_op(network, ULNA_OP_SELECT, name, NULL, 0, inputs, 3);
}

typedef struct ulna_cast_desc {
    ulna_type type;
} ulna_cast_desc;

// Converts the stored numbers as C does, ignoring quantisation. Integers wrap around; floats are
// cut towards zero and stop at an integer type's range, and NaN gives 0.
static inline const ulna_tensor *ulna_add_cast(ulna_network *network, const char *name,
                                               const ulna_tensor *x, ulna_type type) {
    const ulna_cast_desc desc = {type};
    return ulna_add_op(network, ULNA_OP_CAST, name, &desc, sizeof desc, &x, 1);
}

// Stores the same real values in another encoding: it quantises, dequantises, requantises, or
// changes a float's width. Results round to nearest, ties to even; a finite value too large for the
// type becomes the nearest finite one. `quantization` may be NULL.
static inline const ulna_tensor *ulna_add_convert(ulna_network *network, const char *name,
                                                  const ulna_tensor *x, ulna_type type,
                                                  const ulna_quantization *quantization) {
    const ulna_tensor *y = ulna_add_op(network, ULNA_OP_CONVERT, name, NULL, 0, &x, 1);
    return ulna_encode_as(network, y, type, quantization);
}

ULNA_END_DECLS

#endif
