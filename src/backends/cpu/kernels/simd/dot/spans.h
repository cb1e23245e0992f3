// Sums over a span: up to eight dots, each of four signed bytes of a row times the four unsigned
// codes in each lane. Each target gives:
//
//   SPAN_CODE_BITS           the widest codes that it takes: 4 where it sums in 16 bits
//   SPAN_BYTE_SHIFT          by how much it takes codes of 8 bits to be lower than they are
//   SPAN_TILE_ROWS           rows whose sums, of two vectors each, leave registers for the rest
//   span_arrange(codes)      what `span_add` wants in their place
//   span_begin(start)        a partial sum, which only the next two can read
//   span_add(partial, codes, row, dot)
//   span_end(partial, start) `start` plus the products
//
//   span_high_halves(bytes)  the upper four bits of each, as numbers
//   span_even_first(bytes)   of each eight, the even ones and then the odd
//   span_transpose(from, stride, words)  the first four words of as many columns as there are lanes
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

#if defined(VEC_PORTABLE)
#define SPAN_TILE_ROWS 1
#elif defined(VEC_NEON) && SPAN_CODE_BITS == 4
#include "backends/cpu/kernels/simd/dot/smull.h"
#define SPAN_TILE_ROWS 2 // smlal takes each pair of a row's bytes in a register of its own
#elif VEC_REGISTERS == 16
#define SPAN_TILE_ROWS 5
#else
#define SPAN_TILE_ROWS 4
#endif

// The most that unpacked weights may take. With sdot, GCC has too few left beside those of 8 bits.
#if defined(CPU_HAS_NEON_DOT)
#define SPAN_WEIGHT_REGISTERS(bits) ((bits) == 4 ? 16U : 8U)
#else
#define SPAN_WEIGHT_REGISTERS(bits) (VEC_REGISTERS / 2)
#endif

// For smlal, each lane's first two codes go to the lower half, and its last two to the upper.
VEC_INLINE vu8 span_arrange(vu8 codes) {
#if defined(VEC_NEON) && SPAN_CODE_BITS == 4
    return vqtbl1q_u8(codes, (vu8){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
#else
    return codes;
#endif
}

VEC_INLINE vu8 span_high_halves(vu8 bytes) {
#if defined(VEC_NEON)
    return bytes >> 4;
#else
    return (vu8)((vu32)bytes >> 4) & 15;
#endif
}

VEC_INLINE vu8 span_even_first(vu8 bytes) {
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
#if defined(VEC_NEON)
    return vqtbl1q_u8(bytes, vu8_load(order));
#elif defined(VEC_PORTABLE)
    vu8 sorted = {0};
    VEC_EACH(i, VEC_BYTES) {
        sorted[i] = bytes[order[i]];
    }
    return sorted;
#else
    return vu8_shuffle(bytes, vu8_repeat_16(order));
#endif
}

#if defined(VEC_AVX2) || defined(VEC_AVX512)
// Pieces of 16 bytes that are `stride` apart.
VEC_INLINE x86_vector load_pieces(const uint8_t *from, size_t stride) {
    const __m256i low = _mm256_loadu2_m128i((const void *)(from + stride), (const void *)from);
#if defined(VEC_AVX512)
    const __m256i high = _mm256_loadu2_m128i((const void *)(from + (3 * stride)),
                                             (const void *)(from + (2 * stride)));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#else
    return low;
#endif
}

VEC_INLINE void span_transpose(const uint8_t *from, size_t stride, vu32 words[4]) {
    x86_vector pairs[2][2];
    VEC_EACH(i, 2) {
        const x86_vector even = load_pieces(from + (2 * i * stride), 4 * stride);
        const x86_vector odd = load_pieces(from + (((2 * i) + 1) * stride), 4 * stride);
        pairs[0][i] = X86(unpacklo_epi32)(even, odd);
        pairs[1][i] = X86(unpackhi_epi32)(even, odd);
    }
    VEC_EACH(i, 2) {
        words[2 * i] = (vu32)X86(unpacklo_epi64)(pairs[i][0], pairs[i][1]);
        words[(2 * i) + 1] = (vu32)X86(unpackhi_epi64)(pairs[i][0], pairs[i][1]);
    }
}
#else
VEC_INLINE void span_transpose(const uint8_t *from, size_t stride, vu32 words[4]) {
    vf32 columns[VEC_LANES];
    VEC_EACH(i, VEC_LANES) {
        columns[i] = (vf32)vu8_load(from + (i * stride));
    }
    vf32_transpose(columns);
    VEC_EACH(i, VEC_LANES) {
        words[i] = (vu32)columns[i];
    }
}
#endif

VEC_INLINE vi32 span_begin(vi32 start) {
    return SPAN_CODE_BITS == 8 ? start : (vi32){0};
}

VEC_INLINE vi32 span_add(vi32 partial, vu8 codes, const int8_t *row, size_t dot) {
#if defined(CPU_HAS_NEON_DOT)
    return add_lane_products(partial, (int8x16_t)codes, vld1q_s8(row + (dot / 4 * 16)), dot % 4);
#elif defined(VEC_NEON)
    const int16x8_t pairs = (int16x8_t)vld1q_s8(row + (dot / 4 * 16));
    const int8x16_t first = (int8x16_t)vdupq_n_s16(pairs[dot % 4 * 2]);
    const int8x16_t second = (int8x16_t)vdupq_n_s16(pairs[(dot % 4 * 2) + 1]);
    const int16x8_t lower = add_low_products((int16x8_t)partial, (int8x16_t)codes, first);
    return (vi32)vmlal_high_s8(lower, (int8x16_t)codes, second);
#else
    int32_t four = 0;
    memcpy(&four, row + (4 * dot), sizeof four);
    const vi32 x = vi32_splat(four);
#if SPAN_CODE_BITS == 8
    vi32 sum = DPBUSD(partial, codes, x);
    __asm__("" : "+v"(sum)); // else GCC finishes one sum at a time, and spills the rows' dots
    return sum;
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
