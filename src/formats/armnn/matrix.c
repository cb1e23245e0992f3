// Arm NN's convolutions and matrix products.
#include "formats/armnn/mapping.h"
#include "graph/shapes.h"

#define LARGEST_ADJOINT 32 // its minors take the fourth power of that

enum { WEIGHTS = LAYER_CONSTANTS, BIASES };

// In older files the weights and the bias are attributes, and in newer ones inputs.
static const ulna_tensor *weights_of(ulna_armnn_op *op) {
    return op->inputs[1] ? op->inputs[1] : ulna_armnn_attribute(op, WEIGHTS, "weights");
}

// An int32 bias has a scale of its own, which is 1 if the file gives none.
static const ulna_tensor *bias_of(ulna_armnn_op *op, size_t enabled) {
    if (!bool_option(op, enabled)) {
        return op->inputs[2] ? REJECT(op, "it is given a bias, but biasEnabled is off") : NULL;
    }
    const ulna_tensor *bias =
        op->inputs[2] ? op->inputs[2] : ulna_armnn_attribute(op, BIASES, "biases");
    if (bias && bias->type == ULNA_INT32 && !ulna_is_quantized(bias)) {
        bias = relabel(op, bias, &(ulna_quantization){1});
    }
    return as_list(op, bias);
}

// ---- Convolutions

static void read_positive(ulna_armnn_op *op, const char *what, size_t field, int32_t fallback,
                          size_t rank, int32_t *values) {
    ulna_armnn_spatial(op, field, fallback, rank, values);
    for (size_t axis = 0; axis < rank; axis++) {
        need_positive(op, what, values[axis]);
    }
}

// The descriptor has pads, strides and dilations, then biasEnabled and the layout.
static ulna_conv_desc read_conv(ulna_armnn_op *op, size_t rank) {
    ulna_conv_desc desc = {ulna_armnn_layout(op, (4 * rank) + 1, rank == 3 ? NDHWC : NCHW),
                           ulna_armnn_padding(op, 0, rank)};
    read_positive(op, "stride", 2 * rank, 0, rank, desc.window.strides);
    read_positive(op, "dilation", 3 * rank, 1, rank, desc.window.dilations);
    return desc;
}

static void convolve(ulna_armnn_op *op, const ulna_tensor *weights, const ulna_conv_desc *desc,
                     size_t rank) {
    op->outputs[0] =
        ulna_add_conv(op->network, NULL, op->inputs[0], weights, bias_of(op, 4 * rank), desc);
}

static void map_conv(ulna_armnn_op *op) {
    const ulna_conv_desc desc = read_conv(op, 2);
    convolve(op, weights_of(op), &desc, 2);
}

// The weights are [depth, height, width, inputs, outputs] in either layout.
static void map_conv_3d(ulna_armnn_op *op) {
    const ulna_conv_desc desc = read_conv(op, 3);
    const ulna_tensor *order = desc.layout == ULNA_CHANNELS_LAST ? INTEGERS(op, 4, 0, 1, 2, 3)
                                                                 : INTEGERS(op, 4, 3, 0, 1, 2);
    convolve(op, transpose(op, op->inputs[1], order), &desc, 3);
}

// From [multiplier, channels, height, width] to [outputs, height, width, 1]. A list of scales is
// for the outputs, which no axis has until then.
static const ulna_tensor *old_depthwise_weights(ulna_armnn_op *op) {
    const ulna_flat_table constant = ulna_flat_child(op->table, WEIGHTS);
    if (!constant.start) {
        return REJECT(op, "it has no weights");
    }
    ulna_tensor_info info = ulna_armnn_info(op, ulna_flat_child(constant, 0));
    ulna_quantization quantization = info.quantization;
    quantization.axis = 0;
    info.quantization = (ulna_quantization){0};
    const ulna_tensor *weights = TRANSPOSE(op, ulna_armnn_data(op, constant, &info), 1, 0, 2, 3);
    weights = reshape(op, weights, INTEGERS(op, -1, dim_of(weights, 2), dim_of(weights, 3), 1));
    return relabel(op, weights, &quantization);
}

