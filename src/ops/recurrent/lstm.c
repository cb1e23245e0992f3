// Long short-term memory: one operator for every variant.
#include "ops/recurrent/lstm.h"

#include "base/sizes.h"
#include "semantics/fixed_lstm.h"

static const ulna_field fields[] = {
    ULNA_ORDER_FIELDS(ulna_lstm_desc),
    ULNA_ACTIVATION_FIELDS(ulna_lstm_desc, gate_activation, ULNA_SIGMOID),
    ULNA_ACTIVATION_FIELDS(ulna_lstm_desc, candidate_activation, ULNA_TANH),
    ULNA_ACTIVATION_FIELDS(ulna_lstm_desc, cell_activation, ULNA_TANH),
    {ULNA_FIELD(ulna_lstm_desc, gate_clip, FLOAT)},
    {ULNA_FIELD(ulna_lstm_desc, cell_clip, FLOAT)},
    {ULNA_FIELD(ulna_lstm_desc, projection_clip, FLOAT)},
    {ULNA_FIELD(ulna_lstm_desc, sum_scales, FLOAT)},
    {ULNA_FIELD(ulna_lstm_desc, hidden_scale, FLOAT)},
    {ULNA_FIELD(ulna_lstm_desc, hidden_zero_point, INT32)},
    {ULNA_FIELD(ulna_lstm_desc, quantize_rows, BOOL)},
    {0},
};

static bool is_fixed_point(const ulna_op_call *call) {
    return ulna_lstm_is_fixed_point(call->desc, call->inputs);
}

static ulna_status need_scale(const ulna_op_call *call, float scale, const char *what) {
    if (scale >= 0 && isfinite(scale)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s must be finite and 0 or more, not %g", what, scale);
}

static ulna_status check_desc(const ulna_op_call *call) {
    const ulna_lstm_desc *desc = call->desc;
    ULNA_TRY(ulna_need_clip(call, desc->gate_clip, "gate_clip"));
    ULNA_TRY(ulna_need_clip(call, desc->cell_clip, "cell_clip"));
    ULNA_TRY(ulna_need_clip(call, desc->projection_clip, "projection_clip"));
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        ULNA_TRY(need_scale(call, desc->sum_scales[gate], "sum_scales"));
    }
    if (desc->hidden_zero_point < INT16_MIN || desc->hidden_zero_point > INT16_MAX) {
        return ULNA_INVALID(call, "hidden_zero_point %d does not fit 16 bits",
                            desc->hidden_zero_point);
    }
    return need_scale(call, desc->hidden_scale, "hidden_scale");
}

static ulna_status need_real_of_shape(const ulna_op_call *call, size_t input, const char *what,
                                      const ulna_shape *shape) {
    ULNA_TRY(ulna_need_real(call, call->inputs[input], what));
    return ulna_need_shape(call, call->inputs[input], what, shape);
}

static ulna_status check_gates(const ulna_op_call *call, int64_t units) {
    if (!ulna_gate_at(call, ULNA_LSTM_INPUT).input_weights &&
        !ulna_gate_at(call, ULNA_LSTM_FORGET).input_weights) {
        return ULNA_INVALID(call, "the input gate and the forget gate cannot both be left out");
    }
    const ulna_shape row = {1, {units}};
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        if (!ulna_gate_at(call, gate).input_weights &&
            (call->inputs[ULNA_LSTM_PEEPHOLES + gate] || call->inputs[ULNA_LSTM_NORMS + gate])) {
            return ULNA_INVALID(call, "a gate with no weights cannot have a peephole or a norm");
        }
        ULNA_TRY(need_real_of_shape(call, ULNA_LSTM_PEEPHOLES + gate, "a peephole", &row));
        ULNA_TRY(need_real_of_shape(call, ULNA_LSTM_NORMS + gate, "a norm", &row));
    }
    return ULNA_OK;
}

// Only fixed point gives a meaning to a bias of plain integers.
static ulna_status check_biases(const ulna_op_call *call) {
    if (is_fixed_point(call)) {
        return ULNA_OK;
    }
    const char *what = "outside fixed point, a bias";
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        ULNA_TRY(ulna_need_real(call, ulna_gate_at(call, gate).bias, what));
    }
    return ulna_need_real(call, call->inputs[ULNA_LSTM_PROJECTION_BIAS], what);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *projection = call->inputs[ULNA_LSTM_PROJECTION];
    const ulna_tensor *projection_bias = call->inputs[ULNA_LSTM_PROJECTION_BIAS];
    ULNA_TRY(check_desc(call));
    ULNA_TRY(ulna_check_row_quantizing(call, desc->quantize_rows));
    for (size_t gate = ULNA_LSTM_CANDIDATE; gate <= ULNA_LSTM_OUTPUT; gate++) {
        if (!ulna_gate_at(call, gate).input_weights) {
            return ULNA_INVALID(call, "the candidate and the output gate need weights");
        }
    }
    if (projection_bias && !projection) {
        return ULNA_INVALID(call, "a projection bias needs a projection");
    }
    ulna_sequence_sizes sizes;
    ULNA_TRY(ulna_infer_sequence(call, desc->order, ULNA_LSTM_GATES, projection, &sizes));
    ULNA_TRY(check_gates(call, sizes.units));
    ULNA_TRY(need_real_of_shape(call, ULNA_LSTM_CELL, "the cell state",
                                &(ulna_shape){2, {sizes.batch, sizes.units}}));
    ULNA_TRY(need_real_of_shape(call, ULNA_LSTM_PROJECTION, "the projection",
                                &(ulna_shape){2, {sizes.outputs, sizes.units}}));
    ULNA_TRY(ulna_need_shape(call, projection_bias, "the projection bias",
                             &(ulna_shape){1, {sizes.outputs}}));
    ulna_describe_state(call->outputs[2], call->inputs[ULNA_LSTM_CELL], sizes.batch, sizes.units);
    if (call->outputs[2]->quantization.count) {
        return ULNA_CANNOT(call, "the cell state must have a single scale");
    }
    return check_biases(call);
}

static bool widen(const ulna_op_call *call) {
    return !is_fixed_point(call);
}

static size_t scratch_size(const ulna_op_call *call) {
    if (is_fixed_point(call)) {
        return ulna_lstm_fixed_scratch_size(call);
    }
    return ulna_size_mul(ulna_row_length(call->outputs[2]), ULNA_LSTM_GATES * sizeof(float));
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_lstm_desc *desc = call->desc;
    ulna_start_state(call->outputs[2], call->inputs[ULNA_LSTM_CELL]);
    return ulna_run_sequence(call, desc->order,
                             is_fixed_point(call) ? ulna_lstm_fixed_step : ulna_lstm_float_step);
}

const ulna_op_def ulna_op_lstm_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_lstm_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = ULNA_LSTM_INPUT_COUNT,
    .min_outputs = 3,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .widen = widen,
    .macs = ulna_sequence_macs,
};
