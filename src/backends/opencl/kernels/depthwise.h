#ifndef ULNA_OPENCL_DEPTHWISE_H
#define ULNA_OPENCL_DEPTHWISE_H

#include "indexing.h"

typedef struct depthwise_parameters {
    window_axis y, x;
    fast_divisor channel_tiles, column_tiles, row_tiles;
    int images, channels;
    int weight_stride; // from one tap to the next
    int bias_count;
    int zero_point; // of the input
} depthwise_parameters;

#endif
