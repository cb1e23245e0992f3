// The helpers with which every importer lowers an operator to layers. All take the NULL tensors of
// a failed network. Sizes are read by layers, as an input's may change after import.
//
// An importer includes this from its mapping.h, after it has given the name `ulna_lowering` to its
// record of one operator. Only that record's `network` is used.
#ifndef ULNA_FORMATS_LOWERING_H
#define ULNA_FORMATS_LOWERING_H

#include "graph/graph.h"
#include "ops/elements.h"

#include <ulna/ops.h>

#define TO_END INT64_MAX

// ---- Errors

static inline const ulna_tensor *no_tensor(void) {
    return NULL;
}

// The operator is valid but Ulna cannot run it, or it breaks its format's rules. Both give NULL.
#define REFUSE(op, ...) (ulna_graph_fail((op)->network, ULNA_UNSUPPORTED, __VA_ARGS__), no_tensor())
#define REJECT(op, ...)                                                                            \
    (ulna_graph_fail((op)->network, ULNA_INVALID_MODEL, __VA_ARGS__), no_tensor())

// A stride, a dilation or another size. Fails, and gives 1, if it is below 1.
static inline int32_t need_positive(ulna_lowering *op, const char *what, int32_t value) {
    if (value < 1) {
        REJECT(op, "its %s is %d, but must be at least 1", what, (int)value);
        return 1;
    }
    return value;
}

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

static inline ulna_tensor_info info_of(const ulna_tensor *x) {
    return (ulna_tensor_info){x->type, x->shape, x->quantization};
}

static inline bool is_encoded_like(const ulna_tensor *x, const ulna_tensor_info *like) {
    return ulna_same_encoding(
        x, &(ulna_tensor){.type = like->type, .quantization = like->quantization});
}

// Whether its elements can be read, as numbers, and are the same in every run.
static inline bool has_values(const ulna_tensor *x) {
    return x && x->is_constant && x->data && x->type != ULNA_COMPLEX64;
}

static inline bool has_one_value(const ulna_tensor *x) {
    return has_values(x) && count_of(x) == 1;
}

// Fails, and gives 0, if the rank is unknown. An importer may then try each rank in turn.
static inline int32_t need_rank(ulna_lowering *op, const ulna_tensor *x) {
    if (rank_of(x) < 0) {
        ulna_graph_lack_rank(op->network);
        return 0;
    }
    return rank_of(x);
}

// An axis counted from the front. Fails, and gives 0, if there is no such axis.
static inline int32_t need_axis(ulna_lowering *op, int32_t axis, int32_t rank) {
    if (axis < -rank || axis >= rank) {
        REJECT(op, "axis %d is outside rank %d", axis, rank);
        return 0;
    }
    return axis < 0 ? axis + rank : axis;
}

// ---- Constants

