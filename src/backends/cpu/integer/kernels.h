// The kernels of quantised layers, and of layers with narrow weights.
#ifndef ULNA_CPU_INTEGER_KERNELS_H
#define ULNA_CPU_INTEGER_KERNELS_H

#include "backends/cpu/integer/product.h"

// Rows of bytes to work on one by one. The output may be one of the inputs.
typedef struct cpu_byte_rows {
    size_t count, width;
    uint8_t *output;
    size_t output_stride;
    const uint8_t *inputs[2];
    size_t strides[2];
    bool repeats[2]; // that input has one value for each row
} cpu_byte_rows;

// Add or Sub, with a factor for each operand; or Mul, with the first.
typedef struct cpu_arithmetic {
    cpu_rounding operands[2], result;
    float factors[2];
    uint32_t multiplies;
} cpu_arithmetic;

// Runs of bytes: `count` groups of `runs`. A copy may read and write past each, up to the next
// multiple of cpu_run_chunk().
typedef struct cpu_byte_runs {
    uint8_t *to;
    const uint8_t *from;
    size_t size;
    size_t runs, to_step, from_step;
    size_t count, to_stride, from_stride;
} cpu_byte_runs;

static inline size_t cpu_run_chunk(size_t size) {
    return size <= 16 ? 16 : size <= 32 ? 32 : 64;
}

// One axis of a depthwise patch. Its cells from `before` on hold `inputs` pixels, and the others
// padding.
typedef struct cpu_patch_axis {
    size_t outputs, taps, stride;
    size_t before, inputs;
    size_t input_step, output_step; // in bytes
} cpu_patch_axis;

// A rectangle of depthwise outputs. For each vector of channels, the weights are whole numbers in
// float32: the low part of the bias, its high part, the factor, and each tap.
#define CPU_PATCH_EXTRAS 3
#define CPU_PATCH_TILE 4 // outputs of a row are computed in multiples of this
typedef struct cpu_patch {
    cpu_patch_axis y, x;
    const uint8_t *input; // at channel 0, as `weights` and `output` are
    uint8_t *output;
    const float *weights;
    size_t first_channel, end_channel, multiplier;
    cpu_rounding encoding, rounding; // of the input and of the output
    float *cells;                    // scratch
    uintptr_t upcoming;              // input to fetch meanwhile; it need not exist
} cpu_patch;

// Pooling windows of one shape, along a row of outputs.
typedef struct cpu_byte_windows {
    const uint8_t *input;
    uint8_t *output;
    size_t count, input_step, channels;
    size_t rows, row_stride, columns, pixel_stride;
    cpu_rounding encoding, rounding;
    float factor; // of an average
} cpu_byte_windows;

// Exact sums on their way to an output of any type: (float)(sum + total) * factor, which a float32
// output has an addend added to, and an int32 output ignores.
typedef struct cpu_sums {
    const int32_t *sums;
    const double *totals; // NULL for none
    const float *factors, *addends;
    size_t count;
    ulna_type type;
    int32_t zero_point, low, high; // the bounds of what is stored
    void *output;
} cpu_sums;

// Where a linear resize finds an output along one axis.
typedef struct cpu_blend {
    size_t low, high;
    float fraction;
} cpu_blend;

// One tile of Winograd inputs. Whole vectors are written; strides count bytes.
typedef struct cpu_int_winograd_input {
    const uint8_t *image;
    size_t corner; // the offset of its first input, which wraps around if that is in the padding
    size_t channels, row_stride;
    unsigned rows, columns; // a bit for each that is in the image
    cpu_rounding encoding;
    uint8_t *to;
    size_t position_stride, vector_stride;
} cpu_int_winograd_input;

typedef struct cpu_int_winograd_output {
    const int32_t *sums;
    size_t position_stride, channels;
    const int32_t *bias;
    const float *factors;
    cpu_rounding rounding;
    uint8_t *output;
    size_t rows, row_stride, columns, pixel_stride; // of the outputs that exist
} cpu_int_winograd_output;

// Narrow weights for a few vectors of columns. Each block of the depth has vectors of scales and of
// offsets, then a line of codes for each depth, padded to a vector: weight = code * scale + offset.
// In int4, a byte has a column of an even vector in its low half, and of the next in its high half.
#define CPU_NARROW_VECTORS 4
typedef struct cpu_narrow_panel {
    const uint8_t *data;
    ulna_type type; // int4, int8, float16 or bfloat16
    size_t depth, block;
} cpu_narrow_panel;

