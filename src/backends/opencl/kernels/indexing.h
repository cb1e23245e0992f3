// Records for finding elements. Like each header here, it is read both as C and as OpenCL C, so it
// holds only 32-bit numbers.
#ifndef ULNA_OPENCL_INDEXING_H
#define ULNA_OPENCL_INDEXING_H

// GPUs have no integer division, so a size that kernels divide by comes with its reciprocal.
typedef struct fast_divisor {
    int value;
    unsigned multiplier, shift;
} fast_divisor;

// Output o has its tap t at input o * stride + t * dilation - pad.
typedef struct window_axis {
    int input;
    fast_divisor output, taps;
    int stride, dilation, pad;
} window_axis;

#endif
