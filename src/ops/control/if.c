// If: runs one of two bodies.
#include "ops/control/bodies.h"

#include <ulna/ops/control.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_if_desc *desc = call->desc;
    ULNA_TRY(ulna_need_condition(call, call->inputs[0]));
    ULNA_TRY(ulna_need_body(call, desc->then_body, 1, call->output_count));
    ULNA_TRY(ulna_need_body(call, desc->else_body, 1, call->output_count));
    for (size_t i = 0; i < call->output_count; i++) {
        const ulna_tensor *one = ulna_network_output(desc->then_body, i)->tensor;
        const ulna_tensor *other = ulna_network_output(desc->else_body, i)->tensor;
        ULNA_TRY(ulna_need_like(call, one, other, "the two bodies' outputs"));
        ulna_copy_info(call->outputs[i], one);
        ulna_shape_widen(&call->outputs[i]->shape, &other->shape);
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_if_desc, then_body, BODY)},
    {ULNA_FIELD(ulna_if_desc, else_body, BODY)},
    {0},
};

const ulna_op_def ulna_op_if_def = {
    .flags = ULNA_ENGINE_OP | ULNA_SIZED_BY_RUN,
    .desc_size = sizeof(ulna_if_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = ULNA_MANY,
    .max_outputs = ULNA_MANY,
    .infer = infer,
};
