// Unsqueeze: adds axes of size 1.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status infer(const ulna_op_call *call) {
    const ulna_shape *from = &call->inputs[0]->shape;
    ulna_shape *to = &call->outputs[0]->shape;
    ulna_integers axes;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the axes", ULNA_MAX_RANK, &axes));
    if (from->rank >= 0 && axes.count >= 0) {
        *to = ulna_unknown_shape(from->rank + axes.count);
        ULNA_TRY(ulna_check_shape(to, call->error));
    }
    if (from->rank >= 0 && axes.known) {
        uint32_t added = 0;
        ULNA_TRY(ulna_resolve_axes(call, &axes, to->rank, &added));
        for (int32_t axis = 0, next = 0; axis < to->rank; axis++) {
            to->dims[axis] = added & (1U << axis) ? 1 : from->dims[next++];
        }
    }
    return ulna_reshape_scales(call);
}

const ulna_op_def ulna_op_unsqueeze_def = {
    .flags = ULNA_PURE | ULNA_VIEW | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_view,
};
