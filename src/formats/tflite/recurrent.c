// RNN, LSTM and SVDF. Their states are variable tensors, which each operator updates.
#include "formats/recurrent.h"
#include "formats/tflite/mapping.h"

// All that follows the first input is weights, biases and states.
static void read_weights(ulna_tflite_op *op) {
    for (size_t i = 1; i < op->input_count; i++) {
        op->inputs[i] = ulna_tflite_hybrid_weights(op, op->inputs[i]);
    }
}

// Whether it is a dynamic-range operator, by one of its matrices: LiteRT wants them all alike.
static bool is_hybrid(const ulna_tflite_op *op, const ulna_tensor *matrix) {
    return type_of(op->inputs[0]) == ULNA_FLOAT32 && matrix && ulna_is_quantized(matrix) &&
           ulna_type_bits(matrix->type) == 8;
}

static ulna_unary_desc activation_at(ulna_tflite_op *op, size_t field) {
    const ulna_unary_desc desc = ulna_tflite_activation(op, ulna_flat_byte(op->options, field, 0));
    return desc.function ? desc : (ulna_unary_desc){ULNA_LINEAR, 1, 0};
}

static void give_both_directions(ulna_tflite_op *op, const ulna_tensor *const sequences[2],
                                 bool merges) {
    if (merges) {
        op->outputs[0] = ulna_add_concat(op->network, NULL, sequences, 2, -1);
    } else if (op->output_count < 2) {
        REJECT(op, "it needs an output for each direction");
    } else {
        op->outputs[0] = sequences[0];
        op->outputs[1] = sequences[1];
    }
}

// ---- RNN

// Its weights, recurrent weights, bias and state are the inputs from `first` on.
static const ulna_tensor *add_rnn(ulna_tflite_op *op, const ulna_tensor *x, size_t first,
                                  size_t auxiliary_weights, ulna_rnn_desc desc) {
    read_weights(op);
    const ulna_tensor *more = auxiliary_weights ? op->inputs[auxiliary_weights] : NULL;
    const ulna_tensor *outputs[2] = {NULL};
    desc.quantize_rows = !more && is_hybrid(op, op->inputs[first]);
    ulna_add_listed_rnn(op->network, x, op->inputs + first, more, &desc, outputs);
    ulna_tflite_update_variable(op, first + 3, outputs[1]);
    return outputs[0];
}

static void map_rnn(ulna_tflite_op *op) {
    const ulna_rnn_desc desc = {.activation = activation_at(op, 0)};
    op->outputs[0] = add_rnn(op, op->inputs[0], 1, 0, desc);
}

static ulna_rnn_desc sequence_rnn_desc(ulna_tflite_op *op, bool reverse) {
    enum { TIME_MAJOR, ACTIVATION };
    return (ulna_rnn_desc){{!ulna_flat_byte(op->options, TIME_MAJOR, 0), reverse},
                           activation_at(op, ACTIVATION)};
}

static void map_sequence_rnn(ulna_tflite_op *op) {
    const ulna_rnn_desc desc = sequence_rnn_desc(op, false);
    op->outputs[0] = add_rnn(op, op->inputs[0], 1, 0, desc);
}

static void map_bidirectional_rnn(ulna_tflite_op *op) {
    enum { MERGE_OUTPUTS = 2 };
    enum { AUXILIARY = 9, AUXILIARY_WEIGHTS };
    const ulna_tensor *sequences[2];
    for (size_t i = 0; i < 2; i++) {
        const ulna_rnn_desc desc = sequence_rnn_desc(op, i);
        const ulna_tensor *x = ulna_input_of_direction(
            op->network, op->inputs[0], op->inputs[AUXILIARY], op->inputs[AUXILIARY_WEIGHTS], i);
        sequences[i] = add_rnn(op, x, 1 + (4 * i), AUXILIARY_WEIGHTS + i, desc);
    }
    give_both_directions(op, sequences, ulna_flat_byte(op->options, MERGE_OUTPUTS, 0));
}

// ---- LSTM

