// TFLite's operators that read or write at positions that come from data.
#include "formats/tflite/mapping.h"

#include <float.h>

static void map_gather(ulna_tflite_op *op) {
    enum { AXIS, BATCH_DIMS };
    const ulna_gather_desc desc = {ulna_flat_int(op->options, AXIS, 0),
                                   ulna_flat_int(op->options, BATCH_DIMS, 0)};
    op->outputs[0] = ulna_add_gather(op->network, NULL, op->inputs[0], op->inputs[1], &desc);
}

static void map_gather_nd(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_gather_nd(op->network, NULL, op->inputs[0], op->inputs[1], 0);
}

static void map_embedding_lookup(ulna_tflite_op *op) {
    if (ulna_type_is_float(op->declared[0].type) && !ulna_type_is_float(op->inputs[1]->type) &&
        !ulna_is_quantized(op->inputs[1])) {
        REFUSE(op, "its table needs a scale");
    }
    op->outputs[0] = gather(op, ulna_tflite_hybrid_weights(op, op->inputs[1]), op->inputs[0], 0);
}

static void map_one_hot(ulna_tflite_op *op) {
    const ulna_one_hot_desc desc = {ulna_flat_int(op->options, 0, 0)};
    op->outputs[0] = ulna_add_one_hot(op->network, NULL, op->inputs[0], op->inputs[1],
                                      op->inputs[2], op->inputs[3], &desc);
}

static void map_where(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_non_zero(op->network, NULL, op->inputs[0]);
}

static void map_unique(ulna_tflite_op *op) {
    const ulna_tensor *outputs[4] = {0};
    op->outputs[0] =
        ulna_add_unique(op->network, NULL, op->inputs[0], &(ulna_unique_desc){0}, outputs);
    op->outputs[1] = outputs[2];
}

// Updates at one position add up.
static void map_scatter_nd(ulna_tflite_op *op) {
    const ulna_tensor *updates = op->inputs[1];
    op->outputs[0] = ulna_add_scatter_nd_into_zeros(
        op->network, NULL, op->inputs[2], op->inputs[0], updates,
        updates->type == ULNA_BOOL ? ULNA_SCATTER_MAX : ULNA_SCATTER_ADD);
}

// The inputs are positions, a shape, one value or one for each position, and a background.
static void map_sparse_to_dense(ulna_tflite_op *op) {
    const ulna_tensor *shape = op->inputs[1];
    const ulna_tensor *dims = JOIN(op, INTEGERS(op, -1), length_list(op, shape, 0));
    const ulna_tensor *positions = reshape(op, op->inputs[0], dims);
    const ulna_tensor *values = broadcast(op, op->inputs[2], length_list(op, positions, 0));
    const ulna_tensor *background = broadcast(op, op->inputs[3], shape);
    op->outputs[0] =
        ulna_add_scatter_nd(op->network, NULL, background, positions, values, ULNA_SCATTER_UPDATE);
}

// ---- Segments

static const ulna_tensor *from_index(ulna_tflite_op *op, const ulna_tensor *x,
                                     const ulna_tensor *start) {
    return slice(op, x, start, INTEGERS(op, TO_END), NULL);
}

// max(x + 1, 0), as int64.
static const ulna_tensor *successor(ulna_tflite_op *op, const ulna_tensor *x) {
    const ulna_tensor *next = with_number(op, ULNA_ADD, cast(op, x, ULNA_INT64), 1);
    return with_number(op, ULNA_MAX, next, 0);
}

