// Constants, shapes, and the operators that only relabel a tensor.
#include "formats/onnx/subgraph.h"

static const ulna_tensor *map_identity(ulna_onnx_node *node) {
    return node->inputs[0];
}

static const ulna_tensor *map_constant(ulna_onnx_node *node) {
    static const char *const names[] = {"value",     "value_float", "value_floats",
                                        "value_int", "value_ints",  "sparse_value"};
    const ulna_tensor *constant = NULL;
    for (size_t i = 0; !constant && i < ULNA_COUNT_OF(names); i++) {
        constant = ulna_onnx_constant(node, names[i]);
    }
    return constant;
}

static const ulna_tensor *map_constant_of_shape(ulna_onnx_node *node) {
    const ulna_tensor *value = ulna_onnx_constant(node, "value");
    value = value ? as_scalar(node, value) : scalar(node, ULNA_FLOAT32, 0);
    return broadcast(node, value, node->inputs[0]);
}

static const ulna_tensor *map_eye_like(ulna_onnx_node *node) {
    const ulna_tensor *x = with_rank(node, node->inputs[0], 2);
    if (rank_of(x) != 2) {
        return REJECT(node, "the input has rank %d, not 2", rank_of(x));
    }
    const ulna_tensor *rows = UNSQUEEZE(node, count_to(node, length_of(node, x, 0)), 1);
    const ulna_tensor *diagonal =
        binary(node, ULNA_SUB, count_to(node, length_of(node, x, 1)), rows);
    const ulna_tensor *eye =
        binary(node, ULNA_EQUAL, diagonal, integer(node, ulna_onnx_int64(node, "k", 0)));
    return cast(node, eye, ulna_onnx_type(node, "dtype", x->type));
}

// ONNX Runtime counts a float32 range in float64, where 0.3 is a little over three steps of 0.1.
static const ulna_tensor *range_operand(ulna_onnx_node *node, size_t index) {
    const ulna_tensor *x = node->inputs[index];
    return x->type == ULNA_FLOAT32 ? cast(node, x, ULNA_FLOAT64) : at_least_float32(node, x);
}

static const ulna_tensor *map_range(ulna_onnx_node *node) {
    ulna_onnx_ignore(node, "stash_type");
    const ulna_tensor *range = ulna_add_range(node->network, NULL, range_operand(node, 0),
                                              range_operand(node, 1), range_operand(node, 2));
    return cast(node, range, node->inputs[0]->type);
}

static const ulna_tensor *map_shape(ulna_onnx_node *node) {
    const int64_t start = ulna_onnx_int64(node, "start", 0);
    const int64_t end = ulna_onnx_int64(node, "end", TO_END);
    return start == 0 && end == TO_END ? shape_of(node, node->inputs[0])
                                       : dims_of(node, node->inputs[0], start, end);
}

// The size of a Shape is a rank, and so the same whatever the sizes are.
static const ulna_tensor *map_size(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_node *shape = ulna_producer_if(x, ULNA_OP_SHAPE);
    if (!shape) {
        return reduce(node, ULNA_REDUCE_PRODUCT, shape_of(node, x), NULL, false);
    }
    x = shape->layer.inputs[0];
    return rank_of(x) >= 0 ? integer(node, rank_of(x))
                           : ulna_add_rank(node->network, NULL, x, ULNA_INT64);
}

static const ulna_tensor *map_reshape(ulna_onnx_node *node) {
    const ulna_reshape_desc desc = {!ulna_onnx_int(node, "allowzero", 0)};
    return ulna_add_reshape(node->network, NULL, node->inputs[0], node->inputs[1], &desc);
}

static const ulna_tensor *map_flatten(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const int32_t axis = ulna_onnx_int(node, "axis", 1);
    if (rank_of(x) >= 0 && axis != rank_of(x)) {
        need_axis(node, axis, rank_of(x));
    }
    if (axis == 1) {
        return ulna_add_reshape(node->network, NULL, x, INTEGERS(node, 0, -1),
                                &(ulna_reshape_desc){true});
    }
    return as_matrix(node, x, axis);
}

static void add_squeeze_branch(ulna_onnx_node *inner, bool has_axes, const void *axes) {
    const ulna_tensor *x = ulna_onnx_capture(inner->scope, inner->inputs[0]);
    inner->outputs[0] = squeeze(inner, x, has_axes ? ulna_onnx_capture(inner->scope, axes) : NULL);
}

// An empty list of axes means all those of size 1, and only the run may tell that it is empty.
static const ulna_tensor *map_squeeze(ulna_onnx_node *node) {
    const ulna_tensor *axes = ulna_onnx_parameter(node, "axes", 13, 1);
    if (!axes || count_of(axes) >= 0) {
        return squeeze(node, node->inputs[0], count_of(axes) ? axes : NULL);
    }
    const ulna_tensor *has_axes =
        with_number(node, ULNA_GREATER, extent_of(node, axes, 0, TO_END), 0);
    ulna_onnx_add_fork(node, &(ulna_onnx_fork){has_axes, add_squeeze_branch, axes});
    return node->outputs[0];
}

static const ulna_tensor *map_unsqueeze(ulna_onnx_node *node) {
    return ulna_add_unsqueeze(node->network, NULL, node->inputs[0],
                              ulna_onnx_parameter(node, "axes", 13, 1));
}

const ulna_onnx_mapping ulna_onnx_shaping[] = {
    {"Constant", map_constant, 0, 0},
    {"ConstantOfShape", map_constant_of_shape, 1, 1},
    {"EyeLike", map_eye_like, 1, 1},
    {"Flatten", map_flatten, 1, 1},
    {"Identity", map_identity, 1, 1, .container_inputs = 1},
    {"Range", map_range, 3, 3},
    {"Reshape", map_reshape, 2, 2},
    {"Shape", map_shape, 1, 1},
    {"Size", map_size, 1, 1},
    {"Squeeze", map_squeeze, 1, 2},
    {"Unsqueeze", map_unsqueeze, 1, 2},
    {0},
};
