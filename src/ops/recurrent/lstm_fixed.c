// One step of an LSTM in fixed point: plain matrix products around the cell of
// semantics/fixed_lstm.h.
#include "ops/elements.h"
#include "ops/recurrent/lstm.h"
#include "semantics/fixed_lstm.h"

// A row of stored numbers.
typedef struct operand {
    int32_t *values;
    float scale;
    int32_t zero_point;
} operand;

// The input and the hidden state; the cell state and the result; two products for each gate.
size_t ulna_lstm_fixed_scratch_size(const ulna_op_call *call) {
    const size_t operands =
        ulna_row_length(call->inputs[ULNA_SEQUENCE_X]) + ulna_row_length(call->outputs[1]);
    const size_t rows = ulna_size_mul(ulna_row_length(call->outputs[2]), 2 + (2 * ULNA_LSTM_GATES));
    return ulna_size_mul(ulna_size_add(operands, rows), sizeof(int32_t));
}

static operand load_row(const ulna_tensor *tensor, size_t row, int32_t *values) {
    const size_t count = ulna_row_length(tensor);
    for (size_t i = 0; i < count; i++) {
        values[i] = (int32_t)ulna_load_integer(tensor, (row * count) + i);
    }
    return (operand){values, tensor->quantization.scale, tensor->quantization.zero_point};
}

static void store_row(const ulna_tensor *tensor, size_t row, const int32_t *values) {
    const size_t count = ulna_row_length(tensor);
    for (size_t i = 0; i < count; i++) {
        ulna_store_integer(tensor, (row * count) + i, values[i]);
    }
}

// An 8-bit matrix times the operand, plus the bias. Either tensor may be NULL.
static void multiply(const ulna_tensor *matrix, operand x, const ulna_tensor *bias, int32_t *sums) {
    for (size_t row = 0; matrix && row < (size_t)matrix->shape.dims[0]; row++) {
        const ulna_quantization *own = &matrix->quantization;
        const size_t depth = ulna_row_length(matrix);
        const int32_t flip = matrix->type == ULNA_INT8 ? 0x80 : 0;
        int64_t sum = bias ? ulna_bias_in_sum_units(bias, row, x.scale, own->scale) : 0;
        for (size_t i = 0; i < depth; i++) {
            const int32_t weight =
                (((const uint8_t *)matrix->data)[(row * depth) + i] ^ flip) - flip;
            sum = ulna_int_add(sum, (weight - own->zero_point) * (x.values[i] - x.zero_point));
        }
        sums[row] = ulna_saturate32(sum);
    }
}

void ulna_lstm_fixed_step(const ulna_op_call *call, size_t row, size_t item) {
    const ulna_tensor *const *inputs = call->inputs;
    const ulna_fixed_lstm lstm = ulna_fixed_lstm_of(call->desc, inputs, call->outputs[1]);
    const size_t units = lstm.units;
    const size_t outputs = ulna_row_length(call->outputs[1]);
    int32_t *gates = call->scratch;
    int32_t *recurrent = gates + (ULNA_LSTM_GATES * units);
    int32_t *result = recurrent + (ULNA_LSTM_GATES * units);
    const operand cell = load_row(call->outputs[2], item, result + units);
    const operand hidden = load_row(call->outputs[1], item, cell.values + units);
    const operand x = load_row(inputs[ULNA_SEQUENCE_X], row, hidden.values + outputs);
    for (size_t i = 0; i < ULNA_LSTM_GATES; i++) {
        const ulna_gate gate = ulna_gate_at(call, i);
        multiply(gate.input_weights, x, ulna_fixed_gemm_bias(inputs, i), gates + (i * units));
        multiply(gate.recurrent_weights, hidden, NULL, recurrent + (i * units));
    }
    ulna_fixed_lstm_step(&lstm, (ulna_fixed_rows){units, gates, recurrent, cell.values, result});
    if (inputs[ULNA_LSTM_PROJECTION]) {
        multiply(inputs[ULNA_LSTM_PROJECTION],
                 (operand){result, lstm.result_scale, lstm.result.zero_point},
                 inputs[ULNA_LSTM_PROJECTION_BIAS], hidden.values);
        ulna_fixed_rescale(&lstm, lstm.projection, hidden.values, outputs);
        result = hidden.values;
    }
    store_row(call->outputs[1], item, result);
    store_row(call->outputs[2], item, cell.values);
}
