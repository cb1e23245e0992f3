// Products in 16 bits of the low halves of two vectors of bytes. Given intrinsics, GCC keeps each
// half in a register of its own, and spills others.
#ifndef ULNA_CPU_SIMD_DOT_SMULL_H
#define ULNA_CPU_SIMD_DOT_SMULL_H

#include "backends/cpu/kernels/simd/bytes.h"

VEC_INLINE int16x8_t low_products(int8x16_t a, int8x16_t b) {
    int16x8_t products;
    __asm__("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
    return products;
}

VEC_INLINE int16x8_t add_low_products(int16x8_t sum, int8x16_t a, int8x16_t b) {
    __asm__("smlal %0.8h, %1.8b, %2.8b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

// As sdot, where each vector has the first two bytes of its four lanes and then the last two. No
// byte of `b` may be -128.
VEC_INLINE vi32 add_paired_products(vi32 sum, int8x16_t a, int8x16_t b) {
    return vpadalq_s16(sum, vmlal_high_s8(low_products(a, b), a, b));
}

// As vu8_interleave(), in that order.
VEC_INLINE void interleave_in_pairs(const vu8 rows[4], vu8 quads[4]) {
    const uint8x16x2_t upper = vzipq_u8(rows[0], rows[1]);
    const uint8x16x2_t lower = vzipq_u8(rows[2], rows[3]);
    VEC_EACH(i, 2) {
        quads[2 * i] = (vu8)vzip1q_u64((uint64x2_t)upper.val[i], (uint64x2_t)lower.val[i]);
        quads[(2 * i) + 1] = (vu8)vzip2q_u64((uint64x2_t)upper.val[i], (uint64x2_t)lower.val[i]);
    }
}

#endif
