// RoI align, and RoI pooling, which differs in how a bin is filled.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/indexing/positions.h"

#include <ulna/ops/sampling.h>

enum { X, BOXES, BATCHES };
enum { MOST_SAMPLES = 1024 }; // along one side of a bin

// A box along one axis of the image.
typedef struct side {
    float start, bin;
    int64_t samples, length, stride;
} side;

typedef struct box {
    const float *image;
    int64_t channels;
    side sides[2];
} box;

static ulna_status infer(const ulna_op_call *call) {
    const ulna_roi_align_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *boxes = call->inputs[BOXES];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    ULNA_TRY(ulna_need_rank(call, x, "the input", 4, 4));
    ULNA_TRY(ulna_need_real(call, boxes, "the boxes"));
    ULNA_TRY(ulna_need_shape(call, boxes, "the boxes", &(ulna_shape){2, {ULNA_UNKNOWN, 4}}));
    ULNA_TRY(ulna_need_integer_indexes(call, call->inputs[BATCHES]));
    const int64_t count = ulna_dim(boxes, 0);
    ULNA_TRY(
        ulna_need_shape(call, call->inputs[BATCHES], "the batches", &(ulna_shape){1, {count}}));
    for (int32_t i = 0; i < 2; i++) {
        if (desc->output_size[i] < 1 || !(desc->scales[i] > 0)) {
            return ULNA_INVALID(call, "the output's size and the scales must be positive");
        }
        if (desc->samples[i] < 0 || desc->samples[i] > MOST_SAMPLES) {
            return ULNA_INVALID(call, "a bin takes 0 to %d samples a side, not %d", MOST_SAMPLES,
                                desc->samples[i]);
        }
    }
    call->outputs[0]->shape =
        (ulna_shape){4, {count, desc->output_size[0], desc->output_size[1], ulna_dim(x, 3)}};
    return ULNA_OK;
}

static ulna_status place_side(const ulna_op_call *call, const float *corners, int32_t axis,
                              side *placed) {
    const ulna_roi_align_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[X]->shape;
    const bool pools = desc->function == ULNA_ROI_MAX_POOL;
    const float shift = desc->half_pixel ? 0.5F : 0;
    const float start = (corners[1 - axis] * desc->scales[axis]) - shift;
    const float end = (corners[3 - axis] * desc->scales[axis]) - shift;
    const float size = pools ? roundf(end) - roundf(start) + 1 : end - start;
    *placed = (side){
        .start = pools ? roundf(start) : start,
        .bin =
            (desc->half_pixel && !pools ? size : fmaxf(size, 1)) / (float)desc->output_size[axis],
        .samples = desc->samples[axis],
        .length = shape->dims[1 + axis],
        .stride = ulna_dims_product(shape, 2 + axis, 4),
    };
    const bool adapts = !pools && !placed->samples;
    if (!isfinite(size) || (adapts && placed->bin > MOST_SAMPLES)) {
        return ULNA_FAIL(call->error, ULNA_INVALID_DATA,
                         "a box from %g to %g is not finite, or needs over %d samples a bin",
                         (double)start, (double)end, MOST_SAMPLES);
    }
    placed->samples = adapts ? (int64_t)fmaxf(ceilf(placed->bin), 0) : placed->samples;
    return ULNA_OK;
}

// The two elements around a sample. One that is more than an element outside has no weight.
typedef struct neighbours {
    int64_t offsets[2];
    float weights[2];
} neighbours;

static neighbours neighbours_of(const side *s, int64_t bin, int64_t sample) {
    const float at =
        s->start + ((float)bin * s->bin) + (((float)sample + 0.5F) * s->bin / (float)s->samples);
    if (!(at >= -1 && at <= (float)s->length)) {
        return (neighbours){{0}, {0}};
    }
    const int64_t low = ulna_clamp_int((int64_t)at, 0, s->length - 1);
    const int64_t high = ulna_min_int(low + 1, s->length - 1);
    const float fraction = high > low ? fmaxf(at, 0) - (float)low : 0;
    return (neighbours){{low * s->stride, high * s->stride}, {1 - fraction, fraction}};
}

