#include "optimize/passes/loops/cells.h"

#include "ops/elements.h"
#include "ops/recurrent/sequence.h"

enum { MOST_DEPTH = 6 }; // of the additions and slices between a product and its gate

// What `known` is multiplied by to give `product`, or NULL. Like all here, it looks into a tensor
// whoever else reads that, since the whole body goes.
static const ulna_tensor *cofactor(const ulna_tensor *product, const ulna_tensor *known) {
    return ulna_other_operand(ulna_match_shared_binary(product, ULNA_MUL), known);
}

static bool has_units(const ulna_cell *cell, const ulna_tensor *tensor) {
    return tensor && tensor->shape.rank == 2 && tensor->shape.dims[1] == (int64_t)cell->units;
}

// The input of a function that recurrent layers have, or NULL.
static const ulna_tensor *before_activation(const ulna_tensor *tensor,
                                            ulna_unary_desc *activation) {
    const ulna_layer *layer = tensor ? tensor->producer : NULL;
    const ulna_unary_function function = ulna_unary_function_of(layer);
    if (!layer || function > ULNA_ELU || !ulna_activation_names[function] ||
        !ulna_is_float32_layer(layer)) {
        return NULL;
    }
    *activation = *(const ulna_unary_desc *)layer->desc;
    return layer->inputs[0];
}

static bool is_same_activation(ulna_unary_desc a, ulna_unary_desc b) {
    return a.function == b.function && a.alpha == b.alpha && a.beta == b.beta;
}

// ---- Sums

// Whether it is this turn's row of the sequence, which it notes.
static bool is_input_row(ulna_cell *cell, const ulna_tensor *tensor) {
    const ulna_node *gather = ulna_producer_if(tensor, ULNA_OP_GATHER);
    const ulna_gather_desc *desc = gather ? gather->layer.desc : NULL;
    if (!desc || desc->axis || desc->batch_dims ||
        !ulna_is_loop_counter(cell->loop, ulna_loop_index(cell->loop, gather->layer.inputs[1]))) {
        return false;
    }
    const size_t sequence = ulna_loop_index(cell->loop, gather->layer.inputs[0]);
    if (sequence == SIZE_MAX || (cell->sequence != SIZE_MAX && cell->sequence != sequence)) {
        return false;
    }
    cell->sequence = sequence;
    return sequence >= cell->loop->layer.output_count;
}

static bool take_place(ulna_columns *place, ulna_columns term) {
    const bool is_free = !place->tensor;
    *place = term;
    return is_free;
}

// `width` is that of the sum to which it is added.
static bool add_bias(ulna_gate_terms *terms, ulna_columns bias, int64_t width) {
    const ulna_tensor *values = bias.tensor;
    if (!values->is_constant || values->type != ULNA_FLOAT32 || values->shape.rank > 2 ||
        ulna_last_dim(values) != width || ulna_shape_count(&values->shape) != width ||
        terms->bias_count == ULNA_MOST_BIASES) {
        return false;
    }
    terms->biases[terms->bias_count++] = bias;
    return true;
}

static bool has_row_weights(const ulna_layer *product) {
    const ulna_matmul_desc *desc = product->desc;
    const ulna_tensor *weights = product->inputs[1];
    const ulna_quantization *scales = &weights->quantization;
    return product->inputs[0]->type == ULNA_FLOAT32 && !desc->transpose_a && desc->transpose_b &&
           !desc->quantize_a && weights->is_constant && weights->shape.rank == 2 &&
           ulna_type_bits(weights->type) >= 8 && ulna_tensor_count(weights) &&
           !scales->block_size && (!scales->count || !scales->axis);
}

// A reshape to rows as long as those of the weights changes nothing, where those fit the operand.
static const ulna_tensor *left_side(const ulna_layer *product) {
    return ulna_before_views(product->inputs[0]);
}

// `state` is what a recurrent product must multiply.
static bool add_product(ulna_cell *cell, ulna_gate_terms *terms, ulna_columns term,
                        const ulna_tensor *state) {
    const ulna_layer *product = term.tensor->producer;
    const ulna_tensor *bias = ulna_optional_input(product, 2);
    const bool is_recurrent = left_side(product) == state;
    if (!is_recurrent && !is_input_row(cell, left_side(product))) {
        return take_place(&terms->other, term);
    }
    return has_row_weights(product) &&
           take_place(is_recurrent ? &terms->recurrent : &terms->input, term) &&
           (!bias || add_bias(terms, (ulna_columns){bias, term.first}, ulna_last_dim(term.tensor)));
}

