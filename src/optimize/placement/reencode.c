// Offering a plug-in the uint8 layers that it refuses as int8, and the other way round.
//
// Moving the stored values and the zero point by 128 changes no real value, so no result changes.
// Each re-encoded layer gets conversions around it, and those between two such layers cancel.
#include "base/errors.h"
#include "graph/infer.h"
#include "graph/values.h"
#include "optimize/placement/placement.h"

#include <string.h>
#include <ulna/ops/elementwise.h>

typedef struct byte_types {
    ulna_type computed, constant;
} byte_types;

// In the order in which they are offered. The last is what x86's instructions multiply.
static const byte_types choices[] = {
    {ULNA_INT8, ULNA_INT8}, {ULNA_UINT8, ULNA_UINT8}, {ULNA_UINT8, ULNA_INT8}};

typedef struct reencoder {
    ulna_optimizer *optimizer;
    ulna_network *network;
    ulna_map counterparts; // by tensor index: the same values in the other type, for all readers
    size_t stamp;          // the mark of the conversions back to the network's own types
} reencoder;

static bool is_byte(const ulna_tensor *tensor) {
    return tensor && ulna_type_bits(tensor->type) == 8 && ulna_is_quantized(tensor);
}

// A conversion multiplies by the scale and divides by it again, which must stay within range.
static bool converts_exactly(const ulna_tensor *tensor) {
    const ulna_quantization *quantization = &tensor->quantization;
    return !quantization->count && quantization->scale > 0x1p-100F &&
           quantization->scale < 0x1p100F;
}

static const ulna_tensor *tensor_at(const ulna_layer *layer, size_t index) {
    return index < layer->input_count ? layer->inputs[index]
                                      : layer->outputs[index - layer->input_count];
}

// Whether stored integers matter to it. An LSTM's descriptor has a zero point of its own, and a Pad
// stores a plain byte as it is.
static bool depends_on_encoding(const ulna_layer *layer) {
    enum { PAD_VALUE = 2 };
    if (layer->op == ULNA_OP_PAD) {
        const ulna_tensor *value = layer->inputs[PAD_VALUE];
        return value && ulna_type_bits(value->type) == 8 && !ulna_is_quantized(value);
    }
    return layer->op == ULNA_OP_BITCAST || layer->op == ULNA_OP_CAST || layer->op == ULNA_OP_LSTM;
}

// Whether it computes on real values alone, and some of those come in bytes.
static bool can_reencode(const ulna_layer *layer) {
    bool has_bytes = false;
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        const ulna_tensor *tensor = tensor_at(layer, i);
        if (is_byte(tensor) && !tensor->is_constant) {
            has_bytes = true;
            if (!converts_exactly(tensor)) {
                return false;
            }
        }
    }
    const bool changes_sign = layer->op == ULNA_OP_CONVERT && is_byte(layer->inputs[0]) &&
                              is_byte(layer->outputs[0]) &&
                              layer->inputs[0]->type != layer->outputs[0]->type;
    return has_bytes && ulna_has_trait(layer, ULNA_PURE) && !changes_sign &&
           !depends_on_encoding(layer);
}

static bool changes(const ulna_tensor *tensor, byte_types types) {
    return is_byte(tensor) &&
           tensor->type != (tensor->is_constant ? types.constant : types.computed);
}

static ulna_tensor_info other_encoding(const reencoder *change, const ulna_tensor *tensor) {
    const int32_t shift = tensor->type == ULNA_INT8 ? 128 : -128;
    ulna_tensor_info info = ulna_info_of(tensor);
    ulna_quantization *quantization = &info.quantization;
    info.type = tensor->type == ULNA_INT8 ? ULNA_UINT8 : ULNA_INT8;
    if (quantization->count && quantization->zero_points) {
        int32_t *shifted = ULNA_SCRATCH_NEW(change->optimizer, int32_t, quantization->count);
        for (size_t i = 0; shifted && i < quantization->count; i++) {
            shifted[i] = quantization->zero_points[i] + shift;
        }
        quantization->zero_points = shifted;
    } else {
        quantization->zero_point += shift;
    }
    return info;
}

