// The kernels of float16 layers. Only sets with half-precision arithmetic have them.
#ifndef ULNA_CPU_FLOAT16_KERNELS_H
#define ULNA_CPU_FLOAT16_KERNELS_H

#include "backends/cpu/integer/kernels.h"

typedef uint16_t cpu_half; // the bits of a float16

enum {
    CPU_HALF_LANES = 8,
    CPU_HALF_PANEL = 2 * CPU_HALF_LANES,
    CPU_HALF_TILE = 4, // outputs of a depthwise tile
};

// Where results go, and their bounds. Strides count elements.
typedef struct cpu_half_block {
    cpu_half *data;
    size_t rows, columns, stride;
    cpu_half low, high;
} cpu_half_block;

// Rows times panels. A panel is its biases, then [depth][column], for CPU_HALF_PANEL columns.
typedef struct cpu_half_product {
    const cpu_half *rows; // followed by CPU_ROW_SLACK readable bytes
    size_t row_stride, depth;
    const cpu_half *panels;
    cpu_half_block out;
} cpu_half_product;

// Up to CPU_HALF_TILE adjacent outputs of a depthwise convolution, with a vector of channels or
// more.
typedef struct cpu_half_tile {
    // For each row of the window, the pixels that the tile reads. Output i has its tap k at
    // i * step + k. Padding points to zeros.
    const cpu_half *const *pixels;
    size_t rows, taps, step;
    const cpu_half *weights; // the biases, then [tap][channel]
    cpu_half_block out;
} cpu_half_tile;

static inline size_t cpu_half_tile_span(size_t taps, size_t step) {
    return ((CPU_HALF_TILE - 1) * step) + taps;
}

typedef struct cpu_float16_kernels {
    void (*multiply)(const cpu_half_product *product);
    void (*depthwise)(const cpu_half_tile *tile);
    // Both are laid out as the output is, and either may be it.
    void (*add)(const cpu_half_block *out, const cpu_half *a, const cpu_half *b);
    void (*max_pool)(const cpu_byte_windows *windows);
    void (*average_pool)(const cpu_byte_windows *windows);
} cpu_float16_kernels;

#endif
