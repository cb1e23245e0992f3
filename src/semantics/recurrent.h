// Where a recurrent layer has each of its inputs.
#ifndef ULNA_SEMANTICS_RECURRENT_H
#define ULNA_SEMANTICS_RECURRENT_H

#include <ulna/ops/recurrent.h>

enum { ULNA_SEQUENCE_X, ULNA_SEQUENCE_HIDDEN, ULNA_SEQUENCE_LENGTHS, ULNA_SEQUENCE_GATES };

enum {
    ULNA_LSTM_PEEPHOLES = ULNA_SEQUENCE_GATES + (3 * ULNA_LSTM_GATES),
    ULNA_LSTM_NORMS = ULNA_LSTM_PEEPHOLES + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION = ULNA_LSTM_NORMS + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION_BIAS,
    ULNA_LSTM_CELL,
    ULNA_LSTM_INPUT_COUNT,
};

static inline ulna_gate ulna_gate_inputs(const ulna_tensor *const *inputs, size_t gate) {
    const ulna_tensor *const *tensors = inputs + ULNA_SEQUENCE_GATES + (3 * gate);
    return (ulna_gate){tensors[0], tensors[1], tensors[2]};
}

#endif
