// Float activations with quantised weights: MatMulNBits, and dynamic quantisation.
//
// ONNX Runtime's quantiser writes a dynamic matrix product as
//
//   q, s, z = DynamicQuantizeLinear(x)
//   Mul(Cast(MatMulInteger(q, weights, z, zero points)), Mul(s, scales))
//
// Each node is mapped as it stands, with a note on what it made. The last Mul follows the notes and
// makes one MatMul with `quantize_a`, and the rest is erased once nothing is found to read it.
#include "formats/onnx/encoding.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/window.h"

// On the integers of a DynamicQuantizeLinear, and then on their product with fixed weights.
typedef struct note {
    const ulna_tensor *x, *scale, *zero_point;
    const ulna_tensor *weights, *weight_zero_point;
} note;

static void leave_note(ulna_onnx_node *node, const ulna_tensor *tensor, const note *contents) {
    ulna_onnx_importer *importer = node->scope->importer;
    const ulna_bytes key = {ulna_onnx_copy(importer, &tensor, sizeof tensor), sizeof tensor};
    if (tensor && key.data) {
        ulna_onnx_store(importer, &importer->notes, key, contents, sizeof *contents);
    }
}

static const note *note_on(const ulna_onnx_node *node, const ulna_tensor *tensor) {
    return ulna_map_get(&node->scope->importer->notes, (ulna_bytes){&tensor, sizeof tensor});
}

static const ulna_tensor *map_dynamic_quantize(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *low =
        with_number(node, ULNA_MIN, reduce(node, ULNA_REDUCE_MIN, x, NULL, false), 0);
    const ulna_tensor *high =
        with_number(node, ULNA_MAX, reduce(node, ULNA_REDUCE_MAX, x, NULL, false), 0);
    const ulna_tensor *range = binary(node, ULNA_SUB, high, low);
    const ulna_tensor *scale = keep_where(node, with_number(node, ULNA_NOT_EQUAL, range, 0),
                                          with_number(node, ULNA_DIV, range, 255), 1);
    const ulna_tensor *steps_below = binary(node, ULNA_DIV, unary(node, ULNA_NEG, low), scale);
    const ulna_onnx_encoding encoding = {
        scale, cast(node, unary(node, ULNA_ROUND, steps_below), ULNA_UINT8)};
    node->outputs[1] = encoding.scale;
    node->outputs[2] = encoding.zero_point;
    const ulna_tensor *y = ulna_onnx_quantize(node, x, &encoding, ULNA_UINT8);
    leave_note(node, y, &(note){x, encoding.scale, encoding.zero_point});
    return y;
}

static const ulna_tensor *less_zero_point(ulna_onnx_node *node, size_t input, int32_t axis) {
    const ulna_tensor *x = node->inputs[input];
    const ulna_tensor *zero_point = node->inputs[input + 2];
    if (!zero_point) {
        return x;
    }
    zero_point = ulna_onnx_spread(node, zero_point, &(ulna_onnx_encoding){.axis = axis}, x);
    return binary(node, ULNA_SUB, cast(node, x, ULNA_INT16), cast(node, zero_point, ULNA_INT16));
}

static const ulna_tensor *map_conv_integer(ulna_onnx_node *node) {
    return ulna_onnx_convolve(node, less_zero_point(node, 0, 1), less_zero_point(node, 1, 0), NULL);
}

static const ulna_tensor *map_matmul_integer(ulna_onnx_node *node) {
    const ulna_tensor *y = ulna_add_matmul(node->network, NULL, less_zero_point(node, 0, -2),
                                           less_zero_point(node, 1, -1), NULL, NULL);
    const note *quantized = note_on(node, node->inputs[0]);
    if (quantized && !quantized->weights && quantized->zero_point == node->inputs[2]) {
        note product = *quantized;
        product.weights = node->inputs[1];
        product.weight_zero_point = node->inputs[3];
        leave_note(node, y, &product);
    }
    return y;
}

// NULL, with no error, unless the weights are a matrix with a fixed encoding.
static const ulna_tensor *dynamic_product(ulna_onnx_node *node, const ulna_tensor *x,
                                          const ulna_tensor *weights,
                                          const ulna_onnx_encoding *encoding,
                                          const ulna_tensor *bias) {
    const int64_t scale_count = count_of(encoding->scale);
    if (rank_of(weights) != 2 || !ulna_onnx_is_fixed(encoding, weights) ||
        rank_of(encoding->scale) > 1 || (scale_count != 1 && scale_count != dim_of(weights, 1))) {
        return NULL;
    }
    return ulna_add_matmul(node->network, NULL, x, ulna_onnx_label(node, weights, encoding), bias,
                           &(ulna_matmul_desc){.quantize_a = true});
}

static const ulna_tensor *map_dynamic_matmul(ulna_onnx_node *node) {
    const ulna_onnx_encoding encoding = {node->inputs[2], node->inputs[3], 1};
    const ulna_tensor *y =
        dynamic_product(node, node->inputs[0], node->inputs[1], &encoding, node->inputs[4]);
    return y ? y : REFUSE(node, "B must be a matrix with constant scales and zero points");
}

