// The index of the smallest or largest value along an axis.
#include "backends/opencl/kernels/statistics.h"
#include "backends/opencl/ops/sharing.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/reducing.h>

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    return opencl_is_float(x) || opencl_is_byte(x) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_arg_reduce_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const unsigned mask = shape->rank ? 1U << ulna_axis_index(shape, desc->axis) : 0;
    const opencl_lines lines = ulna_opencl_lines(shape, mask);
    opencl_call call = {&ulna_opencl_arg_reduce_cl};
    const arg_reduce_parameters p = {.lines = ulna_opencl_share_lines(planner, &call, &lines),
                                     .seeks_least = desc->function == ULNA_REDUCE_MIN,
                                     .takes_last = desc->last,
                                     .has_long_output = layer->outputs[0]->type == ULNA_INT64};
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass_output(&call, ulna_opencl_output(planner, 0));
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_arg_reduce = {
    .name = "arg_reduce",
    .op = ULNA_OP_ARG_REDUCE,
    .supports = supports,
    .plan = plan,
};