// A state may be stored in any shape with the right number of elements.
static const ulna_tensor *state_as_rows(ulna_tflite_op *op, size_t index,
                                        const ulna_tensor *recurrent, int axis) {
    const ulna_tensor *state = op->inputs[index];
    if (!state) {
        REJECT(op, "it has no state at input %zu", index);
    }
    if (!state || rank_of(state) == 2 || rank_of(recurrent) != 2) {
        return state;
    }
    return reshape(op, state, INTEGERS(op, -1, dim_of(recurrent, axis)));
}

static void update_state(ulna_tflite_op *op, size_t index, const ulna_tensor *rows) {
    const ulna_tensor *state = op->inputs[index];
    if (state && state->shape.rank != 2) {
        rows = reshape(op, rows, shape_of(op, state));
    }
    ulna_tflite_update_variable(op, index, rows);
}

static const ulna_tensor *add_lstm(ulna_tflite_op *op, const ulna_tensor *x,
                                   const ulna_lstm_places *at, ulna_sequence_order order) {
    enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP };
    const ulna_quantization hidden = ulna_tflite_intermediate(op, ULNA_LSTM_GATES);
    ulna_lstm_desc desc = {.order = order,
                           .candidate_activation = activation_at(op, ACTIVATION),
                           .cell_activation = activation_at(op, ACTIVATION),
                           .cell_clip = ulna_flat_float(op->options, CELL_CLIP),
                           .projection_clip = ulna_flat_float(op->options, PROJECTION_CLIP),
                           .hidden_scale = hidden.scale,
                           .hidden_zero_point = hidden.zero_point};
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        desc.sum_scales[gate] = ulna_tflite_intermediate(op, gate).scale;
    }
    if (ulna_tflite_intermediate(op, ULNA_LSTM_GATES + 1).scale != 0) {
        REFUSE(op, "an LSTM with 8-bit gates (12 intermediates) is not supported");
    }
    read_weights(op);
    const ulna_lstm_weights weights = ulna_listed_lstm_weights(op->network, op->inputs, at);
    const ulna_tensor *recurrent = weights.gates[ULNA_LSTM_OUTPUT].recurrent_weights;
    desc.quantize_rows = is_hybrid(op, weights.gates[ULNA_LSTM_OUTPUT].input_weights);
    const ulna_sequence sequence = {x, state_as_rows(op, at->states, recurrent, 1)};
    const ulna_tensor *cell = state_as_rows(op, at->states + 1, recurrent, 0);
    const ulna_tensor *outputs[3] = {NULL};
    ulna_add_lstm(op->network, NULL, &sequence, cell, &weights, &desc, outputs);
    update_state(op, at->states, outputs[1]);
    update_state(op, at->states + 1, outputs[2]);
    return outputs[0];
}

// One matrix for all the gates, over the input and the hidden state side by side.
static void map_basic_lstm(ulna_tflite_op *op) {
    enum { X, HIDDEN, WEIGHTS, BIAS, CELL };
    static const int order[] = {ULNA_LSTM_INPUT, ULNA_LSTM_CANDIDATE, ULNA_LSTM_FORGET,
                                ULNA_LSTM_OUTPUT};
    ulna_network *network = op->network;
    const ulna_tensor **inputs = op->inputs;
    if (!inputs[HIDDEN] || !inputs[CELL] || op->output_count != 4) {
        REJECT(op, "a basic LSTM needs 5 inputs and 4 outputs");
        return;
    }
    const ulna_tensor *widths = JOIN(op, length_list(op, inputs[X], 1), INTEGERS(op, -1));
    const ulna_tensor *halves[2] = {NULL};
    const ulna_tensor *parts[3][ULNA_LSTM_GATES] = {{NULL}};
    ulna_add_split(network, NULL, inputs[WEIGHTS], widths, 1, halves, 2);
    for (size_t i = 0; i < 3; i++) {
        ulna_add_split(network, NULL, i < 2 ? halves[i] : inputs[BIAS], NULL, 0, parts[i],
                       ULNA_LSTM_GATES);
    }
    ulna_lstm_weights weights = {0};
    for (size_t i = 0; i < ULNA_LSTM_GATES; i++) {
        weights.gates[order[i]] = (ulna_gate){parts[0][i], parts[1][i], parts[2][i]};
    }
    const ulna_tensor *outputs[3] = {NULL};
    op->outputs[0] = ulna_add_lstm(network, NULL, &(ulna_sequence){inputs[X], inputs[HIDDEN]},
                                   inputs[CELL], &weights, NULL, outputs);
    op->outputs[1] = outputs[2];
    ulna_tflite_update_variable(op, HIDDEN, outputs[1]);
    ulna_tflite_update_variable(op, CELL, outputs[2]);

    // The other two outputs are the kernel's working values, which are seldom read.
    op->outputs[2] = ulna_add_concat(network, NULL, inputs, 2, 1);
    op->outputs[3] =
        ulna_add_fully_connected(network, NULL, op->outputs[2], inputs[WEIGHTS], inputs[BIAS]);
}