// For one row of int16: int32 [column] biases, then int16 [panel][pair of depth][column][2].
typedef struct cpu_word_matrix {
    const void *data;
    size_t pairs, columns; // whole panels of cpu_word_panel() columns
} cpu_word_matrix;

// Float32 elements and as many of another type. A conversion quantises to int16 and keeps a float16
// finite; a cast does neither.
typedef struct cpu_cast {
    float *floats;
    void *other;
    size_t count;
    ulna_type type;
    bool converts;
    float scale;
    int32_t zero_point;
} cpu_cast;

struct ulna_fixed_lstm;
struct ulna_fixed_rows;

typedef struct cpu_integer_kernels {
    cpu_product_kernels product;
    void (*copy_runs)(const cpu_byte_runs *runs);
    void (*fill_runs)(const cpu_byte_runs *runs, uint8_t value); // exactly
    void (*depthwise)(const cpu_patch *patch);
    void (*finish_sums)(const cpu_sums *sums);
    // sums[i] += x[i] * weights[i]
    void (*multiply_words)(const int16_t *x, const int16_t *weights, int32_t *sums, size_t count);

    // `tile` is 2 or 4. The first makes one position's lines from those of the nine taps.
    void (*winograd_weights)(size_t tile, size_t position, const int16_t *taps, size_t channels,
                             int16_t *lines);
    void (*winograd_input)(size_t tile, const cpu_int_winograd_input *job);
    void (*winograd_output)(size_t tile, const cpu_int_winograd_output *job);

    // One or two rows, to [row][column]; and the weights themselves, to [half][depth][column].
    void (*multiply_narrow)(const cpu_narrow_panel *panel, const float *x, size_t rows, float *to);
    void (*widen_narrow)(const cpu_narrow_panel *panel, float *to);

    // `x` is followed by CPU_ROW_SLACK readable bytes. The other two take whole vectors.
    void (*multiply_row)(const cpu_word_matrix *matrix, const int16_t *x, int32_t *sums);
    void (*lstm_step)(const struct ulna_fixed_lstm *lstm, const struct ulna_fixed_rows *rows);
    void (*rescale_projection)(const struct ulna_fixed_lstm *lstm, int32_t *sums, size_t count);

    void (*to_floats)(const cpu_cast *cast);
    void (*from_floats)(const cpu_cast *cast);

    // Kernels for words take int16 with a zero point of 0. Strides still count bytes.
    void (*combine)(const cpu_arithmetic *arithmetic, const cpu_byte_rows *rows);
    void (*combine_words)(const cpu_arithmetic *arithmetic, const cpu_byte_rows *rows);
    void (*look_up)(const uint8_t table[256], const cpu_byte_rows *rows);
    void (*quantize)(const float *x, float scale, cpu_rounding rounding, uint8_t *y, size_t count);
    void (*dequantize)(const uint8_t *x, float scale, cpu_rounding encoding, float *y,
                       size_t count);
    // Widens `range`, a minimum and a maximum, to hold the numbers among `x`.
    void (*find_range)(const float *x, size_t count, float range[2]);

    void (*max_pool)(const cpu_byte_windows *windows);
    void (*average_pool)(const cpu_byte_windows *windows);
    void (*max_pool_words)(const cpu_byte_windows *windows);
    void (*average_pool_words)(const cpu_byte_windows *windows);
    // In each line of up to 65,536 bytes, xored with `flip`: the first or last place of the
    // largest.
    void (*find_largest)(const cpu_byte_rows *lines, uint8_t flip, bool last, uint32_t *places);
    // Blends the pixels of one row, less their zero point. It writes up to 16 floats too many.
    void (*blend_pixels)(const uint8_t *x, cpu_rounding encoding, const cpu_blend *blends,
                         size_t count, size_t channels, float *y);
    // Rounds (low + (high - low) * fraction) * factor. It reads up to 64 floats too many.
    void (*blend_rows)(const float *low, const float *high, float fraction, float factor,
                       cpu_rounding rounding, uint8_t *y, size_t count);
} cpu_integer_kernels;

static inline size_t cpu_word_panel(const cpu_integer_kernels *kernels) {
    return 2 * kernels->product.lanes;
}

#endif
