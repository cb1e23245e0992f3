// The operators on sequences. Where lengths and positions are constant they add no layer, or a
// slice; only what a run decides goes through the packed form.
#include "formats/onnx/container.h"

#include <string.h>

const ulna_tensor *ulna_onnx_list(ulna_onnx_node *node, ulna_type type,
                                  const ulna_tensor *const *items, size_t count) {
    ulna_onnx_container list = {.form = ULNA_ONNX_LISTED,
                                .part_count = count,
                                .parts = items,
                                .type = type,
                                .rank = ULNA_ONNX_NO_ITEMS};
    for (size_t i = 0; i < count; i++) {
        if (!items[i] || items[i]->type != type || !type) {
            return REJECT(node, "the items of a sequence must be tensors of one type");
        }
        list.rank = ulna_onnx_joint_rank(list.rank, rank_of(items[i]));
    }
    return ulna_onnx_contain(node->scope, &list);
}

static const ulna_tensor *map_empty(ulna_onnx_node *node) {
    return ulna_onnx_list(node, ulna_onnx_type(node, "dtype", ULNA_FLOAT32), NULL, 0);
}

static const ulna_tensor *map_construct(ulna_onnx_node *node) {
    return ulna_onnx_list(node, node->inputs[0]->type, node->inputs, node->input_count);
}

// A scalar is the length of every piece but the last.
static const ulna_tensor *read_lengths(ulna_onnx_node *node, int32_t axis) {
    const ulna_tensor *split = cast(node, node->inputs[1], ULNA_INT64);
    const ulna_tensor *whole = length_of(node, node->inputs[0], axis);
    if (need_rank(node, split) > 1) {
        return REJECT(node, "split must be a scalar or a list");
    }
    if (rank_of(split) == 0) {
        const ulna_tensor *left = ulna_add_range(node->network, NULL, whole, integer(node, 0),
                                                 unary(node, ULNA_NEG, split));
        return binary(node, ULNA_MIN, left, split);
    }
    const ulna_tensor *sum =
        reduce(node, ULNA_REDUCE_SUM, unary(node, ULNA_ABS, split), NULL, false);
    return ulna_onnx_unless(node, binary(node, ULNA_NOT_EQUAL, sum, whole), split);
}

static bool may_be_one(const ulna_tensor *x) {
    return !has_one_value(x) || ulna_load_real(x, 0) == 1;
}

static const ulna_tensor *map_split(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    int32_t axis = ulna_onnx_int(node, "axis", 0);
    axis = rank_of(x) < 0 ? axis : need_axis(node, axis, rank_of(x));
    const ulna_tensor *given = node->inputs[1];
    // As in ONNX Runtime, a scalar 1 lets the axis go too. PyTorch exports unbind that way.
    const bool drops_axis = !ulna_onnx_int(node, "keepdims", 1) &&
                            (!given || (need_rank(node, given) == 0 && may_be_one(given)));
    if (drops_axis && given && !has_values(given)) {
        const ulna_tensor *is_wrong = with_number(node, ULNA_NOT_EQUAL, given, 1);
        x = reshape(node, x, ulna_onnx_unless(node, is_wrong, shape_of(node, x)));
    }
    const ulna_tensor *parts[] = {x, given && !drops_axis ? read_lengths(node, axis) : NULL};
    const ulna_onnx_container split = {.form = ULNA_ONNX_SPLIT,
                                       .part_count = 2,
                                       .parts = parts,
                                       .type = type_of(x),
                                       .rank =
                                           rank_of(x) < 0 ? ULNA_UNKNOWN : rank_of(x) - drops_axis,
                                       .axis = axis,
                                       .drops_axis = drops_axis};
    return ulna_onnx_contain(node->scope, &split);
}

static const ulna_tensor *map_length(ulna_onnx_node *node) {
    const ulna_onnx_container *sequence = ulna_onnx_sequence(node, node->inputs[0]);
    return sequence ? ulna_onnx_item_count(node, sequence) : NULL;
}

static const ulna_tensor *as_position(ulna_onnx_node *node, const ulna_tensor *given) {
    return as_scalar(node, cast(node, given, ULNA_INT64));
}

// The index in a listed sequence that a constant position means, which may be up to `slack` past
// the last item. Any other position is left to the run, which may never come to it.
static bool find_index(const ulna_onnx_container *sequence, const ulna_tensor *position,
                       int64_t slack, size_t *index) {
    if (sequence->form != ULNA_ONNX_LISTED || !has_one_value(position)) {
        return false;
    }
    const int64_t count = (int64_t)sequence->part_count;
    const int64_t given = ulna_load_integer(position, 0);
    *index = (size_t)(given < 0 ? given + count : given);
    return given >= -count && given < count + slack;
}

static const ulna_tensor *map_at(ulna_onnx_node *node) {
    const ulna_onnx_container *sequence = ulna_onnx_sequence(node, node->inputs[0]);
    const ulna_tensor *position = as_position(node, node->inputs[1]);
    size_t index = 0;
    if (!sequence) {
        return NULL;
    }
    return find_index(sequence, position, 0, &index) ? sequence->parts[index]
                                                     : ulna_onnx_item_at(node, sequence, position);
}

// With `item` before that index, or else without the item at it.
static const ulna_tensor *edit_list(ulna_onnx_node *node, const ulna_onnx_container *list,
                                    size_t index, const ulna_tensor *item) {
    const ulna_tensor **items = ULNA_ONNX_NEW(node, const ulna_tensor *, list->part_count + 1);
    if (!items) {
        return NULL;
    }
    const size_t rest = item ? index : index + 1;
    const size_t head = item ? index + 1 : index;
    memcpy(items, list->parts, index * sizeof *items);
    items[index] = item;
    memcpy(items + head, list->parts + rest, (list->part_count - rest) * sizeof *items);
    return ulna_onnx_list(node, list->type, items, head + list->part_count - rest);
}

