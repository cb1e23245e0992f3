// Copy: the same tensor in another kind of memory.
#include "graph/op.h"

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ULNA_OK;
}

const ulna_op_def ulna_op_copy_def = {
    .flags = ULNA_ENGINE_OP,
    .min_inputs = 1,
    .infer = infer,
};
