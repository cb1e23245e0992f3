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

// Sets two tensors side by side, or passes on the first if there is no second.
const ulna_tensor *ulna_join_features(ulna_network *network, const ulna_tensor *a,
                                      const ulna_tensor *b);

// What one way of a bidirectional operator reads. An auxiliary input with weights is more features
// for both ways. Without, it is the backward way's input.
const ulna_tensor *ulna_input_of_way(ulna_network *network, const ulna_tensor *x,
                                     const ulna_tensor *auxiliary, bool has_weights,
                                     bool is_backward);

#endif
