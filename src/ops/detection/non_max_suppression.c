// Non-maximum suppression, hard or soft, for each image and class.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/nms.h"

#include <inttypes.h>
#include <math.h>
#include <ulna/ops/detection.h>

enum { BOXES, SCORES, LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD, SIGMA, INPUT_COUNT };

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
        ULNA_TRY(i == LIMIT ? ulna_need_indices(call, input, names[i])
                            : ulna_need_real(call, input, names[i]));
        if (i >= LIMIT && input && !ulna_dims_agree(ulna_shape_count(&input->shape), 1)) {
            return ULNA_INVALID(call, "%s must have one element, not shape %s", names[i],
                                ulna_shape_text(&input->shape).text);
        }
    }
    const ulna_tensor *boxes = call->inputs[BOXES];
    const ulna_shape any = padded ? (ulna_shape){2, {ULNA_UNKNOWN, 4}}
                                  : (ulna_shape){3, {ULNA_UNKNOWN, ULNA_UNKNOWN, 4}};
    ULNA_TRY(ulna_need_shape(call, boxes, names[BOXES], &any));
    const int64_t count = ulna_dim(boxes, -2);
    const ulna_shape scores = padded ? (ulna_shape){1, {count}}
                                     : (ulna_shape){3, {ulna_dim(boxes, 0), ULNA_UNKNOWN, count}};
    return ulna_need_shape(call, call->inputs[SCORES], names[SCORES], &scores);
}

