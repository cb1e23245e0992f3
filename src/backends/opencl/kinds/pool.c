// Pooling.
#include "backends/opencl/kernels/pool.h"
#include "backends/opencl/kinds/kinds.h"
#include "backends/opencl/kinds/window.h"

#include <ulna/ops/pooling.h>

static void find_taps(const ulna_layer *layer, int64_t taps[2]) {
    const ulna_pool_desc *desc = layer->desc;
    for (int axis = 0; axis < 2; axis++) {
        taps[axis] = desc->global ? layer->inputs[0]->shape.dims[axis + 1] : desc->size[axis];
    }
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_pool_desc *desc = layer->desc;
    int64_t taps[2];
    find_taps(layer, taps);
    if (!opencl_is_float(layer->inputs[0]) || !opencl_is_float(layer->outputs[0]) ||
        desc->count_padding || desc->function > ULNA_POOL_AVERAGE) {
        return ULNA_UNSUPPORTED;
    }
    return ulna_opencl_check_window(&desc->window, layer->inputs[0]->shape.rank, taps, reason);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_pool_desc *desc = layer->desc;
    const ulna_tensor *x = layer->inputs[0];
    int64_t taps[2];
    find_taps(layer, taps);
    const opencl_window window = ulna_opencl_window(layer, &desc->window, taps);
    const size_t channels = (size_t)opencl_last_dim(x);
    const int lanes =
        ulna_opencl_lanes(planner, channels, x->type == ULNA_FLOAT16 && !desc->global ? 8 : 4);
    const pool_parameters p = {window.y, window.x, ulna_opencl_divisor(channels / (size_t)lanes),
                               (int)x->shape.dims[0], (int)channels};
    opencl_call call = {&ulna_opencl_pool_cl, .group_size = 128,
                        .items = ulna_tensor_count(layer->outputs[0]) / (size_t)lanes};
    ulna_opencl_define_type(&call, "INPUT", x->type);
    ulna_opencl_define(&call, "MAXIMUM", desc->function == ULNA_POOL_MAX);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_input(planner, layer, 0));
    ulna_opencl_add_tail(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_kind ulna_opencl_pool = {"pool", ULNA_OP_POOL, true, .supports = supports,
                                      .plan = plan};