// x[:first], `middle` unless that is NULL, and x[end:].
static const ulna_tensor *splice(ulna_onnx_node *node, const ulna_tensor *x,
                                 const ulna_tensor *first, const ulna_tensor *middle,
                                 const ulna_tensor *end) {
    const ulna_tensor *head = slice(node, x, INTEGERS(node, 0), as_list(node, first), NULL);
    const ulna_tensor *tail = slice(node, x, as_list(node, end), INTEGERS(node, TO_END), NULL);
    return middle ? JOIN(node, head, middle, tail) : JOIN(node, head, tail);
}

// Counted from the front. A run fails if it is more than `slack` past the last item.
static const ulna_tensor *checked_index(ulna_onnx_node *node, ulna_onnx_packed packed,
                                        const ulna_tensor *position, int64_t slack) {
    const ulna_tensor *count = length_of(node, packed.rows, 0);
    const ulna_tensor *index = where(node, with_number(node, ULNA_LESS, position, 0),
                                     binary(node, ULNA_ADD, position, count), position);
    const ulna_tensor *is_late =
        binary(node, ULNA_GREATER_EQUAL, index, with_number(node, ULNA_ADD, count, (double)slack));
    return ulna_onnx_unless(
        node, binary(node, ULNA_OR, is_late, with_number(node, ULNA_LESS, index, 0)), index);
}

// Appending is a plain Concat of each part, which a loop carries out in linear time.
static const ulna_tensor *map_insert(ulna_onnx_node *node) {
    const ulna_onnx_container *sequence = ulna_onnx_sequence(node, node->inputs[0]);
    const ulna_tensor *item = node->inputs[1];
    const ulna_tensor *position = node->inputs[2] ? as_position(node, node->inputs[2]) : NULL;
    if (!sequence) {
        return NULL;
    }
    size_t index = sequence->part_count;
    if (position ? find_index(sequence, position, 1, &index) : sequence->form == ULNA_ONNX_LISTED) {
        return edit_list(node, sequence, index, item);
    }
    ulna_onnx_packed packed = ulna_onnx_pack(node, sequence);
    const ulna_onnx_packed added = ulna_onnx_pack_item(node, item);
    if (position) {
        position = checked_index(node, packed, position, 1);
        const ulna_tensor *start = ulna_onnx_elements_before(node, packed, position);
        packed.elements = splice(node, packed.elements, start, added.elements, start);
        packed.rows = splice(node, packed.rows, position, added.rows, position);
    } else {
        packed.elements = JOIN(node, packed.elements, added.elements);
        packed.rows = JOIN(node, packed.rows, added.rows);
    }
    return ulna_onnx_packed_sequence(node, packed,
                                     ulna_onnx_joint_rank(sequence->rank, rank_of(item)));
}

static const ulna_tensor *map_erase(ulna_onnx_node *node) {
    const ulna_onnx_container *sequence = ulna_onnx_sequence(node, node->inputs[0]);
    const ulna_tensor *position =
        node->inputs[1] ? as_position(node, node->inputs[1]) : integer(node, -1);
    size_t index = 0;
    if (!sequence) {
        return NULL;
    }
    if (find_index(sequence, position, 0, &index)) {
        return edit_list(node, sequence, index, NULL);
    }
    const ulna_onnx_packed packed = ulna_onnx_pack(node, sequence);
    position = checked_index(node, packed, position, 0);
    const ulna_tensor *next = with_number(node, ULNA_ADD, position, 1);
    const ulna_tensor *start = ulna_onnx_elements_before(node, packed, position);
    const ulna_tensor *end = ulna_onnx_elements_before(node, packed, next);
    const ulna_onnx_packed rest = {splice(node, packed.elements, start, NULL, end),
                                   splice(node, packed.rows, position, NULL, next)};
    return ulna_onnx_packed_sequence(node, rest, sequence->rank);
}

static const ulna_tensor *map_concat(ulna_onnx_node *node) {
    const ulna_onnx_container *sequence = ulna_onnx_sequence(node, node->inputs[0]);
    const int32_t axis = ulna_onnx_int(node, "axis", 0);
    const bool is_new_axis = ulna_onnx_int(node, "new_axis", 0);
    if (!sequence || !ulna_onnx_has(node, "axis")) {
        return REJECT(node, "the attribute 'axis' is missing");
    }
    if (sequence->form != ULNA_ONNX_LISTED || !sequence->part_count) {
        return ulna_onnx_join_packed(node, ulna_onnx_pack(node, sequence), sequence->rank, axis,
                                     is_new_axis);
    }
    return is_new_axis
               ? ulna_add_stack(node->network, NULL, sequence->parts, sequence->part_count, axis)
               : ulna_add_concat(node->network, NULL, sequence->parts, sequence->part_count, axis);
}

const ulna_onnx_mapping ulna_onnx_sequences[] = {
    {"ConcatFromSequence", map_concat, 1, 1, .container_inputs = 1},
    {"SequenceAt", map_at, 2, 2, .container_inputs = 1},
    {"SequenceConstruct", map_construct, 1, ULNA_ONNX_MANY},
    {"SequenceEmpty", map_empty, 0, 0},
    {"SequenceErase", map_erase, 1, 2, .container_inputs = 1},
    {"SequenceInsert", map_insert, 2, 3, .container_inputs = 1},
    {"SequenceLength", map_length, 1, 1, .container_inputs = 1},
    {"SplitToSequence", map_split, 1, 2},
    {0},
};
