// Concat, for elements of any whole number of bytes, with a launch for every few inputs.
#include "backends/opencl/ops/words.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/moving.h>

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    return ulna_check_movable(layer, reason);
}

// From the joined axis inwards.
static size_t row_bytes(const ulna_layer *layer, const ulna_tensor *tensor) {
    const ulna_shape *shape = &tensor->shape;
    const int32_t axis = ulna_axis_index(shape, ((const ulna_axis_desc *)layer->desc)->axis);
    return ulna_count_between(shape, axis, shape->rank) * opencl_element_size(tensor);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const size_t row = row_bytes(layer, layer->outputs[0]);
    size_t all_rows = 0;
    for (size_t i = 0; i < layer->input_count; i++) {
        all_rows |= row_bytes(layer, layer->inputs[i]);
    }
    for (size_t next = 0, first = 0; next < layer->input_count; next += CONCAT_PARTS) {
        opencl_call call = {&ulna_opencl_concat_cl, .group_size = 256};
        const size_t word = ulna_opencl_define_word(&call, all_rows);
        concat_parameters p = {.row = (int)(row / word), .first = (int)first};
        size_t width = 0;
        for (size_t i = 0; i < CONCAT_PARTS; i++) {
            const ulna_tensor *part = ulna_optional_input(layer, next + i);
            const size_t bytes = part ? row_bytes(layer, part) : 0;
            width += bytes / word;
            p.ends[i] = (int)width;
            opencl_pass(&call, bytes ? ulna_opencl_input(planner, layer, next + i)
                                     : (opencl_place){OPENCL_NOWHERE});
        }
        call.items = ulna_tensor_bytes(layer->outputs[0]) / row * width;
        p.count = (int)call.items;
        p.width = ulna_opencl_divisor(width);
        ulna_opencl_set_parameters(&call, &p, sizeof p);
        opencl_pass_output(&call, ulna_opencl_output(planner, 0));
        ULNA_TRY(ulna_opencl_launch(planner, &call));
        first += width;
    }
    return ULNA_OK;
}

const opencl_implementation ulna_opencl_concat = {
    .name = "concat",
    .op = ULNA_OP_CONCAT,
    .supports = supports,
    .plan = plan,
};
