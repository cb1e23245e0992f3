// The plain recurrent layer: one gate, whose activation is the next hidden state.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/recurrent/gate.h"

#include <string.h>

enum { BIAS = ULNA_SEQUENCE_GATES + 2 }; // after the two matrices of weights

static const ulna_field fields[] = {
    ULNA_ORDER_FIELDS(ulna_rnn_desc),
    ULNA_ACTIVATION_FIELDS(ulna_rnn_desc, activation, ULNA_TANH),
    {ULNA_FIELD(ulna_rnn_desc, gate_clip, FLOAT)},
    {ULNA_FIELD(ulna_rnn_desc, quantize_rows, BOOL)},
    {0},
};

static ulna_status infer(const ulna_op_call *call) {
    const ulna_rnn_desc *desc = call->desc;
    ulna_sequence_sizes sizes;
    ULNA_TRY(ulna_need_clip(call, desc->gate_clip, "gate_clip"));
    ULNA_TRY(ulna_check_row_quantizing(call, desc->quantize_rows));
    ULNA_TRY(ulna_need_real(call, ulna_gate_at(call, 0).bias, "the bias"));
    return ulna_infer_sequence(call, desc->order, 1, NULL, &sizes);
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul(ulna_row_length(call->outputs[1]), sizeof(float));
}

static void step(const ulna_op_call *call, size_t row, size_t item) {
    const ulna_rnn_desc *desc = call->desc;
    const size_t units = ulna_row_length(call->outputs[1]);
    float *hidden = ulna_float_row(call->outputs[1], item);
    float *sums = call->scratch;
    ulna_gate_sums(sums, ulna_gate_at(call, 0), ulna_float_row(call->inputs[0], row), hidden,
                   desc->quantize_rows);
    ulna_activate_row(sums, units, desc->gate_clip, &desc->activation);
    memcpy(hidden, sums, units * sizeof *sums);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_rnn_desc *desc = call->desc;
    return ulna_run_sequence(call, desc->order, step);
}

const ulna_op_def ulna_op_rnn_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_rnn_desc),
    .fields = fields,
    .min_inputs = BIAS,
    .max_inputs = BIAS + 1,
    .optional_inputs = ULNA_BIT(ULNA_SEQUENCE_HIDDEN) | ULNA_BIT(ULNA_SEQUENCE_LENGTHS),
    .min_outputs = 2,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .widen = ulna_widen_always,
    .macs = ulna_sequence_macs,
};
