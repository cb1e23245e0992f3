// NonZero: the coordinates of the elements that are not 0.
#include "ops/elements.h"
#include "ops/rules.h"

static ulna_status infer(const ulna_op_call *call) {
    ulna_set_type(call->outputs[0], ULNA_INT64);
    call->outputs[0]->shape = (ulna_shape){2, {ULNA_UNKNOWN, call->inputs[0]->shape.rank}};
    return ULNA_OK;
}

static bool is_set(const ulna_tensor *x, size_t index) {
    if (x->type == ULNA_COMPLEX64) {
        const float *parts = (const float *)x->data + (2 * index);
        return parts[0] != 0 || parts[1] != 0;
    }
    return ulna_load_real(x, index) != 0;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const int32_t rank = x->shape.rank;
    const size_t count = ulna_tensor_count(x);
    int64_t found = 0;
    for (size_t i = 0; i < count; i++) {
        found += is_set(x, i);
    }
    ULNA_TRY(call->size_output(call, 0, &(ulna_shape){2, {found, rank}}));
    int64_t *position = call->outputs[0]->data;
    for (size_t i = 0; rank > 0 && i < count; i++) {
        if (!is_set(x, i)) {
            continue;
        }
        int64_t rest = (int64_t)i;
        for (int32_t axis = rank - 1; axis >= 0; axis--) {
            position[axis] = rest % x->shape.dims[axis];
            rest /= x->shape.dims[axis];
        }
        position += rank;
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_non_zero_def = {
    .flags = ULNA_PURE | ULNA_SIZED_BY_RUN,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
};
