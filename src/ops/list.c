// The operator list. Each row names an operator, whose record is in the folder of its family.
#include "base/errors.h"
#include "graph/fields.h"
#include "ops/ops.h"

// clang-format off
#define OPERATORS(X) \
    X(UNARY, unary) \
    X(BINARY, binary) \
    X(SELECT, select) \
    X(CAST, cast) \
    X(CONVERT, convert) \
    X(CONV, conv) \
    X(CONV_TRANSPOSE, conv_transpose) \
    X(MATMUL, matmul) \
    X(DETERMINANT, determinant) \
    X(POOL, pool) \
    X(MAX_POOL_INDICES, max_pool_indices) \
    X(SOFTMAX, softmax) \
    X(NORMALIZE, normalize) \
    X(GROUP_NORM, group_norm) \
    X(BATCH_NORM, batch_norm) \
    X(LOCAL_RESPONSE_NORM, local_response_norm) \
    X(PAIRWISE_COUPLING, pairwise_coupling) \
    X(REDUCE, reduce) \
    X(ARG_REDUCE, arg_reduce) \
    X(CUMULATE, cumulate) \
    X(TOP_K, top_k) \
    X(IDENTITY, identity) \
    X(RESHAPE, reshape) \
    X(SQUEEZE, squeeze) \
    X(UNSQUEEZE, unsqueeze) \
    X(BITCAST, bitcast) \
    X(SHAPE, shape) \
    X(RANK, rank) \
    X(RANGE, range) \
    X(TRANSPOSE, transpose) \
    X(CONCAT, concat) \
    X(STACK, stack) \
    X(SPLIT, split) \
    X(SLICE, slice) \
    X(STRIDED_SLICE, strided_slice) \
    X(UPDATE_SLICE, update_slice) \
    X(PAD, pad) \
    X(TILE, tile) \
    X(BROADCAST, broadcast) \
    X(REVERSE, reverse) \
    X(REVERSE_SEQUENCE, reverse_sequence) \
    X(TRIANGLE, triangle) \
    X(CHANNEL_SHUFFLE, channel_shuffle) \
    X(SPACE_TO_BATCH, space_to_batch) \
    X(BATCH_TO_SPACE, batch_to_space) \
    X(SPACE_TO_DEPTH, space_to_depth) \
    X(DEPTH_TO_SPACE, depth_to_space) \
    X(GATHER, gather) \
    X(GATHER_ND, gather_nd) \
    X(GATHER_ELEMENTS, gather_elements) \
    X(SCATTER_ND, scatter_nd) \
    X(SCATTER_ELEMENTS, scatter_elements) \
    X(ONE_HOT, one_hot) \
    X(NON_ZERO, non_zero) \
    X(UNIQUE, unique) \
    X(RESIZE, resize) \
    X(GRID_SAMPLE, grid_sample) \
    X(ROI_ALIGN, roi_align) \
    X(DEFORM_SAMPLE, deform_sample) \
    X(LSTM, lstm) \
    X(GRU, gru) \
    X(RNN, rnn) \
    X(SVDF, svdf) \
    X(ATTENTION, attention) \
    X(ROTARY_EMBEDDING, rotary_embedding) \
    X(LINEAR_ATTENTION, linear_attention) \
    X(NON_MAX_SUPPRESSION, non_max_suppression) \
    X(DETECTION_POSTPROCESS, detection_postprocess) \
    X(DFT, dft) \
    X(RANDOM_KEY, random_key) \
    X(RANDOM, random) \
    X(MULTINOMIAL, multinomial) \
    X(TREE_ENSEMBLE, tree_ensemble) \
    X(IF, if) \
    X(WHILE, while) \
    X(SWITCH, switch) \
    X(MERGE, merge) \
    X(STAND_IN, stand_in) \
    X(FUSED, fused) \
    X(PRECOMPILED, precompiled) \
    X(COPY, copy)
// clang-format on

#define DECLARE(id, name) extern const ulna_op_def ulna_op_##name##_def;
OPERATORS(DECLARE)

#define ROW(id, name) [ULNA_OP_##id] = {#name, &ulna_op_##name##_def},
static const struct {
    const char *name;
    const ulna_op_def *def;
} rows[] = {OPERATORS(ROW)};

const ulna_op_def *ulna_op_lookup(ulna_op op) {
    return (size_t)op < ULNA_COUNT_OF(rows) ? rows[op].def : NULL;
}

const char *ulna_op_name(ulna_op op) {
    return (size_t)op < ULNA_COUNT_OF(rows) ? rows[op].name : NULL;
}

const char *ulna_layer_kind(const ulna_layer *layer) {
    const ulna_op_def *def = ulna_op_lookup(layer->op);
    return def->kind ? def->kind(layer->desc) : ulna_op_name(layer->op);
}

size_t ulna_layer_describe(const ulna_layer *layer, char *text, size_t size) {
    return ulna_describe_desc(ulna_op_lookup(layer->op), layer->desc, text, size);
}

ulna_status ulna_error_in_layer(ulna_error *error, ulna_status status, const ulna_layer *layer) {
    if (status == ULNA_OK) {
        return status;
    }
    ulna_error inputs = {0};
    for (size_t i = 0; i < layer->input_count && i < 4; i++) {
        const ulna_tensor *input = layer->inputs[i];
        if (input) {
            ulna_error_append(&inputs, "%s%s%s", *inputs.message ? ", " : " of ",
                              ulna_type_name(input->type), ulna_shape_text(&input->shape).text);
        }
    }
    return ulna_error_within(error, status, "layer '%.200s' (%s%s)", layer->name,
                             ulna_layer_kind(layer), inputs.message);
}
