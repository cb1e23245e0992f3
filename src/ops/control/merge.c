// Merge: its output is the first input that is not dead. Planning does all the work.
#include "ops/control/bodies.h"

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->inputs[0]->shape;
    ulna_shape_widen(&call->outputs[0]->shape, &call->inputs[1]->shape);
    return ulna_need_like(call, call->inputs[0], call->inputs[1], "its inputs");
}

const ulna_op_def ulna_op_merge_def = {
    .flags = ULNA_ENGINE_OP,
    .min_inputs = 2,
    .infer = infer,
};