typedef struct sample_range {
    int64_t first, count;
} sample_range;

// The samples of a bin that meet the image, and a few beside them to stand for the rest. So a box
// that is far larger than the image costs no more than one that covers it.
static sample_range samples_near_image(const side *s, int64_t bin) {
    const float spacing = s->bin / (float)s->samples;
    const float start = s->start + ((float)bin * s->bin);
    if (!s->samples || spacing < 0.5F) {
        return (sample_range){0, s->samples};
    }
    const float first = fminf(fmaxf(((-1 - start) / spacing) - 2, 0), (float)s->samples - 1);
    const float end =
        fminf(fmaxf((((float)s->length - start) / spacing) + 3, first + 1), (float)s->samples);
    return (sample_range){(int64_t)first, (int64_t)end - (int64_t)first};
}

static void align_bin(const box *b, bool takes_max, int64_t row, int64_t column, float *y) {
    const int64_t count = b->sides[0].samples * b->sides[1].samples;
    const sample_range rows = samples_near_image(&b->sides[0], row);
    const sample_range columns = samples_near_image(&b->sides[1], column);
    for (int64_t i = 0; columns.count && i < rows.count * columns.count; i++) {
        const neighbours down = neighbours_of(&b->sides[0], row, rows.first + (i / columns.count));
        const neighbours across =
            neighbours_of(&b->sides[1], column, columns.first + (i % columns.count));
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

static int64_t edge(const side *s, float distance) {
    return ulna_min_int((int64_t)fminf(fmaxf(s->start + distance, 0), 0x1p60F), s->length);
}

static void pool_bin(const box *b, int64_t row, int64_t column, float *y) {
    const side *down = &b->sides[0];
    const side *across = &b->sides[1];
    const int64_t top = edge(down, floorf((float)row * down->bin));
    const int64_t bottom = edge(down, ceilf((float)(row + 1) * down->bin));
    const int64_t left = edge(across, floorf((float)column * across->bin));
    const int64_t right = edge(across, ceilf((float)(column + 1) * across->bin));
    for (int64_t i = top; i < bottom; i++) {
        for (int64_t j = left; j < right; j++) {
            const float *x = b->image + (i * down->stride) + (j * across->stride);
            for (int64_t c = 0; c < b->channels; c++) {
                y[c] = i == top && j == left ? x[c] : fmaxf(y[c], x[c]);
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
    if (!ulna_dims_product(&x->shape, 1, 3)) {
        return ULNA_OK;
    }
    for (int64_t n = 0; n < ulna_dim(call->outputs[0], 0); n++) {
        const float *corners = (const float *)call->inputs[BOXES]->data + (4 * n);
        int64_t batch = 0;
        ULNA_TRY(ulna_load_index(call, call->inputs[BATCHES], n, ulna_dim(x, 0), &batch));
        box b = {(const float *)x->data + (batch * ulna_dims_product(&x->shape, 1, 4)),
                 ulna_dim(x, 3)};
        ULNA_TRY(place_side(call, corners, 0, &b.sides[0]));
        ULNA_TRY(place_side(call, corners, 1, &b.sides[1]));
        for (int64_t bin = 0; bin < desc->output_size[0] * width; bin++, y += b.channels) {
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
    uint64_t steps = ulna_tensor_count(call->outputs[0]);
    for (int32_t axis = 0; axis < 2; axis++) {
        const int64_t bin = (ulna_dim(call->inputs[X], 1 + axis) / desc->output_size[axis]) + 1;
        const bool is_given = desc->samples[axis] && desc->function != ULNA_ROI_MAX_POOL;
        steps = ulna_work_mul(steps, (uint64_t)(is_given ? desc->samples[axis] : bin));
    }
    return steps;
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
