// Arm NN's layers that pool, reduce and normalise.
#include "formats/armnn/mapping.h"

#include <math.h>

#define ENDLESS_STRIDE (1 << 24)

// ---- Pooling

// With no strides there is one window, at the start. It is usually the whole image.
static void keep_first_window(ulna_armnn_op *op, ulna_pool_desc *desc, size_t rank) {
    const int32_t first_axis = desc->layout == ULNA_CHANNELS_LAST ? 1 : 2;
    bool is_whole = true;
    for (size_t i = 0; i < rank; i++) {
        const int64_t length = dim_of(op->inputs[0], first_axis + (int32_t)i);
        is_whole = is_whole && (desc->size[i] == 0 || desc->size[i] == length) &&
                   !desc->window.pads_before[i] && !desc->window.pads_after[i];
        desc->window.strides[i] = ENDLESS_STRIDE;
    }
    desc->ceil_mode = false;
    if (is_whole) {
        *desc = (ulna_pool_desc){desc->function, desc->layout, .global = true};
    }
}

// The descriptor has the function, then pads, sizes and strides, then three enumerations.
static void map_pool(ulna_armnn_op *op) {
    enum { ROUNDING, PADDING_METHOD, LAYOUT }; // counted from `rest`
    enum { IGNORE_VALUE, EXCLUDE };
    static const uint8_t functions[] = {ULNA_POOL_MAX, ULNA_POOL_AVERAGE, ULNA_POOL_RMS};
    const size_t rank = (size_t)op->variant;
    const size_t rest = 1 + (4 * rank);
    ulna_pool_desc desc = {CHOOSE(op, 0, "poolType", functions),
                           ulna_armnn_layout(op, rest + LAYOUT, rank == 3 ? NCDHW : NHWC),
                           .window = ulna_armnn_padding(op, 1, rank)};
    ulna_armnn_spatial(op, 1 + (2 * rank), 0, rank, desc.size);
    ulna_armnn_spatial(op, 1 + (3 * rank), 0, rank, desc.window.strides);
    desc.ceil_mode = ulna_armnn_choice(op, rest + ROUNDING, "outputShapeRounding", 2);
    const bool counts =
        ulna_armnn_choice(op, rest + PADDING_METHOD, "paddingMethod", 2) == IGNORE_VALUE;
    desc.count_padding = counts && desc.function != ULNA_POOL_MAX;
    const int32_t *strides = desc.window.strides;
    if (!strides[0] && !strides[1] && !strides[2]) {
        keep_first_window(op, &desc, rank);
    }
    for (size_t axis = 0; !desc.global && axis < rank; axis++) {
        need_positive(op, "stride", strides[axis]);
    }
    op->outputs[0] =
        ulna_add_pool(op->network, NULL, with_rank(op, op->inputs[0], rank + 2), &desc);
}

// ---- Reducing

// An empty list is all the axes.
static void reduce_by(ulna_armnn_op *op, ulna_reduction function, size_t axes, size_t keep_dims) {
    const ulna_tensor *list = ulna_armnn_list(op, axes);
    op->outputs[0] = reduce(op, function, op->inputs[0], count_of(list) ? list : NULL,
                            bool_option(op, keep_dims));
}

static void map_mean(ulna_armnn_op *op) {
    enum { AXES, KEEP_DIMS };
    reduce_by(op, ULNA_REDUCE_MEAN, AXES, KEEP_DIMS);
}

static void map_reduce(ulna_armnn_op *op) {
    enum { KEEP_DIMS, AXES, FUNCTION };
    static const uint8_t functions[] = {ULNA_REDUCE_SUM, ULNA_REDUCE_MAX, ULNA_REDUCE_MEAN,
                                        ULNA_REDUCE_MIN, ULNA_REDUCE_PRODUCT};
    reduce_by(op, CHOOSE(op, FUNCTION, "reduceOperation", functions), AXES, KEEP_DIMS);
}

static void map_arg_min_max(ulna_armnn_op *op) {
    enum { FUNCTION, AXIS };
    static const uint8_t functions[] = {ULNA_REDUCE_MIN, ULNA_REDUCE_MAX};
    const ulna_arg_reduce_desc desc = {CHOOSE(op, FUNCTION, "argMinMaxFunction", functions),
                                       int_option(op, AXIS), .index_type = op->declared->type};
    op->outputs[0] = ulna_add_arg_reduce(op->network, NULL, op->inputs[0], &desc);
}

// ---- Normalising

// Only LogSoftmax's beta is 1 by default. Arm NN's optimiser sets the scale of a uint8 Softmax.
static void map_softmax(ulna_armnn_op *op) {
    enum { BETA, AXIS };
    const bool is_log = op->variant;
    if (!is_log && op->declared->type == ULNA_UINT8) {
        op->declared->quantization = (ulna_quantization){1.0F / 256};
    }
    const ulna_softmax_desc desc = {ulna_flat_int(op->options, AXIS, -1),
                                    ulna_flat_float_or(op->options, BETA, is_log ? 1 : 0), is_log};
    op->outputs[0] = ulna_add_softmax(op->network, NULL, op->inputs[0], &desc);
}

