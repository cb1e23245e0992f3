// Weights and tables of 2, 4 or 8 bits with a scale for each block. They stay quantised wherever
// their scales are fixed.
#include "formats/onnx/contrib/packed.h"
#include "formats/onnx/encoding.h"
#include "formats/onnx/mapping.h"
#include "graph/shapes.h"

static int32_t read_bits(ulna_onnx_node *node) {
    const int32_t bits = ulna_onnx_int(node, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8) {
        return bits;
    }
    REFUSE(node, "numbers of %d bits are not supported", bits);
    return 8;
}

// ---- MatMulNBits

enum { X, WEIGHTS, SCALES, ZERO_POINTS, GROUPS, BIAS };
enum { INT8_ACCURACY = 4 };

// The weights are [rows, depth], with the depth filled up to whole blocks.
typedef struct block_matrix {
    int64_t rows, depth, blocks;
    int32_t bits, block_size;
    bool may_round; // its input to 8 bits
    const ulna_tensor *numbers;
    const ulna_tensor *zero_points; // integers: one, or [rows, blocks]
} block_matrix;

static const ulna_tensor *by_block(ulna_onnx_node *node, const block_matrix *m, size_t input) {
    return reshape(node, node->inputs[input], INTEGERS(node, m->rows, m->blocks));
}

static bool has_float_zero_points(const ulna_onnx_node *node) {
    return node->inputs[ZERO_POINTS] && ulna_type_is_float(node->inputs[ZERO_POINTS]->type);
}

// g_idx names the block of each column. This is the order of columns that makes blocks adjacent,
// with a column of the filling in each place that is left. NULL if they do not fit their blocks.
static const ulna_tensor *order_by_block(ulna_onnx_node *node, const block_matrix *m) {
    const ulna_tensor *groups = node->inputs[GROUPS];
    if (!has_values(groups) || !ulna_type_is_integer(groups->type) || count_of(groups) < m->depth ||
        !has_values(node->inputs[WEIGHTS])) {
        return NULL;
    }
    const ulna_tensor_info info = {ULNA_INT64, ULNA_SHAPE(m->blocks * m->block_size)};
    const ulna_tensor *order = ulna_graph_new_constant(node->network, NULL, &info);
    int32_t *used = ULNA_ONNX_NEW(node, int32_t, (size_t)m->blocks);
    if (!order || !used) {
        return NULL;
    }
    int64_t *columns = order->data;
    for (int64_t i = 0; i < info.shape.dims[0]; i++) {
        columns[i] = m->depth;
    }
    for (int64_t column = 0; column < m->depth; column++) {
        const int64_t block = ulna_load_integer(groups, (size_t)column);
        if (block < 0 || block >= m->blocks || used[block] == m->block_size) {
            return NULL;
        }
        columns[(block * m->block_size) + used[block]++] = column;
    }
    return order;
}

// For any form: the weights are spelled out as floats.
static const ulna_tensor *multiply_by_floats(ulna_onnx_node *node, const block_matrix *m) {
    const ulna_tensor *columns = count_to(node, integer(node, m->depth));
    const ulna_tensor *blocks = node->inputs[GROUPS]
                                    ? gather(node, node->inputs[GROUPS], columns, 0)
                                    : with_number(node, ULNA_DIV, columns, m->block_size);
    const ulna_type type = node->inputs[X]->type;
    const ulna_tensor *zero_points = has_float_zero_points(node) ? by_block(node, m, ZERO_POINTS)
                                                                 : cast(node, m->zero_points, type);
    if (node->inputs[ZERO_POINTS]) {
        zero_points = gather(node, zero_points, blocks, 1);
    }
    const ulna_tensor *numbers = ulna_add_slice_by_size(
        node->network, NULL, m->numbers, INTEGERS(node, 0, 0), INTEGERS(node, m->rows, m->depth));
    const ulna_tensor *centred = binary(node, ULNA_SUB, cast(node, numbers, type), zero_points);
    const ulna_tensor *weights =
        binary(node, ULNA_MUL, centred, gather(node, by_block(node, m, SCALES), blocks, 1));
    return ulna_add_fully_connected(node->network, NULL, node->inputs[X], weights,
                                    node->inputs[BIAS]);
}

