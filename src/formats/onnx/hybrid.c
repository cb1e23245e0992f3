// Float activations with quantised weights: dynamic quantisation.
//
// ONNX Runtime's quantiser writes a dynamic matrix product, and likewise a convolution, as
//
//   q, s, z = DynamicQuantizeLinear(x)
//   Mul(Cast(MatMulInteger(q, weights, z, zero points)), Mul(s, scales))
//
// Its older versions add a bias to the sums before the Cast, in units that each run works out.
//
// Each node is mapped as it stands, with a note on what it made. The last Mul follows the notes and
// makes one layer that quantises its input, and the rest is erased once nothing is found to read
// it.
#include "formats/onnx/hybrid.h"

#include "formats/onnx/encoding.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/window.h"

// On the integers of a DynamicQuantizeLinear, and then on their product with some weights.
typedef struct note {
    const ulna_tensor *x, *scale, *zero_point, *q;
    const ulna_tensor *weights, *weight_zero_point;
    ulna_onnx_conv convolution; // of rank 0 for a matrix product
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
    const ulna_tensor *exact_zero = binary(node, ULNA_DIV, unary(node, ULNA_NEG, low), scale);
    const ulna_onnx_encoding encoding = {
        scale, cast(node, unary(node, ULNA_ROUND, exact_zero), ULNA_UINT8)};
    node->outputs[1] = encoding.scale;
    node->outputs[2] = encoding.zero_point;
    const ulna_tensor *y = ulna_onnx_quantize(node, x, &encoding, ULNA_UINT8);
    leave_note(node, y, &(note){x, encoding.scale, encoding.zero_point, y});
    return y;
}

// ---- ConvInteger and MatMulInteger

enum { X, WEIGHTS, X_ZERO_POINT, WEIGHT_ZERO_POINT };

// A scale of 1 for each zero point, or NULL.
static const ulna_tensor *unit_scales(ulna_onnx_node *node, const ulna_tensor *zero_point) {
    const size_t count = has_values(zero_point) ? ulna_tensor_count(zero_point) : 1;
    float *ones = ULNA_ONNX_NEW(node, float, count);
    for (size_t i = 0; ones && i < count; i++) {
        ones[i] = 1;
    }
    const ulna_tensor_info info = {ULNA_FLOAT32, ULNA_SHAPE((int64_t)count)};
    return ones ? ulna_add_constant(node->network, NULL, &info, ones, count * sizeof *ones) : NULL;
}

// An operand as a quantised tensor whose scales are 1, which keeps the sums exact. A zero point
// that cannot be a part of its encoding is subtracted first, in 16 bits.
static const ulna_tensor *as_unscaled(ulna_onnx_node *node, const ulna_tensor *x,
                                      const ulna_onnx_encoding *encoding, bool can_encode) {
    if (!encoding->zero_point || (can_encode && ulna_onnx_is_fixed(encoding, x))) {
        return ulna_onnx_label(node, x, encoding);
    }
    const ulna_tensor *zero_point = ulna_onnx_spread(node, encoding->zero_point, encoding, x);
    const ulna_tensor *centred =
        binary(node, ULNA_SUB, cast(node, x, ULNA_INT16), cast(node, zero_point, ULNA_INT16));
    return ulna_onnx_label(node, centred, &(ulna_onnx_encoding){unit_scales(node, NULL)});
}

static const ulna_tensor *multiply(ulna_onnx_node *node, const ulna_onnx_conv *convolution,
                                   const ulna_tensor *x, const ulna_tensor *weights) {
    return convolution->rank ? ulna_onnx_convolve_by(node, x, weights, NULL, convolution)
                             : ulna_add_matmul(node->network, NULL, x, weights, NULL, NULL);
}

static const ulna_tensor *sum_products(ulna_onnx_node *node, const ulna_onnx_conv *convolution) {
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_onnx_encoding encodings[] = {
        {unit_scales(node, inputs[X_ZERO_POINT]), inputs[X_ZERO_POINT], convolution->rank ? 1 : -2},
        {unit_scales(node, inputs[WEIGHT_ZERO_POINT]), inputs[WEIGHT_ZERO_POINT],
         convolution->rank ? 0 : -1}};
    const ulna_tensor *weights =
        as_unscaled(node, inputs[WEIGHTS], &encodings[WEIGHTS],
                    rank_of(inputs[WEIGHT_ZERO_POINT]) <= 1 && rank_of(inputs[WEIGHTS]) > 1);
    const ulna_tensor *x =
        as_unscaled(node, inputs[X], &encodings[X], count_of(encodings[X].scale) == 1);
    if (type_of(weights) == ULNA_INT16) { // kernels multiply words by words only
        x = ulna_add_convert(node->network, NULL, x, ULNA_INT16, &(ulna_quantization){.scale = 1});
    }
    return ulna_onnx_round_to(node, multiply(node, convolution, x, weights),
                              &(ulna_onnx_encoding){unit_scales(node, NULL)}, ULNA_INT32);
}

