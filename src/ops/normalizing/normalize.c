// LayerNorm, RMSNorm, and L1 and L2 normalisation, over any set of axes.
#include "ops/normalizing/statistics.h"
#include "ops/parameters.h"

static const char *const names[] = {
    [ULNA_NORM_MEAN_VARIANCE] = "layer_norm",
    [ULNA_NORM_RMS] = "rms_norm",
    [ULNA_NORM_L2] = "l2_norm",
    [ULNA_NORM_L1] = "l1_norm",
};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_normalize_desc, norm, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_normalize_desc, axes, AXES)},
    {ULNA_FIELD(ulna_normalize_desc, epsilon, FLOAT)},
    {0},
};

static const char *kind(const void *desc) {
    return names[((const ulna_normalize_desc *)desc)->norm];
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_normalize_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[0]->shape;
    ULNA_TRY(ulna_normalization_infer(call, desc->epsilon));
    ULNA_TRY(ulna_need_broadcast_to(call, call->inputs[1], "the scale", shape));
    ULNA_TRY(ulna_need_broadcast_to(call, call->inputs[2], "the bias", shape));
    if (desc->axes.count == 0) {
        return ULNA_INVALID(call, "it needs at least one axis to normalise over");
    }
    uint32_t mask = 0;
    return shape->rank < 0 ? ULNA_OK
                           : ulna_resolve_axis_mask(call, &desc->axes, shape->rank, &mask);
}

static ulna_normalization normalization_of(const ulna_op_call *call) {
    const ulna_normalize_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    uint32_t mask = 0;
    ulna_resolve_axis_mask(call, &desc->axes, inputs[0]->shape.rank, &mask);
    return (ulna_normalization){.norm = desc->norm,
                                .epsilon = desc->epsilon,
                                .values = inputs[0]->shape,
                                .sets = ulna_shape_collapsed(&inputs[0]->shape, mask),
                                .scale = inputs[1] ? inputs[1]->shape : (ulna_shape){0},
                                .bias = inputs[2] ? inputs[2]->shape : (ulna_shape){0}};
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

const ulna_op_def ulna_op_normalize_def = {
    .flags =
        ULNA_PURE | ULNA_COMPUTES | ULNA_ALIGNS_INPUTS | ULNA_PREFERS_LAST_AXIS | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_normalize_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 3,
    .axes_field = "axes",
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .kind = kind,
};
