// ONNX Runtime's operators on 8-bit integers: those with float results, and those with channels
// last.
#include "formats/onnx/contrib/reuse.h"
#include "formats/onnx/hybrid.h"
#include "formats/onnx/mapping.h"

#include <math.h>

// In floats, which `cpu` multiplies faster than integers whose encoding changes from run to run.
static const ulna_tensor *dequantized_product(ulna_onnx_node *node, const ulna_tensor *a,
                                              const ulna_tensor *b,
                                              const ulna_onnx_encoding *b_encoding,
                                              const ulna_tensor *bias) {
    b = ulna_onnx_dequantize(node, b, b_encoding, type_of(a));
    return ulna_add_matmul(node->network, NULL, a, b, bias ? as_list(node, bias) : NULL, NULL);
}

static const ulna_tensor *map_dynamic_matmul(ulna_onnx_node *node) {
    enum { A, B, B_SCALE, B_ZERO_POINT, BIAS };
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_onnx_encoding encoding = {inputs[B_SCALE], inputs[B_ZERO_POINT], -1};
    const ulna_tensor *y =
        ulna_onnx_dynamic_product(node, inputs[A], inputs[B], &encoding, inputs[BIAS]);
    if (y) {
        return y;
    }
    const ulna_tensor *q = MAP_AS(node, "DynamicQuantizeLinear", inputs[A]);
    const ulna_onnx_encoding found = {node->outputs[1], node->outputs[2]};
    const ulna_tensor *a = ulna_onnx_dequantize(node, q, &found, type_of(inputs[A]));
    return dequantized_product(node, a, inputs[B], &encoding, inputs[BIAS]);
}

static const ulna_tensor *map_matmul_to_float(ulna_onnx_node *node) {
    enum { A, B, A_SCALE, B_SCALE, A_ZERO_POINT, B_ZERO_POINT, BIAS };
    const ulna_tensor *const *inputs = node->inputs;
    // The optimiser finds the two scales in a product, and may list them either way round.
    const bool are_swapped = count_of(inputs[A_SCALE]) > 1 && count_of(inputs[B_SCALE]) == 1;
    const ulna_onnx_encoding a_encoding = {inputs[are_swapped ? B_SCALE : A_SCALE],
                                           inputs[A_ZERO_POINT], -2};
    const ulna_onnx_encoding b_encoding = {inputs[are_swapped ? A_SCALE : B_SCALE],
                                           inputs[B_ZERO_POINT], -1};
    const ulna_tensor *x = ulna_onnx_before_quantizing(node, inputs[A], &a_encoding);
    const ulna_tensor *y =
        x ? ulna_onnx_dynamic_product(node, x, inputs[B], &b_encoding, inputs[BIAS]) : NULL;
    if (y) {
        return y;
    }
    const ulna_type type = type_of(a_encoding.scale);
    if (type == ULNA_FLOAT32 && count_of(a_encoding.scale) == 1 && rank_of(inputs[B]) == 2 &&
        has_values(inputs[B]) && ulna_onnx_is_fixed(&a_encoding, inputs[A]) &&
        ulna_onnx_is_fixed(&b_encoding, inputs[B])) {
        y = ulna_add_matmul(node->network, NULL, ulna_onnx_label(node, inputs[A], &a_encoding),
                            ulna_onnx_label(node, inputs[B], &b_encoding),
                            inputs[BIAS] ? as_list(node, inputs[BIAS]) : NULL, NULL);
        return ulna_encode_as(node->network, y, type, NULL);
    }
    if (count_of(a_encoding.scale) == 1) {
        const ulna_tensor *a = ulna_onnx_dequantize(node, inputs[A], &a_encoding, type);
        return dequantized_product(node, a, inputs[B], &b_encoding, inputs[BIAS]);
    }
    // Any other scale of A broadcasts against the product.
    const ulna_onnx_encoding unscaled = {scalar(node, type, 1), a_encoding.zero_point, -2};
    const ulna_tensor *a = ulna_onnx_dequantize(node, inputs[A], &unscaled, type);
    y = dequantized_product(node, a, inputs[B], &b_encoding, NULL);
    y = binary(node, ULNA_MUL, y, a_encoding.scale);
    return inputs[BIAS] ? binary(node, ULNA_ADD, y, inputs[BIAS]) : y;
}

// From integers of [directions, inputs, gates] to floats of [directions, gates, inputs]. There is a
// scale, and after it a zero point, for each direction, or for each direction and gate.
static const ulna_tensor *lstm_weights(ulna_onnx_node *node, size_t input, size_t scale) {
    const ulna_tensor *q = node->inputs[input];
    const ulna_tensor *shape = JOIN(node, length_list(node, q, 0), INTEGERS(node, 1, -1));
    const ulna_onnx_encoding encoding = {reshape(node, node->inputs[scale], shape),
                                         reshape(node, node->inputs[scale + 1], shape)};
    return TRANSPOSE(node, ulna_onnx_dequantize(node, q, &encoding, ULNA_FLOAT32), 0, 2, 1);
}

