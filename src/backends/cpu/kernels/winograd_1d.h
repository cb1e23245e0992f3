// The jobs of Winograd's method along one axis: F(6, 3), F(6, 5) and F(6, 7). Its positions are the
// points 0, then a and -a for each of three to five pairs, then infinity.
#ifndef ULNA_CPU_KERNELS_WINOGRAD_1D_H
#define ULNA_CPU_KERNELS_WINOGRAD_1D_H

#include "backends/cpu/kernels/block.h"

enum { CPU_1D_TILE = 6, CPU_1D_FEWEST_PAIRS = 3, CPU_1D_MOST_PAIRS = 5, CPU_1D_CELLS = 4 };

// Of several sets with short binary fractions, these gave the least error on random data: 2^-20,
// 2^-19 and 2^-18 of the results.
static inline float cpu_1d_point(size_t pairs, size_t pair) {
    static const float points[][CPU_1D_MOST_PAIRS] = {
        {0.5F, 1, 2}, {0.375F, 0.75F, 1.25F, 2.5F}, {0.375F, 0.75F, 1, 1.5F, 3}};
    return points[pairs - CPU_1D_FEWEST_PAIRS][pair];
}

// Also the number of a tile's inputs.
static inline size_t cpu_1d_positions(size_t pairs) {
    return (2 * pairs) + 2;
}

// A tile's inputs are measured in cells, so short that every window holds a whole one.
static inline size_t cpu_1d_cell_length(size_t pairs) {
    return pairs - 1;
}

typedef struct cpu_1d_input {
    const float *line;
    size_t length, channels;
    size_t first, dilation; // in pixels; the first wraps around if it is in the padding
    size_t pairs;
    float *to; // whole vectors are written
    size_t position_stride;
    float *energies; // gets the sum of the squares in each of CPU_1D_CELLS
} cpu_1d_input;

typedef struct cpu_1d_output {
    const float *sums;
    size_t position_stride, pairs;
    bool has_infinity; // else that position counts as zeros
    cpu_block out;
    cpu_store store;
} cpu_1d_output;

#endif
