// The tiles of dot.h for NEON, which multiplies by one lane of a vector that holds several rows.
// A tile is [chunk][four rows][dot][row][byte].
#ifndef ULNA_CPU_SIMD_DOT_LANES_H
#define ULNA_CPU_SIMD_DOT_LANES_H

#define DOT_ROWS 8
#define DOT_PITCH 16
#define DOT_PLAIN_TILES 0

VEC_INLINE vi32 first_halves(vi32 a, vi32 b) {
    return (vi32)vzip1q_s64((int64x2_t)a, (int64x2_t)b);
}

VEC_INLINE vi32 second_halves(vi32 a, vi32 b) {
    return (vi32)vzip2q_s64((int64x2_t)a, (int64x2_t)b);
}

// Rows past the last repeat it.
VEC_INLINE vi32 row_or_last(const vu8 values[DOT_ROWS], size_t row, size_t rows) {
    return (vi32)values[row < rows ? row : rows - 1];
}

VEC_INLINE void dot_stage(uint8_t *tile, const vu8 values[DOT_ROWS], size_t rows) {
    VEC_UNROLL
    for (size_t r = 0; r < rows; r += 4) {
        const int32x4x2_t upper = vzipq_s32((vi32)values[r], row_or_last(values, r + 1, rows));
        const int32x4x2_t lower =
            vzipq_s32(row_or_last(values, r + 2, rows), row_or_last(values, r + 3, rows));
        vi32 *dots = (vi32 *)tile + r;
        dots[0] = first_halves(upper.val[0], lower.val[0]);
        dots[1] = second_halves(upper.val[0], lower.val[0]);
        dots[2] = first_halves(upper.val[1], lower.val[1]);
        dots[3] = second_halves(upper.val[1], lower.val[1]);
    }
}

#endif