static const ulna_tensor *fuse_dynamic_product(ulna_onnx_node *node, const ulna_tensor *sums,
                                               const ulna_tensor *factor) {
    const ulna_node *converted = ulna_producer_if(sums, ULNA_OP_CAST);
    const ulna_node *scaled = ulna_producer_if(factor, ULNA_OP_BINARY);
    const note *product = converted ? note_on(node, converted->layer.inputs[0]) : NULL;
    if (!product || !product->weights || sums->type != ULNA_FLOAT32 || !scaled ||
        ((const ulna_binary_desc *)scaled->layer.desc)->function != ULNA_MUL) {
        return NULL;
    }
    const ulna_tensor *const *scales = scaled->layer.inputs;
    if (scales[0] != product->scale && scales[1] != product->scale) {
        return NULL;
    }
    const ulna_onnx_encoding encoding = {scales[scales[0] == product->scale],
                                         product->weight_zero_point, 1};
    const ulna_tensor *y = dynamic_product(node, product->x, product->weights, &encoding, NULL);
    ulna_list *replaced = &node->scope->importer->replaced;
    if (y && !(ulna_list_append(replaced, node->scratch, converted) &&
               ulna_list_append(replaced, node->scratch, scaled))) {
        ulna_graph_check(node->network, NULL);
    }
    return y;
}

static const ulna_tensor *map_mul(ulna_onnx_node *node) {
    const ulna_tensor *y = fuse_dynamic_product(node, node->inputs[0], node->inputs[1]);
    y = y ? y : fuse_dynamic_product(node, node->inputs[1], node->inputs[0]);
    return y ? y : binary(node, ULNA_MUL, node->inputs[0], node->inputs[1]);
}

// Bytes as `rows` rows of 4-bit or 8-bit numbers.
static const ulna_tensor *unpack_rows(ulna_onnx_node *node, const ulna_tensor *bytes,
                                      ulna_type type, int64_t rows) {
    return reshape(node, ulna_add_bitcast(node->network, NULL, bytes, type, NULL),
                   INTEGERS(node, rows, -1));
}

// One for each block. Each row of them starts at a new byte, and without any they are mid-range.
static const ulna_tensor *block_zero_points(ulna_onnx_node *node, const ulna_shape *blocks,
                                            int32_t bits) {
    const ulna_tensor *packed = node->inputs[3];
    if (!packed) {
        return scalar(node, ULNA_UINT8, 1 << (bits - 1));
    }
    const size_t columns = (size_t)blocks->dims[1];
    const size_t row_bytes = ((columns * (size_t)bits) + 7) / 8;
    if (!has_values(packed) || packed->type != ULNA_UINT8 ||
        ulna_tensor_count(packed) != row_bytes * (size_t)blocks->dims[0]) {
        return REFUSE(node, "the zero points must be constant and packed like the weights");
    }
    const ulna_tensor *result =
        ulna_graph_new_constant(node->network, NULL, &(ulna_tensor_info){ULNA_UINT8, *blocks});
    const ulna_tensor numbers = {.type = bits == 4 ? ULNA_UINT4 : ULNA_UINT8, .data = packed->data};
    for (size_t i = 0; result && i < ulna_tensor_count(result); i++) {
        const size_t row_start = (i / columns) * row_bytes * (size_t)(8 / bits);
        ulna_store_integer(result, i, ulna_load_integer(&numbers, row_start + (i % columns)));
    }
    return result;
}

// The weights are [N, K], with K filled up to whole blocks.
static const ulna_tensor *map_matmul_nbits(ulna_onnx_node *node) {
    const int64_t depth = ulna_onnx_int(node, "K", 0);
    const int64_t rows = ulna_onnx_int(node, "N", 0);
    const int32_t bits = ulna_onnx_int(node, "bits", 4);
    const int32_t block_size = ulna_onnx_int(node, "block_size", 0);
    ulna_onnx_ignore(node, "accuracy_level"); // the least that is allowed
    if (bits != 4 && bits != 8) {
        return REFUSE(node, "weights of %d bits are not supported", bits);
    }
    if (node->inputs[4] || !has_values(node->inputs[2])) {
        return REFUSE(node, "g_idx, and scales that are not constant, are not supported");
    }
    const ulna_shape blocks =
        ULNA_SHAPE(rows, block_size > 0 ? (depth + block_size - 1) / block_size : 0);
    if (rows < 1 || blocks.dims[1] < 1 || count_of(node->inputs[2]) != ulna_shape_count(&blocks)) {
        return REJECT(node, "K, N and block_size do not fit the scales");
    }
    ulna_tensor scales = *node->inputs[2];
    scales.shape = blocks;
    const ulna_onnx_encoding encoding = {&scales, block_zero_points(node, &blocks, bits), 1,
                                         block_size};
    const ulna_tensor *weights =
        unpack_rows(node, node->inputs[1], bits == 4 ? ULNA_UINT4 : ULNA_UINT8, rows);
    if (!ulna_onnx_is_fixed(&encoding, weights)) {
        return REFUSE(node, "a scale is not finite, or the only one is not positive");
    }
    const ulna_tensor *x = node->inputs[0];
    const int64_t filling = (blocks.dims[1] * block_size) - depth;
    if (filling) {
        x = ulna_add_pad(node->network, NULL, x, INTEGERS(node, 0, filling), NULL,
                         INTEGERS(node, -1), ULNA_PAD_CONSTANT);
    }
    return ulna_add_fully_connected(node->network, NULL, x,
                                    ulna_onnx_label(node, weights, &encoding), node->inputs[5]);
}

const ulna_onnx_mapping ulna_onnx_hybrid[] = {
    {"ConvInteger", map_conv_integer, 2, 4},
    {"DynamicQuantizeLinear", map_dynamic_quantize, 1, 1},
    {"MatMulInteger", map_matmul_integer, 2, 4},
    {"Mul", map_mul, 2, 2},
    {"com.microsoft:DynamicQuantizeMatMul", map_dynamic_matmul, 3, 5},
    {"com.microsoft:MatMulNBits", map_matmul_nbits, 3, 6},
    {0},
};
