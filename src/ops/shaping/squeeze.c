// Squeeze: drops the listed axes of size 1, or all of them.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status drop_axes(const ulna_op_call *call, ulna_integers *axes) {
    const ulna_shape *from = &call->inputs[0]->shape;
    ulna_shape to = {0};
    uint32_t dropped = 0;
    ULNA_TRY(ulna_resolve_axes(call, axes, from->rank, &dropped));
    for (int32_t axis = 0; axis < from->rank; axis++) {
        const int64_t dim = from->dims[axis];
        if (call->inputs[1] ? !(dropped & (1U << axis)) : dim != 1) {
            to.dims[to.rank++] = dim;
        } else if (!ulna_dims_agree(dim, 1)) {
            return ULNA_INVALID(call, "axis %d of shape %s is not of size 1", axis,
                                ulna_shape_text(from).text);
        }
    }
    call->outputs[0]->shape = to;
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_shape *from = &call->inputs[0]->shape;
    ulna_integers axes;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the axes", ULNA_MAX_RANK, &axes));
    if (call->inputs[1] ? axes.known && from->rank >= 0 : ulna_shape_is_known(from)) {
        ULNA_TRY(drop_axes(call, &axes));
    } else if (call->inputs[1] && axes.count >= 0 && from->rank >= axes.count) {
        call->outputs[0]->shape = ulna_unknown_shape(from->rank - axes.count);
    }
    return ulna_reshape_scales(call);
}

const ulna_op_def ulna_op_squeeze_def = {
    .flags = ULNA_PURE | ULNA_VIEW | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA,
    .min_inputs = 1,
    .max_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_view,
};
