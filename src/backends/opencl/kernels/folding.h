#ifndef ULNA_OPENCL_FOLDING_H
#define ULNA_OPENCL_FOLDING_H

#include "sharing.h"

#define FOLD_SUM 1
#define FOLD_INTEGERS 2 // the exact sum of quantised numbers less their zero point
#define FOLD_POWERS 3   // the sum of |x| to a power, and then that root of it
#define FOLD_PRODUCT 4
#define FOLD_MIN 5
#define FOLD_MAX 6
#define FOLD_MAX_NUMBER 7 // which ignores NaN

typedef struct folding {
    float identity, zero_point, power;
} folding;

// A mean's divisor counts the taps that are from `first` up to `first + length`.
typedef struct counted_span {
    int first, length;
} counted_span;

typedef struct pool_parameters {
    folding folding;
    window_axis z, y, x;
    counted_span counted_z, counted_y, counted_x;
    fast_divisor channel_tiles;
    int images, channels;
    int is_mean;
} pool_parameters;

// A task is one chunk of LANES adjacent lines.
typedef struct reduce_parameters {
    folding folding;
    line_layout lines;
    fast_divisor line_tiles;
    int chunk_length;
    int is_partial; // there are several chunks, whose totals a second launch folds
    float factor;
} reduce_parameters;

#endif
