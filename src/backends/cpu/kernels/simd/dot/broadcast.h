// The tiles of dot.h where four bytes of a row are repeated in every lane: x86, and plain C.
#ifndef ULNA_CPU_SIMD_DOT_BROADCAST_H
#define ULNA_CPU_SIMD_DOT_BROADCAST_H

#define DOT_ROWS (VEC_REGISTERS / 4)
#define DOT_PITCH 4
#define DOT_PLAIN_TILES 1

VEC_INLINE void dot_stage(uint8_t *tile, const vu8 values[DOT_ROWS], size_t rows) {
    VEC_EACH(r, rows) {
        vu8_store(tile + (r * VEC_BYTES), values[r]);
    }
}

VEC_INLINE vi32 dot_broadcast(const uint8_t *dot, size_t row) {
    int32_t four = 0;
    memcpy(&four, dot + (row * VEC_BYTES), sizeof four);
    return vi32_splat(four);
}

// Defines a function that adds one dot to a tile's sums, by `sum = operation(sum, x, weights)`.
#define DOT_FUNCTION(name, operation)                                                              \
    VEC_INLINE void name(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *dot,              \
                         const vi32 *weights) {                                                    \
        VEC_EACH(r, shape.rows) {                                                                  \
            VEC_EACH(v, shape.vectors) {                                                           \
                sums[r][v] = operation(sums[r][v], dot_broadcast(dot, r), weights[v]);             \
            }                                                                                      \
        }                                                                                          \
    }

// Adds two products of int16 to each lane.
VEC_INLINE vi32 vi32_add_word_products(vi32 sum, vi32 x, vi32 weights) {
#if !defined(VEC_PORTABLE)
    return vi32_add(sum, (vi32)X86(madd_epi16)((x86_vector)x, (x86_vector)weights));
#elif defined(VEC_SSE2)
    return vi32_add(sum, (vi32)_mm_madd_epi16((__m128i)x, (__m128i)weights));
#else
    const vi32 low = ((vi32)((vu32)x << 16) >> 16) * ((vi32)((vu32)weights << 16) >> 16);
    return vi32_add(sum, vi32_add(low, (x >> 16) * (weights >> 16)));
#endif
}

#endif
