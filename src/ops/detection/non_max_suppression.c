// Non-maximum suppression, hard or soft, for each image and class.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/nms_layer.h"

#include <math.h>

enum { INPUT_COUNT = ULNA_NMS_SIGMA + 1 };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_non_max_suppression_desc, centered, BOOL)},
    {ULNA_FIELD(ulna_non_max_suppression_desc, drop_at_threshold, BOOL)},
    {ULNA_FIELD(ulna_non_max_suppression_desc, padded, BOOL)},
    {0},
};

static ulna_status check_inputs(const ulna_op_call *call, bool padded) {
    static const char *const names[] = {"the boxes",         "the scores",          "the limit",
                                        "the IoU threshold", "the score threshold", "sigma"};
    for (size_t i = 0; i < INPUT_COUNT; i++) {
        const ulna_tensor *input = call->inputs[i];
        ULNA_TRY(i == ULNA_NMS_LIMIT ? ulna_need_indices(call, input, names[i])
                                     : ulna_need_real(call, input, names[i]));
        if (i >= ULNA_NMS_LIMIT && input && !ulna_dims_agree(ulna_shape_count(&input->shape), 1)) {
            return ULNA_INVALID(call, "%s must have one element, not shape %s", names[i],
                                ulna_shape_text(&input->shape).text);
        }
    }
    const ulna_tensor *boxes = call->inputs[ULNA_NMS_BOXES];
    const ulna_shape any = padded ? (ulna_shape){2, {ULNA_UNKNOWN, 4}}
                                  : (ulna_shape){3, {ULNA_UNKNOWN, ULNA_UNKNOWN, 4}};
    ULNA_TRY(ulna_need_shape(call, boxes, names[ULNA_NMS_BOXES], &any));
    const int64_t count = ulna_dim(boxes, -2);
    const ulna_shape scores = padded ? (ulna_shape){1, {count}}
                                     : (ulna_shape){3, {ulna_dim(boxes, 0), ULNA_UNKNOWN, count}};
    return ulna_need_shape(call, call->inputs[ULNA_NMS_SCORES], names[ULNA_NMS_SCORES], &scores);
}

// A limit below zero chooses nothing.
static int64_t limit_of(const ulna_op_call *call) {
    const ulna_tensor *limit = call->inputs[ULNA_NMS_LIMIT];
    return limit->data ? ulna_max_int(ulna_parameter_at(limit, 0), 0) : ULNA_UNKNOWN;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_non_max_suppression_desc *desc = call->desc;
    ULNA_TRY(check_inputs(call, desc->padded));
    const int64_t slots = desc->padded ? limit_of(call) : ULNA_UNKNOWN;
    ulna_set_type(call->outputs[0], desc->padded ? ULNA_INT32 : ULNA_INT64);
    ulna_set_type(call->outputs[1], ULNA_FLOAT32);
    ulna_set_type(call->outputs[2], ULNA_INT32);
    call->outputs[0]->shape = desc->padded ? (ulna_shape){1, {slots}} : (ulna_shape){2, {slots, 3}};
    call->outputs[1]->shape = (ulna_shape){1, {slots}};
    call->outputs[2]->shape = (ulna_shape){0};
    return ULNA_OK;
}

// The choices of all the lists; then for one list the queue, what is chosen, and the boxes.
static size_t scratch_size(const ulna_op_call *call) {
    const ulna_nms_sizes n = ulna_nms_sizes_of(call->layer);
    const size_t one = ulna_size_add(ulna_size_mul(n.boxes + n.limit, sizeof(ulna_candidate)),
                                     ulna_size_mul(n.boxes, sizeof(ulna_rectangle)));
    return ulna_size_add(ulna_nms_choices_size(&n), one);
}

static ulna_rectangle load_box(const ulna_op_call *call, size_t index) {
    float box[4];
    for (size_t i = 0; i < 4; i++) {
        box[i] = (float)ulna_load_real(call->inputs[ULNA_NMS_BOXES], (4 * index) + i);
    }
    return ulna_nms_rectangle(call->layer, box);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_nms_sizes n = ulna_nms_sizes_of(call->layer);
    const ulna_nms_choices all = ulna_nms_choices_in(call->scratch, &n);
    int64_t allowance = ulna_nms_allowance(call->max_work);
    ulna_nms_rule rule;
    ULNA_TRY(ulna_read_nms_rule(call->layer, ulna_load_real, &rule, call->error));
    rule.allowance = &allowance;
    for (size_t list = 0; list < n.lists; list++) {
        ulna_queue queue = {(ulna_candidate *)(all.items + (n.lists * n.limit)), 0};
        ulna_candidate *kept = queue.items + n.boxes;
        ulna_rectangle *boxes = (ulna_rectangle *)(kept + n.limit);
        for (size_t i = 0; list % n.classes == 0 && i < n.boxes; i++) {
            boxes[i] = load_box(call, (list / n.classes * n.boxes) + i);
        }
        for (size_t i = 0; i < n.boxes; i++) {
            const float score =
                (float)ulna_load_real(call->inputs[ULNA_NMS_SCORES], (list * n.boxes) + i);
            if (call->inputs[ULNA_NMS_SCORE_THRESHOLD] ? score > rule.score_threshold
                                                       : !isnan(score)) {
                ulna_queue_push(&queue, (ulna_candidate){score, i});
            }
        }
        ulna_keep_nms_choices(&all, &n, list, kept, ulna_nms(boxes, &queue, &rule, kept));
        ULNA_TRY(ulna_check_nms_allowance(allowance, call->max_work, call->error));
    }
    if (!((const ulna_non_max_suppression_desc *)call->desc)->padded) {
        ulna_shape shapes[2];
        ulna_nms_output_shapes(&all, &n, shapes);
        ULNA_TRY(call->size_output(call, 0, &shapes[0]));
        ULNA_TRY(call->size_output(call, 1, &shapes[1]));
    }
    ulna_write_nms_outputs(call->layer, &all);
    return ULNA_OK;
}

// At worst each candidate is compared with all that are chosen.
static uint64_t work(const ulna_op_call *call) {
    const ulna_tensor *scores = call->inputs[ULNA_NMS_SCORES];
    const int64_t chosen = ulna_min_int(limit_of(call), ulna_dim(scores, -1));
    return chosen < 0 ? 0 : ulna_work_mul(ulna_tensor_count(scores), (uint64_t)chosen);
}

const ulna_op_def ulna_op_non_max_suppression_def = {
    .flags = ULNA_PURE | ULNA_SIZED_BY_RUN | ULNA_COUNTS_WORK,
    .desc_size = sizeof(ulna_non_max_suppression_desc),
    .fields = fields,
    .min_inputs = ULNA_NMS_SCORE_THRESHOLD,
    .max_inputs = INPUT_COUNT,
    .min_outputs = 3,
    .parameter_inputs = ULNA_BIT(ULNA_NMS_LIMIT),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
