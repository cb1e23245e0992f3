// The same real values in another encoding, which ulna_encode_as() gives the output.
#include "base/half.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <float.h>
#include <math.h>

static ulna_status infer(const ulna_op_call *call) {
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ulna_need_not_complex(call, call->inputs[0], "the input");
}

// Integer types stop at their range as they are stored.
static double largest_finite(ulna_type type) {
    switch (type) {
    case ULNA_FLOAT16:
        return ULNA_FLOAT16_MAX;
    case ULNA_BFLOAT16:
        return ULNA_BFLOAT16_MAX;
    case ULNA_FLOAT32:
        return FLT_MAX;
    default:
        return DBL_MAX;
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    if (ulna_same_encoding(x, y)) {
        memmove(y->data, x->data, ulna_tensor_bytes(y));
        return ULNA_OK;
    }
    const size_t count = ulna_tensor_count(y);
    const double largest = largest_finite(y->type);
    const bool to_plain_integers = !ulna_is_real(y);
    for (size_t first = 0; first < count; first += ULNA_CHUNK) {
        const size_t length = ulna_min_size(ULNA_CHUNK, count - first);
        double values[ULNA_CHUNK];
        ulna_load_reals(x, first, length, values);
        for (size_t i = 0; i < length; i++) {
            if (to_plain_integers) {
                values[i] = rint(values[i]);
            } else if (fabs(values[i]) > largest && isfinite(values[i])) {
                values[i] = copysign(largest, values[i]);
            }
        }
        ulna_store_reals(y, first, length, values);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_convert_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_ELEMENTWISE | ULNA_CHANGES_TYPE,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
};
