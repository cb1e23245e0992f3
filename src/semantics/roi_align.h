// Where RoI align and RoI pooling read their image.
#ifndef ULNA_SEMANTICS_ROI_ALIGN_H
#define ULNA_SEMANTICS_ROI_ALIGN_H

#include <ulna/ops/sampling.h>

#define ULNA_ROI_MOST_SAMPLES 1024 // along one side of a bin

// A box along one axis of the image.
typedef struct ulna_roi_side {
    float start, bin;
    int64_t samples, length, stride;
} ulna_roi_side;

// Finds a box's height and then its width in a channels-last image, or refuses the box.
ulna_status ulna_place_roi(const ulna_roi_align_desc *desc, const ulna_shape *image,
                           const float corners[4], ulna_roi_side sides[2], ulna_error *error);

typedef struct ulna_roi_range {
    int64_t first, count;
} ulna_roi_range;

// The samples of a bin that meet the image, and a few beside them to stand for the rest. So a box
// that is far larger than the image costs no more than one that covers it.
ulna_roi_range ulna_roi_samples(const ulna_roi_side *s, int64_t bin);

// The two elements around a sample. One that is more than an element outside has no weight.
typedef struct ulna_roi_neighbours {
    int64_t offsets[2];
    float weights[2];
} ulna_roi_neighbours;

ulna_roi_neighbours ulna_roi_neighbours_of(const ulna_roi_side *s, int64_t bin, int64_t sample);

// The whole elements in a bin of RoI pooling.
ulna_roi_range ulna_roi_pooled(const ulna_roi_side *s, int64_t bin);

#endif
