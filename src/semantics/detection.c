#include "semantics/detection.h"

#include "base/sizes.h"
#include "semantics/nms.h"

#include <math.h>
#include <string.h>

enum { ENCODINGS, SCORES, ANCHORS };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNTS };

typedef ulna_detection_postprocess_desc descriptor;

// One image's work.
typedef struct detector {
    const ulna_detection *job;
    size_t image, box_count, classes;
    ulna_nms_rule rule;
    ulna_candidate *queued;    // room for every box
    ulna_candidate *chosen;    // room for the rule's limit
    ulna_candidate *finalists; // room for that many of each class, or one of each
    ulna_rectangle *boxes;
} detector;

static void decode(const void *context, size_t box) {
    const detector *d = context;
    const descriptor *desc = d->job->desc;
    const ulna_tensor *encodings = d->job->inputs[ENCODINGS];
    const ulna_tensor *anchors = d->job->inputs[ANCHORS];
    const size_t start = ((d->image * d->box_count) + box) * (size_t)encodings->shape.dims[2];
    float centre[2];
    float half[2];
    for (size_t axis = 0; axis < 2; axis++) {
        const double size = d->job->real_at(anchors, (4 * box) + 2 + axis);
        const double offset = d->job->real_at(encodings, start + axis) / desc->scales[axis];
        const double growth = d->job->real_at(encodings, start + 2 + axis) / desc->scales[2 + axis];
        centre[axis] = (float)((offset * size) + d->job->real_at(anchors, (4 * box) + axis));
        half[axis] = (float)(0.5 * exp(growth) * size);
    }
    d->boxes[box] = (ulna_rectangle){centre[0] - half[0], centre[1] - half[1], centre[0] + half[0],
                                     centre[1] + half[1]};
}

// Returns the size of the scratch, and lays it out if there is any.
static size_t set_up(const ulna_detection *job, detector *d) {
    const descriptor *desc = job->desc;
    const size_t boxes = (size_t)job->inputs[ENCODINGS]->shape.dims[1];
    const int32_t most = desc->regular && desc->detections_per_class < desc->max_detections
                             ? desc->detections_per_class
                             : desc->max_detections;
    *d = (detector){.job = job, .box_count = boxes, .classes = (size_t)desc->classes};
    d->rule = (ulna_nms_rule){ulna_min_size((size_t)most, boxes), desc->iou_threshold,
                              .find_box = decode, .context = d};
    const size_t finalists = d->classes * (desc->regular || !boxes ? d->rule.limit : 1);
    if (job->scratch) {
        d->queued = job->scratch;
        d->chosen = d->queued + boxes;
        d->finalists = d->chosen + d->rule.limit;
        d->boxes = (ulna_rectangle *)(d->finalists + finalists);
    }
    return ulna_size_add(ulna_size_mul(boxes + d->rule.limit + finalists, sizeof(ulna_candidate)),
                         ulna_size_mul(boxes, sizeof(ulna_rectangle)));
}

// Where a box's scores start, past any background.
static size_t first_score(const detector *d, size_t box) {
    const size_t columns = (size_t)d->job->inputs[SCORES]->shape.dims[2];
    return (((d->image * d->box_count) + box + 1) * columns) - d->classes;
}

static float score_of(const detector *d, size_t box, size_t label) {
    return (float)d->job->real_at(d->job->inputs[SCORES], first_score(d, box) + label);
}

// NaN where the caller has not worked it out.
static float given_best(const detector *d, size_t box) {
    return d->job->best_scores ? d->job->best_scores[(d->image * d->box_count) + box] : NAN;
}

static float best_score(const detector *d, size_t box) {
    if (!isnan(given_best(d, box))) {
        return given_best(d, box);
    }
    float best = -INFINITY;
    for (size_t label = 0; label < d->classes; label++) {
        const float score = score_of(d, box, label);
        best = score > best ? score : best;
    }
    return best;
}

#define ANY_CLASS SIZE_MAX

// Suppresses by the scores of one class, or by each box's best. Returns how many are chosen.
static size_t choose(const detector *d, size_t label) {
    const descriptor *desc = d->job->desc;
    ulna_queue queue = {d->queued, 0};
    for (size_t box = 0; box < d->box_count; box++) {
        if (given_best(d, box) < desc->score_threshold) {
            continue;
        }
        const float score = label == ANY_CLASS ? best_score(d, box) : score_of(d, box, label);
        if (score >= desc->score_threshold) {
            ulna_queue_push(&queue, (ulna_candidate){score, box});
        }
    }
    return ulna_nms(d->boxes, &queue, &d->rule, d->chosen);
}

// Moves up to `most` finalists, each indexed by class and then box, to the slots from `slot` on.
static size_t report(const detector *d, ulna_queue *finalists, size_t slot, int32_t most) {
    const ulna_tensor *const *outputs = d->job->outputs;
    const size_t count = ulna_min_size(finalists->count, (size_t)most);
    const size_t start = (d->image * (size_t)outputs[OUT_SCORES]->shape.dims[1]) + slot;
    for (size_t i = start; i < start + count; i++) {
        const ulna_candidate best = ulna_queue_pop(finalists);
        const size_t label = best.index / d->box_count;
        ((ulna_rectangle *)outputs[OUT_BOXES]->data)[i] = d->boxes[best.index % d->box_count];
        ((float *)outputs[OUT_CLASSES]->data)[i] = (float)label;
        ((float *)outputs[OUT_SCORES]->data)[i] = best.score;
    }
    return count;
}

static size_t detect_by_class(const detector *d) {
    const descriptor *desc = d->job->desc;
    ulna_queue finalists = {d->finalists, 0};
    for (size_t label = 0; label < d->classes; label++) {
        const size_t count = choose(d, label);
        for (size_t i = 0; i < count; i++) {
            d->chosen[i].index += label * d->box_count;
            ulna_queue_push(&finalists, d->chosen[i]);
        }
    }
    return report(d, &finalists, 0, desc->max_detections);
}

static size_t detect_by_box(const detector *d) {
    const descriptor *desc = d->job->desc;
    const size_t count = choose(d, ANY_CLASS);
    for (size_t i = 0; i < count; i++) {
        const size_t box = d->chosen[i].index;
        ulna_queue finalists = {d->finalists, 0};
        for (size_t label = 0; label < d->classes; label++) {
            const float score = score_of(d, box, label);
            if (!isnan(score)) {
                ulna_queue_push(&finalists, (ulna_candidate){score, (label * d->box_count) + box});
            }
        }
        report(d, &finalists, i * (size_t)desc->classes_per_detection, desc->classes_per_detection);
    }
    return count;
}

size_t ulna_detection_scratch_size(const descriptor *desc, const ulna_tensor *const *inputs) {
    detector d;
    return set_up(&(ulna_detection){desc, inputs}, &d);
}

void ulna_detect(const ulna_detection *job) {
    const ulna_tensor *counts = job->outputs[OUT_COUNTS];
    for (size_t i = 0; i <= OUT_COUNTS && ulna_tensor_count(counts); i++) {
        memset(job->outputs[i]->data, 0, ulna_tensor_bytes(job->outputs[i]));
    }
    detector d;
    set_up(job, &d);
    for (; d.boxes && d.box_count && d.image < ulna_tensor_count(counts); d.image++) {
        ((float *)counts->data)[d.image] =
            (float)(job->desc->regular ? detect_by_class(&d) : detect_by_box(&d));
    }
}
