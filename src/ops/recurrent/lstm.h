// One time step of an LSTM, in floats and in fixed point.
#ifndef ULNA_OPS_RECURRENT_LSTM_H
#define ULNA_OPS_RECURRENT_LSTM_H

#include "ops/recurrent/sequence.h"

// Its scratch is a row of floats for each gate.
ulna_sequence_step ulna_lstm_float_step;

size_t ulna_lstm_fixed_scratch_size(const ulna_op_call *call);
ulna_sequence_step ulna_lstm_fixed_step;

#endif