// What the tensor was converted back from, or NULL.
static const ulna_tensor *reencoded_source(const reencoder *change, const ulna_tensor *tensor) {
    const ulna_node *back = ulna_producer_if(tensor, ULNA_OP_CONVERT);
    return back && back->mark == change->stamp ? back->layer.inputs[0] : NULL;
}

static const ulna_tensor *counterpart_of(reencoder *change, const ulna_tensor *tensor) {
    const ulna_bytes key = {&tensor->index, sizeof tensor->index};
    const ulna_tensor *counterpart = reencoded_source(change, tensor);
    counterpart = counterpart ? counterpart : ulna_map_get(&change->counterparts, key);
    if (counterpart && counterpart->reader_count) {
        return counterpart;
    }
    const ulna_tensor_info info = other_encoding(change, tensor);
    if (tensor->is_constant) {
        counterpart = ulna_graph_new_constant(change->network, tensor->name, &info);
        for (size_t i = 0, count = counterpart ? ulna_tensor_count(tensor) : 0; i < count; i++) {
            ((uint8_t *)counterpart->data)[i] = ((const uint8_t *)tensor->data)[i] ^ 0x80U;
        }
    } else {
        counterpart =
            ulna_add_convert(change->network, NULL, tensor, info.type, &info.quantization);
    }
    ulna_graph_remember(change->network, &change->counterparts, key, counterpart);
    return counterpart;
}

// Outputs that follow an input have changed already. Returns whether all are as they should be.
static bool reencode_outputs(const reencoder *change, const ulna_layer *old, ulna_node *added,
                             byte_types types) {
    bool are_right = true;
    for (size_t i = 0; i < old->output_count; i++) {
        ulna_value *output = ulna_value_of(added->layer.outputs[i]);
        const ulna_tensor_info info = changes(old->outputs[i], types)
                                          ? other_encoding(change, old->outputs[i])
                                          : ulna_info_of(old->outputs[i]);
        if (output->is_encoded) {
            ulna_graph_set_encoding(output, info.type, &info.quantization);
        }
        const ulna_tensor wanted = {.type = info.type, .quantization = info.quantization};
        are_right = are_right && ulna_same_encoding(&output->tensor, &wanted);
    }
    return are_right && ulna_infer_node(added, change->optimizer->error) == ULNA_OK;
}

// Adds the layer in those types, with no readers. NULL if it has them, or cannot have them.
static ulna_node *add_reencoded(reencoder *change, ulna_node *node, byte_types types) {
    ulna_network *network = change->network;
    const ulna_layer *layer = &node->layer;
    bool differs = false;
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        differs = differs || changes(tensor_at(layer, i), types);
    }
    const ulna_tensor **inputs =
        differs ? ULNA_SCRATCH_NEW(change->optimizer, const ulna_tensor *, layer->input_count)
                : NULL;
    if (!inputs) {
        return NULL;
    }
    const ulna_node *before = node->previous;
    ulna_graph_insert_before(network, node);
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        inputs[i] = changes(input, types) ? counterpart_of(change, input) : input;
    }
    if (ulna_graph_add_like(network, node, NULL, inputs, NULL) &&
        reencode_outputs(change, layer, node->previous, types)) {
        return node->previous;
    }
    ulna_forget_refusal(change->optimizer);
    while (ulna_graph_ok(network) && node->previous != before) {
        ulna_graph_unlink(node->previous);
    }
    return NULL;
}

