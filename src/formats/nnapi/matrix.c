// Convolutions, pooling and matrix products.
#include "formats/nnapi/mapping.h"

#include <math.h>

// The forms of a signature with a window.
enum { EXPLICIT, IMPLICIT };

// NNAPI gives a width before its height.
static void read_pair(ulna_nnapi_op *op, const char *what, int32_t *pair) {
    pair[1] = next_positive(op, what);
    pair[0] = next_positive(op, what);
}

static ulna_window read_window(ulna_nnapi_op *op) {
    enum { SAME = 1, VALID };
    ulna_window window = {0};
    for (int axis = 1; op->form == EXPLICIT && axis >= 0; axis--) {
        window.pads_before[axis] = next_int(op);
        window.pads_after[axis] = next_int(op);
    }
    const int32_t scheme = op->form == IMPLICIT ? next_int(op) : VALID;
    if (scheme != SAME && scheme != VALID) {
        REFUSE(op, "there is no padding scheme %d", scheme);
    }
    window.padding = scheme == SAME ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT;
    read_pair(op, "stride", window.strides);
    return window;
}

static void map_pool(ulna_nnapi_op *op) {
    ulna_pool_desc desc = {(ulna_pool_function)op->variant, .window = read_window(op)};
    read_pair(op, "filter size", desc.size);
    const ulna_unary_desc activation = fused_clamp(op, next_int(op));
    const ulna_tensor *x = ulna_nnapi_image(op);
    ulna_nnapi_activate(op, ulna_add_pool(op->network, NULL, x, &desc), activation);
}

// The third input, whose numbers count in units of the first two's scales.
static const ulna_tensor *bias_of(ulna_nnapi_op *op) {
    const double wanted = (double)ulna_nnapi_input(op, 0)->scale * ulna_nnapi_input(op, 1)->scale;
    const double found = ulna_nnapi_input(op, 2)->scale;
    if (wanted != 0 && fabs(found - wanted) > 1e-3 * wanted) {
        REFUSE(op, "its bias has scale %g, but the input's times the weights' is %g", found,
               wanted);
    }
    return op->inputs[2];
}

// The weights are [1, height, width, outputs].
static const ulna_tensor *depthwise_weights(ulna_nnapi_op *op, const ulna_tensor *x,
                                            int32_t multiplier, int32_t *groups) {
    const ulna_tensor *weights = TRANSPOSE(op, op->inputs[1], 3, 1, 2, 0);
    if (!weights || !x || multiplier < 1) {
        return NULL;
    }
    const int64_t outputs = dim_of(weights, 0);
    const int64_t channels = outputs < 0 ? dim_of(x, 3) : outputs / multiplier;
    if (channels < 1 || channels > INT32_MAX || (outputs > 0 && outputs % multiplier)) {
        REFUSE(op, "weights of shape %s need a known number of outputs that %d divides",
               ulna_shape_text(&op->inputs[1]->shape).text, multiplier);
    }
    *groups = (int32_t)channels;
    return weights;
}

enum { PLAIN, DEPTHWISE, GROUPED };

static void map_conv(ulna_nnapi_op *op) {
    ulna_conv_desc desc = {.window = read_window(op)};
    if (op->variant != PLAIN) {
        desc.groups = next_positive(op, op->variant == GROUPED ? "groups" : "multiplier");
    }
    const ulna_unary_desc activation = fused_clamp(op, next_int(op));
    const ulna_tensor *x = ulna_nnapi_image(op);
    read_pair(op, "dilation", desc.window.dilations);
    const ulna_tensor *weights = op->inputs[1];
    if (op->variant == DEPTHWISE) {
        weights = depthwise_weights(op, x, desc.groups, &desc.groups);
    }
    const ulna_tensor *y = ulna_add_conv(op->network, NULL, x, weights, bias_of(op), &desc);
    ulna_nnapi_activate(op, y, activation);
}

static void map_transpose_conv(ulna_nnapi_op *op) {
    const ulna_conv_transpose_desc desc = {.window = read_window(op)};
    const ulna_unary_desc activation = fused_clamp(op, next_int(op));
    const ulna_tensor *x = ulna_nnapi_image(op);
    const ulna_tensor *size = NULL;
    if (op->form == IMPLICIT) {
        const int64_t height = 1 + op->is_channels_first;
        size = gather(op, op->inputs[3], INTEGERS(op, height, height + 1), 0);
    }
    const ulna_tensor *y =
        ulna_add_conv_transpose(op->network, NULL, x, op->inputs[1], bias_of(op), size, &desc);
    ulna_nnapi_activate(op, y, activation);
}

// The input is cut into rows as long as the weights'.
static void map_fully_connected(ulna_nnapi_op *op) {
    const ulna_tensor *weights = op->inputs[1];
    if (weights->shape.rank >= 0 && weights->shape.rank != 2) {
        REFUSE(op, "its weights must have rank 2, not shape %s",
               ulna_shape_text(&weights->shape).text);
    }
    const ulna_tensor *x = as_rows_of(op, op->inputs[0], weights);
    const ulna_tensor *y = ulna_add_fully_connected(op->network, NULL, x, weights, bias_of(op));
    ulna_nnapi_activate(op, y, fused_clamp(op, next_int(op)));
}

static void map_batch_matmul(ulna_nnapi_op *op) {
    ulna_matmul_desc desc = {next_bool(op)};
    desc.transpose_b = next_bool(op);
    op->outputs[0] = ulna_add_matmul(op->network, NULL, op->inputs[0], op->inputs[1], NULL, &desc);
}

#define POOL "Ti9|b>T Ti6|b>T"

const ulna_nnapi_mapping ulna_nnapi_matrix[] = {
    {1, "AVERAGE_POOL_2D", map_pool, POOL, REALS, 4, ULNA_POOL_AVERAGE},
    {3, "CONV_2D", map_conv, "TWCi7|b|ii>T TWCi4|b|ii>T", REALS, 4, PLAIN},
    {4, "DEPTHWISE_CONV_2D", map_conv, "TWCi8|b|ii>T TWCi5|b|ii>T", REALS, 4, DEPTHWISE},
    {9, "FULLY_CONNECTED", map_fully_connected, "TTCi>T", REALS, 4},
    {12, "L2_POOL_2D", map_pool, POOL, FLOATS, 4, ULNA_POOL_RMS},
    {17, "MAX_POOL_2D", map_pool, POOL, REALS, 4, ULNA_POOL_MAX},
    {55, "GROUPED_CONV_2D", map_conv, "TWCi8b>T TWCi5b>T", REALS, 4, GROUPED},
    {91, "TRANSPOSE_CONV_2D", map_transpose_conv, "TWCi7b>T TWCIi4b>T", REALS, 4},
    {102, "BATCH_MATMUL", map_batch_matmul, "TTbb>T", FLOATS | INTS | (1 << NN_QUANT8_SIGNED), 4},
    {0},
};
