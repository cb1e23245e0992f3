// Counting along the axes of a shape, which is known unless a function says otherwise.
#ifndef ULNA_SEMANTICS_AXES_H
#define ULNA_SEMANTICS_AXES_H

#include "base/sizes.h"

#include <ulna/layer.h>

// A valid axis, counted from the front even if it is negative.
static inline int32_t ulna_axis_index(const ulna_shape *shape, int64_t axis) {
    return (int32_t)(axis < 0 ? axis + shape->rank : axis);
}

// The last dimension, or ULNA_UNKNOWN if that is not known or there is none.
static inline int64_t ulna_last_dim(const ulna_tensor *tensor) {
    return tensor->shape.rank > 0 ? tensor->shape.dims[tensor->shape.rank - 1] : ULNA_UNKNOWN;
}

static inline size_t ulna_row_length(const ulna_tensor *tensor) {
    return (size_t)ulna_last_dim(tensor);
}

// A dimension as broadcasting sees it: `back` is 1 for the last, and those it lacks have size 1.
static inline int64_t ulna_dim_from_end(const ulna_shape *shape, int32_t back) {
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

// Which element of `own` goes into the one at `index` when it is broadcast with `other`.
static inline size_t ulna_broadcast_index(const ulna_shape *own, const ulna_shape *other,
                                          size_t index) {
    size_t source = 0;
    size_t stride = 1;
    for (int32_t back = 1; back <= own->rank; back++) {
        const size_t size = (size_t)ulna_dim_from_end(own, back);
        source += index % size * stride;
        stride *= size;
        index /= ulna_max_size(size, (size_t)ulna_dim_from_end(other, back));
    }
    return source;
}

// The product of the dimensions from `first` up to `end`.
static inline size_t ulna_count_between(const ulna_shape *shape, int32_t first, int32_t end) {
    size_t count = 1;
    for (int32_t axis = first; axis < end; axis++) {
        count *= (size_t)shape->dims[axis];
    }
    return count;
}

// In elements, between neighbours on an axis.
static inline int64_t ulna_stride(const ulna_shape *shape, int32_t axis) {
    return (int64_t)ulna_count_between(shape, axis + 1, shape->rank);
}

// A bit for each axis that a parameter lists. NULL lists them all, and a scalar has none.
static inline unsigned ulna_listed_axes(const ulna_shape *shape, const ulna_tensor *list) {
    unsigned mask = list ? 0 : (1U << shape->rank) - 1;
    for (size_t i = 0; list && shape->rank && i < ulna_tensor_count(list); i++) {
        mask |= 1U << ulna_axis_index(shape, ulna_parameter_at(list, i));
    }
    return mask;
}

#endif