// Whether the weights have 8 bits, and those scales and zero points can be a part of their type.
static bool has_fixed_encoding(const ulna_onnx_node *node, size_t input, size_t scale) {
    const ulna_tensor *q = node->inputs[input];
    const ulna_tensor *scales = node->inputs[scale];
    const ulna_tensor *zero_points = node->inputs[scale + 1];
    bool is_fixed =
        rank_of(q) == 3 && (q->type == ULNA_INT8 || q->type == ULNA_UINT8) && has_values(scales) &&
        has_values(zero_points) && zero_points->type == q->type &&
        ulna_shape_equal(&scales->shape, &zero_points->shape) &&
        (rank_of(scales) == 1 || (rank_of(scales) == 2 && dim_of(scales, 1) == dim_of(q, 2))) &&
        dim_of(scales, 0) == dim_of(q, 0) && count_of(scales) > 0;
    for (size_t i = 0; is_fixed && i < ulna_tensor_count(scales); i++) {
        is_fixed = isnormal((float)ulna_load_real(scales, i)) && ulna_load_real(scales, i) > 0;
    }
    return is_fixed;
}

// Weights whose encoding is not fixed become floats, and then nothing is rounded to 8 bits.
static const ulna_tensor *map_dynamic_lstm(ulna_onnx_node *node) {
    enum {
        X,
        W,
        R,
        BIAS,
        LENGTHS,
        HIDDEN,
        CELL,
        PEEPHOLES,
        W_SCALE,
        R_SCALE = W_SCALE + 2,
        COUNT = R_SCALE + 2
    };
    const ulna_tensor *const *inputs = node->inputs;
    for (size_t i = W_SCALE; i < COUNT; i++) {
        if (!inputs[i]) {
            return REJECT(node, "input %zu is missing", i);
        }
    }
    if (has_fixed_encoding(node, W, W_SCALE) && has_fixed_encoding(node, R, R_SCALE)) {
        return MAP_AS(node, "LSTM", inputs[X], TRANSPOSE(node, inputs[W], 0, 2, 1),
                      TRANSPOSE(node, inputs[R], 0, 2, 1), inputs[BIAS], inputs[LENGTHS],
                      inputs[HIDDEN], inputs[CELL], inputs[PEEPHOLES], inputs[W_SCALE],
                      inputs[W_SCALE + 1], inputs[R_SCALE], inputs[R_SCALE + 1]);
    }
    const ulna_tensor *weights = lstm_weights(node, W, W_SCALE);
    const ulna_tensor *recurrent_weights = lstm_weights(node, R, R_SCALE);
    return MAP_AS(node, "LSTM", inputs[X], weights, recurrent_weights, inputs[BIAS],
                  inputs[LENGTHS], inputs[HIDDEN], inputs[CELL], inputs[PEEPHOLES]);
}

// Axis 1 changes places with the run of those after it. The transposes cancel against Ulna's own.
static const ulna_tensor *move_channels(ulna_onnx_node *node, const ulna_tensor *x,
                                        ulna_layout to) {
    const int32_t rank = need_rank(node, x);
    if (rank < 3) {
        return REJECT(node, "its input must have rank 3 or more");
    }
    const int32_t shift = to == ULNA_CHANNELS_LAST ? 1 : rank - 2;
    int32_t order[ULNA_MAX_RANK] = {0};
    for (int32_t axis = 1; axis < rank; axis++) {
        order[axis] = 1 + ((axis - 1 + shift) % (rank - 1));
    }
    return transpose(node, x, integer_list(node, order, (size_t)rank));
}

static const ulna_tensor *map_conv(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    const bool is_moved = ulna_onnx_int(node, "channels_last", 0);
    const ulna_tensor *x =
        is_moved ? move_channels(node, inputs[0], ULNA_CHANNELS_FIRST) : inputs[0];
    const ulna_tensor *y = MAP_AS(node, "QLinearConv", x, inputs[1], inputs[2], inputs[3],
                                  inputs[4], inputs[5], inputs[6], inputs[7], inputs[8]);
    return is_moved ? move_channels(node, y, ULNA_CHANNELS_LAST) : y;
}

static const ulna_tensor *map_max_pool(ulna_onnx_node *node) {
    const ulna_tensor *x = move_channels(node, node->inputs[0], ULNA_CHANNELS_FIRST);
    return move_channels(node, MAP_AS(node, "MaxPool", x), ULNA_CHANNELS_LAST);
}

const ulna_onnx_mapping ulna_onnx_integer[] = {
    {"com.microsoft:DynamicQuantizeLSTM", map_dynamic_lstm, 3, 12},
    {"com.microsoft:DynamicQuantizeMatMul", map_dynamic_matmul, 3, 5},
    {"com.microsoft:MatMulIntegerToFloat", map_matmul_to_float, 4, 7},
    {"com.microsoft:NhwcMaxPool", map_max_pool, 1, 1},
    {"com.microsoft:QLinearConv", map_conv, 8, 9},
    {0},
};
