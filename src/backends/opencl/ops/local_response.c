// Local response normalisation of floats.
#include "backends/opencl/kernels/statistics.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/normalizing.h>

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    if (((const ulna_local_response_norm_desc *)layer->desc)->axes.count > 2) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its window has more than two axes");
    }
    return opencl_maps_floats(layer) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static response_axis response_axis_of(const ulna_shape *shape, const ulna_axes *axes,
                                      int32_t index) {
    if (index >= axes->count) {
        return (response_axis){ulna_opencl_divisor(1), ulna_opencl_divisor(1)};
    }
    const int32_t axis = ulna_axis_index(shape, axes->values[index]);
    return (response_axis){ulna_opencl_divisor(ulna_count_between(shape, axis + 1, shape->rank)),
                           ulna_opencl_divisor((size_t)shape->dims[axis])};
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_local_response_norm_desc *desc = planner->layer->desc;
    const ulna_tensor *x = planner->layer->inputs[0];
    const local_response_parameters p = {.y = response_axis_of(&x->shape, &desc->axes, 1),
                                         .x = response_axis_of(&x->shape, &desc->axes, 0),
                                         .count = (int)ulna_tensor_count(x),
                                         .before = (desc->size - 1) / 2,
                                         .after = desc->size / 2,
                                         .bias = desc->bias,
                                         .alpha = desc->alpha,
                                         .beta = desc->beta};
    opencl_call call = {&ulna_opencl_local_response_cl, .items = (size_t)p.count,
                        .group_size = 256};
    ulna_opencl_define_type(&call, "INPUT", x->type);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_input(planner, planner->layer, 0));
    ulna_opencl_add_epilogue(planner, &call, 1);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_local_response = {
    .name = "local_response",
    .op = ULNA_OP_LOCAL_RESPONSE_NORM,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
