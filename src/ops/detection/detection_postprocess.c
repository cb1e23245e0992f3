// The end of a single-shot detector: boxes are decoded against their anchors, and the best kept.
#include "base/sizes.h"
#include "ops/detection/suppression.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/detection.h>

enum { ENCODINGS, SCORES, ANCHORS };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNTS, OUTPUT_COUNT };

typedef ulna_detection_postprocess_desc descriptor;

static const ulna_field fields[] = {
    {ULNA_FIELD(descriptor, classes, INT32)},
    {ULNA_FIELD(descriptor, max_detections, INT32)},
    {ULNA_FIELD(descriptor, regular, BOOL)},
    {ULNA_FIELD(descriptor, detections_per_class, INT32), .zero_means = 100},
    {ULNA_FIELD(descriptor, classes_per_detection, INT32), .zero_means = 1},
    {ULNA_FIELD(descriptor, score_threshold, FLOAT)},
    {ULNA_FIELD(descriptor, iou_threshold, FLOAT)},
    {ULNA_FIELD(descriptor, scales, FLOAT)},
    {0},
};

static ulna_status check_desc(const ulna_op_call *call) {
    const descriptor *desc = call->desc;
    if (desc->classes < 1 || desc->max_detections < 1 || desc->detections_per_class < 1 ||
        desc->classes_per_detection < 1) {
        return ULNA_INVALID(call,
                            "classes (%d), max_detections (%d), detections_per_class (%d) and "
                            "classes_per_detection (%d) must be at least 1",
                            desc->classes, desc->max_detections, desc->detections_per_class,
                            desc->classes_per_detection);
    }
    if (!(desc->iou_threshold >= 0 && desc->iou_threshold <= 1)) {
        return ULNA_INVALID(call, "iou_threshold must be from 0 to 1, not %g", desc->iou_threshold);
    }
    for (size_t i = 0; i < 4; i++) {
        if (!(desc->scales[i] > 0)) {
            return ULNA_INVALID(call, "the scales must be above 0, not %g", desc->scales[i]);
        }
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const descriptor *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    ULNA_TRY(check_desc(call));
    ULNA_TRY(ulna_need_real(call, inputs[ENCODINGS], "the encodings"));
    ULNA_TRY(ulna_need_real(call, inputs[SCORES], "the scores"));
    ULNA_TRY(ulna_need_real(call, inputs[ANCHORS], "the anchors"));
    ULNA_TRY(ulna_need_rank(call, inputs[ENCODINGS], "the encodings", 3, 3));
    const int64_t batch = ulna_dim(inputs[ENCODINGS], 0);
    const int64_t boxes = ulna_dim(inputs[ENCODINGS], 1);
    const int64_t width = ulna_dim(inputs[ENCODINGS], 2);
    if (width >= 0 && width < 4) {
        return ULNA_INVALID(call, "an encoding needs 4 numbers, not %lld", (long long)width);
    }
    ULNA_TRY(ulna_need_shape(call, inputs[ANCHORS], "the anchors", &(ulna_shape){2, {boxes, 4}}));
    ULNA_TRY(ulna_need_shape(call, inputs[SCORES], "the scores",
                             &(ulna_shape){3, {batch, boxes, ULNA_UNKNOWN}}));
    const int64_t columns = ulna_dim(inputs[SCORES], 2);
    if (columns >= 0 && columns != desc->classes && columns - 1 != desc->classes) {
        return ULNA_INVALID(call, "a box has %lld scores, for %d classes and at most a background",
                            (long long)columns, desc->classes);
    }
    const int64_t slots = (int64_t)desc->max_detections * desc->classes_per_detection;
    const int32_t ranks[OUTPUT_COUNT] = {3, 2, 2, 1};
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        ulna_set_type(call->outputs[i], ULNA_FLOAT32);
        call->outputs[i]->shape = ulna_unknown_shape(ranks[i]);
        memcpy(call->outputs[i]->shape.dims, (int64_t[]){batch, slots, 4},
               (size_t)ranks[i] * sizeof(int64_t));
    }
    return ULNA_OK;
}

// One image's work.
typedef struct detector {
    const ulna_op_call *call;
    size_t image, box_count, classes;
    ulna_suppression rule;
    ulna_candidate *queued;    // room for every box
    ulna_candidate *chosen;    // room for the rule's limit
    ulna_candidate *finalists; // room for that many of each class, or one of each
    ulna_box *boxes;
} detector;

// Returns the size of the scratch, and lays it out if there is any.
static size_t set_up(const ulna_op_call *call, detector *d) {
    const descriptor *desc = call->desc;
    const size_t boxes = (size_t)ulna_dim(call->inputs[ENCODINGS], 1);
    const int32_t most = desc->regular && desc->detections_per_class < desc->max_detections
                             ? desc->detections_per_class
                             : desc->max_detections;
    *d = (detector){.call = call, .box_count = boxes, .classes = (size_t)desc->classes};
    d->rule = (ulna_suppression){ulna_min_size((size_t)most, boxes), desc->iou_threshold};
    const size_t finalists = d->classes * (desc->regular || !boxes ? d->rule.limit : 1);
    if (call->scratch) {
        d->queued = call->scratch;
        d->chosen = d->queued + boxes;
        d->finalists = d->chosen + d->rule.limit;
        d->boxes = (ulna_box *)(d->finalists + finalists);
    }
    return ulna_size_add(ulna_size_mul(boxes + d->rule.limit + finalists, sizeof(ulna_candidate)),
                         ulna_size_mul(boxes, sizeof(ulna_box)));
}

