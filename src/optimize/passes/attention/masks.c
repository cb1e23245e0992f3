// Attention masks that need not be made. One that hides the keys past a diagonal becomes `causal`,
// and one that is the same for every query keeps a single row. Either takes memory that grows with
// the square of the sequence, as exporters write it.
//
// The mask's expression is read back to where its rows come from, and evaluated for one element on
// each side of the diagonal.
#include "optimize/passes/attention/masks.h"

#include "ops/elements.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/attention/scores.h"
#include "optimize/passes/reshapes.h"

#include <math.h>
#include <string.h>

enum { EARLY, LATE, SIDES };
enum { COLUMNS = 1, ROWS = 2 }; // axes, counted from the end
enum { MOST_VISITS = 48, MOST_OPERANDS = 3 };

// An element of a tensor. One that is unknown is still the same all down its column.
typedef struct entry {
    bool is_known;
    uint64_t bytes;
} entry;

// With an edge, EARLY is for the elements whose column - row is at most `diagonal`. Without one,
// the two sides are the same.
typedef struct pattern {
    bool has_edge;
    int64_t diagonal;
    entry sides[SIDES];
} pattern;

typedef struct reader {
    const ulna_symbols *symbols;
    const ulna_layer *attention;
    int visits;
} reader;

// ---- Sizes

static ulna_term size_of(const reader *r, const ulna_tensor *x, int32_t back) {
    const ulna_terms dims = ulna_dim_terms(r->symbols, x);
    if (dims.count < 0) {
        return (ulna_term){ULNA_TERM_ANY};
    }
    return back <= dims.count ? dims.items[dims.count - back] : ulna_number(1);
}

static bool is_one(const reader *r, const ulna_tensor *x, int32_t back) {
    return ulna_surely_equal(size_of(r, x, back), ulna_number(1));
}

// Whether it is sure to have a row for each query, or a column for each key, and so not to stretch.
static bool spans(const reader *r, const ulna_tensor *x, int32_t back) {
    const ulna_tensor *const *inputs = r->attention->inputs;
    const ulna_term size = size_of(r, x, back);
    return back == ROWS ? ulna_surely_equal(size, size_of(r, inputs[QUERIES], ROWS))
                        : ulna_surely_equal(size, size_of(r, inputs[KEYS], ROWS)) ||
                              ulna_surely_equal(size, size_of(r, inputs[VALUES], ROWS));
}

static bool is_one_matrix(const reader *r, const ulna_tensor *x) {
    bool is = x->shape.rank >= 0;
    for (int32_t back = ROWS + 1; back <= x->shape.rank; back++) {
        is = is && is_one(r, x, back);
    }
    return is;
}

// ---- Entries

static entry entry_at(const ulna_tensor *constant, size_t index) {
    const size_t size = ulna_type_bits(constant->type) / 8;
    entry e = {true};
    memcpy(&e.bytes, (const char *)constant->data + (index * size), size);
    return e;
}

static ulna_tensor scalar_over(entry *e, ulna_type type) {
    return (ulna_tensor){.name = "", .type = type, .data = &e->bytes};
}

// NaN if it is unknown.
static double value_of(entry e, ulna_type type) {
    const ulna_tensor scalar = scalar_over(&e, type);
    return e.is_known ? ulna_load_real(&scalar, 0) : NAN;
}

static entry truth(bool value) {
    entry e = {true};
    memcpy(&e.bytes, &(uint8_t){value}, 1);
    return e;
}

// What one known operand decides by itself.
static entry decided(const ulna_layer *layer, const entry *operands) {
    const ulna_binary_function function = ulna_binary_function_of(layer);
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_type type = layer->inputs[i]->type;
        const double value = value_of(operands[i], type);
        if (layer->op == ULNA_OP_SELECT && i == 0 && operands[0].is_known) {
            return operands[value != 0 ? 1 : 2];
        }
        if ((function == ULNA_AND && value == 0) || (function == ULNA_ADD && value == -INFINITY) ||
            (function == ULNA_OR && type == ULNA_BOOL && value == 1)) {
            return operands[i];
        }
    }
    return (entry){0};
}

static entry evaluate(const ulna_layer *layer, entry *operands) {
    ulna_tensor scalars[MOST_OPERANDS];
    const ulna_tensor *inputs[MOST_OPERANDS];
    for (size_t i = 0; i < layer->input_count; i++) {
        if (!operands[i].is_known) {
            return decided(layer, operands);
        }
        scalars[i] = scalar_over(&operands[i], layer->inputs[i]->type);
        inputs[i] = &scalars[i];
    }
    entry result = {0};
    const ulna_tensor scalar = scalar_over(&result, layer->outputs[0]->type);
    const ulna_tensor *output = &scalar;
    ulna_layer small = *layer;
    small.inputs = inputs;
    small.outputs = &output;
    const ulna_allocator *allocator = ulna_graph_arena(ulna_node_of(layer)->network)->allocator;
    result.is_known = ulna_evaluate(&small, allocator, NULL) == ULNA_OK;
    return result;
}

// ---- Reading a pattern. Each function is false if the tensor has none.

