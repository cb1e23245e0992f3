// MediaPipe's custom operators. Their options are the bytes of a C struct of int32 fields.
#include "formats/tflite/mapping.h"

#include <string.h>

enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT, FILTER_WIDTH, FILTER_HEIGHT, ACTIVATION };
enum { SAME = 1, VALID };

static int32_t option(const ulna_tflite_op *op, size_t index) {
    int32_t value = 0;
    if (index < op->custom_options.size / sizeof value) {
        memcpy(&value, (const char *)op->custom_options.data + (index * sizeof value),
               sizeof value);
    }
    return value;
}

static ulna_window window_of(ulna_tflite_op *op) {
    const int32_t padding = option(op, PADDING);
    if (padding != SAME && padding != VALID) {
        REFUSE(op, "its options are not in MediaPipe's form");
    }
    return (ulna_window){.padding = padding == SAME ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT,
                         .strides = {need_positive(op, "stride", option(op, STRIDE_HEIGHT)),
                                     need_positive(op, "stride", option(op, STRIDE_WIDTH))}};
}

// The output's size follows from the input's, unless the file stores another.
static void map_conv_transpose(ulna_tflite_op *op) {
    const ulna_conv_transpose_desc desc = {.window = window_of(op)};
    const ulna_shape *in = &op->inputs[0]->shape;
    const ulna_shape *out = &op->declared[0].shape;
    const ulna_tensor *size = NULL;
    if (desc.window.padding == ULNA_PADDING_SAME && in->rank == 4 && out->rank == 4) {
        for (int axis = 1; axis <= 2; axis++) {
            const int64_t stride = desc.window.strides[axis - 1];
            const int64_t stored = out->dims[axis];
            if (stored % stride > 0 && (stored / stride) + 1 == in->dims[axis]) {
                size = INTEGERS(op, out->dims[1], out->dims[2]);
            }
        }
    }
    op->outputs[0] = ulna_add_conv_transpose(op->network, NULL, op->inputs[0], op->inputs[1],
                                             op->inputs[2], size, &desc);
}

// ---- Pooling and unpooling. An index counts the taps of its own window, row by row.

// The windows must lie side by side.
static ulna_pool_desc read_pool(ulna_tflite_op *op) {
    const ulna_pool_desc desc = {.function = ULNA_POOL_MAX,
                                 .size = {option(op, FILTER_HEIGHT), option(op, FILTER_WIDTH)},
                                 .window = window_of(op)};
    if (desc.size[0] != desc.window.strides[0] || desc.size[1] != desc.window.strides[1]) {
        REFUSE(op, "its strides must equal its window's size");
    }
    return desc;
}

// From a position on a spatial axis of the input to one within its window.
static const ulna_tensor *tap_of(ulna_tflite_op *op, const ulna_tensor *position,
                                 const ulna_pool_desc *desc, int axis) {
    const ulna_tensor *size = INTEGERS(op, desc->size[axis]);
    if (desc->window.padding == ULNA_PADDING_SAME) {
        const ulna_tensor *length = length_list(op, op->inputs[0], axis + 1);
        const ulna_tensor *padding =
            binary(op, ULNA_FLOOR_MOD, binary(op, ULNA_SUB, size, length), size);
        position = binary(op, ULNA_ADD, position, binary(op, ULNA_DIV, padding, INTEGERS(op, 2)));
    }
    return binary(op, ULNA_FLOOR_MOD, position, size);
}

static void map_max_pool(ulna_tflite_op *op) {
    ulna_network *network = op->network;
    const ulna_pool_desc desc = read_pool(op);
    const ulna_unary_desc activation = ulna_tflite_clamp(op, option(op, ACTIVATION));
    const ulna_tensor *y = ulna_add_pool(network, NULL, op->inputs[0], &desc);
    op->outputs[0] = activate(op, y, activation);

    const ulna_tensor *flat = ulna_add_max_pool_indices(network, NULL, op->inputs[0], &desc);
    const ulna_tensor *width = length_list(op, op->inputs[0], 2);
    const ulna_tensor *row = tap_of(op, binary(op, ULNA_DIV, flat, width), &desc, 0);
    const ulna_tensor *column = tap_of(op, binary(op, ULNA_FLOOR_MOD, flat, width), &desc, 1);
    op->outputs[1] =
        binary(op, ULNA_ADD, binary(op, ULNA_MUL, row, INTEGERS(op, desc.size[1])), column);
}

// Each element is spread over two new axes for its window, and kept at its own tap.
static void map_unpool(ulna_tflite_op *op) {
    const ulna_pool_desc desc = read_pool(op);
    const int64_t height = desc.size[0];
    const int64_t width = desc.size[1];
    const ulna_tensor *x = op->inputs[0];
    const ulna_tensor *taps =
        reshape(op, count_to(op, integer(op, height * width)), INTEGERS(op, height, 1, width, 1));
    const ulna_tensor *chosen = UNSQUEEZE(op, cast(op, op->inputs[1], ULNA_INT64), 2, 4);
    const ulna_tensor *is_chosen = binary(op, ULNA_EQUAL, chosen, taps);
    const ulna_tensor *values = UNSQUEEZE(op, x, 2, 4);
    const ulna_tensor *spread = where(op, is_chosen, values, scalar_like(op, x, 0));
    const ulna_tensor *shape =
        binary(op, ULNA_MUL, shape_of(op, x), INTEGERS(op, 1, height, width, 1));
    op->outputs[0] = reshape(op, spread, shape);
}

const ulna_tflite_mapping ulna_tflite_mediapipe[] = {
    {"Convolution2DTransposeBias", map_conv_transpose, 2, 1, .is_custom = true},
    {"MaxPoolingWithArgmax2D", map_max_pool, 1, 2, .is_custom = true},
    {"MaxUnpooling2D", map_unpool, 2, 1, .is_custom = true},
    {0},
};
