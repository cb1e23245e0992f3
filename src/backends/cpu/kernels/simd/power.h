// Powers, within one unit of the last place, and with the special cases of C's pow().
#ifndef ULNA_CPU_SIMD_POWER_H
#define ULNA_CPU_SIMD_POWER_H

#include "backends/cpu/kernels/simd/functions.h"

// 2^(y * (exponent + log2(mantissa))), for a mantissa from sqrt(1/2) to sqrt(2). An error in the
// logarithm is multiplied by `y`, so this is in float64, which also keeps 3^3 exactly 27.
VEC_INLINE vf32 vf32_raise_parts(vf32 mantissa, vf32 exponent, vf32 y) {
    const vwide m = __builtin_convertvector(mantissa, vwide);
    const vwide s = (m - 1) / (m + 1); // log(m) is 2 atanh(s)
    vwide series = (vwide){0} + (2 * M_LOG2E / 11);
    VEC_EACH(i, 5) {
        series = (series * (s * s)) + (2 * M_LOG2E / (double)(9 - (2 * i)));
    }
    const vwide power = __builtin_convertvector(y, vwide) *
                        (__builtin_convertvector(exponent, vwide) + (s * series));
    const vf32 rough = __builtin_convertvector(power, vf32);
    const vf32 whole = vf32_round(rough);
    const vwide rest = (power - __builtin_convertvector(whole, vwide)) * M_LN2;
    static const double factorials[] = {40320, 5040, 720, 120, 24, 6, 2, 1, 1};
    vwide near_one = {0};
    VEC_EACH(i, 9) {
        near_one = (near_one * rest) + (1 / factorials[i]);
    }
    const vf32 result = vf32_times_exp2(__builtin_convertvector(near_one, vf32), whole);
    return vf32_if_less(vf32_splat(129), rough, vf32_splat(INFINITY),
                        vf32_if_less(rough, vf32_splat(-151), (vf32){0}, result));
}

VEC_INLINE vf32 vf32_pow(vf32 x, vf32 y) {
    const vf32 size = vf32_abs(x);
    vf32 exponent;
    const vf32 mantissa = vf32_split(size, &exponent);
    exponent = vf32_if_less((vf32){0}, size, exponent, vf32_splat(-INFINITY));
    exponent = vf32_if_less(size, vf32_splat(INFINITY), exponent, size);
    vi32 result = (vi32)vf32_keep_nan(vf32_raise_parts(mantissa, exponent, y), y);

    const vi32 is_one = (y == 0) | (x == 1) | ((x == -1) & ~vf32_is_nan(y));
    result = (is_one & (vi32)vf32_splat(1)) | (~is_one & result);
    const vi32 is_whole = vf32_round(y) == y;
    const vi32 is_odd = is_whole & (vf32_round(y * 0.5F) != y * 0.5F);
    const vi32 is_complex = ~is_whole & (x < 0) & (x > -INFINITY);
    return (vf32)(result | (is_odd & (vi32)x & INT32_MIN) | is_complex);
}

#endif
