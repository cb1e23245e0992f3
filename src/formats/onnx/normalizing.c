// Softmax and the normalisations.
#include "formats/onnx/window.h"

#include <math.h>

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static const ulna_tensor *softmax_along(ulna_onnx_node *node, const ulna_tensor *x, int32_t axis) {
    if (node->variant != HARDMAX) {
        const ulna_softmax_desc desc = {axis, 1, node->variant == LOG_SOFTMAX};
        return ulna_add_softmax(node->network, NULL, x, &desc);
    }
    // An axis that may be empty gains a last element, which beats no other.
    const ulna_tensor *candidates = dim_of(x, axis) > 0
                                        ? x
                                        : ulna_add_pad(node->network, NULL, x, INTEGERS(node, 0, 1),
                                                       scalar(node, type_of(x), -INFINITY),
                                                       INTEGERS(node, axis), ULNA_PAD_CONSTANT);
    const ulna_arg_reduce_desc largest = {ULNA_REDUCE_MAX, axis};
    return ulna_add_one_hot(node->network, NULL,
                            ulna_add_arg_reduce(node->network, NULL, candidates, &largest),
                            length_of(node, x, axis), scalar(node, type_of(x), 1),
                            scalar(node, type_of(x), 0), &(ulna_one_hot_desc){axis});
}

// Before opset 13, all the axes from `axis` on are taken together.
static const ulna_tensor *map_softmax(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const int32_t axis = ulna_onnx_int(node, "axis", node->opset < 13 ? 1 : -1);
    if (node->opset >= 13 || axis == -1 ||
        (rank_of(x) >= 0 && need_axis(node, axis, rank_of(x)) == rank_of(x) - 1)) {
        return softmax_along(node, x, axis);
    }
    return reshape(node, softmax_along(node, as_matrix(node, x, axis), 1), shape_of(node, x));
}

// All from `axis` on, counted from the end.
static ulna_axes trailing_axes(ulna_onnx_node *node, const ulna_tensor *x, int32_t axis) {
    const int32_t rank = axis < 0 && rank_of(x) < 0 ? ULNA_MAX_RANK : need_rank(node, x);
    ulna_axes axes = {rank - need_axis(node, axis, rank)};
    for (int32_t i = 0; i < axes.count; i++) {
        axes.values[i] = i - axes.count;
    }
    return axes;
}

static void add_statistics(ulna_onnx_node *node, const ulna_tensor *x,
                           const ulna_normalize_desc *desc) {
    const ulna_tensor *axes = integer_list(node, desc->axes.values, (size_t)desc->axes.count);
    const ulna_tensor *mean = reduce(node, ULNA_REDUCE_MEAN, x, axes, true);
    if (desc->norm == ULNA_NORM_RMS) {
        mean = filled(node, type_of(x), 0, shape_of(node, mean));
    }
    const ulna_tensor *squares = binary(node, ULNA_SQUARED_DIFFERENCE, x, mean);
    const ulna_tensor *variance = reduce(node, ULNA_REDUCE_MEAN, squares, axes, true);
    node->outputs[1] = mean;
    node->outputs[2] =
        unary(node, ULNA_RSQRT, with_number(node, ULNA_ADD, variance, desc->epsilon));
}

// Ulna's statistics are never coarser than float32, whatever stash_type allows.
static const ulna_tensor *map_layer_norm(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *scale = node->inputs[1];
    const ulna_type stash = ulna_onnx_type(node, "stash_type", ULNA_FLOAT32);
    const ulna_normalize_desc desc = {(ulna_norm)node->variant,
                                      trailing_axes(node, x, ulna_onnx_int(node, "axis", -1)),
                                      ulna_onnx_float(node, "epsilon", 1e-5F)};
    if (ulna_onnx_wants(node, 1) || ulna_onnx_wants(node, 2)) {
        add_statistics(node, cast(node, x, stash), &desc);
    }
    if (desc.norm == ULNA_NORM_RMS) { // which has no output for the mean
        node->outputs[1] = node->outputs[2];
        node->outputs[2] = NULL;
    }
    const ulna_tensor *y =
        ulna_add_normalize(node->network, NULL, x, scale, node->inputs[2], &desc);
    return desc.norm == ULNA_NORM_RMS ? cast(node, y, scale->type) : y;
}

// The inputs are x, skip, scale, a shift unless it is an RMS norm, and a bias for the sum.
static const ulna_tensor *map_skip_norm(ulna_onnx_node *node) {
    const ulna_normalize_desc desc = {
        (ulna_norm)node->variant, {1, {-1}}, ulna_onnx_float(node, "epsilon", 1e-12F)};
    const bool is_rms = desc.norm == ULNA_NORM_RMS;
    const ulna_tensor *bias = node->inputs[is_rms ? 3 : 4];
    const ulna_tensor *x = bias ? binary(node, ULNA_ADD, node->inputs[0], bias) : node->inputs[0];
    node->outputs[3] = binary(node, ULNA_ADD, x, node->inputs[1]);
    if (ulna_onnx_wants(node, 1) || ulna_onnx_wants(node, 2)) {
        add_statistics(node, cast(node, node->outputs[3], ULNA_FLOAT32), &desc);
    }
    return ulna_add_normalize(node->network, NULL, node->outputs[3], node->inputs[2],
                              is_rms ? NULL : node->inputs[3], &desc);
}

