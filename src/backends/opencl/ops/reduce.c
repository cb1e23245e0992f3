// Reductions over one or two runs of axes.
#include "backends/opencl/ops/folding.h"
#include "backends/opencl/registry.h"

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
    const ulna_reduction function = ((const ulna_reduce_desc *)layer->desc)->function;
    if (function != ULNA_REDUCE_ANY && function != ULNA_REDUCE_ALL) { // those take only bool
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

const opencl_implementation ulna_opencl_reduce = {
    .name = "reduce",
    .op = ULNA_OP_REDUCE,
    .has_epilogue = true,
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports,
    .plan = plan,
};
