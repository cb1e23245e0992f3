// The jobs of kernels that pool, reduce and normalise.
#ifndef ULNA_CPU_KERNELS_REDUCING_H
#define ULNA_CPU_KERNELS_REDUCING_H

#include "backends/cpu/kernels/block.h"

typedef enum cpu_folding {
    CPU_SUM,
    CPU_SQUARED_DEVIATIONS, // from the means that the output holds
    CPU_PRODUCT,
    CPU_MIN,
    CPU_MAX,
    CPU_POOL_MAX, // passes over NaN
} cpu_folding;

// For each of some output pixels, combines a window of rows and columns of input pixels.
typedef struct cpu_fold {
    cpu_folding folding; // one of the two sums; or CPU_POOL_MAX, with no scale and no empty window
    const float *x;
    size_t channels;
    size_t rows, row_stride, columns, column_stride;
    size_t pixels, pixel_stride; // the output's pixels are `channels` apart
    float scale;
    float *y;
} cpu_fold;

// For each channel, the pixel of a window that has its maximum, or -1. Steps count pixels.
typedef struct cpu_window_search {
    const float *image;
    size_t channels;
    size_t first, rows, row_step, columns, column_step;
    int64_t *pixels;
} cpu_window_search;

// Whether float32 is enough for the squares that gave a norm this divisor. If not, some overflowed
// or may have been lost, and they are summed again in float64.
static inline bool cpu_squares_fit_float32(double divisor) {
    return divisor > 0x1p-50 && divisor < 0x1p64;
}

// A row to normalise. The output may be the input.
typedef struct cpu_norm_row {
    const float *x;
    float *y;
    size_t count;
    const float *scale, *bias; // each may be NULL
    bool centred;
    float variance_scale, epsilon, least_divisor;
} cpu_norm_row;

// For each column: its mean, or 0 unless `centred`, and the sum of the squares or the magnitudes of
// its deviations from that.
typedef struct cpu_moments {
    cpu_block x;
    bool centred, squared;
    float *means, *spreads;
} cpu_moments;

// `length` vectors of `width` adjacent elements, `stride` apart. The output may be the input.
typedef struct cpu_softmax {
    const float *x;
    float *y;
    size_t length, width, stride;
    float beta; // positive
    bool log;
} cpu_softmax;

// Rows of 8 bits that follow each other. The output may be the input.
typedef struct cpu_softmax_q8 {
    const uint8_t *x;
    uint8_t *y;
    size_t rows, length;
    const uint32_t *table; // from ulna_softmax_table()
    uint8_t flip;          // of the input
    float scale;           // of the output
    cpu_rounding rounding;
    uint32_t *weights; // scratch for a row, rounded up to 64 elements
} cpu_softmax_q8;

// Pooling windows of one shape along a row of outputs, of 8 or 16 bits. Strides count bytes.
typedef struct cpu_pool_windows {
    const uint8_t *input;
    uint8_t *output;
    size_t count, input_step, channels;
    size_t rows, row_stride, columns, pixel_stride;
    cpu_rounding encoding, rounding;
    float factor; // of an average
} cpu_pool_windows;

typedef struct cpu_pool_kernels {
    void (*maximum)(const cpu_pool_windows *windows);
    void (*average)(const cpu_pool_windows *windows);
} cpu_pool_kernels;

#endif
