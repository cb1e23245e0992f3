// Integer GEMM on 16-bit operands, for any AArch64 processor.
// Targets: neon
#include "backends/cpu/kernels/simd/dot.h"

#define DOT_WORD_CYCLES 2 // two smlal for a vector of sums, at one a cycle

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

VEC_INLINE void dot_words(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *dot,
                          const vi32 *weights) {
    const int16x8_t left = (int16x8_t)weights[0];
    const int16x8_t right = (int16x8_t)weights[shape.vectors - 1];
    const int16x8_t depths[2] = {vuzp1q_s16(left, right), vuzp2q_s16(left, right)};
    VEC_UNROLL
    for (size_t k = 0; k < 2; k++) {
        VEC_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            const int16x8_t rows = (int16x8_t)vu8_load(dot + (r / 4 * 4 * VEC_BYTES));
            VEC_UNROLL
            for (size_t v = 0; v < shape.vectors; v++) {
                sums[r][v] = add_word_lane(sums[r][v], depths[k], v == 1, rows, (r % 4 * 2) + k);
            }
        }
    }
}

#include "backends/cpu/kernels/generic/dot_gemm.h"
