// Finds the layers that must not flush denormal numbers to zero. A logarithm, a division or a root
// magnifies the difference between the two. So those keep denormals, and so do the layers whose
// results reach one with no offset on the way to hide the difference.
#include "graph/values.h"
#include "optimize/optimizer.h"
#include "optimize/passes/match.h"

#include <float.h>
#include <math.h>

// Adding a denormal number to one of this size changes nothing: 2^-126 is below its last place.
#define LEAST_OFFSET 0x1p-100F

enum { MOST_LOOKED_THROUGH = 8 }; // layers, which keeps the pass linear

static bool holds_floats(const ulna_tensor *tensor) {
    return tensor && (ulna_type_is_float(tensor->type) || tensor->type == ULNA_COMPLEX64);
}

// The least of a float32 constant's elements, or of their sizes; NaN for any other tensor.
static float least_of(const ulna_tensor *tensor, bool by_size) {
    if (!tensor || !tensor->is_constant || !tensor->data || tensor->type != ULNA_FLOAT32) {
        return NAN;
    }
    const float *values = tensor->data;
    float least = INFINITY;
    for (size_t i = 0, count = ulna_tensor_count(tensor); i < count; i++) {
        least = fminf(least, by_size ? fabsf(values[i]) : values[i]);
    }
    return least;
}

// Whether its results are the same for a denormal operand as for zero.
static bool adds_offset(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY) {
        const ulna_unary_desc *desc = layer->desc;
        return (desc->function == ULNA_CLAMP && desc->alpha >= LEAST_OFFSET) ||
               (desc->function == ULNA_LINEAR && fabsf(desc->beta) >= LEAST_OFFSET);
    }
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const bool adds = function == ULNA_ADD || function == ULNA_SUB;
    if (adds || function == ULNA_MAX) {
        return least_of(layer->inputs[0], adds) >= LEAST_OFFSET ||
               least_of(layer->inputs[1], adds) >= LEAST_OFFSET;
    }
    return ulna_has_trait(layer, ULNA_GEMM) &&
           least_of(ulna_optional_input(layer, 2), true) >= LEAST_OFFSET;
}

// False for a constant, an integer, a sum with an epsilon, and the root of any of those.
static bool may_be_tiny(const ulna_tensor *x) {
    for (int depth = 0; depth < MOST_LOOKED_THROUGH; depth++) {
        const ulna_layer *layer = x->producer;
        if (!holds_floats(x) || x->is_constant || (layer && adds_offset(layer))) {
            return false;
        }
        const bool passes_on = ulna_has_trait(layer, ULNA_PICKS_ELEMENTS | ULNA_CHANGES_TYPE) ||
                               ulna_unary_function_of(layer) == ULNA_SQRT;
        if (!layer || !passes_on) {
            break;
        }
        x = layer->inputs[0];
    }
    return true;
}

// The input near whose zero the layer is infinitely steep, or NULL.
static const ulna_tensor *magnified_input(const ulna_layer *layer) {
    const ulna_unary_function unary = ulna_unary_function_of(layer);
    const ulna_binary_function binary = ulna_binary_function_of(layer);
    const float exponent = binary == ULNA_POW ? least_of(layer->inputs[1], false) : 1;
    if (unary == ULNA_SQRT || (exponent >= 0 && exponent < 1)) {
        return may_be_tiny(layer->inputs[0]) ? layer->inputs[0] : NULL;
    }
    if (unary == ULNA_LOG || unary == ULNA_RSQRT || unary == ULNA_RECIPROCAL || !(exponent >= 0)) {
        return layer->inputs[0];
    }
    return binary >= ULNA_DIV && binary <= ULNA_TRUNC_MOD ? layer->inputs[1] : NULL;
}

// Whether it sums powers, and divides by that or takes its root, with no epsilon to speak of.
static bool magnifies_own_sum(const ulna_layer *layer) {
    switch (layer->op) {
    case ULNA_OP_NORMALIZE: {
        const ulna_normalize_desc *desc = layer->desc;
        const bool bounds_root = desc->norm == ULNA_NORM_L2;
        return desc->epsilon < (bounds_root ? sqrtf(LEAST_OFFSET) : LEAST_OFFSET);
    }
    case ULNA_OP_GROUP_NORM:
        return ((const ulna_group_norm_desc *)layer->desc)->epsilon < LEAST_OFFSET;
    case ULNA_OP_LOCAL_RESPONSE_NORM:
        return ((const ulna_local_response_norm_desc *)layer->desc)->bias < LEAST_OFFSET;
    case ULNA_OP_POOL: {
        const ulna_pool_function function = ((const ulna_pool_desc *)layer->desc)->function;
        return function == ULNA_POOL_RMS || function == ULNA_POOL_LP;
    }
    default:
        return false;
    }
}

// The square of a denormal number is zero in any case, so the layers before one may flush.
static bool is_square(const ulna_layer *layer) {
    const ulna_binary_function function = ulna_binary_function_of(layer);
    return ulna_unary_function_of(layer) == ULNA_SQUARE || function == ULNA_SQUARED_DIFFERENCE ||
           (function == ULNA_MUL && layer->inputs[0] == layer->inputs[1]) ||
           (function == ULNA_POW && least_of(layer->inputs[1], false) >= 2);
}