// A layer over [batch, channels, ...] treats the rest alike, so an unknown rank is taken for 3.
static const ulna_tensor *as_channels(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    return rank_of(x) > 1 ? x : ulna_onnx_as_rank_3(node, x);
}

static const ulna_tensor *in_input_shape(ulna_onnx_node *node, const ulna_tensor *y) {
    const ulna_tensor *x = node->inputs[0];
    return rank_of(x) > 1 ? y : reshape(node, y, shape_of(node, x));
}

static const ulna_tensor *map_instance_norm(ulna_onnx_node *node) {
    const ulna_group_norm_desc desc = {ULNA_CHANNELS_FIRST, 0,
                                       ulna_onnx_float(node, "epsilon", 1e-5F)};
    return in_input_shape(node, ulna_add_group_norm(node->network, NULL, as_channels(node),
                                                    node->inputs[1], node->inputs[2], &desc));
}

// Before opset 21, the scale and bias have a value for each group.
static const ulna_tensor *for_each_channel(ulna_onnx_node *node, const ulna_tensor *values,
                                           int32_t groups) {
    if (node->opset >= 21) {
        return values;
    }
    const ulna_tensor *channels = length_of(node, node->inputs[0], 1);
    const ulna_tensor *group_size = with_number(node, ULNA_DIV, channels, groups);
    return gather(node, broadcast(node, as_list(node, values), INTEGERS(node, groups)),
                  binary(node, ULNA_DIV, count_to(node, channels), group_size), 0);
}

static const ulna_tensor *map_group_norm(ulna_onnx_node *node) {
    const ulna_group_norm_desc desc = {ULNA_CHANNELS_FIRST, ulna_onnx_int(node, "num_groups", 0),
                                       ulna_onnx_float(node, "epsilon", 1e-5F)};
    ulna_onnx_ignore(node, "stash_type");
    if (desc.groups < 1) {
        return REJECT(node, "num_groups must be given, and above 0");
    }
    return in_input_shape(
        node, ulna_add_group_norm(node->network, NULL, as_channels(node),
                                  for_each_channel(node, node->inputs[1], desc.groups),
                                  for_each_channel(node, node->inputs[2], desc.groups), &desc));
}

enum { X, SCALE, BIAS, MEAN, VARIANCE };

// Training takes the statistics from the batch, and moves the running ones towards them.
static void take_statistics(ulna_onnx_node *node, const ulna_tensor **inputs) {
    const float momentum = ulna_onnx_float(node, "momentum", 0.9F);
    const ulna_tensor *x = at_least_float32(node, inputs[X]);
    const ulna_tensor *axes = JOIN(node, INTEGERS(node, 0),
                                   ulna_add_range(node->network, NULL, integer(node, 2),
                                                  integer(node, rank_of(x)), integer(node, 1)));
    const ulna_tensor *mean = reduce(node, ULNA_REDUCE_MEAN, x, axes, true);
    const ulna_tensor *squares = binary(node, ULNA_SQUARED_DIFFERENCE, x, mean);
    const ulna_tensor *found[] = {as_list(node, mean),
                                  reduce(node, ULNA_REDUCE_MEAN, squares, axes, false)};
    for (size_t i = 0; i < 2; i++) {
        const ulna_tensor *running = inputs[MEAN + i];
        const ulna_tensor *kept =
            with_number(node, ULNA_MUL, cast(node, running, type_of(x)), momentum);
        const ulna_tensor *added = with_number(node, ULNA_MUL, found[i], 1 - momentum);
        node->outputs[1 + i] = cast(node, binary(node, ULNA_ADD, kept, added), type_of(running));
        inputs[MEAN + i] = found[i];
    }
    if (node->opset < 14) { // the last is what ONNX Runtime saves as the variance
        const ulna_tensor *spread =
            with_number(node, ULNA_ADD, found[1], ulna_onnx_float(node, "epsilon", 1e-5F));
        node->outputs[3] = cast(node, found[0], type_of(inputs[X]));
        node->outputs[4] = cast(node, unary(node, ULNA_RSQRT, spread), type_of(inputs[X]));
    }
}