// The column of its input at which an output of a Split or a Slice starts, if it has whole
// columns in their order; else -1.
static int64_t cut_start(const ulna_tensor *part) {
    const ulna_layer *cut = part->producer;
    if (ulna_last_dim(cut->inputs[0]) < 0) {
        return -1;
    }
    if (cut->op == ULNA_OP_SPLIT) {
        int64_t start = 0;
        for (size_t i = 0; cut->outputs[i] != part && start >= 0; i++) {
            const int64_t width = ulna_last_dim(cut->outputs[i]);
            start = width < 0 ? -1 : start + width;
        }
        const int32_t axis = ((const ulna_axis_desc *)cut->desc)->axis;
        return axis == 1 || axis == -1 ? start : -1;
    }
    bool is_fixed = ulna_optional_input(cut, 3);
    for (size_t i = 1; i < cut->input_count; i++) {
        is_fixed = is_fixed && (!cut->inputs[i] || cut->inputs[i]->is_constant);
    }
    if (!is_fixed || ulna_listed_axes(&part->shape, cut->inputs[3]) != 1U << 1) {
        return -1;
    }
    const ulna_span span = ulna_slice_span(cut->desc, cut->inputs, 1);
    return span.step == 1 ? span.first : -1;
}

static bool add_terms(ulna_cell *cell, ulna_gate_terms *terms, ulna_columns sum,
                      const ulna_tensor *state, int depth) {
    const ulna_layer *layer = sum.tensor->producer;
    const int64_t width = ulna_last_dim(sum.tensor);
    if (!layer || !depth || sum.tensor->type != ULNA_FLOAT32 || sum.tensor->shape.rank != 2 ||
        width < (int64_t)(sum.first + cell->units)) {
        return false;
    }
    if (layer->op == ULNA_OP_MATMUL) {
        return add_product(cell, terms, sum, state);
    }
    if (layer->op == ULNA_OP_SPLIT || layer->op == ULNA_OP_SLICE) {
        const int64_t start = cut_start(sum.tensor);
        const ulna_columns whole = {layer->inputs[0], sum.first + (size_t)start};
        return start >= 0 && add_terms(cell, terms, whole, state, depth - 1);
    }
    if (!ulna_match_shared_binary(sum.tensor, ULNA_ADD)) {
        return take_place(&terms->other, sum);
    }
    bool can = true;
    for (size_t i = 0; can && i < 2; i++) {
        const ulna_columns term = {layer->inputs[i], sum.first};
        can = term.tensor->is_constant ? add_bias(terms, term, width)
                                       : ulna_last_dim(term.tensor) == width &&
                                             add_terms(cell, terms, term, state, depth - 1);
    }
    return can;
}

static bool read_sum(ulna_cell *cell, const ulna_tensor *sum, const ulna_tensor *state,
                     ulna_gate_terms *terms) {
    *terms = (ulna_gate_terms){.activation = terms->activation};
    return has_units(cell, sum) && add_terms(cell, terms, (ulna_columns){sum}, state, MOST_DEPTH);
}

static const ulna_tensor *hidden_of(const ulna_cell *cell) {
    return ulna_loop_value(cell->loop, cell->hidden);
}

// activation(input weights * x + recurrent weights * hidden + biases)
static bool read_gate(ulna_cell *cell, const ulna_tensor *gate, size_t index) {
    ulna_gate_terms *terms = &cell->gates[index];
    return read_sum(cell, before_activation(gate, &terms->activation), hidden_of(cell), terms) &&
           terms->input.tensor && terms->recurrent.tensor && !terms->other.tensor;
}

static bool are_activated_alike(const ulna_cell *cell, size_t a, size_t b) {
    return is_same_activation(cell->gates[a].activation, cell->gates[b].activation);
}

// ---- Cells

// A layer's operands in both their orders: `order` is 0 or 1.
typedef struct operands {
    const ulna_tensor *first, *second;
} operands;

static operands operands_of(const ulna_tensor *tensor, ulna_binary_function function,
                            size_t order) {
    const ulna_layer *layer = ulna_match_shared_binary(tensor, function);
    return layer ? (operands){layer->inputs[order], layer->inputs[1 - order]} : (operands){0};
}