// Combines the slices of the first input that have one id in the second. Those with negative ids
// go to an extra segment in front, which is then cut off.
static void reduce_segments(ulna_tflite_op *op, const ulna_tensor *count) {
    static const float identities[] = {
        [ULNA_SCATTER_MUL] = 1, [ULNA_SCATTER_MIN] = FLT_MAX, [ULNA_SCATTER_MAX] = -FLT_MAX};
    const ulna_tensor *data = op->inputs[0];
    const ulna_tensor *ids = op->inputs[1];
    const ulna_tensor *one = INTEGERS(op, 1);
    const ulna_tensor *id_rank = length_list(op, shape_of(op, ids), 0);
    const ulna_tensor *shape = JOIN(op, successor(op, reshape(op, count, one)),
                                    from_index(op, shape_of(op, data), id_rank));
    const ulna_tensor *empty = broadcast(op, scalar_like(op, data, identities[op->variant]), shape);
    const ulna_tensor *positions = UNSQUEEZE(op, successor(op, ids), -1);
    op->outputs[0] = from_index(
        op, ulna_add_scatter_nd(op->network, NULL, empty, positions, data, op->variant), one);
}

static void map_unsorted_segments(ulna_tflite_op *op) {
    reduce_segments(op, op->inputs[2]);
}

static void map_segment_sum(ulna_tflite_op *op) {
    const ulna_tensor *last = reduce(op, ULNA_REDUCE_MAX, op->inputs[1], NULL, false);
    reduce_segments(op, successor(op, last));
}

// ---- Diagonals

// `diagonal` has a value for each row.
static void put_diagonal(ulna_tflite_op *op, const ulna_tensor *diagonal,
                         const ulna_tensor *columns, const ulna_tensor *elsewhere) {
    const ulna_tensor *row = UNSQUEEZE(op, count_to(op, length_list(op, diagonal, -1)), -1);
    const ulna_tensor *mask = binary(op, ULNA_EQUAL, row, count_to(op, columns));
    op->outputs[0] = where(op, mask, UNSQUEEZE(op, diagonal, -1), elsewhere);
}

static void map_matrix_diag(ulna_tflite_op *op) {
    const ulna_tensor *diagonal = op->inputs[0];
    put_diagonal(op, diagonal, length_list(op, diagonal, -1), scalar(op, diagonal->type, 0));
}

static void map_matrix_set_diag(ulna_tflite_op *op) {
    const ulna_tensor *x = op->inputs[0];
    const ulna_tensor *diagonal = op->inputs[1];
    const ulna_tensor *rows = length_list(op, x, -2);
    const ulna_tensor *pads =
        JOIN(op, INTEGERS(op, 0), binary(op, ULNA_SUB, rows, length_list(op, diagonal, -1)));
    diagonal =
        ulna_add_pad(op->network, NULL, diagonal, pads, NULL, INTEGERS(op, -1), ULNA_PAD_CONSTANT);
    put_diagonal(op, diagonal, length_list(op, x, -1), x);
}

const ulna_tflite_mapping ulna_tflite_indexing[] = {
    {"GATHER", map_gather, 2, 1},
    {"GATHER_ND", map_gather_nd, 2, 1},
    {"EMBEDDING_LOOKUP", map_embedding_lookup, 2, 1},
    {"ONE_HOT", map_one_hot, 4, 1},
    {"WHERE", map_where, 1, 1},
    {"UNIQUE", map_unique, 1, 2},
    {"SCATTER_ND", map_scatter_nd, 3, 1},
    {"SPARSE_TO_DENSE", map_sparse_to_dense, 4, 1},
    {"SEGMENT_SUM", map_segment_sum, 2, 1, ULNA_SCATTER_ADD},
    {"UNSORTED_SEGMENT_SUM", map_unsorted_segments, 3, 1, ULNA_SCATTER_ADD},
    {"UNSORTED_SEGMENT_PROD", map_unsorted_segments, 3, 1, ULNA_SCATTER_MUL},
    {"UNSORTED_SEGMENT_MIN", map_unsorted_segments, 3, 1, ULNA_SCATTER_MIN},
    {"UNSORTED_SEGMENT_MAX", map_unsorted_segments, 3, 1, ULNA_SCATTER_MAX},
    {"MATRIX_DIAG", map_matrix_diag, 1, 1},
    {"MATRIX_SET_DIAG", map_matrix_set_diag, 2, 1},
    {0},
};
