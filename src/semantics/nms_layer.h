// What a NonMaxSuppression layer reads and writes, around the suppression of nms.h.
#ifndef ULNA_SEMANTICS_NMS_LAYER_H
#define ULNA_SEMANTICS_NMS_LAYER_H

#include "semantics/nms.h"

#include <ulna/ops/detection.h>

enum {
    ULNA_NMS_BOXES,
    ULNA_NMS_SCORES,
    ULNA_NMS_LIMIT,
    ULNA_NMS_IOU_THRESHOLD,
    ULNA_NMS_SCORE_THRESHOLD,
    ULNA_NMS_SIGMA
};

// There is a list of scores for each image and class.
typedef struct ulna_nms_sizes {
    size_t boxes, classes, lists, limit;
} ulna_nms_sizes;

ulna_nms_sizes ulna_nms_sizes_of(const ulna_layer *layer);

// Reads the thresholds with `real_at`, and refuses what no run can do.
ulna_status ulna_read_nms_rule(const ulna_layer *layer,
                               double (*real_at)(const ulna_tensor *, size_t), ulna_nms_rule *rule,
                               ulna_error *error);

ulna_rectangle ulna_nms_rectangle(const ulna_layer *layer, const float box[4]);

// The pairs of boxes that a run may compare, and the error if less than none are `left`.
static inline int64_t ulna_nms_allowance(uint64_t max_work) {
    return max_work && max_work < INT64_MAX ? (int64_t)max_work : INT64_MAX;
}
ulna_status ulna_check_nms_allowance(int64_t left, uint64_t max_work, ulna_error *error);

typedef struct ulna_nms_choice {
    uint32_t box;
    float score;
} ulna_nms_choice;

// Each list has room for `limit` choices, and has made `counts` of them.
typedef struct ulna_nms_choices {
    size_t *counts;
    ulna_nms_choice *items;
} ulna_nms_choices;

size_t ulna_nms_choices_size(const ulna_nms_sizes *sizes);
ulna_nms_choices ulna_nms_choices_in(void *memory, const ulna_nms_sizes *sizes);
void ulna_keep_nms_choices(const ulna_nms_choices *all, const ulna_nms_sizes *sizes, size_t list,
                           const ulna_candidate *chosen, size_t count);

// The shapes of the first two outputs, unless they are padded; then all three, once they have
// those.
void ulna_nms_output_shapes(const ulna_nms_choices *all, const ulna_nms_sizes *sizes,
                            ulna_shape shapes[2]);
void ulna_write_nms_outputs(const ulna_layer *layer, const ulna_nms_choices *all);

#endif
