// The interpolation filters of Resize and GridSample, and where each finds its taps.
#ifndef ULNA_SEMANTICS_FILTERS_H
#define ULNA_SEMANTICS_FILTERS_H

#include <ulna/ops/moving.h>
#include <ulna/ops/sampling.h>

// How far a linear or cubic filter reaches to either side.
static inline int ulna_filter_reach(ulna_interpolation interpolation) {
    return interpolation == ULNA_SAMPLE_CUBIC ? 2 : 1;
}

// The weight of an element at `distance` from the position: a triangle, or Keys's cubic.
float ulna_filter_weight(ulna_interpolation interpolation, float cubic_a, float distance);

// ---- Resize, along one axis

// Whether the output lies beyond the input, and so gets the `outside_value`.
bool ulna_resize_is_outside(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                            int64_t index);

// Whether each output is the blend of ulna_resize_linear(), and not a window.
static inline bool ulna_resize_blends(const ulna_resize_desc *desc, const ulna_resize_axis *axis) {
    return desc->interpolation == ULNA_SAMPLE_LINEAR && (!desc->antialias || axis->scale >= 1);
}

// An output is the float32 sum of weight * input over its taps, in order. Those beyond the input
// read its edge, and those without weight are left out.
typedef struct ulna_resize_window {
    int64_t first, last;
    float source, squeeze, total;
} ulna_resize_window;

ulna_resize_window ulna_resize_window_at(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                                         int64_t index);
float ulna_resize_weight(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                         const ulna_resize_window *window, int64_t tap);

// ---- GridSample

#define ULNA_GRID_CUBIC_A (-0.75F)
#define ULNA_GRID_FARTHEST 0x1p40F // positions stop here, and NaN is as far before the input

// Along each axis.
static inline int ulna_grid_taps(const ulna_grid_sample_desc *desc) {
    return desc->interpolation == ULNA_SAMPLE_NEAREST ? 1
                                                      : 2 * ulna_filter_reach(desc->interpolation);
}

static inline ulna_pad_mode ulna_grid_pad_mode(const ulna_grid_sample_desc *desc) {
    if (desc->padding == ULNA_GRID_REFLECTION) {
        return desc->align_corners ? ULNA_PAD_REFLECT : ULNA_PAD_SYMMETRIC;
    }
    return desc->padding == ULNA_GRID_BORDER ? ULNA_PAD_EDGE : ULNA_PAD_CONSTANT;
}

#endif
