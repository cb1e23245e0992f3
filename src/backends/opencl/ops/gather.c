// Gather, for elements of any whole number of bytes. The kernel checks each index.
#include "backends/opencl/ops/words.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/indexing.h>

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_type type = layer->inputs[1]->type;
    if (type != ULNA_INT32 && type != ULNA_INT64) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its indexes are not int32 or int64");
    }
    return ulna_check_movable(layer, reason);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_gather_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const ulna_tensor *indexes = layer->inputs[1];
    const int32_t axis = ulna_axis_index(shape, desc->axis);
    const int32_t batch_axes = ulna_axis_index(&indexes->shape, desc->batch_dims);
    const size_t run =
        ulna_count_between(shape, axis + 1, shape->rank) * opencl_element_size(layer->inputs[0]);
    opencl_call call = {&ulna_opencl_gather_cl, .group_size = 256};
    const size_t word = ulna_opencl_define_word(&call, run);
    call.items = ulna_tensor_bytes(layer->outputs[0]) / word;
    const gather_parameters p = {
        .count = (int)call.items,
        .length = (int)shape->dims[axis],
        .inner = ulna_opencl_divisor(run / word),
        .indexes = ulna_opencl_divisor(
            ulna_count_between(&indexes->shape, batch_axes, indexes->shape.rank)),
        .outer_per_batch = ulna_opencl_divisor(ulna_count_between(shape, batch_axes, axis)),
        .index_size = (int)opencl_element_size(indexes),
    };
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_input(planner, layer, 0));
    opencl_pass(&call, ulna_opencl_input(planner, layer, 1));
    opencl_pass_output(&call, (opencl_place){OPENCL_IN_FAULT});
    opencl_pass_output(&call, ulna_opencl_output(planner, 0));
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_gather = {
    .name = "gather",
    .op = ULNA_OP_GATHER,
    .supports = supports,
    .plan = plan,
};
