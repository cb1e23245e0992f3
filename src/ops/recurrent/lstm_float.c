// One step of an LSTM in float32.
#include "ops/recurrent/gate.h"
#include "ops/recurrent/lstm.h"

#include <math.h>
#include <string.h>

typedef struct step_rows {
    size_t units;
    const float *x;
    float *hidden, *cell;
} step_rows;

static void normalize(float *sums, size_t units, const float *norm, const ulna_tensor *bias) {
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < units; i++) {
        mean += sums[i];
    }
    mean /= (double)units;
    for (size_t i = 0; i < units; i++) {
        variance += (sums[i] - mean) * (sums[i] - mean);
    }
    const double factor = 1 / sqrt((variance / (double)units) + ULNA_LSTM_EPSILON);
    for (size_t i = 0; i < units; i++) {
        const float shift = bias ? ((const float *)bias->data)[i] : 0;
        sums[i] = ((float)((sums[i] - mean) * factor) * norm[i]) + shift;
    }
}

// Returns the gate's row of the scratch, which is not written if the gate is coupled.
static float *open_gate(const ulna_op_call *call, size_t index, const step_rows *rows) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *peephole = call->inputs[ULNA_LSTM_PEEPHOLES + index];
    const ulna_tensor *norm = call->inputs[ULNA_LSTM_NORMS + index];
    const ulna_gate gate = ulna_gate_at(call, index);
    float *sums = (float *)call->scratch + (index * rows->units);
    if (!gate.input_weights) {
        return sums;
    }
    const ulna_gate inner = {gate.input_weights, gate.recurrent_weights, norm ? NULL : gate.bias};
    ulna_gate_sums(sums, inner, rows->x, rows->hidden, desc->quantize_rows);
    for (size_t i = 0; peephole && i < rows->units; i++) {
        sums[i] += ((const float *)peephole->data)[i] * rows->cell[i];
    }
    if (norm) {
        normalize(sums, rows->units, norm->data, gate.bias);
    }
    ulna_activate_row(sums, rows->units, desc->gate_clip,
                      index == ULNA_LSTM_CANDIDATE ? &desc->candidate_activation
                                                   : &desc->gate_activation);
    return sums;
}

static void update_cell(const ulna_op_call *call, const step_rows *rows) {
    const ulna_lstm_desc *desc = call->desc;
    const float *input = open_gate(call, ULNA_LSTM_INPUT, rows);
    const float *forget = open_gate(call, ULNA_LSTM_FORGET, rows);
    const float *candidate = open_gate(call, ULNA_LSTM_CANDIDATE, rows);
    const bool has_input = ulna_gate_at(call, ULNA_LSTM_INPUT).input_weights;
    const bool has_forget = ulna_gate_at(call, ULNA_LSTM_FORGET).input_weights;
    for (size_t i = 0; i < rows->units; i++) {
        const float kept = has_forget ? forget[i] : 1 - input[i];
        const float admitted = has_input ? input[i] : 1 - kept;
        rows->cell[i] = (kept * rows->cell[i]) + (admitted * candidate[i]);
    }
    ulna_clip_row(rows->cell, rows->units, desc->cell_clip);
}

void ulna_lstm_float_step(const ulna_op_call *call, size_t row, size_t item) {
    const ulna_lstm_desc *desc = call->desc;
    const step_rows rows = {.units = ulna_row_length(call->outputs[2]),
                            .x = ulna_float_row(call->inputs[ULNA_SEQUENCE_X], row),
                            .hidden = ulna_float_row(call->outputs[1], item),
                            .cell = ulna_float_row(call->outputs[2], item)};
    update_cell(call, &rows);
    const float *output = open_gate(call, ULNA_LSTM_OUTPUT, &rows);

    // The input gate's row is free by now.
    const ulna_tensor *projection = call->inputs[ULNA_LSTM_PROJECTION];
    float *result = projection ? call->scratch : rows.hidden;
    memcpy(result, rows.cell, rows.units * sizeof *result);
    ulna_activate_row(result, rows.units, 0, &desc->cell_activation);
    for (size_t i = 0; i < rows.units; i++) {
        result[i] *= output[i];
    }
    if (projection) {
        const size_t outputs = ulna_row_length(call->outputs[1]);
        ulna_start_sums(rows.hidden, call->inputs[ULNA_LSTM_PROJECTION_BIAS], outputs);
        ulna_add_product(rows.hidden, projection, result, desc->quantize_rows);
        ulna_clip_row(rows.hidden, outputs, desc->projection_clip);
    }
}
