// What Pool and MaxPoolIndices share: the descriptor, the shape rule and the walk over the output.
#ifndef ULNA_OPS_POOLING_WINDOWS_H
#define ULNA_OPS_POOLING_WINDOWS_H

#include "ops/window.h"

#include <ulna/ops/pooling.h>

extern const ulna_field ulna_pool_fields[];

ulna_status ulna_pool_infer(const ulna_op_call *call);
size_t ulna_pool_scratch_size(const ulna_op_call *call);
uint64_t ulna_pool_work(const ulna_op_call *call);

// Up to ULNA_CHUNK adjacent channels of one output pixel.
typedef struct ulna_pool_window {
    const ulna_tap *taps;
    size_t tap_count;
    int64_t divisor; // of a mean; never 0
    size_t channels;
    size_t input, pixel_size; // a tap's channels start at `input + pixel * pixel_size`
    size_t output;
} ulna_pool_window;

void ulna_pool_each_window(const ulna_op_call *call,
                           void (*visit)(const ulna_op_call *, const ulna_pool_window *));

// Each channel's maximum, and the pixel that it comes from; 0 and -1 for a window with no taps.
void ulna_pool_maxima(const ulna_tensor *x, const ulna_pool_window *window, double *maxima,
                      int64_t *pixels);

#endif
