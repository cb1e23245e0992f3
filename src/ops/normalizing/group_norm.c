// Group and instance normalisation: Normalize, with the channels split into two axes.
#include "ops/normalizing/statistics.h"
#include "ops/rules.h"

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_group_norm_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_group_norm_desc, groups, INT32)},
    {ULNA_FIELD(ulna_group_norm_desc, epsilon, FLOAT)},
    {0},
};

static const char *kind(const void *desc) {
    return ((const ulna_group_norm_desc *)desc)->groups ? "group_norm" : "instance_norm";
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_group_norm_desc *desc = call->desc;
    ULNA_TRY(ulna_need_rank(call, call->inputs[0], "the input", 2, ULNA_MAX_RANK));
    const int64_t channels = ulna_dim(call->inputs[0], -1);
    if (desc->groups < 0 || (desc->groups && channels > 0 && channels % desc->groups)) {
        return ULNA_INVALID(call, "%lld channels do not divide into %d groups", (long long)channels,
                            desc->groups);
    }
    const ulna_shape each_channel = ULNA_SHAPE(channels);
    ULNA_TRY(ulna_need_broadcast_to(call, call->inputs[1], "the scale", &each_channel));
    ULNA_TRY(ulna_need_broadcast_to(call, call->inputs[2], "the bias", &each_channel));
    return ulna_normalization_infer(call, desc->epsilon);
}

static ulna_normalization normalization_of(const ulna_op_call *call) {
    const ulna_group_norm_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[0]->shape;
    const int64_t channels = shape->dims[shape->rank - 1];
    const int64_t groups = desc->groups ? desc->groups : channels;
    const int64_t members = desc->groups ? channels / groups : 1;
    const int64_t pixels = ulna_dims_product(shape, 1, shape->rank - 1);
    ulna_normalization how = {.norm = ULNA_NORM_MEAN_VARIANCE,
                              .epsilon = desc->epsilon,
                              .values = ULNA_SHAPE(shape->dims[0], pixels, groups, members),
                              .sets = ULNA_SHAPE(shape->dims[0], 1, groups, 1)};
    if (call->inputs[1] && ulna_tensor_count(call->inputs[1]) > 1) {
        how.scale = (ulna_shape)ULNA_SHAPE(groups, members);
    }
    if (call->inputs[2] && ulna_tensor_count(call->inputs[2]) > 1) {
        how.bias = (ulna_shape)ULNA_SHAPE(groups, members);
    }
    return how;
}

static size_t scratch_size(const ulna_op_call *call) {
    const ulna_normalization how = normalization_of(call);
    return ulna_normalization_scratch_size(&how);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_normalization how = normalization_of(call);
    ulna_normalization_run(call, &how);
    return ULNA_OK;
}

const ulna_op_def ulna_op_group_norm_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_group_norm_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 3,
    .layout_inputs = ULNA_BIT(0),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .kind = kind,
};
