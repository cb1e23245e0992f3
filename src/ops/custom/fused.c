// Fused: several layers as one. It has no kernel: where no backend takes it, its body is inlined.
#include "ops/control/bodies.h"

#include <ulna/ops/custom.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_fused_desc *desc = call->desc;
    ULNA_TRY(ulna_need_body(call, desc->body, 0, call->output_count));
    for (size_t i = 0; i < call->output_count; i++) {
        ulna_copy_info(call->outputs[i], ulna_network_output(desc->body, i)->tensor);
    }
    return ULNA_OK;
}

static const char *kind(const void *desc) {
    const char *name = ((const ulna_fused_desc *)desc)->kind;
    return *name ? name : "fused";
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_fused_desc, kind, TEXT)},
    {ULNA_FIELD(ulna_fused_desc, body, BODY)},
    {0},
};

const ulna_op_def ulna_op_fused_def = {
    .desc_size = sizeof(ulna_fused_desc),
    .fields = fields,
    .max_inputs = ULNA_MANY,
    .max_outputs = ULNA_MANY,
    .infer = infer,
    .kind = kind,
};
