// 8-bit GEMM by sdot, which adds four products to each lane.
// Targets: neondot
#include "backends/cpu/kernels/simd/dot.h"
#include "backends/cpu/kernels/simd/dot/sdot.h"

#define DOT_BYTE_DEPTH 4
#define DOT_BYTE_INPUT ULNA_INT8
#define DOT_BYTE_CYCLES 0.5 // a Cortex-A76 starts two a cycle

VEC_INLINE void dot_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *dot,
                          const vi32 *weights) {
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        const int8x16_t rows = (int8x16_t)vu8_load(dot + (r / 4 * 4 * VEC_BYTES));
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = add_lane_products(sums[r][v], (int8x16_t)weights[v], rows, r % 4);
        }
    }
}

#include "backends/cpu/kernels/generic/dot_gemm.h"
