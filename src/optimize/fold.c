#include "optimize/fold.h"

#include "graph/infer.h"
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

// Widening weights is paid for by the file; a Tile or Fill is charged to the budget.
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
    const bool is_free =
        written <= read || layer->op == ULNA_OP_CONVERT || layer->op == ULNA_OP_CAST;
    const uint64_t work = ulna_layer_work(layer);
    if (work > optimizer->fold_work || (!is_free && written - read > optimizer->fold_budget)) {
        return false;
    }
    optimizer->fold_work -= work;
    optimizer->fold_budget -= is_free ? 0 : written - read;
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
    if (!node->def->run || (!dequantize && is_dequantizing(layer))) {
        return false;
    }
    const bool is_known = layer->outputs[0]->data != NULL;
    if (!is_known && !is_affordable(optimizer, layer)) {
        return false;
    }
    const ulna_tensor **constants = ulna_graph_check(
        network, ULNA_NEW(&optimizer->scratch, const ulna_tensor *, layer->output_count));
    if (!constants) {
        return false;
    }
    const ulna_tensor *first = layer->inputs[0];
    if (is_known) {
        for (size_t i = 0; i < layer->output_count; i++) {
            constants[i] = relabelled(network, layer->outputs[i], layer->outputs[i]);
        }
    } else if ((node->def->flags & ULNA_VIEW) &&
               ulna_type_bits(first->type) >= ulna_type_bits(layer->outputs[0]->type)) {
        constants[0] = relabelled(network, first, layer->outputs[0]);
    } else if (!compute(network, layer, constants)) {
        return false;
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_graph_replace(layer->outputs[i], constants[i]);
    }
    return true;
}
