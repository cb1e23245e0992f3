// Split: cuts one axis into parts, equal or of given sizes.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/moving.h>

static void split_evenly(const ulna_op_call *call, int32_t axis, int64_t length) {
    const int64_t count = (int64_t)call->output_count;
    const int64_t part = count ? (length + count - 1) / count : 0;
    for (int64_t i = 0; i < count; i++) {
        call->outputs[i]->shape.dims[axis] = ulna_clamp_int(length - (i * part), 0, part);
    }
}

static ulna_status split_by_sizes(const ulna_op_call *call, int32_t axis, int64_t length) {
    int64_t *open = NULL;
    int64_t total = 0;
    for (size_t i = 0; i < call->output_count; i++) {
        int64_t *dim = &call->outputs[i]->shape.dims[axis];
        *dim = ulna_parameter_at(call->inputs[1], i);
        if (*dim < -1 || (*dim == -1 && open)) {
            return ULNA_INVALID(call, "only one size may be negative, and only -1");
        }
        open = *dim == -1 ? dim : open;
        total = ulna_int_add(total, ulna_max_int(*dim, 0));
    }
    if (length >= 0 && (open ? total > length : total != length)) {
        return ULNA_INVALID(call, "the sizes add up to %lld, but axis %d has %lld",
                            (long long)total, axis, (long long)length);
    }
    if (open && length >= 0) {
        *open = length - total;
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_axis_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[0]->shape;
    const ulna_tensor *sizes = call->inputs[1];
    ULNA_TRY(ulna_need_indices(call, sizes, "the sizes"));
    if (sizes) {
        ULNA_TRY(ulna_need_entries(call, "the sizes", ulna_shape_count(&sizes->shape),
                                   (int64_t)call->output_count));
    }
    if (shape->rank < 0) {
        return ulna_keep_scales(call, ULNA_ALL_AXES);
    }
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, desc->axis, shape->rank, &axis));
    for (size_t i = 0; i < call->output_count; i++) {
        call->outputs[i]->shape = *shape;
        call->outputs[i]->shape.dims[axis] = ULNA_UNKNOWN;
    }
    if (sizes && sizes->data) {
        ULNA_TRY(split_by_sizes(call, axis, shape->dims[axis]));
    } else if (!sizes && shape->dims[axis] >= 0) {
        split_evenly(call, axis, shape->dims[axis]);
    }
    return ulna_keep_scales(call, 1U << axis);
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_axis_desc, axis, INT32)}, {0}};

const ulna_op_def ulna_op_split_def = {
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA | ULNA_KEEPS_OTHER_AXES,
    .desc_size = sizeof(ulna_axis_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 2,
    .min_outputs = 1,
    .max_outputs = ULNA_MANY,
    .parameter_inputs = ULNA_BIT(1),
    .axes_field = "axis",
    .infer = infer,
    .run = ulna_run_copies,
};
