// Counting along the axes of a known shape, for backends.
#ifndef ULNA_BASE_AXES_H
#define ULNA_BASE_AXES_H

#include <ulna/layer.h>

// A valid axis, counted from the front even if it is negative.
static inline int32_t ulna_axis_index(const ulna_shape *shape, int64_t axis) {
    return (int32_t)(axis < 0 ? axis + shape->rank : axis);
}

// The product of the dimensions from `first` up to `end`.
static inline size_t ulna_count_between(const ulna_shape *shape, int32_t first, int32_t end) {
    size_t count = 1;
    for (int32_t axis = first; axis < end; axis++) {
        count *= (size_t)shape->dims[axis];
    }
    return count;
}

// A bit for each axis that a parameter lists. NULL lists them all.
static inline unsigned ulna_listed_axes(const ulna_shape *shape, const ulna_tensor *list) {
    unsigned mask = list ? 0 : (1U << shape->rank) - 1;
    for (size_t i = 0; list && i < ulna_tensor_count(list); i++) {
        mask |= 1U << ulna_axis_index(shape, ulna_parameter_at(list, i));
    }
    return mask;
}

#endif
