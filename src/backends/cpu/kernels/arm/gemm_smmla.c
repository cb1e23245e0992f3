// 8-bit GEMM by smmla, which multiplies two rows by two columns, each eight deep. A tile is
// [dot][row][byte].
// Targets: neoni8mm
#define KR 8
#define DOT_CYCLES 0.5 // as sdot, for twice the depth
#define LEAST_WEIGHT INT8_MIN
#define STAGED_SIZE 1
#define DOT_STRIDE (MR * KR)
#define ROW_STRIDE KR

#include "backends/cpu/kernels/arm/byte_gemm.h"

// A vector has the eight weights of each of two columns.
VEC_INLINE void pack_vector(vi32 *to, const vi32 *fours) {
    to[0] = vzip1q_s32(fours[0], fours[1]);
    to[1] = vzip2q_s32(fours[0], fours[1]);
}

VEC_INLINE void stage_chunk(uint8_t *to, const vu8 rows[MR]) {
    VEC_EACH(pair, MR / 2) {
        const vi32 upper = (vi32)rows[2 * pair];
        const vi32 lower = (vi32)rows[(2 * pair) + 1];
        vi32_store(to + (pair * VEC_BYTES), first_halves(upper, lower));
        vi32_store(to + (pair * VEC_BYTES) + DOT_STRIDE, second_halves(upper, lower));
    }
}

// It keeps two rows by two columns in a vector.
VEC_INLINE void arrange_sums(tile_sums sums, tile_shape shape) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += 2) {
        VEC_EACH(v, shape.vectors) {
            const vi32 upper = sums[r][v];
            sums[r][v] = first_halves(upper, sums[r + 1][v]);
            sums[r + 1][v] = second_halves(upper, sums[r + 1][v]);
        }
    }
}

VEC_INLINE void load_rows(int8x16_t values[MR], tile_shape shape, const uint8_t *rows, size_t dot) {
    if (shape.rows == 1) {
        values[0] = vcombine_s8(vld1_s8((const int8_t *)rows + (dot * DOT_STRIDE)), vdup_n_s8(0));
    } else if (dot == 0) { // and the next, which may be past the last tile
        load_vectors(values, rows, MR);
    }
}

VEC_INLINE void add_part(tile_sums sums, tile_shape shape, const int8x16_t values[MR],
                         const int8x16_t *weights, dot_part part) {
    VEC_EACH(pair, (shape.rows + 1) / 2) {
        const int8x16_t rows = values[shape.rows == 1 ? 0 : (2 * part.dot) + pair];
        VEC_EACH(i, part.count) {
            __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                             : "+w"(sums[(2 * pair) + (i % 2)][(part.first + i) / 2])
                             : "w"(rows), "w"(weights[i]));
        }
    }
}
