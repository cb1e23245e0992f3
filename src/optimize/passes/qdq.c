// QDQ fusion: a float layer between Dequantize and Quantize layers becomes one integer layer.
#include "graph/infer.h"
#include "ops/elements.h"
#include "ops/matrix/dot_product.h"
#include "optimize/passes/match.h"

#include <math.h>

// The integer formulas multiply two scales and divide by a third. Within these, that is a float32.
#define SMALLEST_SCALE 0x1p-42F
#define LARGEST_SCALE 0x1p42F

// How far rounding a bias may move an output, as a fraction of the output's scale.
#define MOST_BIAS_ERROR 0.25

enum { X, WEIGHTS, BIAS, MOST_INPUTS = 4 };

// Whether the layer's shape rule would take other inputs.
static bool would_take(const ulna_layer *layer, const ulna_tensor *const *inputs) {
    ulna_tensor output = {.name = ""};
    ulna_tensor *outputs[] = {&output};
    ulna_op_call call = ulna_layer_call(layer, NULL);
    call.inputs = inputs;
    call.outputs = outputs;
    return ulna_infer_shapes(ulna_node_of(layer)->def, &call) == ULNA_OK;
}

static bool is_activation(const ulna_tensor *tensor) {
    const size_t bits = tensor ? ulna_type_bits(tensor->type) : 0;
    return (bits == 8 || bits == 16) && tensor->quantization.scale >= SMALLEST_SCALE &&
           tensor->quantization.scale <= LARGEST_SCALE;
}

static int32_t channel_axis(const ulna_layer *layer) {
    if (layer->op != ULNA_OP_MATMUL) {
        return 0;
    }
    const int32_t rank = layer->inputs[WEIGHTS]->shape.rank;
    const bool is_transposed = ((const ulna_matmul_desc *)layer->desc)->transpose_b;
    return rank < 2 ? -1 : rank - (is_transposed ? 2 : 1);
}

// Whether the products for each output channel have one scale, and so can be summed as integers.
static bool sums_as_integers(const ulna_layer *layer, const ulna_tensor *weights) {
    bool sums = ulna_weights_scale_by_channel(weights, channel_axis(layer));
    for (size_t i = 0; sums && (i == 0 || i < weights->quantization.count); i++) {
        sums = fabsf(ulna_scale_at(&weights->quantization, i)) <= LARGEST_SCALE;
    }
    return sums;
}

// The scale of a channel's accumulator.
static float accumulator_scale(const ulna_tensor *const *inputs, size_t channel) {
    const ulna_quantization *scales = &inputs[WEIGHTS]->quantization;
    return inputs[X]->quantization.scale * ulna_scale_at(scales, scales->count > 1 ? channel : 0);
}

static bool has_accumulator_scale(const ulna_tensor *const *inputs) {
    const ulna_tensor *bias = inputs[BIAS];
    bool is = ulna_type_bits(bias->type) >= 32 && ulna_is_quantized(bias) &&
              !bias->quantization.block_size && ulna_shape_is_known(&bias->shape);
    for (size_t i = 0; is && i < ulna_tensor_count(bias); i++) {
        const float scale = accumulator_scale(inputs, i);
        is = isnormal(scale) && fabsf((ulna_scale_at(&bias->quantization, i) / scale) - 1) < 5e-7F;
    }
    return is;
}

// The bias at the accumulator's scale. NULL if it does not fit, as in a channel whose weights have
// a scale of 0 or near it, or if that is too coarse for an output with `output_scale`.
static const ulna_tensor *quantize_bias(ulna_network *network, const ulna_tensor *const *inputs,
                                        float output_scale) {
    const ulna_tensor *bias = inputs[BIAS];
    if (has_accumulator_scale(inputs)) {
        return bias;
    }
    const bool is_8_bit = ulna_type_bits(inputs[X]->type) == 8;
    const size_t count = bias->is_constant ? ulna_tensor_count(bias) : 0;
    for (size_t i = 0; i < count; i++) {
        const double value = ulna_load_real(bias, i);
        const float scale = accumulator_scale(inputs, i);
        const double stored = isnormal(scale) ? rint(value / scale) : 0;
        if (!(fabs(stored) <= (is_8_bit ? INT32_MAX : 0x1p62) &&
              fabs((stored * scale) - value) <= MOST_BIAS_ERROR * output_scale)) {
            return NULL;
        }
    }
    float *scales = count ? ULNA_GRAPH_NEW(network, float, count) : NULL;
    if (!scales) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        scales[i] = accumulator_scale(inputs, i);
    }
    const ulna_tensor_info info = {
        is_8_bit ? ULNA_INT32 : ULNA_INT64, bias->shape, {.count = count, .scales = scales}};
    const ulna_tensor *stored = ulna_graph_new_constant(network, bias->name, &info);
    for (size_t i = 0; stored && i < count; i++) {
        const double quotient = isnormal(scales[i]) ? ulna_load_real(bias, i) / scales[i] : 0;
        ulna_store_integer(stored, i, llrint(quotient));
    }
    return stored;
}

