#include "ops/recurrent/gate.h"

#include "ops/elements.h"
#include "semantics/dynamic.h"
#include "semantics/unary.h"

enum { LANES = 16 }; // independent partial sums, which a compiler may keep in vectors

float ulna_dot(const float *a, const float *b, size_t count) {
    float lanes[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 16
        for (size_t lane = 0; lane < LANES; lane++) {
            lanes[lane] += a[i + lane] * b[i + lane];
        }
    }
    float sum = 0;
    for (; i < count; i++) {
        sum += a[i] * b[i];
    }
    for (size_t lane = 0; lane < LANES / 4; lane++) {
        sum += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12]);
    }
    return sum;
}

void ulna_start_sums(float *sums, const ulna_tensor *bias, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sums[i] = bias ? ((const float *)bias->data)[i] : 0;
    }
}

static ulna_quantization quantization_for(const float *vector, size_t length) {
    float min = 0;
    float max = 0;
    for (size_t i = 0; i < length; i++) {
        min = vector[i] < min ? vector[i] : min;
        max = vector[i] > max ? vector[i] : max;
    }
    return ulna_dynamic_quantization(min, max);
}

static void add_quantized_product(float *sums, const ulna_tensor *matrix, const float *vector) {
    const size_t length = ulna_row_length(matrix);
    const ulna_quantization encoding = quantization_for(vector, length);
    for (size_t first = 0; first < length; first += ULNA_CHUNK) {
        const size_t count = ulna_min_size(ULNA_CHUNK, length - first);
        float rounded[ULNA_CHUNK];
        for (size_t i = 0; i < count; i++) {
            const int64_t stored =
                ulna_round_to_stored(vector[first + i] / encoding.scale, encoding.zero_point,
                                     ulna_type_range(ULNA_UINT8));
            rounded[i] = (float)(stored - encoding.zero_point) * encoding.scale;
        }
        for (size_t row = 0; row < (size_t)matrix->shape.dims[0]; row++) {
            sums[row] += ulna_dot(ulna_float_row(matrix, row) + first, rounded, count);
        }
    }
}

void ulna_add_product(float *sums, const ulna_tensor *matrix, const float *vector, bool quantizes) {
    if (quantizes) {
        add_quantized_product(sums, matrix, vector);
        return;
    }
    const size_t length = ulna_row_length(matrix);
    for (size_t row = 0; length && row < (size_t)matrix->shape.dims[0]; row++) {
        sums[row] += ulna_dot(ulna_float_row(matrix, row), vector, length);
    }
}

void ulna_gate_sums(float *sums, ulna_gate gate, const float *x, const float *hidden,
                    bool quantizes) {
    ulna_start_sums(sums, gate.bias, (size_t)gate.input_weights->shape.dims[0]);
    ulna_add_product(sums, gate.input_weights, x, quantizes);
    ulna_add_product(sums, gate.recurrent_weights, hidden, quantizes);
}

void ulna_clip_row(float *values, size_t count, float clip) {
    for (size_t i = 0; clip > 0 && i < count; i++) {
        const float above = values[i] < -clip ? -clip : values[i];
        values[i] = above > clip ? clip : above;
    }
}

void ulna_activate_row(float *values, size_t count, float clip, const ulna_unary_desc *activation) {
    ulna_clip_row(values, count, clip);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)ulna_unary_value(activation, values[i]);
    }
}
