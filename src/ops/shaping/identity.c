#include "ops/copy.h"

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ULNA_OK;
}

const ulna_op_def ulna_op_identity_def = {
    .name = "identity",
    .flags = ULNA_VIEW,
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = infer,
    .run = ulna_run_view,
};
