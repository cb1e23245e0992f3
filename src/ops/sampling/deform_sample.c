// The taps of a deformable convolution, laid out for its matrix product.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "semantics/deform.h"

enum { X, OFFSETS, MASK };

// Refines all but the last axis of `shape` by a tensor that has `depth` values for each pixel.
static ulna_status match_pixels(const ulna_op_call *call, const ulna_tensor *tensor,
                                const char *what, int64_t depth, ulna_shape *shape) {
    shape->dims[3] = depth;
    ULNA_TRY(ulna_need_real(call, tensor, what));
    ULNA_TRY(ulna_need_shape(call, tensor, what, shape));
    if (tensor) {
        ulna_shape_refine(shape, &tensor->shape);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_deform_sample_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    ULNA_TRY(ulna_need_rank(call, x, "the input", 4, 4));
    const int64_t channels = ulna_dim(x, 3);
    if (desc->taps[0] < 1 || desc->taps[1] < 1) {
        return ULNA_INVALID(call, "a window cannot be %d by %d", desc->taps[0], desc->taps[1]);
    }
    if (desc->offset_groups < 1 || (channels > 0 && channels % desc->offset_groups)) {
        return ULNA_INVALID(call, "%lld channels do not make %d groups of offsets",
                            (long long)channels, desc->offset_groups);
    }
    const ulna_sliding sliding = {.window = &desc->window,
                                  .rank = 2,
                                  .input = {ulna_dim(x, 1), ulna_dim(x, 2)},
                                  .taps = {desc->taps[0], desc->taps[1]}};
    ulna_shape shape = {4, {ulna_dim(x, 0)}};
    ULNA_TRY(ulna_sliding_output(call, &sliding, &shape.dims[1]));
    const int64_t taps = (int64_t)desc->taps[0] * desc->taps[1];
    const int64_t points = ulna_int_mul(taps, desc->offset_groups);
    ULNA_TRY(
        match_pixels(call, call->inputs[OFFSETS], "the offsets", ulna_int_mul(points, 2), &shape));
    ULNA_TRY(match_pixels(call, call->inputs[MASK], "the mask", points, &shape));
    shape.dims[3] = channels < 0 ? ULNA_UNKNOWN : ulna_int_mul(taps, channels);
    call->outputs[0]->shape = shape;
    ulna_drop_axis_scales(call);
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *y = call->outputs[0];
    ulna_sample_deformed(call->desc, call->inputs, y, 0,
                         (size_t)ulna_dims_product(&y->shape, 0, 3));
    return ULNA_OK;
}

static const ulna_field fields[] = {
    ULNA_WINDOW_FIELDS(ulna_deform_sample_desc),
    {ULNA_FIELD(ulna_deform_sample_desc, taps, INT32)},
    {ULNA_FIELD(ulna_deform_sample_desc, offset_groups, INT32), .zero_means = 1},
    {0},
};

const ulna_op_def ulna_op_deform_sample_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .since_minor = 1,
    .desc_size = sizeof(ulna_deform_sample_desc),
    .fields = fields,
    .min_inputs = 2,
    .max_inputs = 3,
    .infer = infer,
    .run = run,
    .widen = ulna_widen_always,
};
