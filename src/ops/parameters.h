// Reading the short lists of integers that layers take as tensors: shapes, axes and bounds.
#ifndef ULNA_OPS_PARAMETERS_H
#define ULNA_OPS_PARAMETERS_H

#include "ops/rules.h"

typedef struct ulna_integers {
    int32_t count; // or ULNA_UNKNOWN
    bool known;    // whether `values` are
    int64_t values[2 * ULNA_MAX_RANK];
} ulna_integers;

// Whether a parameter's elements can be read now. One that is left out (NULL) counts as known.
static inline bool ulna_has_values(const ulna_tensor *tensor) {
    return !tensor || tensor->data || ulna_shape_count(&tensor->shape) == 0;
}

// Takes a list or a scalar of int32 or int64, of at most `most` entries. NULL is an empty list.
ulna_status ulna_read_integers(const ulna_op_call *call, const ulna_tensor *tensor,
                               const char *what, int32_t most, ulna_integers *list);

// Fails if both counts are known and differ.
ulna_status ulna_need_entries(const ulna_op_call *call, const char *what, int64_t found,
                              int64_t wanted);

// Reads dimensions, none negative. What is not known yet stays unknown in `shape`.
ulna_status ulna_read_shape(const ulna_op_call *call, const ulna_tensor *tensor, ulna_shape *shape);

// Makes known values into distinct axes within a known `rank`, and sets their bits in `mask`.
ulna_status ulna_resolve_axes(const ulna_op_call *call, ulna_integers *axes, int32_t rank,
                              uint32_t *mask);

// The same for a descriptor's list, which is left as it is.
ulna_status ulna_resolve_axis_mask(const ulna_op_call *call, const ulna_axes *axes, int32_t rank,
                                   uint32_t *mask);

// The list 0, 1, ... of a count that may be unknown.
ulna_integers ulna_first_axes(int32_t count);

#endif
