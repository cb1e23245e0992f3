// Float64 softmax and norms along the last axis, a row for each task, made of maps and folds.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"
#include "semantics/norms.h"

#include <float.h>

static bool is_a_row(const ulna_tensor *operand) {
    return !operand || (ulna_last_dim(operand) > 1 &&
                        ulna_shape_count(&operand->shape) == ulna_last_dim(operand));
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(cpu_supports_if(cpu_is_all(ULNA_FLOAT64, layer, 3)));
    const ulna_tensor *x = layer->inputs[0];
    const ulna_normalize_desc *norm = layer->desc;
    const bool has_rows = layer->op == ULNA_OP_SOFTMAX
                              ? cpu_is_last_axis(x, ((const ulna_softmax_desc *)layer->desc)->axis)
                              : norm->axes.count == 1 &&
                                    cpu_is_last_axis(x, norm->axes.values[0]) &&
                                    is_a_row(layer->inputs[1]) && is_a_row(layer->inputs[2]);
    return has_rows ? ULNA_OK
                    : ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                                "the float64 kernel only works along the last axis");
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    const size_t count = ulna_tensor_count(x);
    plan->phases[0] = (cpu_phase){count ? count / ulna_row_length(x) : 0, count * 3};
    plan->thread_scratch = count ? ulna_row_length(x) * sizeof(double) : 0;
    return ULNA_OK;
}

typedef struct row {
    const cpu_typed_kernels *kernels;
    const double *x;
    double *y, *spare;
    size_t count;
} row;

static double fold(const row *r, cpu_folding folding, const double *terms) {
    double total = 0;
    r->kernels->fold(&(cpu_line_fold){folding, terms, &total, 1, r->count, 1, {1}, 1});
    return total;
}

static void apply(const row *r, ulna_unary_function function, const double *x, double *y) {
    ulna_cpu_map(r->kernels->unary, &(cpu_map){function, {x}, y, r->count},
                 (cpu_map_sizes){{sizeof *x}, sizeof *y});
}

// y = (x - shift) * factor
static void rescale(const row *r, const double *x, double shift, double factor) {
    ulna_cpu_map(r->kernels->unary, &(cpu_map){CPU_RESCALE, {x}, r->y, r->count, shift, factor},
                 (cpu_map_sizes){{sizeof *x}, sizeof *x});
}

static void combine(const row *r, ulna_binary_function function, const ulna_tensor *operand) {
    if (operand) {
        ulna_cpu_map(r->kernels->binary,
                     &(cpu_map){function, {r->y, operand->data}, r->y, r->count},
                     (cpu_map_sizes){{sizeof *r->y, sizeof *r->y}, sizeof *r->y});
    }
}

static void softmax(const row *r, const ulna_softmax_desc *desc) {
    rescale(r, r->x, fold(r, desc->beta < 0 ? CPU_MIN : CPU_MAX, r->x), desc->beta);
    apply(r, ULNA_EXP, r->y, r->spare);
    const double sum = fold(r, CPU_SUM, r->spare);
    if (desc->log) {
        rescale(r, r->y, log(sum), 1);
    } else {
        rescale(r, r->spare, 0, 1 / sum);
    }
}

static void normalize(const row *r, const ulna_layer *layer) {
    const ulna_normalize_desc *desc = layer->desc;
    const double *deviations = r->x;
    if (desc->norm == ULNA_NORM_MEAN_VARIANCE) {
        rescale(r, r->x, fold(r, CPU_SUM, r->x) / (double)r->count, 1);
        deviations = r->y;
    }
    apply(r, desc->norm == ULNA_NORM_L1 ? ULNA_ABS : ULNA_SQUARE, deviations, r->spare);
    const double divisor =
        ulna_norm_divisor(desc->norm, desc->epsilon, fold(r, CPU_SUM, r->spare), (double)r->count);
    const double boost = divisor < DBL_MIN ? 0x1p64 : 1; // or its reciprocal might be infinite
    rescale(r, deviations, 0, divisor == 0 ? 0 : 1 / (divisor * boost));
    if (boost != 1) {
        rescale(r, r->y, 0, boost);
    }
    combine(r, ULNA_MUL, layer->inputs[1]);
    combine(r, ULNA_ADD, layer->inputs[2]);
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const size_t count = ulna_row_length(layer->inputs[0]);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const row r = {&tasks->model->kernels.of_type[ULNA_FLOAT64],
                       (const double *)layer->inputs[0]->data + (task * count),
                       (double *)layer->outputs[0]->data + (task * count), tasks->thread_scratch,
                       count};
        if (layer->op == ULNA_OP_SOFTMAX) {
            softmax(&r, layer->desc);
        } else {
            normalize(&r, layer);
        }
    }
}

const cpu_implementation ulna_cpu_rows_f64 = {
    .name = "rows_f64",
    .ops = {ULNA_OP_SOFTMAX, ULNA_OP_NORMALIZE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
