// QuantizeLinear, DequantizeLinear, and the QLinear operators. Those become quantised layers if
// all their scales and zero points are fixed, and otherwise work in floats.
#include "formats/onnx/encoding.h"
#include "formats/onnx/window.h"

static ulna_onnx_encoding read_encoding(ulna_onnx_node *node) {
    ulna_onnx_encoding encoding = {node->inputs[1], node->inputs[2], ulna_onnx_int(node, "axis", 1),
                                   ulna_onnx_int(node, "block_size", 0)};
    if (encoding.block_size < 0) {
        REJECT(node, "block_size is negative");
    }
    return encoding;
}

static const ulna_tensor *map_quantize(ulna_onnx_node *node) {
    const ulna_onnx_encoding encoding = read_encoding(node);
    const ulna_type type = ulna_onnx_type(
        node, "output_dtype", encoding.zero_point ? encoding.zero_point->type : ULNA_UINT8);
    const ulna_type precision = ulna_onnx_type(node, "precision", encoding.scale->type);
    ulna_onnx_ignore(node, "saturate"); // it is for float8 alone
    const ulna_tensor *x =
        cast(node, node->inputs[0], ulna_type_is_float(precision) ? precision : ULNA_FLOAT64);
    return ulna_onnx_quantize(node, x, &encoding, type);
}

static const ulna_tensor *map_dequantize(ulna_onnx_node *node) {
    const ulna_onnx_encoding encoding = read_encoding(node);
    return ulna_onnx_dequantize(node, node->inputs[0], &encoding,
                                ulna_onnx_type(node, "output_dtype", encoding.scale->type));
}

// A QLinear node. Each operand is followed by its scale and zero point.
typedef struct qlinear {
    ulna_onnx_node *node;
    bool as_integers;
    ulna_onnx_encoding output; // with no scale, the result is left in floats
    ulna_type type;
} qlinear;

static ulna_onnx_encoding encoding_at(const ulna_onnx_node *node, size_t scale, int32_t axis) {
    return (ulna_onnx_encoding){node->inputs[scale], node->inputs[scale + 1], axis};
}

// There are `count` operands from input `first` on, and the output's scale is input `output`.
static qlinear read_qlinear(ulna_onnx_node *node, size_t first, size_t count, size_t output) {
    qlinear q = {node, true, encoding_at(node, output, 1)};
    q.type = type_of(q.output.zero_point ? q.output.zero_point : node->inputs[first]);
    q.as_integers = !q.output.scale || ulna_onnx_is_fixed(&q.output, NULL);
    for (size_t i = first; i < first + (3 * count); i += 3) {
        const ulna_onnx_encoding encoding = encoding_at(node, i + 1, 0);
        if (!node->inputs[i] || !encoding.scale) {
            REJECT(node, "input %zu or its scale is missing", i);
        }
        q.as_integers = q.as_integers && ulna_onnx_is_fixed(&encoding, node->inputs[i]);
    }
    return q;
}

static const ulna_tensor *decode(const qlinear *q, const ulna_tensor *x,
                                 const ulna_onnx_encoding *encoding) {
    return q->as_integers ? ulna_onnx_label(q->node, x, encoding)
                          : ulna_onnx_dequantize(q->node, x, encoding, ULNA_FLOAT32);
}

// `axis` is the one that may have a scale for each index.
static const ulna_tensor *operand(const qlinear *q, size_t input, int32_t axis) {
    const ulna_onnx_encoding encoding = encoding_at(q->node, input + 1, axis);
    return decode(q, q->node->inputs[input], &encoding);
}

static const ulna_tensor *result(const qlinear *q, const ulna_tensor *y) {
    if (!q->output.scale) {
        return ulna_encode_as(q->node->network, y, ULNA_FLOAT32, NULL);
    }
    return q->as_integers ? ulna_onnx_round_to(q->node, y, &q->output, q->type)
                          : ulna_onnx_quantize(q->node, y, &q->output, q->type);
}

// A bias is in units of the product of the two operands' scales.
static const ulna_tensor *bias_of(const qlinear *q, const ulna_tensor *bias) {
    ulna_onnx_node *node = q->node;
    if (!bias || q->as_integers) {
        return bias;
    }
    const ulna_tensor *unit = binary(node, ULNA_MUL, cast(node, node->inputs[1], ULNA_FLOAT32),
                                     cast(node, node->inputs[4], ULNA_FLOAT32));
    return binary(node, ULNA_MUL, cast(node, bias, ULNA_FLOAT32), unit);
}

static const ulna_tensor *map_conv(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 2, 6);
    return result(&q, ulna_onnx_convolve(node, operand(&q, 0, 1), operand(&q, 3, 0),
                                         bias_of(&q, node->inputs[8])));
}

static const ulna_tensor *map_matmul(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 2, 6);
    return result(&q, ulna_add_matmul(node->network, NULL, operand(&q, 0, -2), operand(&q, 3, -1),
                                      NULL, NULL));
}

