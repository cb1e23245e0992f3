// Sums over a span: up to eight dots, each of four signed bytes of a row times the four unsigned
// codes in each lane. Each target gives:
//
//   SPAN_CODE_BITS           the widest codes that it takes: 4 where it sums in 16 bits
//   SPAN_BYTE_SHIFT          by how much it takes codes of 8 bits to be lower than they are
//   span_arrange(codes)      what `span_add` wants in their place
//   span_begin(start)        a partial sum, which only the next two can read
//   span_add(partial, codes, row, dot)
//   span_end(partial, start) `start` plus the products
//
// In 16 bits a sum has at most 16 products: 16 * 15 * 127 < 2^15.
#ifndef ULNA_CPU_SIMD_DOT_SPANS_H
#define ULNA_CPU_SIMD_DOT_SPANS_H

#include "backends/cpu/kernels/simd/bytes.h"

#if defined(CPU_HAS_AVX512_VNNI) || defined(CPU_HAS_AVX_VNNI)
#include "backends/cpu/kernels/simd/dot/vnni.h"
#define SPAN_CODE_BITS 8
#define SPAN_BYTE_SHIFT 0
#elif defined(CPU_HAS_NEON_DOT)
#include "backends/cpu/kernels/simd/dot/sdot.h"
#define SPAN_CODE_BITS 8
#define SPAN_BYTE_SHIFT 128
#else
#define SPAN_CODE_BITS 4
#define SPAN_BYTE_SHIFT 0
#endif

// For smlal, each lane's first two codes go to the lower half, and its last two to the upper.
VEC_INLINE vu8 span_arrange(vu8 codes) {
#if defined(VEC_NEON) && SPAN_CODE_BITS == 4
    return vqtbl1q_u8(codes, (vu8){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
#else
    return codes;
#endif
}

VEC_INLINE vi32 span_begin(vi32 start) {
    return SPAN_CODE_BITS == 8 ? start : (vi32){0};
}

VEC_INLINE vi32 span_add(vi32 partial, vu8 codes, const int8_t *row, size_t dot) {
#if defined(CPU_HAS_NEON_DOT)
    return add_lane_products(partial, (int8x16_t)codes, vld1q_s8(row + (dot / 4 * 16)), dot % 4);
#elif defined(VEC_NEON)
    int16_t pairs[2];
    memcpy(pairs, row + (4 * dot), sizeof pairs);
    const int16x8_t lower =
        vmlal_s8((int16x8_t)partial, vget_low_s8((int8x16_t)codes), (int8x8_t)vdup_n_s16(pairs[0]));
    return (vi32)vmlal_high_s8(lower, (int8x16_t)codes, (int8x16_t)vdupq_n_s16(pairs[1]));
#else
    int32_t four = 0;
    memcpy(&four, row + (4 * dot), sizeof four);
    const vi32 x = vi32_splat(four);
#if SPAN_CODE_BITS == 8
    return DPBUSD(partial, codes, x);
#elif defined(VEC_PORTABLE)
    typedef uint16_t vu16 __attribute__((vector_size(VEC_BYTES)));
    const vi16 even = ((vi16)codes & 0xFF) * ((vi16)((vu16)x << 8) >> 8);
    return (vi32)((vi16)partial + even + (((vi16)codes >> 8) * ((vi16)x >> 8)));
#else
    x86_vector sum =
        X86(add_epi16)((x86_vector)partial, X86(maddubs_epi16)((x86_vector)codes, (x86_vector)x));
    __asm__("" : "+v"(sum)); // else GCC reorders the additions, and spills the products
    return (vi32)sum;
#endif
#endif
}

VEC_INLINE vi32 span_end(vi32 partial, vi32 start) {
#if SPAN_CODE_BITS == 8
    (void)start;
    return partial;
#elif defined(VEC_NEON)
    return vpadalq_s16(start, (int16x8_t)partial);
#elif defined(VEC_PORTABLE)
    return vi32_add(start, ((vi32)((vu32)partial << 16) >> 16) + (partial >> 16));
#else
    return vi32_add(start, (vi32)X86(madd_epi16)((x86_vector)partial, X86(set1_epi16)(1)));
#endif
}

#endif
