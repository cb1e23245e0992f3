// Float16 and bfloat16 as storage: the tensors between layers become float32.
//
// Layers are changed in place. What stays narrow is the ports and states, also of bodies; the
// layers that a plug-in takes as they are; weights of products and convolutions, and tables that
// are gathered from; and data that only moves from one of those to another. Conversions join the
// two sides.
#include "graph/infer.h"
#include "graph/values.h"
#include "optimize/placement/placement.h"
#include "semantics/strided_copy.h"

#include <ulna/ops.h>

enum { WEIGHTS = 1, ATTENTION_MASK = 3 };

// How a tensor is used further on, seen through layers that only pass its values along.
typedef enum usage {
    STORED = 1 << 0, // something needs it in its narrow type
    LOGITS = 1 << 1, // a softmax reads it
    MASK = 1 << 2,   // it is one of the terms or choices that make a softmax's input
} usage;

typedef struct tensor_notes {
    ulna_type type; // as the network gave it, if that is narrow
    unsigned usages;
    bool is_weight; // a constant, or one rearranged
    // In float32 if it is still narrow, else narrow. It is made on first use.
    const ulna_tensor *converted;
} tensor_notes;

typedef struct widener {
    ulna_optimizer *optimizer;
    ulna_network *network;
    tensor_notes *notes; // by index, of the tensors that there were at the start
    size_t unchanged;    // the mark of layers that stay as they are
} widener;

static tensor_notes *notes_on(const widener *widen, const ulna_tensor *tensor) {
    return &widen->notes[tensor->index];
}

static bool touches_halves(const ulna_layer *layer) {
    bool touches = false;
    for (size_t i = 0; i < layer->input_count; i++) {
        touches = touches || (layer->inputs[i] && ulna_is_half(layer->inputs[i]->type));
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        touches = touches || ulna_is_half(layer->outputs[i]->type);
    }
    return touches;
}

bool ulna_has_halves(const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        bool has = touches_halves(&node->layer);
        for (const ulna_network *body = ulna_node_body(node, 0); !has && body; body = body->next) {
            has = ulna_has_halves(body);
        }
        if (has) {
            return true;
        }
    }
    return false;
}

// ---- Looking ahead

// A built-in backend that comes first would rather have the layer in float32.
static bool goes_to_plug_in(ulna_optimizer *optimizer, const ulna_node *node) {
    const ulna_model *model = optimizer->model;
    ulna_error reason;
    bool is_taken = false;
    for (size_t i = 0; i < model->provider_count; i++) {
        const ulna_provider *provider = model->providers[i];
        if (provider->registered->is_built_in) {
            is_taken = is_taken || ulna_is_supported(optimizer, provider, node, &reason);
        } else if ((!is_taken || ulna_is_hinted(node, provider)) &&
                   ulna_is_supported(optimizer, provider, node, &reason)) {
            return true;
        }
    }
    return false;
}

// Whether the types of its tensors are a part of what it does.
static bool depends_on_types(const ulna_node *node) {
    return ulna_node_body(node, 0) || node->layer.op == ULNA_OP_BITCAST ||
           (node->def->flags & ULNA_GIVEN_OUTPUTS);
}

// The input whose elements the layer only repeats, pads or replaces; else NULL. That is the same in
// any type, but a narrow one only saves work if the result is to be stored.
static const ulna_tensor *rearranged_input(const ulna_layer *layer) {
    switch (layer->op) {
    case ULNA_OP_SCATTER_ND: {
        const ulna_tensor *x = layer->inputs[2] ? layer->inputs[2] : layer->inputs[0];
        return ((const ulna_scatter_nd_desc *)layer->desc)->function == ULNA_SCATTER_UPDATE ? x
                                                                                            : NULL;
    }
    case ULNA_OP_SCATTER_ELEMENTS:
        return ((const ulna_scatter_elements_desc *)layer->desc)->function == ULNA_SCATTER_UPDATE
                   ? layer->inputs[0]
                   : NULL;
    case ULNA_OP_PAD:
    case ULNA_OP_TRIANGLE:
    case ULNA_OP_REVERSE_SEQUENCE:
        return layer->inputs[0];
    default:
        return ulna_is_strided_copy(layer) ? layer->inputs[0] : NULL;
    }
}

