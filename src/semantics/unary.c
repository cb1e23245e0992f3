#include "semantics/unary.h"

#include "os/trigonometry.h"
#include "semantics/quantized.h"

// musl's gives a number for some inputs below -2.
static double acosh_or_nan(double x) {
    return x < 1 ? NAN : acosh(x);
}

static double (*const library_functions[])(double) = {
    [ULNA_ABS] = fabs,     [ULNA_SQRT] = sqrt,    [ULNA_EXP] = exp,
    [ULNA_LOG] = log,      [ULNA_SIN] = ulna_sin, [ULNA_COS] = ulna_cos,
    [ULNA_TAN] = ulna_tan, [ULNA_ASIN] = asin,    [ULNA_ACOS] = acos,
    [ULNA_ATAN] = atan,    [ULNA_SINH] = sinh,    [ULNA_COSH] = cosh,
    [ULNA_TANH] = tanh,    [ULNA_ASINH] = asinh,  [ULNA_ACOSH] = acosh_or_nan,
    [ULNA_ATANH] = atanh,  [ULNA_ERF] = erf,      [ULNA_FLOOR] = floor,
    [ULNA_CEIL] = ceil,    [ULNA_ROUND] = rint,
};

// Unlike fmin and fmax, this passes NaN on.
static double clamp(double x, double low, double high) {
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return clamp(x, 0, INFINITY) + log1p(exp(-fabs(x)));
}

static double elu(double x, double alpha) {
    return x < 0 ? alpha * expm1(x) : x;
}

double ulna_unary_value(const ulna_unary_desc *desc, double x) {
    const double alpha = desc->alpha;
    const double beta = desc->beta;
    switch (desc->function) {
    case ULNA_NEG:
        return -x;
    case ULNA_SIGN:
        return x == 0 || isnan(x) ? x : copysign(1, x);
    case ULNA_SQUARE:
        return x * x;
    case ULNA_RSQRT:
        return 1 / sqrt(x);
    case ULNA_RECIPROCAL:
        return 1 / x;
    case ULNA_IS_NAN:
        return isnan(x) != 0;
    case ULNA_RELU:
        return clamp(x, 0, INFINITY);
    case ULNA_CLAMP:
        return clamp(x, alpha, beta);
    case ULNA_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case ULNA_THRESHOLDED_RELU:
        return x > alpha ? x : 0;
    case ULNA_LINEAR:
        return (alpha * x) + beta;
    case ULNA_SIGMOID:
        return sigmoid(x);
    case ULNA_HARD_SIGMOID:
        return clamp((alpha * x) + beta, 0, 1);
    case ULNA_SCALED_TANH:
        return alpha * tanh(beta * x);
    case ULNA_SOFTPLUS:
        return softplus(x);
    case ULNA_SOFTSIGN:
        return x / (1 + fabs(x));
    case ULNA_ELU:
        return elu(x, alpha);
    case ULNA_SELU:
        return beta * elu(x, alpha);
    case ULNA_HARD_SWISH:
        return x * clamp(x + 3, 0, 6) / 6;
    case ULNA_SILU:
        return x * sigmoid(x);
    case ULNA_MISH:
        return x * tanh(softplus(x));
    case ULNA_GELU:
        return 0.5 * x * erfc(-x * M_SQRT1_2);
    case ULNA_GELU_TANH: // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel
        return x * sigmoid(2 * sqrt(M_2_PI) * (x + (0.044715 * x * x * x)));
    default:
        return library_functions[desc->function](x);
    }
}

int64_t ulna_unary_stored(const ulna_unary_desc *desc, const ulna_tensor *x, const ulna_tensor *y,
                          int64_t stored) {
    const float real = (float)(stored - ulna_zero_point_at(&x->quantization, 0)) *
                       ulna_scale_at(&x->quantization, 0);
    const float steps = (float)ulna_unary_value(desc, real) / ulna_scale_at(&y->quantization, 0);
    return ulna_round_to_stored(steps, ulna_zero_point_at(&y->quantization, 0),
                                ulna_type_range(y->type));
}
