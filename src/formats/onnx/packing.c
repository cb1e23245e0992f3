// The layers that read a sequence of any form, and that bring it to the packed one.
#include "formats/onnx/container.h"

const ulna_onnx_container *ulna_onnx_sequence(ulna_onnx_node *node, const ulna_tensor *value) {
    const ulna_onnx_container *sequence = ulna_onnx_container_of(value);
    if (!sequence || sequence->form == ULNA_ONNX_OPTIONAL) {
        REJECT(node, "it needs a sequence, not %s", sequence ? "an optional" : "a tensor");
        return NULL;
    }
    return sequence;
}

const ulna_tensor *ulna_onnx_packed_sequence(ulna_onnx_node *node, ulna_onnx_packed packed,
                                             int32_t rank) {
    const ulna_tensor *parts[] = {packed.elements, packed.rows};
    const ulna_onnx_container made = {.form = ULNA_ONNX_PACKED,
                                      .part_count = 2,
                                      .parts = parts,
                                      .type = type_of(packed.elements),
                                      .rank = rank};
    return ulna_onnx_contain(node->scope, &made);
}

static const ulna_tensor *total(ulna_onnx_node *node, const ulna_tensor *list) {
    return reduce(node, ULNA_REDUCE_SUM, list, INTEGERS(node, 0), true);
}

// The sum of list[:position], as a list of one.
static const ulna_tensor *total_before(ulna_onnx_node *node, const ulna_tensor *list,
                                       const ulna_tensor *position) {
    return total(node, slice(node, list, INTEGERS(node, 0), as_list(node, position), NULL));
}

static const ulna_tensor *column(ulna_onnx_node *node, const ulna_tensor *rows, int64_t index) {
    return gather(node, rows, integer(node, index), 1);
}

static const ulna_tensor *rank_list(ulna_onnx_node *node, const ulna_tensor *x) {
    return shape_of(node, shape_of(node, x));
}

// A shape, filled up with ones.
static const ulna_tensor *row_dims(ulna_onnx_node *node, const ulna_tensor *shape) {
    const ulna_tensor *ones = filled(node, ULNA_INT64, 1, INTEGERS(node, ULNA_MAX_RANK));
    const ulna_tensor *most = INTEGERS(node, ULNA_MAX_RANK);
    return reshape(node, slice(node, JOIN(node, shape, ones), INTEGERS(node, 0), most, NULL), most);
}

// Where the items' rank is known, so is the length of this list.
static const ulna_tensor *shape_in_row(ulna_onnx_node *node, const ulna_tensor *row, int32_t rank) {
    const ulna_tensor *length = gather(node, row, INTEGERS(node, ROW_RANK), 0);
    const ulna_tensor *shape = slice(node, row, INTEGERS(node, ROW_DIMS),
                                     with_number(node, ULNA_ADD, length, ROW_DIMS), NULL);
    return rank < 0 ? shape : reshape(node, shape, INTEGERS(node, rank));
}

// ---- Reading

static const ulna_tensor *split_lengths(ulna_onnx_node *node, const ulna_onnx_container *split) {
    const ulna_tensor *lengths = split->parts[SPLIT_LENGTHS];
    return lengths ? lengths
                   : filled(node, ULNA_INT64, 1,
                            length_list(node, split->parts[SPLIT_WHOLE], split->axis));
}

const ulna_tensor *ulna_onnx_item_count(ulna_onnx_node *node, const ulna_onnx_container *sequence) {
    const ulna_tensor *const *parts = sequence->parts;
    if (sequence->form == ULNA_ONNX_LISTED) {
        return integer(node, (int64_t)sequence->part_count);
    }
    if (sequence->form == ULNA_ONNX_PACKED) {
        return length_of(node, parts[PACKED_ROWS], 0);
    }
    return parts[SPLIT_LENGTHS] ? length_of(node, parts[SPLIT_LENGTHS], 0)
                                : length_of(node, parts[SPLIT_WHOLE], sequence->axis);
}

