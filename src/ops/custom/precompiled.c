// PreCompiled: a backend's own code. The builder keeps its blob alive.
#include "graph/op.h"

#include <ulna/ops/custom.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_precompiled_desc *desc = call->desc;
    return *desc->backend ? ULNA_OK
                          : ULNA_FAIL(call->error, ULNA_INVALID_MODEL, "it names no backend");
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_precompiled_desc, backend, TEXT)}, {0}};

const ulna_op_def ulna_op_precompiled_def = {
    .flags = ULNA_GIVEN_OUTPUTS | ULNA_SIZED_BY_RUN,
    .desc_size = sizeof(ulna_precompiled_desc),
    .fields = fields,
    .max_inputs = ULNA_MANY,
    .max_outputs = ULNA_MANY,
    .infer = infer,
};
