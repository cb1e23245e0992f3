#ifndef ULNA_OPENCL_POOL_H
#define ULNA_OPENCL_POOL_H

#include "indexing.h"

typedef struct pool_parameters {
    window_axis y, x;
    fast_divisor channel_tiles;
    int images, channels;
} pool_parameters;

#endif
