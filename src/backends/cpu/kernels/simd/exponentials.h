// Exponentials and what is built on them, a vector at a time. NaN comes through all of them.
#ifndef ULNA_CPU_SIMD_EXPONENTIALS_H
#define ULNA_CPU_SIMD_EXPONENTIALS_H

#include "backends/cpu/kernels/simd/vector.h"

#include <math.h>
#include <stdbool.h>

// The coefficients go from the highest power down.
VEC_INLINE vf32 vf32_polynomial(vf32 x, const float *coefficients, size_t count) {
    vf32 sum = vf32_splat(coefficients[0]);
    VEC_UNROLL
    for (size_t i = 1; i < count; i++) {
        sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    }
    return sum;
}

#define VF32_POLYNOMIAL(x, ...)                                                                    \
    vf32_polynomial(x, (const float[]){__VA_ARGS__},                                               \
                    sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

// 2^x times a constant power of two, for x from -0.5 to 0.5.
VEC_INLINE vf32 vf32_small_exp2(vf32 fraction, float unit, bool coarse) {
    return coarse ? VF32_POLYNOMIAL(fraction, 0.055008959F * unit, 0.242211375F * unit,
                                    0.69328297F * unit, unit)
                  : VF32_POLYNOMIAL(fraction, 0.00132647423F * unit, 0.00967151798F * unit,
                                    0.0555073376F * unit, 0.24022242F * unit, 0.693146978F * unit,
                                    unit);
}

// 2^(x + shift), for sums from -126 to 127. The shift is a constant that costs nothing and rounds
// nothing. The relative error is 2e-7, or 1e-4 if `coarse`.
VEC_INLINE vf32 vf32_shifted_exp2(vf32 x, int shift, bool coarse) {
#if defined(VEC_AVX512)
    const vf32 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    return _mm512_scalef_ps(vf32_small_exp2(fraction, ldexpf(1, shift), coarse), x - fraction);
#else
    // Adding it leaves a biased exponent in the low bits.
    const vf32 shifter = vf32_splat(0x1.8p23F + (float)(127 + shift));
    const vf32 shifted = x + shifter;
    return vf32_small_exp2(x - (shifted - shifter), 1, coarse) * (vf32)((vu32)shifted << 23);
#endif
}

VEC_INLINE vf32 vf32_exp2(vf32 x, bool coarse) {
    return vf32_shifted_exp2(x, 0, coarse);
}

#define VEC_LOG2_E 1.44269504F

// 1 / (1 + 2^x). Both terms are scaled by 2^-32, so that it goes through the denormal numbers to 0.
VEC_INLINE vf32 vf32_falling_step(vf32 x, bool coarse) {
    const vf32 bounded = vf32_min(vf32_splat(152), x);
#if defined(VEC_AVX512) // whose exponential needs no lower bound
    const vf32 sum = 0x1p-32F + vf32_shifted_exp2(bounded, -32, coarse);
    return 0x1p-32F * (coarse ? (vf32)_mm512_rcp14_ps(sum) : vf32_reciprocal(sum));
#else
    return 0x1p-32F /
           (0x1p-32F + vf32_shifted_exp2(vf32_max(vf32_splat(-94), bounded), -32, coarse));
#endif
}

VEC_INLINE vf32 vf32_sigmoid(vf32 x, bool coarse) {
    return vf32_falling_step(x * -VEC_LOG2_E, coarse);
}

VEC_INLINE vf32 vf32_gelu_tanh(vf32 x, bool coarse) {
    const float scale = -2 * 0.797884561F * VEC_LOG2_E; // the second factor is sqrt(2 / pi)
    return x * vf32_falling_step(x * VF32_POLYNOMIAL(x * x, 0.044715F * scale, scale), coarse);
}

// x * P(X < x) for a standard normal X, within 1e-6, and within a float16 rounding down to -4.5.
// The logarithm of the distribution's tail is close to a polynomial, so this needs no division.
VEC_INLINE vf32 vf32_gelu(vf32 x, bool coarse) {
    const vf32 size = vf32_min(vf32_splat(6.5F), vf32_abs(x));
    const vf32 tail =
        vf32_exp2(VF32_POLYNOMIAL(size, 3.23233069e-05F, -0.000755502567F, 0.0080122356F,
                                  -0.0532681591F, -0.458909031F, -1.15114567F, -1),
                  coarse);
    return vf32_fma(-size, tail, vf32_max(vf32_splat(0), x));
}

#endif
