// While: runs a body for as long as a condition holds.
#include "ops/control/bodies.h"

#include <ulna/ops/control.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_while_desc *desc = call->desc;
    if (call->output_count > call->input_count) {
        return ULNA_INVALID(call, "%zu values cannot give %zu outputs", call->input_count,
                            call->output_count);
    }
    ULNA_TRY(ulna_need_body(call, desc->condition, 0, 1));
    ULNA_TRY(ulna_need_condition(call, ulna_network_output(desc->condition, 0)->tensor));
    ULNA_TRY(ulna_need_body(call, desc->body, 0, call->output_count));
    for (size_t i = 0; i < call->output_count; i++) {
        const ulna_tensor *next = ulna_network_output(desc->body, i)->tensor;
        ULNA_TRY(ulna_need_like(call, call->inputs[i], next, "a value and its next"));
        ulna_copy_info(call->outputs[i], call->inputs[i]);
        ulna_shape_widen(&call->outputs[i]->shape, &next->shape);
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_while_desc, condition, BODY)},
    {ULNA_FIELD(ulna_while_desc, body, BODY)},
    {0},
};

const ulna_op_def ulna_op_while_def = {
    .flags = ULNA_ENGINE_OP | ULNA_SIZED_BY_RUN,
    .desc_size = sizeof(ulna_while_desc),
    .fields = fields,
    .max_inputs = ULNA_MANY,
    .max_outputs = ULNA_MANY,
    .infer = infer,
};
