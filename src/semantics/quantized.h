// The written formulas of quantised arithmetic. Every backend gives the same bits because it takes
// its factors and tables from here, and computes with them in float32 in the order shown.
#ifndef ULNA_SEMANTICS_QUANTIZED_H
#define ULNA_SEMANTICS_QUANTIZED_H

#include "base/sizes.h"
#include "semantics/axes.h"

#include <math.h>
#include <ulna/tensor.h>

typedef struct ulna_range {
    int64_t min, max;
} ulna_range;

// Of an integer type or bool. That of uint64 stops at INT64_MAX.
static inline ulna_range ulna_type_range(ulna_type type) {
    const size_t bits = type == ULNA_BOOL ? 1 : ulna_type_bits(type);
    const bool is_signed = type == ULNA_INT4 || type == ULNA_INT8 || type == ULNA_INT16 ||
                           type == ULNA_INT32 || type == ULNA_INT64;
    const int64_t max = bits == 64 ? INT64_MAX : ((int64_t)1 << (is_signed ? bits - 1 : bits)) - 1;
    return (ulna_range){is_signed ? -max - 1 : 0, max};
}

// The end of every formula: round ties to even, add the zero point, clamp. NaN gives the minimum.
static inline int64_t ulna_round_to_stored(float steps, int32_t zero_point, ulna_range range) {
    const double stored = (double)rintf(steps) + zero_point;
    if (stored >= (double)range.max) {
        return range.max;
    }
    return stored > (double)range.min ? (int64_t)stored : range.min;
}

// Adjacent elements that share a scale (`step` is 0) or have adjacent ones (`step` is 1).
typedef struct ulna_scale_run {
    size_t first, step, length;
} ulna_scale_run;

static inline ulna_scale_run ulna_scale_run_at(const ulna_tensor *tensor, size_t index) {
    const ulna_quantization *quantization = &tensor->quantization;
    if (quantization->count <= 1) {
        return (ulna_scale_run){0, 0, SIZE_MAX};
    }
    const size_t inner = (size_t)ulna_stride(&tensor->shape, quantization->axis);
    const size_t length = (size_t)tensor->shape.dims[quantization->axis];
    const size_t position = index / inner % length;
    if (!quantization->block_size) {
        return inner == 1 ? (ulna_scale_run){position, 1, length - position}
                          : (ulna_scale_run){position, 0, inner - (index % inner)};
    }
    const size_t block_size = (size_t)quantization->block_size;
    const size_t block =
        (index / inner / length * ulna_divide_up(length, block_size)) + (position / block_size);
    if (inner > 1) {
        return (ulna_scale_run){(block * inner) + (index % inner), 1, inner - (index % inner)};
    }
    return (ulna_scale_run){block, 0,
                            ulna_min_size(block_size - (position % block_size), length - position)};
}

// Quantising:    steps = real / scale.
// Dequantising:  real = (float)(stored - zero point) * scale.
// Any layer with no formula below, requantising included, is those two around its float32 kernel.

// Convolutions and matrix products: steps = (float)(bias + sum of (x - zx) * (w - zw)) * factor.
// Mul:                              steps = (float)((a - za) * (b - zb)) * factor.
static inline float ulna_product_factor(float scale_a, float scale_b, float output_scale) {
    return (float)((double)scale_a * scale_b / output_scale);
}

// A bias in the units of that sum. One with a scale of its own is rescaled, if that differs from
// the sum's by more than the error of storing it as a float32.
static inline int64_t ulna_bias_in_sum_units(const ulna_tensor *bias, size_t channel, float scale_x,
                                             float scale_w) {
    const ulna_quantization *own = &bias->quantization;
    const size_t which =
        own->count && own->block_size ? channel / (size_t)own->block_size : channel;
    const int64_t stored =
        ulna_int_add(ulna_parameter_at(bias, channel), -(int64_t)ulna_zero_point_at(own, which));
    const double ratio = ulna_scale_at(own, which) / ((double)scale_x * scale_w);
    if (ratio == 0 || fabs(ratio - 1) < 1e-6) {
        return stored;
    }
    return (int64_t)fmin(fmax(rint((double)stored * ratio), -0x1p62), 0x1p62);
}

// Add and Sub: steps = (float)(a - za) * factor_a +/- (float)(b - zb) * factor_b, each with
// count 1. Sums (count 1) and averages: steps = (float)(sum of (x - zx)) * factor. Linear resize:
// the float32 kernel over (float)(x - zx), times the factor with count 1.
static inline float ulna_sum_factor(float input_scale, float output_scale, int64_t count) {
    return (float)((double)input_scale / ((double)output_scale * (double)count));
}

// 8-bit softmax, for beta >= 0: each element has the weight table[row's maximum - stored], and
// steps = (float)weight * ulna_softmax_factor(sum of the row's weights).
static inline void ulna_softmax_table(float input_scale, float beta, uint32_t table[256]) {
    for (int distance = 0; distance < 256; distance++) {
        table[distance] = (uint32_t)rint(0x1p23 * exp(-(double)beta * input_scale * distance));
    }
}

// 16-bit softmax is the same, with a weight that is the product of two entries. The sum is that of
// the weights' whole parts.
typedef struct ulna_word_softmax_tables {
    float coarse[256], fine[256]; // by the distance's high and low byte
} ulna_word_softmax_tables;

static inline void ulna_fill_word_softmax_tables(float input_scale, float beta,
                                                 ulna_word_softmax_tables *tables) {
    for (int i = 0; i < 256; i++) {
        tables->coarse[i] = (float)(0x1p33 * exp(-(double)beta * input_scale * 256 * i));
        tables->fine[i] = (float)exp(-(double)beta * input_scale * i);
    }
}

static inline float ulna_word_softmax_weight(const ulna_word_softmax_tables *tables,
                                             uint32_t distance) {
    return tables->coarse[distance >> 8] * tables->fine[distance & 255];
}

// Only the tables of a damaged file give a weight that is out of range.
static inline uint64_t ulna_whole_softmax_weight(float weight) {
    return fabsf(weight) <= 0x1p33F ? (uint64_t)(int64_t)weight : 0;
}

static inline float ulna_softmax_factor(uint64_t sum, float output_scale) {
    return 1.0F / ((float)sum * output_scale);
}

#endif
