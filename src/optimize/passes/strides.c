// Hoisting a stride. Where only strided 1x1 convolutions read an image, as in the first
// ResNets, the layers before them need not compute the pixels that they skip.
#include "optimize/passes/match.h"

#define MOST_DEPTH 4 // of element-wise layers to look through

static const ulna_conv_desc *conv_of(const ulna_layer *layer) {
    const bool is_flat_conv = layer && layer->op == ULNA_OP_CONV &&
                              layer->inputs[1]->shape.rank == 4 &&
                              ulna_shape_is_known(&layer->inputs[1]->shape);
    return is_flat_conv ? layer->desc : NULL;
}

// The stride of a convolution that reads single pixels, with no padding; else 1. One that must
// quantise its input takes the range of all pixels.
static int32_t skipping_stride(const ulna_layer *layer) {
    const ulna_conv_desc *desc = conv_of(layer);
    if (!desc || desc->quantize_x || desc->window.strides[0] != desc->window.strides[1]) {
        return 1;
    }
    for (int axis = 0; axis < 2; axis++) {
        const ulna_pads pads = ulna_window_pads(&desc->window, axis, 1, 1);
        if (layer->inputs[1]->shape.dims[1 + axis] != 1 || pads.before || pads.after) {
            return 1;
        }
    }
    return desc->window.strides[0];
}

static bool can_take_stride(const ulna_layer *layer) {
    const ulna_conv_desc *desc = conv_of(layer);
    bool can = desc && !layer->outputs[0]->quantization.count;
    for (int axis = 0; can && axis < 2; axis++) {
        const ulna_pads pads =
            ulna_window_pads(&desc->window, axis, 1, layer->inputs[1]->shape.dims[1 + axis]);
        can =
            desc->window.strides[axis] == 1 && pads.before <= INT32_MAX && pads.after <= INT32_MAX;
    }
    return can;
}

// Whether a maximum over one pixel copies it, encoding and all.
static bool can_pool(const ulna_tensor *x) {
    return !x->quantization.count && ulna_type_bits(x->type) <= 32;
}

// Whether each pixel of its output depends on that pixel of each input alone. A dimension that is
// unknown might broadcast, but a dimension of 1 is still 1 after a stride.
static bool keeps_pixels(const ulna_layer *layer) {
    if (!layer || (layer->op != ULNA_OP_UNARY && layer->op != ULNA_OP_BINARY) ||
        layer->outputs[0]->quantization.count) {
        return false;
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *x = layer->inputs[i];
        if (x->is_constant || x->shape.rank != 4 || x->type != layer->inputs[0]->type ||
            !can_pool(x)) {
            return false;
        }
    }
    return true;
}

// The layer that makes `x`, if nothing else needs the whole of it.
static const ulna_layer *sole_producer(const ulna_tensor *x) {
    return x->reader_count == 1 ? x->producer : NULL;
}

static bool reaches_conv(const ulna_layer *layer, int depth) {
    bool reaches = can_take_stride(layer);
    for (size_t i = 0; depth > 0 && keeps_pixels(layer) && i < layer->input_count; i++) {
        reaches |= reaches_conv(sole_producer(layer->inputs[i]), depth - 1);
    }
    return reaches;
}

static const ulna_tensor *with_stride(ulna_network *network, const ulna_layer *conv,
                                      const ulna_tensor *x, int32_t stride) {
    const ulna_window *old = &conv_of(conv)->window;
    const ulna_tensor *inputs[] = {x, conv->inputs[1], ulna_optional_input(conv, 2)};
    ulna_conv_desc desc = *conv_of(conv);
    desc.window.padding = ULNA_PADDING_EXPLICIT;
    for (int axis = 0; axis < 2; axis++) {
        const ulna_pads pads = ulna_window_pads(old, axis, 1, inputs[1]->shape.dims[1 + axis]);
        desc.window.strides[axis] = stride;
        desc.window.pads_before[axis] = (int32_t)pads.before;
        desc.window.pads_after[axis] = (int32_t)pads.after;
    }
    ulna_graph_insert_before(network, ulna_node_of(conv));
    return ulna_graph_add_like(network, ulna_node_of(conv), &desc, inputs, NULL);
}

// Every pixel at that stride of what `layer` makes. Each new layer stands before the one that it
// replaces.
static const ulna_tensor *sample(ulna_network *network, const ulna_layer *layer, int32_t stride,
                                 int depth) {
    if (can_take_stride(layer)) {
        return with_stride(network, layer, layer->inputs[0], stride);
    }
    const ulna_tensor *inputs[2] = {0};
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *x = layer->inputs[i];
        if (reaches_conv(sole_producer(x), depth - 1)) {
            inputs[i] = sample(network, x->producer, stride, depth - 1);
        } else {
            const ulna_pool_desc pick = {ULNA_POOL_MAX, .size = {1, 1},
                                         .window.strides = {stride, stride}};
            ulna_graph_insert_before(network, ulna_node_of(layer));
            inputs[i] = ulna_add_pool(network, NULL, x, &pick);
        }
    }
    ulna_graph_insert_before(network, ulna_node_of(layer));
    return ulna_graph_add_like(network, ulna_node_of(layer), NULL, inputs, NULL);
}

#define MOST_READERS 4

bool ulna_hoist_stride(ulna_network *network, ulna_node *node) {
    const int32_t stride = skipping_stride(&node->layer);
    const ulna_tensor *x = stride > 1 ? node->layer.inputs[0] : NULL;
    if (!x || x->reader_count > MOST_READERS || !reaches_conv(x->producer, MOST_DEPTH)) {
        return false;
    }
    ulna_node *readers[MOST_READERS];
    size_t count = 0;
    for (const ulna_use *use = ulna_value_of(x)->uses; use; use = use->next) {
        if (!use->node || use->slot != &use->node->layer.inputs[0] ||
            skipping_stride(&use->node->layer) != stride) {
            return false;
        }
        readers[count++] = use->node;
    }
    const ulna_tensor *sampled = sample(network, x->producer, stride, MOST_DEPTH);
    for (size_t i = 0; i < count; i++) {
        ulna_replace_layer(readers[i], with_stride(network, &readers[i]->layer, sampled, 1));
    }
    return true;
}
