// RNN, LSTM and SVDF. Their states are ordinary inputs and outputs.
#include "formats/recurrent.h"
#include "formats/nnapi/mapping.h"

// One direction's results: its sequence, then its final states.
typedef struct direction {
    const ulna_tensor *results[3];
} direction;

// The states follow the sequences, if they are wanted at all.
static void give_both_directions(ulna_nnapi_op *op, const direction directions[2],
                                 size_t state_count, bool merges) {
    const ulna_tensor *sequences[] = {directions[0].results[0], directions[1].results[0]};
    size_t count = 0;
    op->outputs[count++] =
        merges ? ulna_add_concat(op->network, NULL, sequences, 2, -1) : sequences[0];
    if (!merges) {
        op->outputs[count++] = sequences[1];
    }
    if (op->output_count != count && op->output_count != count + (2 * state_count)) {
        REFUSE(op, "it has %zu outputs, but needs %zu or %zu", op->output_count, count,
               count + (2 * state_count));
    }
    for (size_t i = 0; i < 2 * state_count; i++) {
        op->outputs[count + i] = directions[i / state_count].results[1 + (i % state_count)];
    }
}

// ---- RNN

// The variant says whether it runs over a sequence. The one that does not gives its state first.
static void map_rnn(ulna_nnapi_op *op) {
    ulna_rnn_desc desc = {.activation = recurrent_activation(op, next_int(op))};
    desc.order.batch_major = !next_bool(op);
    direction one = {{NULL}};
    ulna_add_listed_rnn(op->network, op->inputs[0], op->inputs + 1, NULL, &desc, one.results);
    const bool is_sequence = op->variant;
    op->outputs[is_sequence ? 0 : 1] = one.results[0];
    op->outputs[is_sequence ? 1 : 0] = one.results[1];
}

static void map_bidirectional_rnn(ulna_nnapi_op *op) {
    enum { AUXILIARY = 9, AUXILIARY_WEIGHTS };
    ulna_rnn_desc desc = {.activation = recurrent_activation(op, next_int(op))};
    desc.order.batch_major = !next_bool(op);
    direction directions[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        desc.order.reverse = i;
        const ulna_tensor *x = ulna_input_of_direction(
            op->network, op->inputs[0], op->inputs[AUXILIARY], op->inputs[AUXILIARY_WEIGHTS], i);
        ulna_add_listed_rnn(op->network, x, op->inputs + 1 + (4 * i),
                            op->inputs[AUXILIARY_WEIGHTS + i], &desc, directions[i].results);
    }
    give_both_directions(op, directions, 1, next_bool(op));
}

// ---- LSTM

static ulna_lstm_desc read_lstm(ulna_nnapi_op *op) {
    ulna_lstm_desc desc = {.candidate_activation = recurrent_activation(op, next_int(op))};
    desc.cell_activation = desc.candidate_activation;
    desc.cell_clip = next_float(op);
    desc.projection_clip = next_float(op);
    return desc;
}

static direction add_lstm(ulna_nnapi_op *op, const ulna_tensor *x, const ulna_lstm_places *at,
                          const ulna_lstm_desc *desc) {
    const ulna_lstm_weights weights = ulna_listed_lstm_weights(op->network, op->inputs, at);
    direction one = {{NULL}};
    ulna_add_lstm(op->network, NULL, &(ulna_sequence){x, op->inputs[at->states]},
                  op->inputs[at->states + 1], &weights, desc, one.results);
    return one;
}

// The first output is working space, a row for each gate, whose contents mean nothing.
static void map_lstm(ulna_nnapi_op *op) {
    const ulna_lstm_desc desc = read_lstm(op);
    const direction one = add_lstm(op, op->inputs[0], &(ulna_lstm_places){1, 18, 23}, &desc);
    op->outputs[0] =
        ulna_add_tile(op->network, NULL, one.results[2], INTEGERS(op, 1, op->inputs[1] ? 4 : 3));
    op->outputs[1] = one.results[1];
    op->outputs[2] = one.results[2];
    op->outputs[3] = one.results[0];
}

static void map_sequence_lstm(ulna_nnapi_op *op) {
    ulna_lstm_desc desc = read_lstm(op);
    desc.order.batch_major = !next_bool(op);
    const direction one = add_lstm(op, op->inputs[0], &(ulna_lstm_places){1, 18, 24}, &desc);
    for (size_t i = 0; i < 3; i++) {
        op->outputs[i] = one.results[i];
    }
}

static void map_bidirectional_lstm(ulna_nnapi_op *op) {
    enum { AUXILIARY = 39, AUXILIARY_OUTPUT_WEIGHTS = 43 };
    static const ulna_lstm_places places[] = {{1, 35, 53, 40}, {18, 37, 57, 44}};
    ulna_lstm_desc desc = read_lstm(op);
    const bool merges = next_bool(op);
    desc.order.batch_major = !next_bool(op);
    direction directions[2];
    for (size_t i = 0; i < 2; i++) {
        desc.order.reverse = i;
        const ulna_tensor *x =
            ulna_input_of_direction(op->network, op->inputs[0], op->inputs[AUXILIARY],
                                    op->inputs[AUXILIARY_OUTPUT_WEIGHTS], i);
        directions[i] = add_lstm(op, x, &places[i], &desc);
    }
    give_both_directions(op, directions, 2, merges);
}

