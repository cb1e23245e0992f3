// A low-rank filter over time: each filter's response joins its memory, which is then weighed.
#include "ops/elements.h"
#include "ops/recurrent/gate.h"

#include <string.h>

enum { X, STATE, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, INPUT_COUNT };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_svdf_desc, rank, INT32), .zero_means = 1},
    {0},
};

static ulna_status infer(const ulna_op_call *call) {
    static const char *const names[] = {"the input", "the state", "the feature weights",
                                        "the time weights", "the bias"};
    const ulna_svdf_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    for (size_t i = 0; i < INPUT_COUNT; i++) {
        ULNA_TRY(ulna_need_real(call, inputs[i], names[i]));
        ULNA_TRY(ulna_need_rank(call, inputs[i], names[i], i == BIAS ? 1 : 2, 2));
    }
    const int64_t batch = ulna_dim(inputs[X], 0);
    const int64_t filters = ulna_dim(inputs[TIME_WEIGHTS], 0);
    if (desc->rank < 1 || (filters > 0 && filters % desc->rank)) {
        return ULNA_INVALID(call, "a rank of %d does not divide %lld filters", desc->rank,
                            (long long)filters);
    }
    if (!ulna_dim(inputs[TIME_WEIGHTS], 1)) {
        return ULNA_INVALID(call, "the time weights must have a memory of at least one step");
    }
    const int64_t units = filters < 0 ? ULNA_UNKNOWN : filters / desc->rank;
    const ulna_shape shapes[INPUT_COUNT] = {
        [X] = inputs[X]->shape,
        [STATE] = {2, {batch, ulna_shape_count(&inputs[TIME_WEIGHTS]->shape)}},
        [FEATURE_WEIGHTS] = {2, {filters, ulna_dim(inputs[X], 1)}},
        [TIME_WEIGHTS] = inputs[TIME_WEIGHTS]->shape,
        [BIAS] = {1, {units}},
    };
    for (size_t i = 0; i < INPUT_COUNT; i++) {
        ULNA_TRY(ulna_need_shape(call, inputs[i], names[i], &shapes[i]));
    }
    call->outputs[0]->shape = (ulna_shape){2, {batch, units}};
    ulna_describe_state(call->outputs[1], inputs[STATE], batch, shapes[STATE].dims[1]);
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_svdf_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    const size_t features = ulna_row_length(inputs[X]);
    const size_t filters = (size_t)inputs[TIME_WEIGHTS]->shape.dims[0];
    const size_t memory = ulna_row_length(inputs[TIME_WEIGHTS]);
    for (size_t item = 0; item < (size_t)inputs[X]->shape.dims[0]; item++) {
        const float *x = ulna_float_row(inputs[X], item);
        float *y = ulna_float_row(call->outputs[0], item);
        ulna_start_sums(y, inputs[BIAS], ulna_row_length(call->outputs[0]));
        for (size_t filter = 0; filter < filters; filter++) {
            const float *before = ulna_float_row(inputs[STATE], item) + (filter * memory);
            float *after = ulna_float_row(call->outputs[1], item) + (filter * memory);
            memcpy(after, before + 1, (memory - 1) * sizeof *after);
            after[memory - 1] =
                ulna_dot(ulna_float_row(inputs[FEATURE_WEIGHTS], filter), x, features);
            y[filter / (size_t)desc->rank] +=
                ulna_dot(ulna_float_row(inputs[TIME_WEIGHTS], filter), after, memory);
        }
    }
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    const int64_t batch = ulna_dim(call->inputs[X], 0);
    const uint64_t weights = ulna_tensor_count(call->inputs[FEATURE_WEIGHTS]) +
                             ulna_tensor_count(call->inputs[TIME_WEIGHTS]);
    return batch < 0 ? 0 : (uint64_t)batch * weights;
}

const ulna_op_def ulna_op_svdf_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_svdf_desc),
    .fields = fields,
    .min_inputs = BIAS,
    .max_inputs = INPUT_COUNT,
    .min_outputs = 2,
    .infer = infer,
    .run = run,
    .widen = ulna_widen_always,
    .macs = macs,
};
