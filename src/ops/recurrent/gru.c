// The gated recurrent unit.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/recurrent/gate.h"

// Each gate has three inputs, and its bias is the last.
enum {
    UPDATE_BIAS = ULNA_SEQUENCE_GATES + (3 * ULNA_GRU_UPDATE) + 2,
    RESET_BIAS = ULNA_SEQUENCE_GATES + (3 * ULNA_GRU_RESET) + 2,
    CANDIDATE_BIAS = ULNA_SEQUENCE_GATES + (3 * ULNA_GRU_CANDIDATE) + 2,
};

static const ulna_field fields[] = {
    ULNA_ORDER_FIELDS(ulna_gru_desc),
    ULNA_ACTIVATION_FIELDS(ulna_gru_desc, gate_activation, ULNA_SIGMOID),
    ULNA_ACTIVATION_FIELDS(ulna_gru_desc, candidate_activation, ULNA_TANH),
    {ULNA_FIELD(ulna_gru_desc, gate_clip, FLOAT)},
    {ULNA_FIELD(ulna_gru_desc, reset_after, BOOL)},
    {ULNA_FIELD(ulna_gru_desc, quantize_rows, BOOL)},
    {0},
};

static ulna_status infer(const ulna_op_call *call) {
    const ulna_gru_desc *desc = call->desc;
    ulna_sequence_sizes sizes;
    ULNA_TRY(ulna_need_clip(call, desc->gate_clip, "gate_clip"));
    ULNA_TRY(ulna_check_row_quantizing(call, desc->quantize_rows));
    ULNA_TRY(ulna_infer_sequence(call, desc->order, ULNA_GRU_GATES, NULL, &sizes));
    for (size_t gate = 0; gate < ULNA_GRU_GATES; gate++) {
        ULNA_TRY(ulna_need_real(call, ulna_gate_at(call, gate).bias, "a gate's bias"));
    }
    ULNA_TRY(ulna_need_real(call, call->inputs[ULNA_GRU_RECURRENT_BIAS], "the recurrent bias"));
    return ulna_need_shape(call, call->inputs[ULNA_GRU_RECURRENT_BIAS], "the recurrent bias",
                           &(ulna_shape){1, {sizes.units}});
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul(ulna_row_length(call->outputs[1]), 4 * sizeof(float));
}

static void step(const ulna_op_call *call, size_t row, size_t item) {
    const ulna_gru_desc *desc = call->desc;
    const size_t units = ulna_row_length(call->outputs[1]);
    const float *x = ulna_float_row(call->inputs[ULNA_SEQUENCE_X], row);
    float *hidden = ulna_float_row(call->outputs[1], item);
    float *update = call->scratch;
    float *reset = update + units;
    float *candidate = reset + units;
    float *recurrent = candidate + units;
    ulna_gate_sums(update, ulna_gate_at(call, ULNA_GRU_UPDATE), x, hidden, desc->quantize_rows);
    ulna_gate_sums(reset, ulna_gate_at(call, ULNA_GRU_RESET), x, hidden, desc->quantize_rows);
    ulna_activate_row(update, units, desc->gate_clip, &desc->gate_activation);
    ulna_activate_row(reset, units, desc->gate_clip, &desc->gate_activation);

    const ulna_gate gate = ulna_gate_at(call, ULNA_GRU_CANDIDATE);
    for (size_t i = 0; !desc->reset_after && i < units; i++) {
        reset[i] *= hidden[i];
    }
    ulna_start_sums(recurrent, call->inputs[ULNA_GRU_RECURRENT_BIAS], units);
    ulna_add_product(recurrent, gate.recurrent_weights, desc->reset_after ? hidden : reset,
                     desc->quantize_rows);
    ulna_start_sums(candidate, gate.bias, units);
    ulna_add_product(candidate, gate.input_weights, x, desc->quantize_rows);
    for (size_t i = 0; i < units; i++) {
        candidate[i] += desc->reset_after ? reset[i] * recurrent[i] : recurrent[i];
    }
    ulna_activate_row(candidate, units, desc->gate_clip, &desc->candidate_activation);

    for (size_t i = 0; i < units; i++) {
        hidden[i] = (update[i] * hidden[i]) + ((1 - update[i]) * candidate[i]);
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_gru_desc *desc = call->desc;
    return ulna_run_sequence(call, desc->order, step);
}

const ulna_op_def ulna_op_gru_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_gru_desc),
    .fields = fields,
    .min_inputs = CANDIDATE_BIAS,
    .max_inputs = ULNA_GRU_RECURRENT_BIAS + 1,
    .optional_inputs = ULNA_BIT(ULNA_SEQUENCE_HIDDEN) | ULNA_BIT(ULNA_SEQUENCE_LENGTHS) |
                       ULNA_BIT(UPDATE_BIAS) | ULNA_BIT(RESET_BIAS),
    .min_outputs = 2,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .widen = ulna_widen_always,
    .macs = ulna_sequence_macs,
};
