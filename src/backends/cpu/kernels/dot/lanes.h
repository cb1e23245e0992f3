// The steps of dot.h for NEON, which multiplies by one lane of a vector that holds several rows.
// A tile is [vector of depth][four rows][step][row][byte]; for smmla, with two rows for four.
#ifndef ULNA_CPU_DOT_LANES_H
#define ULNA_CPU_DOT_LANES_H

#define DOT_ROWS 8
#define DOT_PITCH 16
#define DOT_PLAIN_TILES 0
#define DOT_SIGNED 1
#define DOT_PAIRED 0
#define DOT_WORD_COST 8

#if defined(CPU_FOR_NEONI8MM)
#define DOT_BYTES 8
#define DOT_BYTE_COST 2
#elif defined(CPU_FOR_NEONDOT)
#define DOT_BYTES 4
#define DOT_BYTE_COST 2
#else
#define DOT_BYTES 0
#define DOT_BYTE_COST 0
#endif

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
        vi32 *steps = (vi32 *)tile + r;
        steps[0] = first_halves(upper.val[0], lower.val[0]);
        steps[1] = second_halves(upper.val[0], lower.val[0]);
        steps[2] = first_halves(upper.val[1], lower.val[1]);
        steps[3] = second_halves(upper.val[1], lower.val[1]);
    }
}

// The instructions need their lane as a literal; inlining leaves one case.
#define WORD_LANE(n)                                                                               \
    case n:                                                                                        \
        return high ? vmlal_high_laneq_s16(sum, weights, rows, n)                                  \
                    : vmlal_laneq_s16(sum, vget_low_s16(weights), rows, n)

VEC_INLINE vi32 add_word_lane(vi32 sum, int16x8_t weights, bool high, int16x8_t rows, size_t lane) {
    switch (lane) {
        WORD_LANE(0);
        WORD_LANE(1);
        WORD_LANE(2);
        WORD_LANE(3);
        WORD_LANE(4);
        WORD_LANE(5);
        WORD_LANE(6);
        WORD_LANE(7);
    default:
        return sum;
    }
}

VEC_INLINE void dot_words(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *step,
                          const vi32 *weights) {
    const int16x8_t left = (int16x8_t)weights[0];
    const int16x8_t right = (int16x8_t)weights[shape.vectors - 1];
    const int16x8_t depths[2] = {vuzp1q_s16(left, right), vuzp2q_s16(left, right)};
    VEC_UNROLL
    for (size_t k = 0; k < 2; k++) {
        VEC_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            const int16x8_t rows = (int16x8_t)vu8_load(step + (r / 4 * 4 * VEC_BYTES));
            VEC_UNROLL
            for (size_t v = 0; v < shape.vectors; v++) {
                sums[r][v] = add_word_lane(sums[r][v], depths[k], v == 1, rows, (r % 4 * 2) + k);
            }
        }
    }
}

#if DOT_BYTES == 4

VEC_INLINE vi32 add_lane_products(vi32 sum, int8x16_t weights, int8x16_t rows, size_t lane) {
    switch (lane) {
    case 0:
        return vdotq_laneq_s32(sum, weights, rows, 0);
    case 1:
        return vdotq_laneq_s32(sum, weights, rows, 1);
    case 2:
        return vdotq_laneq_s32(sum, weights, rows, 2);
    default:
        return vdotq_laneq_s32(sum, weights, rows, 3);
    }
}

VEC_INLINE void dot_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *step,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        const int8x16_t rows = (int8x16_t)vu8_load(step + (r / 4 * 4 * VEC_BYTES));
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = add_lane_products(sums[r][v], (int8x16_t)weights[v], rows, r % 4);
        }
    }
}

#elif DOT_BYTES == 8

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

VEC_INLINE void dot_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *step,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += 2) {
        const int8x16_t rows = (int8x16_t)vu8_load(step + (r * VEC_BYTES));
        VEC_UNROLL
        for (size_t i = 0; i < 2 * shape.vectors; i++) {
            vi32 *sum = &sums[r + (i % 2)][i / 2];
            *sum = vmmlaq_s32(*sum, rows, (int8x16_t)weights[i]);
        }
    }
}

#endif

#endif
