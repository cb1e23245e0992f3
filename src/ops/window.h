// What convolutions and pooling share: the window's fields, its size rule, and the walk over it.
#ifndef ULNA_OPS_WINDOW_RULES_H
#define ULNA_OPS_WINDOW_RULES_H

#include "graph/op.h"

#include <ulna/ops/window.h>

extern const char *const ulna_padding_names[3];

// The rows for a descriptor's member `window`.
// clang-format off
#define ULNA_WINDOW_FIELDS(desc) \
    {ULNA_FIELD(desc, window.strides, INT32), .zero_means = 1}, \
    {ULNA_FIELD(desc, window.dilations, INT32), .zero_means = 1}, \
    {ULNA_FIELD(desc, window.padding, ENUM), ULNA_NAMES(ulna_padding_names)}, \
    {ULNA_FIELD(desc, window.pads_before, INT32)}, \
    {ULNA_FIELD(desc, window.pads_after, INT32)}
// clang-format on

// A window laid over a channels-last input.
typedef struct ulna_sliding {
    const ulna_window *window;
    int32_t rank; // of the spatial axes
    int64_t input[ULNA_MAX_SPATIAL_RANK], taps[ULNA_MAX_SPATIAL_RANK];
    bool ceil_mode, may_overhang;
    bool transposed; // it slides over the output instead, and its pads may be negative
    const int32_t *output_padding; // if so: for each axis
    bool pads_are_zeros;           // so a window has a value even if the input is empty
} ulna_sliding;

// Checks the window, and writes the output's `rank` spatial sizes, as far as they are known.
ulna_status ulna_sliding_output(const ulna_op_call *call, const ulna_sliding *sliding,
                                int64_t *sizes);

// A tap that meets the input, and the input's pixel there. Both count through the spatial axes.
typedef struct ulna_tap {
    size_t tap, pixel;
} ulna_tap;

// The most taps that any output pixel has.
size_t ulna_most_taps(const ulna_sliding *sliding);

// Lists the taps of one of the pixels of an output with those spatial `sizes`; returns how many.
size_t ulna_list_taps(const ulna_sliding *sliding, const int64_t *sizes, size_t pixel,
                      ulna_tap *taps);

// How many of that pixel's taps meet the input or its padding.
int64_t ulna_padded_tap_count(const ulna_sliding *sliding, const int64_t *sizes, size_t pixel);

#endif