// A limit below zero chooses nothing.
static int64_t limit_of(const ulna_op_call *call) {
    const ulna_tensor *limit = call->inputs[LIMIT];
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

// There is a list of scores for each image and class.
typedef struct sizes {
    size_t boxes, classes, lists, limit;
} sizes;

static sizes sizes_of(const ulna_op_call *call) {
    const ulna_tensor *scores = call->inputs[SCORES];
    const int64_t boxes = ulna_dim(scores, -1);
    return (sizes){.boxes = (size_t)boxes,
                   .classes = scores->shape.rank == 3 ? (size_t)scores->shape.dims[1] : 1,
                   .lists = boxes ? ulna_tensor_count(scores) / (size_t)boxes : 0,
                   .limit = (size_t)ulna_min_int(limit_of(call), boxes)};
}

typedef struct choice {
    uint32_t box;
    float score;
} choice;

// For one list: the queue, what is chosen, and the boxes. For all: where each one's choices end,
// and those.
static size_t scratch_size(const ulna_op_call *call) {
    const sizes n = sizes_of(call);
    const size_t one = ulna_size_add(ulna_size_mul(n.boxes + n.limit, sizeof(ulna_candidate)),
                                     ulna_size_mul(n.boxes, sizeof(ulna_rectangle)));
    return ulna_size_add(
        one, ulna_size_mul(n.lists,
                           ulna_size_add(sizeof(size_t), ulna_size_mul(n.limit, sizeof(choice)))));
}

static ulna_rectangle load_box(const ulna_tensor *boxes, size_t index, bool centered) {
    float v[4];
    for (size_t i = 0; i < 4; i++) {
        v[i] = (float)ulna_load_real(boxes, (4 * index) + i);
    }
    if (centered) {
        return (ulna_rectangle){v[0] - (v[2] / 2), v[1] - (v[3] / 2), v[0] + (v[2] / 2),
                                v[1] + (v[3] / 2)};
    }
    return (ulna_rectangle){fminf(v[0], v[2]), fminf(v[1], v[3]), fmaxf(v[0], v[2]),
                            fmaxf(v[1], v[3])};
}

static float scalar_or(const ulna_op_call *call, size_t input, float otherwise) {
    return call->inputs[input] ? (float)ulna_load_real(call->inputs[input], 0) : otherwise;
}

static ulna_status write_outputs(const ulna_op_call *call, const choice *chosen, const size_t *ends,
                                 size_t count) {
    const ulna_non_max_suppression_desc *desc = call->desc;
    const sizes n = sizes_of(call);
    if (desc->padded) {
        ulna_store_zeros(call->outputs[0]);
        ulna_store_zeros(call->outputs[1]);
    } else {
        ULNA_TRY(call->size_output(call, 0, &(ulna_shape){2, {(int64_t)count, 3}}));
        ULNA_TRY(call->size_output(call, 1, &(ulna_shape){1, {(int64_t)count}}));
    }
    for (size_t i = 0, list = 0; i < count; i++) {
        while (i == ends[list]) {
            list++;
        }
        const size_t place[] = {list / n.classes, list % n.classes, chosen[i].box};
        const size_t width = desc->padded ? 1 : 3;
        for (size_t j = 0; j < width; j++) {
            ulna_store_integer(call->outputs[0], (i * width) + j, (int64_t)place[3 - width + j]);
        }
        ulna_store_real(call->outputs[1], i, chosen[i].score);
    }
    ulna_store_integer(call->outputs[2], 0, (int64_t)count);
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_non_max_suppression_desc *desc = call->desc;
    const sizes n = sizes_of(call);
    int64_t allowance =
        call->max_work && call->max_work < INT64_MAX ? (int64_t)call->max_work : INT64_MAX;
    const ulna_nms_rule rule = {.limit = n.limit,
                                .allowance = &allowance,
                                .iou_threshold = scalar_or(call, IOU_THRESHOLD, 0),
                                .drop_at_threshold = desc->drop_at_threshold,
                                .sigma = scalar_or(call, SIGMA, 0),
                                .score_threshold = scalar_or(call, SCORE_THRESHOLD, -INFINITY)};
    if (!(rule.sigma >= 0)) {
        return ULNA_FAIL(call->error, ULNA_INVALID_DATA, "sigma must be 0 or more, not %g",
                         rule.sigma);
    }
    if (!n.lists) {
        return write_outputs(call, NULL, NULL, 0);
    }
    if (n.boxes > INT32_MAX) {
        return ULNA_FAIL(call->error, ULNA_LIMIT_EXCEEDED, "it has more than 2^31 boxes");
    }
    ulna_candidate *kept = (ulna_candidate *)call->scratch + n.boxes;
    ulna_rectangle *boxes = (ulna_rectangle *)(kept + n.limit);
    size_t *ends = (size_t *)(boxes + n.boxes);
    choice *chosen = (choice *)(ends + n.lists);
    size_t count = 0;
    for (size_t list = 0; list < n.lists; list++) {
        for (size_t i = 0; list % n.classes == 0 && i < n.boxes; i++) {
            const size_t index = (list / n.classes * n.boxes) + i;
            boxes[i] = load_box(call->inputs[BOXES], index, desc->centered);
        }
        ulna_queue queue = {call->scratch, 0};
        for (size_t i = 0; i < n.boxes; i++) {
            const float score = (float)ulna_load_real(call->inputs[SCORES], (list * n.boxes) + i);
            if (call->inputs[SCORE_THRESHOLD] ? score > rule.score_threshold : !isnan(score)) {
                ulna_queue_push(&queue, (ulna_candidate){score, i});
            }
        }
        const size_t kept_count = ulna_nms(boxes, &queue, &rule, kept);
        if (allowance < 0) {
            return ULNA_FAIL(call->error, ULNA_LIMIT_EXCEEDED,
                             "it compares more boxes than the limit of %" PRIu64
                             " (max_layer_work)",
                             call->max_work);
        }
        for (size_t i = 0; i < kept_count; i++) {
            chosen[count++] = (choice){(uint32_t)kept[i].index, kept[i].score};
        }
        ends[list] = count;
    }
    return write_outputs(call, chosen, ends, count);
}

// At worst each candidate is compared with all that are chosen.
static uint64_t work(const ulna_op_call *call) {
    const ulna_tensor *scores = call->inputs[SCORES];
    const int64_t chosen = ulna_min_int(limit_of(call), ulna_dim(scores, -1));
    return chosen < 0 ? 0 : ulna_work_mul(ulna_tensor_count(scores), (uint64_t)chosen);
}

const ulna_op_def ulna_op_non_max_suppression_def = {
    .flags = ULNA_PURE | ULNA_SIZED_BY_RUN | ULNA_COUNTS_WORK,
    .desc_size = sizeof(ulna_non_max_suppression_desc),
    .fields = fields,
    .min_inputs = SCORE_THRESHOLD,
    .max_inputs = INPUT_COUNT,
    .min_outputs = 3,
    .parameter_inputs = ULNA_BIT(LIMIT),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