static void map_quantized_lstm(ulna_nnapi_op *op) {
    ulna_lstm_desc desc = {.cell_clip = next_float(op)};
    desc.projection_clip = next_float(op);
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        desc.sum_scales[gate] = next_float(op);
    }
    desc.hidden_zero_point = next_int(op);
    desc.hidden_scale = next_float(op);
    const direction one = add_lstm(op, op->inputs[0], &(ulna_lstm_places){1, 18, 20}, &desc);
    op->outputs[0] = one.results[1];
    op->outputs[1] = one.results[2];
    op->outputs[2] = one.results[0];
}

// Android's implementation, and so its conformance suite, puts each gate's recurrent weights before
// its input weights, and multiplies that by the input followed by the hidden state.
static void map_quantized_16bit_lstm(ulna_nnapi_op *op) {
    enum { X, WEIGHTS, RECURRENT = 5, BIASES = 9, CELL = 13, HIDDEN };
    ulna_network *network = op->network;
    const ulna_tensor **inputs = op->inputs;
    const ulna_tensor *sizes = JOIN(op, length_list(op, inputs[X], 1), INTEGERS(op, -1));
    ulna_lstm_weights weights = {0};
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        const ulna_tensor *whole = CONCAT(op, 1, inputs[RECURRENT + gate], inputs[WEIGHTS + gate]);
        const ulna_tensor *halves[2] = {NULL};
        ulna_add_split(network, NULL, whole, sizes, 1, halves, 2);
        weights.gates[gate] = (ulna_gate){halves[0], halves[1], inputs[BIASES + gate]};
    }
    const ulna_tensor *results[3] = {NULL};
    op->outputs[1] = ulna_add_lstm(network, NULL, &(ulna_sequence){inputs[X], inputs[HIDDEN]},
                                   inputs[CELL], &weights, NULL, results);
    op->outputs[0] = results[2];
}

// ---- SVDF

// Moves each filter's memory that many places towards its end, and fills the gap with zeros.
static const ulna_tensor *shift_memory(ulna_nnapi_op *op, const ulna_tensor *state,
                                       const ulna_tensor *time_weights, int64_t shift) {
    const ulna_tensor *rows = as_rows_of(op, state, time_weights);
    rows = ulna_add_pad(op->network, NULL, rows, INTEGERS(op, 0, shift, 0, -shift), NULL, NULL,
                        ULNA_PAD_CONSTANT);
    return reshape(op, rows, shape_of(op, state));
}

// NNAPI shifts the memory after it has used it, and Ulna before.
static void map_svdf(ulna_nnapi_op *op) {
    enum { X, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE };
    const ulna_tensor **inputs = op->inputs;
    const ulna_svdf_desc desc = {next_positive(op, "rank")};
    const ulna_unary_desc activation = recurrent_activation(op, next_int(op));
    const ulna_svdf_weights weights = {inputs[FEATURE_WEIGHTS], inputs[TIME_WEIGHTS], inputs[BIAS]};
    const ulna_tensor *state = shift_memory(op, inputs[STATE], inputs[TIME_WEIGHTS], 1);
    const ulna_tensor *results[2] = {NULL};
    ulna_add_svdf(op->network, NULL, inputs[X], state, &weights, &desc, results);
    op->outputs[0] = shift_memory(op, results[1], inputs[TIME_WEIGHTS], -1);
    op->outputs[1] = activate(op, results[0], activation);
}

const ulna_nnapi_mapping ulna_nnapi_recurrent[] = {
    {16, "LSTM", map_lstm, "TT?17TTiFF|T?4>T4", FLOATS, 2},
    {24, "RNN", map_rnn, "T5i>TT", FLOATS, 2, false},
    {27, "SVDF", map_svdf, "T3T?Tii>TT", FLOATS, 2},
    {42, "BIDIRECTIONAL_SEQUENCE_LSTM", map_bidirectional_lstm, "TT?34T4T?9iFFbbT?8>T|T|T3|T",
     FLOATS},
    {43, "BIDIRECTIONAL_SEQUENCE_RNN", map_bidirectional_rnn, "T9T?3ibb>T|T|T|T", FLOATS},
    {73, "QUANTIZED_16BIT_LSTM", map_quantized_16bit_lstm, "T9I4HT>HT", 1 << NN_QUANT8_ASYMM, 2},
    {92, "UNIDIRECTIONAL_SEQUENCE_LSTM", map_sequence_lstm, "TT?17TTiFFbT?4>T|TT", FLOATS},
    {93, "UNIDIRECTIONAL_SEQUENCE_RNN", map_rnn, "T5ii>T|T", FLOATS, 0, true},
    {95, "QUANTIZED_LSTM", map_quantized_lstm, "TS?8H?3I?4S?I?THH?4f6if>THT", 1 << NN_QUANT8_SIGNED,
     2},
    {0},
};
