// Follows the elements of short integer lists through the arithmetic that exporters do on shapes.
#include "ops/parameters.h"
#include "optimize/passes/shapes/symbols.h"
#include "semantics/binary.h"

#include <ulna/ops.h>

static const ulna_term anything = {ULNA_TERM_ANY, 0};

static ulna_term combine(ulna_binary_function function, ulna_type type, ulna_term a, ulna_term b) {
    int64_t result = 0;
    if (a.kind == ULNA_TERM_NUMBER && b.kind == ULNA_TERM_NUMBER) {
        const bool is_defined = ulna_binary_integer(function, type, a.value, b.value, &result);
        return is_defined ? ulna_number(result) : anything;
    }
    const ulna_term number = a.kind == ULNA_TERM_NUMBER ? a : b;
    const ulna_term other = a.kind == ULNA_TERM_NUMBER ? b : a;
    if (number.kind != ULNA_TERM_NUMBER) {
        return anything;
    }
    if (function == ULNA_EQUAL && other.kind == ULNA_TERM_SIZE && number.value < 0) {
        return ulna_number(false);
    }
    const bool is_neutral =
        (function == ULNA_ADD && number.value == 0) || (function == ULNA_MUL && number.value == 1);
    return is_neutral ? other : anything;
}

static bool is_size(ulna_term term) {
    return term.kind == ULNA_TERM_SIZE ||
           (term.kind == ULNA_TERM_NUMBER && term.value >= 0 && term.value <= INT32_MAX);
}

// An element of an input that may broadcast.
static ulna_term at(const ulna_terms *terms, int32_t index) {
    return index < terms->count ? terms->items[index]
                                : (terms->count == 1 ? terms->items[0] : anything);
}

static ulna_term pick(const ulna_terms *terms, int64_t index) {
    const bool is_inside = index >= -terms->count && index < terms->count;
    return is_inside ? terms->items[index < 0 ? index + terms->count : index] : anything;
}

static bool has_known_bounds(const ulna_layer *slice) {
    bool known = true;
    for (size_t i = 1; i < slice->input_count; i++) {
        known = known && ulna_has_values(slice->inputs[i]);
    }
    return known;
}

// A sum of sizes, such as a cache's next length, is a size too. It is named after its place in the
// output, whose own sizes are known and so have no names.
static ulna_term binary_element(const ulna_layer *layer, ulna_term a, ulna_term b, int32_t i) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const ulna_tensor *y = layer->outputs[0];
    const ulna_term result = combine(function, layer->inputs[0]->type, a, b);
    const bool is_sum = function == ULNA_ADD && y->type == ULNA_INT64 && is_size(a) && is_size(b);
    return is_sum && result.kind == ULNA_TERM_ANY ? ulna_size_named_after(y, i) : result;
}

// `in` has the elements of the first three inputs.
static ulna_term element(const ulna_layer *layer, const ulna_terms *in, int32_t i) {
    switch (layer->op) {
    case ULNA_OP_IDENTITY:
    case ULNA_OP_RESHAPE:
    case ULNA_OP_SQUEEZE:
    case ULNA_OP_UNSQUEEZE:
    case ULNA_OP_BROADCAST:
        return at(&in[0], i);
    case ULNA_OP_CAST:
        return layer->outputs[0]->type == ULNA_BOOL ? anything : at(&in[0], i);
    case ULNA_OP_GATHER:
        return at(&in[1], i).kind == ULNA_TERM_NUMBER ? pick(&in[0], at(&in[1], i).value)
                                                      : anything;
    case ULNA_OP_SLICE: {
        if (in[0].count < 0 || layer->inputs[0]->shape.rank != 1 || !has_known_bounds(layer)) {
            return anything;
        }
        const ulna_span span = ulna_slice_span(layer->desc, layer->inputs, 0);
        return pick(&in[0], span.first + (i * span.step));
    }
    case ULNA_OP_BINARY:
        return binary_element(layer, at(&in[0], i), at(&in[1], i), i);
    case ULNA_OP_SELECT:
        return at(&in[0], i).kind == ULNA_TERM_NUMBER ? at(&in[at(&in[0], i).value ? 1 : 2], i)
                                                      : anything;
    default:
        return anything;
    }
}

static ulna_terms joined(const ulna_symbols *symbols, const ulna_layer *concat) {
    ulna_terms all = {0};
    for (size_t i = 0; i < concat->input_count; i++) {
        const ulna_terms part = ulna_element_terms(symbols, concat->inputs[i]);
        if (part.count < 0 || all.count + part.count > ULNA_MAX_RANK) {
            return (ulna_terms){.count = ULNA_UNKNOWN};
        }
        for (int32_t j = 0; j < part.count; j++) {
            all.items[all.count++] = part.items[j];
        }
    }
    return all;
}

void ulna_trace_elements(ulna_symbols *symbols, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *y = layer->output_count == 1 ? layer->outputs[0] : NULL;
    ulna_terms elements = ulna_element_terms(symbols, y);
    if (!y || elements.count < 0 || y->data) {
        return;
    }
    if (layer->op == ULNA_OP_SHAPE) {
        elements = ulna_dim_terms(symbols, layer->inputs[0]);
    } else if (layer->op == ULNA_OP_CONCAT) {
        elements = joined(symbols, layer);
    } else {
        ulna_terms in[3];
        for (size_t i = 0; i < 3; i++) {
            in[i] = ulna_element_terms(symbols, ulna_optional_input(layer, i));
        }
        for (int32_t i = 0; i < elements.count; i++) {
            elements.items[i] = element(layer, in, i);
        }
    }
    for (int32_t i = 0; y->type == ULNA_INT32 && i < elements.count; i++) {
        const int64_t value = elements.items[i].value;
        if (elements.items[i].kind == ULNA_TERM_NUMBER && value != (int32_t)value) {
            elements.items[i] = anything;
        }
    }
    ulna_learn(symbols, y, NULL, &elements);
}