static bool read_pattern(reader *r, const ulna_tensor *x, pattern *p);

static bool read_constant(const reader *r, const ulna_tensor *x, pattern *p) {
    const size_t count = ulna_tensor_count(x);
    if (!count || !is_one_matrix(r, x) || !spans(r, x, COLUMNS)) {
        return false;
    }
    const size_t width = (size_t)size_of(r, x, COLUMNS).value;
    if (!width) {
        return false;
    }
    size_t early = 1;
    while (early < width && entry_at(x, early).bytes == entry_at(x, 0).bytes) {
        early++;
    }
    *p = (pattern){early < width, (int64_t)early - 1, {entry_at(x, 0), entry_at(x, early % width)}};
    for (size_t row = 0; row < count / width; row++) {
        for (size_t column = 0; column < width; column++) {
            if (entry_at(x, (row * width) + column).bytes !=
                p->sides[column >= row + early].bytes) {
                return false;
            }
        }
    }
    return true;
}

static bool is_small_integer(const ulna_tensor *x, int64_t *value) {
    const bool is =
        x->data && ulna_tensor_count(x) >= 1 && (x->type == ULNA_INT32 || x->type == ULNA_INT64);
    *value = is ? ulna_load_integer(x, 0) : 0;
    return is && *value == (int32_t)*value;
}

static bool read_triangle(reader *r, const ulna_layer *layer, pattern *p) {
    const bool is_upper = ((const ulna_triangle_desc *)layer->desc)->upper;
    int64_t diagonal = 0;
    if ((layer->inputs[1] && !is_small_integer(layer->inputs[1], &diagonal)) ||
        !spans(r, layer->outputs[0], COLUMNS) || !read_pattern(r, layer->inputs[0], p) ||
        p->has_edge) {
        return false;
    }
    p->has_edge = true;
    p->diagonal = diagonal - is_upper;
    p->sides[is_upper ? EARLY : LATE] = (entry){true};
    return true;
}

// Whether it counts up from `*start` along that axis, and has no other.
static bool counts_along(const reader *r, const ulna_tensor *x, int32_t back, int64_t *start) {
    if (!is_one_matrix(r, x) || !spans(r, x, back) || !is_one(r, x, ROWS + COLUMNS - back)) {
        return false;
    }
    for (int i = 0; i < MOST_VISITS && ulna_only_reshapes(x->producer); i++) {
        x = x->producer->inputs[0];
    }
    const ulna_node *range = ulna_producer_if(x, ULNA_OP_RANGE);
    int64_t step = 0;
    if (range) {
        return is_small_integer(range->layer.inputs[0], start) &&
               is_small_integer(range->layer.inputs[2], &step) && step == 1;
    }
    bool counts = is_small_integer(x, start);
    for (size_t i = 0; counts && i < ulna_tensor_count(x); i++) {
        counts = ulna_load_integer(x, i) == *start + (int64_t)i;
    }
    return counts;
}

// Of the positions of the queries, with those of the keys or with a number below them all.
static bool read_comparison(const reader *r, const ulna_layer *layer, pattern *p) {
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const bool is_less = function == ULNA_LESS || function == ULNA_LESS_EQUAL;
    const bool is_strict = function == ULNA_LESS || function == ULNA_GREATER;
    for (size_t side = 0; (is_less || is_strict || function == ULNA_GREATER_EQUAL) && side < 2;
         side++) {
        const ulna_tensor *other = layer->inputs[1 - side];
        int64_t row = 0;
        int64_t column = 0;
        if (!counts_along(r, layer->inputs[side], ROWS, &row)) {
            continue;
        }
        const bool holds_early = is_less == (side == 1); // that is, where the column is the lesser
        const int64_t last_early = row - (is_strict == holds_early);
        if (counts_along(r, other, COLUMNS, &column)) {
            *p = (pattern){true, last_early - column, {truth(holds_early), truth(!holds_early)}};
            return true;
        }
        *p = (pattern){.sides = {truth(holds_early), truth(holds_early)}};
        return is_small_integer(other, &column) && ulna_tensor_count(other) == 1 &&
               column <= last_early;
    }
    return false;
}

static bool read_elementwise(reader *r, const ulna_layer *layer, pattern *p) {
    entry operands[SIDES][MOST_OPERANDS] = {0};
    *p = (pattern){0};
    for (size_t i = 0; i < layer->input_count; i++) {
        pattern part;
        if (!read_pattern(r, layer->inputs[i], &part) ||
            (part.has_edge && p->has_edge && part.diagonal != p->diagonal)) {
            return false;
        }
        *p = part.has_edge ? part : *p;
        operands[EARLY][i] = part.sides[EARLY];
        operands[LATE][i] = part.sides[LATE];
    }
    p->sides[EARLY] = evaluate(layer, operands[EARLY]);
    p->sides[LATE] = evaluate(layer, operands[LATE]);
    return true;
}

