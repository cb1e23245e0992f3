// Einsum, as transposes, sums, and a matrix product for each operand after the first.
#include "formats/onnx/mapping.h"

#include <string.h>

// A label is a bit's position: A to Z, a to z, then the axes of an ellipsis, lined up at their end.
#define LETTERS 52
#define LABELS (LETTERS + ULNA_MAX_RANK)
#define MAX_OPERANDS 16

typedef uint64_t label_set;

typedef struct term {
    const ulna_tensor *tensor;
    size_t rank;
    uint8_t labels[2 * ULNA_MAX_RANK]; // with room for a product that the builder will refuse
} term;

static label_set labels_of(const term *t) {
    label_set set = 0;
    for (size_t i = 0; i < t->rank; i++) {
        set |= ULNA_BIT(t->labels[i]);
    }
    return set;
}

static int32_t count_labels(label_set set) {
    return __builtin_popcountll(set);
}

static size_t position_of(const term *t, uint8_t label) {
    size_t position = 0;
    while (position < t->rank && t->labels[position] != label) {
        position++;
    }
    return position;
}

static void append(term *t, unsigned label) {
    if (t->rank < sizeof t->labels) {
        t->labels[t->rank++] = (uint8_t)label;
    }
}

// Appends the labels of `from` that are in `set`, in their order.
static void append_from(term *t, const term *from, label_set set) {
    for (size_t i = 0; i < from->rank; i++) {
        if (ulna_has_bit(set, from->labels[i])) {
            append(t, from->labels[i]);
        }
    }
}

// An ellipsis stands for `broadcast` axes.
static bool parse_term(const char *text, size_t length, int32_t broadcast, term *t) {
    for (size_t i = 0; i < length; i++) {
        const char c = text[i];
        if (c >= 'A' && c <= 'Z') {
            append(t, (unsigned)(c - 'A'));
        } else if (c >= 'a' && c <= 'z') {
            append(t, (unsigned)(c - 'a') + 26);
        } else if (broadcast >= 0 && strncmp(text + i, "...", 3) == 0) {
            for (; broadcast > 0; broadcast--) {
                append(t, (unsigned)(LABELS - broadcast));
            }
            broadcast = -1;
            i += 2;
        } else if (c != ' ') {
            return false;
        }
    }
    return t->rank <= ULNA_MAX_RANK;
}

static bool parse_operand(ulna_onnx_node *node, const char *text, size_t length, term *t) {
    term letters = {0};
    if (!t->tensor || !parse_term(text, length, 0, &letters)) {
        return false;
    }
    if (!memchr(text, '.', length)) {
        t->tensor = with_rank(node, t->tensor, letters.rank);
    }
    const int32_t rank = need_rank(node, t->tensor);
    return parse_term(text, length, rank - (int32_t)letters.rank, t) && t->rank == (size_t)rank;
}

// Without "->", the result has the ellipsis and then the letters that appear once, in order.
static bool parse_equation(ulna_onnx_node *node, const char *text, term *operands, term *result) {
    label_set all = 0;
    label_set repeated = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const size_t length = strcspn(text, ",-");
        operands[i].tensor = node->inputs[i];
        const bool is_last = i + 1 == node->input_count;
        if (!parse_operand(node, text, length, &operands[i]) || is_last == (text[length] == ',')) {
            return false;
        }
        text += length + !is_last;
        for (size_t k = 0; k < operands[i].rank; k++) {
            repeated |= all & ULNA_BIT(operands[i].labels[k]);
            all |= ULNA_BIT(operands[i].labels[k]);
        }
    }
    const int32_t broadcast = count_labels(all >> LETTERS);
    if (!text[0]) {
        parse_term("...", 3, broadcast, result);
        for (unsigned label = 0; label < LETTERS; label++) {
            if (ulna_has_bit(all & ~repeated, label)) {
                append(result, label);
            }
        }
    } else if (text[1] != '>' || !parse_term(text + 2, strlen(text + 2), broadcast, result)) {
        return false;
    }
    return (size_t)count_labels(labels_of(result) & all) == result->rank;
}

static void drop_label(term *t, size_t axis) {
    memmove(t->labels + axis, t->labels + axis + 1, --t->rank - axis);
}

static void sum_axis(ulna_onnx_node *node, term *t, size_t axis) {
    t->tensor = reduce(node, ULNA_REDUCE_SUM, t->tensor, INTEGERS(node, (int64_t)axis), false);
    drop_label(t, axis);
}

static const ulna_tensor *indexes_along(ulna_onnx_node *node, const term *t, size_t axis) {
    const ulna_tensor *indexes = count_to(node, length_of(node, t->tensor, (int32_t)axis));
    return along_axis(node, indexes, (int32_t)axis, need_rank(node, t->tensor));
}

// Along `axis`, picks the element whose index is that on the earlier axis `first`.
static void take_diagonal(ulna_onnx_node *node, term *t, size_t first, int32_t axis) {
    const ulna_tensor *x = t->tensor;
    const ulna_tensor *shape = JOIN(node, dims_of(node, x, 0, axis), INTEGERS(node, 1),
                                    dims_of(node, x, axis + 1, TO_END));
    const ulna_tensor *indexes = broadcast(node, indexes_along(node, t, first), shape);
    t->tensor =
        SQUEEZE(node, ulna_add_gather_elements(node->network, NULL, x, indexes, axis), axis);
    drop_label(t, (size_t)axis);
}

