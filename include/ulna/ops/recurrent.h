// Recurrent layers. They are pure: states go in as tensors and come out as tensors, so use
// ulna_add_state() to carry one from run to run. Weights are ordinary inputs, constant or not, and
// may be float or quantised. Each state comes out encoded as it went in, or else like `x`.
// An activation is ULNA_TANH, or any function from ULNA_RELU to ULNA_ELU.
//
// `quantize_rows` is dynamic quantisation, for a float input and 8-bit weights: each row that a
// matrix multiplies, such as one step's input or hidden state, is first rounded to 8 bits by its
// own range. A backend that refuses is offered the layer without it.
#ifndef ULNA_OPS_RECURRENT_H
#define ULNA_OPS_RECURRENT_H

#include <ulna/ops/elementwise.h>
#include <ulna/ops/moving.h>

ULNA_BEGIN_DECLS

// What an RNN, a GRU or an LSTM runs over: its first three inputs. Output 0 has the hidden state
// after each step, shaped like `x` but for the last axis, and output 1 has the final one.
typedef struct ulna_sequence {
    const ulna_tensor *x;      // [time, batch, features], or [batch, features] for a single step
    const ulna_tensor *hidden; // [batch, outputs]; NULL for zeros
    // [batch] of int32 or int64, or NULL. Steps past a sequence's length are not taken and give
    // zeros; a length of 0 also gives zeros as the final states.
    const ulna_tensor *lengths;
} ulna_sequence;

typedef struct ulna_sequence_order {
    bool batch_major; // `x` and output 0 are [batch, time, ...]
    bool reverse;     // from each sequence's last step to its first; results keep their places
} ulna_sequence_order;

// Three inputs that give the sum: input_weights * x + recurrent_weights * hidden + bias.
typedef struct ulna_gate {
    const ulna_tensor *input_weights;     // [units, features]
    const ulna_tensor *recurrent_weights; // [units, outputs]
    const ulna_tensor *bias;              // [units], or NULL
} ulna_gate;

// ---- RNN: hidden = activation(the gate's sum)

typedef struct ulna_rnn_desc {
    ulna_sequence_order order;
    ulna_unary_desc activation; // tanh if its function is 0
    float gate_clip;            // bounds the sum on both sides; 0 for no bound
    bool quantize_rows;
} ulna_rnn_desc;