static const ulna_tensor *map_gemm(ulna_onnx_node *node) {
    qlinear q = read_qlinear(node, 0, 2, 7);
    const ulna_matmul_desc desc = {ulna_onnx_int(node, "transA", 0),
                                   ulna_onnx_int(node, "transB", 0)};
    const float alpha = ulna_onnx_float(node, "alpha", 1);
    const int32_t column_axis = desc.transpose_b ? 0 : 1;
    const ulna_tensor *c = node->inputs[6];
    const int64_t columns = dim_of(node->inputs[3], column_axis);
    const bool is_row = !c || (columns > 0 && dim_of(c, -1) == columns && count_of(c) == columns);
    q.as_integers = q.as_integers && is_row && alpha == 1;
    const ulna_tensor *a = operand(&q, 0, 0);
    const ulna_tensor *b = operand(&q, 3, column_axis);
    if (q.as_integers) {
        return result(
            &q, ulna_add_matmul(node->network, NULL, a, b, c ? as_list(node, c) : NULL, &desc));
    }
    const ulna_tensor *y = ulna_add_matmul(node->network, NULL, a, b, NULL, &desc);
    return result(
        &q, with_number(node, ULNA_MUL, c ? binary(node, ULNA_ADD, y, bias_of(&q, c)) : y, alpha));
}

static const ulna_tensor *map_binary(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 2, 6);
    return result(&q, binary(node, (ulna_binary_function)node->variant, operand(&q, 0, 0),
                             operand(&q, 3, 0)));
}

static const ulna_tensor *map_unary(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 1, 3);
    ulna_unary_desc desc = {(ulna_unary_function)node->variant};
    desc.alpha = desc.function == ULNA_LEAKY_RELU ? ulna_onnx_float(node, "alpha", 0.01F) : 0;
    return result(&q, ulna_add_unary(node->network, NULL, operand(&q, 0, 0), &desc));
}

static const ulna_tensor *map_softmax(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 1, 3);
    const ulna_tensor *x = operand(&q, 0, 0);
    ulna_softmax_desc desc = {ulna_onnx_int(node, "axis", -1), 1};
    if (ulna_onnx_int(node, "opset", 13) >= 13 || desc.axis == -1 || desc.axis == rank_of(x) - 1) {
        return result(&q, ulna_add_softmax(node->network, NULL, x, &desc));
    }
    const ulna_tensor *rows = as_matrix(node, x, desc.axis);
    desc.axis = 1;
    return reshape(node, result(&q, ulna_add_softmax(node->network, NULL, rows, &desc)),
                   shape_of(node, x));
}

enum { WINDOW, GLOBAL };

static const ulna_tensor *map_average_pool(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 0, 1, 3);
    const ulna_tensor *x = operand(&q, 0, 0);
    const ulna_layout layout =
        ulna_onnx_int(node, "channels_last", 0) ? ULNA_CHANNELS_LAST : ULNA_CHANNELS_FIRST;
    const ulna_pool_desc whole = {ULNA_POOL_AVERAGE, layout, .global = true};
    return result(&q, node->variant == GLOBAL ? ulna_add_pool(node->network, NULL, x, &whole)
                                              : ulna_onnx_qlinear_pool(node, x, layout));
}

// Operands are brought to the output's encoding, and then only moved.
static const ulna_tensor *recoded(const qlinear *q, size_t input) {
    const ulna_tensor *x = operand(q, input, 0);
    return result(q, ulna_add_op(q->node->network, ULNA_OP_CONVERT, NULL, NULL, 0, &x, 1));
}

static const ulna_tensor *map_concat(ulna_onnx_node *node) {
    const size_t count = node->input_count / 3;
    const qlinear q = read_qlinear(node, 2, count, 0);
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, count);
    for (size_t i = 0; parts && i < count; i++) {
        parts[i] = recoded(&q, 2 + (3 * i));
    }
    return ulna_add_concat(node->network, NULL, parts, count, ulna_onnx_int(node, "axis", 0));
}

static const ulna_tensor *map_where(ulna_onnx_node *node) {
    const qlinear q = read_qlinear(node, 1, 2, 7);
    return where(node, node->inputs[0], recoded(&q, 1), recoded(&q, 4));
}

const ulna_onnx_mapping ulna_onnx_quantized[] = {
    {"DequantizeLinear", map_dequantize, 2, 3},
    {"QLinearConv", map_conv, 8, 9},
    {"QLinearMatMul", map_matmul, 8, 8},
    {"QuantizeLinear", map_quantize, 2, 3},
    {"com.microsoft:DequantizeLinear", map_dequantize, 2, 3},
    {"com.microsoft:QGemm", map_gemm, 6, 9},
    {"com.microsoft:QLinearAdd", map_binary, 2, 8, ULNA_ADD},
    {"com.microsoft:QLinearAveragePool", map_average_pool, 2, 5, WINDOW},
    {"com.microsoft:QLinearConcat", map_concat, 4, ULNA_ONNX_MANY},
    {"com.microsoft:QLinearGlobalAveragePool", map_average_pool, 5, 5, GLOBAL},
    {"com.microsoft:QLinearLeakyRelu", map_unary, 2, 5, ULNA_LEAKY_RELU},
    {"com.microsoft:QLinearMul", map_binary, 2, 8, ULNA_MUL},
    {"com.microsoft:QLinearSigmoid", map_unary, 2, 5, ULNA_SIGMOID},
    {"com.microsoft:QLinearSoftmax", map_softmax, 2, 5},
    {"com.microsoft:QLinearWhere", map_where, 9, 9},
    {"com.microsoft:QuantizeLinear", map_quantize, 2, 3},
    {0},
};