// Takes the diagonal of each repeated label, and sums over those that are not `needed`.
static void simplify(ulna_onnx_node *node, term *t, label_set needed) {
    for (size_t axis = t->rank; axis-- > 0;) {
        const size_t first = position_of(t, t->labels[axis]);
        if (first < axis) {
            take_diagonal(node, t, first, (int32_t)axis);
        } else if (!ulna_has_bit(needed, t->labels[axis])) {
            sum_axis(node, t, axis);
        }
    }
}

static const ulna_tensor *arrange(ulna_onnx_node *node, const term *t, const term *order) {
    int32_t sources[sizeof order->labels];
    bool moves = false;
    for (size_t i = 0; i < order->rank; i++) {
        sources[i] = (int32_t)position_of(t, order->labels[i]);
        moves |= sources[i] != (int32_t)i;
    }
    return moves ? transpose(node, t->tensor, integer_list(node, sources, order->rank)) : t->tensor;
}

// After `batch` axes, makes one axis of the next `rows`, and one of the rest.
static const ulna_tensor *to_matrices(ulna_onnx_node *node, const ulna_tensor *x, int32_t batch,
                                      int32_t rows) {
    if (rows == 1 && rank_of(x) == batch + 2) {
        return x;
    }
    return reshape(node, x,
                   JOIN(node, dims_of(node, x, 0, batch), extent_of(node, x, batch, batch + rows),
                        extent_of(node, x, batch + rows, TO_END)));
}

// A label that is summed over may have a size of 1 in one operand, which is then repeated.
// Where open sizes are provably equal, the optimiser drops the broadcast.
static const ulna_tensor *stretched(ulna_onnx_node *node, const term *t, const term *other,
                                    label_set summed) {
    const ulna_tensor *x = t->tensor;
    for (int32_t axis = 0; axis < (int32_t)t->rank; axis++) {
        const int32_t there = (int32_t)position_of(other, t->labels[axis]);
        const bool may_be_one = dim_of(x, axis) == 1 || dim_of(x, axis) < 0;
        if (ulna_has_bit(summed, t->labels[axis]) && may_be_one &&
            dim_of(other->tensor, there) != 1) {
            const ulna_tensor *ones =
                filled(node, ULNA_INT64, 1, INTEGERS(node, (int64_t)t->rank - axis - 1));
            x = broadcast(node, x, JOIN(node, length_list(node, other->tensor, there), ones));
        }
    }
    return x;
}

// [shared, a's own, summed] times [shared, summed, b's own].
static term contract(ulna_onnx_node *node, const term *a, const term *b, label_set needed) {
    const label_set both = labels_of(a) & labels_of(b);
    term left = {0};
    append_from(&left, a, both & needed);
    term right = left;
    append_from(&left, a, ~both);
    term product = left;
    append_from(&left, a, both & ~needed);
    append_from(&right, a, both & ~needed);
    append_from(&right, b, ~both);
    append_from(&product, b, ~both);

    const int32_t batch = count_labels(both & needed);
    const int32_t summed = count_labels(both & ~needed);
    const int32_t rows = count_labels(labels_of(a) & ~both);
    if (product.rank == (size_t)batch) { // every matrix would be one row or one column
        left.tensor = binary(node, ULNA_MUL, arrange(node, a, &left), arrange(node, b, &left));
        while (left.rank > product.rank) {
            sum_axis(node, &left, left.rank - 1);
        }
        return left;
    }
    term first = *a;
    term second = *b;
    first.tensor = stretched(node, a, b, both & ~needed);
    second.tensor = stretched(node, b, a, both & ~needed);
    const ulna_tensor *x = arrange(node, &first, &left);
    const ulna_tensor *y = arrange(node, &second, &right);
    const ulna_tensor *z = ulna_add_matmul(node->network, NULL, to_matrices(node, x, batch, rows),
                                           to_matrices(node, y, batch, summed), NULL, NULL);
    if (rows != 1 || product.rank != (size_t)batch + 2) {
        z = reshape(node, z,
                    JOIN(node, dims_of(node, z, 0, batch), dims_of(node, x, batch, batch + rows),
                         dims_of(node, y, batch + summed, TO_END)));
    }
    product.tensor = cast(node, z, type_of(x));
    return product;
}

static const ulna_tensor *map_einsum(ulna_onnx_node *node) {
    const char *equation = ulna_onnx_string(node, "equation", "");
    term operands[MAX_OPERANDS] = {0};
    term result = {0};
    if (!parse_equation(node, equation, operands, &result)) {
        return REJECT(node, "the equation '%s' does not fit the inputs", equation);
    }
    term so_far = {0};
    for (size_t i = 0; i < node->input_count && ulna_graph_ok(node->network); i++) {
        label_set needed = labels_of(&result);
        for (size_t later = i + 1; later < node->input_count; later++) {
            needed |= labels_of(&operands[later]);
        }
        simplify(node, &operands[i], needed | labels_of(&so_far));
        so_far = i ? contract(node, &so_far, &operands[i], needed) : operands[0];
    }
    return arrange(node, &so_far, &result);
}

const ulna_onnx_mapping ulna_onnx_einsum[] = {
    {"Einsum", map_einsum, 1, MAX_OPERANDS},
    {0},
};
