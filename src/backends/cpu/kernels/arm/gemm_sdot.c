// 8-bit GEMM by sdot, which adds four products to each lane. A tile is [chunk][row][byte].
// Targets: neondot
#define KR 4
#define DOT_CYCLES 0.5 // a Cortex-A76 starts two a cycle
#define LEAST_WEIGHT INT8_MIN
#define STAGED_SIZE 1
#define DOT_STRIDE KR
#define ROW_STRIDE VEC_BYTES

#include "backends/cpu/kernels/arm/byte_gemm.h"

VEC_INLINE void pack_vector(vi32 *to, const vi32 *fours) {
    *to = *fours;
}

VEC_INLINE void stage_chunk(uint8_t *to, const vu8 rows[MR]) {
    VEC_EACH(r, MR) {
        vu8_store(to + (r * ROW_STRIDE), rows[r]);
    }
}

VEC_INLINE void arrange_sums(tile_sums sums, tile_shape shape) {
    (void)sums;
    (void)shape;
}

// A chunk's dots are its lanes. Those that a lone dot does not use may be past the last tile.
VEC_INLINE void load_rows(int8x16_t values[MR], tile_shape shape, const uint8_t *rows, size_t dot) {
    if (dot == 0) {
        load_vectors(values, rows, shape.rows);
    }
}

#define SDOT(lane)                                                                                 \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(*sum) : "w"(weights), "w"(row))

VEC_INLINE void add_lane(vi32 *sum, int8x16_t weights, int8x16_t row, size_t lane) {
    switch (lane) {
    case 0:
        SDOT(0);
        break;
    case 1:
        SDOT(1);
        break;
    case 2:
        SDOT(2);
        break;
    default:
        SDOT(3);
    }
}

VEC_INLINE void add_part(tile_sums sums, tile_shape shape, const int8x16_t values[MR],
                         const int8x16_t *weights, dot_part part) {
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, part.count) {
            add_lane(&sums[r][part.first + v], weights[v], values[r], part.dot);
        }
    }
}
