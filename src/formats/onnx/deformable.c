// Deformable convolution: its taps are sampled side by side, and then multiplied by the weights.
#include "formats/onnx/mapping.h"
#include "formats/onnx/window.h"

static const ulna_tensor *channels_last(ulna_onnx_node *node, const ulna_tensor *x) {
    return x ? TRANSPOSE(node, x, 0, 2, 3, 1) : NULL;
}

// With one group it is a dense layer. With more, each pixel's taps become a row of a picture, which
// a kernel as wide as that row turns into one pixel.
static const ulna_tensor *weigh_taps(ulna_onnx_node *node, const ulna_tensor *sampled,
                                     int64_t taps) {
    const ulna_conv_desc desc = {.groups = ulna_onnx_int(node, "group", 1)};
    const ulna_tensor *weights = channels_last(node, node->inputs[1]);
    const ulna_tensor *bias = node->inputs[3];
    if (desc.groups < 1) {
        return REJECT(node, "it cannot have %d groups", desc.groups);
    }
    if (desc.groups == 1) {
        return ulna_add_fully_connected(node->network, NULL, sampled, as_matrix(node, weights, 1),
                                        bias);
    }
    const ulna_tensor *outputs = dims_of(node, weights, 0, 1);
    const ulna_tensor *row = INTEGERS(node, 1, taps);
    const ulna_tensor *group_size = dims_of(node, weights, 3, 4);
    const ulna_tensor *channels = with_number(node, ULNA_MUL, group_size, desc.groups);
    const ulna_tensor *rows =
        reshape(node, sampled, JOIN(node, extent_of(node, sampled, 0, 3), row, channels));
    weights = reshape(node, weights, JOIN(node, outputs, row, group_size));
    return reshape(node, ulna_add_conv(node->network, NULL, rows, weights, bias, &desc),
                   JOIN(node, dims_of(node, sampled, 0, 3), outputs));
}

static const ulna_tensor *map_deform_conv(ulna_onnx_node *node) {
    const ulna_tensor *weights = with_rank(node, node->inputs[1], 4);
    const ulna_onnx_window read = ulna_onnx_read_window(node, weights);
    if (read.rank != 2) {
        return REFUSE(node, "only two spatial axes are supported, not %zu", read.rank);
    }
    ulna_deform_sample_desc desc = {read.window};
    desc.offset_groups = ulna_onnx_int(node, "offset_group", 1);
    for (int32_t axis = 0; axis < 2; axis++) {
        const int64_t taps = read.taps[axis] ? read.taps[axis] : dim_of(weights, 2 + axis);
        if (taps < 0 || taps > INT32_MAX) {
            return REFUSE(node, "the size of its kernel is unknown: give kernel_shape");
        }
        desc.taps[axis] = (int32_t)taps;
    }
    const ulna_tensor *x = channels_last(node, node->inputs[0]);
    const ulna_tensor *offsets = channels_last(node, node->inputs[2]);
    const ulna_tensor *sampled = ulna_add_deform_sample(
        node->network, NULL, x, offsets, channels_last(node, node->inputs[4]), &desc);
    const ulna_tensor *y = weigh_taps(node, sampled, (int64_t)desc.taps[0] * desc.taps[1]);
    return TRANSPOSE(node, y, 0, 3, 1, 2);
}

const ulna_onnx_mapping ulna_onnx_deformable[] = {
    {"DeformConv", map_deform_conv, 3, 5},
    {0},
};