static const ulna_lstm_places unidirectional = {1, 18, 20};

static void map_lstm(ulna_tflite_op *op) {
    enum { KERNEL_TYPE = 3 };
    if (ulna_flat_byte(op->options, KERNEL_TYPE, 0)) {
        map_basic_lstm(op);
    } else {
        op->outputs[0] = add_lstm(op, op->inputs[0], &unidirectional, (ulna_sequence_order){0});
    }
}

static void map_sequence_lstm(ulna_tflite_op *op) {
    enum { TIME_MAJOR = 3, DIAGONAL_RECURRENT_TENSORS = 5 };
    if (ulna_flat_byte(op->options, DIAGONAL_RECURRENT_TENSORS, 0)) {
        REFUSE(op, "diagonal_recurrent_tensors is not supported");
    }
    const ulna_sequence_order order = {!ulna_flat_byte(op->options, TIME_MAJOR, 0)};
    op->outputs[0] = add_lstm(op, op->inputs[0], &unidirectional, order);
}

static void map_bidirectional_lstm(ulna_tflite_op *op) {
    enum { MERGE_OUTPUTS = 3, TIME_MAJOR };
    enum { AUXILIARY = 39, AUXILIARY_OUTPUT_WEIGHTS = 43 };
    static const ulna_lstm_places inputs[] = {{1, 35, 0, 40}, {18, 37, 0, 44}};
    const ulna_tensor *sequences[2];
    for (size_t i = 0; i < 2; i++) {
        const ulna_sequence_order order = {!ulna_flat_byte(op->options, TIME_MAJOR, 1), i};
        const ulna_tensor *x =
            ulna_input_of_direction(op->network, op->inputs[0], op->inputs[AUXILIARY],
                                    op->inputs[AUXILIARY_OUTPUT_WEIGHTS], i);
        sequences[i] = add_lstm(op, x, &inputs[i], order);
    }
    give_both_directions(op, sequences, ulna_flat_byte(op->options, MERGE_OUTPUTS, 0));
}

// ---- SVDF

static void map_svdf(ulna_tflite_op *op) {
    enum { RANK, ACTIVATION };
    enum { X, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE };
    const ulna_svdf_desc desc = {need_positive(op, "rank", ulna_flat_int(op->options, RANK, 0)),
                                 is_hybrid(op, op->inputs[FEATURE_WEIGHTS])};
    read_weights(op);
    const ulna_svdf_weights weights = {op->inputs[FEATURE_WEIGHTS], op->inputs[TIME_WEIGHTS],
                                       op->inputs[BIAS]};
    const ulna_tensor *outputs[2] = {NULL};
    ulna_add_svdf(op->network, NULL, op->inputs[X], op->inputs[STATE], &weights, &desc, outputs);
    ulna_tflite_activate_by(op, outputs[0],
                            ulna_tflite_activation(op, ulna_flat_byte(op->options, ACTIVATION, 0)));
    ulna_tflite_update_variable(op, STATE, outputs[1]);
}

const ulna_tflite_mapping ulna_tflite_recurrent[] = {
    {"RNN", map_rnn, 5, 1},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", map_sequence_rnn, 5, 1},
    {"BIDIRECTIONAL_SEQUENCE_RNN", map_bidirectional_rnn, 9, 1},
    {"LSTM", map_lstm, 1, 1},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", map_sequence_lstm, 1, 1},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", map_bidirectional_lstm, 1, 1},
    {"SVDF", map_svdf, 3, 1},
    {0},
};
