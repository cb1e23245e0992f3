// GridSample of floats.
#include "backends/opencl/kernels/grid_sample.h"
#include "backends/opencl/registry.h"
#include "semantics/filters.h"

enum { INPUT, GRID };

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const int32_t rank = layer->inputs[INPUT]->shape.rank;
    if (rank < 0 || rank - 2 > GRID_AXES) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it takes up to three spatial axes");
    }
    return opencl_maps_floats(layer) && opencl_is_float(layer->inputs[GRID]) ? ULNA_OK
                                                                             : ULNA_UNSUPPORTED;
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_grid_sample_desc *desc = layer->desc;
    const ulna_tensor *x = layer->inputs[INPUT];
    const ulna_tensor *y = layer->outputs[0];
    const int32_t axes = x->shape.rank - 2;
    const int lanes = ulna_opencl_lanes(planner, ulna_row_length(x), 4);
    grid_parameters p = {
        .count = (int)ulna_tensor_count(y) / lanes,
        .channel_tiles = ulna_opencl_divisor(ulna_row_length(x) / (size_t)lanes),
        .points = ulna_opencl_divisor(ulna_count_between(&y->shape, 1, axes + 1)),
        .aligns_corners = desc->align_corners,
        .repeats_border = desc->padding == ULNA_GRID_BORDER,
        .reflects = desc->padding == ULNA_GRID_REFLECTION,
        .cubic_a = ULNA_GRID_CUBIC_A,
        .farthest = ULNA_GRID_FARTHEST,
    };
    for (int32_t axis = 0; axis < axes; axis++) {
        p.lengths[axis] = (int)x->shape.dims[axes - axis];
    }
    opencl_call call = {&ulna_opencl_grid_sample_cl, .items = (size_t)p.count, .group_size = 128};
    ulna_opencl_define_type(&call, "INPUT", x->type);
    ulna_opencl_define_type(&call, "GRID", layer->inputs[GRID]->type);
    ulna_opencl_define(&call, "AXES", axes);
    ulna_opencl_define(&call, "TAPS", ulna_grid_taps(desc));
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_input(planner, layer, INPUT));
    opencl_pass(&call, ulna_opencl_input(planner, layer, GRID));
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_grid_sample = {
    .name = "grid_sample",
    .op = ULNA_OP_GRID_SAMPLE,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
