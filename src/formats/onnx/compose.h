// Shorthand for mappings that spell an operator out in several layers. All of it takes the NULL
// tensors of a failed network. Sizes are read by layers, as an input's may change after import.
#ifndef ULNA_FORMATS_ONNX_COMPOSE_H
#define ULNA_FORMATS_ONNX_COMPOSE_H

#include "formats/onnx/mapping.h"
#include "ops/elements.h"

#define TO_END INT64_MAX

// ---- What is known now

static inline ulna_type type_of(const ulna_tensor *x) {
    return x ? x->type : ULNA_FLOAT32;
}

static inline int32_t rank_of(const ulna_tensor *x) {
    return x ? x->shape.rank : ULNA_UNKNOWN;
}

// Unknown, too, for an axis that `x` lacks.
static inline int64_t dim_of(const ulna_tensor *x, int32_t axis) {
    const int32_t rank = rank_of(x);
    return axis >= -rank && axis < rank ? x->shape.dims[axis < 0 ? axis + rank : axis]
                                        : ULNA_UNKNOWN;
}

static inline int64_t count_of(const ulna_tensor *x) {
    return x ? ulna_shape_count(&x->shape) : ULNA_UNKNOWN;
}

// Whether its elements can be read, as numbers, and are the same in every run.
static inline bool has_values(const ulna_tensor *x) {
    return x && x->is_constant && x->data && x->type != ULNA_COMPLEX64;
}

static inline bool has_one_value(const ulna_tensor *x) {
    return has_values(x) && count_of(x) == 1;
}

// Refuses the node, and gives 0, if the rank is unknown.
static inline int32_t need_rank(ulna_onnx_node *node, const ulna_tensor *x) {
    if (rank_of(x) < 0) {
        ulna_graph_fail(node->network, ULNA_UNSUPPORTED, "the rank of an input is unknown");
        return 0;
    }
    return rank_of(x);
}

// An axis counted from the front. Fails, and gives 0, if there is no such axis.
static inline int32_t need_axis(ulna_onnx_node *node, int32_t axis, int32_t rank) {
    if (axis < -rank || axis >= rank) {
        ulna_graph_fail(node->network, ULNA_INVALID_MODEL, "axis %d is outside rank %d", axis,
                        rank);
        return 0;
    }
    return axis < 0 ? axis + rank : axis;
}

// ---- Constants

