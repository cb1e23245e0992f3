// Plans what is done to the planes, before the Resize and after it.
#include "backends/cpu/ops/preprocess/preprocess.h"

#include <ulna/ops.h>

enum { MOST_OPS_OF_LAYER = 4 };

static cpu_pixel_op *add_op(cpu_pixel_ops *ops, cpu_pixel_work work, size_t channels) {
    ops->items[ops->count] = (cpu_pixel_op){work, channels};
    return &ops->items[ops->count++];
}

// `stride` is 1 for a value for each channel.
static cpu_pixel_op *add_binary(cpu_pixel_ops *ops, size_t channels, ulna_binary_function function,
                                const float *values, size_t stride) {
    cpu_pixel_op *op = add_op(ops, CPU_PIXELS_BINARY, channels);
    op->binary.function = function;
    for (size_t i = 0; i < channels; i++) {
        op->binary.values[i] = values[i * stride];
    }
    return op;
}

static void add_unary(cpu_pixel_ops *ops, size_t channels, const ulna_unary_desc *desc) {
    cpu_pixel_op *mix = cpu_last_op_if(ops, CPU_PIXELS_MIX);
    if (mix && mix->mixing.low == -INFINITY && mix->mixing.high == INFINITY &&
        desc->function == ULNA_CLAMP && desc->alpha <= desc->beta) {
        mix->mixing.low = desc->alpha;
        mix->mixing.high = desc->beta;
    } else {
        add_op(ops, CPU_PIXELS_UNARY, channels)->unary = desc;
    }
}

static void add_mix(cpu_pixel_ops *ops, size_t inputs, const ulna_layer *layer,
                    const cpu_pixel_constants *constants) {
    const bool is_transposed = ((const ulna_matmul_desc *)layer->desc)->transpose_b;
    const size_t outputs = ulna_row_length(layer->outputs[0]);
    cpu_mixing *mixing = &add_op(ops, CPU_PIXELS_MIX, inputs)->mixing;
    *mixing = (cpu_mixing){.outputs = outputs, .low = -INFINITY, .high = INFINITY};
    for (size_t output = 0; output < outputs; output++) {
        mixing->biases[output] = constants->biases[output];
        for (size_t input = 0; input < inputs; input++) {
            mixing->weights[output][input] =
                constants->values[is_transposed ? (output * inputs) + input
                                                : (input * outputs) + output];
        }
    }
}

static void add_conversion(cpu_pixel_ops *ops, size_t channels, const ulna_layer *layer) {
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    if (layer->op == ULNA_OP_CONVERT && ulna_is_quantized(x)) {
        add_binary(ops, channels, ULNA_SUB, &(float){(float)cpu_zero_point(x)}, 0);
        add_binary(ops, channels, ULNA_MUL, &(float){cpu_scale(x)}, 0);
    }
    if (cpu_is_8_bits(y)) {
        add_op(ops, ulna_is_quantized(y) ? CPU_PIXELS_QUANTIZE : CPU_PIXELS_ROUND, channels)
            ->rounding = (cpu_rounding_job){ulna_is_quantized(y) ? cpu_scale(y) : 1,
                                            layer->op == ULNA_OP_CAST, cpu_rounding_of(y)};
        add_op(ops, CPU_PIXELS_WIDEN, channels)->rounding =
            (cpu_rounding_job){.encoding = cpu_stored_numbers(y)};
    }
}

static void add_reordering(cpu_pixel_ops *ops, const ulna_layer *layer, const float *indexes,
                           int32_t axis) {
    const size_t channels = (size_t)layer->outputs[0]->shape.dims[axis];
    cpu_pixel_op *op = add_op(ops, CPU_PIXELS_REORDER, channels);
    bool changes = false;
    for (size_t i = 0; i < channels; i++) {
        int64_t at[ULNA_MAX_RANK] = {0};
        at[axis] = (int64_t)i;
        ulna_cpu_trace_back(layer, indexes, at);
        op->order[i] = (size_t)at[axis];
        changes |= op->order[i] != i;
    }
    ops->count -= !changes;
}

// `axes` are those of the layer's input.
static void add_layer(cpu_pixel_ops *ops, const cpu_preprocess_body *body, size_t position,
                      const cpu_picture_axes *axes) {
    const ulna_layer *layer = body->graph->layers[position];
    const cpu_pixel_constants *constants = &body->constants[position];
    const ulna_tensor *x = cpu_picture_input(layer);
    const size_t channels = (size_t)cpu_size_along(x, axes, CPU_CHANNEL);
    const bool is_first = x != layer->inputs[0];
    switch (layer->op) {
    case ULNA_OP_UNARY:
        add_unary(ops, channels, layer->desc);
        break;
    case ULNA_OP_BINARY:
        add_binary(ops, channels, ((const ulna_binary_desc *)layer->desc)->function,
                   constants->values, ulna_tensor_count(layer->inputs[is_first ? 0 : 1]) > 1)
            ->binary.is_first = is_first;
        break;
    case ULNA_OP_MATMUL:
        add_mix(ops, channels, layer, constants);
        break;
    case ULNA_OP_CAST:
    case ULNA_OP_CONVERT:
        add_conversion(ops, channels, layer);
        break;
    case ULNA_OP_PAD:
        add_op(ops, CPU_PIXELS_PAD, channels)->fill = constants->values[0];
        break;
    case ULNA_OP_SLICE:
    case ULNA_OP_REVERSE:
    case ULNA_OP_GATHER:
        if (axes->of[CPU_CHANNEL] != CPU_NO_AXIS) {
            add_reordering(ops, layer, constants->values, axes->of[CPU_CHANNEL]);
        }
        break;
    default:
        break;
    }
}

// Of the layers between the bytes and `y`.
static void add_earlier(cpu_preprocessing *self, const cpu_preprocess_body *body,
                        const ulna_tensor *y, cpu_picture_axes axes) {
    if (y->type != ULNA_FLOAT32) {
        self->source_channels = (size_t)cpu_size_along(y, &axes, CPU_CHANNEL);
        return;
    }
    const size_t position = ulna_cpu_position_of(body, y);
    ulna_cpu_axes_before(body->graph->layers[position], &axes);
    add_earlier(self, body, cpu_picture_input(body->graph->layers[position]), axes);
    add_layer(&self->before, body, position, &axes);
}

ulna_status ulna_cpu_plan_pixel_ops(const cpu_plan *plan, const cpu_preprocess_body *body,
                                    cpu_preprocessing *self) {
    const ulna_subgraph *graph = body->graph;
    const ulna_layer *resize = graph->layers[body->resize];
    self->before.items =
        cpu_reserve_list(plan, MOST_OPS_OF_LAYER * graph->layer_count, sizeof(cpu_pixel_op));
    ULNA_NEED_MEMORY(self->before.items, plan->error);
    if (self->height) {
        add_earlier(self, body, resize->inputs[0], body->axes);
    }
    self->sampled_channels = (size_t)cpu_size_along(resize->outputs[0], &body->axes, CPU_CHANNEL);
    self->blending.rounds = resize->outputs[0]->type == ULNA_UINT8;
    self->after.items = self->before.items + self->before.count;
    cpu_picture_axes axes = body->axes;
    for (size_t i = body->resize + 1; i < graph->layer_count; i++) {
        if (graph->layers[i]->op == ULNA_OP_PAD) {
            self->first_border_op = self->after.count;
        }
        add_layer(&self->after, body, i, &axes);
        ulna_cpu_axes_after(graph->layers[i], &axes);
    }
    return ULNA_OK;
}
