// Recognises the layers that a convolution can apply to its own input, and applies them.
#include "backends/cpu/fusion/prologue.h"

#include <math.h>
#include <ulna/ops/elementwise.h>
#include <ulna/ops/matrix.h>
#include <ulna/ops/moving.h>

#define MOST_PLANES 4 // with more, a transpose by squares is as fast

cpu_prologue ulna_cpu_empty_prologue(const ulna_layer *head, unsigned fusion) {
    const ulna_tensor *x = head->inputs[0];
    const bool can = (fusion & CPU_FUSES_PROLOGUE) && head->op == ULNA_OP_CONV &&
                     ((const ulna_conv_desc *)head->desc)->groups == 1 && x->type == ULNA_FLOAT32 &&
                     x->shape.rank == 4 && x->shape.dims[3] > 0;
    return (cpu_prologue){.reach = can ? CPU_TOOK_NOTHING : CPU_TAKES_NO_MORE,
                          .parts = head->inputs,
                          .part_count = 1,
                          .channels = can ? (size_t)x->shape.dims[3] : 0,
                          .low = -INFINITY,
                          .high = INFINITY};
}

static bool take_clamp(cpu_prologue *prologue, const ulna_unary_desc *desc) {
    prologue->reach = CPU_TOOK_CLAMP;
    prologue->low = desc->function == ULNA_RELU ? 0 : desc->alpha;
    prologue->high = desc->function == ULNA_RELU ? INFINITY : desc->beta;
    return (desc->function == ULNA_RELU || desc->function == ULNA_CLAMP) && !isnan(prologue->low) &&
           !isnan(prologue->high);
}

static bool is_for_each_channel(const cpu_prologue *prologue, const ulna_tensor *tensor) {
    const ulna_shape *shape = &tensor->shape;
    if (tensor->type != ULNA_FLOAT32 || shape->rank < 1 ||
        shape->dims[shape->rank - 1] != (int64_t)prologue->channels) {
        return false;
    }
    return tensor->is_constant ? ulna_tensor_count(tensor) == prologue->channels
                               : shape->rank == 4 && shape->dims[1] == 1 && shape->dims[2] == 1;
}

static bool take_binary(cpu_prologue *prologue, const ulna_layer *layer) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const size_t side = is_for_each_channel(prologue, layer->inputs[1]) ? 1 : 0;
    const ulna_tensor *other = layer->inputs[side];
    prologue->parts = &layer->inputs[1 - side];
    if (function == ULNA_MUL) {
        prologue->reach = CPU_TOOK_SCALE;
        prologue->scales = other;
    } else {
        prologue->reach = CPU_TOOK_OFFSET;
        prologue->offsets = other;
    }
    return (function == ULNA_MUL || (function == ULNA_ADD && other->is_constant)) &&
           is_for_each_channel(prologue, other) &&
           ulna_last_dim(prologue->parts[0]) == (int64_t)prologue->channels;
}

// A concatenation by itself costs less as a view.
static bool take_concat(cpu_prologue *prologue, const ulna_layer *layer) {
    const int32_t axis = ((const ulna_axis_desc *)layer->desc)->axis;
    prologue->part_count = layer->input_count;
    prologue->reach = CPU_TAKES_NO_MORE;
    return prologue->layer_count > 0 && (axis == 3 || axis == -1);
}

static bool take_planes(cpu_prologue *prologue, const ulna_layer *layer) {
    const ulna_tensor *order = layer->inputs[1];
    prologue->is_planar = true;
    prologue->reach = CPU_TAKES_NO_MORE;
    return prologue->layer_count == 0 && prologue->channels <= MOST_PLANES && order &&
           order->is_constant && ulna_parameter_at(order, 0) == 0 &&
           ulna_parameter_at(order, 1) == 2 && ulna_parameter_at(order, 2) == 3;
}

