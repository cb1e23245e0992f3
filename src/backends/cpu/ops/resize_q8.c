// 8-bit bilinear resizing. Each input row is blended across once, into one of two rows of floats,
// between which the output's rows are blended.
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <string.h>
#include <ulna/ops/sampling.h>

enum { ROW_SLACK = 64 }; // floats

typedef struct resize_step {
    size_t row_floats;  // of each of the two, with its slack
    cpu_blend blends[]; // for each output column, then for each output row; offsets in bytes
} resize_step;

// Channels must be known to stay as they are, so any entry for them must be a constant.
static bool keeps_axis(const ulna_layer *layer, int32_t axis) {
    const ulna_resize_desc *desc = layer->desc;
    const ulna_tensor *sizes = ulna_optional_input(layer, 1);
    const ulna_tensor *scales = ulna_optional_input(layer, 2);
    for (int32_t i = 0; i < (desc->axes.count ? desc->axes.count : 4); i++) {
        if ((desc->axes.count ? desc->axes.values[i] + 4 : i) % 4 != axis) {
            continue;
        }
        return scales
                   ? scales->is_constant && ((const float *)scales->data)[i] == 1
                   : sizes->is_constant && desc->aspect == ULNA_ASPECT_STRETCH &&
                         ulna_parameter_at(sizes, (size_t)i) == layer->inputs[0]->shape.dims[axis];
    }
    return true;
}

static float factor_of(const ulna_layer *layer) {
    return ulna_sum_factor(cpu_scale(layer->inputs[0]), cpu_scale(layer->outputs[0]), 1);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_resize_desc *desc = layer->desc;
    if (desc->interpolation != ULNA_SAMPLE_LINEAR || !cpu_is_quantized_bytes(layer->inputs[0]) ||
        !cpu_is_quantized_bytes(layer->outputs[0])) {
        return ULNA_UNSUPPORTED;
    }
    if (layer->inputs[0]->shape.rank != 4 || !keeps_axis(layer, 0) || !keeps_axis(layer, 3) ||
        desc->antialias || desc->exclude_outside || desc->coordinates >= ULNA_SHIFTED_CORNERS ||
        !cpu_can_round(256 * fabsf(factor_of(layer)))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the 8-bit kernel is for plain bilinear resizing of images");
    }
    return ULNA_OK;
}

static cpu_blend *list_blends(const ulna_layer *layer, int32_t index, size_t stride,
                              cpu_blend *blends) {
    const ulna_resize_axis axis =
        ulna_resize_axis_of(layer->desc, layer->inputs, &layer->outputs[0]->shape, index);
    for (int64_t i = 0; i < axis.out; i++) {
        const ulna_resize_pair pair = ulna_resize_linear(layer->desc, &axis, i);
        *blends++ =
            (cpu_blend){(size_t)pair.low * stride, (size_t)pair.high * stride, pair.fraction};
    }
    return blends;
}

static ulna_status plan(cpu_plan *plan) {
    const int64_t *sizes = plan->layer->outputs[0]->shape.dims;
    const size_t blends = ulna_size_mul((size_t)(sizes[1] + sizes[2]), sizeof(cpu_blend));
    resize_step *self = ulna_cpu_reserve_state(plan, ulna_size_add(sizeof *self, blends));
    ULNA_NEED_MEMORY(self, plan->error);
    const size_t channels = (size_t)sizes[3];
    cpu_blend *rows = list_blends(plan->layer, 2, channels, self->blends);
    list_blends(plan->layer, 1, (size_t)plan->layer->inputs[0]->shape.dims[2] * channels, rows);
    self->row_floats = ulna_round_up((size_t)sizes[2] * channels, ROW_SLACK) + ROW_SLACK;
    plan->thread_scratch = ulna_size_mul(self->row_floats, 2 * sizeof(float));
    plan->phases[0] =
        (cpu_phase){(size_t)(sizes[0] * sizes[1]), ulna_tensor_count(plan->layer->outputs[0]) / 2};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const resize_step *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t height = (size_t)y->shape.dims[1];
    const size_t width = (size_t)y->shape.dims[2];
    const size_t channels = (size_t)y->shape.dims[3];
    const size_t image_size = ulna_tensor_count(x) / (size_t)x->shape.dims[0];
    float *rows[2] = {tasks->thread_scratch, (float *)tasks->thread_scratch + self->row_floats};
    const uint8_t *held[2] = {NULL, NULL};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_blend *blend = &self->blends[width + (task % height)];
        const uint8_t *image = (const uint8_t *)x->data + (task / height * image_size);
        const uint8_t *wanted[2] = {image + blend->low, image + blend->high};
        const size_t low = held[1] == wanted[0];
        const size_t slots[2] = {low, wanted[1] == wanted[0] ? low : 1 - low};
        for (size_t i = 0; i < 2; i++) {
            if (held[slots[i]] != wanted[i]) {
                held[slots[i]] = wanted[i];
                memset(rows[slots[i]] + (width * channels), 0, ROW_SLACK * sizeof(float));
                kernels->blend_pixels(wanted[i], cpu_rounding_of(x), self->blends, width, channels,
                                      rows[slots[i]]);
            }
        }
        kernels->blend_rows(rows[slots[0]], rows[slots[1]], blend->fraction,
                            factor_of(tasks->layer), cpu_rounding_of(y),
                            (uint8_t *)y->data + (task * width * channels), width * channels);
    }
}

const cpu_implementation ulna_cpu_resize_q8 = {
    .name = "resize_q8",
    .ops = {ULNA_OP_RESIZE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
