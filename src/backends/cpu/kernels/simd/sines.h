// Sines and cosines, within two units of the last place for every float.
#ifndef ULNA_CPU_SIMD_SINES_H
#define ULNA_CPU_SIMD_SINES_H

#include "backends/cpu/kernels/simd/exponentials.h"
#include "os/trigonometry.h"

// Up to this angle, 72 bits of pi / 2 leave an accurate remainder. The C library takes the others.
#define VEC_LARGEST_ANGLE 0x1p20F

// x - quarters * pi / 2. The first step is exact, given a fused multiply-add or float64.
VEC_INLINE vf32 vf32_less_quarter_turns(vf32 x, vf32 quarters) {
    const float parts[] = {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
#if defined(VEC_PORTABLE)
    vwide rest = __builtin_convertvector(x, vwide);
    VEC_EACH(i, 3) {
        rest -= __builtin_convertvector(quarters, vwide) * (double)parts[i];
    }
    return __builtin_convertvector(rest, vf32);
#else
    VEC_EACH(i, 3) {
        x = vf32_fma(quarters, vf32_splat(-parts[i]), x);
    }
    return x;
#endif
}

// sin(angle + ahead * pi / 2), for angles from 0 to VEC_LARGEST_ANGLE. The polynomials hold up to
// 0.9, a little past pi / 4, since a large angle's quarter turns may be rounded the wrong way.
VEC_INLINE vf32 vf32_sine_ahead(vf32 angle, uint32_t ahead) {
    const vf32 shifter = vf32_splat(0x1.8p23F); // adding it leaves a whole number in the low bits
    const vf32 shifted = vf32_fma(angle, vf32_splat(0.636619772F), shifter);
    const vf32 x = vf32_less_quarter_turns(angle, shifted - shifter);
    const vf32 square = x * x;
    const vf32 sine = vf32_fma(
        x * square, VF32_POLYNOMIAL(square, -0.000194134132F, 0.00833130814F, -0.166666389F), x);
    const vf32 cosine =
        VF32_POLYNOMIAL(square, 2.43162813e-05F, -0.00138861523F, 0.0416666195F, -0.5F, 1);
    const vu32 quadrant = (vu32)shifted + ahead;
    const vu32 is_odd = (vu32)((vi32)(quadrant << 31) >> 31);
    return (vf32)(((is_odd & (vu32)cosine) | (~is_odd & (vu32)sine)) ^
                  (quadrant << 30 & 0x80000000U));
}

VEC_INLINE vf32 vf32_mend_large_angles(vf32 y, vf32 x, float (*function)(float)) {
    if (__builtin_expect(vf32_any_less(vf32_splat(VEC_LARGEST_ANGLE), vf32_abs(x)), 0)) {
        float angles[VEC_LANES];
        float results[VEC_LANES];
        vf32_store(angles, x);
        vf32_store(results, y);
        VEC_ROLLED
        for (size_t i = 0; i < VEC_LANES; i++) {
            results[i] = fabsf(angles[i]) > VEC_LARGEST_ANGLE ? function(angles[i]) : results[i];
        }
        return vf32_load(results);
    }
    return y;
}

VEC_INLINE vf32 vf32_sin(vf32 x) {
    const vi32 y = (vi32)vf32_sine_ahead(vf32_abs(x), 0) ^ ((vi32)x & INT32_MIN);
    return vf32_mend_large_angles((vf32)y, x, ulna_sinf);
}

VEC_INLINE vf32 vf32_cos(vf32 x) {
    return vf32_mend_large_angles(vf32_sine_ahead(vf32_abs(x), 1), x, ulna_cosf);
}

#endif
