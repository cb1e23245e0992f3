#ifndef ULNA_OPENCL_SHARING_H
#define ULNA_OPENCL_SHARING_H

#include "indexing.h"

#define SHARING_GROUP 256

// Each task is shared by `parts` work-items of one group, or by all if the group is smaller.
typedef struct sharing {
    int tasks;
    int parts;              // a power of two
    int are_parts_adjacent; // otherwise adjacent work-items have adjacent tasks
} sharing;

// A tensor as [outer][rows][middle][columns][inner], where a line takes in the rows and columns.
// Lines are numbered by the other three.
typedef struct line_layout {
    sharing sharing;
    fast_divisor inner, columns, middle;
    int length, row_stride, outer_stride;
} line_layout;

#endif
