// Resize's record and shape rule. Its kernel is in resize_kernel.c.
#include "ops/parameters.h"
#include "ops/sampling/interpolation.h"
#include "ops/sampling/resize_kernel.h"
#include "ops/scales.h"

enum { X, SIZES, SCALES, REGION };

static ulna_status check_floats(const ulna_op_call *call, const ulna_tensor *list, const char *what,
                                int64_t count) {
    if (list && list->type != ULNA_FLOAT32) {
        return ULNA_INVALID(call, "%s must be float32, not %s", what, ulna_type_name(list->type));
    }
    return ulna_need_shape(call, list, what, &(ulna_shape){1, {count}});
}

static ulna_status check_inputs(const ulna_op_call *call, int32_t count, ulna_integers *sizes) {
    const ulna_resize_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    if (!inputs[SIZES] == !inputs[SCALES]) {
        return ULNA_INVALID(call, "it needs either sizes or scales");
    }
    const ulna_type type = inputs[X]->type;
    const bool computes = desc->interpolation != ULNA_SAMPLE_NEAREST;
    if ((type == ULNA_BOOL && computes) ||
        (type == ULNA_COMPLEX64 && (computes || desc->coordinates == ULNA_CROP))) {
        return ULNA_CANNOT(call, "it cannot interpolate %s", ulna_type_name(type));
    }
    if (desc->antialias && !computes) {
        return ULNA_INVALID(call, "antialiasing needs linear or cubic interpolation");
    }
    ULNA_TRY(ulna_read_integers(call, inputs[SIZES], "the sizes", ULNA_MAX_RANK, sizes));
    if (inputs[SIZES]) {
        ULNA_TRY(ulna_need_entries(call, "the sizes", sizes->count, count));
    }
    ULNA_TRY(check_floats(call, inputs[SCALES], "the scales", count));
    return check_floats(call, desc->coordinates == ULNA_CROP ? inputs[REGION] : NULL, "the region",
                        count < 0 ? ULNA_UNKNOWN : 2 * count);
}

// A scale of 1 keeps even a size that float32 cannot hold.
static ulna_status scale_dim(const ulna_op_call *call, float scale, float bias, int64_t *dim) {
    const float scaled = floorf(((float)*dim * scale) + bias);
    if (!(scale > 0 && scaled <= (float)ULNA_MAX_ELEMENTS)) {
        return ULNA_INVALID(call, "it cannot scale an axis by %g", (double)scale);
    }
    *dim = *dim < 0 || scale == 1 ? *dim : (int64_t)scaled;
    return ULNA_OK;
}

static ulna_status infer_dim(const ulna_op_call *call, const ulna_integers *axes,
                             const ulna_integers *sizes, int32_t i) {
    const ulna_resize_desc *desc = call->desc;
    const ulna_shape *input = &call->inputs[X]->shape;
    const ulna_tensor *scales = call->inputs[SCALES];
    const int32_t axis = (int32_t)axes->values[i];
    int64_t *dim = &call->outputs[0]->shape.dims[axis];
    if (scales && scales->data) {
        return scale_dim(call, ((const float *)scales->data)[i], 0, dim);
    }
    bool known = !scales && sizes->known;
    if (known && (sizes->values[i] < 0 || (sizes->values[i] > 0 && *dim == 0))) {
        return ULNA_INVALID(call, "axis %d of shape %s cannot become %lld", axis,
                            ulna_shape_text(input).text, (long long)sizes->values[i]);
    }
    for (int32_t j = 0; desc->aspect != ULNA_ASPECT_STRETCH && j < axes->count; j++) {
        known = known && input->dims[axes->values[j]] >= 0;
    }
    if (known && desc->aspect != ULNA_ASPECT_STRETCH) {
        return scale_dim(call, ulna_resize_axis_of(desc, call->inputs, input, axis).scale, 0.5F,
                         dim);
    }
    *dim = known ? sizes->values[i] : ULNA_UNKNOWN;
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_resize_desc *desc = call->desc;
    const ulna_shape *input = &call->inputs[X]->shape;
    ulna_integers axes = ulna_first_axes(desc->axes.count ? desc->axes.count : input->rank);
    for (int32_t i = 0; i < desc->axes.count; i++) {
        axes.values[i] = desc->axes.values[i];
    }
    ulna_integers sizes;
    ULNA_TRY(check_inputs(call, axes.count, &sizes));
    ULNA_TRY(ulna_keep_scales(call, ULNA_ALL_AXES));
    call->outputs[0]->shape = *input;
    if (input->rank < 0) {
        return ULNA_OK;
    }
    uint32_t listed = 0;
    ULNA_TRY(ulna_resolve_axes(call, &axes, input->rank, &listed));
    for (int32_t i = 0; i < axes.count; i++) {
        ULNA_TRY(infer_dim(call, &axes, &sizes, i));
    }
    return ULNA_OK;
}

static const char *const coordinates[] = {
    "asymmetric",           "half_pixel", "align_corners",   "pytorch_half_pixel",
    "half_pixel_symmetric", "shifted",    "shifted_corners", "crop"};
static const char *const roundings[] = {"floor", "ceil", "half_down", "half_up", "by_scale"};
static const char *const aspects[] = {"stretch", "not_larger", "not_smaller"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_resize_desc, axes, AXES)},
    {ULNA_FIELD(ulna_resize_desc, interpolation, ENUM), ULNA_NAMES(ulna_interpolation_names)},
    {ULNA_FIELD(ulna_resize_desc, coordinates, ENUM), ULNA_NAMES(coordinates)},
    {ULNA_FIELD(ulna_resize_desc, rounding, ENUM), ULNA_NAMES(roundings)},
    {ULNA_FIELD(ulna_resize_desc, aspect, ENUM), ULNA_NAMES(aspects)},
    {ULNA_FIELD(ulna_resize_desc, by_size_ratio, BOOL)},
    {ULNA_FIELD(ulna_resize_desc, antialias, BOOL)},
    {ULNA_FIELD(ulna_resize_desc, exclude_outside, BOOL)},
    {ULNA_FIELD(ulna_resize_desc, cubic_a, FLOAT)},
    {ULNA_FIELD(ulna_resize_desc, outside_value, FLOAT)},
    {0},
};

const ulna_op_def ulna_op_resize_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ,
    .desc_size = sizeof(ulna_resize_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(SIZES) | ULNA_BIT(SCALES) | ULNA_BIT(REGION),
    .axes_field = "axes",
    .infer = infer,
    .run = ulna_resize_run,
    .scratch_size = ulna_resize_scratch_size,
};
