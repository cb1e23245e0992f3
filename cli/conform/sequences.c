// Single layers on sequences, signals and boxes.
#include "conform/maker.h"

enum { BATCH = 2, FEATURES = 5 };

static ulna_gate some_gate(maker *m, int64_t units) {
    ulna_gate gate = {weights(m, SHAPE(units, FEATURES), 0)};
    gate.recurrent_weights = weights(m, SHAPE(units, units), 0);
    gate.bias = bias(m, units);
    return gate;
}

static ulna_sequence some_sequence(maker *m, ulna_sequence_order *order, int64_t units) {
    m->per_tensor = m->encoding->is_quantized;
    *order = (ulna_sequence_order){coin(m), coin(m)};
    const int64_t steps = open_size(m, 2, 5);
    ulna_sequence sequence = {input(m, order->batch_major ? SHAPE(BATCH, steps, FEATURES)
                                                          : SHAPE(steps, BATCH, FEATURES))};
    sequence.hidden = coin(m) ? input(m, SHAPE(BATCH, units)) : NULL;
    sequence.lengths =
        pick(m, 0, 3) ? NULL : plain_input(m, ULNA_INT32, SHAPE(BATCH), (value_range){0, 2});
    return sequence;
}

static const ulna_tensor *rnn(maker *m) {
    const int64_t units = pick(m, 1, 20);
    ulna_rnn_desc desc = {.activation = {m->variant ? ULNA_RELU : ULNA_TANH}};
    const ulna_sequence sequence = some_sequence(m, &desc.order, units);
    const ulna_gate gate = some_gate(m, units);
    const ulna_tensor *outputs[2];
    ulna_add_rnn(m->network, NULL, &sequence, &gate, &desc, outputs);
    return all_outputs(m, outputs, 2);
}

static const ulna_tensor *gru(maker *m) {
    const int64_t units = pick(m, 1, 20);
    ulna_gru_desc desc = {.reset_after = m->variant};
    const ulna_sequence sequence = some_sequence(m, &desc.order, units);
    ulna_gru_weights all = {.recurrent_bias = bias(m, units)};
    for (int gate = 0; gate < ULNA_GRU_GATES; gate++) {
        all.gates[gate] = some_gate(m, units);
    }
    const ulna_tensor *outputs[2];
    ulna_add_gru(m->network, NULL, &sequence, &all, &desc, outputs);
    return all_outputs(m, outputs, 2);
}

// What the fixed-point LSTM keeps in 16 bits.
static const ulna_tensor *precise(maker *m, ulna_shape shape) {
    if (!m->encoding->is_quantized) {
        return operand(m, shape);
    }
    const ulna_tensor *stored = plain_input(m, ULNA_INT16, shape, (value_range){-4000, 4000});
    return ulna_add_bitcast(m->network, NULL, stored, ULNA_INT16, &(ulna_quantization){0x1p-11F});
}

// The variants are plain, coupled, with peepholes, with layer norm and with a projection.
static const ulna_tensor *lstm(maker *m) {
    const int64_t units = pick(m, 4, 20);
    ulna_lstm_desc desc = {.cell_clip = pick(m, 0, 3) ? 0 : 0.5F};
    const ulna_sequence sequence = some_sequence(m, &desc.order, units);
    ulna_lstm_weights all = {.projection =
                                 m->variant == 4 ? weights(m, SHAPE(units, units), 0) : NULL};
    for (int gate = m->variant == 1; gate < ULNA_LSTM_GATES; gate++) {
        all.gates[gate] = some_gate(m, units);
        all.peepholes[gate] =
            m->variant == 2 && gate != ULNA_LSTM_CANDIDATE ? precise(m, SHAPE(units)) : NULL;
        all.norms[gate] = m->variant == 3 ? precise(m, SHAPE(units)) : NULL;
    }
    const ulna_tensor *cell =
        m->encoding->is_quantized || coin(m) ? precise(m, SHAPE(BATCH, units)) : NULL;
    const ulna_tensor *outputs[3];
    ulna_add_lstm(m->network, NULL, &sequence, cell, &all, &desc, outputs);
    return all_outputs(m, outputs, 3);
}

static const ulna_tensor *svdf(maker *m) {
    const ulna_svdf_desc desc = {1 + m->variant};
    const int64_t filters = desc.rank * pick(m, 1, 9);
    const ulna_tensor *x = input(m, SHAPE(BATCH, FEATURES));
    const ulna_tensor *state = input(m, SHAPE(BATCH, filters * 3));
    ulna_svdf_weights all = {weights(m, SHAPE(filters, FEATURES), 0)};
    all.time_weights = weights(m, SHAPE(filters, 3), 0);
    all.bias = bias(m, filters / desc.rank);
    const ulna_tensor *outputs[2];
    ulna_add_svdf(m->network, NULL, x, state, &all, &desc, outputs);
    return all_outputs(m, outputs, 2);
}

static const ulna_tensor *headed(maker *m, bool is_packed, int64_t heads, int64_t length,
                                 int64_t depth) {
    return input(m, is_packed ? SHAPE(BATCH, length, heads * depth)
                              : SHAPE(BATCH, heads, length, depth));
}

