// The LSTM's inputs past its gates, and its step in each kind of arithmetic.
#ifndef ULNA_OPS_RECURRENT_LSTM_H
#define ULNA_OPS_RECURRENT_LSTM_H

#include "ops/recurrent/sequence.h"

enum {
    ULNA_LSTM_PEEPHOLES = ULNA_SEQUENCE_GATES + (3 * ULNA_LSTM_GATES),
    ULNA_LSTM_NORMS = ULNA_LSTM_PEEPHOLES + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION = ULNA_LSTM_NORMS + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION_BIAS,
    ULNA_LSTM_CELL,
    ULNA_LSTM_INPUT_COUNT,
};

// Its scratch is a row of floats for each gate.
ulna_step ulna_lstm_float_step;

// Whether the layer meets the public header's conditions for fixed point.
bool ulna_lstm_is_fixed_point(const ulna_op_call *call);
size_t ulna_lstm_fixed_scratch_size(const ulna_op_call *call);
ulna_step ulna_lstm_fixed_step;

#endif
