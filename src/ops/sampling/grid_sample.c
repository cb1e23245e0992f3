// GridSample: interpolates an image at the positions that a grid lists.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "ops/sampling/interpolation.h"
#include "semantics/filters.h"

enum { X, GRID, MOST_TAPS = 4 };

// What one axis adds to a sample. Taps that fall on zero padding are left out.
typedef struct taps {
    int64_t count;
    int64_t offsets[MOST_TAPS];
    float weights[MOST_TAPS];
} taps;

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *grid = call->inputs[GRID];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    ULNA_TRY(ulna_need_real(call, grid, "the grid"));
    ULNA_TRY(ulna_need_rank(call, x, "the input", 3, ULNA_MAX_RANK));
    const int32_t rank = x->shape.rank;
    if (rank < 0) {
        return ULNA_OK;
    }
    ulna_shape shape = ulna_unknown_shape(rank);
    shape.dims[0] = x->shape.dims[0];
    shape.dims[rank - 1] = rank - 2;
    ULNA_TRY(ulna_need_shape(call, grid, "the grid", &shape));
    ulna_shape_refine(&shape, &grid->shape);
    shape.dims[rank - 1] = ulna_dim(x, -1);
    call->outputs[0]->shape = shape;
    if (ulna_dims_product(&x->shape, 1, rank - 1) == 0) {
        return ULNA_INVALID(call, "shape %s has nothing to sample",
                            ulna_shape_text(&x->shape).text);
    }
    return ULNA_OK;
}

static taps taps_at(const ulna_grid_sample_desc *desc, float coordinate, int64_t length,
                    int64_t stride) {
    const float position = desc->align_corners ? (coordinate + 1) / 2 * (float)(length - 1)
                                               : (((coordinate + 1) * (float)length) - 1) / 2;
    const float finite = fminf(fmaxf(position, -ULNA_GRID_FARTHEST), ULNA_GRID_FARTHEST);
    const bool is_nearest = desc->interpolation == ULNA_SAMPLE_NEAREST;
    const float base = is_nearest ? rintf(finite) : floorf(finite);
    const int reach = ulna_filter_reach(desc->interpolation);
    taps result = {0};
    for (int tap = 1 - reach; tap <= (is_nearest ? 0 : reach); tap++) {
        const int64_t index =
            ulna_pad_source(ulna_grid_pad_mode(desc), (int64_t)base + tap, length);
        if (index >= 0) {
            const float distance = is_nearest ? 0 : (float)tap - (finite - base);
            result.offsets[result.count] = index * stride;
            result.weights[result.count++] =
                ulna_filter_weight(desc->interpolation, ULNA_GRID_CUBIC_A, distance);
        }
    }
    return result;
}

// Sums over every choice of one tap from each axis.
static void sample(const taps *axes, int32_t axis_count, const float *image, int64_t channels,
                   float *y) {
    int64_t choices = 1;
    for (int32_t axis = 0; axis < axis_count; axis++) {
        choices *= axes[axis].count;
    }
    for (int64_t choice = 0; choice < choices; choice++) {
        const float *x = image;
        float weight = 1;
        for (int64_t axis = 0, rest = choice; axis < axis_count; axis++) {
            x += axes[axis].offsets[rest % axes[axis].count];
            weight *= axes[axis].weights[rest % axes[axis].count];
            rest /= axes[axis].count;
        }
        for (int64_t channel = 0; channel < channels; channel++) {
            y[channel] += weight * x[channel];
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_shape *shape = &call->inputs[X]->shape;
    const ulna_tensor *y = call->outputs[0];
    const float *grid = call->inputs[GRID]->data;
    const int32_t spatial = shape->rank - 2;
    const int64_t channels = ulna_dim(y, -1);
    const int64_t points = ulna_dims_product(&y->shape, 1, spatial + 1);
    ulna_store_zeros(y);
    for (int64_t point = 0; point < shape->dims[0] * points; point++) {
        taps axes[ULNA_MAX_RANK];
        for (int32_t i = 0; i < spatial; i++) {
            axes[i] = taps_at(call->desc, *grid++, shape->dims[spatial - i],
                              ulna_stride(shape, spatial - i));
        }
        const float *image =
            (const float *)call->inputs[X]->data + (point / points * ulna_stride(shape, 0));
        sample(axes, spatial, image, channels, (float *)y->data + (point * channels));
    }
    return ULNA_OK;
}

static uint64_t work(const ulna_op_call *call) {
    const int side = ulna_grid_taps(call->desc);
    uint64_t total = ulna_tensor_count(call->outputs[0]);
    for (int32_t axis = 2; axis < call->inputs[X]->shape.rank; axis++) {
        total = ulna_work_mul(total, (uint64_t)side);
    }
    return total;
}

static const char *const paddings[] = {"zeros", "border", "reflection"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_grid_sample_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_grid_sample_desc, interpolation, ENUM), ULNA_NAMES(ulna_interpolation_names)},
    {ULNA_FIELD(ulna_grid_sample_desc, padding, ENUM), ULNA_NAMES(paddings)},
    {ULNA_FIELD(ulna_grid_sample_desc, align_corners, BOOL)},
    {0},
};

const ulna_op_def ulna_op_grid_sample_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_grid_sample_desc),
    .fields = fields,
    .min_inputs = 2,
    .layout_inputs = ULNA_BIT(X),
    .infer = infer,
    .run = run,
    .widen = ulna_widen_always,
    .work = work,
};
