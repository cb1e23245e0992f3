// Identity: its input, unchanged.
#include "ops/copy.h"

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ULNA_OK;
}

const ulna_op_def ulna_op_identity_def = {
    .flags = ULNA_PURE | ULNA_VIEW | ULNA_MOVES_DATA | ULNA_KEEPS_SHAPE,
    .min_inputs = 1,
    .infer = infer,
    .run = ulna_run_view,
};
