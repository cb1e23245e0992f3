// Reductions over one or two runs of axes, and the index of an extreme.
#include "backends/opencl/kernels/statistics.h"
#include "backends/opencl/kinds/folding.h"
#include "backends/opencl/kinds/kinds.h"

#include <math.h>
#include <ulna/ops/reducing.h>

static opencl_fold fold_of(const ulna_layer *layer) {
    static const opencl_fold folds[] = {
        [ULNA_REDUCE_SUM] = {FOLD_SUM},
        [ULNA_REDUCE_MEAN] = {FOLD_SUM, .is_mean = true},
        [ULNA_REDUCE_MIN] = {FOLD_MIN, {INFINITY}},
        [ULNA_REDUCE_MAX] = {FOLD_MAX, {-INFINITY}},
        [ULNA_REDUCE_PRODUCT] = {FOLD_PRODUCT, {1}},
        [ULNA_REDUCE_ANY] = {FOLD_MAX, {0}},
        [ULNA_REDUCE_ALL] = {FOLD_MIN, {1}},
    };
    return opencl_fold_for(layer, folds[((const ulna_reduce_desc *)layer->desc)->function]);
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const ulna_tensor *axes = layer->inputs[1];
    const opencl_fold fold = fold_of(layer);
    if (((const ulna_reduce_desc *)layer->desc)->function < ULNA_REDUCE_ANY) {
        ULNA_TRY(ulna_opencl_check_fold(layer, &fold, reason));
    }
    if (shape->rank < 0 || (axes && !axes->is_constant)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its axes are not known before the run");
    }
    return ulna_opencl_check_runs(ulna_listed_axes(shape, axes), reason);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const opencl_fold fold = fold_of(layer);
    const opencl_lines lines = ulna_opencl_lines(shape, ulna_listed_axes(shape, layer->inputs[1]));
    return ulna_opencl_fold_lines(planner, &fold, &lines);
}

const opencl_kind ulna_opencl_reduce = {
    .name = "reduce",
    .op = ULNA_OP_REDUCE,
    .has_epilogue = true,
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports,
    .plan = plan,
};

static ulna_status supports_index(const opencl_model *model, const ulna_layer *layer,
                                  ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    return opencl_is_float(x) || opencl_is_byte(x) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status plan_index(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_arg_reduce_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const unsigned mask = shape->rank ? 1U << ulna_axis_index(shape, desc->axis) : 0;
    const opencl_lines lines = ulna_opencl_lines(shape, mask);
    opencl_call call = {&ulna_opencl_arg_reduce_cl};
    const arg_reduce_parameters p = {ulna_opencl_share_lines(planner, &call, &lines),
                                     desc->function == ULNA_REDUCE_MIN, desc->last,
                                     layer->outputs[0]->type == ULNA_INT64};
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass_output(&call, ulna_opencl_output(planner, 0));
    return ulna_opencl_launch(planner, &call);
}

const opencl_kind ulna_opencl_arg_reduce = {"arg_reduce", ULNA_OP_ARG_REDUCE,
                                            .supports = supports_index, .plan = plan_index};
