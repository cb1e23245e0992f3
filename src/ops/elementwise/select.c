// Picks each element from one of two tensors, by a condition.
#include "ops/rules.h"
#include "ops/runs.h"

#include <string.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *condition = call->inputs[0];
    const ulna_tensor *a = call->inputs[1];
    const ulna_tensor *b = call->inputs[2];
    ulna_tensor *y = call->outputs[0];
    if (condition->type != ULNA_BOOL) {
        return ULNA_INVALID(call, "the condition must be bool, not %s",
                            ulna_type_name(condition->type));
    }
    if (!ulna_same_encoding(a, b)) {
        return ULNA_INVALID(call, "the choices (%s and %s) must have one type and quantisation",
                            ulna_type_name(a->type), ulna_type_name(b->type));
    }
    if (a->quantization.count) {
        return ULNA_CANNOT(call, "the choices cannot be quantised along an axis");
    }
    y->type = a->type;
    y->quantization = a->quantization;
    y->shape = condition->shape;
    ULNA_TRY(ulna_broadcast(call, &y->shape, &a->shape));
    return ulna_broadcast(call, &y->shape, &b->shape);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *const *inputs = call->inputs;
    const ulna_tensor *y = call->outputs[0];
    const ulna_shape *parts[] = {&inputs[0]->shape, &inputs[1]->shape, &inputs[2]->shape};
    const size_t size = ulna_type_bits(y->type) / 8;
    for (ulna_runs at = ulna_runs_over(&y->shape, parts, 3); ulna_next_run(&at);) {
        int64_t conditions[ULNA_CHUNK];
        ulna_load_run_steps(&at, 0, inputs[0], conditions);
        for (size_t i = 0; i < at.length; i++) {
            const size_t choice = conditions[i] ? 1 : 2;
            const size_t source = at.parts[choice].first + (i * at.parts[choice].stride);
            if (size) {
                memmove((char *)y->data + ((at.first + i) * size),
                        (const char *)inputs[choice]->data + (source * size), size);
            } else {
                ulna_store_integer(y, at.first + i, ulna_load_integer(inputs[choice], source));
            }
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_select_def = {
    .flags = ULNA_PURE | ULNA_ELEMENTWISE,
    .min_inputs = 3,
    .infer = infer,
    .run = run,
};
