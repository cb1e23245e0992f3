// StandIn: an operator that only a plug-in can run.
#include "graph/op.h"

#include <ulna/ops/custom.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_stand_in_desc *desc = call->desc;
    return *desc->op ? ULNA_OK : ULNA_FAIL(call->error, ULNA_INVALID_MODEL, "it names no operator");
}

static const char *kind(const void *desc) {
    return ((const ulna_stand_in_desc *)desc)->op;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_stand_in_desc, op, TEXT)},
    {ULNA_FIELD(ulna_stand_in_desc, reason, TEXT)},
    {ULNA_FIELD(ulna_stand_in_desc, options, BYTES)},
    {0},
};

const ulna_op_def ulna_op_stand_in_def = {
    .flags = ULNA_GIVEN_OUTPUTS | ULNA_SIZED_BY_RUN,
    .desc_size = sizeof(ulna_stand_in_desc),
    .fields = fields,
    .max_inputs = ULNA_MANY,
    .max_outputs = ULNA_MANY,
    .infer = infer,
    .kind = kind,
};
