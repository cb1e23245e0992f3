// TFLite and NNAPI list the tensors of a recurrent operator in the same way.
#ifndef ULNA_FORMATS_RECURRENT_H
#define ULNA_FORMATS_RECURRENT_H

#include <ulna/ops.h>

// Where each group of one LSTM's tensors starts among the inputs; 0 for a group that it lacks.
typedef struct ulna_lstm_places {
    size_t weights, states, norms, auxiliary_weights;
} ulna_lstm_places;

ulna_lstm_weights ulna_listed_lstm_weights(ulna_network *network, const ulna_tensor *const *inputs,
                                           const ulna_lstm_places *at);

// `listed` are the weights, recurrent weights, bias and state. Gives the sequence and the last
// state.
void ulna_add_listed_rnn(ulna_network *network, const ulna_tensor *x,
                         const ulna_tensor *const *listed, const ulna_tensor *auxiliary_weights,
                         const ulna_rnn_desc *desc, const ulna_tensor **results);

// What one direction of a bidirectional operator reads. An auxiliary input with weights is more
// features for both directions. Without, it is the backward direction's input.
const ulna_tensor *ulna_input_of_direction(ulna_network *network, const ulna_tensor *x,
                                           const ulna_tensor *auxiliary, bool has_weights,
                                           bool is_backward);

#endif
