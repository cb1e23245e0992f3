// Turning dequantise, compute, quantise into one integer layer.
#include "graph/infer.h"
#include "optimize/passes/arithmetic.h"
#include "optimize/passes/match.h"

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
    return (bits == 8 || bits == 16) && tensor->quantization.scale != 0;
}

static bool is_matrix_layer(const ulna_layer *layer) {
    return layer->op == ULNA_OP_CONV || layer->op == ULNA_OP_CONV_TRANSPOSE ||
           (layer->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)layer->desc)->quantize_a);
}

// A float bias in the units of the integer sum.
static const ulna_tensor *quantize_bias(ulna_network *network, const ulna_tensor *const *inputs) {
    const size_t count = ulna_tensor_count(inputs[BIAS]);
    float *scales = ULNA_GRAPH_NEW(network, float, count);
    for (size_t i = 0; scales && i < count; i++) {
        scales[i] =
            inputs[X]->quantization.scale * ulna_scale_at(&inputs[WEIGHTS]->quantization, i);
    }
    const ulna_type type = ulna_type_bits(inputs[X]->type) == 8 ? ULNA_INT32 : ULNA_INT64;
    return ulna_add_convert(network, NULL, inputs[BIAS], type,
                            &(ulna_quantization){.count = count, .scales = scales});
}

static const ulna_tensor *integer_layer(ulna_network *network, const ulna_layer *layer) {
    const ulna_node *node = ulna_node_of(layer);
    const ulna_tensor *inputs[MOST_INPUTS] = {0};
    const ulna_tensor *float_bias = NULL;
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const bool stays =
            !input || ulna_is_quantized(input) || ulna_has_bit(node->def->parameter_inputs, i);
        inputs[i] = stays ? input : ulna_match_dequantized(input);
        if (input && !inputs[i] && !(is_matrix_layer(layer) && i == BIAS && input->is_constant)) {
            return NULL;
        }
        float_bias = input && !inputs[i] ? input : float_bias;
    }
    if (!is_activation(inputs[X]) || (layer->op == ULNA_OP_BINARY && !is_activation(inputs[1])) ||
        !would_take(layer, inputs)) {
        return NULL;
    }
    if (float_bias) {
        inputs[BIAS] = float_bias;
        inputs[BIAS] = quantize_bias(network, inputs);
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

static bool has_integer_form(const ulna_layer *layer) {
    static const ulna_op ops[] = {ULNA_OP_UNARY,   ULNA_OP_BINARY, ULNA_OP_POOL,
                                  ULNA_OP_SOFTMAX, ULNA_OP_REDUCE, ULNA_OP_RESIZE};
    bool has = is_matrix_layer(layer);
    for (size_t i = 0; !has && i < ULNA_COUNT_OF(ops); i++) {
        has = layer->op == ops[i];
    }
    return has && layer->input_count <= MOST_INPUTS;
}

bool ulna_make_integer_layer(ulna_network *network, ulna_node *node) {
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
    if (layer->op == ULNA_OP_TRANSPOSE ||
        layer->op == ULNA_OP_RESHAPE) { // quantise first, to meet what computes
        const ulna_tensor *inputs[] = {
            ulna_add_convert(network, NULL, layer->inputs[0], y->type, &y->quantization),
            layer->inputs[1]};
        made = ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL);
    } else if (layer->op == ULNA_OP_CONCAT) {
        made = integer_concat(network, layer, y);
    } else if (has_integer_form(layer)) {
        made = integer_layer(network, layer);
    }
    if (made) {
        ulna_value_of(made)->tensor.name = "";
    }
    return made && ulna_become(node, ulna_encode_as(network, made, y->type, &y->quantization));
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
           ulna_become(node, ulna_graph_add_like(network, node, NULL, inputs, NULL));
}