#define INTEGERS(op, ...)                                                                          \
    ulna_add_integers((op)->network, (const int64_t[]){__VA_ARGS__},                               \
                      sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static inline const ulna_tensor *integer_list(ulna_lowering *op, const int32_t *values,
                                              size_t count) {
    const ulna_tensor_info info = {ULNA_INT64, {1, {(int64_t)count}}};
    const ulna_tensor *list = ulna_graph_new_constant(op->network, NULL, &info);
    for (size_t i = 0; list && i < count; i++) {
        ulna_store_integer(list, i, values[i]);
    }
    return list;
}

// In the type and quantisation of `like`.
static inline const ulna_tensor *scalar_like(ulna_lowering *op, const ulna_tensor *like,
                                             double value) {
    const ulna_tensor_info info = {like->type, .quantization = like->quantization};
    const ulna_tensor *constant = ulna_graph_new_constant(op->network, NULL, &info);
    if (constant && like->type != ULNA_COMPLEX64) {
        ulna_store_real(constant, 0, value);
    }
    return constant;
}

static inline const ulna_tensor *scalar(ulna_lowering *op, ulna_type type, double value) {
    return scalar_like(op, &(ulna_tensor){.type = type}, value);
}

static inline const ulna_tensor *integer(ulna_lowering *op, int64_t value) {
    const ulna_tensor_info info = {ULNA_INT64};
    return ulna_add_constant(op->network, NULL, &info, &value, sizeof value);
}

// ---- Arithmetic

static inline const ulna_tensor *unary(ulna_lowering *op, ulna_unary_function function,
                                       const ulna_tensor *x) {
    return ulna_add_unary(op->network, NULL, x, &(ulna_unary_desc){function});
}

static inline const ulna_tensor *binary(ulna_lowering *op, ulna_binary_function function,
                                        const ulna_tensor *a, const ulna_tensor *b) {
    return ulna_add_binary(op->network, NULL, function, a, b);
}

// The second operand is a number, in the type of the first.
static inline const ulna_tensor *with_number(ulna_lowering *op, ulna_binary_function function,
                                             const ulna_tensor *a, double b) {
    return binary(op, function, a, scalar(op, type_of(a), b));
}

// `x` itself if the function is 0.
static inline const ulna_tensor *activate(ulna_lowering *op, const ulna_tensor *x,
                                          ulna_unary_desc activation) {
    return activation.function ? ulna_add_unary(op->network, NULL, x, &activation) : x;
}

// The fused activations that TFLite and NNAPI number alike, and that only clamp.
enum { FUSED_NONE, FUSED_RELU, FUSED_RELU1, FUSED_RELU6 };

static inline ulna_unary_desc fused_clamp(ulna_lowering *op, int32_t code) {
    static const ulna_unary_desc clamps[] = {[FUSED_RELU] = {ULNA_RELU},
                                             [FUSED_RELU1] = {ULNA_CLAMP, -1, 1},
                                             [FUSED_RELU6] = {ULNA_CLAMP, 0, 6}};
    if ((size_t)code >= ULNA_COUNT_OF(clamps)) {
        REFUSE(op, "fused activation %d is not supported", (int)code);
        return clamps[FUSED_NONE];
    }
    return clamps[code];
}

// A recurrent operator's activation, as NNAPI and Arm NN number it. Its function is never 0.
static inline ulna_unary_desc recurrent_activation(ulna_lowering *op, int32_t code) {
    enum { TANH = 4, SIGMOID = 6 };
    if (code == TANH || code == SIGMOID) {
        return (ulna_unary_desc){code == TANH ? ULNA_TANH : ULNA_SIGMOID};
    }
    return code == FUSED_NONE ? (ulna_unary_desc){ULNA_LINEAR, .alpha = 1} : fused_clamp(op, code);
}

// condition ? a : b
static inline const ulna_tensor *where(ulna_lowering *op, const ulna_tensor *condition,
                                       const ulna_tensor *a, const ulna_tensor *b) {
    return ulna_add_select(op->network, NULL, condition, a, b);
}

static inline const ulna_tensor *keep_where(ulna_lowering *op, const ulna_tensor *condition,
                                            const ulna_tensor *x, double otherwise) {
    return where(op, condition, x, scalar(op, type_of(x), otherwise));
}

// For a lowering's own needs. A cast that the file asks for is ulna_add_cast(), which always
// rounds.
static inline const ulna_tensor *cast(ulna_lowering *op, const ulna_tensor *x, ulna_type type) {
    const ulna_tensor *y = type_of(x) == type ? x : ulna_add_cast(op->network, NULL, x, type);
    if (y && y != x) {
        ulna_node_of(y->producer)->is_incidental = true;
    }
    return y;
}

// The same bytes under another quantisation, or with none if that is NULL.
static inline const ulna_tensor *relabel(ulna_lowering *op, const ulna_tensor *x,
                                         const ulna_quantization *quantization) {
    const ulna_tensor_info wanted = {
        type_of(x), .quantization = quantization ? *quantization : (ulna_quantization){0}};
    return !x || is_encoded_like(x, &wanted)
               ? x
               : ulna_add_bitcast(op->network, NULL, x, x->type, quantization);
}

// For a chain of layers that would otherwise round to 16 bits after each.
static inline const ulna_tensor *at_least_float32(ulna_lowering *op, const ulna_tensor *x) {
    return ulna_is_half(type_of(x)) ? cast(op, x, ULNA_FLOAT32) : x;
}

static inline const ulna_tensor *reduce(ulna_lowering *op, ulna_reduction function,
                                        const ulna_tensor *x, const ulna_tensor *axes,
                                        bool keep_dims) {
    return ulna_add_reduce(op->network, NULL, x, axes, &(ulna_reduce_desc){function, keep_dims});
}

// The product of a list's elements, as a list of one.
static inline const ulna_tensor *product_of(ulna_lowering *op, const ulna_tensor *list) {
    return reduce(op, ULNA_REDUCE_PRODUCT, list, NULL, true);
}

// ---- Moving

#define CONCAT(op, axis, ...)                                                                      \
    ulna_add_concat((op)->network, NULL, (const ulna_tensor *[]){__VA_ARGS__},                     \
                    sizeof((const ulna_tensor *[]){__VA_ARGS__}) / sizeof(const ulna_tensor *),    \
                    (axis))

// Joins lists, or any tensors on their first axis.
#define JOIN(op, ...) CONCAT(op, 0, __VA_ARGS__)

static inline const ulna_tensor *transpose(ulna_lowering *op, const ulna_tensor *x,
                                           const ulna_tensor *order) {
    return ulna_add_transpose(op->network, NULL, x, order);
}

#define TRANSPOSE(op, x, ...) transpose(op, x, INTEGERS(op, __VA_ARGS__))
#define UNSQUEEZE(op, x, ...)                                                                      \
    ulna_add_unsqueeze((op)->network, NULL, (x), INTEGERS(op, __VA_ARGS__))
#define SQUEEZE(op, x, ...) ulna_add_squeeze((op)->network, NULL, (x), INTEGERS(op, __VA_ARGS__))

static inline const ulna_tensor *without_repeats(ulna_lowering *op, const ulna_tensor *axes,
                                                 int32_t rank) {
    if (!has_values(axes) || axes->type != ULNA_INT64 || count_of(axes) > ULNA_MAX_RANK) {
        return axes;
    }
    int64_t kept[ULNA_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < ulna_tensor_count(axes); i++) {
        const int64_t axis = ulna_load_integer(axes, i);
        kept[count] = axis < 0 && axis >= -rank ? axis + rank : axis;
        size_t first = 0;
        while (kept[first] != kept[count]) {
            first++;
        }
        count += first == count;
    }
    return count == ulna_tensor_count(axes) ? axes : ulna_add_integers(op->network, kept, count);
}

// As in ONNX Runtime and LiteRT, an axis may be listed twice. NULL is all those of size 1.
static inline const ulna_tensor *squeeze(ulna_lowering *op, const ulna_tensor *x,
                                         const ulna_tensor *axes) {
    return ulna_add_squeeze(op->network, NULL, x, without_repeats(op, axes, rank_of(x)));
}

static inline const ulna_tensor *reshape(ulna_lowering *op, const ulna_tensor *x,
                                         const ulna_tensor *shape) {
    return ulna_add_reshape(op->network, NULL, x, shape, NULL);
}

static inline const ulna_tensor *as_list(ulna_lowering *op, const ulna_tensor *x) {
    return rank_of(x) == 1 ? x : reshape(op, x, INTEGERS(op, -1));
}

static inline const ulna_tensor *as_scalar(ulna_lowering *op, const ulna_tensor *x) {
    return rank_of(x) == 0 ? x : reshape(op, x, integer_list(op, NULL, 0));
}

static inline const ulna_tensor *gather(ulna_lowering *op, const ulna_tensor *x,
                                        const ulna_tensor *indices, int32_t axis) {
    return ulna_add_gather(op->network, NULL, x, indices, &(ulna_gather_desc){axis});
}

// x[starts:ends] on `axes`, or on the first axes if that is NULL.
static inline const ulna_tensor *slice(ulna_lowering *op, const ulna_tensor *x,
                                       const ulna_tensor *starts, const ulna_tensor *ends,
                                       const ulna_tensor *axes) {
    return ulna_add_slice(op->network, NULL, x, starts, ends, axes, NULL);
}

// list[first:end]
static inline const ulna_tensor *sublist(ulna_lowering *op, const ulna_tensor *list, int64_t first,
                                         int64_t end) {
    return slice(op, list, INTEGERS(op, first), INTEGERS(op, end), NULL);
}

static inline const ulna_tensor *broadcast(ulna_lowering *op, const ulna_tensor *x,
                                           const ulna_tensor *shape) {
    return ulna_add_broadcast(op->network, NULL, x, shape);
}

static inline const ulna_tensor *filled(ulna_lowering *op, ulna_type type, double value,
                                        const ulna_tensor *shape) {
    return broadcast(op, scalar(op, type, value), shape);
}

// ---- Sizes, as int64 tensors

static inline const ulna_tensor *shape_of(ulna_lowering *op, const ulna_tensor *x) {
    return ulna_add_shape(op->network, NULL, x, ULNA_INT64);
}

// The list shape[first:end].
static inline const ulna_tensor *dims_of(ulna_lowering *op, const ulna_tensor *x, int64_t first,
                                         int64_t end) {
    return sublist(op, shape_of(op, x), first, end);
}

// Their product, as a list of one.
static inline const ulna_tensor *extent_of(ulna_lowering *op, const ulna_tensor *x, int64_t first,
                                           int64_t end) {
    return product_of(op, dims_of(op, x, first, end));
}

// The scalar shape[axis].
static inline const ulna_tensor *length_of(ulna_lowering *op, const ulna_tensor *x, int32_t axis) {
    return gather(op, shape_of(op, x), integer(op, axis), 0);
}

// The same as a list of one.
static inline const ulna_tensor *length_list(ulna_lowering *op, const ulna_tensor *x,
                                             int64_t axis) {
    return gather(op, shape_of(op, x), INTEGERS(op, axis), 0);
}

// 0, 1, ... up to a scalar, or a list of one.
static inline const ulna_tensor *count_to(ulna_lowering *op, const ulna_tensor *limit) {
    return ulna_add_range(op->network, NULL, integer(op, 0), limit, integer(op, 1));
}

// The matrix of the axes before `axis` by those from it on.
static inline const ulna_tensor *as_matrix(ulna_lowering *op, const ulna_tensor *x, int32_t axis) {
    return reshape(op, x, JOIN(op, extent_of(op, x, 0, axis), extent_of(op, x, axis, TO_END)));
}

// The matrix whose rows are as long as those of `matrix`.
static inline const ulna_tensor *as_rows_of(ulna_lowering *op, const ulna_tensor *x,
                                            const ulna_tensor *matrix) {
    const int64_t length = rank_of(matrix) == 2 ? dim_of(matrix, 1) : ULNA_UNKNOWN;
    if (rank_of(x) == 2 && length >= 0 && dim_of(x, 1) == length) {
        return x;
    }
    return reshape(op, x, JOIN(op, INTEGERS(op, -1), length_list(op, matrix, 1)));
}

// A list that runs along one axis of a tensor of that rank, for broadcasting.
static inline const ulna_tensor *along_axis(ulna_lowering *op, const ulna_tensor *list,
                                            int32_t axis, int32_t rank) {
    const int64_t dims[ULNA_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    const size_t count = (size_t)(rank - need_axis(op, axis, rank));
    return reshape(op, list, ulna_add_integers(op->network, dims, count));
}

// States the rank that an operator demands of `x`, where that is not yet known.
static inline const ulna_tensor *with_rank(ulna_lowering *op, const ulna_tensor *x, size_t rank) {
    const int64_t axes[ULNA_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    return rank_of(x) >= 0 || rank > ULNA_MAX_RANK
               ? x
               : transpose(op, x, ulna_add_integers(op->network, axes, rank));
}

#endif