static unsigned usages_of_outputs(const widener *widen, const ulna_layer *layer) {
    unsigned usages = 0;
    for (size_t i = 0; i < layer->output_count; i++) {
        usages |= notes_on(widen, layer->outputs[i])->usages;
    }
    return usages;
}

static unsigned usages_of_input(const widener *widen, const ulna_layer *layer, size_t index) {
    const unsigned later = usages_of_outputs(widen, layer);
    const unsigned in_attention = later & (LOGITS | MASK);
    switch (layer->op) {
    case ULNA_OP_SOFTMAX:
        return LOGITS;
    case ULNA_OP_ATTENTION:
        return index == ATTENTION_MASK ? MASK : 0;
    case ULNA_OP_CAST:
        return later & LOGITS;
    case ULNA_OP_BROADCAST:
        return in_attention | (later & STORED);
    case ULNA_OP_SELECT:
        return in_attention ? MASK | in_attention : 0;
    case ULNA_OP_BINARY: {
        const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
        const bool masks = function == ULNA_ADD || function == ULNA_MAX;
        return masks && in_attention ? MASK | in_attention : 0;
    }
    default:
        return ulna_has_trait(layer, ULNA_MOVES_DATA)
                   ? later
                   : later & (rearranged_input(layer) ? STORED : 0);
    }
}

static void note_stored(const widener *widen, const ulna_tensor *tensor) {
    if (tensor) {
        notes_on(widen, tensor)->usages |= STORED;
    }
}

// Backends are asked here, while every layer is still as it was.
static void look_ahead(const widener *widen) {
    const ulna_network *network = widen->network;
    for (size_t i = 0; i < network->values.count; i++) {
        const ulna_tensor *tensor = network->values.items[i];
        widen->notes[i].type = ulna_is_half(tensor->type) ? tensor->type : 0;
        widen->notes[i].is_weight = tensor->is_constant && !tensor->producer;
    }
    for (size_t i = 0; i < network->outputs.count; i++) {
        note_stored(widen, ulna_port_tensor(&network->outputs, i));
    }
    for (size_t i = 0; i < network->states.count; i++) {
        note_stored(widen, ulna_boundary_at(&network->states, i)->next);
    }
    const bool has_plug_ins = ulna_has_plug_ins(widen->optimizer);
    for (ulna_node *node = network->last; node; node = node->previous) {
        const ulna_layer *layer = &node->layer;
        const bool is_claimed = has_plug_ins && (touches_halves(layer) || layer->body) &&
                                goes_to_plug_in(widen->optimizer, node);
        if (is_claimed || depends_on_types(node)) {
            node->mark = widen->unchanged;
        }
        for (size_t i = 0; i < layer->input_count; i++) {
            if (layer->inputs[i]) {
                notes_on(widen, layer->inputs[i])->usages |=
                    node->mark == widen->unchanged ? STORED : usages_of_input(widen, layer, i);
            }
        }
        for (ulna_network *body = ulna_node_body(node, 0); !is_claimed && body; body = body->next) {
            ulna_widen_halves(widen->optimizer, body);
        }
    }
}

// ---- Changing layers

// The cursor is before the reader.
static const ulna_tensor *as_float32(const widener *widen, const ulna_tensor *tensor) {
    if (!tensor || !ulna_is_half(tensor->type)) {
        return tensor;
    }
    tensor_notes *notes = notes_on(widen, tensor);
    if (!notes->converted) {
        notes->converted = ulna_add_convert(widen->network, NULL, tensor, ULNA_FLOAT32, NULL);
    }
    return notes->converted;
}

