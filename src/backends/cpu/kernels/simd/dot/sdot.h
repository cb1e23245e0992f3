// sdot, which adds to each lane four products of its own bytes and those of one lane of `rows`.
#ifndef ULNA_CPU_SIMD_DOT_SDOT_H
#define ULNA_CPU_SIMD_DOT_SDOT_H

#include "backends/cpu/kernels/simd/bytes.h"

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

#endif
