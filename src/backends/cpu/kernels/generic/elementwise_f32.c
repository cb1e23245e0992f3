// Unary and binary float32 functions.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/power.h"
#include "backends/cpu/kernels/simd/trigonometry.h"
#include "backends/cpu/kernels/table.h"

// These are so short that their loops are unrolled.
#define SHORT_FUNCTIONS(X)                                                                         \
    X(ULNA_ABS, vf32_abs(x))                                                                       \
    X(ULNA_NEG, -x)                                                                                \
    X(ULNA_SIGN, vf32_if_less(zero, vf32_abs(x), vf32_with_sign_of(zero + 1.0F, x), x))            \
    X(ULNA_SQUARE, (x) * (x))                                                                      \
    X(ULNA_RELU, vf32_max(zero, x))                                                                \
    X(ULNA_CLAMP, vf32_clamp(x, alpha, beta))

#define UNARY_FUNCTIONS(X)                                                                         \
    X(ULNA_SQRT, vf32_sqrt(x))                                                                     \
    X(ULNA_RSQRT, 1.0F / vf32_sqrt(x))                                                             \
    X(ULNA_RECIPROCAL, 1.0F / x)                                                                   \
    X(ULNA_EXP, vf32_exp(x))                                                                       \
    X(ULNA_LOG, vf32_log(x))                                                                       \
    X(ULNA_SIN, vf32_sin(x))                                                                       \
    X(ULNA_COS, vf32_cos(x))                                                                       \
    X(ULNA_TAN, vf32_tan(x))                                                                       \
    X(ULNA_ASIN, vf32_asin(x))                                                                     \
    X(ULNA_ACOS, vf32_acos(x))                                                                     \
    X(ULNA_ATAN, vf32_atan(x))                                                                     \
    X(ULNA_SINH, vf32_sinh(x))                                                                     \
    X(ULNA_COSH, vf32_hyperbolic(x, 1))                                                            \
    X(ULNA_ASINH, vf32_asinh(x))                                                                   \
    X(ULNA_ACOSH, vf32_acosh(x))                                                                   \
    X(ULNA_ATANH, vf32_atanh(x))                                                                   \
    X(ULNA_TANH, vf32_tanh(x))                                                                     \
    X(ULNA_ERF, vf32_erf(x))                                                                       \
    X(ULNA_FLOOR, vf32_floor(x))                                                                   \
    X(ULNA_CEIL, -vf32_floor(-x))                                                                  \
    X(ULNA_ROUND, vf32_round(x))                                                                   \
    X(ULNA_LEAKY_RELU, vf32_if_less(x, zero, (alpha) * (x), x))                                    \
    X(ULNA_THRESHOLDED_RELU, vf32_if_less(alpha, x, x, zero))                                      \
    X(ULNA_LINEAR, vf32_fma(alpha, x, beta))                                                       \
    X(ULNA_SIGMOID, vf32_sigmoid(x, false))                                                        \
    X(ULNA_HARD_SIGMOID, vf32_clamp(vf32_fma(alpha, x, beta), zero, zero + 1.0F))                  \
    X(ULNA_SCALED_TANH, vf32_tanh((beta) * (x)) * alpha)                                           \
    X(ULNA_SOFTPLUS, vf32_max(zero, x) + vf32_log1p(vf32_exp(-vf32_abs(x))))                       \
    X(ULNA_SOFTSIGN, x / (1.0F + vf32_abs(x)))                                                     \
    X(ULNA_ELU, vf32_if_less(x, zero, vf32_expm1(x) * alpha, x))                                   \
    X(ULNA_SELU, vf32_if_less(x, zero, vf32_expm1(x) * alpha, x) * beta)                           \
    X(ULNA_HARD_SWISH, vf32_clamp(VF32_POLYNOMIAL(x, 1.0F / 6, 0.5F), zero, zero + 1.0F) * x)      \
    X(ULNA_SILU, vf32_sigmoid(x, false) * x)                                                       \
    X(ULNA_MISH, vf32_mish(x))                                                                     \
    X(ULNA_GELU, vf32_gelu(x, false))                                                              \
    X(ULNA_GELU_TANH, vf32_gelu_tanh(x, false))