// An integer softmax has weights of 23 bits, which must be finer than the output's steps.
static bool is_precise_for(const ulna_layer *layer, const ulna_tensor *y) {
    return layer->op != ULNA_OP_SOFTMAX || y->quantization.scale >= 0x1p-20F;
}

static const ulna_tensor *integer_layer(ulna_network *network, const ulna_layer *layer,
                                        const ulna_tensor *y) {
    const ulna_node *node = ulna_node_of(layer);
    const bool is_gemm = ulna_has_trait(layer, ULNA_GEMM);
    const ulna_tensor *inputs[MOST_INPUTS] = {0};
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const ulna_tensor *stored = ulna_match_dequantized(input);
        const bool is_operand = input && !ulna_has_bit(node->def->parameter_inputs, i);
        inputs[i] = is_operand && stored ? stored : input;
        if (is_operand && !ulna_is_quantized(inputs[i]) && !(is_gemm && i == BIAS)) {
            return NULL;
        }
    }
    if (is_gemm && layer->op != ULNA_OP_MATMUL && inputs[WEIGHTS] &&
        !inputs[WEIGHTS]->is_constant) {
        return NULL; // floats have more kernels for computed weights: depthwise and transposed
    }
    if (!is_activation(inputs[X]) || (layer->op == ULNA_OP_BINARY && !is_activation(inputs[1])) ||
        (is_gemm && !sums_as_integers(layer, inputs[WEIGHTS])) || !is_precise_for(layer, y) ||
        !would_take(layer, inputs)) {
        return NULL;
    }
    if (is_gemm && inputs[BIAS]) {
        inputs[BIAS] = quantize_bias(network, inputs, y->quantization.scale);
        if (!inputs[BIAS]) {
            return NULL;
        }
    }
    return ulna_add_op(network, layer->op, layer->name, layer->desc, node->def->desc_size, inputs,
                       layer->input_count);
}

// Each part is requantised, which most often comes to nothing.
static const ulna_tensor *integer_concat(ulna_network *network, const ulna_layer *layer,
                                         const ulna_tensor *y) {
    for (size_t i = 0; i < layer->input_count; i++) {
        if (!ulna_match_dequantized(layer->inputs[i])) {
            return NULL;
        }
    }
    const ulna_tensor **parts = ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->input_count);
    for (size_t i = 0; parts && i < layer->input_count; i++) {
        parts[i] = ulna_add_convert(network, NULL, layer->inputs[i], y->type, &y->quantization);
    }
    return parts ? ulna_graph_add_like(network, ulna_node_of(layer), NULL, parts, NULL) : NULL;
}

// A layer that must quantise its own input needs floats.
static bool has_integer_form(const ulna_layer *layer) {
    return ulna_has_trait(layer, ULNA_FUSES_QDQ) &&
           ulna_dynamic_scope_of(layer) != ULNA_WHOLE_INPUT && layer->input_count <= MOST_INPUTS;
}

bool ulna_fuse_qdq(ulna_network *network, ulna_node *node) {
    if (node->layer.op != ULNA_OP_CONVERT) {
        return false;
    }
    const ulna_tensor *real = node->layer.inputs[0];
    const ulna_tensor *y = node->layer.outputs[0];
    const ulna_layer *layer = real->reader_count == 1 ? real->producer : NULL;
    if (!layer || real->type != ULNA_FLOAT32 || !is_activation(y)) {
        return false;
    }
    const ulna_tensor *made = NULL;
    if (layer->op == ULNA_OP_TRANSPOSE || layer->op == ULNA_OP_RESHAPE) {
        // Quantising moves up, towards the layer that computes.
        const ulna_tensor *inputs[] = {
            ulna_add_convert(network, NULL, layer->inputs[0], y->type, &y->quantization),
            layer->inputs[1]};
        made = ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL);
    } else if (layer->op == ULNA_OP_CONCAT) {
        made = integer_concat(network, layer, y);
    } else if (has_integer_form(layer)) {
        made = integer_layer(network, layer, y);
    }
    if (made) {
        ulna_value_of(made)->tensor.name = "";
    }
    return made &&
           ulna_replace_layer(node, ulna_encode_as(network, made, y->type, &y->quantization));
}

// Under float activations too, a matrix product reads its weights as they are stored.
bool ulna_keep_weights_quantized(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *stored =
        layer->op == ULNA_OP_MATMUL ? ulna_match_dequantized(layer->inputs[WEIGHTS]) : NULL;
    if (!stored || !stored->is_constant || layer->inputs[X]->type != ULNA_FLOAT32) {
        return false;
    }
    const ulna_tensor *inputs[] = {layer->inputs[X], stored, layer->inputs[BIAS]};
    return would_take(layer, inputs) &&
           ulna_replace_layer(node, ulna_graph_add_like(network, node, NULL, inputs, NULL));
}
