// RNN, GRU and LSTM. Each direction becomes a layer, and the stacked weights are cut into gates.
#include "formats/onnx/encoding.h"

#include <strings.h>

// The variant is the number of gates.
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { X, W, R, B, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES };
// DynamicQuantizeLSTM hands on its W and R as integers, with these: constants that have one value
// for each direction, or for each direction and row.
enum { W_SCALE = PEEPHOLES + 1, W_ZERO_POINT, R_SCALE, R_ZERO_POINT };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MOST_ACTIVATIONS = 6 };

// The attributes that all three have.
typedef struct settings {
    ulna_sequence_order order;
    size_t directions;
    int32_t units; // 0 if the node does not say
    float clip;
    size_t activation_count; // of one direction
    ulna_unary_desc activations[MOST_ACTIVATIONS];
} settings;

static const struct activation {
    const char *name;
    size_t coefficients; // how many of alpha and beta it takes from their lists
    ulna_unary_desc defaults;
} known_activations[] = {
    {"Relu", 0, {ULNA_RELU}},
    {"Tanh", 0, {ULNA_TANH}},
    {"Sigmoid", 0, {ULNA_SIGMOID}},
    {"Affine", 2, {ULNA_LINEAR, 1, 0}},
    {"LeakyRelu", 1, {ULNA_LEAKY_RELU, 0.01F}},
    {"ThresholdedRelu", 1, {ULNA_THRESHOLDED_RELU, 1}},
    {"ScaledTanh", 2, {ULNA_SCALED_TANH, 1, 1}},
    {"HardSigmoid", 2, {ULNA_HARD_SIGMOID, 0.2F, 0.5F}},
    {"Elu", 1, {ULNA_ELU, 1}},
    {"Softsign", 0, {ULNA_SOFTSIGN}},
    {"Softplus", 0, {ULNA_SOFTPLUS}},
    {0},
};

static void read_activations(ulna_onnx_node *node, settings *s) {
    const char *names[MOST_ACTIVATIONS];
    float alphas[MOST_ACTIVATIONS];
    float betas[MOST_ACTIVATIONS];
    const size_t count = ulna_onnx_strings(node, "activations", names, MOST_ACTIVATIONS);
    const size_t alpha_count = ulna_onnx_floats(node, "activation_alpha", alphas, MOST_ACTIVATIONS);
    const size_t beta_count = ulna_onnx_floats(node, "activation_beta", betas, MOST_ACTIVATIONS);
    if (count && count < s->directions * s->activation_count) {
        REJECT(node, "it lists %zu activations, but needs %zu", count,
               s->directions * s->activation_count);
    }
    size_t next_alpha = 0;
    size_t next_beta = 0;
    for (size_t i = 0; i < count && ulna_graph_ok(node->network); i++) {
        const struct activation *known = known_activations;
        while (known->name && strcasecmp(known->name, names[i]) != 0) {
            known++;
        }
        if (!known->name) {
            REFUSE(node, "the activation '%s' is unknown", names[i]);
        }
        s->activations[i] = known->defaults;
        if (known->coefficients > 0 && next_alpha < alpha_count) {
            s->activations[i].alpha = alphas[next_alpha++];
        }
        if (known->coefficients > 1 && next_beta < beta_count) {
            s->activations[i].beta = betas[next_beta++];
        }
    }
}

static settings read_settings(ulna_onnx_node *node) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    const int chosen = ulna_onnx_choice(node, "direction", directions);
    settings s = {.order = {ulna_onnx_int(node, "layout", 0) != 0, chosen == REVERSE},
                  .directions = chosen == BIDIRECTIONAL ? 2 : 1,
                  .units = ulna_onnx_int(node, "hidden_size", 0),
                  .clip = ulna_onnx_float(node, "clip", 0),
                  .activation_count = node->variant == RNN ? 1 : (size_t)node->variant - 1};
    read_activations(node, &s);
    return s;
}

