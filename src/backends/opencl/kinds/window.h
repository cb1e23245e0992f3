// Sliding windows over one or two spatial axes. With one, it is `x`.
#ifndef ULNA_OPENCL_WINDOW_H
#define ULNA_OPENCL_WINDOW_H

#include "backends/opencl/kind.h"

#include <ulna/ops/window.h>

typedef struct opencl_window {
    window_axis y, x;
} opencl_window;

// `taps` has an entry for each spatial axis of a tensor of that rank. It refuses three axes, and
// windows so wide that positions could overflow.
ulna_status ulna_opencl_check_window(const ulna_window *window, int32_t rank, const int64_t *taps,
                                     ulna_error *reason);

// Of a convolution, transposed or not, or of pooling.
opencl_window ulna_opencl_window(const ulna_layer *layer, const ulna_window *window,
                                 const int64_t *taps);

// An axis on which each output reads its own input.
window_axis ulna_opencl_plain_axis(size_t length);

#endif
