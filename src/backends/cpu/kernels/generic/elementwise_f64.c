// Float64 functions, and those of float32 that give bool.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/doubles.h"
#include "backends/cpu/kernels/simd/loops.h"
#include "backends/cpu/kernels/table.h"

#include <float.h>

#define CASE_VECTORS(function, value)                                                              \
    case function:                                                                                 \
        for (size_t i = 0; i < map.count; i += VEC_DOUBLES) {                                      \
            const vdouble x = (vdouble)vu8_load((const double *)map.inputs[0] + i);                \
            vu8_store((double *)map.output + i, (vu8)(value));                                     \
        }                                                                                          \
        return true

// Whether a function's vector form holds for all the map's inputs. A NaN fails too.
static bool is_in_domain(const cpu_map *map) {
    const bool is_log = map->function == ULNA_LOG;
    const double low = is_log ? DBL_MIN : -VEC_LARGEST_DOUBLE_ANGLE;
    const double high = is_log ? DBL_MAX : VEC_LARGEST_DOUBLE_ANGLE;
    const double *x = map->inputs[0];
    uint64_t inside = 0;
    for (size_t i = 0; i < map->count; i++) {
        inside += (x[i] >= low) & (x[i] <= high);
    }
    return inside == map->count;
}

static bool unary_in_domain(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_VECTORS(ULNA_LOG, vdouble_log(x));
        CASE_VECTORS(ULNA_COS, vdouble_sine_ahead(vdouble_abs(x), 1));
        CASE_VECTORS(ULNA_SIN, (vi64)vdouble_sine_ahead(vdouble_abs(x), 0) ^ ((vi64)x & INT64_MIN));
    default:
        return false;
    }
}

// Unlike fmin and fmax, this passes NaN on.
VEC_INLINE double clamped(double x, double low, double high) {
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static bool unary_float64(const cpu_map *given) {
    const cpu_map map = *given;
    const double alpha = map.alpha;
    const double beta = map.beta;
    switch (map.function) {
        CASE_ONE(ULNA_ABS, double, double, fabs(a));
        CASE_ONE(ULNA_NEG, double, double, -a);
        CASE_ONE(ULNA_SQUARE, double, double, a *a);
        CASE_ONE(ULNA_SQRT, double, double, sqrt(a));
        CASE_ONE(ULNA_RECIPROCAL, double, double, 1 / a);
        CASE_ONE(ULNA_RELU, double, double, a < 0 ? 0 : a);
        CASE_ONE(ULNA_CLAMP, double, double, clamped(a, alpha, beta));
        CASE_ONE(ULNA_LINEAR, double, double, (alpha * a) + beta);
        CASE_ONE(CPU_RESCALE, double, double, (a - alpha) * beta);
        CASE_ONE(ULNA_IS_NAN, double, uint8_t, isnan(a) != 0);
        CASE_VECTORS(ULNA_SIGN, vdouble_if((vi64)(vdouble_abs(x) > 0.0),
                                           vdouble_with_sign_of(vdouble_splat(1), x), x));
        CASE_VECTORS(ULNA_ROUND, vdouble_round(x));
        CASE_VECTORS(ULNA_FLOOR, vdouble_floor(x));
        CASE_VECTORS(ULNA_CEIL, -vdouble_floor(-x));
        CASE_VECTORS(ULNA_EXP, vdouble_exp(x));
        CASE_VECTORS(ULNA_TANH, vdouble_tanh(x));
        CASE_VECTORS(ULNA_SIGMOID, 1.0 / (1.0 + vdouble_exp(-x)));
        CASE_VECTORS(ULNA_SELU, beta * vdouble_if((vi64)(x < 0.0), alpha * vdouble_expm1(x), x));
    case ULNA_LOG:
    case ULNA_SIN:
    case ULNA_COS:
        return is_in_domain(given) && unary_in_domain(given);
    default:
        return false;
    }
}

static bool binary_float64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_TWO(ULNA_ADD, double, double, a + b);
        CASE_TWO(ULNA_SUB, double, double, a - b);
        CASE_TWO(ULNA_MUL, double, double, (a) * (b));
        CASE_TWO(ULNA_DIV, double, double, a / b);
        CASE_TWO(ULNA_MIN, double, double, ((a < b) | (isnan(a) != 0)) ? a : b);
        CASE_TWO(ULNA_MAX, double, double, ((a > b) | (isnan(a) != 0)) ? a : b);
        COMPARISONS(double);
    default:
        return false;
    }
}

static bool binary_float32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        TESTS(vf32);
    default:
        return false;
    }
}

static bool unary_float32(const cpu_map *map) {
    const void *x = map->inputs[0];
    return map->function == ULNA_IS_NAN &&
           binary_float32(&(cpu_map){ULNA_NOT_EQUAL, {x, x}, map->output, map->count});
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->of_type[ULNA_FLOAT64].unary = unary_float64;
    kernels->of_type[ULNA_FLOAT64].binary = binary_float64;
    kernels->of_type[ULNA_FLOAT32].unary = unary_float32;
    kernels->of_type[ULNA_FLOAT32].binary = binary_float32;
}