// next = forget * cell + input * candidate
static bool read_cell_state(ulna_cell *cell, const ulna_tensor *next) {
    for (size_t i = 0; i < cell->loop->layer.output_count; i++) {
        cell->cell = i;
        for (size_t orders = 0; ulna_loop_next(cell->loop, i) == next && orders < 4; orders++) {
            const operands sum = operands_of(next, ULNA_ADD, orders % 2);
            const operands admitted = operands_of(sum.second, ULNA_MUL, orders / 2);
            if (read_gate(cell, cofactor(sum.first, ulna_loop_value(cell->loop, i)),
                          ULNA_LSTM_FORGET) &&
                read_gate(cell, admitted.first, ULNA_LSTM_INPUT) &&
                read_gate(cell, admitted.second, ULNA_LSTM_CANDIDATE) &&
                are_activated_alike(cell, ULNA_LSTM_INPUT, ULNA_LSTM_FORGET)) {
                return true;
            }
        }
    }
    return false;
}

// next = output * activation(the next cell state)
static bool read_lstm(ulna_cell *cell, const ulna_tensor *next) {
    cell->op = ULNA_OP_LSTM;
    for (size_t order = 0; order < 2; order++) {
        const operands product = operands_of(next, ULNA_MUL, order);
        if (read_gate(cell, product.first, ULNA_LSTM_OUTPUT) &&
            read_cell_state(cell, before_activation(product.second, &cell->cell_activation)) &&
            are_activated_alike(cell, ULNA_LSTM_OUTPUT, ULNA_LSTM_FORGET)) {
            return true;
        }
    }
    return false;
}

static bool is_complement(const ulna_tensor *tensor, const ulna_tensor *gate) {
    const operands difference = operands_of(tensor, ULNA_SUB, 0);
    float one = 0;
    return gate && difference.second == gate && ulna_match_scalar(difference.first, gate, &one) &&
           one == 1;
}

// The candidate's other term: weights * (reset * hidden), or reset * (weights * hidden).
static bool read_reset_term(ulna_cell *cell, ulna_columns term) {
    const ulna_node *product = ulna_producer_if(term.tensor, ULNA_OP_MATMUL);
    ulna_gate_terms *recurrent = &cell->recurrent;
    cell->reset_after = !product;
    for (size_t order = 0; has_units(cell, term.tensor) && order < 2; order++) {
        operands factors = operands_of(term.tensor, ULNA_MUL, order);
        const ulna_tensor *state = product ? left_side(&product->layer) : hidden_of(cell);
        if (product) {
            factors = (operands){cofactor(state, hidden_of(cell)), term.tensor};
        }
        if (read_gate(cell, factors.first, ULNA_GRU_RESET) &&
            read_sum(cell, factors.second, state, recurrent) && recurrent->recurrent.tensor &&
            !recurrent->input.tensor && !recurrent->other.tensor) {
            return true;
        }
    }
    return false;
}

// next = update * hidden + (1 - update) * candidate
static bool read_gru(ulna_cell *cell, const ulna_tensor *next) {
    ulna_gate_terms *candidate = &cell->gates[ULNA_GRU_CANDIDATE];
    cell->op = ULNA_OP_GRU;
    for (size_t orders = 0; orders < 4; orders++) {
        const operands sum = operands_of(next, ULNA_ADD, orders % 2);
        const operands fresh = operands_of(sum.second, ULNA_MUL, orders / 2);
        const ulna_tensor *update = cofactor(sum.first, hidden_of(cell));
        if (is_complement(fresh.first, update) && read_gate(cell, update, ULNA_GRU_UPDATE) &&
            read_sum(cell, before_activation(fresh.second, &candidate->activation), hidden_of(cell),
                     candidate) &&
            candidate->input.tensor && !candidate->recurrent.tensor &&
            read_reset_term(cell, candidate->other) &&
            are_activated_alike(cell, ULNA_GRU_UPDATE, ULNA_GRU_RESET)) {
            return true;
        }
    }
    return false;
}

bool ulna_match_cell(ulna_cell *cell) {
    const ulna_tensor *next = ulna_loop_next(cell->loop, cell->hidden);
    cell->sequence = SIZE_MAX;
    cell->op = ULNA_OP_RNN;
    return read_gate(cell, next, 0) || read_lstm(cell, next) || read_gru(cell, next);
}
