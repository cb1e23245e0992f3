// Non-maximum suppression (NMS), hard or soft, over a priority queue of candidates.
#ifndef ULNA_SEMANTICS_NMS_H
#define ULNA_SEMANTICS_NMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ulna_rectangle {
    float top, left, bottom, right;
} ulna_rectangle;

typedef struct ulna_candidate {
    float score; // never NaN
    size_t index;
    size_t compared; // with this many of the chosen boxes; starts at 0
} ulna_candidate;

// The highest score comes out first, and of equal scores the lowest index.
typedef struct ulna_queue {
    ulna_candidate *items;
    size_t count;
} ulna_queue;

// `items` must have room.
void ulna_queue_push(ulna_queue *queue, ulna_candidate candidate);
ulna_candidate ulna_queue_pop(ulna_queue *queue);

typedef struct ulna_nms_rule {
    size_t limit;
    float iou_threshold;
    bool drop_at_threshold;
    float sigma;           // above 0 for soft suppression
    float score_threshold; // that a softened score must stay above
    // Optional: fills in a box when its candidate comes up, which most never do.
    void (*find_box)(const void *context, size_t index);
    // Optional, for hard suppression: in place of comparing a box with those that it has admitted.
    bool (*admit)(const void *context, size_t index);
    const void *context;
    // Optional: how many more pairs of boxes may be compared. Choosing stops once it is below 0.
    int64_t *allowance;
} ulna_nms_rule;

// Draws on the queue, whose indices are into `boxes`. Returns how many it wrote to `chosen`.
size_t ulna_nms(const ulna_rectangle *boxes, ulna_queue *queue, const ulna_nms_rule *rule,
                ulna_candidate *chosen);

#endif