static const ulna_tensor *piece_at(ulna_onnx_node *node, const ulna_onnx_container *split,
                                   const ulna_tensor *position) {
    const ulna_tensor *whole = split->parts[SPLIT_WHOLE];
    const ulna_tensor *lengths = split->parts[SPLIT_LENGTHS];
    if (!lengths) {
        return gather(node, whole, split->drops_axis ? position : as_list(node, position),
                      split->axis);
    }
    const ulna_tensor *start = total_before(node, lengths, position);
    const ulna_tensor *end = binary(node, ULNA_ADD, start, gather(node, lengths, position, 0));
    return slice(node, whole, start, end, INTEGERS(node, split->axis));
}

const ulna_tensor *ulna_onnx_elements_before(ulna_onnx_node *node, ulna_onnx_packed packed,
                                             const ulna_tensor *position) {
    return total_before(node, column(node, packed.rows, ROW_SIZE), position);
}

const ulna_tensor *ulna_onnx_item_at(ulna_onnx_node *node, const ulna_onnx_container *sequence,
                                     const ulna_tensor *position) {
    if (sequence->form == ULNA_ONNX_SPLIT) {
        return piece_at(node, sequence, position);
    }
    const ulna_onnx_packed packed = ulna_onnx_pack(node, sequence);
    const ulna_tensor *row = gather(node, packed.rows, position, 0);
    const ulna_tensor *start = ulna_onnx_elements_before(node, packed, position);
    const ulna_tensor *end =
        binary(node, ULNA_ADD, start, gather(node, row, integer(node, ROW_SIZE), 0));
    return reshape(node, slice(node, packed.elements, start, end, NULL),
                   shape_in_row(node, row, sequence->rank));
}

// ---- Between a tensor and its pieces

// A tensor as [outer, length, inner] around an axis. Each is a list of one.
typedef struct extents {
    const ulna_tensor *outer, *inner;
} extents;

static const ulna_tensor *before_axis(ulna_onnx_node *node, const ulna_tensor *shape,
                                      int64_t axis) {
    return sublist(node, shape, 0, axis);
}

static const ulna_tensor *from_axis(ulna_onnx_node *node, const ulna_tensor *shape, int64_t axis) {
    return sublist(node, shape, axis, TO_END);
}

static const ulna_tensor *after_axis(ulna_onnx_node *node, const ulna_tensor *shape, int64_t axis) {
    return from_axis(node, shape, axis == -1 ? TO_END : axis + 1);
}

// A tensor of [outer, length, inner] is cut along its length, and the pieces are laid one after
// another. This is where each of its runs of `inner` elements then lies, as [outer, length].
static const ulna_tensor *places_in_pieces(ulna_onnx_node *node, const ulna_tensor *lengths,
                                           const ulna_tensor *outer) {
    const ulna_cumulate_desc running = {ULNA_REDUCE_SUM};
    const ulna_tensor *length = total(node, lengths);
    const ulna_tensor *ends =
        ulna_add_cumulate(node->network, NULL, lengths, integer(node, 0), &running);
    const ulna_tensor *ending_here = ulna_add_scatter_nd_into_zeros(
        node->network, NULL, with_number(node, ULNA_ADD, length, 1), UNSQUEEZE(node, ends, 1),
        filled(node, ULNA_INT64, 1, shape_of(node, lengths)), ULNA_SCATTER_ADD);
    const ulna_tensor *piece = ulna_add_cumulate(
        node->network, NULL, before_axis(node, ending_here, -1), integer(node, 0), &running);
    const ulna_tensor *start = gather(node, binary(node, ULNA_SUB, ends, lengths), piece, 0);
    const ulna_tensor *within = binary(node, ULNA_SUB, count_to(node, length), start);
    const ulna_tensor *first = binary(node, ULNA_ADD, binary(node, ULNA_MUL, start, outer), within);
    const ulna_tensor *later = binary(node, ULNA_MUL, UNSQUEEZE(node, count_to(node, outer), 1),
                                      gather(node, lengths, piece, 0));
    return binary(node, ULNA_ADD, first, later);
}

