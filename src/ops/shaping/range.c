// Range: evenly spaced numbers, from a start up to a limit.
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <math.h>

enum { START, LIMIT, STEP };

// The counts are doubles, which are exact up to the limit on elements.
static double count_integers(const ulna_tensor *const *inputs) {
    const int64_t start = ulna_load_integer(inputs[START], 0);
    const int64_t limit = ulna_load_integer(inputs[LIMIT], 0);
    const int64_t step = ulna_load_integer(inputs[STEP], 0);
    if (step > 0 ? limit <= start : limit >= start) {
        return 0;
    }
    const uint64_t distance =
        step > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    const uint64_t further = (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step);
    return (double)further + 1;
}

static double count_reals(const ulna_tensor *const *inputs) {
    const double distance = ulna_load_real(inputs[LIMIT], 0) - ulna_load_real(inputs[START], 0);
    const double step = ulna_load_real(inputs[STEP], 0);
    // In float32, 0.3 is three steps of 0.1; in float64 the same two numbers leave a remainder.
    return inputs[START]->type == ULNA_FLOAT64 ? ceil(distance / step)
                                               : ceilf((float)distance / (float)step);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *const *inputs = call->inputs;
    const ulna_type type = inputs[START]->type;
    if (type == ULNA_BOOL || type == ULNA_COMPLEX64 || type == ULNA_UINT64 ||
        inputs[START]->quantization.count) {
        return ULNA_CANNOT(call, "it cannot count in %s", ulna_type_name(type));
    }
    bool known = true;
    for (size_t i = START; i <= STEP; i++) {
        ULNA_TRY(ulna_need_single(call, inputs[i], "each of the start, limit and step"));
        ULNA_TRY(ulna_need_same_encoding(call, inputs[START], inputs[i], "its inputs"));
        known = known && inputs[i]->data;
    }
    call->outputs[0]->shape = ulna_unknown_shape(1);
    if (!known) {
        return ULNA_OK;
    }
    if (ulna_load_real(inputs[STEP], 0) == 0) {
        return ULNA_INVALID(call, "the step is 0");
    }
    const double count = ulna_is_real(inputs[START]) ? count_reals(inputs) : count_integers(inputs);
    if (!(count <= (double)ULNA_MAX_ELEMENTS)) {
        return ULNA_FAIL(call->error, ULNA_LIMIT_EXCEEDED, "the range has %g elements", count);
    }
    call->outputs[0]->shape.dims[0] = count > 0 ? (int64_t)count : 0;
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *start = call->inputs[START];
    const ulna_tensor *step = call->inputs[STEP];
    const ulna_tensor *y = call->outputs[0];
    const size_t count = ulna_tensor_count(y);
    for (size_t i = 0; i < count; i++) {
        if (ulna_is_real(y)) {
            ulna_store_real(y, i, ulna_load_real(start, 0) + ((double)i * ulna_load_real(step, 0)));
        } else {
            const uint64_t moved = i * (uint64_t)ulna_load_integer(step, 0);
            ulna_store_integer(y, i, (int64_t)((uint64_t)ulna_load_integer(start, 0) + moved));
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_range_def = {
    .flags = ULNA_PURE,
    .min_inputs = 3,
    .parameter_inputs = ULNA_BIT(START) | ULNA_BIT(LIMIT) | ULNA_BIT(STEP),
    .infer = infer,
    .run = run,
};