static const ulna_tensor *map_integer_product(ulna_onnx_node *node) {
    const bool convolves = node->variant == ULNA_OP_CONV;
    const ulna_onnx_conv convolution =
        convolves ? ulna_onnx_read_convolution(node, node->inputs[WEIGHTS]) : (ulna_onnx_conv){0};
    const ulna_tensor *y = sum_products(node, &convolution);
    const note *quantized = note_on(node, node->inputs[X]);
    if (quantized && !quantized->weights && quantized->zero_point == node->inputs[X_ZERO_POINT]) {
        note product = *quantized;
        product.weights = node->inputs[WEIGHTS];
        product.weight_zero_point = node->inputs[WEIGHT_ZERO_POINT];
        product.convolution = convolution;
        leave_note(node, y, &product);
    }
    return y;
}

// ---- The whole chain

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

// NULL if the scales cannot be the weights'.
static const ulna_tensor *scaled_product(ulna_onnx_node *node, const note *product,
                                         const ulna_tensor *scales) {
    const ulna_onnx_encoding encoding = {scales, product->weight_zero_point, 1};
    ulna_onnx_conv convolution = product->convolution;
    const ulna_tensor *y =
        convolution.rank
            ? NULL
            : ulna_onnx_dynamic_product(node, product->x, product->weights, &encoding, NULL);
    if (y || count_of(scales) != 1 || rank_of(scales) > 1 || rank_of(product->weights) < 2 ||
        (encoding.zero_point && count_of(encoding.zero_point) != 1)) {
        return y;
    }
    if (convolution.rank && ulna_onnx_is_fixed(&encoding, product->weights)) {
        convolution.desc.quantize_x = true;
        return multiply(node, &convolution, product->x,
                        ulna_onnx_label(node, product->weights, &encoding));
    }
    // Both sides are quantised in the run, as in attention, or the weights are a batch.
    const ulna_onnx_encoding found = {product->scale, product->zero_point};
    return multiply(node, &convolution,
                    ulna_onnx_dequantize(node, product->q, &found, ULNA_FLOAT32),
                    ulna_onnx_dequantize(node, product->weights, &encoding, ULNA_FLOAT32));
}

// The operands of the Binary layer of that function which makes a tensor, or NULL.
static const ulna_tensor *const *operands_of(const ulna_tensor *tensor,
                                             ulna_binary_function function) {
    const ulna_node *made = ulna_producer_if(tensor, ULNA_OP_BINARY);
    return made && ((const ulna_binary_desc *)made->layer.desc)->function == function
               ? made->layer.inputs
               : NULL;
}

// The note on the product that gives these integers, with `*bias` if that is added to it; or NULL.
static const note *product_in(const ulna_onnx_node *node, const ulna_tensor *sums,
                              const ulna_tensor **bias) {
    const ulna_tensor *const *terms = operands_of(sums, ULNA_ADD);
    for (size_t i = 0; i < (terms ? 2 : 1); i++) {
        const note *product = note_on(node, terms ? terms[i] : sums);
        if (product && product->weights) {
            *bias = terms ? terms[1 - i] : NULL;
            return product;
        }
    }
    return NULL;
}

static const ulna_tensor *fuse_dynamic_product(ulna_onnx_node *node, const ulna_tensor *sums,
                                               const ulna_tensor *factor) {
    const ulna_node *converted = ulna_producer_if(sums, ULNA_OP_CAST);
    const ulna_tensor *const *scales = operands_of(factor, ULNA_MUL);
    const ulna_tensor *bias = NULL;
    const note *product = converted ? product_in(node, converted->layer.inputs[0], &bias) : NULL;
    if (!product || sums->type != ULNA_FLOAT32 || !scales ||
        (scales[0] != product->scale && scales[1] != product->scale)) {
        return NULL;
    }
    const ulna_tensor *weight_scales = scales[0] == product->scale ? scales[1] : scales[0];
    const ulna_tensor *y = scaled_product(node, product, weight_scales);
    ulna_list *replaced = &node->scope->importer->replaced;
    if (y && !(ulna_list_append(replaced, node->scratch, converted) &&
               ulna_list_append(replaced, node->scratch, ulna_node_of(factor->producer)))) {
        ulna_graph_check(node->network, NULL);
    }
    if (!y || !bias) {
        return y;
    }
    return binary(node, ULNA_ADD, y,
                  binary(node, ULNA_MUL, cast(node, bias, ULNA_FLOAT32), factor));
}

static const ulna_tensor *map_mul(ulna_onnx_node *node) {
    const ulna_tensor *y = fuse_dynamic_product(node, node->inputs[0], node->inputs[1]);
    y = y ? y : fuse_dynamic_product(node, node->inputs[1], node->inputs[0]);
    return y ? y : binary(node, ULNA_MUL, node->inputs[0], node->inputs[1]);
}

const ulna_onnx_mapping ulna_onnx_hybrid[] = {
    {"ConvInteger", map_integer_product, 2, 4, ULNA_OP_CONV},
    {"DynamicQuantizeLinear", map_dynamic_quantize, 1, 1},
    {"MatMulInteger", map_integer_product, 2, 4, ULNA_OP_MATMUL},
    {"Mul", map_mul, 2, 2},
    {0},
};
