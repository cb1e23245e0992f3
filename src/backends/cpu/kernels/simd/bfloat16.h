// Vectors of bfloat16, two to a lane, for the targets that have instructions for them.
#ifndef ULNA_CPU_SIMD_BFLOAT16_H
#define ULNA_CPU_SIMD_BFLOAT16_H

#include "backends/cpu/kernels/simd/bytes.h"
#include "base/half.h"

// The first and the second number of each lane.
VEC_INLINE vf32 vf32_even_bfloat16(vi32 pairs) {
    return (vf32)((vu32)pairs << 16);
}

VEC_INLINE vf32 vf32_odd_bfloat16(vi32 pairs) {
    return (vf32)((vu32)pairs & 0xFFFF0000);
}

// Those of `first` and then those of `second`, rounded to nearest.
VEC_INLINE vu8 vu8_round_to_bfloat16(vf32 first, vf32 second) {
#if defined(VEC_AVX512)
    return (vu8)_mm512_cvtne2ps_pbh(second, first);
#elif defined(VEC_NEON)
    return (vu8)vreinterpretq_u8_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first), second));
#else
    uint16_t rounded[2 * VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        rounded[i] = ulna_float_to_bfloat16(first[i]);
        rounded[VEC_LANES + i] = ulna_float_to_bfloat16(second[i]);
    }
    return vu8_load(rounded);
#endif
}

// Adds two products to each lane, by multiply-adds.
VEC_INLINE vf32 vf32_add_widened_products(vf32 sums, vi32 a, vi32 b) {
    return vf32_fma(vf32_even_bfloat16(a), vf32_even_bfloat16(b),
                    vf32_fma(vf32_odd_bfloat16(a), vf32_odd_bfloat16(b), sums));
}

// The same by vdpbf16ps.
VEC_INLINE vf32 vf32_add_bfloat16_products(vf32 sums, vi32 a, vi32 b) {
#if defined(VEC_AVX512)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return vf32_add_widened_products(sums, a, b);
#endif
}

#endif
