// Switch: makes one of its two outputs its input, and the other dead. Planning does all the work.
#include "ops/control/bodies.h"

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->outputs[1]->shape = call->inputs[0]->shape;
    return ulna_need_condition(call, call->inputs[1]);
}

const ulna_op_def ulna_op_switch_def = {
    .flags = ULNA_ENGINE_OP,
    .min_inputs = 2,
    .min_outputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
};