static void map_batch_norm(ulna_armnn_op *op) {
    enum { EPSILON, LAYOUT };
    enum { MEAN, VARIANCE, BETA, GAMMA, PARTS };
    static const char names[PARTS][9] = {"mean", "variance", "beta", "gamma"};
    const ulna_tensor *parts[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        parts[i] = as_float32(op, ulna_armnn_attribute(op, LAYER_CONSTANTS + i, names[i]));
    }
    const ulna_batch_norm_desc desc = {ulna_armnn_layout(op, LAYOUT, NHWC),
                                       float_option(op, EPSILON)};
    op->outputs[0] =
        ulna_add_batch_norm(op->network, NULL, as_float32(op, op->inputs[0]), parts[MEAN],
                            parts[VARIANCE], parts[GAMMA], parts[BETA], &desc);
}

static void map_instance_norm(ulna_armnn_op *op) {
    enum { GAMMA, BETA, EPSILON, LAYOUT };
    const ulna_group_norm_desc desc = {ulna_armnn_layout(op, LAYOUT, NHWC),
                                       .epsilon = float_option(op, EPSILON)};
    const ulna_tensor *gamma = ulna_add_float(op->network, float_option(op, GAMMA));
    const ulna_tensor *beta = ulna_add_float(op->network, float_option(op, BETA));
    op->outputs[0] = ulna_add_group_norm(op->network, NULL, op->inputs[0], gamma, beta, &desc);
}

// Its eps bounds the square of the norm. A tensor of under four axes is the last of them, so with
// channels first it may have a single channel.
static void map_l2_norm(ulna_armnn_op *op) {
    enum { LAYOUT, EPSILON };
    const ulna_tensor *x = op->inputs[0];
    const bool is_last = ulna_armnn_layout(op, LAYOUT, NCHW) == ULNA_CHANNELS_LAST;
    const bool lacks_channels = !is_last && rank_of(x) >= 0 && rank_of(x) < 3;
    const ulna_normalize_desc desc = {ULNA_NORM_L2,
                                      {1, {is_last || lacks_channels ? -1 : -3}},
                                      sqrtf(ulna_flat_float_or(op->options, EPSILON, 1e-12F))};
    x = lacks_channels ? UNSQUEEZE(op, x, -1) : x;
    const ulna_tensor *y = ulna_add_normalize(op->network, NULL, x, NULL, NULL, &desc);
    op->outputs[0] = lacks_channels ? SQUEEZE(op, ulna_armnn_encode(op, y, op->declared), -1) : y;
}

// The window reaches half its size, rounded down, to either side.
static void map_local_response_norm(ulna_armnn_op *op) {
    enum { CHANNEL_TYPE, METHOD, SIZE, ALPHA, BETA, K, LAYOUT };
    static const ulna_axes axes[2][2] = {{{1, {3}}, {1, {1}}}, {{2, {1, 2}}, {2, {2, 3}}}};
    if (ulna_armnn_choice(op, METHOD, "normMethodType", 2)) {
        REFUSE(op, "normMethodType LocalContrast is not supported, nor is it in Arm NN");
    }
    const ulna_local_response_norm_desc desc = {
        CHOOSE(op, CHANNEL_TYPE, "normChannelType", axes)[ulna_armnn_layout(op, LAYOUT, NCHW)],
        int_option(op, SIZE) | 1, float_option(op, K), float_option(op, ALPHA),
        float_option(op, BETA)};
    op->outputs[0] = ulna_add_local_response_norm(op->network, NULL, op->inputs[0], &desc);
}

const ulna_armnn_mapping ulna_armnn_reducing[] = {
    {13, "Pooling2d", map_pool, 2, 12, 1, 1, 1, 2},
    {67, "Pooling3d", map_pool, 2, 16, 1, 1, 1, 3},
    {30, "Mean", map_mean, 2, 2, 1, 1, 1},
    {61, "Reduce", map_reduce, 2, 3, 1, 1, 1},
    {48, "ArgMinMax", map_arg_min_max, 2, 2, 1, 1, 1},
    {15, "Softmax", map_softmax, 2, 2, 1, 1, 1, false},
    {52, "LogSoftmax", map_softmax, 2, 2, 1, 1, 1, true},
    {4, "BatchNormalization", map_batch_norm, 6, 2, 1, 1, 1},
    {51, "InstanceNormalization", map_instance_norm, 2, 4, 1, 1, 1},
    {32, "L2Normalization", map_l2_norm, 2, 2, 1, 1, 1},
    {21, "Normalization", map_local_response_norm, 2, 7, 1, 1, 1},
    {0},
};