// Returns output 0, and writes both outputs unless `outputs` is NULL.
static inline const ulna_tensor *ulna_add_rnn(ulna_network *network, const char *name,
                                              const ulna_sequence *sequence, const ulna_gate *gate,
                                              const ulna_rnn_desc *desc,
                                              const ulna_tensor *outputs[2]) {
    const ulna_tensor *inputs[] = {sequence->x,         sequence->hidden,        sequence->lengths,
                                   gate->input_weights, gate->recurrent_weights, gate->bias};
    const ulna_layer_spec spec = {ULNA_OP_RNN, name, desc, sizeof *desc, inputs, 6, 2, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

// ---- GRU: hidden = update * hidden + (1 - update) * candidate

enum { ULNA_GRU_UPDATE, ULNA_GRU_RESET, ULNA_GRU_CANDIDATE, ULNA_GRU_GATES };

typedef struct ulna_gru_weights {
    ulna_gate gates[ULNA_GRU_GATES];
    const ulna_tensor *recurrent_bias; // added to the candidate's recurrent product; may be NULL
} ulna_gru_weights;

typedef struct ulna_gru_desc {
    ulna_sequence_order order;
    ulna_unary_desc gate_activation;      // sigmoid if its function is 0
    ulna_unary_desc candidate_activation; // tanh if its function is 0
    float gate_clip;                      // bounds each sum on both sides; 0 for no bound
    // The reset gate scales the candidate's recurrent product and its bias, as in PyTorch and
    // Keras, and not the hidden state that goes into the product.
    bool reset_after;
    uint8_t : 8, : 8, : 8; // padding, which a program built with an earlier header leaves unset
    bool quantize_rows;
} ulna_gru_desc;

// Returns output 0, and writes both outputs unless `outputs` is NULL.
static inline const ulna_tensor *ulna_add_gru(ulna_network *network, const char *name,
                                              const ulna_sequence *sequence,
                                              const ulna_gru_weights *weights,
                                              const ulna_gru_desc *desc,
                                              const ulna_tensor *outputs[2]) {
    const ulna_tensor *inputs[13] = {sequence->x, sequence->hidden, sequence->lengths};
    for (int gate = 0; gate < ULNA_GRU_GATES; gate++) {
        inputs[3 + (3 * gate)] = weights->gates[gate].input_weights;
        inputs[4 + (3 * gate)] = weights->gates[gate].recurrent_weights;
        inputs[5 + (3 * gate)] = weights->gates[gate].bias;
    }
    inputs[12] = weights->recurrent_bias;
    const ulna_layer_spec spec = {ULNA_OP_GRU, name, desc, sizeof *desc, inputs, 13, 2, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

// ---- LSTM: cell = forget * cell + input * candidate, and hidden = output * activation(cell)
//
// It runs in fixed point, as TFLite and NNAPI define that, when `x` and the hidden state have 8 or
// 16 bits and the matrices 8, all quantised per tensor; the cell state is int16 with a scale from
// 2^-15 to 2^-9 that is a power of two; peepholes and norms are int16; and the activations are the
// default ones with no `gate_clip`. A bias is then int32 or int64, in units of its own scale, or
// else of its weights' scale times their input's, or with layer norm of the norm's scale / 1024.

enum { ULNA_LSTM_INPUT, ULNA_LSTM_FORGET, ULNA_LSTM_CANDIDATE, ULNA_LSTM_OUTPUT, ULNA_LSTM_GATES };

typedef struct ulna_lstm_weights {
    // Leave out all of the input gate or of the forget gate to couple it: it is 1 minus the other.
    ulna_gate gates[ULNA_LSTM_GATES];
    // The rest may be NULL.
    // [units]: adds itself times the cell state to the sum; for the output gate, the new state.
    const ulna_tensor *peepholes[ULNA_LSTM_GATES];
    // [units]: the sum is normalised over the units and scaled by this, before its bias is added.
    const ulna_tensor *norms[ULNA_LSTM_GATES];
    const ulna_tensor *projection;      // [outputs, units], applied to the hidden state
    const ulna_tensor *projection_bias; // [outputs]
} ulna_lstm_weights;

typedef struct ulna_lstm_desc {
    ulna_sequence_order order;
    ulna_unary_desc gate_activation;             // sigmoid if its function is 0
    ulna_unary_desc candidate_activation;        // tanh if its function is 0
    ulna_unary_desc cell_activation;             // tanh if its function is 0
    float gate_clip, cell_clip, projection_clip; // bounds on both sides; 0 for none
    // In fixed point: the scale of each gate's 16-bit sum before layer norm; 0 means 2^-12.
    float sum_scales[ULNA_LSTM_GATES];
    // In fixed point: the encoding of the hidden state before the projection, whose stored numbers
    // are the result if there is no projection. A scale of 0 means the hidden state's own.
    float hidden_scale;
    int32_t hidden_zero_point;
    bool quantize_rows;
} ulna_lstm_desc;

// `cell` is [batch, units], or NULL for zeros, and output 2 is its final value. Returns output 0,
// and writes all three outputs unless `outputs` is NULL.
static inline const ulna_tensor *
ulna_add_lstm(ulna_network *network, const char *name, const ulna_sequence *sequence,
              const ulna_tensor *cell, const ulna_lstm_weights *weights, const ulna_lstm_desc *desc,
              const ulna_tensor *outputs[3]) {
    const ulna_tensor *inputs[26] = {sequence->x, sequence->hidden, sequence->lengths};
    for (int gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        inputs[3 + (3 * gate)] = weights->gates[gate].input_weights;
        inputs[4 + (3 * gate)] = weights->gates[gate].recurrent_weights;
        inputs[5 + (3 * gate)] = weights->gates[gate].bias;
        inputs[15 + gate] = weights->peepholes[gate];
        inputs[19 + gate] = weights->norms[gate];
    }
    inputs[23] = weights->projection;
    inputs[24] = weights->projection_bias;
    inputs[25] = cell;
    const ulna_layer_spec spec = {ULNA_OP_LSTM, name, desc, sizeof *desc, inputs, 26, 3, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

// ---- Bidirectional layers: a forward layer and a reversed one, each starting from zeros, whose
// outputs are joined on the last axis. To give or keep their states, add the two yourself.

static inline const ulna_tensor *ulna_add_bidirectional_rnn(ulna_network *network, const char *name,
                                                            const ulna_tensor *x,
                                                            const ulna_tensor *lengths,
                                                            const ulna_gate weights[2],
                                                            const ulna_rnn_desc *desc) {
    const ulna_sequence sequence = {x, NULL, lengths};
    ulna_rnn_desc way = *desc;
    const ulna_tensor *halves[2];
    for (int i = 0; i < 2; i++) {
        way.order.reverse = i == 1;
        halves[i] = ulna_add_rnn(network, name, &sequence, &weights[i], &way, NULL);
    }
    return ulna_add_concat(network, name, halves, 2, -1);
}

static inline const ulna_tensor *ulna_add_bidirectional_gru(ulna_network *network, const char *name,
                                                            const ulna_tensor *x,
                                                            const ulna_tensor *lengths,
                                                            const ulna_gru_weights weights[2],
                                                            const ulna_gru_desc *desc) {
    const ulna_sequence sequence = {x, NULL, lengths};
    ulna_gru_desc way = *desc;
    const ulna_tensor *halves[2];
    for (int i = 0; i < 2; i++) {
        way.order.reverse = i == 1;
        halves[i] = ulna_add_gru(network, name, &sequence, &weights[i], &way, NULL);
    }
    return ulna_add_concat(network, name, halves, 2, -1);
}

static inline const ulna_tensor *ulna_add_bidirectional_lstm(ulna_network *network,
                                                             const char *name, const ulna_tensor *x,
                                                             const ulna_tensor *lengths,
                                                             const ulna_lstm_weights weights[2],
                                                             const ulna_lstm_desc *desc) {
    const ulna_sequence sequence = {x, NULL, lengths};
    ulna_lstm_desc way = *desc;
    const ulna_tensor *halves[2];
    for (int i = 0; i < 2; i++) {
        way.order.reverse = i == 1;
        halves[i] = ulna_add_lstm(network, name, &sequence, NULL, &weights[i], &way, NULL);
    }
    return ulna_add_concat(network, name, halves, 2, -1);
}

// ---- SVDF: one step of filters that each remember their last few responses

typedef struct ulna_svdf_weights {
    const ulna_tensor *feature_weights; // [filters, features]
    const ulna_tensor *time_weights;    // [filters, memory], the oldest response first
    const ulna_tensor *bias;            // [filters / rank], or NULL
} ulna_svdf_weights;

typedef struct ulna_svdf_desc {
    int32_t rank;       // how many neighbouring filters add up to one unit; 0 means 1
    bool quantize_rows; // for the feature weights
} ulna_svdf_desc;

// `x` is [batch, features] and `state` is [batch, filters * memory]. Returns output 0, which is
// [batch, filters / rank], and writes it and the next state unless `outputs` is NULL.
static inline const ulna_tensor *ulna_add_svdf(ulna_network *network, const char *name,
                                               const ulna_tensor *x, const ulna_tensor *state,
                                               const ulna_svdf_weights *weights,
                                               const ulna_svdf_desc *desc,
                                               const ulna_tensor *outputs[2]) {
    const ulna_tensor *inputs[] = {x, state, weights->feature_weights, weights->time_weights,
                                   weights->bias};
    const ulna_layer_spec spec = {ULNA_OP_SVDF, name, desc, sizeof *desc, inputs, 5, 2, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
