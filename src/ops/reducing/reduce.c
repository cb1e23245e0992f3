// Sums, means, extremes and products over any set of axes.
#include "ops/reducing/reduction.h"
#include "ops/rules.h"
#include "ops/runs.h"
#include "semantics/quantized.h"

static const char *const names[] = {
    [ULNA_REDUCE_SUM] = "reduce_sum",         [ULNA_REDUCE_MEAN] = "reduce_mean",
    [ULNA_REDUCE_MIN] = "reduce_min",         [ULNA_REDUCE_MAX] = "reduce_max",
    [ULNA_REDUCE_PRODUCT] = "reduce_product", [ULNA_REDUCE_ANY] = "reduce_any",
    [ULNA_REDUCE_ALL] = "reduce_all",
};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_reduce_desc, function, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_reduce_desc, keep_dims, BOOL)},
    {0},
};

static const char *kind(const void *desc) {
    return names[((const ulna_reduce_desc *)desc)->function];
}

static ulna_status reduced_axes(const ulna_op_call *call, uint64_t *mask) {
    const ulna_tensor *axes = call->inputs[0]->shape.rank ? call->inputs[1] : NULL;
    *mask = axes ? 0 : UINT64_MAX;
    for (size_t i = 0; axes && i < ulna_tensor_count(axes); i++) {
        int32_t axis = 0;
        ULNA_TRY(ulna_resolve_axis(call, ulna_parameter_at(axes, i), call->inputs[0]->shape.rank,
                                   &axis));
        *mask |= ULNA_BIT(axis);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_reduce_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *axes = call->inputs[1];
    ulna_shape *shape = &call->outputs[0]->shape;
    ULNA_TRY(ulna_need_not_complex(call, x, "the input"));
    ULNA_TRY(ulna_need_indices(call, axes, "the axes"));
    ULNA_TRY(ulna_need_rank(call, axes, "the axes", 0, 1));
    if (desc->function >= ULNA_REDUCE_ANY && x->type != ULNA_BOOL) {
        return ULNA_INVALID(call, "%s takes bool, not %s", kind(desc), ulna_type_name(x->type));
    }
    ulna_drop_axis_scales(call);
    if (x->shape.rank < 0) {
        shape->rank = axes || desc->keep_dims ? ULNA_UNKNOWN : 0;
    } else if (axes && !axes->data && ulna_shape_count(&axes->shape) != 0) {
        const bool drops_one = ulna_shape_count(&axes->shape) == 1 && x->shape.rank > 0;
        const int32_t reduced_rank = drops_one ? x->shape.rank - 1 : ULNA_UNKNOWN;
        *shape = ulna_unknown_shape(desc->keep_dims ? x->shape.rank : reduced_rank);
    } else {
        uint64_t mask = 0;
        ULNA_TRY(reduced_axes(call, &mask));
        *shape = ulna_reduced_shape(&x->shape, mask, desc->keep_dims);
    }
    return ULNA_OK;
}

// A double or an int64 for each result.
static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul(ulna_tensor_count(call->outputs[0]), sizeof(double));
}

static void reduce_reals(const ulna_op_call *call, ulna_runs at, size_t terms) {
    const ulna_reduction function = ((const ulna_reduce_desc *)call->desc)->function;
    const size_t count = ulna_tensor_count(call->outputs[0]);
    double *totals = call->scratch;
    for (size_t i = 0; i < count; i++) {
        totals[i] = ulna_real_identity(function);
    }
    while (ulna_next_run(&at)) {
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0], at.first, at.length, values);
        for (size_t i = 0; i < at.length; i++) {
            double *total = &totals[at.parts[0].first + (i * at.parts[0].stride)];
            *total = ulna_reduce_real(function, *total, values[i]);
        }
    }
    for (size_t i = 0; function == ULNA_REDUCE_MEAN && terms && i < count; i++) {
        totals[i] /= (double)terms;
    }
    ulna_store_reals(call->outputs[0], 0, count, totals);
}

static void reduce_integers(const ulna_op_call *call, ulna_runs at, size_t terms) {
    const ulna_reduction function = ((const ulna_reduce_desc *)call->desc)->function;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    const size_t count = ulna_tensor_count(y);
    int64_t *totals = call->scratch;
    for (size_t i = 0; i < count; i++) {
        totals[i] = ulna_integer_identity(function, x->type);
    }
    while (ulna_next_run(&at)) {
        int64_t steps[ULNA_CHUNK];
        ulna_load_steps(x, at.first, at.length, steps);
        for (size_t i = 0; i < at.length; i++) {
            int64_t *total = &totals[at.parts[0].first + (i * at.parts[0].stride)];
            *total = ulna_reduce_integer(function, x->type, *total, steps[i]);
        }
    }
    const int64_t divisor = function == ULNA_REDUCE_MEAN && terms ? (int64_t)terms : 1;
    for (size_t i = 0; i < count; i++) {
        if (ulna_is_quantized(x)) {
            const float factor = ulna_sum_factor(ulna_only_scale(x), ulna_only_scale(y), divisor);
            ulna_store_steps(y, i, (float)totals[i] * factor);
        } else if (x->type == ULNA_UINT64) {
            ulna_store_integer(y, i, (int64_t)((uint64_t)totals[i] / (uint64_t)divisor));
        } else {
            ulna_store_integer(y, i, totals[i] / divisor);
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_reduce_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    uint64_t mask = 0;
    ULNA_TRY(reduced_axes(call, &mask));
    const ulna_shape kept = ulna_shape_collapsed(&x->shape, mask);
    const ulna_runs runs = ulna_runs_over(&x->shape, (const ulna_shape *[]){&kept}, 1);
    const size_t terms = ulna_tensor_count(x) / ulna_max_size(ulna_tensor_count(y), 1);
    const bool has_formula =
        desc->function <= ULNA_REDUCE_MEAN && ulna_has_one_scale(x) && ulna_has_one_scale(y);
    if (has_formula || !ulna_is_real(x)) {
        reduce_integers(call, runs, terms);
    } else {
        reduce_reals(call, runs, terms);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_reduce_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_KEEPS_OTHER_AXES,
    .desc_size = sizeof(ulna_reduce_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .axes_input = 1,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .kind = kind,
};
