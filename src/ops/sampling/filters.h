// The interpolation filters that Resize and GridSample share.
#ifndef ULNA_OPS_SAMPLING_FILTERS_H
#define ULNA_OPS_SAMPLING_FILTERS_H

#include <ulna/ops/sampling.h>

extern const char *const ulna_interpolation_names[3];

// How far a linear or cubic filter reaches to either side.
static inline int ulna_filter_reach(ulna_interpolation interpolation) {
    return interpolation == ULNA_SAMPLE_CUBIC ? 2 : 1;
}

// The weight of an element at `distance` from the position: a triangle, or Keys's cubic.
float ulna_filter_weight(ulna_interpolation interpolation, float cubic_a, float distance);

#endif
