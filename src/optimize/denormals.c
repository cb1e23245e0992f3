// Finds the layers that must not flush denormal numbers to zero: those with a pole at zero, such as
// Log and Div, and those whose results reach one with no offset on the way to hide the difference.
#include "graph/values.h"
#include "optimize/optimizer.h"

#include <math.h>
#include <ulna/ops/elementwise.h>

// Adding a denormal number to one of this size changes nothing: 2^-126 is below its last place.
#define LEAST_OFFSET 0x1p-100F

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

// The input at whose zero the layer gives an infinity or NaN, or NULL.
static const ulna_tensor *pole_of(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY) {
        const ulna_unary_function function = ((const ulna_unary_desc *)layer->desc)->function;
        const bool has_pole =
            function == ULNA_LOG || function == ULNA_RSQRT || function == ULNA_RECIPROCAL;
        return has_pole ? layer->inputs[0] : NULL;
    }
    if (layer->op != ULNA_OP_BINARY) {
        return NULL;
    }
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    if (function == ULNA_POW) {
        return least_of(layer->inputs[1], false) >= 0 ? NULL : layer->inputs[0];
    }
    return function >= ULNA_DIV && function <= ULNA_TRUNC_MOD ? layer->inputs[1] : NULL;
}

// Whether its results are the same for a denormal operand as for zero.
static bool adds_offset(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY) {
        const ulna_unary_desc *desc = layer->desc;
        return (desc->function == ULNA_CLAMP && desc->alpha >= LEAST_OFFSET) ||
               (desc->function == ULNA_LINEAR && fabsf(desc->beta) >= LEAST_OFFSET);
    }
    if (layer->op == ULNA_OP_BINARY) {
        const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
        const bool adds = function == ULNA_ADD || function == ULNA_SUB;
        return (adds || function == ULNA_MAX) &&
               (least_of(layer->inputs[0], adds) >= LEAST_OFFSET ||
                least_of(layer->inputs[1], adds) >= LEAST_OFFSET);
    }
    return ulna_has_trait(layer, ULNA_GEMM) &&
           least_of(ulna_optional_input(layer, 2), true) >= LEAST_OFFSET;
}

static bool has_pole_within(const ulna_node *node) {
    const ulna_tensor *pole = pole_of(&node->layer);
    bool found = holds_floats(pole) && !pole->is_constant;
    const ulna_network *body = NULL;
    for (size_t i = 0; !found && (body = ulna_node_body(node, i)); i++) {
        for (const ulna_node *inner = body->first; inner && !found; inner = inner->next) {
            found = has_pole_within(inner);
        }
    }
    return found;
}

static void mark(const ulna_tensor *tensor, size_t stamp) {
    if (holds_floats(tensor)) {
        ulna_value_of(tensor)->mark = stamp;
    }
}

// A tensor that bears `stamp` reaches a pole. Within a body, any output may, in the next iteration.
static void walk_back(ulna_network *network, size_t stamp) {
    for (ulna_node *node = network->last; node; node = node->previous) {
        ulna_layer *layer = &node->layer;
        bool reaches_pole = ulna_node_body(node, 0) && has_pole_within(node);
        for (size_t i = 0; i < layer->output_count; i++) {
            reaches_pole |= ulna_value_of(layer->outputs[i])->mark == stamp;
        }
        reaches_pole = reaches_pole && !adds_offset(layer);
        layer->keeps_denormals = reaches_pole || holds_floats(pole_of(layer));
        mark(pole_of(layer), stamp);
        for (size_t i = 0; reaches_pole && i < layer->input_count; i++) {
            mark(layer->inputs[i], stamp);
        }
        ulna_network *body = NULL;
        for (size_t i = 0; (body = ulna_node_body(node, i)); i++) {
            for (size_t output = 0; reaches_pole && output < body->outputs.count; output++) {
                mark(ulna_port_tensor(&body->outputs, output), stamp);
            }
            walk_back(body, stamp);
        }
    }
}

// A state's next value reaches a pole in a later run, if any state's present value does.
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
