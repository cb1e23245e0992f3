// Folding a Pad of zeros into the window of the convolution or pooling after it.
#include "ops/elements.h"
#include "ops/rules.h"
#include "optimize/passes/match.h"
#include "semantics/quantized.h"

static bool pads_with_zero(const ulna_layer *pad) {
    const ulna_tensor *value = pad->inputs[2];
    return ((const ulna_pad_desc *)pad->desc)->mode == ULNA_PAD_CONSTANT &&
           (!value || (value->is_constant && ulna_is_real(value) && ulna_load_real(value, 0) == 0));
}

// Adds the Pad's amounts to the window's. False if it crops, or pads the batch or the channels.
static bool add_pads_to_window(ulna_window *window, const ulna_layer *pad) {
    const ulna_tensor *pads = pad->inputs[1];
    const ulna_tensor *axes = pad->inputs[3];
    const int32_t rank = pad->inputs[0]->shape.rank;
    if (rank < 0 || !pads->is_constant || (axes && !axes->is_constant) ||
        window->padding != ULNA_PADDING_EXPLICIT) {
        return false;
    }
    const size_t count = ulna_tensor_count(pads) / 2;
    for (size_t i = 0; i < count; i++) {
        const int64_t axis = axes ? (ulna_parameter_at(axes, i) + rank) % rank : (int64_t)i;
        const int64_t before = ulna_parameter_at(pads, pads->shape.rank == 2 ? 2 * i : i);
        const int64_t after =
            ulna_parameter_at(pads, pads->shape.rank == 2 ? (2 * i) + 1 : count + i);
        if (!before && !after) {
            continue;
        }
        if (axis == 0 || axis == rank - 1 || before < 0 || after < 0 ||
            before > INT16_MAX - window->pads_before[axis - 1] ||
            after > INT16_MAX - window->pads_after[axis - 1]) {
            return false;
        }
        window->pads_before[axis - 1] += (int32_t)before;
        window->pads_after[axis - 1] += (int32_t)after;
    }
    return true;
}

// Pooling refuses an empty axis with room for a window in the pads, which after a Pad is not empty.
static bool window_accepts_axis(const ulna_window *window, const ulna_tensor *x, int axis,
                                int64_t taps) {
    const int64_t pads = (int64_t)window->pads_before[axis] + window->pads_after[axis];
    return x->shape.dims[1 + axis] > 0 || pads <= (taps - 1) * window->dilations[axis];
}

static bool is_never_negative(const ulna_tensor *x) {
    float low = 0;
    float high = 0;
    if (x->quantization.scale != 0 && x->quantization.zero_point == ulna_type_range(x->type).min) {
        return true;
    }
    return ulna_clamp_bounds(x->producer, &low, &high) && low >= 0;
}

// A window leaves padding out where a Pad puts zeros in, which is the same only in these cases.
static bool pool_takes_zeros(ulna_pool_desc *desc, const ulna_tensor *x) {
    bool has_pads = false;
    for (int axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        has_pads = has_pads || desc->window.pads_before[axis] || desc->window.pads_after[axis];
    }
    if (desc->global || desc->ceil_mode) {
        return false;
    }
    if (desc->function == ULNA_POOL_AVERAGE && (desc->count_padding || !has_pads)) {
        desc->count_padding = true;
        return true;
    }
    return desc->function == ULNA_POOL_MAX && is_never_negative(x);
}

bool ulna_fold_pad(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const bool has_window = layer->op == ULNA_OP_CONV || layer->op == ULNA_OP_POOL;
    const ulna_node *pad = has_window ? ulna_producer_if(layer->inputs[0], ULNA_OP_PAD) : NULL;
    if (!pad || !pads_with_zero(&pad->layer)) {
        return false;
    }
    const ulna_tensor *x = pad->layer.inputs[0];
    const ulna_tensor *inputs[] = {x, ulna_optional_input(layer, 1), ulna_optional_input(layer, 2)};
    if (layer->op == ULNA_OP_CONV) {
        ulna_conv_desc desc = *(const ulna_conv_desc *)layer->desc;
        return add_pads_to_window(&desc.window, &pad->layer) &&
               ulna_replace_layer(node, ulna_graph_add_like(network, node, &desc, inputs, NULL));
    }
    ulna_pool_desc desc = *(const ulna_pool_desc *)layer->desc;
    bool folds = pool_takes_zeros(&desc, x) && add_pads_to_window(&desc.window, &pad->layer);
    for (int axis = 0; folds && axis < x->shape.rank - 2; axis++) {
        folds = window_accepts_axis(&desc.window, x, axis, desc.size[axis]);
    }
    return folds &&
           ulna_replace_layer(node, ulna_graph_add_like(network, node, &desc, inputs, NULL));
}