static void replace(const reencoder *change, ulna_node *node, const ulna_node *reencoded) {
    const size_t count = node->layer.output_count;
    const ulna_tensor **outputs = ULNA_SCRATCH_NEW(change->optimizer, const ulna_tensor *, count);
    for (size_t i = 0; outputs && i < count; i++) {
        const ulna_tensor *old = node->layer.outputs[i];
        outputs[i] = reencoded->layer.outputs[i];
        ulna_value_of(outputs[i])->tensor.name = old->name;
        if (old->reader_count && old->type != outputs[i]->type) {
            outputs[i] =
                ulna_add_convert(change->network, NULL, outputs[i], old->type, &old->quantization);
            node->previous->mark = change->stamp;
        }
    }
    for (size_t i = 0; ulna_graph_ok(change->network) && i < count; i++) {
        ulna_graph_move_readers(node->layer.outputs[i], outputs[i]);
    }
    ulna_graph_erase_unread(node);
}

// Re-encodes the layer if the provider then takes it; with no provider, in any case. `reason` is
// only written by a refusal.
static bool try_types(reencoder *change, ulna_node *node, byte_types types,
                      const ulna_provider *provider, ulna_error *reason) {
    ulna_node *reencoded = add_reencoded(change, node, types);
    const bool is_taken = reencoded && (!provider || ulna_is_supported(change->optimizer, provider,
                                                                       reencoded, reason));
    if (is_taken) {
        replace(change, node, reencoded);
    } else {
        ulna_graph_erase_unread(reencoded);
    }
    return is_taken;
}

// A layer whose bytes all come from re-encoded layers stays in their type, which saves conversions.
static void follow_inputs(reencoder *change, ulna_node *node, const ulna_provider *provider) {
    const ulna_tensor *source = NULL;
    for (size_t i = 0; i < node->layer.input_count; i++) {
        const ulna_tensor *input = node->layer.inputs[i];
        if (is_byte(input) && !input->is_constant) {
            source = reencoded_source(change, input);
            if (!source) {
                return;
            }
        }
    }
    ulna_error reason;
    if (source) {
        const bool has_weights = ulna_has_trait(&node->layer, ULNA_GEMM);
        try_types(change, node, (byte_types){source->type, has_weights ? ULNA_INT8 : source->type},
                  provider, &reason);
    }
}

// Returns whether the layer goes to that provider.
static bool offer(reencoder *change, ulna_node *node, const ulna_provider *provider) {
    ulna_error refusal;
    if (ulna_is_supported(change->optimizer, provider, node, &refusal)) {
        if (provider->registered->is_built_in) {
            follow_inputs(change, node, provider);
        }
        return true;
    }
    if (!ulna_adapts_for(provider)) {
        return false;
    }
    bool has_second_reason = false;
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        ulna_error reason = refusal;
        if (try_types(change, node, choices[i], provider, &reason)) {
            return true;
        }
        if (!has_second_reason && strcmp(reason.message, refusal.message) != 0) {
            has_second_reason = true;
            ulna_error_append(&refusal, "; as %s: %s", ulna_type_name(choices[i].computed),
                              reason.message);
        }
    }
    if (has_second_reason) {
        ulna_ban(change->optimizer, node, provider, refusal.message);
    }
    return false;
}

static void reencode_layer(reencoder *change, ulna_node *node) {
    if (node->def->flags & (ULNA_VIEW | ULNA_READS_SHAPES)) {
        follow_inputs(change, node, NULL);
        return;
    }
    const ulna_model *model = change->optimizer->model;
    for (int is_hinted = 1; is_hinted >= 0; is_hinted--) {
        for (size_t i = 0; i < model->provider_count; i++) {
            const ulna_provider *provider = model->providers[i];
            if (ulna_is_hinted(node, provider) == is_hinted && offer(change, node, provider)) {
                return;
            }
        }
    }
}

void ulna_reencode_bytes(ulna_optimizer *optimizer, ulna_network *network) {
    reencoder change = {
        optimizer, network, {.arena = &optimizer->scratch}, ulna_graph_stamp(network)};
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        for (ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            ulna_reencode_bytes(optimizer, body);
        }
        if (can_reencode(&node->layer)) {
            reencode_layer(&change, node);
            ulna_graph_sweep(network);
        }
    }
    ulna_graph_insert_before(network, NULL);
}
