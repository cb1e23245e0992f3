// Checks and steps that many shape rules share. Each passes over what is not yet known.
// `what` names the input in the message, as in "the weights".
#ifndef ULNA_OPS_RULES_H
#define ULNA_OPS_RULES_H

#include "graph/op.h"
#include "graph/shapes.h"

#define ULNA_INVALID(call, ...) ULNA_FAIL((call)->error, ULNA_INVALID_MODEL, __VA_ARGS__)
#define ULNA_CANNOT(call, ...) ULNA_FAIL((call)->error, ULNA_UNSUPPORTED, __VA_ARGS__)

// A dimension, counted from the end if `axis` is negative; unknown if the rank is.
static inline int64_t ulna_dim(const ulna_tensor *tensor, int32_t axis) {
    const int32_t rank = tensor->shape.rank;
    return rank < 0 ? ULNA_UNKNOWN : tensor->shape.dims[axis < 0 ? axis + rank : axis];
}

// The product of the dimensions from `first` up to but not including `end`, or ULNA_UNKNOWN.
int64_t ulna_dims_product(const ulna_shape *shape, int32_t first, int32_t end);

// Gives an output a plain type.
static inline void ulna_set_type(ulna_tensor *output, ulna_type type) {
    output->type = type;
    output->quantization = (ulna_quantization){0};
}

// Scales along an axis do not carry over to an output of another shape, so it is float32 instead.
static inline void ulna_drop_axis_scales(const ulna_op_call *call) {
    if (call->inputs[0]->quantization.count) {
        ulna_set_type(call->outputs[0], ULNA_FLOAT32);
    }
}

// These take NULL for an input that was left out.
ulna_status ulna_need_rank(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                           int32_t min, int32_t max);
ulna_status ulna_need_shape(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                            const ulna_shape *wanted);
ulna_status ulna_need_real(const ulna_op_call *call, const ulna_tensor *tensor, const char *what);
ulna_status ulna_need_not_complex(const ulna_op_call *call, const ulna_tensor *tensor,
                                  const char *what);
ulna_status ulna_need_indices(const ulna_op_call *call, const ulna_tensor *tensor,
                              const char *what); // int32 or int64
ulna_status ulna_need_single(const ulna_op_call *call, const ulna_tensor *tensor, const char *what);
ulna_status ulna_need_one_integer(const ulna_op_call *call, const ulna_tensor *tensor,
                                  const char *what); // a single index

// Turns an axis that may be negative into one within a known `rank`.
ulna_status ulna_resolve_axis(const ulna_op_call *call, int64_t axis, int32_t rank,
                              int32_t *resolved);

// `shape` with size 1 on the axes in `mask`.
ulna_shape ulna_shape_collapsed(const ulna_shape *shape, uint64_t mask);

// Checks that `tensor`, which may be NULL, broadcasts to `shape` without enlarging it.
ulna_status ulna_need_broadcast_to(const ulna_op_call *call, const ulna_tensor *tensor,
                                   const char *what, const ulna_shape *shape);

// The size that two broadcast to, if they do. Either may be unknown.
static inline int64_t ulna_broadcast_dim(int64_t a, int64_t b) {
    return a == 1 || (a < 0 && b != 1) ? b : a;
}

// Broadcasts `shape` with `other`, in place.
ulna_status ulna_broadcast(const ulna_op_call *call, ulna_shape *shape, const ulna_shape *other);

#endif