static bool read_pattern(reader *r, const ulna_tensor *x, pattern *p) {
    const ulna_layer *layer = x->producer;
    const size_t bits = ulna_type_bits(x->type);
    if (++r->visits > MOST_VISITS || ulna_is_quantized(x) || bits < 8 || bits > 64) {
        return false;
    }
    if (is_one(r, x, ROWS)) {
        const entry e = x->data && ulna_tensor_count(x) == 1 ? entry_at(x, 0) : (entry){0};
        *p = (pattern){.sides = {e, e}};
        return true;
    }
    if (!spans(r, x, ROWS) || x->data || !layer) {
        return spans(r, x, ROWS) && x->data && read_constant(r, x, p);
    }
    switch (layer->op) {
    case ULNA_OP_BROADCAST:
        return read_pattern(r, layer->inputs[0], p);
    case ULNA_OP_UNARY:
    case ULNA_OP_BINARY:
    case ULNA_OP_SELECT:
    case ULNA_OP_CAST:
        return (is_one_matrix(r, x) && read_comparison(r, layer, p)) ||
               read_elementwise(r, layer, p);
    case ULNA_OP_TRIANGLE:
        return is_one_matrix(r, x) && read_triangle(r, layer, p) && p->sides[EARLY].is_known;
    default:
        return ulna_only_reshapes(layer) && is_one_matrix(r, x) &&
               is_one_matrix(r, layer->inputs[0]) && spans(r, layer->inputs[0], ROWS) &&
               read_pattern(r, layer->inputs[0], p) && p->sides[EARLY].is_known;
    }
}

// ---- Rewriting

static const ulna_tensor *add_scalar(ulna_network *network, ulna_type type, entry e) {
    return ulna_add_constant(network, NULL, &(ulna_tensor_info){type}, &e.bytes,
                             ulna_type_bits(type) / 8);
}

// A Broadcast's list of sizes, with 1 for the rows.
static const ulna_tensor *add_sizes_of_row(ulna_network *network, const ulna_tensor *sizes) {
    const int64_t count = ulna_shape_count(&sizes->shape);
    if (count < ROWS) {
        return sizes;
    }
    uint8_t is_rows[ULNA_MAX_RANK] = {0};
    is_rows[count - ROWS] = true;
    const ulna_tensor *flags = ulna_add_constant(
        network, NULL, &(ulna_tensor_info){ULNA_BOOL, ULNA_SHAPE(count)}, is_rows, (size_t)count);
    const ulna_tensor *one =
        ulna_add_cast(network, NULL, ulna_add_integers(network, (int64_t[]){1}, 1), sizes->type);
    return ulna_add_select(network, NULL, flags, one, sizes);
}

// The early side of a tensor that has a pattern, as one row.
static const ulna_tensor *add_early_row(reader *r, const ulna_tensor *x) {
    ulna_network *network = r->symbols->network;
    pattern p = {0};
    r->visits = 0;
    if (is_one(r, x, ROWS)) {
        return x;
    }
    if (read_pattern(r, x, &p) && p.sides[EARLY].is_known && is_one_matrix(r, x)) {
        return add_scalar(network, x->type, p.sides[EARLY]);
    }
    const ulna_layer *layer = x->producer;
    const ulna_tensor *inputs[MOST_OPERANDS] = {0};
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = layer->op == ULNA_OP_BROADCAST && i == 1
                        ? add_sizes_of_row(network, layer->inputs[i])
                        : add_early_row(r, layer->inputs[i]);
    }
    return ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL);
}

// What an entry of the mask does to a score, as a number to add; NaN if that is unknown.
static double addend(const ulna_layer *attention, entry e) {
    const ulna_type type = attention->inputs[MASK]->type;
    const float hidden_score = ((const ulna_attention_desc *)attention->desc)->hidden_score;
    const double value = value_of(e, type);
    if (type != ULNA_BOOL || !e.is_known) {
        return value;
    }
    return value != 0 ? 0 : (hidden_score != 0 ? hidden_score : -INFINITY);
}

const ulna_tensor *ulna_with_smaller_mask(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *mask = layer->inputs[MASK];
    ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
    reader r = {symbols, layer};
    pattern p;
    if (!mask || is_one(&r, mask, ROWS) || !read_pattern(&r, mask, &p)) {
        return NULL;
    }
    // A finite number hides a key only from a query that has another to see.
    const bool keeps_scores = addend(layer, p.sides[EARLY]) == 0;
    const double late = addend(layer, p.sides[LATE]);
    const bool hides =
        late == -INFINITY || (late <= ULNA_SWALLOWS_SCORES && keeps_scores && p.diagonal >= 0);
    if (p.has_edge && (!hides || desc.causal)) {
        return NULL;
    }
    const ulna_tensor *inputs[INPUT_COUNT];
    memcpy((void *)inputs, (const void *)layer->inputs, sizeof inputs);
    inputs[MASK] = keeps_scores && is_one_matrix(&r, mask) ? NULL : add_early_row(&r, mask);
    if (p.has_edge) {
        desc.causal = true;
        inputs[OFFSET] = p.diagonal ? ulna_add_integers(symbols->network, &p.diagonal, 1) : NULL;
    }
    return ulna_graph_add_like(symbols->network, node, &desc, inputs, NULL);
}
