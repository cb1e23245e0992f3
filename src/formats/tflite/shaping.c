// TFLite's operators that relabel a tensor, tell its shape, or make one from a shape.
#include "formats/tflite/mapping.h"

// The shape is the second input if that is a list, and else an option.
static void map_reshape(ulna_tflite_op *op) {
    const ulna_flat_vector option = ulna_flat_ints(op->options, 0);
    const ulna_tensor *shape = op->inputs[1];
    const bool is_integer = shape && (shape->type == ULNA_INT32 || shape->type == ULNA_INT64);
    if (is_integer && shape->shape.rank > 1 && option.count == 0) {
        shape = as_list(op, shape);
    } else if (!is_integer || (shape->shape.rank != 1 && shape->shape.rank != ULNA_UNKNOWN)) {
        // Early converters wrote a scalar's shape as [0].
        const bool is_scalar = option.count == 1 && ulna_flat_int_at(option, 0) == 0;
        shape = is_scalar ? integer_list(op, NULL, 0) : ulna_tflite_option_list(op, 0);
    }
    op->outputs[0] = reshape(op, op->inputs[0], shape);
}

static void map_squeeze(ulna_tflite_op *op) {
    const ulna_tensor *axes =
        ulna_flat_ints(op->options, 0).count ? ulna_tflite_option_list(op, 0) : NULL;
    op->outputs[0] = squeeze(op, op->inputs[0], axes);
}

static void map_expand_dims(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_unsqueeze(op->network, NULL, op->inputs[0], op->inputs[1]);
}

// A sparse constant is expanded as it is read.
static void map_densify(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_identity(op->network, NULL, op->inputs[0]);
}

static void map_bitcast(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_bitcast(op->network, NULL, op->inputs[0], op->declared[0].type,
                                      &op->declared[0].quantization);
}

static void map_shape(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_shape(op->network, NULL, op->inputs[0], op->declared[0].type);
}

static void map_rank(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_rank(op->network, NULL, op->inputs[0], op->declared[0].type);
}

static void map_range(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_range(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2]);
}

static void map_fill(ulna_tflite_op *op) {
    op->outputs[0] = broadcast(op, op->inputs[1], op->inputs[0]);
}

static void map_zeros_like(ulna_tflite_op *op) {
    op->outputs[0] = broadcast(op, scalar_like(op, op->inputs[0], 0), shape_of(op, op->inputs[0]));
}

static void map_broadcast_to(ulna_tflite_op *op) {
    op->outputs[0] = broadcast(op, op->inputs[0], op->inputs[1]);
}

// Puts ones before `shape` until it is at least as long as `other`.
static const ulna_tensor *lengthen(ulna_tflite_op *op, const ulna_tensor *shape,
                                   const ulna_tensor *other) {
    const ulna_tensor *wanted = length_list(op, other, 0);
    const ulna_tensor *none = INTEGERS(op, 0);
    const ulna_tensor *missing = binary(op, ULNA_SUB, wanted, length_list(op, shape, 0));
    const ulna_tensor *pads = JOIN(op, binary(op, ULNA_MAX, missing, none), none);
    return ulna_add_pad(op->network, NULL, shape, pads, scalar_like(op, shape, 1), NULL,
                        ULNA_PAD_CONSTANT);
}

static void map_broadcast_args(ulna_tflite_op *op) {
    const ulna_tensor *a = lengthen(op, op->inputs[0], op->inputs[1]);
    const ulna_tensor *b = lengthen(op, op->inputs[1], op->inputs[0]);
    op->outputs[0] = where(op, with_number(op, ULNA_EQUAL, a, 1), b, a);
}

const ulna_tflite_mapping ulna_tflite_shaping[] = {
    {"RESHAPE", map_reshape, 1, 1},
    {"SQUEEZE", map_squeeze, 1, 1},
    {"EXPAND_DIMS", map_expand_dims, 2, 1},
    {"DENSIFY", map_densify, 1, 1},
    {"BITCAST", map_bitcast, 1, 1},
    {"SHAPE", map_shape, 1, 1},
    {"RANK", map_rank, 1, 1},
    {"RANGE", map_range, 3, 1},
    {"FILL", map_fill, 2, 1},
    {"ZEROS_LIKE", map_zeros_like, 1, 1},
    {"BROADCAST_TO", map_broadcast_to, 2, 1},
    {"BROADCAST_ARGS", map_broadcast_args, 2, 1},
    {0},
};
