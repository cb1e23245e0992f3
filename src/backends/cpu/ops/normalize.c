// Float32 norms. Those over the last axes take a row for each task, and moments.c has the others.
#include "backends/cpu/ops/moments.h"
#include "backends/cpu/ops/planes.h"
#include "backends/cpu/registry.h"

// ---- Rows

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
    (void)reason;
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
    return cpu_supports_if(is_last && spans_row(layer->inputs[1], shape, desc->axes.count) &&
                           spans_row(layer->inputs[2], shape, desc->axes.count));
}

static bool has_short_rows(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const ulna_shape *shape = &layer->inputs[0]->typical_shape;
    const int32_t first = shape->rank - ((const ulna_normalize_desc *)layer->desc)->axes.count;
    return !ulna_shape_is_known(shape) ||
           ulna_count_between(shape, first, shape->rank) <= CPU_LONGEST_NORM_ROW;
}

static cpu_lines rows_of(const ulna_layer *layer) {
    const ulna_normalize_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return cpu_lines_over(shape, shape->rank - desc->axes.count, shape->rank);
}

static ulna_status plan(cpu_plan *plan) {
    const cpu_lines rows = rows_of(plan->layer);
    plan->phases[0] = (cpu_phase){rows.outer, rows.outer * (80 + (rows.length / 2))};
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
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
    .is_preferred = has_short_rows,
    .plan = plan,
    .run = run,
};

// ---- An instance norm between two transposes, whose rows are the planes
//
//     packed: the channels' scales   their biases

static ulna_status supports_planes(const cpu_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(ulna_cpu_norm_of_planes(layer));
}

static size_t planes_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    return 2 * ulna_row_length(ulna_cpu_norm_of_planes(layer)->inputs[0]) * sizeof(float);
}

static ulna_status prepare_planes(cpu_preparation *job) {
    const ulna_layer *norm = ulna_cpu_norm_of_planes(job->layer);
    const size_t channels = ulna_row_length(norm->inputs[0]);
    float *scales = job->packed;
    for (size_t i = 0; i < channels; i++) {
        scales[i] = 1;
    }
    ULNA_TRY(ulna_cpu_widen(job, norm->inputs[1], scales));
    return ulna_cpu_widen(job, norm->inputs[2], scales + channels);
}

static cpu_lines planes_of(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return cpu_lines_over(shape, 2, shape->rank);
}

static ulna_status plan_planes(cpu_plan *plan) {
    const cpu_lines planes = planes_of(plan->layer);
    float *epsilon = ulna_cpu_reserve_state(plan, sizeof *epsilon);
    ULNA_NEED_MEMORY(epsilon, plan->error);
    *epsilon = ((const ulna_group_norm_desc *)ulna_cpu_norm_of_planes(plan->layer)->desc)->epsilon;
    plan->phases[0] = (cpu_phase){planes.outer, planes.outer * (80 + planes.length)};
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

static void run_planes(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const size_t channels = (size_t)layer->inputs[0]->shape.dims[1];
    const size_t count = planes_of(layer).length;
    const float *scales = tasks->packed;
    cpu_norm_row row = {.count = count,
                        .centred = true,
                        .variance_scale = 1 / (float)count,
                        .epsilon = *(const float *)tasks->state};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t channel = task % channels;
        const ulna_unary_desc affine = {ULNA_LINEAR, scales[channel], scales[channels + channel]};
        row.x = (const float *)layer->inputs[0]->data + (task * count);
        row.y = (float *)layer->outputs[0]->data + (task * count);
        tasks->model->kernels.normalize(&row);
        tasks->model->kernels.unary(&affine, row.y, row.y, count);
    }
}

const cpu_implementation ulna_cpu_instance_norm_planes = {
    .name = "instance_norm_planes",
    .supports = supports_planes,
    .packed_size = planes_size,
    .prepare = prepare_planes,
    .plan = plan_planes,
    .run = run_planes,
};

// ---- Any axes

static ulna_status supports_any(const cpu_model *model, const ulna_layer *layer,
                                ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_is_float32(layer, 3));
}

// The lines go along the longest run of adjacent axes.
static ulna_status plan_any(cpu_plan *plan) {
    const ulna_normalize_desc *desc = plan->layer->desc;
    const ulna_shape *shape = &plan->layer->inputs[0]->shape;
    cpu_normalization how = {desc->norm, desc->epsilon, .lines = *shape};
    for (int32_t i = 0; i < desc->axes.count; i++) {
        how.joined_axes |= 1U << ulna_axis_index(shape, desc->axes.values[i]);
    }
    for (int32_t first = 0, end = 0; first < shape->rank; first = ++end) {
        while (end < shape->rank && (how.joined_axes >> end & 1 || shape->dims[end] == 1)) {
            end++;
        }
        if (ulna_count_between(shape, first, end) > ulna_count_between(shape, how.first, how.end)) {
            how.first = first;
            how.end = end;
        }
    }
    for (int32_t axis = how.first; axis < how.end; axis++) {
        how.lines.dims[axis] = 1;
    }
    return ulna_cpu_plan_moments(plan, &how);
}

static ulna_status plan_groups(cpu_plan *plan) {
    const ulna_group_norm_desc *desc = plan->layer->desc;
    const ulna_shape *shape = &plan->layer->inputs[0]->shape;
    const int64_t channels = shape->dims[shape->rank - 1];
    const int64_t groups = desc->groups ? desc->groups : channels;
    const cpu_normalization how = {.norm = ULNA_NORM_MEAN_VARIANCE,
                                   .epsilon = desc->epsilon,
                                   .first = 1,
                                   .end = shape->rank - 1,
                                   .lines = ULNA_SHAPE(shape->dims[0], groups, channels / groups),
                                   .joined_axes = 1U << 2};
    return ulna_cpu_plan_moments(plan, &how);
}

const cpu_implementation ulna_cpu_normalize_any = {
    .name = "normalize_any",
    .ops = {ULNA_OP_NORMALIZE},
    .supports = supports_any,
    .plan = plan_any,
    .run = ulna_cpu_run_moments,
};
const cpu_implementation ulna_cpu_group_norm = {
    .name = "group_norm",
    .ops = {ULNA_OP_GROUP_NORM},
    .supports = supports_any,
    .plan = plan_groups,
    .run = ulna_cpu_run_moments,
};
