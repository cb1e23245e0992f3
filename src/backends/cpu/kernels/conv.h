// The jobs of depthwise and Winograd kernels.
#ifndef ULNA_CPU_KERNELS_CONV_H
#define ULNA_CPU_KERNELS_CONV_H

#include "backends/cpu/kernels/block.h"

// One spatial axis of a convolution. Output o starts at input o * stride - pad.
typedef struct cpu_conv_axis {
    size_t input, output, taps, stride, dilation, pad;
} cpu_conv_axis;

// ---- Float32 depthwise

#define CPU_DEPTHWISE_MAX_ROWS 64

// Some output rows. Weights are [vector of channels][tap][lane]; the last vector ends at the last
// channel, so it may overlap the one before.
typedef struct cpu_depthwise_band {
    // Output row r reads those from r * y.stride on, one for each tap. Padding is NULL.
    const float *inputs[CPU_DEPTHWISE_MAX_ROWS];
    const float *weights, *bias;
    cpu_conv_axis y, x;
    size_t rows, channels;
    float *out;
    float low, high;
} cpu_depthwise_band;

// ---- 8-bit depthwise

// One axis of a patch. Its cells from `before` on hold `inputs` pixels, and the others padding.
typedef struct cpu_patch_axis {
    size_t outputs, taps, stride;
    size_t before, inputs;
    size_t input_pitch, output_pitch; // in bytes
} cpu_patch_axis;

static inline size_t cpu_patch_cells(const cpu_patch_axis *axis) {
    return ((axis->outputs - 1) * axis->stride) + axis->taps;
}

// A rectangle of outputs. To compute it in float32, the weights of each vector of channels are the
// low part of the bias, its high part, the factor, and each tap.
#define CPU_PATCH_EXTRAS 3
#define CPU_PATCH_TILE 4 // outputs of a row are computed in multiples of this
typedef struct cpu_patch {
    cpu_patch_axis y, x;
    const uint8_t *input; // at channel 0, as `weights` and `output` are
    uint8_t *output;
    const void *weights;
    size_t first_channel, end_channel, multiplier;
    cpu_rounding encoding, rounding; // of the input and of the output
    void *scratch;
    uintptr_t prefetch; // input to fetch meanwhile; it need not exist
} cpu_patch;

// To compute it by dot products, the weights come in slabs of as many channels as a vector has
// bytes, in the order of vu8_interleave(). A slab has four vectors of biases, four of factors, one
// that starts with the number of parts in use, and four for each [variant][part][level][column].
typedef struct cpu_quad_window {
    size_t columns;
    size_t levels;   // of four rows
    size_t parts;    // of int8, which add up to a weight less its zero point
    size_t variants; // the second is a row lower, so that two rows of outputs share their quads
} cpu_quad_window;

enum { CPU_QUAD_BIASES = 0, CPU_QUAD_FACTORS = 4, CPU_QUAD_PARTS = 8, CPU_QUAD_DOTS = 9 };
enum {
    CPU_LEAST_SLAB = 16,     // channels
    CPU_QUAD_MOST_TAPS = 8,  // along an axis
    CPU_QUAD_MOST_PARTS = 3, // 255 is 127 + 127 + 1
    CPU_QUAD_MOST_DOTS = CPU_QUAD_MOST_PARTS * CPU_QUAD_MOST_TAPS * CPU_QUAD_MOST_TAPS / 4,
    CPU_QUAD_ROW_PIXELS = 39, // a patch's row has fewer, even with a stride of 2
};

// The vectors of a slab before that variant.
static inline size_t cpu_quad_dots_at(const cpu_quad_window *window, size_t variant) {
    return CPU_QUAD_DOTS + (4 * variant * window->parts * window->levels * window->columns);
}

// A slab with few channels repeats them, for two or four pixels.
static inline size_t cpu_slab_width(size_t channels) {
    size_t width = CPU_LEAST_SLAB;
    while (width < channels) {
        width *= 2;
    }
    return width;
}

// Its scratch has four rows of CPU_QUAD_ROW_PIXELS vectors for each level, and the patch's cells.
typedef struct cpu_quad_kernel {
    void (*run)(const cpu_patch *patch, const cpu_quad_window *window); // x.stride is 1 or 2
    size_t bytes;                                                       // in a vector
    uint8_t sign; // it takes unsigned inputs as this much lower
    // A vector has the first two rows of each of its quads, and then the last two. Products are
    // added in 16 bits, two at a time, so no weight may be -128.
    bool in_pairs;
} cpu_quad_kernel;

// ---- Float16 depthwise

enum { CPU_HALF_LANES = 8, CPU_HALF_TILE = 4 };

// Up to CPU_HALF_TILE adjacent outputs, with a vector of channels or more.
typedef struct cpu_half_tile {
    // For each row of the window, the pixels that the tile reads. Output i has its tap k at
    // i * spacing + k. Padding points to zeros.
    const cpu_half *const *pixels;
    size_t rows, taps, spacing;
    const cpu_half *weights; // the biases, then [tap][channel]
    cpu_block out;
    float low, high;
} cpu_half_tile;

static inline size_t cpu_half_tile_span(size_t taps, size_t spacing) {
    return ((CPU_HALF_TILE - 1) * spacing) + taps;
}

// ---- Winograd

#define CPU_WINOGRAD_TILE 4 // float32 outputs along a side
#define CPU_WINOGRAD_SIDE 6 // inputs, and positions, along a side
#define CPU_WINOGRAD_MOST_SLICES 7
#define CPU_PADDING_SLICE SIZE_MAX

// One tile of inputs. Whole vectors are written; channels past the last count as zeros.
typedef struct cpu_winograd_input {
    const void *image;
    size_t corner; // the offset of its first input, which wraps around if that is in the padding
    // A float32 volume has several slices, whose channels follow each other in whole vectors. Each
    // is so far from the corner, or is CPU_PADDING_SLICE. An image has one, at 0.
    size_t slices, slice_offsets[CPU_WINOGRAD_MOST_SLICES];
    size_t channels, row_stride;
    unsigned rows, columns; // a bit for each that is in the image
    size_t height, width;   // outputs from the tile's first to the image's end
    cpu_rounding encoding;  // of an 8-bit image
    void *to;
    size_t position_stride, vector_stride;
} cpu_winograd_input;

typedef struct cpu_winograd_output {
    const void *sums;
    size_t position_stride;
    cpu_block out; // the tile's first row of pixels
    size_t height, row_stride;
    cpu_store store;
} cpu_winograd_output;

// A group of float32 tiles times some vectors of channels of one vector of outputs.
typedef struct cpu_winograd_lean {
    const float *inputs;  // [vector][position][tile][lane]
    const float *windows; // [channel][tap][lane]
    size_t vectors;
    float *sums; // [position][tile][lane]
    bool adds;   // to the sums that are there
    uintptr_t prefetch;
    size_t prefetch_stride; // bytes to fetch ahead, twelve times for each channel
} cpu_winograd_lean;

// A float32 tile that was not transformed, times the windows of one vector of outputs.
typedef struct cpu_winograd_direct {
    const float *inputs;
    size_t channels, position_stride, vector_stride;
    const float *windows; // [channel][tap][lane]
} cpu_winograd_direct;

// One position of one output's 8-bit window, [tap][channel], as int16 [channel].
typedef struct cpu_winograd_filter {
    const uint8_t *window;
    cpu_rounding encoding;
    size_t channels, position;
    int16_t *to; // whole vectors are written, and a zero after an odd number of channels
} cpu_winograd_filter;

#endif