static extents extents_around(ulna_onnx_node *node, const ulna_tensor *shape, int32_t axis) {
    return (extents){product_of(node, before_axis(node, shape, axis)),
                     product_of(node, after_axis(node, shape, axis))};
}

static const ulna_tensor *rows_of_pieces(ulna_onnx_node *node, const ulna_onnx_container *split) {
    const ulna_tensor *shape = shape_of(node, split->parts[SPLIT_WHOLE]);
    const ulna_tensor *before = before_axis(node, shape, split->axis);
    const ulna_tensor *after = after_axis(node, shape, split->axis);
    const ulna_tensor *thin = split->drops_axis ? JOIN(node, before, after)
                                                : JOIN(node, before, INTEGERS(node, 1), after);
    const ulna_tensor *row =
        JOIN(node, product_of(node, thin), shape_of(node, thin), row_dims(node, thin));
    const ulna_tensor *columns = count_to(node, integer(node, ROW_WIDTH));
    const ulna_tensor *axis = with_number(node, ULNA_ADD, shape_of(node, before), ROW_DIMS);
    const ulna_tensor *grows =
        binary(node, ULNA_OR, with_number(node, ULNA_EQUAL, columns, ROW_SIZE),
               binary(node, ULNA_EQUAL, columns, axis));
    const ulna_tensor *lengths = UNSQUEEZE(node, split_lengths(node, split), 1);
    return binary(node, ULNA_MUL, row, keep_where(node, grows, lengths, 1));
}

static ulna_onnx_packed pack_pieces(ulna_onnx_node *node, const ulna_onnx_container *split) {
    const ulna_tensor *x = split->parts[SPLIT_WHOLE];
    if (split->axis != 0) {
        const extents around = extents_around(node, shape_of(node, x), split->axis);
        const ulna_tensor *places =
            as_list(node, places_in_pieces(node, split_lengths(node, split), around.outer));
        const ulna_tensor *runs = JOIN(node, shape_of(node, places), around.inner);
        x = ulna_add_scatter_nd_into_zeros(node->network, NULL, runs, UNSQUEEZE(node, places, 1),
                                           reshape(node, x, runs), ULNA_SCATTER_UPDATE);
    }
    return (ulna_onnx_packed){as_list(node, x), rows_of_pieces(node, split)};
}

// The first item's shape. A run fails if another's differs, on an axis other than `free_axis`.
static const ulna_tensor *common_shape(ulna_onnx_node *node, const ulna_tensor *rows, int32_t rank,
                                       const ulna_tensor *free_axis) {
    const ulna_tensor *first = gather(node, rows, integer(node, 0), 0);
    const ulna_tensor *columns = count_to(node, integer(node, ROW_WIDTH));
    const ulna_tensor *matters = with_number(node, ULNA_NOT_EQUAL, columns, ROW_SIZE);
    if (free_axis) {
        const ulna_tensor *is_bound =
            binary(node, ULNA_NOT_EQUAL, columns, with_number(node, ULNA_ADD, free_axis, ROW_DIMS));
        matters = binary(node, ULNA_AND, matters, is_bound);
    }
    const ulna_tensor *differs =
        binary(node, ULNA_AND, matters, binary(node, ULNA_NOT_EQUAL, rows, first));
    const ulna_tensor *is_wrong = reduce(node, ULNA_REDUCE_ANY, differs, NULL, false);
    return shape_in_row(node, ulna_onnx_unless(node, is_wrong, first), rank);
}