// Newer weights are [1, height, width, outputs] in either layout.
static void map_depthwise(ulna_armnn_op *op) {
    ulna_conv_desc desc = read_conv(op, 2);
    const bool is_last = desc.layout == ULNA_CHANNELS_LAST;
    const ulna_shape *shape = &op->inputs[0]->typical_shape;
    const int64_t channels = shape->rank == 4 ? shape->dims[is_last ? 3 : 1] : ULNA_UNKNOWN;
    if (channels < 1 || channels > INT32_MAX) {
        REFUSE(op, "its input is %s, but must have 4 dimensions and a known number of channels",
               ulna_shape_text(shape).text);
        return;
    }
    desc.groups = (int32_t)channels;
    const ulna_tensor *weights = op->has_old_depthwise && !op->inputs[1]
                                     ? old_depthwise_weights(op)
                                     : TRANSPOSE(op, weights_of(op), 3, 1, 2, 0);
    convolve(op, is_last ? weights : TRANSPOSE(op, weights, 0, 3, 1, 2), &desc, 2);
}

// The descriptor's own output shape is not saved, so the declared one stands in for it. It is given
// only where it says something, as it would hold for inputs of any size.
static void map_conv_transpose(ulna_armnn_op *op) {
    enum { PADS, STRIDES = 4, BIAS_ENABLED = 6, LAYOUT };
    ulna_conv_transpose_desc desc = {ulna_armnn_layout(op, LAYOUT, NCHW),
                                     ulna_armnn_padding(op, PADS, 2)};
    read_positive(op, "stride", STRIDES, 0, 2, desc.window.strides);
    const ulna_tensor *x = op->inputs[0];
    const ulna_tensor *weights = weights_of(op);
    const ulna_tensor *bias = bias_of(op, BIAS_ENABLED);
    const ulna_tensor *y =
        ulna_add_conv_transpose(op->network, NULL, x, weights, bias, NULL, &desc);
    const ulna_shape *declared = &op->declared->shape;
    if (y && declared->rank == 4 && ulna_shape_is_known(declared) &&
        !ulna_shapes_agree(&y->shape, declared)) {
        const int64_t *sizes = declared->dims + (desc.layout == ULNA_CHANNELS_LAST ? 1 : 2);
        ulna_node *unsized = ulna_node_of(y->producer);
        y = ulna_add_conv_transpose(op->network, NULL, x, weights, bias,
                                    ulna_add_integers(op->network, sizes, 2), &desc);
        ulna_graph_erase_unread(unsized);
    }
    op->outputs[0] = y;
}

// ---- Products

// Its last field, constantWeights, says no more than the weights do.
static void map_fully_connected(ulna_armnn_op *op) {
    enum { BIAS_ENABLED, TRANSPOSED };
    const ulna_matmul_desc desc = {.transpose_b = bool_option(op, TRANSPOSED)};
    const ulna_tensor *weights = weights_of(op);
    const ulna_tensor *x = op->inputs[0];
    if (rank_of(x) != 2) {
        x = reshape(op, x, JOIN(op, INTEGERS(op, -1), length_list(op, weights, desc.transpose_b)));
    }
    op->outputs[0] =
        ulna_add_matmul(op->network, NULL, x, weights, bias_of(op, BIAS_ENABLED), &desc);
}

// Exchanges an axis, counted from the end, with the next.
static const ulna_tensor *swap_axes(ulna_armnn_op *op, const ulna_tensor *x, int32_t axis) {
    int64_t order[ULNA_MAX_RANK + 1] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int32_t rank = need_rank(op, x);
    const int32_t first = need_axis(op, axis, rank);
    order[first] = first + 1;
    order[first + 1] = first;
    return transpose(op, x, ulna_add_integers(op->network, order, (size_t)rank));
}