// With spatial=0, each element of a sample is a channel.
static const ulna_tensor *map_batch_norm(ulna_onnx_node *node) {
    const ulna_tensor *const *given = node->inputs;
    const bool is_per_element = !ulna_onnx_int(node, "spatial", 1) && rank_of(given[SCALE]) != 1;
    const ulna_tensor *inputs[] = {
        is_per_element ? as_matrix(node, given[X], 1) : as_channels(node), NULL, NULL, NULL, NULL};
    for (size_t i = SCALE; i <= VARIANCE; i++) {
        inputs[i] = is_per_element ? as_list(node, given[i]) : given[i];
    }
    ulna_onnx_ignore(node, "momentum");
    if (ulna_onnx_int(node, "training_mode", 0) || (node->opset < 14 && ulna_onnx_wants(node, 1))) {
        take_statistics(node, inputs);
    }
    const ulna_batch_norm_desc desc = {rank_of(inputs[X]) > 2 ? ULNA_CHANNELS_FIRST
                                                              : ULNA_CHANNELS_LAST,
                                       ulna_onnx_float(node, "epsilon", 1e-5F)};
    const ulna_tensor *y =
        ulna_add_batch_norm(node->network, NULL, inputs[X], inputs[MEAN], inputs[VARIANCE],
                            inputs[SCALE], inputs[BIAS], &desc);
    return is_per_element ? reshape(node, y, shape_of(node, given[X])) : in_input_shape(node, y);
}

static const ulna_tensor *map_lrn(ulna_onnx_node *node) {
    const int32_t size = ulna_onnx_int(node, "size", 0);
    if (size < 1) {
        return REJECT(node, "size must be given, and above 0");
    }
    const ulna_local_response_norm_desc desc = {{1, {1}},
                                                size,
                                                ulna_onnx_float(node, "bias", 1),
                                                ulna_onnx_float(node, "alpha", 1e-4F) / (float)size,
                                                ulna_onnx_float(node, "beta", 0.75F)};
    return ulna_add_local_response_norm(node->network, NULL, node->inputs[0], &desc);
}

static const ulna_tensor *map_lp_norm(ulna_onnx_node *node) {
    const int32_t p = ulna_onnx_int(node, "p", 2);
    if (p != 1 && p != 2) {
        return REJECT(node, "p is %d, not 1 or 2", p);
    }
    const ulna_normalize_desc desc = {p == 1 ? ULNA_NORM_L1 : ULNA_NORM_L2,
                                      {1, {ulna_onnx_int(node, "axis", -1)}}};
    return ulna_add_normalize(node->network, NULL, node->inputs[0], NULL, NULL, &desc);
}

// Unlike in a LayerNorm, epsilon is added after the root.
static const ulna_tensor *map_mean_variance_norm(ulna_onnx_node *node) {
    const ulna_tensor *x = at_least_float32(node, node->inputs[0]);
    const ulna_tensor *axes = ulna_onnx_constant(node, "axes");
    if (!axes) { // ONNX Runtime leaves out those that the input lacks
        const int32_t usual[] = {0, 2, 3};
        const int32_t rank = need_rank(node, x);
        axes = integer_list(node, usual, rank > 3 ? 3 : (rank > 2 ? 2 : 1));
    }
    axes = count_of(axes) ? axes : NULL;
    const ulna_tensor *centred =
        binary(node, ULNA_SUB, x, reduce(node, ULNA_REDUCE_MEAN, x, axes, true));
    const ulna_tensor *variance =
        reduce(node, ULNA_REDUCE_MEAN, unary(node, ULNA_SQUARE, centred), axes, true);
    const ulna_tensor *divisor = with_number(node, ULNA_ADD, unary(node, ULNA_SQRT, variance),
                                             ulna_onnx_float(node, "epsilon", 1e-9F));
    return cast(node, binary(node, ULNA_DIV, centred, divisor), node->inputs[0]->type);
}

const ulna_onnx_mapping ulna_onnx_normalizing[] = {
    {"BatchNormalization", map_batch_norm, 5, 5},
    {"GroupNormalization", map_group_norm, 3, 3},
    {"Hardmax", map_softmax, 1, 1, HARDMAX},
    {"InstanceNormalization", map_instance_norm, 3, 3},
    {"LRN", map_lrn, 1, 1},
    {"LayerNormalization", map_layer_norm, 2, 3, ULNA_NORM_MEAN_VARIANCE},
    {"LogSoftmax", map_softmax, 1, 1, LOG_SOFTMAX},
    {"LpNormalization", map_lp_norm, 1, 1},
    {"MeanVarianceNormalization", map_mean_variance_norm, 1, 1},
    {"RMSNormalization", map_layer_norm, 2, 2, ULNA_NORM_RMS},
    {"SimplifiedLayerNormalization", map_layer_norm, 2, 2, ULNA_NORM_RMS},
    {"Softmax", map_softmax, 1, 1, SOFTMAX},
    {"com.microsoft:SkipLayerNormalization", map_skip_norm, 3, 5, ULNA_NORM_MEAN_VARIANCE},
    {"com.microsoft:SkipSimplifiedLayerNormalization", map_skip_norm, 3, 4, ULNA_NORM_RMS},
    {0},
};
