// The steps of dot.h where four bytes of a row are repeated in every lane: x86, and plain C.
// A tile is [vector of depth][row][byte].
#ifndef ULNA_CPU_DOT_BROADCAST_H
#define ULNA_CPU_DOT_BROADCAST_H

#define DOT_ROWS (VEC_REGISTERS / 4)
#define DOT_PITCH 4
#define DOT_PLAIN_TILES 1
#define DOT_SIGNED 0

#if defined(CPU_FOR_AVX512VNNI)

#define DOT_BYTES 4
#define DOT_PAIRED 0
#define DOT_BYTE_COST 3
#define DOT_WORD_COST 3

#ifdef ULNA_EMULATE_VNNI
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#define VNNI(operation) simde_mm512_##operation
#else
#define VNNI(operation) _mm512_##operation
#endif

VEC_INLINE vi32 add_byte_products(vi32 sum, dot_shape shape, vi32 x, vi32 weights) {
    (void)shape;
    return (vi32)VNNI(dpbusd_epi32)((__m512i)sum, (__m512i)x, (__m512i)weights);
}

VEC_INLINE vi32 add_word_products(vi32 sum, vi32 x, vi32 weights) {
    return (vi32)VNNI(dpwssd_epi32)((__m512i)sum, (__m512i)x, (__m512i)weights);
}

#elif !defined(VEC_PORTABLE)

#define DOT_BYTES 4
#define DOT_PAIRED 1
#define DOT_BYTE_COST 6
#define DOT_WORD_COST 4

VEC_INLINE x86_vector pair_products(vi32 x, vi32 weights) {
    return X86(maddubs_epi16)((x86_vector)x, (x86_vector)weights);
}

VEC_INLINE vi32 add_word_products(vi32 sum, vi32 x, vi32 weights) {
    return vi32_add(sum, (vi32)X86(madd_epi16)((x86_vector)x, (x86_vector)weights));
}

VEC_INLINE x86_vector byte_pairs(dot_shape shape, vi32 x, vi32 weights) {
    return shape.signed_rows ? pair_products(weights, x) : pair_products(x, weights);
}

// With 16 registers, the ones stay in memory. The compiler would rather spill a sum.
VEC_INLINE vi32 add_pairs(vi32 sum, x86_vector pairs) {
#if defined(VEC_AVX2)
    static const vi16 ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "+x"(pairs) : "m"(ones));
    return sum;
#else
    return add_word_products(sum, (vi32)pairs, (vi32)vi16_splat(1));
#endif
}

VEC_INLINE vi32 add_byte_products(vi32 sum, dot_shape shape, vi32 x, vi32 weights) {
    return add_pairs(sum, byte_pairs(shape, x, weights));
}

#else

#define DOT_BYTES 0
#define DOT_PAIRED 0
#define DOT_BYTE_COST 0
#define DOT_WORD_COST 4

#ifdef __SSE2__
#include <emmintrin.h>
#endif

VEC_INLINE vi32 add_word_products(vi32 sum, vi32 x, vi32 weights) {
#ifdef __SSE2__
    return vi32_add(sum, (vi32)_mm_madd_epi16((__m128i)x, (__m128i)weights));
#else
    const vi32 low = ((vi32)((vu32)x << 16) >> 16) * ((vi32)((vu32)weights << 16) >> 16);
    return vi32_add(sum, vi32_add(low, (x >> 16) * (weights >> 16)));
#endif
}

#endif

VEC_INLINE void dot_stage(uint8_t *tile, const vu8 values[DOT_ROWS], size_t rows) {
    VEC_UNROLL
    for (size_t r = 0; r < rows; r++) {
        vu8_store(tile + (r * VEC_BYTES), values[r]);
    }
}

VEC_INLINE vi32 repeat_step(const uint8_t *step, size_t row) {
    int32_t four = 0;
    memcpy(&four, step + (row * VEC_BYTES), sizeof four);
    return vi32_splat(four);
}

VEC_INLINE void dot_words(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *step,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = add_word_products(sums[r][v], repeat_step(step, r), weights[v]);
        }
    }
}

#if DOT_BYTES
VEC_INLINE void dot_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *step,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = add_byte_products(sums[r][v], shape, repeat_step(step, r), weights[v]);
        }
    }
}
#endif

#if DOT_PAIRED
VEC_INLINE void dot_doubled(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *first,
                            const uint8_t *second, const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            const x86_vector fours = X86(add_epi16)(
                byte_pairs(shape, repeat_step(first, r), weights[v]),
                byte_pairs(shape, repeat_step(second, r), weights[shape.vectors + v]));
            sums[r][v] = add_pairs(sums[r][v], fours);
        }
    }
}
#endif

#endif