static size_t scratch_size(const ulna_op_call *call) {
    detector d;
    return set_up(call, &d);
}

static ulna_box decode(const detector *d, size_t box) {
    const descriptor *desc = d->call->desc;
    const ulna_tensor *encodings = d->call->inputs[ENCODINGS];
    const ulna_tensor *anchors = d->call->inputs[ANCHORS];
    const size_t start = ((d->image * d->box_count) + box) * (size_t)encodings->shape.dims[2];
    float centre[2];
    float half[2];
    for (size_t axis = 0; axis < 2; axis++) {
        const double size = ulna_load_real(anchors, (4 * box) + 2 + axis);
        const double offset = ulna_load_real(encodings, start + axis) / desc->scales[axis];
        const double growth = ulna_load_real(encodings, start + 2 + axis) / desc->scales[2 + axis];
        centre[axis] = (float)((offset * size) + ulna_load_real(anchors, (4 * box) + axis));
        half[axis] = (float)(0.5 * exp(growth) * size);
    }
    return (ulna_box){centre[0] - half[0], centre[1] - half[1], centre[0] + half[0],
                      centre[1] + half[1]};
}

// Where a box's scores start, past any background.
static size_t first_score(const detector *d, size_t box) {
    const size_t columns = (size_t)d->call->inputs[SCORES]->shape.dims[2];
    return (((d->image * d->box_count) + box + 1) * columns) - d->classes;
}

static float score_of(const detector *d, size_t box, size_t label) {
    return (float)ulna_load_real(d->call->inputs[SCORES], first_score(d, box) + label);
}

// This reads every score, so the usual types are compared as they are stored.
static float best_score(const detector *d, size_t box) {
    const ulna_tensor *scores = d->call->inputs[SCORES];
    const size_t first = first_score(d, box);
    if (ulna_type_bits(scores->type) == 8 && !scores->quantization.count) {
        const int sign = scores->type == ULNA_INT8 ? 0x80 : 0;
        int best = 0;
        for (size_t label = 0; label < d->classes; label++) {
            const int raised = ((const uint8_t *)scores->data)[first + label] ^ sign;
            best = raised > best ? raised : best;
        }
        return (float)(best - sign - scores->quantization.zero_point) * scores->quantization.scale;
    }
    float best = -INFINITY;
    for (size_t label = 0; label < d->classes; label++) {
        const float score = scores->type == ULNA_FLOAT32
                                ? ((const float *)scores->data)[first + label]
                                : score_of(d, box, label);
        best = score > best ? score : best;
    }
    return best;
}

#define ANY_CLASS SIZE_MAX

// Suppresses by the scores of one class, or by each box's best. Returns how many are chosen.
static size_t choose(const detector *d, size_t label) {
    const descriptor *desc = d->call->desc;
    ulna_queue queue = {d->queued, 0};
    for (size_t box = 0; box < d->box_count; box++) {
        const float score = label == ANY_CLASS ? best_score(d, box) : score_of(d, box, label);
        if (score >= desc->score_threshold) {
            ulna_queue_push(&queue, (ulna_candidate){score, box});
        }
    }
    return ulna_suppress(d->boxes, &queue, &d->rule, d->chosen);
}

// Moves up to `most` finalists, each indexed by class and then box, to the slots from `slot` on.
static size_t report(const detector *d, ulna_queue *finalists, size_t slot, int32_t most) {
    ulna_tensor *const *outputs = d->call->outputs;
    const size_t count = ulna_min_size(finalists->count, (size_t)most);
    const size_t start = (d->image * (size_t)outputs[OUT_SCORES]->shape.dims[1]) + slot;
    for (size_t i = start; i < start + count; i++) {
        const ulna_candidate best = ulna_queue_pop(finalists);
        const size_t label = best.index / d->box_count;
        ((ulna_box *)outputs[OUT_BOXES]->data)[i] = d->boxes[best.index % d->box_count];
        ((float *)outputs[OUT_CLASSES]->data)[i] = (float)label;
        ((float *)outputs[OUT_SCORES]->data)[i] = best.score;
    }
    return count;
}

static size_t detect_by_class(const detector *d) {
    const descriptor *desc = d->call->desc;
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
    const descriptor *desc = d->call->desc;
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

static ulna_status run(const ulna_op_call *call) {
    const descriptor *desc = call->desc;
    const ulna_tensor *counts = call->outputs[OUT_COUNTS];
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        ulna_store_zeros(call->outputs[i]);
    }
    detector d;
    set_up(call, &d);
    for (; d.boxes && d.box_count && d.image < ulna_tensor_count(counts); d.image++) {
        for (size_t box = 0; box < d.box_count; box++) {
            d.boxes[box] = decode(&d, box);
        }
        const size_t count = desc->regular ? detect_by_class(&d) : detect_by_box(&d);
        ulna_store_real(counts, d.image, (double)count);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_detection_postprocess_def = {
    .name = "detection_postprocess",
    .desc_size = sizeof(descriptor),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = 3,
    .min_outputs = OUTPUT_COUNT,
    .max_outputs = OUTPUT_COUNT,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
};
