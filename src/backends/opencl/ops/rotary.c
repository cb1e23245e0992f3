// Rotary embedding of floats. The kernel checks each position.
#include "backends/opencl/kernels/rotary.h"
#include "backends/opencl/ops/words.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/attention.h>

enum { INPUT, COSINES, SINES, POSITIONS };

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_tensor *cosines = layer->inputs[COSINES];
    const ulna_tensor *positions = ulna_optional_input(layer, POSITIONS);
    if (positions && positions->type != ULNA_INT32 && positions->type != ULNA_INT64) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its positions are not int32 or int64");
    }
    return opencl_maps_floats(layer) && opencl_is_float(cosines) &&
                   layer->inputs[SINES]->type == cosines->type
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_rotary_embedding_desc *desc = layer->desc;
    const ulna_tensor *x = layer->inputs[INPUT];
    const ulna_tensor *cosines = layer->inputs[COSINES];
    const ulna_tensor *positions = ulna_optional_input(layer, POSITIONS);
    const bool is_packed = x->shape.rank == 3;
    const size_t inner_heads = is_packed ? (size_t)desc->heads : 1;
    const size_t tokens = (size_t)x->shape.dims[x->shape.rank - 2];
    const rotary_parameters p = {
        .count = (int)ulna_tensor_count(x),
        .depth = ulna_opencl_divisor(ulna_row_length(x) / inner_heads),
        .inner_heads = ulna_opencl_divisor(inner_heads),
        .tokens = ulna_opencl_divisor(tokens),
        .outer_heads = ulna_opencl_divisor(is_packed ? 1 : (size_t)x->shape.dims[1]),
        .pairs = (int)ulna_last_dim(cosines),
        .is_interleaved = desc->interleaved,
        .batch_stride = (positions ? positions : cosines)->shape.dims[0] == 1 ? 0 : (int)tokens,
        .position_size = positions ? (int)opencl_element_size(positions) : 0,
        .rows = (int)cosines->shape.dims[0],
    };
    opencl_call call = {&ulna_opencl_rotary_cl, .items = (size_t)p.count, .group_size = 128,
                        .stores_last = true};
    ulna_opencl_define_type(&call, "INPUT", x->type);
    ulna_opencl_define_type(&call, "ANGLES", cosines->type);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    for (size_t input = INPUT; input <= POSITIONS; input++) {
        opencl_pass(&call, ulna_opencl_input(planner, layer, input));
    }
    opencl_pass_output(&call, (opencl_place){positions ? OPENCL_IN_FAULT : OPENCL_NOWHERE});
    ulna_opencl_add_epilogue(planner, &call, 1);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_rotary = {
    .name = "rotary",
    .op = ULNA_OP_ROTARY_EMBEDDING,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
