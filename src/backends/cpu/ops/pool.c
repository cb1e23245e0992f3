// Float32 max and average pooling over one or two axes, a row of the output for each task.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/pooling.h>

typedef struct pool_axis {
    int64_t input, output, taps, stride;
    ulna_pads pads;
} pool_axis;

typedef struct pooling {
    pool_axis y, x;
    size_t channels;
} pooling;

// The inputs that one output meets on one axis, and how many of its taps a mean counts.
typedef struct reach {
    size_t first, count, counted;
} reach;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_pool_desc *desc = layer->desc;
    const int32_t rank = layer->inputs[0]->shape.rank;
    if (!cpu_is_float32(layer, 1) || desc->function > ULNA_POOL_AVERAGE) {
        return ULNA_UNSUPPORTED;
    }
    if (!desc->global && ((rank != 3 && rank != 4) || desc->window.dilations[0] != 1 ||
                          desc->window.dilations[1] != 1)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the window is dilated, or has three axes");
    }
    return ULNA_OK;
}

static pool_axis axis_of(const ulna_layer *layer, int axis) {
    const ulna_pool_desc *desc = layer->desc;
    if (axis < 0) {
        return (pool_axis){1, 1, 1, 1};
    }
    const int64_t input = layer->inputs[0]->shape.dims[axis + 1];
    return (pool_axis){input, layer->outputs[0]->shape.dims[axis + 1], desc->size[axis],
                       desc->window.strides[axis],
                       ulna_window_pads(&desc->window, axis, input, desc->size[axis])};
}

static cpu_lines global_lines(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return cpu_lines_over(shape, 1, shape->rank - 1);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const cpu_lines lines = global_lines(layer);
    if (((const ulna_pool_desc *)layer->desc)->global) {
        plan->phases[0] =
            (cpu_phase){cpu_bundle_count(&lines), ulna_tensor_count(layer->inputs[0]) / 4};
        return ULNA_OK;
    }
    pooling *p = ulna_cpu_reserve_state(plan, sizeof *p);
    ULNA_NEED_MEMORY(p, plan->error);
    const int rank = layer->inputs[0]->shape.rank;
    *p = (pooling){axis_of(layer, rank - 4), axis_of(layer, rank - 3), lines.inner};
    const size_t reads = ulna_size_mul(ulna_tensor_count(layer->outputs[0]),
                                       (size_t)ulna_int_mul(p->y.taps, p->x.taps));
    plan->phases[0] = (cpu_phase){lines.outer * (size_t)p->y.output, reads / 4};
    return ULNA_OK;
}

static reach reach_at(const pool_axis *axis, int64_t position, bool count_padding) {
    const int64_t start = (position * axis->stride) - axis->pads.before;
    const int64_t first = ulna_clamp_int(start, 0, axis->input);
    const int64_t end = ulna_clamp_int(start + axis->taps, 0, axis->input);
    const int64_t padded = ulna_min_int(axis->taps, axis->input + axis->pads.after - start);
    return (reach){(size_t)first, (size_t)(end - first),
                   (size_t)(count_padding ? padded : end - first)};
}

// An empty window is a sum, which gives 0.
static void fold_window(const cpu_tasks *tasks, cpu_fold *fold, float counted) {
    const ulna_pool_desc *desc = tasks->layer->desc;
    const bool is_empty = !fold->rows || !fold->columns;
    const bool is_max = desc->function == ULNA_POOL_MAX && !is_empty;
    fold->folding = is_max ? CPU_POOL_MAX : CPU_SUM;
    fold->scale = is_max || is_empty ? 1 : 1 / counted;
    tasks->model->kernels.fold(fold);
}

static void pool_row(const cpu_tasks *tasks, size_t row) {
    const pooling *p = tasks->state;
    const bool count_padding = ((const ulna_pool_desc *)tasks->layer->desc)->count_padding;
    const size_t batch = row / (size_t)p->y.output;
    const reach rows = reach_at(&p->y, (int64_t)(row % (size_t)p->y.output), count_padding);
    const size_t row_stride = (size_t)p->x.input * p->channels;
    const float *x = (const float *)tasks->layer->inputs[0]->data +
                     (((batch * (size_t)p->y.input) + rows.first) * row_stride);
    float *y = (float *)tasks->layer->outputs[0]->data + (row * (size_t)p->x.output * p->channels);
    for (int64_t column = 0; column < p->x.output;) {
        const reach columns = reach_at(&p->x, column, count_padding);
        int64_t pixels = 1;
        if ((int64_t)columns.count == p->x.taps) { // and so are the next, up to the far edge
            const int64_t room = p->x.input - (int64_t)columns.first - p->x.taps;
            pixels = ulna_min_int((room / p->x.stride) + 1, p->x.output - column);
        }
        cpu_fold fold = {.x = x + (columns.first * p->channels),
                         .channels = p->channels,
                         .rows = rows.count,
                         .row_stride = row_stride,
                         .columns = columns.count,
                         .column_stride = p->channels,
                         .pixels = (size_t)pixels,
                         .pixel_stride = (size_t)p->x.stride * p->channels,
                         .y = y + ((size_t)column * p->channels)};
        fold_window(tasks, &fold, (float)rows.counted * (float)columns.counted);
        column += pixels;
    }
}

static void pool_globally(const cpu_tasks *tasks, size_t task) {
    const cpu_lines lines = global_lines(tasks->layer);
    const cpu_bundle bundle = cpu_bundle_at(&lines, task);
    cpu_fold fold =
        cpu_fold_of(&lines, &bundle, tasks->layer->inputs[0]->data, tasks->layer->outputs[0]->data);
    fold_window(tasks, &fold, (float)lines.length);
}

static void run(const cpu_tasks *tasks) {
    for (size_t task = tasks->first; task < tasks->end; task++) {
        (tasks->state ? pool_row : pool_globally)(tasks, task);
    }
}

const cpu_implementation ulna_cpu_pool = {
    .name = "pool",
    .ops = {ULNA_OP_POOL},
    .supports = supports,
    .plan = plan,
    .run = run,
};