// The weights are taken to have mid-range zero points. What float ones add to that is the same
// throughout a block, so it is a small product with the sum of each block of `x`.
static const ulna_tensor *zero_point_share(ulna_onnx_node *node, const block_matrix *m,
                                           const ulna_tensor *x) {
    const ulna_tensor *middle = cast(node, m->zero_points, type_of(x));
    const ulna_tensor *centred = binary(node, ULNA_SUB, middle, by_block(node, m, ZERO_POINTS));
    const ulna_tensor *offsets = binary(node, ULNA_MUL, centred, by_block(node, m, SCALES));
    const ulna_tensor *shape =
        JOIN(node, dims_of(node, x, 0, -1), INTEGERS(node, m->blocks, m->block_size));
    const ulna_tensor *sums =
        reduce(node, ULNA_REDUCE_SUM, reshape(node, x, shape), INTEGERS(node, -1), false);
    return ulna_add_fully_connected(node->network, NULL, sums, offsets, NULL);
}

static const ulna_tensor *multiply(ulna_onnx_node *node, const block_matrix *m) {
    ulna_tensor scales = *node->inputs[SCALES];
    scales.shape = (ulna_shape)ULNA_SHAPE(m->rows, m->blocks);
    const ulna_onnx_encoding encoding = {&scales, m->zero_points, 1, m->block_size};
    const ulna_tensor *order = order_by_block(node, m);
    if (!ulna_onnx_is_fixed(&encoding, m->numbers) || (node->inputs[GROUPS] && !order)) {
        return multiply_by_floats(node, m);
    }
    const ulna_tensor *x = node->inputs[X];
    const ulna_tensor *numbers = m->numbers;
    const int64_t filling = (m->blocks * m->block_size) - m->depth;
    if (filling) {
        x = ulna_add_pad(node->network, NULL, x, INTEGERS(node, 0, filling), NULL,
                         INTEGERS(node, -1), ULNA_PAD_CONSTANT);
    }
    if (order) {
        x = gather(node, x, order, -1);
        numbers = gather(node, numbers, order, 1);
    }
    const ulna_matmul_desc desc = {.transpose_b = true, .quantize_rows = m->may_round};
    const ulna_tensor *y =
        ulna_add_matmul(node->network, NULL, x, ulna_onnx_label(node, numbers, &encoding),
                        node->inputs[BIAS], &desc);
    return has_float_zero_points(node) ? binary(node, ULNA_ADD, y, zero_point_share(node, m, x))
                                       : y;
}

// Empty weights stand for a product that is left out, such as that of an adapter.
static const ulna_tensor *bias_alone(ulna_onnx_node *node, int64_t rows) {
    const ulna_tensor *x = node->inputs[X];
    const ulna_tensor *bias = node->inputs[BIAS] ? node->inputs[BIAS] : scalar(node, x->type, 0);
    return broadcast(node, bias, JOIN(node, dims_of(node, x, 0, -1), INTEGERS(node, rows)));
}

static const ulna_tensor *map_matmul_nbits(ulna_onnx_node *node) {
    block_matrix m = {.rows = ulna_onnx_int(node, "N", 0),
                      .depth = ulna_onnx_int(node, "K", 0),
                      .bits = read_bits(node),
                      .block_size = ulna_onnx_int(node, "block_size", 0)};
    // The other levels allow floats of 16 bits, and float32 is at least as accurate.
    m.may_round = ulna_onnx_int(node, "accuracy_level", 0) == INT8_ACCURACY;
    if (ulna_onnx_int(node, "weight_prepacked", 0)) {
        return REFUSE(node, "weight_prepacked, a layout for CUDA, is not supported");
    }
    if (m.rows < 1 || m.depth < 1 || m.block_size < 1) {
        return REJECT(node, "K, N and block_size must be given, and above 0");
    }
    if (count_of(node->inputs[WEIGHTS]) == 0) {
        return bias_alone(node, m.rows);
    }
    m.blocks = (m.depth + m.block_size - 1) / m.block_size;
    if (!ulna_dims_agree(count_of(node->inputs[SCALES]), m.rows * m.blocks)) {
        return REJECT(node, "K, N and block_size do not fit the scales");
    }
    m.numbers = ulna_onnx_unpack(node, node->inputs[WEIGHTS], m.bits,
                                 INTEGERS(node, m.rows, m.blocks * m.block_size));
    m.zero_points = ulna_onnx_unpack_zero_points(
        node, has_float_zero_points(node) ? NULL : node->inputs[ZERO_POINTS], m.bits,
        &(ulna_shape)ULNA_SHAPE(m.rows, m.blocks));
    return ulna_graph_ok(node->network) ? multiply(node, &m) : NULL;
}

// ---- MatMulBnb4

// What the 16 codes of bitsandbytes' FP4 and NF4 stand for.
static const float code_values[2][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 1 / 2.0F, 1 / 6.0F, 1 / 4.0F, 0, -1 / 192.0F, -2 / 3.0F,
     -1, -1 / 3.0F, -1 / 2.0F, -1 / 6.0F, -1 / 4.0F},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