static bool multiplies_activations(const ulna_layer *layer) {
    const bool multiplies =
        layer->op == ULNA_OP_MATMUL || ulna_binary_function_of(layer) == ULNA_MUL;
    return multiplies && !layer->inputs[0]->is_constant && !layer->inputs[1]->is_constant;
}

// What the layer divides by a number that may be tiny, or NULL.
static const ulna_tensor *dividend_of(const ulna_layer *layer) {
    const ulna_normalize_desc *norm = layer->op == ULNA_OP_NORMALIZE ? layer->desc : NULL;
    const bool divides =
        norm ? norm->norm == ULNA_NORM_L1 && magnifies_own_sum(layer)
             : ulna_binary_function_of(layer) == ULNA_DIV && may_be_tiny(layer->inputs[1]);
    return divides ? layer->inputs[0] : NULL;
}

// If `x` is a product of activations or a sum of such, as in a cosine, keeps denormals from there
// on and returns true. To go further back from a dividend would mark most of a network.
static bool keep_product(const ulna_tensor *x, int depth) {
    ulna_node *node = holds_floats(x) && depth > 0 ? ulna_node_of(x->producer) : NULL;
    if (!node) {
        return false;
    }
    ulna_layer *layer = &node->layer;
    const bool passes_on =
        layer->op == ULNA_OP_REDUCE || ulna_has_trait(layer, ULNA_PICKS_ELEMENTS);
    const bool is_product = is_square(layer) || multiplies_activations(layer) ||
                            (passes_on && keep_product(layer->inputs[0], depth - 1));
    layer->keeps_denormals |= is_product;
    return is_product;
}

static bool magnifies_within(const ulna_node *node) {
    const ulna_tensor *input = magnified_input(&node->layer);
    bool found = holds_floats(input) && !input->is_constant;
    for (const ulna_network *body = ulna_node_body(node, 0); !found && body; body = body->next) {
        for (const ulna_node *inner = body->first; inner && !found; inner = inner->next) {
            found = magnifies_within(inner);
        }
    }
    return found;
}

static bool is_denormal(float value) {
    return value != 0 && fabsf(value) < FLT_MIN;
}

// Flushed, such a scale would be 0. The scales of a constant's channels are left out: ordinary
// weights have dead channels, whose products are as good as zero.
static bool has_denormal_scale(const ulna_tensor *const *tensors, size_t count) {
    bool has = false;
    for (size_t i = 0; i < count; i++) {
        if (!tensors[i]) {
            continue;
        }
        const ulna_quantization *quantization = &tensors[i]->quantization;
        has = has || is_denormal(quantization->scale);
        for (size_t j = 0; !tensors[i]->is_constant && j < quantization->count; j++) {
            has = has || is_denormal(quantization->scales[j]);
        }
    }
    return has;
}

static void mark(const ulna_tensor *tensor, size_t stamp) {
    if (holds_floats(tensor)) {
        ulna_value_of(tensor)->mark = stamp;
    }
}

// A tensor that bears `stamp` is magnified. Within a body, any output may be, in the next
// iteration.
static void walk_back(ulna_network *network, size_t stamp) {
    for (ulna_node *node = network->last; node; node = node->previous) {
        ulna_layer *layer = &node->layer;
        bool is_magnified = ulna_node_body(node, 0) && magnifies_within(node);
        for (size_t i = 0; i < layer->output_count; i++) {
            is_magnified |= ulna_value_of(layer->outputs[i])->mark == stamp;
        }
        is_magnified = is_magnified && !adds_offset(layer);
        const ulna_tensor *input = magnified_input(layer);
        layer->keeps_denormals |= is_magnified || holds_floats(input) || magnifies_own_sum(layer);
        layer->keeps_denormals |= has_denormal_scale(layer->inputs, layer->input_count) ||
                                  has_denormal_scale(layer->outputs, layer->output_count);
        mark(input, stamp);
        keep_product(dividend_of(layer), MOST_LOOKED_THROUGH);
        for (size_t i = 0; is_magnified && !is_square(layer) && i < layer->input_count; i++) {
            mark(layer->inputs[i], stamp);
        }
        for (ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
            for (size_t output = 0; is_magnified && output < body->outputs.count; output++) {
                mark(ulna_port_tensor(&body->outputs, output), stamp);
            }
            walk_back(body, stamp);
        }
    }
}

// A state's next value is magnified in a later run, if any state's present value is.
void ulna_mark_denormals(ulna_optimizer *optimizer) {
    ulna_network *network = optimizer->network;
    const size_t stamp = ulna_graph_stamp(network);
    walk_back(network, stamp);
    bool states_matter = false;
    for (size_t i = 0; i < network->states.count; i++) {
        states_matter |= ulna_value_of(ulna_port_tensor(&network->states, i))->mark == stamp;
    }
    for (size_t i = 0; states_matter && i < network->states.count; i++) {
        mark(ulna_boundary_at(&network->states, i)->next, stamp);
    }
    if (states_matter) {
        walk_back(network, stamp);
    }
}
