// Broadcast: repeats a tensor along its axes of size 1, and along new ones.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status infer(const ulna_op_call *call) {
    ulna_shape *shape = &call->outputs[0]->shape;
    ULNA_TRY(ulna_read_shape(call, call->inputs[1], shape));
    ULNA_TRY(ulna_broadcast(call, shape, &call->inputs[0]->shape));
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

const ulna_op_def ulna_op_broadcast_def = {
    .flags = ULNA_PURE,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_copies,
};
