// What a StridedSlice takes of each axis.
#ifndef ULNA_SEMANTICS_SLICING_H
#define ULNA_SEMANTICS_SLICING_H

#include <ulna/ops/moving.h>

// Python's bounds for one axis. An open bound is INT64_MIN or INT64_MAX.
typedef struct ulna_bounds {
    int64_t start, end, step;
} ulna_bounds;

// Whether the bounds take all of an axis, in order, whatever its size.
static inline bool ulna_bounds_are_whole(ulna_bounds bounds) {
    return (bounds.start == 0 || bounds.start == INT64_MIN) && bounds.end == INT64_MAX &&
           bounds.step == 1;
}

static inline ulna_span ulna_span_of_bounds(ulna_bounds bounds, int64_t length) {
    return ulna_span_between(bounds.start, bounds.end, bounds.step, length);
}

// A StridedSlice as three steps: a slice, then dropping axes, then adding axes.
typedef struct ulna_slicing {
    bool known;                        // whether `bounds` are; the rest needs only the ranks
    ulna_bounds bounds[ULNA_MAX_RANK]; // by input axis
    uint32_t dropped;                  // input axes
    uint32_t added;                    // output axes
    int32_t rank;                      // of the output, or ULNA_UNKNOWN
} ulna_slicing;

// For a layer whose three lists have been checked for their types and lengths.
ulna_status ulna_find_slicing(const ulna_strided_slice_desc *desc, const ulna_tensor *const *inputs,
                              ulna_slicing *slicing, ulna_error *error);

#endif
