// Pad: extends or crops each axis, with a constant or with the elements near its ends.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/moving.h>

enum { X, PADS, VALUE, AXES };

static ulna_status check_inputs(const ulna_op_call *call, ulna_integers *axes) {
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *pads = call->inputs[PADS];
    const ulna_tensor *value = call->inputs[VALUE];
    ULNA_TRY(ulna_need_single(call, value, "the value"));
    if (value && (value->type == ULNA_COMPLEX64) != (x->type == ULNA_COMPLEX64)) {
        ULNA_TRY(ulna_need_same_encoding(call, x, value, "the input and the value"));
    }
    ULNA_TRY(ulna_read_integers(call, call->inputs[AXES], "the axes", ULNA_MAX_RANK, axes));
    if (!call->inputs[AXES]) {
        *axes = ulna_first_axes(x->shape.rank);
    }
    ULNA_TRY(ulna_need_indices(call, pads, "the pads"));
    const ulna_shape pairs = {2, {axes->count, 2}};
    const ulna_shape flat = {1, {axes->count < 0 ? ULNA_UNKNOWN : 2 * axes->count}};
    return ulna_need_shape(call, pads, "the pads", pads->shape.rank == 1 ? &flat : &pairs);
}

static ulna_status infer_axis(const ulna_op_call *call, int32_t axis, int64_t *dim) {
    const ulna_pad_desc *desc = call->desc;
    const int64_t before = ulna_pad_amount(call->inputs, axis, 0);
    const int64_t after = ulna_pad_amount(call->inputs, axis, 1);
    const int64_t padded = ulna_int_add(*dim, ulna_int_add(before, after));
    const bool lacks_source = padded > 0 && desc->mode != ULNA_PAD_CONSTANT &&
                              ulna_padded_axis_of(call->inputs, axis).kept == 0;
    if (padded < 0 || lacks_source) {
        return ULNA_INVALID(call, "pads %lld and %lld leave nothing of axis %d of shape %s",
                            (long long)before, (long long)after, axis,
                            ulna_shape_text(&call->inputs[X]->shape).text);
    }
    *dim = padded;
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[X];
    ulna_shape *shape = &call->outputs[0]->shape;
    ulna_integers axes;
    ULNA_TRY(check_inputs(call, &axes));
    *shape = ulna_unknown_shape(x->shape.rank);
    if (x->shape.rank < 0 || !axes.known) {
        return ulna_keep_scales(call, ULNA_ALL_AXES);
    }
    uint32_t changed = 0;
    ULNA_TRY(ulna_resolve_axes(call, &axes, x->shape.rank, &changed));
    const bool known = ulna_has_values(call->inputs[PADS]);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (known && !ulna_pad_amount(call->inputs, axis, 0) &&
            !ulna_pad_amount(call->inputs, axis, 1)) {
            changed &= ~(1U << axis);
        }
        if (known || !(changed & (1U << axis))) {
            shape->dims[axis] = x->shape.dims[axis];
        }
        if (known && shape->dims[axis] >= 0) {
            ULNA_TRY(infer_axis(call, axis, &shape->dims[axis]));
        }
    }
    return ulna_keep_scales(call, changed);
}

static void fill(const ulna_tensor *y, const ulna_tensor *value) {
    const size_t count = ulna_tensor_count(y);
    if (!value) {
        ulna_store_zeros(y);
    } else if (value->type == y->type && !ulna_is_quantized(value)) {
        ulna_fill_run(y, 0, value, (int64_t)count);
    } else {
        const size_t distinct = y->quantization.count ? count : 1;
        for (size_t i = 0; i < distinct; i++) {
            ulna_store_real(y, i, ulna_load_real(value, 0));
        }
        ulna_fill_run(y, (int64_t)distinct, y, (int64_t)(count - distinct));
    }
}

// Extends the written `region` of the output over the whole of one axis, by copying slices of it.
static void extend(ulna_pad_mode mode, ulna_strided_copy *region, int32_t axis,
                   ulna_padded_axis written) {
    const int64_t length = region->to.tensor->shape.dims[axis];
    const int64_t stride = region->to.strides[axis];
    region->to.start -= written.before * stride;
    region->lengths[axis] = 1;
    for (int64_t i = 0; written.kept > 0 && i < length; i++) {
        const int64_t source = ulna_pad_source(mode, i - written.before, written.kept);
        if (source != i - written.before) {
            ulna_strided_copy slice = *region;
            slice.from = slice.to;
            slice.from.start += (written.before + source) * stride;
            slice.to.start += i * stride;
            ulna_copy_strided(&slice);
        }
    }
    region->lengths[axis] = length;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_pad_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *y = call->outputs[0];
    if (desc->mode == ULNA_PAD_CONSTANT) {
        fill(y, call->inputs[VALUE]);
    }
    ulna_strided_copy region = ulna_copy_of(&x->shape, y, x);
    for (int32_t axis = 0; axis < region.rank; axis++) {
        const ulna_padded_axis along = ulna_padded_axis_of(call->inputs, axis);
        region.lengths[axis] = along.kept;
        region.from.start += along.first * region.from.strides[axis];
        region.to.start += along.before * region.to.strides[axis];
    }
    ulna_copy_strided(&region);
    for (int32_t axis = region.rank - 1; desc->mode != ULNA_PAD_CONSTANT && axis >= 0; axis--) {
        extend(desc->mode, &region, axis, ulna_padded_axis_of(call->inputs, axis));
    }
    return ULNA_OK;
}

static const char *const modes[] = {"constant", "reflect", "symmetric", "edge", "wrap"};

static const ulna_field fields[] = {{ULNA_FIELD(ulna_pad_desc, mode, ENUM), ULNA_NAMES(modes)},
                                    {0}};

const ulna_op_def ulna_op_pad_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_pad_desc),
    .fields = fields,
    .min_inputs = 2,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(PADS) | ULNA_BIT(AXES),
    .axes_input = AXES,
    .infer = infer,
    .run = run,
};
