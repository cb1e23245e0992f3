#include "formats/recurrent.h"

// Sets two tensors side by side, or passes on the first if there is no second.
static const ulna_tensor *join_features(ulna_network *network, const ulna_tensor *a,
                                        const ulna_tensor *b) {
    if (!a || !b) {
        return a;
    }
    const ulna_tensor *parts[] = {a, b};
    for (size_t i = 0; i < 2; i++) {
        if (ulna_is_quantized(parts[i])) {
            parts[i] = ulna_add_convert(network, NULL, parts[i], ULNA_FLOAT32, NULL);
        }
    }
    return ulna_add_concat(network, NULL, parts, 2, -1);
}

ulna_lstm_weights ulna_listed_lstm_weights(ulna_network *network, const ulna_tensor *const *inputs,
                                           const ulna_lstm_places *at) {
    enum { RECURRENT = 4, PEEPHOLES = 8, BIASES = 11, PROJECTION = 15, PROJECTION_BIAS };
    const ulna_tensor *const *listed = inputs + at->weights;
    ulna_lstm_weights w = {.projection = listed[PROJECTION],
                           .projection_bias = listed[PROJECTION_BIAS]};
    for (size_t gate = listed[ULNA_LSTM_INPUT] ? 0 : 1; gate < ULNA_LSTM_GATES; gate++) {
        const ulna_tensor *more =
            at->auxiliary_weights ? inputs[at->auxiliary_weights + gate] : NULL;
        w.gates[gate] = (ulna_gate){join_features(network, listed[gate], more),
                                    listed[RECURRENT + gate], listed[BIASES + gate]};
        w.norms[gate] = at->norms ? inputs[at->norms + gate] : NULL;
        if (gate != ULNA_LSTM_CANDIDATE) {
            w.peepholes[gate] = listed[PEEPHOLES + gate - (gate == ULNA_LSTM_OUTPUT)];
        }
    }
    return w;
}

void ulna_add_listed_rnn(ulna_network *network, const ulna_tensor *x,
                         const ulna_tensor *const *listed, const ulna_tensor *auxiliary_weights,
                         const ulna_rnn_desc *desc, const ulna_tensor **results) {
    const ulna_gate gate = {join_features(network, listed[0], auxiliary_weights), listed[1],
                            listed[2]};
    ulna_add_rnn(network, NULL, &(ulna_sequence){x, listed[3]}, &gate, desc, results);
}

const ulna_tensor *ulna_input_of_direction(ulna_network *network, const ulna_tensor *x,
                                           const ulna_tensor *auxiliary, bool has_weights,
                                           bool is_backward) {
    if (has_weights) {
        return join_features(network, x, auxiliary);
    }
    return auxiliary && is_backward ? auxiliary : x;
}
