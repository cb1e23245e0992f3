// ChannelShuffle: interleaves the groups of an axis.
#include "ops/copy.h"
#include "ops/scales.h"

#include <ulna/ops/blocks.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_channel_shuffle_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[0]->shape;
    call->outputs[0]->shape = *shape;
    if (shape->rank < 0) {
        return ulna_keep_scales(call, ULNA_ALL_AXES);
    }
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, desc->axis, shape->rank, &axis));
    if (desc->groups < 1 || (shape->dims[axis] >= 0 && shape->dims[axis] % desc->groups)) {
        return ULNA_INVALID(call, "axis %d of shape %s does not divide into %d groups", axis,
                            ulna_shape_text(shape).text, desc->groups);
    }
    return ulna_keep_scales(call, 1U << axis);
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_channel_shuffle_desc, axis, INT32)},
    {ULNA_FIELD(ulna_channel_shuffle_desc, groups, INT32), .zero_means = 1},
    {0},
};

const ulna_op_def ulna_op_channel_shuffle_def = {
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_channel_shuffle_desc),
    .fields = fields,
    .min_inputs = 1,
    .axes_field = "axis",
    .infer = infer,
    .run = ulna_run_copies,
};
