// Where a recurrent layer has each of its inputs, and what its lengths mean.
#ifndef ULNA_SEMANTICS_RECURRENT_H
#define ULNA_SEMANTICS_RECURRENT_H

#include "base/errors.h"

#include <ulna/ops/recurrent.h>

enum { ULNA_SEQUENCE_X, ULNA_SEQUENCE_HIDDEN, ULNA_SEQUENCE_LENGTHS, ULNA_SEQUENCE_GATES };

enum { ULNA_GRU_RECURRENT_BIAS = ULNA_SEQUENCE_GATES + (3 * ULNA_GRU_GATES) };

enum {
    ULNA_LSTM_PEEPHOLES = ULNA_SEQUENCE_GATES + (3 * ULNA_LSTM_GATES),
    ULNA_LSTM_NORMS = ULNA_LSTM_PEEPHOLES + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION = ULNA_LSTM_NORMS + ULNA_LSTM_GATES,
    ULNA_LSTM_PROJECTION_BIAS,
    ULNA_LSTM_CELL,
    ULNA_LSTM_INPUT_COUNT,
};

enum {
    ULNA_SVDF_X,
    ULNA_SVDF_STATE,
    ULNA_SVDF_FEATURE_WEIGHTS,
    ULNA_SVDF_TIME_WEIGHTS,
    ULNA_SVDF_BIAS,
    ULNA_SVDF_INPUT_COUNT,
};

#define ULNA_LSTM_EPSILON 1e-8F // of the layer norm, in floats

static inline ulna_gate ulna_gate_inputs(const ulna_tensor *const *inputs, size_t gate) {
    const ulna_tensor *const *tensors = inputs + ULNA_SEQUENCE_GATES + (3 * gate);
    return (ulna_gate){tensors[0], tensors[1], tensors[2]};
}

// The steps that an item of the batch takes, of an input that has `time`.
static inline int64_t ulna_sequence_length(const ulna_tensor *const *inputs, size_t item,
                                           size_t time) {
    const ulna_tensor *lengths = inputs[ULNA_SEQUENCE_LENGTHS];
    return lengths ? ulna_parameter_at(lengths, item) : (int64_t)time;
}

static inline ulna_status ulna_check_lengths(const ulna_tensor *const *inputs, size_t batch,
                                             size_t time, ulna_error *error) {
    for (size_t item = 0; item < batch; item++) {
        const int64_t length = ulna_sequence_length(inputs, item, time);
        if (length < 0 || length > (int64_t)time) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA,
                             "sequence %zu has length %lld, but the input has %zu steps", item,
                             (long long)length, time);
        }
    }
    return ULNA_OK;
}

#endif
