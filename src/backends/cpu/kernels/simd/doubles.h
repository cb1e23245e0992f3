// Vectors of 64-bit numbers that fill one register, and float64 functions within a few units of the
// last place.
#ifndef ULNA_CPU_SIMD_DOUBLES_H
#define ULNA_CPU_SIMD_DOUBLES_H

#include "backends/cpu/kernels/simd/bytes.h"

#include <math.h>

#define VEC_DOUBLES ((size_t)VEC_LANES / 2)

typedef double vdouble __attribute__((vector_size(VEC_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VEC_BYTES)));

#define VEC_ROUNDER 0x1.8p52 // adding it leaves a whole number in the low bits

VEC_INLINE vdouble vdouble_splat(double value) {
    return value - (vdouble){0};
}

// `mask` is a comparison's result.
VEC_INLINE vdouble vdouble_if(vi64 mask, vdouble yes, vdouble no) {
    return (vdouble)((mask & (vi64)yes) | (~mask & (vi64)no));
}

VEC_INLINE vdouble vdouble_abs(vdouble x) {
    return (vdouble)((vi64)x & INT64_MAX);
}

VEC_INLINE vdouble vdouble_with_sign_of(vdouble size, vdouble sign) {
    return (vdouble)((vi64)size | ((vi64)sign & INT64_MIN));
}

VEC_INLINE vdouble vdouble_fma(vdouble a, vdouble b, vdouble c) {
#if defined(VEC_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(VEC_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(VEC_NEON)
    return vfmaq_f64(c, a, b);
#else
    return (a * b) + c;
#endif
}

// As vf32_add_product().
VEC_INLINE vdouble vdouble_add_product(vdouble sum, vdouble a, vdouble b) {
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vdouble_fma(a, b, sum);
#endif
}

// Ties go to even. From 2^52 up, every number is whole.
VEC_INLINE vdouble vdouble_round(vdouble x) {
    const vdouble size = vdouble_abs(x);
    return vdouble_if((vi64)(size < 0x1p52), vdouble_with_sign_of((size + 0x1p52) - 0x1p52, x), x);
}

VEC_INLINE vdouble vdouble_floor(vdouble x) {
    const vdouble nearest = vdouble_round(x);
    return vdouble_if((vi64)(x < nearest), nearest - 1.0, nearest);
}

// The sum of x^k / (first + k * step)!, for `terms` values of k.
VEC_INLINE vdouble vdouble_series(vdouble x, size_t first, size_t step, size_t terms) {
    static const double factorials[] = {1,
                                        1,
                                        2,
                                        6,
                                        24,
                                        120,
                                        720,
                                        5040,
                                        40320,
                                        362880,
                                        3628800,
                                        39916800,
                                        479001600,
                                        6227020800,
                                        87178291200,
                                        1307674368e3,
                                        20922789888e3,
                                        355687428096e3};
    vdouble sum = vdouble_splat(1 / factorials[first + ((terms - 1) * step)]);
    VEC_EACH(i, terms - 1) {
        sum = vdouble_fma(sum, x, vdouble_splat(1 / factorials[first + ((terms - 2 - i) * step)]));
    }
    return sum;
}

// ln 2 in two parts, of which the first has exact products with exponents.
#define VEC_DOUBLE_LN2_HIGH 0x1.62e42feep-1
#define VEC_DOUBLE_LN2_LOW 0x1.a39ef35793c76p-33

// e^x = (1 + the result) * 2^k. `*biased` gets k + 2046.
VEC_INLINE vdouble vdouble_reduce_exp(vdouble x, vu64 *biased) {
    const vdouble shifted = (x * M_LOG2E) + (VEC_ROUNDER + 2046);
    const vdouble whole = shifted - (VEC_ROUNDER + 2046);
    const vdouble rest = (x - (whole * VEC_DOUBLE_LN2_HIGH)) - (whole * VEC_DOUBLE_LN2_LOW);
    *biased = (vu64)shifted & 4095;
    return rest * vdouble_series(rest, 1, 1, 13);
}

VEC_INLINE vdouble vdouble_exp(vdouble x) {
    x = vdouble_if((vi64)(vdouble_abs(x) > 800.0), vdouble_with_sign_of(vdouble_splat(800), x), x);
    vu64 biased;
    const vdouble fraction = 1.0 + vdouble_reduce_exp(x, &biased);
    const vu64 half = biased >> 1; // 2^k itself may be outside the range of a double
    return fraction * (vdouble)(half << 52) * (vdouble)((biased - half) << 52);
}

// For x up to 40. At -40 and below it is -1.
VEC_INLINE vdouble vdouble_expm1(vdouble x) {
    x = vdouble_if((vi64)(vdouble_abs(x) > 40.0), vdouble_with_sign_of(vdouble_splat(40), x), x);
    vu64 biased;
    const vdouble fraction = vdouble_reduce_exp(x, &biased);
    const vdouble power = (vdouble)((biased - 1023) << 52);
    return (power * fraction) + (power - 1.0);
}

VEC_INLINE vdouble vdouble_tanh(vdouble x) {
    const vdouble n = vdouble_expm1(2.0 * vdouble_abs(x));
    return vdouble_with_sign_of(n / (n + 2.0), x);
}

// For positive, normal numbers. The mantissa m is from sqrt(1/2) to sqrt(2), and its logarithm is
// 2 atanh((m - 1) / (m + 1)).
VEC_INLINE vdouble vdouble_log(vdouble x) {
    const vu64 least = (vu64)vdouble_splat(M_SQRT1_2);
    const vu64 shifted = (vu64)x - least + (vu64)vdouble_splat(1);
    const vdouble whole =
        (vdouble)((shifted >> 52) + (vu64)vdouble_splat(VEC_ROUNDER)) - (VEC_ROUNDER + 1023);
    const vdouble mantissa = (vdouble)((shifted << 12 >> 12) + least);
    const vdouble ratio = (mantissa - 1.0) / (mantissa + 1.0);
    vdouble sum = vdouble_splat(2.0 / 21);
    VEC_EACH(i, 10) {
        sum = vdouble_fma(sum, ratio * ratio, vdouble_splat(2.0 / (double)(19 - (2 * i))));
    }
    return (whole * VEC_DOUBLE_LN2_HIGH) + ((ratio * sum) + (whole * VEC_DOUBLE_LN2_LOW));
}

#define VEC_LARGEST_DOUBLE_ANGLE 0x1p20

// sin(angle + ahead * pi / 2), for angles from 0 to the largest. The first two parts of pi / 2 have
// 33 bits, so that their products with the quarter turns are exact.
VEC_INLINE vdouble vdouble_sine_ahead(vdouble angle, uint64_t ahead) {
    const vdouble shifted = (angle * M_2_PI) + VEC_ROUNDER;
    const vdouble quarters = shifted - VEC_ROUNDER;
    const vdouble x = ((angle - (quarters * 0x1.921fb544p0)) - (quarters * 0x1.0b4611a6p-34)) -
                      (quarters * 0x1.3198a2e037073p-69);
    const vu64 quadrant = (vu64)shifted + ahead;
    const vdouble y = vdouble_if(-(vi64)(quadrant & 1), vdouble_series(-x * x, 0, 2, 9),
                                 x * vdouble_series(-x * x, 1, 2, 9));
    return (vdouble)((vu64)y ^ (quadrant >> 1 << 63));
}

#endif
