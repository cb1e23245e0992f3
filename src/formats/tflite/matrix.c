// TFLite's convolutions and matrix products.
#include "formats/tflite/mapping.h"

// An empty bias counts as none, and only the number of its elements matters.
static const ulna_tensor *bias_at(ulna_tflite_op *op, size_t index, const ulna_tensor *x) {
    const ulna_tensor *bias = ulna_tflite_bias(op, op->inputs[index], x);
    return bias && count_of(bias) ? as_list(op, bias) : NULL;
}

static int32_t dilation(ulna_tflite_op *op, size_t field) {
    return need_positive(op, "dilation", ulna_flat_int(op->options, field, 1));
}

// The number of groups follows from the channels, so those must be known at least as a hint.
static int64_t channels_of(ulna_tflite_op *op, const ulna_tensor *x) {
    const ulna_shape *shape = &x->typical_shape;
    if (shape->rank >= 0 && shape->rank != 4) {
        REJECT(op, "'%s' is %s, but must have 4 dimensions", x->name, ulna_shape_text(shape).text);
    } else if (shape->rank < 0 || shape->dims[3] < 1 || shape->dims[3] > INT32_MAX) {
        REFUSE(op, "the number of channels of '%s' must be known", x->name);
    }
    return ulna_graph_ok(op->network) ? shape->dims[3] : 1;
}

// Whether the file has it in dynamic-range form: floats times integer weights.
static bool is_hybrid(const ulna_tflite_op *op) {
    return ulna_type_is_float(op->inputs[0]->type) && ulna_is_quantized(op->inputs[1]);
}

// `activation` is that option's field; the dilations follow it.
static void convolve(ulna_tflite_op *op, const ulna_tensor *weights, ulna_conv_desc desc,
                     size_t activation) {
    desc.window = ulna_tflite_window(op);
    desc.window.dilations[1] = dilation(op, activation + 1);
    desc.window.dilations[0] = dilation(op, activation + 2);
    const ulna_tensor *bias = bias_at(op, 2, op->inputs[0]);
    ulna_tflite_activate(op, ulna_add_conv(op->network, NULL, op->inputs[0], weights, bias, &desc),
                         activation);
}

static void map_conv(ulna_tflite_op *op) {
    enum { ACTIVATION = 3 };
    const int64_t groups = channels_of(op, op->inputs[0]) / channels_of(op, op->inputs[1]);
    const ulna_conv_desc desc = {.groups = (int32_t)groups, .quantize_rows = is_hybrid(op)};
    convolve(op, ulna_tflite_filter(op, 0), desc, ACTIVATION);
}

// The weights are [1, height, width, outputs]. Converters do not always fill in the multiplier.
// Rounding a float input would cost it more time than it saves.
static void map_depthwise(ulna_tflite_op *op) {
    enum { ACTIVATION = 4 };
    const ulna_tensor *weights = TRANSPOSE(op, ulna_tflite_filter(op, 3), 3, 1, 2, 0);
    const ulna_conv_desc desc = {.groups = (int32_t)channels_of(op, op->inputs[0])};
    convolve(op, weights, desc, ACTIVATION);
}

// The output's shape comes first, then the weights, the input and the bias.
static const ulna_tensor *convolve_transposed(ulna_tflite_op *op, const ulna_tensor *weights,
                                              ulna_window window) {
    const ulna_tensor *size = sublist(op, op->inputs[0], 1, -1);
    return ulna_add_conv_transpose(op->network, NULL, op->inputs[2], weights,
                                   bias_at(op, 3, op->inputs[2]), size,
                                   &(ulna_conv_transpose_desc){.window = window});
}

static void map_conv_transpose(ulna_tflite_op *op) {
    enum { ACTIVATION = 3 };
    const ulna_tensor *y =
        convolve_transposed(op, ulna_tflite_filter(op, 0), ulna_tflite_window(op));
    ulna_tflite_activate(op, y, ACTIVATION);
}

enum { VOLUME_ACTIVATION = 4 };

