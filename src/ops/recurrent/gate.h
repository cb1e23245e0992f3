// The float32 arithmetic of a gate, on one row of values.
#ifndef ULNA_OPS_RECURRENT_GATE_H
#define ULNA_OPS_RECURRENT_GATE_H

#include "ops/recurrent/sequence.h"

static inline float *ulna_float_row(const ulna_tensor *tensor, size_t row) {
    return (float *)tensor->data + (row * ulna_row_length(tensor));
}

float ulna_dot(const float *a, const float *b, size_t count);

// sums = bias, or zeros if that is NULL.
void ulna_start_sums(float *sums, const ulna_tensor *bias, size_t count);

// sums += matrix * vector. If it `quantizes`, the vector is first rounded to 8 bits by its range.
void ulna_add_product(float *sums, const ulna_tensor *matrix, const float *vector, bool quantizes);

// The sum that a ulna_gate stands for.
void ulna_gate_sums(float *sums, ulna_gate gate, const float *x, const float *hidden,
                    bool quantizes);

// Bounds the values on both sides, unless `clip` is 0.
void ulna_clip_row(float *values, size_t count, float clip);

// Clips, and then applies the activation.
void ulna_activate_row(float *values, size_t count, float clip, const ulna_unary_desc *activation);

#endif
