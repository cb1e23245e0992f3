// Random quantised layers for the kernel harness.
#ifndef ULNA_TESTS_CPU_QUANTIZED_H
#define ULNA_TESTS_CPU_QUANTIZED_H

#include "backends/cpu/harness.h"

ulna_type draw_byte_type(trial *t);

// An input whose real values span a few units.
const ulna_tensor *draw_quantized_input(trial *t, ulna_type type, const ulna_shape *shape);

// Encodes a layer's output as `type`, with about that many real units over its range.
const ulna_tensor *draw_encoding(trial *t, const ulna_tensor *y, ulna_type type, float range);

// The same, with a range of 12: as int8 or uint8; and as one of those, int16 or float32, exactly.
const ulna_tensor *encode_as_bytes(trial *t, const ulna_tensor *y);
const ulna_tensor *encode_as_any_type(trial *t, const ulna_tensor *y);

// 8-bit weights of about unit norm for each output, with a scale for each or for all. From round to
// round they are narrow bells, wide ones or uniform, with and without a zero point.
const ulna_tensor *draw_quantized_weights(trial *t, const ulna_shape *shape, int32_t output_axis);

// An int32 bias, or NULL.
const ulna_tensor *draw_integer_bias(trial *t, int64_t count, int32_t largest);

// Strides, dilations and padding, such that at least `taps * 2` inputs give an output.
ulna_window draw_sliding_window(trial *t, int spatial_rank);

#endif
