// Float32 LayerNorm, RMSNorm and L2 normalisation over the last axes, a row for each task.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/normalizing.h>

// Whether a scale or bias has one value for each element of a row.
static bool spans_row(const ulna_tensor *operand, const ulna_shape *shape, int32_t axis_count) {
    if (!operand) {
        return true;
    }
    const ulna_shape *own = &operand->shape;
    bool spans = own->rank >= axis_count;
    for (int32_t back = 1; spans && back <= own->rank; back++) {
        const int64_t dim = own->dims[own->rank - back];
        spans = back > axis_count ? dim == 1
                                  : dim > 1 || (dim == 1 && shape->dims[shape->rank - back] == 1);
    }
    return spans;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_normalize_desc *desc = layer->desc;
    const ulna_shape seen = cpu_shape_at_any_rank(layer->inputs[0]);
    const ulna_shape *shape = &seen;
    if (!cpu_is_float32(layer, 3) || desc->norm == ULNA_NORM_L1) {
        return ULNA_UNSUPPORTED;
    }
    bool is_last = true;
    for (int32_t i = 0; is_last && i < desc->axes.count; i++) {
        const int32_t axis = desc->axes.values[i];
        is_last = (axis < 0 || layer->inputs[0]->shape.rank >= 0) &&
                  ulna_axis_index(shape, axis) >= shape->rank - desc->axes.count;
    }
    if (!is_last || !spans_row(layer->inputs[1], shape, desc->axes.count) ||
        !spans_row(layer->inputs[2], shape, desc->axes.count)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the axes are not the last, or the scale or bias has another shape");
    }
    return ULNA_OK;
}

static cpu_lines rows_of(const ulna_layer *layer) {
    const ulna_normalize_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return cpu_lines_over(shape, shape->rank - desc->axes.count, shape->rank);
}

static ulna_status plan(cpu_plan *plan) {
    const cpu_lines rows = rows_of(plan->step->layer);
    plan->phases[0] = (cpu_phase){rows.outer, rows.outer * (80 + (rows.length / 2))};
    plan->step->in_place_inputs = 1;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const ulna_normalize_desc *desc = layer->desc;
    const size_t count = rows_of(layer).length;
    const bool is_l2 = desc->norm == ULNA_NORM_L2;
    cpu_norm_row row = {.count = count,
                        .scale = layer->inputs[1] ? layer->inputs[1]->data : NULL,
                        .bias = layer->inputs[2] ? layer->inputs[2]->data : NULL,
                        .centred = desc->norm == ULNA_NORM_MEAN_VARIANCE,
                        .variance_scale = is_l2 ? 1 : 1 / (float)count,
                        .epsilon = is_l2 ? 0 : desc->epsilon,
                        .least_divisor = is_l2 ? desc->epsilon : 0};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        row.x = (const float *)layer->inputs[0]->data + (task * count);
        row.y = (float *)layer->outputs[0]->data + (task * count);
        tasks->model->kernels.normalize(&row);
    }
}

const cpu_implementation ulna_cpu_normalize = {
    .name = "normalize",
    .ops = {ULNA_OP_NORMALIZE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
