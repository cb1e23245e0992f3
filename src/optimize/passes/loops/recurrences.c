// Turns a loop around the cell of an RNN, a GRU or an LSTM, as Keras converts those, into that
// layer.
#include "optimize/passes/loops/cells.h"

#include "ops/elements.h"
#include "semantics/axes.h"
#include "semantics/dynamic.h"

// What one of the loop's outputs is.
typedef enum role { NO_ROLE, COUNTER, HIDDEN, CELL, LAST_HIDDEN, ALL_HIDDEN } role;

typedef struct recurrence {
    ulna_network *network;
    ulna_cell cell;
    int64_t time, batch;
    role roles[ULNA_MOST_LOOP_VALUES];
    bool quantizes_rows; // as all the products so far do
} recurrence;

// ---- Matching

static bool is_floats(const ulna_tensor *tensor, ulna_shape shape) {
    return tensor->type == ULNA_FLOAT32 && ulna_shape_is_known(&tensor->shape) &&
           ulna_shape_equal(&tensor->shape, &shape);
}

static role role_of(const recurrence *r, size_t index) {
    const ulna_node *loop = r->cell.loop;
    const ulna_tensor *initial = loop->layer.inputs[index];
    const int64_t units = (int64_t)r->cell.units;
    if (ulna_is_loop_counter(loop, index)) {
        return COUNTER;
    }
    if (index == r->cell.hidden || (r->cell.op == ULNA_OP_LSTM && index == r->cell.cell)) {
        const role state = index == r->cell.hidden ? HIDDEN : CELL;
        return is_floats(initial, (ulna_shape){2, {r->batch, units}}) ? state : NO_ROLE;
    }
    const ulna_tensor *listed = ulna_loop_item(loop, index);
    const ulna_tensor *item = listed ? listed : ulna_loop_next(loop, index);
    if (ulna_before_views(item) != ulna_loop_next(loop, r->cell.hidden) ||
        !is_floats(item, (ulna_shape){3, {1, r->batch, units}})) {
        return NO_ROLE;
    }
    if (!listed) {
        return LAST_HIDDEN;
    }
    return is_floats(initial, (ulna_shape){3, {r->time, r->batch, units}}) ? ALL_HIDDEN : NO_ROLE;
}

static int64_t depth_of(ulna_columns product) {
    return ulna_last_dim(product.tensor->producer->inputs[1]);
}

static bool products_fit(const recurrence *r, int64_t features) {
    bool fit = true;
    for (size_t i = 0; i <= ULNA_LSTM_GATES; i++) {
        const ulna_gate_terms *terms = i < ULNA_LSTM_GATES ? &r->cell.gates[i] : &r->cell.recurrent;
        fit = fit && (!terms->input.tensor || depth_of(terms->input) == features) &&
              (!terms->recurrent.tensor || depth_of(terms->recurrent) == (int64_t)r->cell.units);
    }
    return fit;
}

// With that value as the hidden state.
static bool match_recurrence(recurrence *r, const ulna_node *loop, size_t hidden) {
    const ulna_shape *state = &loop->layer.inputs[hidden]->shape;
    if (state->rank != 2 || state->dims[0] < 1 || state->dims[1] < 1) {
        return false;
    }
    r->batch = state->dims[0];
    r->cell = (ulna_cell){.loop = loop, .hidden = hidden, .units = (size_t)state->dims[1]};
    if (!ulna_match_cell(&r->cell)) {
        return false;
    }
    const ulna_tensor *x = loop->layer.inputs[r->cell.sequence];
    bool matches = is_floats(x, (ulna_shape){3, {r->time, r->batch, ulna_last_dim(x)}}) &&
                   products_fit(r, ulna_last_dim(x));
    for (size_t i = 0; matches && i < loop->layer.output_count; i++) {
        r->roles[i] = role_of(r, i);
        matches = r->roles[i] != NO_ROLE;
    }
    return matches;
}

// ---- Building

// The rows of a product's weights that give those columns.
static const ulna_tensor *add_weights(recurrence *r, ulna_columns product) {
    const ulna_tensor *all = product.tensor->producer->inputs[1];
    const size_t row_size = ulna_tensor_bytes(all) / (size_t)all->shape.dims[0];
    ulna_tensor_info info = ulna_info_of(all);
    ulna_quantization *scales = &info.quantization;
    info.shape.dims[0] = (int64_t)r->cell.units;
    if (scales->count) {
        scales->count = r->cell.units;
        scales->scales += product.first;
        scales->zero_points = scales->zero_points ? scales->zero_points + product.first : NULL;
    }
    r->quantizes_rows &= ulna_dynamic_scope_of(product.tensor->producer) == ULNA_EACH_ROW;
    return ulna_add_constant(r->network, NULL, &info,
                             (const char *)all->data + (product.first * row_size),
                             r->cell.units * row_size);
}