// Its codes are not evenly spaced, so the weights become floats. The high half of a byte comes
// first, and blocks run on from row to row.
static const ulna_tensor *map_matmul_bnb4(ulna_onnx_node *node) {
    const ulna_tensor *codes = node->inputs[WEIGHTS];
    const ulna_tensor *scales = node->inputs[SCALES];
    const int64_t rows = ulna_onnx_int(node, "N", 0);
    const int64_t depth = ulna_onnx_int(node, "K", 0);
    const int64_t block_size = ulna_onnx_int(node, "block_size", 0);
    const int32_t table = ulna_onnx_int(node, "quant_type", -1);
    ulna_onnx_ignore(node, "training_mode"); // it only keeps the weights from being cached
    if (!ulna_onnx_int(node, "transB", 1)) {
        return REFUSE(node, "transB=0, which is for training, is not supported");
    }
    if (!has_values(codes) || !has_values(scales) || (table != 0 && table != 1)) {
        return REFUSE(node, "B and absmax must be constant, and quant_type 0 or 1");
    }
    const int64_t count = rows * depth;
    if (codes->type != ULNA_UINT8 || rows < 1 || depth < 1 || block_size < 1 ||
        count_of(codes) != (count + 1) / 2 ||
        count_of(scales) != (count + block_size - 1) / block_size) {
        return REJECT(node, "K, N and block_size do not fit B and absmax");
    }
    const ulna_tensor_info info = {ULNA_FLOAT32, ULNA_SHAPE(rows, depth)};
    const ulna_tensor *weights = ulna_graph_new_constant(node->network, NULL, &info);
    for (int64_t i = 0; weights && i < count; i++) {
        const unsigned code = (((const uint8_t *)codes->data)[i / 2] >> (i % 2 ? 0 : 4)) & 15;
        const float scale = (float)ulna_load_real(scales, (size_t)(i / block_size));
        ((float *)weights->data)[i] = code_values[table][code] * scale;
    }
    return ulna_add_fully_connected(node->network, NULL, node->inputs[X], weights, NULL);
}

// ---- GatherBlockQuantized

// As a quantised tensor if its encoding is fixed, so that only what is picked is converted.
static const ulna_tensor *read_table(ulna_onnx_node *node) {
    const ulna_tensor *table = node->inputs[0];
    ulna_onnx_encoding encoding = {node->inputs[2], node->inputs[3],
                                   ulna_onnx_int(node, "quantize_axis", 1),
                                   ulna_onnx_int(node, "block_size", 128)};
    const int32_t bits = read_bits(node);
    if (encoding.block_size < 1) {
        return REJECT(node, "block_size must be above 0");
    }
    if (table->type == ULNA_UINT8) {
        const ulna_tensor *width =
            with_number(node, ULNA_MUL, dims_of(node, table, -1, TO_END), 8.0 / bits);
        table = ulna_onnx_unpack(node, table, bits, JOIN(node, dims_of(node, table, 0, -1), width));
        encoding.zero_point =
            ulna_onnx_unpack_zero_points(node, encoding.zero_point, bits, &encoding.scale->shape);
    }
    return ulna_onnx_is_fixed(&encoding, table)
               ? ulna_onnx_label(node, table, &encoding)
               : ulna_onnx_dequantize(node, table, &encoding, ULNA_FLOAT32);
}

// An index outside the table gives zeros.
static const ulna_tensor *map_gather(ulna_onnx_node *node) {
    const ulna_tensor *table = read_table(node);
    const int32_t rank = need_rank(node, table);
    const int32_t axis = need_axis(node, ulna_onnx_int(node, "gather_axis", 0), rank);
    const ulna_tensor *indices = cast(node, node->inputs[1], ULNA_INT64);
    const ulna_tensor *length = length_of(node, table, axis);
    const ulna_tensor *is_inside =
        binary(node, ULNA_AND, binary(node, ULNA_LESS, indices, length),
               binary(node, ULNA_GREATER_EQUAL, indices, unary(node, ULNA_NEG, length)));
    const ulna_tensor *rows = gather(node, table, keep_where(node, is_inside, indices, 0), axis);
    rows = ulna_add_convert(node->network, NULL, rows, node->inputs[2]->type, NULL);
    for (int32_t later = axis + 1; later < rank; later++) {
        is_inside = UNSQUEEZE(node, is_inside, -1);
    }
    return keep_where(node, is_inside, rows, 0);
}

const ulna_onnx_mapping ulna_onnx_block_quantized[] = {
    {"com.microsoft:GatherBlockQuantized", map_gather, 3, 4},
    {"com.microsoft:MatMulBnb4", map_matmul_bnb4, 3, 3},
    {"com.microsoft:MatMulNBits", map_matmul_nbits, 3, 6},
    {0},
};
