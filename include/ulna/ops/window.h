// The sliding window of convolutions and pooling, and the one rule for where it stands.
#ifndef ULNA_OPS_WINDOW_H
#define ULNA_OPS_WINDOW_H

#include <ulna/layer.h>

ULNA_BEGIN_DECLS

#define ULNA_MAX_SPATIAL_RANK 3

typedef enum ulna_padding {
    ULNA_PADDING_EXPLICIT = 0,   // `pads_before` and `pads_after`
    ULNA_PADDING_SAME = 1,       // output = input / stride, rounded up; an odd pad goes after
    ULNA_PADDING_SAME_LOWER = 2, // the same, but an odd pad goes before
} ulna_padding;

// Each array has an entry for each spatial axis, outermost first: {height, width} in two
// dimensions. An empty axis stays empty unless its pads hold a window, which pooling refuses.
typedef struct ulna_window {
    int32_t strides[ULNA_MAX_SPATIAL_RANK];   // 0 means 1
    int32_t dilations[ULNA_MAX_SPATIAL_RANK]; // 0 means 1
    ulna_padding padding;
    int32_t pads_before[ULNA_MAX_SPATIAL_RANK];
    int32_t pads_after[ULNA_MAX_SPATIAL_RANK];
} ulna_window;

typedef struct ulna_pads {
    int64_t before, after;
} ulna_pads;

// For backends: the padding on one spatial axis of a convolution or pooling layer, given the
// input's size and the number of taps there. Output o starts at input o * stride - before.
static inline ulna_pads ulna_window_pads(const ulna_window *window, int axis, int64_t input,
                                         int64_t taps) {
    ulna_pads pads = {window->pads_before[axis], window->pads_after[axis]};
    if (window->padding != ULNA_PADDING_EXPLICIT) {
        const int64_t stride = window->strides[axis];
        const int64_t last_start = (((input + stride - 1) / stride) - 1) * stride;
        const int64_t overhang = last_start + ((taps - 1) * window->dilations[axis]) + 1 - input;
        const int64_t total = overhang > 0 ? overhang : 0;
        pads.before = window->padding == ULNA_PADDING_SAME ? total / 2 : total - (total / 2);
        pads.after = total - pads.before;
    }
    return pads;
}

ULNA_END_DECLS

#endif
