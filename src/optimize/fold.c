#include "optimize/fold.h"

#include "graph/subgraph.h"
#include "graph/values.h"
#include "ops/elements.h"

static bool inline_branch(ulna_node *node) {
    const ulna_tensor *condition = node->layer.inputs[0];
    if (!condition->data) {
        return false;
    }
    ulna_inline(node, ulna_node_body(node, ulna_load_real(condition, 0) != 0 ? 0 : 1), 1);
    return true;
}

static bool is_dequantizing(const ulna_layer *layer) {
    return layer->op == ULNA_OP_CONVERT && ulna_is_quantized(layer->inputs[0]) &&
           !ulna_is_quantized(layer->outputs[0]);
}

void ulna_begin_folding(ulna_optimizer *optimizer) {
    enum { CREDIT_PER_BYTE = 32 }; // room for four float32 copies of 4-bit weights
    const ulna_family *family = optimizer->network->family;
    ulna_map seen = {.arena = &optimizer->scratch};
    for (size_t i = 0; i < family->networks.count; i++) {
        const ulna_list *values = &((const ulna_network *)family->networks.items[i])->values;
        for (size_t j = 0; j < values->count && ulna_optimizer_ok(optimizer); j++) {
            const ulna_tensor *tensor = values->items[j];
            const ulna_bytes key = {(const void *)&tensor->data, sizeof tensor->data};
            if (tensor->data && !ulna_map_get(&seen, key)) {
                optimizer->fold_credit += CREDIT_PER_BYTE * (uint64_t)ulna_tensor_bytes(tensor);
                ulna_graph_remember(optimizer->network, &seen, key, tensor);
            }
        }
    }
    optimizer->fold_budget = ulna_runtime_limits(family->runtime)->max_fold_bytes;
    optimizer->fold_work = ulna_runtime_limits(family->runtime)->max_fold_work;
}

static bool shares_input(const ulna_layer *layer) {
    const ulna_tensor *first = layer->inputs[0];
    return first && ulna_has_trait(layer, ULNA_VIEW) &&
           ulna_type_bits(first->type) >= ulna_type_bits(layer->outputs[0]->type);
}

// Of the inputs that were allocated for this layer alone.
static uint64_t freed_bytes(const ulna_layer *layer) {
    uint64_t freed = 0;
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const ulna_blob *blob =
            input && input->reader_count == 1 ? ulna_value_of(input)->blob : NULL;
        freed += blob && !blob->is_mapped && blob->owners == 1 ? blob->size : 0;
    }
    return freed;
}

// What `a` has over `b`.
static uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

// Limits the memory that folding takes. Copies of weights, rearranged or widened, are free up to a
// multiple of the file's own weights (the credit). Copies past that, and what a layer such as Tile
// writes beyond what it reads, come out of `max_fold_bytes` (the budget).
static bool is_affordable(ulna_optimizer *optimizer, const ulna_layer *layer) {
    uint64_t read = 0;
    uint64_t written = 0;
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        if (input && !input->is_constant) {
            return false;
        }
        read += input ? ulna_tensor_bytes(input) : 0;
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        if (!ulna_shape_is_known(&layer->outputs[i]->shape)) {
            return false;
        }
        written += ulna_tensor_bytes(layer->outputs[i]);
    }
    const bool widens = ulna_has_trait(layer, ULNA_CHANGES_TYPE);
    const uint64_t growth = widens ? 0 : excess(written, read);
    const uint64_t copied = shares_input(layer) ? 0 : excess(written - growth, freed_bytes(layer));
    const uint64_t charge = growth + excess(copied, optimizer->fold_credit);
    const uint64_t work = ulna_layer_work(layer);
    if (work > optimizer->fold_work || charge > optimizer->fold_budget) {
        return false;
    }
    optimizer->fold_work -= work;
    optimizer->fold_budget -= charge;
    optimizer->fold_credit = excess(optimizer->fold_credit, copied);
    return true;
}

// A constant with the shape and encoding of `like`, sharing the bytes of `source`.
static const ulna_tensor *relabelled(ulna_network *network, const ulna_tensor *source,
                                     const ulna_tensor *like) {
    ulna_value *value = ulna_value_of(ulna_graph_adopt_constant(network, source));
    if (value) {
        value->tensor.name = like->name;
        value->tensor.type = like->type;
        value->tensor.shape = value->tensor.typical_shape = like->shape;
        value->tensor.quantization = like->quantization;
    }
    return value ? &value->tensor : NULL;
}

// A fault in the data, such as an index out of range, is left for the run to report.
static bool compute(ulna_network *network, const ulna_layer *layer, const ulna_tensor **constants) {
    for (size_t i = 0; i < layer->output_count; i++) {
        const ulna_tensor_info info = ulna_info_of(layer->outputs[i]);
        constants[i] = ulna_graph_new_constant(network, layer->outputs[i]->name, &info);
    }
    ulna_layer folded = *layer;
    folded.outputs = constants;
    const ulna_status status =
        ulna_graph_ok(network) ? ulna_evaluate(&folded, ulna_graph_arena(network)->allocator, NULL)
                               : ULNA_OUT_OF_MEMORY;
    if (status == ULNA_OUT_OF_MEMORY) {
        ulna_graph_check(network, NULL);
    }
    for (size_t i = 0; status != ULNA_OK && i < layer->output_count && constants[i]; i++) {
        ulna_graph_drop_data(ulna_value_of(constants[i]));
    }
    return status == ULNA_OK;
}

bool ulna_fold(ulna_optimizer *optimizer, ulna_node *node, bool dequantize) {
    ulna_network *network = node->network;
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_IF) {
        return inline_branch(node);
    }
    if (!ulna_has_trait(layer, ULNA_PURE) || (!dequantize && is_dequantizing(layer))) {
        return false;
    }
    const bool is_known = layer->outputs[0]->data != NULL;
    if (!is_known && !is_affordable(optimizer, layer)) {
        return false;
    }
    const ulna_tensor **constants =
        ULNA_SCRATCH_NEW(optimizer, const ulna_tensor *, layer->output_count);
    if (!constants) {
        return false;
    }
    if (is_known) {
        for (size_t i = 0; i < layer->output_count; i++) {
            constants[i] = relabelled(network, layer->outputs[i], layer->outputs[i]);
        }
    } else if (shares_input(layer)) {
        constants[0] = relabelled(network, layer->inputs[0], layer->outputs[0]);
    } else if (!compute(network, layer, constants)) {
        return false;
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_graph_replace(layer->outputs[i], constants[i]);
    }
    return true;
}
