// Parts of vectors, NaN, and functions that keep their relative accuracy over all of float32.
#ifndef ULNA_CPU_SIMD_FUNCTIONS_H
#define ULNA_CPU_SIMD_FUNCTIONS_H

#include "backends/cpu/kernels/simd/exponentials.h"

#include <math.h>

#define VEC_LN2_HIGH 0.693359375F // few enough bits that its product with an exponent is exact
#define VEC_LN2_LOW (-2.12194440e-4F)

VEC_INLINE vf32 vf32_with_sign_of(vf32 size, vf32 sign) {
    return (vf32)((vi32)size | ((vi32)sign & INT32_MIN));
}

VEC_INLINE vf32 vf32_lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf32_load(numbers);
}

// The first `count` lanes, and `rest` in the others.
VEC_INLINE vf32 vf32_first_or(vf32 value, size_t count, float rest) {
    return count >= VEC_LANES ? value
                              : vf32_if_less(vf32_lane_numbers(), vf32_splat((float)(int)count),
                                             value, vf32_splat(rest));
}

VEC_INLINE vf32 vf32_load_or(const float *from, size_t count, float rest) {
    return vf32_first_or(vf32_load_first(from, count), count, rest);
}

// All ones where it is.
VEC_INLINE vi32 vf32_is_nan(vf32 x) {
    return (vi32)vf32_abs(x) > 0x7F800000;
}

// `value`, or NaN where `x` is.
VEC_INLINE vf32 vf32_keep_nan(vf32 value, vf32 x) {
    return (vf32)((vi32)value | vf32_is_nan(x));
}

VEC_INLINE vf32 vf32_floor(vf32 x) {
    const vf32 nearest = vf32_round(x);
    return vf32_if_less(x, nearest, nearest - 1.0F, nearest);
}

// x * 2^whole, for a whole number from -252 to 254. That power may be outside the range of a
// float, so it comes in two halves.
VEC_INLINE vf32 vf32_times_exp2(vf32 x, vf32 whole) {
    const vu32 biased = (vu32)(whole + (0x1.8p23F + 254)) & 511U;
    const vu32 half = biased >> 1;
    return x * (vf32)(half << 23) * (vf32)((biased - half) << 23);
}

VEC_INLINE vf32 vf32_exp(vf32 x) {
    const vf32 bounded = vf32_clamp(x, vf32_splat(-104), vf32_splat(89));
    const vf32 whole = vf32_round(bounded * VEC_LOG2_E);
    const vf32 near = vf32_fma(whole, vf32_splat(-VEC_LN2_HIGH), bounded);
    const vf32 rest = vf32_fma(whole, vf32_splat(-VEC_LN2_LOW), near);
    return vf32_times_exp2(vf32_small_exp2(rest * VEC_LOG2_E, 1, false), whole);
}

// 2^x for x up to 0, through the denormal numbers to 0, so a masked element has no weight.
VEC_INLINE vf32 vf32_softmax_weight(vf32 x) {
#if defined(VEC_AVX512)
    return vf32_exp2(x, false);
#else
    return vf32_shifted_exp2(vf32_max(vf32_splat(-159), x), 32, false) * 0x1p-32F;
#endif
}

VEC_INLINE vf32 vf32_expm1(vf32 x) {
    const vf32 series =
        x * VF32_POLYNOMIAL(x, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1);
    return vf32_if_less(vf32_abs(x), vf32_splat(0.3F), series, vf32_exp(x) - 1.0F);
}

// log(1 + x) for x from -0.5 to 1, as 2 atanh(x / (2 + x)).
VEC_INLINE vf32 vf32_log1p(vf32 x) {
    const vf32 s = x / (2.0F + x);
    return s *
           VF32_POLYNOMIAL(s * s, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2);
}

// A positive, finite `x` is the result, from sqrt(1/2) to sqrt(2), times 2^`*exponent`.
VEC_INLINE vf32 vf32_split(vf32 x, vf32 *exponent) {
    const vf32 least_normal = vf32_splat(0x1p-126F);
    const vf32 normal = x * vf32_if_less(x, least_normal, vf32_splat(0x1p24F), vf32_splat(1));
    const vi32 shift = ((vi32)vf32_abs(normal) - 0x3F3504F3) >> 23;
    *exponent = vi32_to_float(shift) - vf32_if_less(x, least_normal, vf32_splat(24), (vf32){0});
    return (vf32)((vu32)normal - ((vu32)shift << 23));
}

VEC_INLINE vf32 vf32_log(vf32 x) {
    vf32 whole;
    const vf32 mantissa = vf32_split(x, &whole);
    vf32 y = (whole * VEC_LN2_HIGH) + (vf32_log1p(mantissa - 1.0F) + (whole * VEC_LN2_LOW));
    y = vf32_if_less(x, vf32_splat(INFINITY), y, x);
    y = vf32_if_less(vf32_abs(x) * 0x1p24F, vf32_splat(0x1p-126F), vf32_splat(-INFINITY), y);
    return vf32_if_less(x, (vf32){0}, vf32_splat(NAN), y);
}

// It is n / (n + 2), where n = e^2x - 1 = 2^k (2^f - 1) + (2^k - 1). Nothing cancels near 0, since
// k is then 0. The polynomial is a least-squares fit to (2^f - 1) / f, within 2e-8.
VEC_INLINE vf32 vf32_tanh(vf32 x) {
    const vf32 exponent = vf32_min(vf32_splat(10), vf32_abs(x)) * (2 * VEC_LOG2_E);
    const vf32 shifter = vf32_splat(0x1.8p23F + 127); // leaves a biased k in the low bits
    const vf32 shifted = exponent + shifter;
    const vf32 f = exponent - (shifted - shifter);
    const vf32 power = (vf32)((vu32)shifted << 23);
    const vf32 slope = VF32_POLYNOMIAL(f, 0.000153694506F, 0.00133869029F, 0.00961834379F,
                                       0.0555036925F, 0.240226492F, 0.693147182F);
    const vf32 n = vf32_fma(power * f, slope, power - 1.0F);
    return vf32_with_sign_of(n / (n + 2.0F), x);
}

// Away from 0, this is formula 7.1.26 of Abramowitz and Stegun.
VEC_INLINE vf32 vf32_erf(vf32 x) {
    const vf32 size = vf32_min(vf32_splat(5), vf32_abs(x));
    const vf32 series = (x * 1.12837917F) * VF32_POLYNOMIAL(x * x, -1.0F / 1320, 1.0F / 216,
                                                            -1.0F / 42, 0.1F, -1.0F / 3, 1);
    const vf32 t = vf32_reciprocal(VF32_POLYNOMIAL(size, 0.3275911F, 1));
    const vf32 factor = t * VF32_POLYNOMIAL(t, 1.061405429F, -1.453152027F, 1.421413741F,
                                            -0.284496736F, 0.254829592F);
    const vf32 far = 1.0F - (factor * vf32_exp2(size * size * -VEC_LOG2_E, false));
    return vf32_if_less(size, vf32_splat(0.5F), series, vf32_with_sign_of(far, x));
}

// tanh(softplus(x)) is n / (n + 2), where n = (1 + e^x)^2 - 1.
VEC_INLINE vf32 vf32_mish(vf32 x) {
    const vf32 e = vf32_exp(vf32_min(vf32_splat(20), x));
    const vf32 n = e * (e + 2.0F);
    return x * (n / (n + 2.0F));
}

#endif
