// Dynamic quantisation: a Conv or MatMul that rounds its float32 input to 8 bits in each run.
#ifndef ULNA_SEMANTICS_DYNAMIC_H
#define ULNA_SEMANTICS_DYNAMIC_H

#include "semantics/quantized.h"

#include <ulna/layer.h>
#include <ulna/ops/matrix.h>

// What shares one range.
typedef enum ulna_dynamic_scope {
    ULNA_NOT_DYNAMIC,
    ULNA_WHOLE_INPUT, // `quantize_a` and `quantize_x`
    ULNA_EACH_ROW,    // `quantize_rows`, in a product or a pointwise convolution
    ULNA_EACH_IMAGE,  // `quantize_rows`, in any other convolution
    ULNA_EACH_SPAN,   // `quantize_rows`, in a product with weights of 4 bits or scaled by block
} ulna_dynamic_scope;

// Whether a float32 input meets 8-bit weights that have one scale, or one along `output_axis`.
static inline bool ulna_suits_dynamic(const ulna_tensor *const *inputs, int32_t output_axis) {
    const ulna_quantization *scales = &inputs[1]->quantization;
    return inputs[0]->type == ULNA_FLOAT32 && ulna_type_bits(inputs[1]->type) == 8 &&
           ulna_is_quantized(inputs[1]) && !scales->block_size &&
           (scales->count <= 1 || scales->axis == output_axis);
}

// ---- Spans: the pieces of a row, of 16 or 32 values, that each get a scale of their own.
//
//     largest = max(|x|, ULNA_LEAST_SPAN_RANGE)    q = round(x * (127 / largest))
//     x counts as q * (largest / 127)

#define ULNA_SHORT_SPAN 16
#define ULNA_LONG_SPAN 32
#define ULNA_SPAN_STEPS 127.0F
#define ULNA_LEAST_SPAN_RANGE 0x1p-100F // keeps the first quotient finite

// No span lies in two blocks of the weights. A `block_size` of 0 is the whole depth.
static inline size_t ulna_span_length(size_t block_size, size_t depth) {
    return block_size >= depth || block_size % ULNA_LONG_SPAN == 0 ? ULNA_LONG_SPAN
                                                                   : ULNA_SHORT_SPAN;
}

// Whether a float32 input meets weights of 4 or 8 bits in blocks of whole spans, or weights of 4
// bits with at most one scale for each output.
static inline bool ulna_suits_spans(const ulna_tensor *const *inputs, int32_t output_axis,
                                    int32_t depth_axis) {
    const ulna_quantization *scales = &inputs[1]->quantization;
    const size_t bits = ulna_type_bits(inputs[1]->type);
    if (inputs[0]->type != ULNA_FLOAT32 || !ulna_is_quantized(inputs[1])) {
        return false;
    }
    return scales->block_size ? bits <= 8 && scales->axis == depth_axis &&
                                    scales->block_size % ULNA_SHORT_SPAN == 0
                              : bits == 4 && (scales->count <= 1 || scales->axis == output_axis);
}

// ---- The scope of a layer

static inline ulna_dynamic_scope ulna_conv_scope(const ulna_conv_desc *desc,
                                                 const ulna_tensor *const *inputs) {
    if (desc->quantize_x) {
        return ULNA_WHOLE_INPUT;
    }
    if (!desc->quantize_rows || !ulna_suits_dynamic(inputs, 0)) {
        return ULNA_NOT_DYNAMIC;
    }
    bool is_pointwise = desc->groups == 1;
    for (int32_t axis = 0; axis < inputs[1]->shape.rank - 2 && axis < ULNA_MAX_SPATIAL_RANK;
         axis++) {
        is_pointwise = is_pointwise && inputs[1]->shape.dims[1 + axis] == 1 &&
                       desc->window.strides[axis] == 1 && !desc->window.pads_before[axis] &&
                       !desc->window.pads_after[axis];
    }
    return is_pointwise ? ULNA_EACH_ROW : ULNA_EACH_IMAGE;
}

static inline ulna_dynamic_scope ulna_matmul_scope(const ulna_matmul_desc *desc,
                                                   const ulna_tensor *const *inputs) {
    if (desc->quantize_a) {
        return ULNA_WHOLE_INPUT;
    }
    const ulna_shape *shape = &inputs[1]->shape;
    bool suits = desc->quantize_rows && !desc->transpose_a && shape->rank >= 2;
    for (int32_t axis = 0; axis < shape->rank - 2; axis++) {
        suits = suits && shape->dims[axis] == 1;
    }
    const int32_t output_axis = shape->rank - (desc->transpose_b ? 2 : 1);
    const int32_t depth_axis = shape->rank - (desc->transpose_b ? 1 : 2);
    if (suits && ulna_suits_dynamic(inputs, output_axis)) {
        return ULNA_EACH_ROW;
    }
    return suits && ulna_suits_spans(inputs, output_axis, depth_axis) ? ULNA_EACH_SPAN
                                                                      : ULNA_NOT_DYNAMIC;
}

// Of any layer.
static inline ulna_dynamic_scope ulna_dynamic_scope_of(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_CONV) {
        return ulna_conv_scope(layer->desc, layer->inputs);
    }
    return layer->op == ULNA_OP_MATMUL ? ulna_matmul_scope(layer->desc, layer->inputs)
                                       : ULNA_NOT_DYNAMIC;
}

// As uint8, of values in [min, max], widened to hold 0.
static inline ulna_quantization ulna_dynamic_quantization(float min, float max) {
    const float low = min < 0 ? min : 0;
    const float high = max > 0 ? max : 0;
    const float scale = high > low ? (high - low) / 255.0F : 1.0F;
    const int64_t zero_point = ulna_round_to_stored(-low / scale, 0, (ulna_range){0, 255});
    return (ulna_quantization){.scale = scale, .zero_point = (int32_t)zero_point};
}

#endif
