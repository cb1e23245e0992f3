// Reverse: turns the listed axes back to front.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status infer(const ulna_op_call *call) {
    const ulna_shape *shape = &call->inputs[0]->shape;
    ulna_integers axes;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the axes", ULNA_MAX_RANK, &axes));
    uint32_t reversed = ULNA_ALL_AXES;
    if (axes.known && shape->rank >= 0) {
        ULNA_TRY(ulna_resolve_axes(call, &axes, shape->rank, &reversed));
    }
    call->outputs[0]->shape = *shape;
    return ulna_keep_scales(call, reversed);
}

const ulna_op_def ulna_op_reverse_def = {
    .flags = ULNA_PURE,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .axes_input = 1,
    .infer = infer,
    .run = ulna_run_copies,
};
