// The jobs of wide accumulation.
#ifndef ULNA_CPU_KERNELS_WIDE_SUMS_H
#define ULNA_CPU_KERNELS_WIDE_SUMS_H

#include "backends/cpu/kernels/block.h"

// Sums that need more than 32 bits, on their way to a block of the output. Each is a total plus
// `unit` times one of `sums`. Both arrays are read in whole vectors.
typedef struct cpu_wide_sums {
    const int32_t *sums;
    const double *totals; // whole numbers, among which is the store's bias
    size_t sums_stride, totals_stride;
    double unit;
    cpu_store store;
    int32_t zero_point; // of an int16 output
    cpu_block out;
} cpu_wide_sums;

// One tap of a depthwise convolution, for some pixels. The sums, which have a row for each, and the
// weights are read and written in whole vectors.
typedef struct cpu_tap_products {
    const void *input; // int16, or 8 bits in that encoding
    size_t input_stride;
    bool has_bytes;
    cpu_rounding encoding;
    const int16_t *weights;
    cpu_block sums;
} cpu_tap_products;

#endif