#define EACH_VECTOR(value)                                                                         \
    for (size_t i = 0; i < count; i += VEC_LANES) {                                                \
        const vf32 x = vf32_load(from + i);                                                        \
        vf32_store(to + i, value);                                                                 \
    }                                                                                              \
    return true;

#define UNARY_LOOP(function, value)                                                                \
    case function:                                                                                 \
        EACH_VECTOR(value)

#define SHORT_LOOP(function, value)                                                                \
    case function:                                                                                 \
        _Pragma("GCC unroll 4") EACH_VECTOR(value)

static bool unary_vectors(const ulna_unary_desc *desc, const float *from, float *to, size_t count) {
    const vf32 zero = {0};
    const vf32 alpha = vf32_splat(desc->alpha);
    const vf32 beta = vf32_splat(desc->beta);
    switch (desc->function) {
        SHORT_FUNCTIONS(SHORT_LOOP)
        UNARY_FUNCTIONS(UNARY_LOOP)
    default:
        return false;
    }
}

static bool unary(const ulna_unary_desc *desc, const float *from, float *to, size_t count) {
    const size_t rest = count % VEC_LANES;
    const size_t end = count - rest;
    if (!unary_vectors(desc, from, to, end)) {
        return false;
    }
    if (rest) {
        float last[VEC_LANES];
        vf32_store(last, vf32_load_first(from + end, rest));
        unary_vectors(desc, last, last, VEC_LANES);
        vf32_store_first(to + end, vf32_load(last), rest);
    }
    return true;
}

VEC_INLINE vf32 combined(ulna_binary_function function, vf32 a, vf32 b) {
    switch (function) {
    case ULNA_ADD:
        return a + b;
    case ULNA_SUB:
        return a - b;
    case ULNA_MUL:
        return a * b;
    case ULNA_DIV:
        return a / b;
    case ULNA_MIN:
        return vf32_keep_nan(vf32_min(a, b), a);
    case ULNA_MAX:
        return vf32_keep_nan(vf32_max(a, b), a);
    case ULNA_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    default:
        return vf32_if_less(a, (vf32){0}, a * b, a);
    }
}

VEC_INLINE void combine_rows(ulna_binary_function function, const cpu_pairs *pairs, bool a_moves,
                             bool b_moves) {
    const cpu_pairs p = *pairs;
    const size_t rest = p.y.columns % VEC_LANES;
    const size_t end = p.y.columns - rest;
    const vec_mask last = vec_first(rest);
    for (size_t row = 0; row < p.y.rows; row++) {
        const float *a = (const float *)p.a.data + (row * p.a.stride);
        const float *b = (const float *)p.b.data + (row * p.b.stride);
        float *y = (float *)p.y.data + (row * p.y.stride);
        const vf32 same_a = vf32_splat(*a);
        const vf32 same_b = vf32_splat(*b);
#pragma GCC unroll 2
        for (size_t i = 0; i < end; i += VEC_LANES) {
            vf32_store(y + i, combined(function, a_moves ? vf32_load(a + i) : same_a,
                                       b_moves ? vf32_load(b + i) : same_b));
        }
        if (rest) {
            const vf32 left = a_moves ? vf32_load_masked(a + end, last) : same_a;
            const vf32 right = b_moves ? vf32_load_masked(b + end, last) : same_b;
            vf32_store_masked(y + end, combined(function, left, right), last);
        }
    }
}