#define INTEGERS(node, ...)                                                                        \
    ulna_add_integers((node)->network, (const int64_t[]){__VA_ARGS__},                             \
                      sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static inline const ulna_tensor *integer_list(ulna_onnx_node *node, const int32_t *values,
                                              size_t count) {
    const ulna_tensor_info info = {ULNA_INT64, {1, {(int64_t)count}}};
    const ulna_tensor *list = ulna_graph_new_constant(node->network, NULL, &info);
    for (size_t i = 0; list && i < count; i++) {
        ulna_store_integer(list, i, values[i]);
    }
    return list;
}

static inline const ulna_tensor *scalar(ulna_onnx_node *node, ulna_type type, double value) {
    const ulna_tensor_info info = {type};
    const ulna_tensor *constant = ulna_graph_new_constant(node->network, NULL, &info);
    if (constant && type != ULNA_COMPLEX64) {
        ulna_store_real(constant, 0, value);
    }
    return constant;
}

static inline const ulna_tensor *integer(ulna_onnx_node *node, int64_t value) {
    const ulna_tensor_info info = {ULNA_INT64};
    return ulna_add_constant(node->network, NULL, &info, &value, sizeof value);
}

// ---- Arithmetic

static inline const ulna_tensor *unary(ulna_onnx_node *node, ulna_unary_function function,
                                       const ulna_tensor *x) {
    return ulna_add_unary(node->network, NULL, x, &(ulna_unary_desc){function});
}

static inline const ulna_tensor *binary(ulna_onnx_node *node, ulna_binary_function function,
                                        const ulna_tensor *a, const ulna_tensor *b) {
    return ulna_add_binary(node->network, NULL, function, a, b);
}

// The second operand is a number, in the type of the first.
static inline const ulna_tensor *with_number(ulna_onnx_node *node, ulna_binary_function function,
                                             const ulna_tensor *a, double b) {
    return binary(node, function, a, scalar(node, type_of(a), b));
}

// condition ? x : otherwise
static inline const ulna_tensor *keep_where(ulna_onnx_node *node, const ulna_tensor *condition,
                                            const ulna_tensor *x, double otherwise) {
    return ulna_add_select(node->network, NULL, condition, x, scalar(node, type_of(x), otherwise));
}

static inline const ulna_tensor *cast(ulna_onnx_node *node, const ulna_tensor *x, ulna_type type) {
    const ulna_tensor *y = type_of(x) == type ? x : ulna_add_cast(node->network, NULL, x, type);
    if (y && y != x) {
        ulna_node_of(y->producer)->is_incidental = true;
    }
    return y;
}

// For a chain of layers that would otherwise round to 16 bits at each step.
static inline const ulna_tensor *at_least_float32(ulna_onnx_node *node, const ulna_tensor *x) {
    return ulna_is_half(type_of(x)) ? cast(node, x, ULNA_FLOAT32) : x;
}

static inline const ulna_tensor *reduce(ulna_onnx_node *node, ulna_reduction function,
                                        const ulna_tensor *x, const ulna_tensor *axes,
                                        bool keep_dims) {
    return ulna_add_reduce(node->network, NULL, x, axes, &(ulna_reduce_desc){function, keep_dims});
}

// ---- Moving

// Joins lists, or any tensors on their first axis.
#define JOIN(node, ...)                                                                            \
    ulna_add_concat((node)->network, NULL, (const ulna_tensor *[]){__VA_ARGS__},                   \
                    sizeof((const ulna_tensor *[]){__VA_ARGS__}) / sizeof(const ulna_tensor *), 0)

#define TRANSPOSE(node, x, ...)                                                                    \
    ulna_add_transpose((node)->network, NULL, (x), INTEGERS(node, __VA_ARGS__))
#define UNSQUEEZE(node, x, ...)                                                                    \
    ulna_add_unsqueeze((node)->network, NULL, (x), INTEGERS(node, __VA_ARGS__))
#define SQUEEZE(node, x, ...)                                                                      \
    ulna_add_squeeze((node)->network, NULL, (x), INTEGERS(node, __VA_ARGS__))

static inline const ulna_tensor *reshape(ulna_onnx_node *node, const ulna_tensor *x,
                                         const ulna_tensor *shape) {
    return ulna_add_reshape(node->network, NULL, x, shape, NULL);
}

static inline const ulna_tensor *as_list(ulna_onnx_node *node, const ulna_tensor *x) {
    return rank_of(x) == 1 ? x : reshape(node, x, INTEGERS(node, -1));
}

static inline const ulna_tensor *as_scalar(ulna_onnx_node *node, const ulna_tensor *x) {
    return rank_of(x) == 0 ? x : reshape(node, x, integer_list(node, NULL, 0));
}

static inline const ulna_tensor *gather(ulna_onnx_node *node, const ulna_tensor *x,
                                        const ulna_tensor *indices, int32_t axis) {
    return ulna_add_gather(node->network, NULL, x, indices, &(ulna_gather_desc){axis});
}

static inline const ulna_tensor *filled(ulna_onnx_node *node, ulna_type type, double value,
                                        const ulna_tensor *shape) {
    return ulna_add_broadcast(node->network, NULL, scalar(node, type, value), shape);
}

// ---- Sizes, as int64 tensors

static inline const ulna_tensor *shape_of(ulna_onnx_node *node, const ulna_tensor *x) {
    return ulna_add_shape(node->network, NULL, x, ULNA_INT64);
}

// The list shape[first:end].
static inline const ulna_tensor *dims_of(ulna_onnx_node *node, const ulna_tensor *x, int64_t first,
                                         int64_t end) {
    return ulna_add_slice(node->network, NULL, shape_of(node, x), INTEGERS(node, first),
                          INTEGERS(node, end), NULL, NULL);
}

// Their product, as a list of one.
static inline const ulna_tensor *extent_of(ulna_onnx_node *node, const ulna_tensor *x,
                                           int64_t first, int64_t end) {
    return reduce(node, ULNA_REDUCE_PRODUCT, dims_of(node, x, first, end), NULL, true);
}

// The scalar shape[axis].
static inline const ulna_tensor *length_of(ulna_onnx_node *node, const ulna_tensor *x,
                                           int32_t axis) {
    return gather(node, shape_of(node, x), integer(node, axis), 0);
}

// 0, 1, ... up to a scalar.
static inline const ulna_tensor *count_to(ulna_onnx_node *node, const ulna_tensor *limit) {
    return ulna_add_range(node->network, NULL, integer(node, 0), limit, integer(node, 1));
}

// The matrix of the axes before `axis` by those from it on.
static inline const ulna_tensor *as_matrix(ulna_onnx_node *node, const ulna_tensor *x,
                                           int32_t axis) {
    return reshape(node, x,
                   JOIN(node, extent_of(node, x, 0, axis), extent_of(node, x, axis, TO_END)));
}

// A list that runs along one axis of a tensor of that rank, for broadcasting.
static inline const ulna_tensor *along_axis(ulna_onnx_node *node, const ulna_tensor *list,
                                            int32_t axis, int32_t rank) {
    const int64_t dims[ULNA_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    const size_t count = (size_t)(rank - need_axis(node, axis, rank));
    return reshape(node, list, ulna_add_integers(node->network, dims, count));
}

// States the rank that an operator demands of `x`, where that is not yet known.
static inline const ulna_tensor *with_rank(ulna_onnx_node *node, const ulna_tensor *x,
                                           size_t rank) {
    const int64_t axes[ULNA_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    return rank_of(x) >= 0 || rank > ULNA_MAX_RANK
               ? x
               : ulna_add_transpose(node->network, NULL, x,
                                    ulna_add_integers(node->network, axes, rank));
}

#endif
