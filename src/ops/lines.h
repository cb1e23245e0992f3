// A tensor seen as lines of elements along one axis.
#ifndef ULNA_OPS_LINES_H
#define ULNA_OPS_LINES_H

#include "ops/rules.h"

typedef struct ulna_lines {
    size_t count, length;
    size_t stride; // from one element of a line to the next
} ulna_lines;

// For a known shape and a checked axis, which may be negative. A scalar is one line.
static inline ulna_lines ulna_lines_along(const ulna_shape *shape, int64_t axis) {
    if (!shape->rank) {
        return (ulna_lines){1, 1, 1};
    }
    const int32_t at = (int32_t)(axis < 0 ? axis + shape->rank : axis);
    const size_t stride = (size_t)ulna_dims_product(shape, at + 1, shape->rank);
    return (ulna_lines){(size_t)ulna_dims_product(shape, 0, at) * stride, (size_t)shape->dims[at],
                        stride};
}

static inline size_t ulna_line_start(const ulna_lines *lines, size_t line) {
    return (line / lines->stride * lines->stride * lines->length) + (line % lines->stride);
}

#endif