VEC_INLINE bool combine(ulna_binary_function function, const cpu_pairs *pairs) {
    if (pairs->a.step && pairs->b.step) {
        combine_rows(function, pairs, true, true);
    } else if (pairs->a.step) {
        combine_rows(function, pairs, true, false);
    } else {
        combine_rows(function, pairs, false, pairs->b.step);
    }
    return true;
}

static void raise_row(cpu_operand bases, cpu_operand exponents, float *y, size_t count) {
    const float *a = bases.data;
    const float *b = exponents.data;
    const vf32 same_a = vf32_splat(*a);
    const vf32 same_b = vf32_splat(*b);
    const bool is_cube = !exponents.step && *b == 3;
    for (size_t i = 0; i < count; i += VEC_LANES) {
        const vf32 x = bases.step ? vf32_load_first(a + i, count - i) : same_a;
        const vf32 power = exponents.step ? vf32_load_first(b + i, count - i) : same_b;
        vf32_store_first(y + i, is_cube ? x * x * x : vf32_pow(x, power), count - i);
    }
}

static bool combine_any(ulna_binary_function function, const cpu_pairs *pairs);

static bool raise_rows(const cpu_pairs *pairs) {
    const cpu_pairs p = *pairs;
    if (p.y.rows && !p.b.step && !p.b.stride && *(const float *)p.b.data == 2) {
        return combine_any(ULNA_MUL, &(cpu_pairs){p.a, p.a, p.y});
    }
    for (size_t row = 0; row < p.y.rows; row++) {
        raise_row((cpu_operand){(const float *)p.a.data + (row * p.a.stride), p.a.step},
                  (cpu_operand){(const float *)p.b.data + (row * p.b.stride), p.b.step},
                  (float *)p.y.data + (row * p.y.stride), p.y.columns);
    }
    return true;
}

#define BINARY_LOOP(function)                                                                      \
    case function:                                                                                 \
        return combine(function, pairs)

static bool combine_any(ulna_binary_function function, const cpu_pairs *pairs) {
    switch (function) {
        BINARY_LOOP(ULNA_ADD);
        BINARY_LOOP(ULNA_SUB);
        BINARY_LOOP(ULNA_MUL);
        BINARY_LOOP(ULNA_DIV);
        BINARY_LOOP(ULNA_MIN);
        BINARY_LOOP(ULNA_MAX);
        BINARY_LOOP(ULNA_SQUARED_DIFFERENCE);
        BINARY_LOOP(ULNA_PRELU);
    case ULNA_POW:
        return raise_rows(pairs);
    default:
        return false;
    }
}

// Rows that are narrower than a vector and have no gaps go faster VEC_LANES at a time, as one row,
// if the second operand is the same for all.
static bool is_worth_joining(const cpu_pairs *pairs) {
    const cpu_block *y = &pairs->y;
    return y->columns < VEC_LANES && y->rows >= 2 * VEC_LANES && y->stride == y->columns &&
           pairs->a.step && pairs->a.stride == y->columns && pairs->b.step && !pairs->b.stride;
}

static bool binary(ulna_binary_function function, const cpu_pairs *pairs) {
    if (!is_worth_joining(pairs)) {
        return combine_any(function, pairs);
    }
    const size_t columns = pairs->y.columns;
    const size_t width = columns * VEC_LANES;
    const size_t rows = pairs->y.rows / VEC_LANES;
    float repeated[VEC_LANES * VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        vf32_store(repeated + (i * columns), vf32_load_first(pairs->b.data, columns));
    }
    const cpu_pairs joined = {
        {pairs->a.data, 1, width}, {repeated, 1, 0}, {pairs->y.data, rows, width, width}};
    const size_t left = pairs->y.rows % VEC_LANES;
    const cpu_pairs rest = {{(const float *)pairs->a.data + (rows * width), 1, 0},
                            joined.b,
                            {(float *)pairs->y.data + (rows * width), left > 0, left * columns}};
    return combine_any(function, &joined) && combine_any(function, &rest);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->unary = unary;
    kernels->binary = binary;
}