// By a Cast, which makes a value that is too large infinite, as a narrow layer would.
static const ulna_tensor *as_given(const widener *widen, const ulna_tensor *tensor) {
    tensor_notes *notes = tensor ? notes_on(widen, tensor) : NULL;
    if (!notes || !notes->type || notes->type == tensor->type) {
        return tensor;
    }
    if (!notes->converted) {
        ulna_network *network = widen->network;
        ulna_graph_insert_before(network, ulna_node_of(tensor->producer));
        network->cursor = network->cursor->next;
        notes->converted = ulna_add_cast(network, NULL, tensor, notes->type);
        ulna_name_tensor(network, notes->converted, tensor->name);
        ulna_name_dims(network, notes->converted, tensor->dim_names);
    }
    return notes->converted;
}

static void keep_layer(const widener *widen, ulna_node *node) {
    for (size_t i = 0; i < node->layer.input_count; i++) {
        ulna_use_move(&node->uses[i], as_given(widen, node->layer.inputs[i]));
    }
}

// Tables and weights are picked from and rearranged as they are stored, and so is a cache that
// comes in narrow and goes out narrow.
static bool moves_narrow_data(const widener *widen, const ulna_layer *layer) {
    if (!ulna_has_trait(layer, ULNA_MOVES_DATA)) {
        const ulna_tensor *x = rearranged_input(layer);
        return x && ulna_is_half(x->type) && (usages_of_outputs(widen, layer) & STORED);
    }
    if (!ulna_is_half(layer->inputs[0]->type)) {
        return false;
    }
    bool moves_weights = true;
    bool is_fixed = true;
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const tensor_notes *notes = input ? notes_on(widen, input) : NULL;
        moves_weights = moves_weights && (!notes || !notes->type || notes->is_weight);
        is_fixed = is_fixed && (!notes || notes->is_weight || input->is_constant);
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        notes_on(widen, layer->outputs[i])->is_weight = moves_weights && is_fixed;
    }
    return moves_weights || (usages_of_outputs(widen, layer) & STORED);
}

// Whether a softmax's result goes straight on to matrix products.
static bool makes_attention_weights(const ulna_layer *layer) {
    const ulna_layer *reader = layer->outputs[0]->reader;
    return ulna_producer_if(layer->inputs[0], ULNA_OP_SOFTMAX) &&
           layer->outputs[0]->reader_count == 1 && reader && reader->op == ULNA_OP_MATMUL;
}

// Whether a Cast or Convert to a narrow type has rounding to do.
static bool rounds(const widener *widen, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    if (!ulna_is_half(y->type) || notes_on(widen, x)->type == y->type ||
        ulna_type_bits(x->type) <= 8 || node->is_incidental) {
        return false;
    }
    if (layer->op == ULNA_OP_CONVERT) {
        return !ulna_is_quantized(x);
    }
    // Attention is one layer, in float32 throughout. A mask of the lowest float32 would round to
    // minus infinity, and a row that is all masked would then be NaN.
    return !(notes_on(widen, y)->usages & MASK) && !makes_attention_weights(layer);
}

// A plug-in that takes float32 convolutions is offered them with float32 weights.
static bool takes_narrow_weights(const widener *widen, const ulna_layer *layer) {
    return layer->op == ULNA_OP_MATMUL ||
           (layer->op == ULNA_OP_CONV && !ulna_has_plug_ins(widen->optimizer));
}

// TFLite's float16 files widen each weight by a layer of its own.
static void skip_widening_of_weights(const widener *widen, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_layer *source =
        takes_narrow_weights(widen, layer) ? layer->inputs[WEIGHTS]->producer : NULL;
    if (source && ulna_has_trait(source, ULNA_CHANGES_TYPE) && source->inputs[0]->is_constant &&
        ulna_is_half(source->inputs[0]->type) && layer->inputs[WEIGHTS]->type == ULNA_FLOAT32 &&
        layer->inputs[0]->type == ULNA_FLOAT32 && !ulna_has_plug_ins(widen->optimizer)) {
        ulna_use_move(&node->uses[WEIGHTS], source->inputs[0]);
    }
}