// The options list each triple as depth, width, height.
static ulna_window volume_window(ulna_tflite_op *op) {
    static const size_t order[] = {0, 2, 1};
    enum { STRIDES = 1, DILATIONS = 5 };
    ulna_window window = {.padding = ulna_tflite_window(op).padding};
    for (size_t axis = 0; axis < ULNA_COUNT_OF(order); axis++) {
        const int32_t stride = ulna_flat_int(op->options, STRIDES + order[axis], 0);
        window.strides[axis] = need_positive(op, "stride", stride);
        window.dilations[axis] = dilation(op, DILATIONS + order[axis]);
    }
    return window;
}

// The weights are [depth, height, width, inputs, outputs].
static void map_conv_3d(ulna_tflite_op *op) {
    const ulna_conv_desc desc = {.window = volume_window(op)};
    const ulna_tensor *weights = TRANSPOSE(op, op->inputs[1], 4, 0, 1, 2, 3);
    const ulna_tensor *bias = bias_at(op, 2, op->inputs[0]);
    ulna_tflite_activate(op, ulna_add_conv(op->network, NULL, op->inputs[0], weights, bias, &desc),
                         VOLUME_ACTIVATION);
}

// The weights are [depth, height, width, outputs, inputs].
static void map_conv_3d_transpose(ulna_tflite_op *op) {
    const ulna_tensor *weights = TRANSPOSE(op, op->inputs[1], 3, 0, 1, 2, 4);
    ulna_tflite_activate(op, convolve_transposed(op, weights, volume_window(op)),
                         VOLUME_ACTIVATION);
}

static void map_fully_connected(ulna_tflite_op *op) {
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEP_DIMS, QUANT_SPEC = 5 };
    if (ulna_flat_bytes(op->options, QUANT_SPEC).size) {
        REFUSE(op, "quant_spec, which changes what the weights mean, is not supported");
    }
    if (ulna_flat_byte(op->options, WEIGHTS_FORMAT, 0) != 0) {
        REFUSE(op, "shuffled weights are not supported");
    }
    const ulna_tensor *x = ulna_flat_byte(op->options, KEEP_DIMS, 0)
                               ? op->inputs[0]
                               : as_rows_of(op, op->inputs[0], op->inputs[1]);
    const ulna_tensor *weights =
        ulna_tflite_by_channel(op, ulna_tflite_hybrid_weights(op, op->inputs[1]), 0);
    const ulna_tensor *bias = bias_at(op, 2, op->inputs[0]);
    const int code = ulna_flat_byte(op->options, ACTIVATION, 0);
    const ulna_matmul_desc desc = {.transpose_b = true, .quantize_rows = is_hybrid(op)};
    ulna_tflite_activate_by(op, ulna_add_matmul(op->network, NULL, x, weights, bias, &desc),
                            is_hybrid(op) ? ulna_tflite_activation(op, code)
                                          : ulna_tflite_clamp(op, code));
}

static void map_batch_matmul(ulna_tflite_op *op) {
    enum { TRANSPOSE_A, TRANSPOSE_B };
    const ulna_matmul_desc desc = {ulna_flat_byte(op->options, TRANSPOSE_A, false),
                                   ulna_flat_byte(op->options, TRANSPOSE_B, false),
                                   .quantize_rows = is_hybrid(op)};
    if (op->declared[0].type == ULNA_INT32) { // the sums of the stored integers
        op->inputs[0] = relabel(op, op->inputs[0], NULL);
        op->inputs[1] = relabel(op, op->inputs[1], NULL);
    } else if (ulna_type_is_integer(op->declared[0].type) &&
               (!ulna_is_quantized(op->inputs[1]) || op->declared[0].quantization.scale == 0)) {
        REFUSE(op, "each of its tensors needs a scale");
    }
    op->outputs[0] = ulna_add_matmul(op->network, NULL, op->inputs[0], op->inputs[1], NULL, &desc);
}

const ulna_tflite_mapping ulna_tflite_matrix[] = {
    {"CONV_2D", map_conv, 2, 1},
    {"DEPTHWISE_CONV_2D", map_depthwise, 2, 1},
    {"FULLY_CONNECTED", map_fully_connected, 2, 1},
    {"BATCH_MATMUL", map_batch_matmul, 2, 1},
    {"TRANSPOSE_CONV", map_conv_transpose, 3, 1},
    {"CONV_3D", map_conv_3d, 2, 1},
    {"CONV_3D_TRANSPOSE", map_conv_3d_transpose, 3, 1},
    {0},
};
