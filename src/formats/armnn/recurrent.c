// Arm NN's four LSTMs. Their weights are attributes, and their states inputs and outputs.
#include "formats/recurrent.h"
#include "formats/armnn/mapping.h"
#include "graph/shapes.h"

// Where each group starts in the list that formats/recurrent.h takes. Gates are in the order input,
// forget, cell and output; the cell gate has no peephole.
enum { INPUT, RECURRENT = 4, PEEPHOLES = 8, BIAS = 11, PROJECTION = 15, NORM = 17, LISTED = 21 };

// The descriptors have these four in a row.
enum { CIFG, PEEPHOLE, PROJECTS, NORMALIZES, FLAGS };

enum { SEQUENCE, HIDDEN, CELL };

// `places` has the place in the list of each field of the table.
static void read_list(ulna_armnn_op *op, ulna_flat_table table, const uint8_t *places, size_t count,
                      const ulna_tensor **listed) {
    ulna_armnn_check_fields(op->network, table, "inputParams", count);
    for (size_t field = 0; field < count; field++) {
        listed[places[field]] = ulna_armnn_constant(op, table, field);
    }
}

// Keeps the groups that the flags ask for, whose last weights must then be there.
static void apply_flags(ulna_armnn_op *op, size_t first_flag, const ulna_tensor **listed) {
    static const struct {
        char name[18];
        uint8_t first, needed, end;
    } groups[FLAGS] = {{"cifgEnabled", INPUT, INPUT, INPUT + 1},
                       {"peepholeEnabled", PEEPHOLES, BIAS - 1, BIAS},
                       {"projectionEnabled", PROJECTION, PROJECTION, NORM},
                       {"layerNormEnabled", NORM, LISTED - 1, LISTED}};
    for (size_t flag = 0; flag < FLAGS; flag++) {
        const bool is_set = ulna_flat_byte(op->options, first_flag + flag, flag == CIFG);
        const bool is_used = is_set != (flag == CIFG);
        if (is_used && !listed[groups[flag].needed]) {
            REJECT(op, "it lacks the weights that go with its %s", groups[flag].name);
        }
        for (size_t place = groups[flag].first; !is_used && place < groups[flag].end; place++) {
            listed[place] = NULL;
        }
    }
}

static void add_lstm(ulna_armnn_op *op, const ulna_tensor *const *listed,
                     const ulna_tensor *const *inputs, const ulna_lstm_desc *desc,
                     const ulna_tensor **results) {
    const ulna_lstm_weights weights =
        ulna_listed_lstm_weights(op->network, listed, &(ulna_lstm_places){.norms = NORM});
    ulna_add_lstm(op->network, NULL, &(ulna_sequence){inputs[SEQUENCE], inputs[HIDDEN]},
                  inputs[CELL], &weights, desc, results);
}

// The last outputs are the hidden state, the cell state and the sequence.
static void give_results(ulna_armnn_op *op, const ulna_tensor *const *results) {
    const size_t count = op->output_count;
    if (count >= 3) {
        op->outputs[count - 3] = results[HIDDEN];
        op->outputs[count - 2] = results[CELL];
    }
    op->outputs[count - 1] = results[SEQUENCE];
}

static void add_float_lstm(ulna_armnn_op *op, bool batch_major) {
    enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP, FIRST_FLAG };
    static const uint8_t places[] = {
        INPUT + 1, INPUT + 2,  INPUT + 3,      RECURRENT + 1, RECURRENT + 2, RECURRENT + 3,
        BIAS + 1,  BIAS + 2,   BIAS + 3,       INPUT,         RECURRENT,     PEEPHOLES,
        BIAS,      PROJECTION, PROJECTION + 1, PEEPHOLES + 1, PEEPHOLES + 2, NORM,
        NORM + 1,  NORM + 2,   NORM + 3};
    const ulna_tensor *listed[LISTED] = {NULL};
    read_list(op, ulna_flat_child(op->table, LAYER_CONSTANTS), places, sizeof places, listed);
    apply_flags(op, FIRST_FLAG, listed);
    const ulna_unary_desc activation = recurrent_activation(op, int_option(op, ACTIVATION));
    const ulna_lstm_desc desc = {{batch_major},
                                 .candidate_activation = activation,
                                 .cell_activation = activation,
                                 .cell_clip = float_option(op, CELL_CLIP),
                                 .projection_clip = float_option(op, PROJECTION_CLIP)};
    const ulna_tensor *results[3] = {NULL};
    add_lstm(op, listed, op->inputs, &desc, results);
    give_results(op, results);
}

