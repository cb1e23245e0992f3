// Transpose: reorders the axes.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

// For each output axis, the input axis that it comes from.
static ulna_status read_sources(const ulna_op_call *call, ulna_integers *sources) {
    const int32_t rank = call->inputs[0]->shape.rank;
    if (!call->inputs[1]) {
        *sources = ulna_first_axes(rank);
        for (int32_t axis = 0; axis < rank; axis++) {
            sources->values[axis] = rank - 1 - axis;
        }
        return ULNA_OK;
    }
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the permutation", ULNA_MAX_RANK, sources));
    ULNA_TRY(ulna_need_entries(call, "the permutation", sources->count, rank));
    uint32_t listed = 0;
    return sources->known ? ulna_resolve_axes(call, sources, sources->count, &listed) : ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    ulna_shape *shape = &call->outputs[0]->shape;
    ulna_integers sources;
    ULNA_TRY(read_sources(call, &sources));
    *shape = ulna_unknown_shape(sources.count >= 0 ? sources.count : x->shape.rank);
    if (!sources.known) {
        return ulna_keep_scales(call, ULNA_ALL_AXES);
    }
    int32_t scaled_axis = 0;
    int32_t last_long_axis = -1;
    bool keeps_order = true;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int32_t source = (int32_t)sources.values[axis];
        shape->dims[axis] = ulna_dim(x, source);
        scaled_axis = source == x->quantization.axis ? axis : scaled_axis;
        if (shape->dims[axis] != 1) {
            keeps_order = keeps_order && source > last_long_axis;
            last_long_axis = source;
        }
    }
    return keeps_order && x->quantization.block_size ? ulna_reshape_scales(call)
                                                     : ulna_move_scales(call, scaled_axis);
}

const ulna_op_def ulna_op_transpose_def = {
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA,
    .min_inputs = 1,
    .max_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_copies,
};