static bool reads_as_stored(const widener *widen, const ulna_node *node, size_t index) {
    const ulna_layer *layer = &node->layer;
    return (node->def->flags & ULNA_READS_SHAPES) || layer->op == ULNA_OP_CONVERT ||
           (takes_narrow_weights(widen, layer) && index == WEIGHTS &&
            notes_on(widen, layer->inputs[index])->is_weight);
}

static void widen_outputs(ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_CAST && ulna_is_half(layer->outputs[0]->type)) {
        ((ulna_cast_desc *)layer->desc)->type = ULNA_FLOAT32; // each layer has its own copy
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        if (ulna_is_half(layer->outputs[i]->type)) {
            ulna_value_of(layer->outputs[i])->tensor.type = ULNA_FLOAT32;
        }
    }
}

static void widen_layer(const widener *widen, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const bool converts = ulna_has_trait(layer, ULNA_CHANGES_TYPE);
    const bool is_rounding = converts && rounds(widen, node);
    const bool is_widening = converts && layer->outputs[0]->type == ULNA_FLOAT32;
    ulna_graph_insert_before(widen->network, node);
    for (size_t i = 0; i < layer->input_count; i++) {
        if (layer->inputs[i] && !is_widening && !reads_as_stored(widen, node, i)) {
            ulna_use_move(&node->uses[i], as_float32(widen, layer->inputs[i]));
        }
    }
    if (!is_rounding) {
        widen_outputs(node);
    } else if (layer->op == ULNA_OP_CAST && ulna_type_is_integer(layer->inputs[0]->type)) {
        // The result is the same, and the fast kernels cast to and from float32 only.
        ulna_use_move(&node->uses[0],
                      ulna_add_cast(widen->network, NULL, layer->inputs[0], ULNA_FLOAT32));
    }
    if (ulna_graph_ok(widen->network)) {
        ulna_infer_node(node, widen->optimizer->error);
    }
}

static bool reads_or_makes_halves(const widener *widen, const ulna_layer *layer) {
    bool does = touches_halves(layer);
    for (size_t i = 0; i < layer->input_count; i++) {
        does = does || (layer->inputs[i] && notes_on(widen, layer->inputs[i])->type);
    }
    return does;
}

static void restore_boundary(const widener *widen) {
    const ulna_network *network = widen->network;
    for (size_t i = 0; i < network->outputs.count; i++) {
        ulna_boundary *output = ulna_boundary_at(&network->outputs, i);
        ulna_use_move(&output->use, as_given(widen, output->port.tensor));
    }
    for (size_t i = 0; i < network->states.count; i++) {
        ulna_boundary *state = ulna_boundary_at(&network->states, i);
        ulna_use_move(&state->use, as_given(widen, state->next));
        ulna_use_move(&state->initial_use, as_given(widen, state->initial));
    }
}

void ulna_widen_halves(ulna_optimizer *optimizer, ulna_network *network) {
    const widener widen = {optimizer, network,
                           ULNA_SCRATCH_NEW(optimizer, tensor_notes, network->values.count),
                           ulna_graph_stamp(network)};
    if (!ulna_graph_ok(network)) {
        return;
    }
    look_ahead(&widen);
    // Conversions go in before the layer in hand, so the walk meets none of them.
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (!reads_or_makes_halves(&widen, &node->layer)) {
            skip_widening_of_weights(&widen, node);
            continue;
        }
        if (node->mark == widen.unchanged || moves_narrow_data(&widen, &node->layer)) {
            keep_layer(&widen, node);
        } else {
            widen_layer(&widen, node);
        }
    }
    if (ulna_graph_ok(network)) {
        restore_boundary(&widen);
    }
    ulna_graph_insert_before(network, NULL);
}
