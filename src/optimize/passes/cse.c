// Common subexpression elimination (CSE): pure layers that do the same to the same inputs become
// one.
#include "graph/fields.h"
#include "graph/infer.h"
#include "optimize/passes/passes.h"

#include <string.h>

// Parameters are made afresh for each layer, so small constants are told by their content.
static bool is_small_constant(const ulna_tensor *tensor) {
    return tensor && tensor->is_constant && ulna_tensor_count(tensor) <= ULNA_SMALL_TENSOR;
}

static ulna_hash hash_layer(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    ulna_hash hash = {layer->op};
    ulna_hash_desc(&hash, node->def, layer->desc);
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        if (is_small_constant(input)) {
            ulna_hash_bytes(&hash, input->data, ulna_tensor_bytes(input));
        } else {
            ulna_hash_integer(&hash, (uintptr_t)input);
        }
    }
    ulna_hash_bytes(&hash, &layer->outputs[0]->quantization.scale, sizeof(float));
    ulna_hash_integer(&hash, layer->outputs[0]->type);
    return hash;
}

static bool same_input(const ulna_tensor *a, const ulna_tensor *b) {
    return a == b || (is_small_constant(a) && is_small_constant(b) && ulna_same_encoding(a, b) &&
                      ulna_shape_equal(&a->shape, &b->shape) &&
                      memcmp(a->data, b->data, ulna_tensor_bytes(a)) == 0);
}

static bool same_layer(const ulna_node *first, const ulna_node *second) {
    const ulna_layer *a = &first->layer;
    const ulna_layer *b = &second->layer;
    bool same = a->op == b->op && a->input_count == b->input_count &&
                a->output_count == b->output_count && !first->backend_hint &&
                !second->backend_hint && ulna_same_desc(first->def, a->desc, b->desc);
    for (size_t i = 0; same && i < a->input_count; i++) {
        same = same_input(a->inputs[i], b->inputs[i]);
    }
    for (size_t i = 0; same && i < a->output_count; i++) {
        same = ulna_same_encoding(a->outputs[i], b->outputs[i]);
    }
    return same;
}

// An equal layer would read the same tensors, so each must have another reader.
static bool may_have_equal(const ulna_layer *layer) {
    bool may = true;
    for (size_t i = 0; may && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        may = !input || is_small_constant(input) || input->reader_count > 1;
    }
    return may;
}

bool ulna_merge_common_subexpressions(ulna_network *network) {
    ulna_arena arena = {.allocator = ulna_graph_arena(network)->allocator};
    ulna_map seen = {.arena = &arena};
    ulna_hash *hashes = ulna_graph_check(network, ULNA_NEW(&arena, ulna_hash, network->node_count));
    bool merged = false;
    for (const ulna_node *node = network->first; node && ulna_graph_ok(network);
         node = node->next) {
        if (!(node->def->flags & ULNA_PURE) || !may_have_equal(&node->layer)) {
            continue;
        }
        *hashes = hash_layer(node);
        const ulna_bytes key = {hashes++, sizeof *hashes};
        const ulna_node *earlier = ulna_map_get(&seen, key);
        if (earlier && earlier->network && same_layer(earlier, node)) {
            for (size_t i = 0; i < node->layer.output_count; i++) {
                ulna_graph_replace(node->layer.outputs[i], earlier->layer.outputs[i]);
            }
            merged = true;
        } else {
            ulna_graph_remember(network, &seen, key, node);
        }
    }
    ulna_arena_free(&arena);
    return merged;
}
