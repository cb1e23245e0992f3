// 8-bit GEMM for processors with no dot product. smull and smlal add two products of bytes in 16
// bits, which cannot overflow since no weight is -128, and sadalp adds pairs of those to the sums.
// That is two multiplications for what takes four in 16 bits.
//
// A vector of weights is [half of the dot][column][two weights], and a tile is
// [dot][row][half of the dot][four copies][two bytes].
// Targets: neon
#define KR 4
#define DOT_CYCLES 2 // a Cortex-A72 starts one multiplication a cycle, and adds in another pipe
#define LEAST_WEIGHT (-INT8_MAX)
#define STAGED_SIZE 4
#define DOT_STRIDE (MR * VEC_BYTES)
#define ROW_STRIDE VEC_BYTES

#include "backends/cpu/kernels/arm/byte_gemm.h"

VEC_INLINE void pack_vector(vi32 *to, const vi32 *fours) {
    const int16x8_t pairs = (int16x8_t)*fours;
    *to = first_halves((vi32)vuzp1q_s16(pairs, pairs), (vi32)vuzp2q_s16(pairs, pairs));
}

VEC_INLINE void stage_chunk(uint8_t *to, const vu8 rows[MR]) {
    VEC_EACH(half, 2) {
        vi32 dots[2][MR];
        VEC_EACH(r, MR) {
            const int16x8_t pairs = (int16x8_t)rows[r];
            const vi32 twice = (vi32)(half ? vzip2q_s16(pairs, pairs) : vzip1q_s16(pairs, pairs));
            dots[0][r] = vzip1q_s32(twice, twice);
            dots[1][r] = vzip2q_s32(twice, twice);
        }
        VEC_EACH(i, 2 * MR) {
            vi32_store(to + (2 * half * DOT_STRIDE) + (i * VEC_BYTES), dots[i / MR][i % MR]);
        }
    }
}

VEC_INLINE void arrange_sums(tile_sums sums, tile_shape shape) {
    (void)sums;
    (void)shape;
}

VEC_INLINE void load_rows(int8x16_t values[MR], tile_shape shape, const uint8_t *rows, size_t dot) {
    load_vectors(values, rows + (dot * DOT_STRIDE), shape.rows);
}

// Four products are under way at a time, if there are that many.
VEC_INLINE void add_part(tile_sums sums, tile_shape shape, const int8x16_t values[MR],
                         const int8x16_t *weights, dot_part part) {
    const size_t count = part.count * ulna_min_size(shape.rows, 2);
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += 2) {
        int16x8_t products[4];
        VEC_EACH(i, count) {
            __asm__ volatile("smull %0.8h, %1.8b, %2.8b"
                             : "=w"(products[i])
                             : "w"(values[r + (i / part.count)]), "w"(weights[i % part.count]));
        }
        VEC_EACH(i, count) {
            __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b"
                             : "+w"(products[i])
                             : "w"(values[r + (i / part.count)]), "w"(weights[i % part.count]));
        }
        VEC_EACH(i, count) {
            __asm__ volatile("sadalp %0.4s, %1.8h"
                             : "+w"(sums[r + (i / part.count)][part.first + (i % part.count)])
                             : "w"(products[i]));
        }
    }
}
