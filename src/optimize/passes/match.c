#include "optimize/passes/match.h"

#include "base/half.h"

#include <math.h>

const ulna_layer *ulna_match(const ulna_tensor *tensor, ulna_op op) {
    return ulna_producer_if(tensor, op) && tensor->reader_count == 1 ? tensor->producer : NULL;
}

bool ulna_is_float32_layer(const ulna_layer *layer) {
    bool all = layer->outputs[0]->type == ULNA_FLOAT32;
    for (size_t i = 0; all && i < layer->input_count; i++) {
        all = !layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT32 ||
              ulna_has_bit(ulna_node_of(layer)->def->parameter_inputs, i);
    }
    return all;
}

static bool has_one_reader(const ulna_tensor *tensor) {
    return tensor && tensor->reader_count == 1;
}

const ulna_layer *ulna_match_shared_binary(const ulna_tensor *tensor,
                                           ulna_binary_function function) {
    const ulna_layer *layer = tensor ? tensor->producer : NULL;
    const bool is = layer && ulna_binary_function_of(layer) == function;
    return is && ulna_is_float32_layer(layer) ? layer : NULL;
}

const ulna_layer *ulna_match_binary(const ulna_tensor *tensor, ulna_binary_function function) {
    return has_one_reader(tensor) ? ulna_match_shared_binary(tensor, function) : NULL;
}

const ulna_tensor *ulna_match_shared_unary(const ulna_tensor *tensor,
                                           ulna_unary_function function) {
    const ulna_layer *layer = tensor ? tensor->producer : NULL;
    const bool is = layer && ulna_unary_function_of(layer) == function;
    return is && ulna_is_float32_layer(layer) ? layer->inputs[0] : NULL;
}

const ulna_tensor *ulna_match_unary(const ulna_tensor *tensor, ulna_unary_function function) {
    return has_one_reader(tensor) ? ulna_match_shared_unary(tensor, function) : NULL;
}

const ulna_tensor *ulna_other_operand(const ulna_layer *binary, const ulna_tensor *known) {
    for (size_t i = 0; binary && i < 2; i++) {
        if (binary->inputs[i] == known) {
            return binary->inputs[1 - i];
        }
    }
    return NULL;
}

bool ulna_match_scalar(const ulna_tensor *tensor, const ulna_tensor *other, float *value) {
    if (!tensor || !tensor->is_constant || tensor->type != ULNA_FLOAT32 ||
        ulna_tensor_count(tensor) != 1 ||
        (tensor->shape.rank > 0 && tensor->shape.rank > other->shape.rank)) {
        return false;
    }
    *value = *(const float *)tensor->data;
    return !isnan(*value);
}

static bool is_close(float value, float wanted) {
    return fabsf(value - wanted) <= 1e-5F * fabsf(wanted);
}

static float as_float16(float value) {
    return ulna_float16_to_float(ulna_float_to_float16(value));
}

// A float16 file has the nearest float16 to a factor, or to the divisor that stands for it.
bool ulna_is_about(float value, float wanted) {
    return is_close(value, wanted) || is_close(value, as_float16(wanted)) ||
           is_close(value, 1 / as_float16(1 / wanted));
}

const ulna_tensor *ulna_match_offset(const ulna_tensor *tensor, float *offset) {
    const ulna_layer *sum = ulna_match_binary(tensor, ULNA_ADD);
    for (size_t i = 0; sum && i < 2; i++) {
        if (ulna_match_scalar(sum->inputs[i], sum->inputs[1 - i], offset)) {
            return sum->inputs[1 - i];
        }
    }
    return NULL;
}

bool ulna_clamp_bounds(const ulna_layer *layer, float *low, float *high) {
    const ulna_unary_desc *desc = layer && layer->op == ULNA_OP_UNARY ? layer->desc : NULL;
    if (!desc || (desc->function != ULNA_RELU && desc->function != ULNA_CLAMP)) {
        return false;
    }
    *low = desc->function == ULNA_RELU ? 0 : desc->alpha;
    *high = desc->function == ULNA_RELU ? INFINITY : desc->beta;
    return *low <= *high;
}

const ulna_tensor *ulna_match_dequantized(const ulna_tensor *tensor) {
    const ulna_node *convert = ulna_producer_if(tensor, ULNA_OP_CONVERT);
    return convert && tensor->type == ULNA_FLOAT32 && ulna_is_quantized(convert->layer.inputs[0])
               ? convert->layer.inputs[0]
               : NULL;
}

static void add_factor(ulna_product *product, const ulna_tensor *tensor, size_t times) {
    for (; times; times--, product->count++) {
        if (product->count < ULNA_MOST_FACTORS) {
            product->factors[product->count] = tensor;
        }
    }
}

static void flatten(ulna_product *product, const ulna_tensor *tensor, bool is_root, int depth);

static bool flatten_binary(ulna_product *product, const ulna_layer *layer, int depth) {
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const ulna_tensor *a = layer->inputs[0];
    const ulna_tensor *b = layer->inputs[1];
    float scalar = 0;
    for (size_t i = 0; function == ULNA_MUL && i < 2; i++) {
        if (ulna_match_scalar(layer->inputs[i], layer->inputs[1 - i], &scalar)) {
            product->coefficient *= scalar;
        } else {
            flatten(product, layer->inputs[i], false, depth);
        }
    }
    if (function == ULNA_DIV && ulna_match_scalar(b, a, &scalar)) {
        product->coefficient /= scalar;
        flatten(product, a, false, depth);
        return true;
    }
    if (function == ULNA_POW && ulna_match_scalar(b, a, &scalar) && (scalar == 2 || scalar == 3)) {
        add_factor(product, a, (size_t)scalar);
        return true;
    }
    return function == ULNA_MUL;
}

static void flatten(ulna_product *product, const ulna_tensor *tensor, bool is_root, int depth) {
    const ulna_layer *layer =
        depth && (is_root || tensor->reader_count == 1) ? tensor->producer : NULL;
    if (layer && layer->op == ULNA_OP_BINARY && ulna_is_float32_layer(layer) &&
        flatten_binary(product, layer, depth - 1)) {
        return;
    }
    const bool is_square =
        ulna_unary_function_of(layer) == ULNA_SQUARE && ulna_is_float32_layer(layer);
    add_factor(product, is_square ? layer->inputs[0] : tensor, is_square ? 2 : 1);
}

ulna_product ulna_match_product(const ulna_tensor *tensor, bool is_root) {
    ulna_product product = {1};
    if (tensor) {
        flatten(&product, tensor, is_root, ULNA_MOST_FACTORS);
    }
    product.count = product.count <= ULNA_MOST_FACTORS ? product.count : 0;
    return product;
}

bool ulna_is_monomial(const ulna_product *product, float coefficient, const ulna_tensor *x,
                      size_t power) {
    bool is = product->count == power && ulna_is_about(product->coefficient, coefficient);
    for (size_t i = 0; is && i < power; i++) {
        is = product->factors[i] == x;
    }
    return is;
}
