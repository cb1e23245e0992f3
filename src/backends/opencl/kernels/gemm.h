// A convolution as GEMMs: for each group, a row for each output pixel times a column for
// each output channel. The depth runs over taps, and within a tap over packs of input channels.
#ifndef ULNA_OPENCL_GEMM_H
#define ULNA_OPENCL_GEMM_H

#include "indexing.h"

typedef struct gemm_parameters {
    window_axis z, y, x;
    int rows, columns;
    int depth; // in packs
    fast_divisor tap_packs;
    fast_divisor row_tiles, column_tiles;
    int groups;
    int input_pixel_step, input_group_step; // in packs
    int weight_group_step;                  // likewise
    int output_row_step, output_group_step; // in elements
    int bias_group_step, bias_count;
    int zero_point; // of the input
} gemm_parameters;

#endif