static const ulna_tensor *stack_packed(ulna_onnx_node *node, ulna_onnx_packed packed, int32_t rank,
                                       int32_t axis) {
    const ulna_tensor *shape = common_shape(node, packed.rows, rank, NULL);
    const ulna_tensor *count = length_list(node, packed.rows, 0);
    const int64_t cut = axis == -1 ? TO_END : axis + (axis < 0);
    const ulna_tensor *before = before_axis(node, shape, cut);
    const ulna_tensor *after = from_axis(node, shape, cut);
    const ulna_tensor *x = packed.elements;
    if (axis != 0) {
        x = reshape(node, x, JOIN(node, count, product_of(node, before), product_of(node, after)));
        x = TRANSPOSE(node, x, 1, 0, 2);
    }
    return reshape(node, x, JOIN(node, before, count, after));
}

const ulna_tensor *ulna_onnx_join_packed(ulna_onnx_node *node, ulna_onnx_packed packed,
                                         int32_t rank, int32_t axis, bool is_new_axis) {
    if (rank >= 0) {
        axis = need_axis(node, axis, rank + is_new_axis);
    }
    if (is_new_axis) {
        return stack_packed(node, packed, rank, axis);
    }
    const ulna_tensor *first = gather(node, packed.rows, integer(node, 0), 0);
    const ulna_tensor *axes = count_to(node, gather(node, first, integer(node, ROW_RANK), 0));
    const ulna_tensor *joined = gather(node, axes, integer(node, axis), 0);
    const ulna_tensor *shape = common_shape(node, packed.rows, rank, joined);
    const ulna_tensor *lengths =
        gather(node, packed.rows, with_number(node, ULNA_ADD, joined, ROW_DIMS), 1);
    const ulna_tensor *length = total(node, lengths);
    const ulna_tensor *x = packed.elements;
    if (axis != 0) {
        const extents around = extents_around(node, shape, axis);
        x = reshape(node, x,
                    JOIN(node, binary(node, ULNA_MUL, around.outer, length), around.inner));
        x = gather(node, x, places_in_pieces(node, lengths, around.outer), 0);
    }
    return reshape(
        node, x, JOIN(node, before_axis(node, shape, axis), length, after_axis(node, shape, axis)));
}

// ---- Packing

ulna_onnx_packed ulna_onnx_pack_item(ulna_onnx_node *node, const ulna_tensor *item) {
    const ulna_tensor *shape = shape_of(node, item);
    const ulna_tensor *row =
        JOIN(node, product_of(node, shape), rank_list(node, item), row_dims(node, shape));
    return (ulna_onnx_packed){as_list(node, item), UNSQUEEZE(node, row, 0)};
}

static ulna_onnx_packed pack_list(ulna_onnx_node *node, const ulna_onnx_container *list) {
    ulna_network *network = node->network;
    const size_t count = list->part_count;
    if (!count) {
        const ulna_tensor_info elements = {list->type, ULNA_SHAPE(0)};
        const ulna_tensor_info rows = {ULNA_INT64, ULNA_SHAPE(0, ROW_WIDTH)};
        return (ulna_onnx_packed){ulna_graph_new_constant(network, NULL, &elements),
                                  ulna_graph_new_constant(network, NULL, &rows)};
    }
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, 2 * count);
    if (!parts) {
        return (ulna_onnx_packed){0};
    }
    for (size_t i = 0; i < count; i++) {
        const ulna_onnx_packed item = ulna_onnx_pack_item(node, list->parts[i]);
        parts[i] = item.elements;
        parts[count + i] = item.rows;
    }
    return (ulna_onnx_packed){ulna_add_concat(network, NULL, parts, count, 0),
                              ulna_add_concat(network, NULL, parts + count, count, 0)};
}

ulna_onnx_packed ulna_onnx_pack(ulna_onnx_node *node, const ulna_onnx_container *sequence) {
    if (sequence->form == ULNA_ONNX_PACKED) {
        return (ulna_onnx_packed){sequence->parts[PACKED_ELEMENTS], sequence->parts[PACKED_ROWS]};
    }
    return sequence->form == ULNA_ONNX_LISTED ? pack_list(node, sequence)
                                              : pack_pieces(node, sequence);
}
