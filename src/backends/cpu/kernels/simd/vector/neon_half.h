// Vectors of float16, for AArch64's half-precision arithmetic.
#ifndef ULNA_CPU_VECTOR_NEON_HALF_H
#define ULNA_CPU_VECTOR_NEON_HALF_H

#include "backends/cpu/kernels/simd/bytes.h"

#define VEC_HALF_LANES 8

typedef float16x8_t vf16;

VEC_INLINE vf16 vf16_load(const cpu_half *from) {
    return vreinterpretq_f16_u16(vld1q_u16(from));
}

// The first `count` lanes, which may be more than there are.
VEC_INLINE vf16 vf16_load_first(const cpu_half *from, size_t count) {
    return count >= VEC_HALF_LANES ? vf16_load(from)
                                   : (vf16)vu8_load_part(from, count * sizeof *from);
}

VEC_INLINE void vf16_store_first(cpu_half *to, vf16 value, size_t count) {
    vu8_store_part(to, (vu8)value, ulna_min_size(count, VEC_HALF_LANES) * sizeof *to);
}

VEC_INLINE vf16 vf16_splat(cpu_half bits) {
    return vreinterpretq_f16_u16(vdupq_n_u16(bits));
}

// Rounding keeps the order of numbers, so the bounds of a clamp may be rounded first.
VEC_INLINE vf16 vf16_round_splat(float value) {
    return vdupq_n_f16((float16_t)value);
}

// NaN comes through.
VEC_INLINE vf16 vf16_clamp(vf16 value, vf16 low, vf16 high) {
    return vminq_f16(vmaxq_f16(value, low), high);
}

// The instruction needs its lane as a literal; inlining leaves one case. Given the intrinsic, GCC
// copies each lane to a register of its own, and runs out of them.
#define HALF_LANE(n)                                                                               \
    case n:                                                                                        \
        __asm__ volatile("fmla %0.8h, %1.8h, %2.h[" #n "]" : "+w"(sum) : "w"(a), "x"(b));          \
        return sum

// a * b[lane] + sum
VEC_INLINE vf16 vf16_fma_lane(vf16 a, vf16 b, size_t lane, vf16 sum) {
    switch (lane) {
        HALF_LANE(0);
        HALF_LANE(1);
        HALF_LANE(2);
        HALF_LANE(3);
        HALF_LANE(4);
        HALF_LANE(5);
        HALF_LANE(6);
        HALF_LANE(7);
    default:
        return sum;
    }
}

#endif