// One direction of the layer, while it is put together.
typedef struct direction {
    ulna_onnx_node *node;
    const settings *settings;
    size_t index;
    ulna_sequence_order order;
    const ulna_unary_desc *activations;
    ulna_sequence sequence;
    ulna_gate gates[LSTM]; // in ONNX's order, with the input biases alone
    const ulna_tensor *recurrent_biases[LSTM];
} direction;

// This direction's part of an input, or NULL if that is left out.
static const ulna_tensor *own_part(const direction *d, size_t input) {
    const ulna_tensor *part = d->node->inputs[input];
    const bool is_state = input == INITIAL_HIDDEN || input == INITIAL_CELL;
    const int64_t axis = is_state && d->order.batch_major;
    if (part && d->settings->directions == 2) {
        const ulna_tensor *halves[2] = {NULL};
        ulna_add_split(d->node->network, NULL, part, NULL, (int32_t)axis, halves, 2);
        part = halves[d->index];
    }
    return part ? SQUEEZE(d->node, part, axis) : NULL;
}

// Cuts it into `count` runs of one row for each unit. They stay NULL if it is left out.
static void cut(const direction *d, size_t input, const ulna_tensor **runs, size_t count) {
    ulna_network *network = d->node->network;
    const ulna_tensor *part = own_part(d, input);
    int64_t sizes[2 * LSTM] = {0};
    for (size_t i = 0; i < count; i++) {
        sizes[i] = d->settings->units;
    }
    if (part) {
        const ulna_tensor *given = sizes[0] ? ulna_add_integers(network, sizes, count) : NULL;
        ulna_add_split(network, NULL, part, given, 0, runs, count);
    }
}

// The part of a scale or zero point that is for one gate of this direction.
static const ulna_tensor *gate_values(const direction *d, const ulna_tensor *all, size_t gate) {
    const size_t own = ulna_tensor_count(all) / d->settings->directions;
    const size_t count = own == 1 ? 1 : own / LSTM;
    const size_t first = (d->index * own) + (own == 1 ? 0 : gate * count);
    const size_t size = ulna_type_bits(all->type) / 8;
    const ulna_tensor_info info = {all->type, {1, {(int64_t)count}}};
    return ulna_add_constant(d->node->network, NULL, &info,
                             (const char *)all->data + (first * size), count * size);
}

static void label_gates(const direction *d, const ulna_tensor *gates[LSTM], size_t scale) {
    const ulna_tensor *const *inputs = d->node->inputs;
    for (size_t i = 0; i < LSTM && ulna_graph_ok(d->node->network); i++) {
        const ulna_onnx_encoding encoding = {gate_values(d, inputs[scale], i),
                                             gate_values(d, inputs[scale + 1], i)};
        gates[i] = ulna_onnx_label(d->node, gates[i], &encoding);
    }
}

static direction start_direction(ulna_onnx_node *node, const settings *s, size_t index) {
    direction d = {node, s, index, s->order, s->activations + (index * s->activation_count)};
    d.order.reverse |= index == 1;
    d.sequence = (ulna_sequence){node->inputs[X], NULL, node->inputs[LENGTHS]};
    d.sequence.hidden = own_part(&d, INITIAL_HIDDEN);
    const size_t count = (size_t)node->variant;
    const ulna_tensor *input_weights[LSTM] = {NULL};
    const ulna_tensor *recurrent_weights[LSTM] = {NULL};
    const ulna_tensor *biases[2 * LSTM] = {NULL};
    cut(&d, W, input_weights, count);
    cut(&d, R, recurrent_weights, count);
    if (node->inputs[W_SCALE]) {
        label_gates(&d, input_weights, W_SCALE);
        label_gates(&d, recurrent_weights, R_SCALE);
    }
    cut(&d, B, biases, 2 * count);
    for (size_t i = 0; i < count; i++) {
        d.gates[i] = (ulna_gate){input_weights[i], recurrent_weights[i], biases[i]};
        d.recurrent_biases[i] = biases[count + i];
    }
    return d;
}

