// A low-rank filter over time: each filter's response joins its memory, which is then weighed.
#include "semantics/svdf.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/recurrent/gate.h"

#include <string.h>

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_svdf_desc, rank, INT32), .zero_means = 1},
    {ULNA_FIELD(ulna_svdf_desc, quantize_rows, BOOL)},
    {0},
};

static ulna_status infer(const ulna_op_call *call) {
    static const char *const names[] = {"the input", "the state", "the feature weights",
                                        "the time weights", "the bias"};
    const ulna_svdf_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    for (size_t i = 0; i < ULNA_SVDF_INPUT_COUNT; i++) {
        ULNA_TRY(ulna_need_real(call, inputs[i], names[i]));
        ULNA_TRY(ulna_need_rank(call, inputs[i], names[i], i == ULNA_SVDF_BIAS ? 1 : 2, 2));
    }
    ULNA_TRY(ulna_check_row_quantizing(call, desc->quantize_rows));
    const int64_t batch = ulna_dim(inputs[ULNA_SVDF_X], 0);
    const int64_t filters = ulna_dim(inputs[ULNA_SVDF_TIME_WEIGHTS], 0);
    if (desc->rank < 1 || (filters > 0 && filters % desc->rank)) {
        return ULNA_INVALID(call, "a rank of %d does not divide %lld filters", desc->rank,
                            (long long)filters);
    }
    if (!ulna_dim(inputs[ULNA_SVDF_TIME_WEIGHTS], 1)) {
        return ULNA_INVALID(call, "the time weights must have a memory of at least one step");
    }
    const int64_t units = filters < 0 ? ULNA_UNKNOWN : filters / desc->rank;
    const ulna_shape shapes[ULNA_SVDF_INPUT_COUNT] = {
        [ULNA_SVDF_X] = inputs[ULNA_SVDF_X]->shape,
        [ULNA_SVDF_STATE] = {2, {batch, ulna_shape_count(&inputs[ULNA_SVDF_TIME_WEIGHTS]->shape)}},
        [ULNA_SVDF_FEATURE_WEIGHTS] = {2, {filters, ulna_dim(inputs[ULNA_SVDF_X], 1)}},
        [ULNA_SVDF_TIME_WEIGHTS] = inputs[ULNA_SVDF_TIME_WEIGHTS]->shape,
        [ULNA_SVDF_BIAS] = {1, {units}},
    };
    for (size_t i = 0; i < ULNA_SVDF_INPUT_COUNT; i++) {
        ULNA_TRY(ulna_need_shape(call, inputs[i], names[i], &shapes[i]));
    }
    call->outputs[0]->shape = (ulna_shape){2, {batch, units}};
    ulna_describe_state(call->outputs[1], inputs[ULNA_SVDF_STATE], batch,
                        shapes[ULNA_SVDF_STATE].dims[1]);
    return ULNA_OK;
}

// The response of each filter.
static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul((size_t)call->inputs[ULNA_SVDF_TIME_WEIGHTS]->shape.dims[0],
                         sizeof(float));
}

static bool widen(const ulna_op_call *call) {
    return !ulna_svdf_is_integer(call->inputs, call->outputs[0]);
}

// The dot product of two runs of stored numbers, each less its zero point.
static int64_t integer_dot(const ulna_tensor *a, size_t a_first, const ulna_tensor *b,
                           size_t b_first, size_t count) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += (ulna_load_integer(a, a_first + i) - ulna_zero_point_at(&a->quantization, 0)) *
               (ulna_load_integer(b, b_first + i) - ulna_zero_point_at(&b->quantization, 0));
    }
    return sum;
}

static void filter_integers(const ulna_op_call *call, size_t item) {
    const ulna_tensor *const *inputs = call->inputs;
    const ulna_tensor *y = call->outputs[0];
    const ulna_tensor *after = call->outputs[1];
    const ulna_svdf_factors factors = ulna_svdf_factors_of(inputs, y);
    const size_t features = ulna_row_length(inputs[ULNA_SVDF_X]);
    const size_t memory = ulna_row_length(inputs[ULNA_SVDF_TIME_WEIGHTS]);
    const size_t start = item * ulna_row_length(after);
    for (size_t filter = 0; filter < ulna_row_length(after) / memory; filter++) {
        const size_t oldest = start + (filter * memory);
        const int64_t response =
            integer_dot(inputs[ULNA_SVDF_X], item * features, inputs[ULNA_SVDF_FEATURE_WEIGHTS],
                        filter * features, features);
        memcpy((int16_t *)after->data + oldest,
               (const int16_t *)inputs[ULNA_SVDF_STATE]->data + oldest + 1,
               (memory - 1) * sizeof(int16_t));
        ulna_store_steps(after, oldest + memory - 1, (float)response * factors.response);
    }
    const size_t length = (size_t)((const ulna_svdf_desc *)call->desc)->rank * memory;
    for (size_t unit = 0; unit < ulna_row_length(y); unit++) {
        const int64_t sum = integer_dot(after, start + (unit * length),
                                        inputs[ULNA_SVDF_TIME_WEIGHTS], unit * length, length);
        ulna_store_steps(y, (item * ulna_row_length(y)) + unit,
                         (float)ulna_int_add(sum, ulna_svdf_bias(inputs, unit)) * factors.output);
    }
}

static void filter_floats(const ulna_op_call *call, size_t item) {
    const ulna_svdf_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    float *responses = call->scratch;
    const size_t filters = (size_t)inputs[ULNA_SVDF_TIME_WEIGHTS]->shape.dims[0];
    const size_t memory = ulna_row_length(inputs[ULNA_SVDF_TIME_WEIGHTS]);
    const float *x = ulna_float_row(inputs[ULNA_SVDF_X], item);
    float *y = ulna_float_row(call->outputs[0], item);
    ulna_start_sums(y, inputs[ULNA_SVDF_BIAS], ulna_row_length(call->outputs[0]));
    ulna_start_sums(responses, NULL, filters);
    ulna_add_product(responses, inputs[ULNA_SVDF_FEATURE_WEIGHTS], x, desc->quantize_rows);
    for (size_t filter = 0; filter < filters; filter++) {
        const float *before = ulna_float_row(inputs[ULNA_SVDF_STATE], item) + (filter * memory);
        float *after = ulna_float_row(call->outputs[1], item) + (filter * memory);
        memcpy(after, before + 1, (memory - 1) * sizeof *after);
        after[memory - 1] = responses[filter];
        y[filter / (size_t)desc->rank] +=
            ulna_dot(ulna_float_row(inputs[ULNA_SVDF_TIME_WEIGHTS], filter), after, memory);
    }
}

static ulna_status run(const ulna_op_call *call) {
    for (size_t item = 0; item < (size_t)call->outputs[0]->shape.dims[0]; item++) {
        if (widen(call)) {
            filter_floats(call, item);
        } else {
            filter_integers(call, item);
        }
    }
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    const int64_t batch = ulna_dim(call->inputs[ULNA_SVDF_X], 0);
    const uint64_t weights = ulna_tensor_count(call->inputs[ULNA_SVDF_FEATURE_WEIGHTS]) +
                             ulna_tensor_count(call->inputs[ULNA_SVDF_TIME_WEIGHTS]);
    return batch < 0 ? 0 : (uint64_t)batch * weights;
}

const ulna_op_def ulna_op_svdf_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_svdf_desc),
    .fields = fields,
    .min_inputs = ULNA_SVDF_BIAS,
    .max_inputs = ULNA_SVDF_INPUT_COUNT,
    .min_outputs = 2,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .widen = widen,
    .macs = macs,
};
