#include "semantics/nms_layer.h"

#include "semantics/axes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

ulna_nms_sizes ulna_nms_sizes_of(const ulna_layer *layer) {
    const ulna_tensor *scores = layer->inputs[ULNA_NMS_SCORES];
    const int64_t boxes = ulna_last_dim(scores);
    const int64_t limit = ulna_parameter_at(layer->inputs[ULNA_NMS_LIMIT], 0);
    return (ulna_nms_sizes){.boxes = (size_t)boxes,
                            .classes = scores->shape.rank == 3 ? (size_t)scores->shape.dims[1] : 1,
                            .lists = boxes ? ulna_tensor_count(scores) / (size_t)boxes : 0,
                            .limit = (size_t)ulna_clamp_int(limit, 0, boxes)};
}

ulna_status ulna_read_nms_rule(const ulna_layer *layer,
                               double (*real_at)(const ulna_tensor *, size_t), ulna_nms_rule *rule,
                               ulna_error *error) {
    const ulna_non_max_suppression_desc *desc = layer->desc;
    const ulna_tensor *least_score = layer->inputs[ULNA_NMS_SCORE_THRESHOLD];
    const ulna_tensor *sigma = layer->inputs[ULNA_NMS_SIGMA];
    const ulna_nms_sizes sizes = ulna_nms_sizes_of(layer);
    *rule = (ulna_nms_rule){
        .limit = sizes.limit,
        .iou_threshold = (float)real_at(layer->inputs[ULNA_NMS_IOU_THRESHOLD], 0),
        .drop_at_threshold = desc->drop_at_threshold,
        .sigma = sigma ? (float)real_at(sigma, 0) : 0,
        .score_threshold = least_score ? (float)real_at(least_score, 0) : -INFINITY};
    if (!(rule->sigma >= 0)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "sigma must be 0 or more, not %g",
                         (double)rule->sigma);
    }
    if (sizes.lists && sizes.boxes > INT32_MAX) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "it has more than 2^31 boxes");
    }
    return ULNA_OK;
}

ulna_rectangle ulna_nms_rectangle(const ulna_layer *layer, const float box[4]) {
    if (((const ulna_non_max_suppression_desc *)layer->desc)->centered) {
        return (ulna_rectangle){box[0] - (box[2] / 2), box[1] - (box[3] / 2), box[0] + (box[2] / 2),
                                box[1] + (box[3] / 2)};
    }
    if (box[0] <= box[2] && box[1] <= box[3]) {
        return (ulna_rectangle){box[0], box[1], box[2], box[3]};
    }
    return (ulna_rectangle){fminf(box[0], box[2]), fminf(box[1], box[3]), fmaxf(box[0], box[2]),
                            fmaxf(box[1], box[3])};
}

ulna_status ulna_check_nms_allowance(int64_t left, uint64_t max_work, ulna_error *error) {
    if (left < 0) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "it compares more boxes than the limit of %" PRIu64 " (max_layer_work)",
                         max_work);
    }
    return ULNA_OK;
}

size_t ulna_nms_choices_size(const ulna_nms_sizes *sizes) {
    return ulna_size_mul(
        sizes->lists,
        ulna_size_add(sizeof(size_t), ulna_size_mul(sizes->limit, sizeof(ulna_nms_choice))));
}

ulna_nms_choices ulna_nms_choices_in(void *memory, const ulna_nms_sizes *sizes) {
    size_t *counts = memory;
    return (ulna_nms_choices){counts,
                              sizes->lists ? (ulna_nms_choice *)(counts + sizes->lists) : NULL};
}

void ulna_keep_nms_choices(const ulna_nms_choices *all, const ulna_nms_sizes *sizes, size_t list,
                           const ulna_candidate *chosen, size_t count) {
    all->counts[list] = count;
    for (size_t i = 0; i < count; i++) {
        all->items[(list * sizes->limit) + i] =
            (ulna_nms_choice){(uint32_t)chosen[i].index, chosen[i].score};
    }
}

void ulna_nms_output_shapes(const ulna_nms_choices *all, const ulna_nms_sizes *sizes,
                            ulna_shape shapes[2]) {
    int64_t count = 0;
    for (size_t list = 0; list < sizes->lists; list++) {
        count += (int64_t)all->counts[list];
    }
    shapes[0] = (ulna_shape){2, {count, 3}};
    shapes[1] = (ulna_shape){1, {count}};
}

void ulna_write_nms_outputs(const ulna_layer *layer, const ulna_nms_choices *all) {
    const bool is_padded = ((const ulna_non_max_suppression_desc *)layer->desc)->padded;
    const ulna_nms_sizes sizes = ulna_nms_sizes_of(layer);
    const ulna_tensor *const *outputs = layer->outputs;
    for (size_t i = 0; is_padded && i < 2 && ulna_tensor_count(outputs[i]); i++) {
        memset(outputs[i]->data, 0, ulna_tensor_bytes(outputs[i]));
    }
    size_t count = 0;
    for (size_t list = 0; list < sizes.lists; list++) {
        for (size_t i = 0; i < all->counts[list]; i++, count++) {
            const ulna_nms_choice choice = all->items[(list * sizes.limit) + i];
            const int64_t place[] = {(int64_t)(list / sizes.classes),
                                     (int64_t)(list % sizes.classes), choice.box};
            if (is_padded) {
                ((int32_t *)outputs[0]->data)[count] = (int32_t)choice.box;
            } else {
                memcpy((int64_t *)outputs[0]->data + (3 * count), place, sizeof place);
            }
            ((float *)outputs[1]->data)[count] = choice.score;
        }
    }
    *(int32_t *)outputs[2]->data = (int32_t)count;
}
