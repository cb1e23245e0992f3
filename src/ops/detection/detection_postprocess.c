// The end of a single-shot detector: boxes are decoded against their anchors, and the best kept.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/detection.h"

#include <string.h>

enum { ENCODINGS, SCORES, ANCHORS };
enum { OUTPUT_COUNT = 4 };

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

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_detection_scratch_size(call->desc, call->inputs);
}

static ulna_status run(const ulna_op_call *call) {
    ulna_detect(&(ulna_detection){call->desc, call->inputs,
                                  (const ulna_tensor *const *)call->outputs, ulna_load_real,
                                  .scratch = call->scratch});
    return ULNA_OK;
}

// At worst each candidate is compared with all that are chosen.
static uint64_t work(const ulna_op_call *call) {
    const descriptor *desc = call->desc;
    const ulna_shape *scores = &call->inputs[SCORES]->shape;
    if (!ulna_shape_is_known(scores)) {
        return 0;
    }
    const int64_t candidates = ulna_dims_product(scores, 0, desc->regular ? 3 : 2);
    const int64_t most =
        ulna_min_int(desc->max_detections, desc->regular ? desc->detections_per_class : INT32_MAX);
    return ulna_work_mul((uint64_t)candidates, (uint64_t)ulna_min_int(most, scores->dims[1]));
}

const ulna_op_def ulna_op_detection_postprocess_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(descriptor),
    .fields = fields,
    .min_inputs = 3,
    .min_outputs = OUTPUT_COUNT,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
