#ifndef ULNA_OPENCL_STATISTICS_H
#define ULNA_OPENCL_STATISTICS_H

#include "sharing.h"

typedef struct arg_reduce_parameters {
    line_layout lines;
    int seeks_least, takes_last;
    int has_long_output;
} arg_reduce_parameters;

typedef struct softmax_parameters {
    line_layout lines;
    float beta, output_scale;
    int is_logarithm;
} softmax_parameters;

// An operand that is broadcast along all but some adjacent axes, which have `length` elements.
typedef struct spread_operand {
    int exists;
    fast_divisor inner, length;
} spread_operand;

#define ROW_VECTORS 4

typedef struct normalize_parameters {
    line_layout lines;
    spread_operand scale, bias;
    float epsilon;
    int is_centred, is_squared, is_mean;
} normalize_parameters;

typedef struct response_axis {
    fast_divisor stride, length;
} response_axis;

typedef struct local_response_parameters {
    response_axis y, x;
    int count;
    int before, after; // the window's reach on each axis
    float bias, alpha, beta;
} local_response_parameters;

#endif
