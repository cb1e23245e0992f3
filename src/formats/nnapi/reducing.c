// Reductions, rankings and normalisations.
#include "formats/nnapi/mapping.h"

static void map_reduce(ulna_nnapi_op *op) {
    const ulna_reduce_desc desc = {(ulna_reduction)op->variant, next_int(op) > 0};
    const ulna_tensor *y = ulna_add_reduce(op->network, NULL, op->inputs[0], op->inputs[1], &desc);
    op->outputs[0] = ulna_nnapi_at_least_a_list(op, y);
}

static void map_arg_reduce(ulna_nnapi_op *op) {
    const ulna_arg_reduce_desc desc = {(ulna_reduction)op->variant, next_int(op),
                                       .index_type = ULNA_INT32};
    const ulna_tensor *y = ulna_add_arg_reduce(op->network, NULL, op->inputs[0], &desc);
    op->outputs[0] = ulna_nnapi_at_least_a_list(op, y);
}

static void map_top_k(ulna_nnapi_op *op) {
    const ulna_top_k_desc desc = {.axis = -1, .index_type = ULNA_INT32};
    ulna_add_top_k(op->network, NULL, op->inputs[0], op->inputs[1], &desc, op->outputs);
}

static int32_t axis_or_last(ulna_nnapi_op *op) {
    return (int32_t)ulna_nnapi_scalar(op, -1);
}

// The variant says whether it gives the logarithm.
static void map_softmax(ulna_nnapi_op *op) {
    ulna_softmax_desc desc = {.beta = next_float(op), .log = op->variant};
    desc.axis = axis_or_last(op);
    if (!(desc.beta > 0)) {
        REFUSE(op, "its beta must be above 0, not %g", desc.beta);
    }
    op->outputs[0] = ulna_add_softmax(op->network, NULL, op->inputs[0], &desc);
}

static void map_l2_normalization(ulna_nnapi_op *op) {
    const ulna_normalize_desc desc = {ULNA_NORM_L2, {1, {axis_or_last(op)}}, 1e-6F};
    op->outputs[0] = ulna_add_normalize(op->network, NULL, op->inputs[0], NULL, NULL, &desc);
}

static void map_local_response_normalization(ulna_nnapi_op *op) {
    const int32_t radius = next_int(op);
    if (radius < 0 || radius >= INT32_MAX / 2) {
        REFUSE(op, "its radius of %d is out of range", radius);
        return;
    }
    ulna_local_response_norm_desc desc = {.size = (2 * radius) + 1, .bias = next_float(op)};
    desc.alpha = next_float(op);
    desc.beta = next_float(op);
    desc.axes = (ulna_axes){1, {axis_or_last(op)}};
    op->outputs[0] = ulna_add_local_response_norm(op->network, NULL, op->inputs[0], &desc);
}

static void map_instance_normalization(ulna_nnapi_op *op) {
    enum { GAMMA = 1, BETA, EPSILON };
    op->next = EPSILON;
    const ulna_group_norm_desc desc = {.epsilon = next_float(op)};
    op->outputs[0] = ulna_add_group_norm(op->network, NULL, ulna_nnapi_image(op), op->inputs[GAMMA],
                                         op->inputs[BETA], &desc);
}

const ulna_nnapi_mapping ulna_nnapi_reducing[] = {
    {11, "L2_NORMALIZATION", map_l2_normalization, "T|i>T", REALS, 4},
    {13, "LOCAL_RESPONSE_NORMALIZATION", map_local_response_normalization, "TiF3|i>T", FLOATS, 4},
    {25, "SOFTMAX", map_softmax, "TF|i>T", REALS, 4, false},
    {31, "MEAN", map_reduce, "TIi>T", REALS, 4, ULNA_REDUCE_MEAN},
    {39, "ARGMAX", map_arg_reduce, "Ti>I", NUMBERS, 0, ULNA_REDUCE_MAX},
    {40, "ARGMIN", map_arg_reduce, "Ti>I", NUMBERS, 0, ULNA_REDUCE_MIN},
    {57, "INSTANCE_NORMALIZATION", map_instance_normalization, "TF3b>T", FLOATS, 4},
    {64, "LOG_SOFTMAX", map_softmax, "TFi>T", FLOATS, 0, true},
    {75, "REDUCE_ALL", map_reduce, "TIb>T", BOOLS, 4, ULNA_REDUCE_ALL},
    {76, "REDUCE_ANY", map_reduce, "TIb>T", BOOLS, 4, ULNA_REDUCE_ANY},
    {77, "REDUCE_MAX", map_reduce, "TIb>T", REALS, 4, ULNA_REDUCE_MAX},
    {78, "REDUCE_MIN", map_reduce, "TIb>T", REALS, 4, ULNA_REDUCE_MIN},
    {79, "REDUCE_PROD", map_reduce, "TIb>T", FLOATS, 4, ULNA_REDUCE_PRODUCT},
    {80, "REDUCE_SUM", map_reduce, "TIb>T", FLOATS, 4, ULNA_REDUCE_SUM},
    {90, "TOPK_V2", map_top_k, "Ti>TI", NUMBERS},
    {0},
};