static const ulna_tensor *attention(maker *m) {
    ulna_attention_desc desc = {.key_value_heads = pick(m, 1, 2), .causal = coin(m)};
    desc.broadcasts = m->variant == 2; // one batch of queries then serves all
    desc.query_heads = desc.key_value_heads * (desc.broadcasts ? 1 : pick(m, 1, 2));
    desc.softcap = pick(m, 0, 3) ? 0 : 2;
    desc.hidden_score = pick(m, 0, 3) ? 0 : -3;
    const bool is_packed = m->variant % 2;
    const int64_t rows = open_size(m, 1, 20);
    const int64_t columns = pick(m, 1, 40);
    const int64_t depth = pick(m, 1, 20);
    const ulna_tensor *queries = desc.broadcasts
                                     ? input(m, SHAPE(1, desc.query_heads, rows, depth))
                                     : headed(m, is_packed, desc.query_heads, rows, depth);
    const ulna_tensor *keys = headed(m, is_packed, desc.key_value_heads, columns, depth);
    const ulna_tensor *values =
        headed(m, is_packed, desc.key_value_heads, columns, coin(m) ? depth : 7);
    const ulna_tensor *mask = NULL;
    if (m->variant >= 2) {
        mask = m->variant < 4
                   ? input(m, SHAPE(BATCH, 1, 1, columns))
                   : plain_input(m, ULNA_BOOL, SHAPE(rows, columns), (value_range){0, 1});
    }
    const ulna_tensor *offset = desc.causal && coin(m) ? LIST(m, 3) : NULL;
    return rescaled(
        m, ulna_add_attention(m->network, NULL, queries, keys, values, mask, offset, &desc));
}

// Few tokens and short keys, or a state that each token may enlarge would magnify rounding.
static const ulna_tensor *linear_attention(maker *m) {
    const int64_t tokens = open_size(m, 1, 3);
    const int64_t depth = pick(m, 1, 3);
    const int64_t width = pick(m, 1, 70);
    ulna_linear_attention_inputs all = {input(m, SHAPE(BATCH, tokens, 2, pick(m, 1, 3), depth))};
    all.keys = input(m, SHAPE(BATCH, tokens, 2, depth));
    all.values = input(m, SHAPE(BATCH, tokens, 2, width));
    all.state = input(m, SHAPE(BATCH, 2, depth, width));
    all.decay = coin(m) ? input(m, SHAPE(BATCH, tokens, 2, depth)) : NULL;
    all.beta = coin(m) ? input(m, SHAPE(BATCH, tokens, 2)) : NULL;
    const ulna_tensor *outputs[3] = {0};
    const size_t count = 2 + (size_t)m->variant;
    ulna_add_linear_attention(m->network, NULL, &all, outputs, count);
    return all_outputs(m, outputs, count);
}

static const ulna_tensor *rotary_embedding(maker *m) {
    const ulna_rotary_embedding_desc desc = {2, m->variant};
    const int64_t length = open_size(m, 1, 6);
    const int64_t pairs = pick(m, 1, 12);
    const ulna_tensor *x = headed(m, coin(m), 2, length, 24);
    const ulna_tensor *positions =
        coin(m) ? plain_input(m, ULNA_INT64, SHAPE(BATCH, length), (value_range){0, 8, true})
                : NULL;
    const ulna_shape table = positions ? SHAPE(9, pairs) : SHAPE(1, length, pairs);
    const ulna_tensor *cosines = operand(m, table);
    return ulna_add_rotary_embedding(m->network, NULL, x, cosines, operand(m, table), positions,
                                     &desc);
}

static const ulna_tensor *dft(maker *m) {
    const ulna_dft_desc desc = {m->variant % 2, m->variant / 2};
    const int64_t parts = desc.one_sided ? 1 + desc.inverse : pick(m, 1, 2);
    return ulna_add_dft(m->network, NULL,
                        input(m, SHAPE(open_size(m, 1, 3), pick(m, 2, 33), parts)), NULL, NULL,
                        &desc);
}

static const ulna_tensor *non_max_suppression(maker *m) {
    const ulna_non_max_suppression_desc desc = {.centered = m->variant};
    const int64_t count = open_size(m, 1, 30);
    ulna_non_max_suppression_inputs inputs = {input(m, SHAPE(BATCH, count, 4))};
    inputs.scores = input(m, SHAPE(BATCH, 3, count));
    inputs.limit = LIST(m, 5);
    inputs.iou_threshold = ulna_add_float(m->network, 0.3F);
    inputs.score_threshold = ulna_add_float(m->network, 0);
    const ulna_tensor *outputs[3];
    ulna_add_non_max_suppression(m->network, NULL, &inputs, &desc, outputs);
    return all_outputs(m, outputs, 3);
}

static const ulna_tensor *detection_postprocess(maker *m) {
    const ulna_detection_postprocess_desc desc = {3, 6, m->variant, .iou_threshold = 0.4F,
                                                  .scales = {10, 10, 5, 5}};
    const int64_t count = pick(m, 1, 30);
    const ulna_tensor *encodings = input(m, SHAPE(1, count, 4));
    const ulna_tensor *scores = input(m, SHAPE(1, count, 4));
    const ulna_tensor *anchors =
        plain_input(m, ULNA_FLOAT32, SHAPE(count, 4), (value_range){0.1, 1});
    const ulna_tensor *outputs[4];
    ulna_add_detection_postprocess(m->network, NULL, encodings, scores, anchors, &desc, outputs);
    return all_outputs(m, outputs, 4);
}

const test_case sequence_cases[] = {
    {"rnn", rnn, 2, true},
    {"gru", gru, 2, true},
    {"lstm", lstm, 5, true},
    {"svdf", svdf, 2, true},
    {"attention", attention, 6},
    {"rotary_embedding", rotary_embedding, 2},
    {"linear_attention", linear_attention, 2},
    {"dft", dft, 4},
    {"non_max_suppression", non_max_suppression, 2},
    {"detection_postprocess", detection_postprocess, 2},
    {0},
};
