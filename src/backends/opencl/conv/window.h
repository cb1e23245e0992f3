// Sliding windows over up to three spatial axes. The last is `x`, and an axis that the layer
// lacks has one element and one tap.
#ifndef ULNA_OPENCL_CONV_WINDOW_H
#define ULNA_OPENCL_CONV_WINDOW_H

#include "backends/opencl/implementation.h"

#include <ulna/ops/window.h>

typedef struct opencl_window {
    window_axis z, y, x;
    bool is_volume; // it has all three
} opencl_window;

// `taps` has an entry for each spatial axis of a tensor of that rank. It refuses windows so wide
// that positions could overflow.
ulna_status ulna_opencl_check_window(const ulna_window *window, int32_t rank, const int64_t *taps,
                                     ulna_error *reason);

// Of a convolution, transposed or not, or of pooling.
opencl_window ulna_opencl_window(const ulna_layer *layer, const ulna_window *window,
                                 const int64_t *taps);

// One axis, on which each output reads its own input.
opencl_window ulna_opencl_plain_window(size_t length);

#endif
