#ifndef ULNA_OPENCL_ROTARY_H
#define ULNA_OPENCL_ROTARY_H

#include "indexing.h"

// The input is [batch][outer heads][tokens][inner heads][depth]; one of the two counts of heads
// is 1.
typedef struct rotary_parameters {
    int count;
    fast_divisor depth, inner_heads, tokens, outer_heads;
    int pairs, is_interleaved;
    int batch_stride;        // among the positions, or else the rows of cosines
    int position_size, rows; // the size in bytes is 0 if there are no positions
} rotary_parameters;

#endif