// The first output is Arm NN's scratch memory, and here zeros.
static void map_lstm(ulna_armnn_op *op) {
    enum { CIFG_FLAG = 3 };
    add_float_lstm(op, false);
    const int64_t gates = ulna_flat_byte(op->options, CIFG_FLAG, true) ? 3 : 4;
    const ulna_tensor *shape =
        binary(op, ULNA_MUL, shape_of(op, op->inputs[CELL]), INTEGERS(op, 1, gates));
    op->outputs[0] = filled(op, ULNA_FLOAT32, 0, shape);
    op->declared[0].shape = ulna_unknown_shape(2);
}

// At first it had one output. Arm NN does not check the shapes of the other two.
static void map_sequence_lstm(ulna_armnn_op *op) {
    enum { TIME_MAJOR = 7 };
    if (op->output_count == 3) {
        op->declared[0].shape = op->declared[1].shape = ulna_unknown_shape(2);
    } else if (op->output_count != 1) {
        REJECT(op, "it cannot have %zu outputs", op->output_count);
        return;
    }
    add_float_lstm(op, !bool_option(op, TIME_MAJOR));
}

// The gates' biases are in the units that NNAPI defines, whatever their own scales are.
static void map_qlstm(ulna_armnn_op *op) {
    enum { CELL_CLIP = FLAGS, PROJECTION_CLIP, SUM_SCALES, HIDDEN_ZERO = 10, HIDDEN_SCALE };
    static const uint8_t places[] = {
        INPUT + 1,  INPUT + 2,      INPUT + 3, RECURRENT + 1, RECURRENT + 2, RECURRENT + 3,
        BIAS + 1,   BIAS + 2,       BIAS + 3,  INPUT,         RECURRENT,     BIAS,
        PROJECTION, PROJECTION + 1, PEEPHOLES, PEEPHOLES + 1, PEEPHOLES + 2, NORM,
        NORM + 1,   NORM + 2,       NORM + 3};
    const ulna_tensor *listed[LISTED] = {NULL};
    read_list(op, ulna_flat_child(op->table, LAYER_CONSTANTS), places, sizeof places, listed);
    apply_flags(op, 0, listed);
    ulna_lstm_desc desc = {.cell_clip = float_option(op, CELL_CLIP),
                           .projection_clip = float_option(op, PROJECTION_CLIP),
                           .hidden_scale = float_option(op, HIDDEN_SCALE),
                           .hidden_zero_point = int_option(op, HIDDEN_ZERO)};
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        desc.sum_scales[gate] = float_option(op, SUM_SCALES + gate);
        listed[BIAS + gate] = relabel(op, listed[BIAS + gate], NULL);
    }
    const ulna_tensor *results[3] = {NULL};
    add_lstm(op, listed, op->inputs, &desc, results);
    give_results(op, results);
}

// It has no descriptor, and its cell state comes before its hidden state.
static void map_quantized_lstm(ulna_armnn_op *op) {
    static const uint8_t places[] = {INPUT,     INPUT + 1,     INPUT + 2,     INPUT + 3,
                                     RECURRENT, RECURRENT + 1, RECURRENT + 2, RECURRENT + 3,
                                     BIAS,      BIAS + 1,      BIAS + 2,      BIAS + 3};
    const ulna_tensor *listed[LISTED] = {NULL};
    read_list(op, ulna_flat_child(op->table, 1), places, sizeof places, listed);
    const ulna_tensor *inputs[] = {op->inputs[0], op->inputs[2], op->inputs[1]};
    const ulna_tensor *results[3] = {NULL};
    add_lstm(op, listed, inputs, NULL, results);
    op->outputs[0] = results[CELL];
    op->outputs[1] = results[SEQUENCE];
}

const ulna_armnn_mapping ulna_armnn_recurrent[] = {
    {35, "Lstm", map_lstm, 3, 7, 3, 3, 4},
    {64, "UnidirectionalSequenceLstm", map_sequence_lstm, 3, 8, 3, 3, MANY},
    {57, "QLstm", map_qlstm, 3, 12, 3, 3, 3},
    {36, "QuantizedLstm", map_quantized_lstm, 2, 0, 3, 3, 2},
    {0},
};
