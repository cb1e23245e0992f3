#ifndef ULNA_OPENCL_MOVING_H
#define ULNA_OPENCL_MOVING_H

#include "indexing.h"

// Kernels that move elements see them as words of the type WORD, and count in those.

#define COPY_AXES 16
#define TRANSPOSE_SIDE 32

typedef struct copy_axis {
    fast_divisor length;
    int to, from;
} copy_axis;

// Axes are innermost first. In a transposition the first two count tiles, over `columns` that are
// adjacent in the output and `rows` that are adjacent in the input.
typedef struct copy_parameters {
    int count;
    int to, from;
    int columns, rows;
    copy_axis axes[COPY_AXES];
} copy_parameters;

#define CONCAT_PARTS 4

// Each row of the output has `width` words from these parts, from column `first` on. Among those, a
// part starts where the one before it ends.
typedef struct concat_parameters {
    int count;
    int row, first;
    fast_divisor width;
    int ends[CONCAT_PARTS];
} concat_parameters;

// The output is [outer][indexes][inner], and each batch of the outer axes has its own indexes.
typedef struct gather_parameters {
    int count, length;
    fast_divisor inner, indexes, outer_per_batch;
    int index_size;
} gather_parameters;

#define SAMPLED_AXES 8

// Where one output position finds its inputs along an axis, as offsets. `low` is negative if it
// lies outside them.
typedef struct sample {
    int low, high;
    float fraction;
} sample;

// An axis with a sample for each position, and the axes just inside it that are copied as they are.
typedef struct sampled_axis {
    fast_divisor copied, length;
    int copied_stride, first_sample;
} sampled_axis;

// Axes are innermost first.
typedef struct sampling_parameters {
    int count, outer_stride;
    float zero_point, outside, factor; // only for blending
    sampled_axis axes[SAMPLED_AXES];
} sampling_parameters;

#endif
