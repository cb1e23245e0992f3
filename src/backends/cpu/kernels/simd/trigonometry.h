// Tangents, hyperbolic functions and the inverses of both kinds, within a few units of the last
// place.
#ifndef ULNA_CPU_SIMD_TRIGONOMETRY_H
#define ULNA_CPU_SIMD_TRIGONOMETRY_H

#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/simd/sines.h"

#define VEC_HALF_PI 1.57079633F

VEC_INLINE vf32 vf32_tan(vf32 x) {
    const vf32 ratio = vf32_sine_ahead(vf32_abs(x), 0) / vf32_sine_ahead(vf32_abs(x), 1);
    return vf32_mend_large_angles((vf32)((vi32)ratio ^ ((vi32)x & INT32_MIN)), x, ulna_tanf);
}

// The polynomial is a minimax one from 0 to 1. Past that, atan x = pi / 2 - atan(1 / x).
VEC_INLINE vf32 vf32_atan(vf32 x) {
    const vf32 one = vf32_splat(1);
    const vf32 size = vf32_abs(x);
    const vf32 near = vf32_if_less(one, size, 1.0F / size, size);
    const vf32 angle = near * VF32_POLYNOMIAL(near * near, 0.00292068867F, -0.0163679137F,
                                              0.0432118376F, -0.0755221232F, 0.106660037F,
                                              -0.142110551F, 0.199937728F, -0.333331527F, 1);
    return vf32_with_sign_of(vf32_if_less(one, size, VEC_HALF_PI - angle, angle), x);
}

// Below 1/2 it is asin(size), by a minimax polynomial. From there up it is acos(size) / 2, which
// is the arcsine of sqrt((1 - size) / 2).
VEC_INLINE vf32 vf32_small_arc(vf32 size) {
    const vf32 half = vf32_splat(0.5F);
    const vf32 square = vf32_if_less(size, half, size * size, (1.0F - size) * 0.5F);
    return vf32_if_less(size, half, size, vf32_sqrt(square)) *
           VF32_POLYNOMIAL(square, 0.0421663068F, 0.0241795156F, 0.0454703758F, 0.0749529764F,
                           0.166667525F, 1);
}

VEC_INLINE vf32 vf32_asin(vf32 x) {
    const vf32 arc = vf32_small_arc(vf32_abs(x));
    return vf32_with_sign_of(
        vf32_if_less(vf32_abs(x), vf32_splat(0.5F), arc, VEC_HALF_PI - (2.0F * arc)), x);
}

VEC_INLINE vf32 vf32_acos(vf32 x) {
    const vf32 arc = vf32_with_sign_of(vf32_small_arc(vf32_abs(x)), x);
    const vf32 far = vf32_if_less(x, (vf32){0}, 2.0F * (VEC_HALF_PI + arc), 2.0F * arc);
    return vf32_if_less(vf32_abs(x), vf32_splat(0.5F), VEC_HALF_PI - arc, far);
}

// (e^|x| + sign * e^-|x|) / 2. It squares a root, since e^|x| overflows before the result does.
VEC_INLINE vf32 vf32_hyperbolic(vf32 x, float sign) {
    const vf32 root = vf32_exp(0.5F * vf32_abs(x));
    const vf32 half = (0.5F * root) * root;
    return half + ((0.25F * sign) / half);
}

VEC_INLINE vf32 vf32_sinh(vf32 x) {
    const vf32 series =
        x * VF32_POLYNOMIAL(x * x, 1.0F / 362880, 1.0F / 5040, 1.0F / 120, 1.0F / 6, 1);
    return vf32_if_less(vf32_abs(x), vf32_splat(1), series,
                        vf32_with_sign_of(vf32_hyperbolic(x, -1), x));
}

// log(1 + x), for any x from 0 up.
VEC_INLINE vf32 vf32_log_of_one_more(vf32 x) {
    return vf32_if_less(vf32_abs(x), vf32_splat(0.5F), vf32_log1p(x), vf32_log(1.0F + x));
}

// log(1 + excess), which for a large size is log(2 * size), and would overflow on the way.
VEC_INLINE vf32 vf32_area(vf32 size, vf32 excess) {
    const vf32 large = vf32_splat(0x1p30F);
    return vf32_log_of_one_more(vf32_if_less(large, size, size, excess)) +
           vf32_if_less(large, size, vf32_splat(0.693147181F), (vf32){0});
}

VEC_INLINE vf32 vf32_asinh(vf32 x) {
    const vf32 size = vf32_abs(x);
    const vf32 excess = size + (size * (size / (1.0F + vf32_sqrt(1.0F + (x * x)))));
    return vf32_with_sign_of(vf32_area(size, excess), x);
}

VEC_INLINE vf32 vf32_acosh(vf32 x) {
    return vf32_area(x, (x - 1.0F) + (vf32_sqrt(x - 1.0F) * vf32_sqrt(x + 1.0F)));
}

VEC_INLINE vf32 vf32_atanh(vf32 x) {
    const vf32 size = vf32_abs(x);
    return vf32_with_sign_of(0.5F * vf32_log_of_one_more((2.0F * size) / (1.0F - size)), x);
}

#endif