static bool take(cpu_prologue *prologue, const ulna_layer *layer) {
    prologue->parts = layer->inputs;
    switch (layer->op) {
    case ULNA_OP_UNARY:
        return take_clamp(prologue, layer->desc);
    case ULNA_OP_BINARY:
        return take_binary(prologue, layer);
    case ULNA_OP_CONCAT:
        return take_concat(prologue, layer);
    case ULNA_OP_TRANSPOSE:
        return take_planes(prologue, layer);
    default:
        return false;
    }
}

bool ulna_cpu_extend_prologue(cpu_prologue *prologue, const ulna_layer *earlier) {
    cpu_prologue longer = *prologue;
    if (prologue->reach == CPU_TAKES_NO_MORE || earlier->output_count != 1 ||
        earlier->outputs[0] != prologue->parts[0] || !take(&longer, earlier) ||
        longer.reach <= prologue->reach) {
        return false;
    }
    for (size_t i = 0; i < longer.part_count; i++) {
        const ulna_tensor *part = longer.parts[i];
        if (part->type != ULNA_FLOAT32 || part->is_constant || part->shape.rank != 4) {
            return false;
        }
    }
    longer.layers[longer.layer_count++] = earlier;
    *prologue = longer;
    return true;
}

size_t ulna_cpu_prologue_size(const cpu_prologue *prologue) {
    const bool has_map = prologue->layer_count && !prologue->is_planar;
    return has_map ? ulna_round_up(2 * prologue->channels * sizeof(float), ULNA_CACHE_LINE) : 0;
}

void ulna_cpu_pack_prologue(const cpu_prologue *prologue, float *to) {
    const bool has_scales = prologue->scales && prologue->scales->is_constant;
    for (size_t i = 0; ulna_cpu_prologue_size(prologue) && i < prologue->channels; i++) {
        to[i] = has_scales ? ((const float *)prologue->scales->data)[i] : 1;
        to[prologue->channels + i] =
            prologue->offsets ? ((const float *)prologue->offsets->data)[i] : 0;
    }
}

// A batch of one may be broadcast.
static const float *pixel_of(const ulna_tensor *tensor, size_t image, size_t pixel) {
    const int64_t *dims = tensor->shape.dims;
    const size_t first = dims[0] == 1 ? 0 : image * (size_t)(dims[1] * dims[2]);
    return (const float *)tensor->data + ((first + pixel) * (size_t)dims[3]);
}

static void interleave_planes(const cpu_model *model, const ulna_tensor *planes, cpu_pixels pixels,
                              float *to) {
    const size_t channels = (size_t)planes->shape.dims[1];
    const size_t area = (size_t)(planes->shape.dims[2] * planes->shape.dims[3]);
    const float *from =
        (const float *)planes->data + (pixels.image * channels * area) + pixels.first;
    model->kernels.copy(&(cpu_copy){.to = (char *)to,
                                    .from = (const char *)from,
                                    .to_strides = {(ptrdiff_t)channels, 1},
                                    .from_strides = {1, (ptrdiff_t)area},
                                    .rows = pixels.count,
                                    .columns = channels,
                                    .size = sizeof(float)});
}

void ulna_cpu_run_prologue(const cpu_model *model, const cpu_prologue *prologue, cpu_pixels pixels,
                           float *to) {
    if (prologue->is_planar) {
        interleave_planes(model, prologue->parts[0], pixels, to);
        return;
    }
    cpu_affine affine = {prologue->packed, prologue->packed + prologue->channels, prologue->low,
                         prologue->high};
    if (prologue->scales && !prologue->scales->is_constant) {
        affine.scales = pixel_of(prologue->scales, pixels.image, 0);
    }
    cpu_block block = {to, pixels.count, .stride = prologue->channels};
    for (size_t i = 0; i < prologue->part_count; i++) {
        block.columns = (size_t)prologue->parts[i]->shape.dims[3];
        if (block.columns) {
            model->kernels.affine(&block, pixel_of(prologue->parts[i], pixels.image, pixels.first),
                                  &affine);
        }
        block.data = (float *)block.data + block.columns;
        affine.scales += block.columns;
        affine.offsets += block.columns;
    }
}
