#ifndef ULNA_OPENCL_GRID_SAMPLE_H
#define ULNA_OPENCL_GRID_SAMPLE_H

#include "indexing.h"

#define GRID_AXES 3

typedef struct grid_parameters {
    int count;
    fast_divisor channel_tiles, points; // the points of one image
    int lengths[GRID_AXES];             // innermost first, as in the grid
    int aligns_corners, repeats_border, reflects;
    float cubic_a, farthest;
} grid_parameters;

#endif
