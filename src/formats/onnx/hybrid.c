// Float activations with quantised weights: dynamic quantisation.
//
// ONNX Runtime's quantiser writes a dynamic matrix product as
//
//   q, s, z = DynamicQuantizeLinear(x)
//   Mul(Cast(MatMulInteger(q, weights, z, zero points)), Mul(s, scales))
//
// Each node is mapped as it stands, with a note on what it made. The last Mul follows the notes and
// makes one MatMul with `quantize_a`, and the rest is erased once nothing is found to read it.
#include "formats/onnx/hybrid.h"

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

const ulna_tensor *ulna_onnx_dynamic_product(ulna_onnx_node *node, const ulna_tensor *x,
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

const ulna_tensor *ulna_onnx_before_quantizing(const ulna_onnx_node *node, const ulna_tensor *q,
                                               const ulna_onnx_encoding *encoding) {
    const note *made = note_on(node, q);
    const bool fits = made && !made->weights && made->scale == encoding->scale &&
                      made->zero_point == encoding->zero_point;
    return fits ? made->x : NULL;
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
    const ulna_tensor *y =
        ulna_onnx_dynamic_product(node, product->x, product->weights, &encoding, NULL);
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

const ulna_onnx_mapping ulna_onnx_hybrid[] = {
    {"ConvInteger", map_conv_integer, 2, 4},
    {"DynamicQuantizeLinear", map_dynamic_quantize, 1, 1},
    {"MatMulInteger", map_matmul_integer, 2, 4},
    {"Mul", map_mul, 2, 2},
    {0},
};