// Arm NN's adjoint is the classical one, the transpose of this, where TFLite's merely transposes.
// It takes a matrix of one element for its own.
static const ulna_tensor *cofactors(ulna_armnn_op *op, const ulna_tensor *x) {
    const int64_t side = dim_of(x, -1);
    if (side < 1 || side > LARGEST_ADJOINT || dim_of(x, -2) != side) {
        return REFUSE(op, "an adjoint needs square matrices of a known size, up to %d",
                      LARGEST_ADJOINT);
    }
    if (side == 1) {
        return x;
    }
    const ulna_tensor *others = ulna_graph_new_constant(
        op->network, NULL, &(ulna_tensor_info){ULNA_INT32, {2, {side, side - 1}}});
    const ulna_tensor *signs = ulna_graph_new_constant(
        op->network, NULL, &(ulna_tensor_info){ULNA_FLOAT32, {2, {side, side}}});
    for (int64_t i = 0, kept = 0; others && signs && i < side * side; i++) {
        ulna_store_real(signs, (size_t)i, ((i / side) + (i % side)) % 2 ? -1 : 1);
        if (i / side != i % side) {
            ulna_store_integer(others, (size_t)kept++, i % side);
        }
    }
    const ulna_tensor *minors = gather(op, gather(op, x, others, -2), others, -1);
    minors = ulna_add_determinant(op->network, NULL, swap_axes(op, minors, -3));
    return binary(op, ULNA_MUL, minors, signs);
}

// With channels last, the matrices are on the two axes before the last.
static void map_batch_matmul(ulna_armnn_op *op) {
    enum { TRANSPOSES, ADJOINTS = 2, LAYOUTS = 4 };
    const ulna_layout layout = ulna_armnn_layout(op, LAYOUTS, NCHW);
    if (ulna_armnn_layout(op, LAYOUTS + 1, NCHW) != layout) {
        REFUSE(op, "its dataLayoutX and dataLayoutY have the matrices on different axes");
    }
    const bool has_adjoint = bool_option(op, ADJOINTS) || bool_option(op, ADJOINTS + 1);
    const ulna_tensor *operands[2];
    bool transposes[2];
    for (size_t i = 0; i < 2; i++) {
        const bool is_adjoint = bool_option(op, ADJOINTS + i);
        if (is_adjoint && bool_option(op, TRANSPOSES + i)) {
            REJECT(op, "it asks for both the transpose and the adjoint of an input");
        }
        const ulna_tensor *x = has_adjoint ? as_float32(op, op->inputs[i]) : op->inputs[i];
        x = layout == ULNA_CHANNELS_LAST ? swap_axes(op, swap_axes(op, x, -2), -3) : x;
        operands[i] = is_adjoint ? cofactors(op, x) : x;
        transposes[i] = is_adjoint || bool_option(op, TRANSPOSES + i);
    }
    const ulna_tensor *y = ulna_add_matmul(op->network, NULL, operands[0], operands[1], NULL,
                                           &(ulna_matmul_desc){transposes[0], transposes[1]});
    y = ulna_armnn_encode(op, y, op->declared);
    op->outputs[0] = layout == ULNA_CHANNELS_LAST ? swap_axes(op, swap_axes(op, y, -3), -2) : y;
}

const ulna_armnn_mapping ulna_armnn_matrix[] = {
    {6, "Convolution2d", map_conv, 4, 10, 1, 3, 1},
    {7, "DepthwiseConvolution2d", map_depthwise, 4, 10, 1, 3, 1},
    {66, "Convolution3d", map_conv_3d, 2, 14, 2, 3, 1},
    {44, "TransposeConvolution2d", map_conv_transpose, 4, 8, 1, 1, 1},
    {8, "FullyConnected", map_fully_connected, 4, 3, 1, 3, 1},
    {69, "BatchMatMul", map_batch_matmul, 2, 6, 2, 2, 1},
    {0},
};