static const ulna_tensor *add_bias(const recurrence *r, const ulna_gate_terms *terms) {
    const ulna_tensor_info info = {ULNA_FLOAT32, {1, {(int64_t)r->cell.units}}};
    const ulna_tensor *bias = ulna_graph_new_constant(r->network, "", &info);
    for (size_t i = 0; bias && i < terms->bias_count; i++) {
        const float *values = (const float *)terms->biases[i].tensor->data + terms->biases[i].first;
        for (size_t unit = 0; unit < r->cell.units; unit++) {
            ((float *)bias->data)[unit] += values[unit];
        }
    }
    return bias;
}

static void add_gates(recurrence *r, ulna_gate *gates, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ulna_gate_terms *terms = &r->cell.gates[i];
        gates[i].input_weights = add_weights(r, terms->input);
        gates[i].recurrent_weights = add_weights(
            r, terms->recurrent.tensor ? terms->recurrent : r->cell.recurrent.recurrent);
        gates[i].bias = add_bias(r, terms);
    }
}

static void add_layer(recurrence *r, const ulna_tensor *outputs[3]) {
    const ulna_cell *cell = &r->cell;
    const ulna_gate_terms *gates = cell->gates;
    const ulna_tensor *const *values = cell->loop->layer.inputs;
    const ulna_sequence sequence = {values[cell->sequence], values[cell->hidden]};
    if (cell->op == ULNA_OP_LSTM) {
        ulna_lstm_weights weights = {0};
        add_gates(r, weights.gates, ULNA_LSTM_GATES);
        const ulna_lstm_desc desc = {.gate_activation = gates[ULNA_LSTM_INPUT].activation,
                                     .candidate_activation = gates[ULNA_LSTM_CANDIDATE].activation,
                                     .cell_activation = cell->cell_activation,
                                     .quantize_rows = r->quantizes_rows};
        ulna_add_lstm(r->network, NULL, &sequence, values[cell->cell], &weights, &desc, outputs);
    } else if (cell->op == ULNA_OP_GRU) {
        ulna_gru_weights weights = {.recurrent_bias = add_bias(r, &cell->recurrent)};
        add_gates(r, weights.gates, ULNA_GRU_GATES);
        const ulna_gru_desc desc = {.gate_activation = gates[ULNA_GRU_UPDATE].activation,
                                    .candidate_activation = gates[ULNA_GRU_CANDIDATE].activation,
                                    .reset_after = cell->reset_after,
                                    .quantize_rows = r->quantizes_rows};
        ulna_add_gru(r->network, NULL, &sequence, &weights, &desc, outputs);
    } else {
        ulna_gate gate;
        add_gates(r, &gate, 1);
        const ulna_rnn_desc desc = {.activation = gates[0].activation,
                                    .quantize_rows = r->quantizes_rows};
        ulna_add_rnn(r->network, NULL, &sequence, &gate, &desc, outputs);
    }
}

static const ulna_tensor *add_result(const recurrence *r, size_t index,
                                     const ulna_tensor *const outputs[3]) {
    if (r->roles[index] == COUNTER) {
        const ulna_tensor_info info = ulna_info_of(r->cell.loop->layer.inputs[index]);
        const ulna_tensor *count = ulna_graph_new_constant(r->network, "", &info);
        if (count) {
            ulna_store_integer(count, 0, r->time);
        }
        return count;
    }
    if (r->roles[index] == LAST_HIDDEN) {
        return ulna_add_unsqueeze(r->network, NULL, outputs[1],
                                  ulna_add_integers(r->network, &(int64_t){0}, 1));
    }
    if (r->roles[index] == ALL_HIDDEN) {
        return outputs[0];
    }
    return r->roles[index] == HIDDEN ? outputs[1] : outputs[2];
}

bool ulna_recognize_recurrence(ulna_network *network, ulna_node *node) {
    recurrence r = {.network = network,
                    .time = ulna_is_small_loop(node) ? ulna_loop_turns(node) : -1,
                    .quantizes_rows = true};
    const size_t count = node->layer.output_count;
    bool matches = false;
    for (size_t i = 0; r.time > 0 && !matches && i < count; i++) {
        matches = match_recurrence(&r, node, i);
    }
    if (!matches) {
        return false;
    }
    const ulna_tensor *outputs[3] = {NULL};
    const ulna_tensor *results[ULNA_MOST_LOOP_VALUES] = {NULL};
    add_layer(&r, outputs);
    for (size_t i = 0; i < count; i++) {
        results[i] = node->layer.outputs[i]->reader_count ? add_result(&r, i, outputs) : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        ulna_graph_replace(node->layer.outputs[i], results[i]);
    }
    return true;
}
