// 8-bit GEMM by smmla, which multiplies two rows by two columns, each eight deep. Its tiles are
// [chunk][two rows][dot][row][byte].
// Targets: neoni8mm
#include "backends/cpu/kernels/simd/dot.h"

#define DOT_BYTE_DEPTH 8
#define DOT_BYTE_INPUT ULNA_INT8
#define DOT_BYTE_CYCLES 0.5 // as sdot, for twice the depth

// A vector has the eight weights of each of two columns.
VEC_INLINE void dot_pack_eights(vi32 to[2], vi32 first_fours, vi32 second_fours) {
    to[0] = vzip1q_s32(first_fours, second_fours);
    to[1] = vzip2q_s32(first_fours, second_fours);
}

VEC_INLINE void dot_stage_eights(uint8_t *tile, const vu8 values[DOT_ROWS], size_t rows) {
    VEC_UNROLL
    for (size_t r = 0; r < rows; r += 2) {
        ((vi32 *)tile)[r] = first_halves((vi32)values[r], row_or_last(values, r + 1, rows));
        ((vi32 *)tile)[r + 1] = second_halves((vi32)values[r], row_or_last(values, r + 1, rows));
    }
}

// smmla keeps two rows by two columns in a vector.
VEC_INLINE void dot_arrange(vi32 sums[DOT_ROWS][2], dot_shape shape) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += 2) {
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            const vi32 upper = sums[r][v];
            sums[r][v] = first_halves(upper, sums[r + 1][v]);
            sums[r + 1][v] = second_halves(upper, sums[r + 1][v]);
        }
    }
}

VEC_INLINE void dot_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *dot,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += 2) {
        const int8x16_t rows = (int8x16_t)vu8_load(dot + (r * VEC_BYTES));
        VEC_UNROLL
        for (size_t i = 0; i < 2 * shape.vectors; i++) {
            vi32 *sum = &sums[r + (i % 2)][i / 2];
            *sum = vmmlaq_s32(*sum, rows, (int8x16_t)weights[i]);
        }
    }
}

#include "backends/cpu/kernels/generic/dot_gemm.h"
