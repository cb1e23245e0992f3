// Recognises the layers that a convolution can apply to its own input, and applies them.
#include "backends/cpu/matrix/source.h"

#include <math.h>
#include <ulna/ops/elementwise.h>
#include <ulna/ops/moving.h>

#define MOST_PLANES 4 // with more, a transpose by squares is as fast

enum { NOTHING, CLAMP, OFFSET, SCALE, WHOLE };

cpu_source ulna_cpu_begin_source(const ulna_layer *head) {
    const ulna_shape *shape = &head->inputs[0]->shape;
    const bool can = head->op == ULNA_OP_CONV && shape->rank == 4 && shape->dims[3] > 0;
    return (cpu_source){.parts = head->inputs,
                        .part_count = 1,
                        .channels = can ? (size_t)shape->dims[3] : 0,
                        .low = -INFINITY,
                        .high = INFINITY,
                        .stage = can ? NOTHING : WHOLE};
}

static bool take_clamp(cpu_source *source, const ulna_unary_desc *desc) {
    source->stage = CLAMP;
    source->low = desc->function == ULNA_RELU ? 0 : desc->alpha;
    source->high = desc->function == ULNA_RELU ? INFINITY : desc->beta;
    return (desc->function == ULNA_RELU || desc->function == ULNA_CLAMP) && !isnan(source->low) &&
           !isnan(source->high);
}

static bool is_for_each_channel(const cpu_source *source, const ulna_tensor *tensor) {
    const ulna_shape *shape = &tensor->shape;
    if (tensor->type != ULNA_FLOAT32 || shape->rank < 1 ||
        shape->dims[shape->rank - 1] != (int64_t)source->channels) {
        return false;
    }
    return tensor->is_constant ? ulna_tensor_count(tensor) == source->channels
                               : shape->rank == 4 && shape->dims[1] == 1 && shape->dims[2] == 1;
}

static bool take_binary(cpu_source *source, const ulna_layer *layer) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const bool is_second = is_for_each_channel(source, layer->inputs[1]);
    const ulna_tensor *other = layer->inputs[is_second];
    source->parts = &layer->inputs[!is_second];
    source->stage = function == ULNA_MUL ? SCALE : OFFSET;
    *(function == ULNA_MUL ? &source->scales : &source->offsets) = other;
    return (function == ULNA_MUL || (function == ULNA_ADD && other->is_constant)) &&
           is_for_each_channel(source, other) &&
           source->parts[0]->shape.dims[3] == (int64_t)source->channels;
}

// A concatenation by itself costs less as a view.
static bool take_concat(cpu_source *source, const ulna_layer *layer) {
    const int32_t axis = ((const ulna_axis_desc *)layer->desc)->axis;
    source->part_count = layer->input_count;
    source->stage = WHOLE;
    return source->layer_count > 0 && (axis == 3 || axis == -1);
}

static bool take_planes(cpu_source *source, const ulna_layer *layer) {
    const ulna_tensor *order = layer->inputs[1];
    source->is_planar = true;
    source->stage = WHOLE;
    return source->layer_count == 0 && source->channels <= MOST_PLANES && order &&
           order->is_constant && ulna_parameter_at(order, 0) == 0 &&
           ulna_parameter_at(order, 1) == 2 && ulna_parameter_at(order, 2) == 3;
}

static bool take(cpu_source *source, const ulna_layer *layer) {
    source->parts = layer->inputs;
    switch (layer->op) {
    case ULNA_OP_UNARY:
        return take_clamp(source, layer->desc);
    case ULNA_OP_BINARY:
        return take_binary(source, layer);
    case ULNA_OP_CONCAT:
        return take_concat(source, layer);
    case ULNA_OP_TRANSPOSE:
        return take_planes(source, layer);
    default:
        return false;
    }
}

bool ulna_cpu_extend_source(cpu_source *source, const ulna_layer *earlier) {
    cpu_source longer = *source;
    if (source->stage == WHOLE || earlier->output_count != 1 ||
        earlier->outputs[0] != source->parts[0] || !take(&longer, earlier) ||
        longer.stage <= source->stage) {
        return false;
    }
    for (size_t i = 0; i < longer.part_count; i++) {
        const ulna_tensor *part = longer.parts[i];
        if (part->type != ULNA_FLOAT32 || part->is_constant || part->shape.rank != 4) {
            return false;
        }
    }
    longer.layers[longer.layer_count++] = earlier;
    *source = longer;
    return true;
}

size_t ulna_cpu_source_floats(const cpu_source *source) {
    return source->layer_count && !source->is_planar ? 2 * source->channels : 0;
}

void ulna_cpu_pack_source(const cpu_source *source, float *to) {
    const bool has_scales = source->scales && source->scales->is_constant;
    for (size_t i = 0; i < ulna_cpu_source_floats(source) / 2; i++) {
        to[i] = has_scales ? ((const float *)source->scales->data)[i] : 1;
        to[source->channels + i] = source->offsets ? ((const float *)source->offsets->data)[i] : 0;
    }
}

// A batch of one may be broadcast.
static const float *pixel_of(const ulna_tensor *tensor, size_t image, size_t pixel) {
    const int64_t *dims = tensor->shape.dims;
    const size_t first = dims[0] == 1 ? 0 : image * (size_t)(dims[1] * dims[2]);
    return (const float *)tensor->data + ((first + pixel) * (size_t)dims[3]);
}

void ulna_cpu_read_source(const cpu_model *model, const cpu_input *input, cpu_pixels pixels,
                          float *to) {
    const cpu_source *source = input->source;
    cpu_affine affine = {input->packed, input->packed + source->channels, source->low,
                         source->high};
    if (source->scales && !source->scales->is_constant) {
        affine.scales = pixel_of(source->scales, pixels.image, 0);
    }
    cpu_block block = {to, pixels.count, .stride = source->channels};
    for (size_t i = 0; i < source->part_count; i++) {
        block.columns = (size_t)source->parts[i]->shape.dims[3];
        if (block.columns) {
            model->kernels.matrix.affine(
                &block, pixel_of(source->parts[i], pixels.image, pixels.first), &affine);
        }
        block.data += block.columns;
        affine.scales += block.columns;
        affine.offsets += block.columns;
    }
}
