// The choices of a DetectionPostProcess layer, which every backend on the host makes alike.
#ifndef ULNA_SEMANTICS_DETECTION_H
#define ULNA_SEMANTICS_DETECTION_H

#include <ulna/ops/detection.h>

typedef struct ulna_detection {
    const ulna_detection_postprocess_desc *desc;
    const ulna_tensor *const *inputs;
    const ulna_tensor *const *outputs;
    double (*real_at)(const ulna_tensor *tensor, size_t index);
    // [batch, boxes], or NULL: each box's best score, or NaN for one that is still to be found.
    // Reading every score is most of the work.
    const float *best_scores;
    void *scratch;
} ulna_detection;

size_t ulna_detection_scratch_size(const ulna_detection_postprocess_desc *desc,
                                   const ulna_tensor *const *inputs);
void ulna_detect(const ulna_detection *job);

#endif
