// RoI align, and RoI pooling, which differs in how a bin is filled.
#include "semantics/roi_align.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/indexing/positions.h"

enum { X, BOXES, BATCHES };

typedef struct box {
    const float *image;
    int64_t channels;
    ulna_roi_side sides[2];
} box;

static ulna_status infer(const ulna_op_call *call) {
    const ulna_roi_align_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *boxes = call->inputs[BOXES];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    ULNA_TRY(ulna_need_rank(call, x, "the input", 4, 4));
    ULNA_TRY(ulna_need_real(call, boxes, "the boxes"));
    ULNA_TRY(ulna_need_shape(call, boxes, "the boxes", &(ulna_shape){2, {ULNA_UNKNOWN, 4}}));
    ULNA_TRY(ulna_need_plain_indices(call, call->inputs[BATCHES]));
    const int64_t count = ulna_dim(boxes, 0);
    ULNA_TRY(
        ulna_need_shape(call, call->inputs[BATCHES], "the batches", &(ulna_shape){1, {count}}));
    for (int32_t i = 0; i < 2; i++) {
        if (desc->output_size[i] < 1 || !(desc->scales[i] > 0)) {
            return ULNA_INVALID(call, "the output's size and the scales must be positive");
        }
        if (desc->samples[i] < 0 || desc->samples[i] > ULNA_ROI_MOST_SAMPLES) {
            return ULNA_INVALID(call, "a bin takes 0 to %d samples a side, not %d",
                                ULNA_ROI_MOST_SAMPLES, desc->samples[i]);
        }
    }
    call->outputs[0]->shape =
        (ulna_shape){4, {count, desc->output_size[0], desc->output_size[1], ulna_dim(x, 3)}};
    return ULNA_OK;
}

static void align_bin(const box *b, bool takes_max, int64_t row, int64_t column, float *y) {
    const int64_t count = b->sides[0].samples * b->sides[1].samples;
    const ulna_roi_range rows = ulna_roi_samples(&b->sides[0], row);
    const ulna_roi_range columns = ulna_roi_samples(&b->sides[1], column);
    for (int64_t i = 0; columns.count && i < rows.count * columns.count; i++) {
        const ulna_roi_neighbours down =
            ulna_roi_neighbours_of(&b->sides[0], row, rows.first + (i / columns.count));
        const ulna_roi_neighbours across =
            ulna_roi_neighbours_of(&b->sides[1], column, columns.first + (i % columns.count));
        for (int corner = 0; corner < 4; corner++) {
            const float *x = b->image + down.offsets[corner / 2] + across.offsets[corner % 2];
            const float weight = down.weights[corner / 2] * across.weights[corner % 2];
            for (int64_t c = 0; c < b->channels; c++) {
                const float term = weight * x[c];
                const float before = takes_max && i == 0 && corner == 0 ? term : y[c];
                y[c] = takes_max ? fmaxf(before, term) : before + term;
            }
        }
    }
    for (int64_t c = 0; !takes_max && count && c < b->channels; c++) {
        y[c] /= (float)count;
    }
}

static void pool_bin(const box *b, int64_t row, int64_t column, float *y) {
    const ulna_roi_side *down = &b->sides[0];
    const ulna_roi_side *across = &b->sides[1];
    const ulna_roi_range rows = ulna_roi_pooled(down, row);
    const ulna_roi_range columns = ulna_roi_pooled(across, column);
    for (int64_t i = rows.first; i < rows.first + rows.count; i++) {
        for (int64_t j = columns.first; j < columns.first + columns.count; j++) {
            const float *x = b->image + (i * down->stride) + (j * across->stride);
            for (int64_t c = 0; c < b->channels; c++) {
                y[c] = i == rows.first && j == columns.first ? x[c] : fmaxf(y[c], x[c]);
            }
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_roi_align_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const int64_t width = desc->output_size[1];
    float *y = call->outputs[0]->data;
    ulna_store_zeros(call->outputs[0]);
    const int64_t bins = ulna_dims_product(&x->shape, 1, 3) ? desc->output_size[0] * width : 0;
    for (int64_t n = 0; n < ulna_dim(call->outputs[0], 0); n++) {
        const float *corners = (const float *)call->inputs[BOXES]->data + (4 * n);
        int64_t batch = 0;
        ULNA_TRY(ulna_load_index(call, call->inputs[BATCHES], n, ulna_dim(x, 0), &batch));
        box b = {(const float *)x->data + (batch * ulna_dims_product(&x->shape, 1, 4)),
                 ulna_dim(x, 3)};
        ULNA_TRY(ulna_place_roi(desc, &x->shape, corners, b.sides, call->error));
        for (int64_t bin = 0; bin < bins; bin++, y += b.channels) {
            if (desc->function == ULNA_ROI_MAX_POOL) {
                pool_bin(&b, bin / width, bin % width, y);
            } else {
                align_bin(&b, desc->function == ULNA_ROI_MAX, bin / width, bin % width, y);
            }
        }
    }
    return ULNA_OK;
}

// Where the boxes decide the number of samples, each is taken to cover the image.
static uint64_t work(const ulna_op_call *call) {
    const ulna_roi_align_desc *desc = call->desc;
    uint64_t total = ulna_tensor_count(call->outputs[0]);
    for (int32_t axis = 0; axis < 2; axis++) {
        const int64_t bin = (ulna_dim(call->inputs[X], 1 + axis) / desc->output_size[axis]) + 1;
        const bool is_given = desc->samples[axis] && desc->function != ULNA_ROI_MAX_POOL;
        total = ulna_work_mul(total, (uint64_t)(is_given ? desc->samples[axis] : bin));
    }
    return total;
}

static const char *const functions[] = {"average", "max", "max_pool"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_roi_align_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_roi_align_desc, function, ENUM), ULNA_NAMES(functions)},
    {ULNA_FIELD(ulna_roi_align_desc, output_size, INT32)},
    {ULNA_FIELD(ulna_roi_align_desc, samples, INT32)},
    {ULNA_FIELD(ulna_roi_align_desc, scales, FLOAT)},
    {ULNA_FIELD(ulna_roi_align_desc, half_pixel, BOOL)},
    {0},
};

const ulna_op_def ulna_op_roi_align_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_roi_align_desc),
    .fields = fields,
    .min_inputs = 3,
    .layout_inputs = ULNA_BIT(X),
    .infer = infer,
    .run = run,
    .widen = ulna_widen_always,
    .work = work,
};
