// The kernels of float32 convolutions and matrix products. Strides and offsets count floats.
#ifndef ULNA_CPU_MATRIX_KERNELS_H
#define ULNA_CPU_MATRIX_KERNELS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct cpu_block {
    float *data;
    size_t rows, columns, stride;
} cpu_block;

// What happens to sums before they leave the cache, in the order of the fields. The pointers stand
// at the block's first row and column, and each may be NULL. Addends are laid out as the output is.
typedef struct cpu_finish cpu_finish;
typedef void cpu_activate(const cpu_block *block, const cpu_finish *finish);
struct cpu_finish {
    const float *bias;
    const float *addend;
    float low, high;
    cpu_activate *activate; // only this reads the fields below
    const float *slopes;    // for each column
    const float *late_addend;
};

// Only a bias, or nothing at all.
static inline cpu_finish cpu_plain_finish(const float *bias) {
    return (cpu_finish){.bias = bias, .low = -INFINITY, .high = INFINITY};
}

// The same for a part of the block that starts `offset` floats on, in that column.
static inline cpu_finish cpu_finish_at(const cpu_finish *whole, size_t offset, size_t column) {
    cpu_finish part = *whole;
    part.bias = whole->bias ? whole->bias + column : NULL;
    part.addend = whole->addend ? whole->addend + offset : NULL;
    part.slopes = whole->slopes ? whole->slopes + column : NULL;
    part.late_addend = whole->late_addend ? whole->late_addend + offset : NULL;
    return part;
}

typedef enum cpu_activation {
    CPU_NO_ACTIVATION,
    CPU_PRELU,
    CPU_HARD_SWISH,
    CPU_SIGMOID,
    CPU_SILU,
    CPU_GELU,
    CPU_GELU_TANH,
    CPU_ACTIVATION_COUNT,
} cpu_activation;

// A scale and an offset for each column, and then a clamp.
typedef struct cpu_affine {
    const float *scales, *offsets;
    float low, high;
} cpu_affine;

// The left side of a product, read where it lies. Each row is some segments of `depth` floats.
typedef struct cpu_rows {
    const float *data;
    const size_t *starts;   // of each row, or NULL if they are `stride` apart
    size_t stride;          // beside `starts`, the least from one to the next
    const size_t *segments; // offsets from a row's start
    size_t segment_count, depth;
} cpu_rows;

// Rows times one panel: [depth][the output's columns, padded with zeros to whole vectors].
typedef struct cpu_strip {
    cpu_rows a;
    const float *panel;
    cpu_block out;
    cpu_finish finish;
    const void *upcoming; // memory to bring into the cache meanwhile; it need not exist
    size_t upcoming_size;
} cpu_strip;

// A matrix whose element (k, column) is at k * depth_stride + column * column_stride. One of the
// two strides is 1.
typedef struct cpu_matrix {
    const float *data;
    size_t depth, columns;
    size_t depth_stride, column_stride;
} cpu_matrix;

// One spatial axis of a convolution. Output o starts at input o * stride - pad.
typedef struct cpu_conv_axis {
    size_t input, output, taps, stride, dilation, pad;
} cpu_conv_axis;

#define CPU_DEPTHWISE_MAX_ROWS 64

// Some output rows of a depthwise convolution. Weights are [vector of channels][tap][lane]; the
// last vector ends at the last channel, so it may overlap the one before.
typedef struct cpu_depthwise_band {
    // Output row r reads those from r * y.stride on, one for each tap. Padding is NULL.
    const float *inputs[CPU_DEPTHWISE_MAX_ROWS];
    const float *weights;
    cpu_conv_axis y, x;
    size_t rows, channels;
    float *out;
    cpu_finish finish; // only the bias and the clamp are applied
} cpu_depthwise_band;

#define CPU_WINOGRAD_TILE 4 // outputs along a side
#define CPU_WINOGRAD_SIDE 6 // inputs, and positions, along a side

// One tile of inputs. Whole vectors are written; channels past the last count as zeros.
typedef struct cpu_winograd_input {
    const float *image;
    size_t corner; // the offset of its first input, which wraps around if that is in the padding
    size_t channels, row_stride;
    unsigned rows, columns; // a bit for each that is in the image
    size_t height, width;   // of its outputs
    float *to;
    size_t position_stride, vector_stride;
} cpu_winograd_input;

// A group of tiles times some vectors of channels of one vector of outputs.
typedef struct cpu_winograd_lean {
    const float *inputs;  // [vector][position][tile][lane]
    const float *windows; // [channel][tap][lane]
    size_t vectors;
    float *sums; // [position][tile][lane]
    bool adds;   // to the sums that are there
    uintptr_t upcoming;
    size_t upcoming_step; // bytes to fetch ahead, twelve times for each channel
} cpu_winograd_lean;

typedef struct cpu_winograd_output {
    const float *sums;
    size_t position_stride;
    cpu_block out; // the tile's first row of pixels
    size_t height, row_stride;
    cpu_finish finish;
} cpu_winograd_output;

// A tile that `input` has left as it is, times the windows of one vector of outputs.
typedef struct cpu_winograd_direct {
    const float *inputs;
    size_t channels, position_stride, vector_stride;
    const float *windows; // [channel][tap][lane]
} cpu_winograd_direct;

typedef struct cpu_winograd_kernels {
    size_t group; // tiles for `multiply_lean`
    // False if the tile has an outlier. Its inputs are then only copied, for `output_directly`.
    bool (*input)(const cpu_winograd_input *tile);
    void (*output_directly)(const cpu_winograd_direct *job, const cpu_winograd_output *tile);
    // From [channel][tap][lane] to [position][channel][stride].
    void (*weights)(const float *windows, size_t depth, float *to, size_t stride);
    void (*multiply_lean)(const cpu_winograd_lean *job);
    void (*output)(const cpu_winograd_output *tile);
} cpu_winograd_kernels;

typedef struct cpu_matrix_kernels {
    size_t lanes;         // floats in a vector
    size_t panel_vectors; // in the widest panel
    // Takes fewer than 2^31 rows. Returns how many of the upcoming bytes it had time to fetch.
    size_t (*multiply)(const cpu_strip *strip);
    // Writes [depth][stride]. If the stride leaves room, columns are padded to whole vectors.
    void (*pack)(const cpu_matrix *from, float *to, size_t stride);
    void (*depthwise)(const cpu_depthwise_band *band);
    void (*max_pool)(const cpu_depthwise_band *band); // of up to 64 taps; it takes no weights
    void (*add)(const cpu_block *block, const float *from, size_t stride);
    void (*affine)(const cpu_block *to, const float *rows, const cpu_affine *affine); // from dense
    void (*finish)(const cpu_block *block, const cpu_finish *finish);                 // in place
    cpu_activate *activate[2][CPU_ACTIVATION_COUNT];                                  // [fast_math]
    cpu_winograd_kernels winograd;
} cpu_matrix_kernels;

#endif
