// Float32 sums, means and extremes over adjacent axes, and the index of an extreme.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <math.h>
#include <ulna/ops/reducing.h>

typedef struct axis_range {
    int32_t first, end; // equal if the reduced axes are not one run
} axis_range;

static axis_range reduced_axes(const ulna_layer *layer) {
    const ulna_shape shape = cpu_shape_at_any_rank(layer->inputs[0]);
    const unsigned mask = ulna_listed_axes(&shape, layer->inputs[1]);
    const int32_t first = mask ? __builtin_ctz(mask) : 0;
    const unsigned run = mask >> first;
    return (axis_range){first, run & (run + 1) ? first : first + __builtin_popcount(run)};
}

// Axes that all count from one end are adjacent at every rank, or at none.
static bool count_from_one_end(const ulna_tensor *axes) {
    for (size_t i = 0; i < ulna_tensor_count(axes); i++) {
        const int64_t axis = ulna_parameter_at(axes, i);
        if (axis < -ULNA_MAX_RANK || axis >= ULNA_MAX_RANK ||
            (axis < 0) != (ulna_parameter_at(axes, 0) < 0)) {
            return false;
        }
    }
    return true;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_reduce_desc *desc = layer->desc;
    if (!cpu_is_float32(layer, 1) || desc->function > ULNA_REDUCE_MAX) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_tensor *axes = layer->inputs[1];
    const bool is_known =
        !axes ||
        (axes->is_constant && (layer->inputs[0]->shape.rank >= 0 || count_from_one_end(axes)));
    if (!is_known || reduced_axes(layer).first == reduced_axes(layer).end) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the axes are not constant and adjacent");
    }
    return ULNA_OK;
}

static cpu_lines lines_of(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    if (layer->op == ULNA_OP_ARG_REDUCE) {
        return cpu_lines_along(shape, ((const ulna_arg_reduce_desc *)layer->desc)->axis);
    }
    const axis_range axes = reduced_axes(layer);
    return cpu_lines_over(shape, axes.first, axes.end);
}

static ulna_status plan(cpu_plan *plan) {
    const cpu_lines lines = lines_of(plan->step->layer);
    const size_t count = ulna_tensor_count(plan->step->layer->inputs[0]);
    plan->phases[0] = (cpu_phase){cpu_bundle_count(&lines),
                                  plan->step->layer->op == ULNA_OP_REDUCE ? count / 4 : count * 2};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    static const cpu_folding foldings[] = {[ULNA_REDUCE_SUM] = CPU_SUM,
                                           [ULNA_REDUCE_MEAN] = CPU_SUM,
                                           [ULNA_REDUCE_MIN] = CPU_MIN,
                                           [ULNA_REDUCE_MAX] = CPU_MAX};
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const ulna_reduction function = ((const ulna_reduce_desc *)layer->desc)->function;
    const cpu_lines lines = lines_of(layer);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_bundle bundle = cpu_bundle_at(&lines, task);
        cpu_fold fold =
            cpu_fold_of(&lines, &bundle, layer->inputs[0]->data, layer->outputs[0]->data);
        fold.folding = foldings[function];
        fold.scale = function == ULNA_REDUCE_MEAN && lines.length ? 1 / (float)lines.length : 1;
        if (lines.inner == 1) {
            *fold.y = kernels->fold_row(fold.folding, fold.x, lines.length) * fold.scale;
        } else {
            kernels->fold(&fold);
        }
    }
}

const cpu_implementation ulna_cpu_reduce = {
    .name = "reduce",
    .ops = {ULNA_OP_REDUCE},
    .supports = supports,
    .plan = plan,
    .run = run,
};

static ulna_status supports_arg(const cpu_model *model, const ulna_layer *layer,
                                ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    const bool is_byte = (x->type == ULNA_INT8 || x->type == ULNA_UINT8) && !x->quantization.count;
    return x->type == ULNA_FLOAT32 || is_byte ? ULNA_OK : ULNA_UNSUPPORTED;
}

// A byte's rank above its tie-breaking place makes one number, whose maximum needs no branch.
static size_t best_byte(const uint8_t *x, const cpu_lines *lines, uint8_t flip, bool last) {
    const uint64_t places = ((uint64_t)1 << 56) - 1;
    const uint64_t order = last ? 0 : places;
    uint64_t best = 0;
    for (size_t i = 0; i < lines->length; i++) {
        const uint64_t key = ((uint64_t)(x[i * lines->inner] ^ flip) << 56) | (i ^ order);
        best = key > best ? key : best;
    }
    return (size_t)((best & places) ^ order);
}

static size_t best_float(const float *x, const cpu_lines *lines, float sign, bool last) {
    size_t best = 0;
    float largest = -INFINITY;
    for (size_t i = 0; i < lines->length; i++) {
        const float value = x[i * lines->inner] * sign;
        if (isnan(value) && !last) {
            return i;
        }
        const bool wins = last ? value >= largest || isnan(value) : value > largest;
        best = wins ? i : best;
        largest = wins ? value : largest;
    }
    return best;
}

static void run_arg(const cpu_tasks *tasks) {
    const ulna_arg_reduce_desc *desc = tasks->layer->desc;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const cpu_lines lines = lines_of(tasks->layer);
    const bool is_min = desc->function == ULNA_REDUCE_MIN;
    const uint8_t flip = (x->type == ULNA_INT8 ? 0x80 : 0) ^ (is_min ? 0xFF : 0);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_bundle bundle = cpu_bundle_at(&lines, task);
        for (size_t i = 0; i < bundle.width; i++) {
            const size_t start = bundle.start + i;
            const size_t best =
                x->type == ULNA_FLOAT32
                    ? best_float((const float *)x->data + start, &lines, is_min ? -1 : 1,
                                 desc->last)
                    : best_byte((const uint8_t *)x->data + start, &lines, flip, desc->last);
            if (y->type == ULNA_INT32) {
                ((int32_t *)y->data)[bundle.reduced_start + i] = (int32_t)best;
            } else {
                ((int64_t *)y->data)[bundle.reduced_start + i] = (int64_t)best;
            }
        }
    }
}

const cpu_implementation ulna_cpu_arg_reduce = {
    .name = "arg_reduce",
    .ops = {ULNA_OP_ARG_REDUCE},
    .supports = supports_arg,
    .plan = plan,
    .run = run_arg,
};
