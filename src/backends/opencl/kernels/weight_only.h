#ifndef ULNA_OPENCL_WEIGHT_ONLY_H
#define ULNA_OPENCL_WEIGHT_ONLY_H

#include "sharing.h"

#define SPAN 16 // weights that are loaded together, and lie in one block

// Weights are unsigned, as [column][depth]. After them come a float scale for each
// [column][block], and then as many zero points, a byte each.
typedef struct weight_layout {
    int columns, spans, blocks; // the last two, of one column
    fast_divisor block_spans;
    int scales, zero_points; // where they start, in words of 4 bytes
} weight_layout;

// A task is ROWS by LANES results.
typedef struct weight_only_parameters {
    weight_layout weights;
    sharing sharing;
    fast_divisor column_tiles;
    int rows, bias_count;
} weight_only_parameters;

// The columns are padded, and are the inner axis of the output unless it is `by_column`.
typedef struct dequantize_parameters {
    weight_layout weights;
    int count, by_column;
    fast_divisor inner;
} dequantize_parameters;

#endif