// A gate with its two biases as one.
static ulna_gate whole_gate(const direction *d, size_t index) {
    ulna_gate gate = d->gates[index];
    if (gate.bias) {
        gate.bias = binary(d->node, ULNA_ADD, gate.bias, d->recurrent_biases[index]);
    }
    return gate;
}

static void add_rnn(const direction *d, const ulna_tensor **outputs) {
    const ulna_gate gate = whole_gate(d, 0);
    const ulna_rnn_desc desc = {d->order, d->activations[0], d->settings->clip};
    ulna_add_rnn(d->node->network, NULL, &d->sequence, &gate, &desc, outputs);
}

static void add_gru(const direction *d, const ulna_tensor **outputs) {
    ulna_gru_weights weights = {.gates[ULNA_GRU_CANDIDATE] = d->gates[2],
                                .recurrent_bias = d->recurrent_biases[2]};
    weights.gates[ULNA_GRU_UPDATE] = whole_gate(d, 0);
    weights.gates[ULNA_GRU_RESET] = whole_gate(d, 1);
    const ulna_gru_desc desc = {d->order, d->activations[0], d->activations[1], d->settings->clip,
                                ulna_onnx_int(d->node, "linear_before_reset", 0) != 0};
    ulna_add_gru(d->node->network, NULL, &d->sequence, &weights, &desc, outputs);
}

static void add_lstm(const direction *d, const ulna_tensor **outputs) {
    static const int places[] = {ULNA_LSTM_INPUT, ULNA_LSTM_OUTPUT, ULNA_LSTM_FORGET,
                                 ULNA_LSTM_CANDIDATE};
    const bool is_coupled = ulna_onnx_int(d->node, "input_forget", 0) != 0;
    const ulna_tensor *peepholes[LSTM] = {NULL};
    cut(d, PEEPHOLES, peepholes, 3);
    ulna_lstm_weights weights = {0};
    for (size_t i = 0; i < LSTM; i++) {
        if (!is_coupled || places[i] != ULNA_LSTM_FORGET) {
            weights.gates[places[i]] = whole_gate(d, i);
            weights.peepholes[places[i]] = peepholes[i];
        }
    }
    const ulna_lstm_desc desc = {d->order,          d->activations[0],
                                 d->activations[1], d->activations[2],
                                 d->settings->clip, .quantize_rows = d->node->inputs[W_SCALE]};
    const ulna_tensor *cell = own_part(d, INITIAL_CELL);
    ulna_add_lstm(d->node->network, NULL, &d->sequence, cell, &weights, &desc, outputs);
}

static const ulna_tensor *map_recurrent(ulna_onnx_node *node) {
    static void (*const add[])(const direction *, const ulna_tensor **) = {
        [RNN] = add_rnn, [GRU] = add_gru, [LSTM] = add_lstm};
    const ulna_shape *shape = &node->inputs[X]->shape;
    if (shape->rank >= 0 && shape->rank != 3) {
        return REJECT(node, "X must have rank 3, not shape %s", ulna_shape_text(shape).text);
    }
    const settings s = read_settings(node);
    const ulna_tensor *results[2][3] = {{NULL}};
    for (size_t i = 0; i < s.directions; i++) {
        const direction d = start_direction(node, &s, i);
        add[node->variant](&d, results[i]);
    }
    for (size_t output = 0; output < (node->variant == LSTM ? 3U : 2U); output++) {
        const ulna_tensor *parts[] = {results[0][output], results[1][output]};
        const int32_t axis = (output == 0) + s.order.batch_major;
        if (ulna_onnx_wants(node, output)) {
            node->outputs[output] = ulna_add_stack(node->network, NULL, parts, s.directions, axis);
        }
    }
    return node->outputs[0];
}

const ulna_onnx_mapping ulna_onnx_recurrent[] = {
    {"GRU", map_recurrent, 3, 6, GRU},
    {"LSTM", map_recurrent, 3, 8, LSTM},
    {"RNN", map_recurrent, 3, 6, RNN},
    {0},
};
