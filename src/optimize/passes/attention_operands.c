// Work on Attention's operands that it can do itself: scaling queries and keys, and repeating each
// head of the keys and values for a group of queries. On a cache, either is a pass over all of it.
#include "optimize/passes/reshapes.h"
#include "optimize/passes/scores.h"

#include <math.h>
#include <string.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET, INPUT_COUNT };
enum { BATCH, HEADS, SEQUENCE, DEPTH };
enum { MOST_MOVES = 6 };

// Looks through layers that only rearrange, for as long as nothing else reads their results.
static const ulna_tensor *before_moves(const ulna_tensor *x) {
    for (int i = 0; i < MOST_MOVES && x->reader_count == 1 &&
                    (ulna_only_reshapes(x->producer) || ulna_producer_if(x, ULNA_OP_TRANSPOSE));
         i++) {
        x = x->producer->inputs[0];
    }
    return x;
}

bool ulna_absorb_attention_scale(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    for (size_t i = QUERIES; layer->op == ULNA_OP_ATTENTION && i <= KEYS; i++) {
        ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
        const ulna_tensor *scaled = before_moves(layer->inputs[i]);
        const ulna_tensor *plain = ulna_match_unscaled(scaled, &desc.scale);
        if (plain != scaled && isnormal(desc.scale) && layer->inputs[i]->type == ULNA_FLOAT32) {
            ulna_replace_layer(node,
                               ulna_graph_add_like(network, node, &desc, layer->inputs, NULL));
            ulna_graph_replace(scaled, plain);
            return true;
        }
    }
    return false;
}

// The [batch, heads, 1, sequence, depth] whose third axis is stretched and then merged; or NULL.
static const ulna_tensor *match_repeated(const ulna_tensor *x) {
    const ulna_node *stretch = x->shape.rank == 4 && ulna_only_reshapes(x->producer)
                                   ? ulna_producer_if(x->producer->inputs[0], ULNA_OP_BROADCAST)
                                   : NULL;
    if (!stretch || !ulna_shape_is_known(&x->shape) || !ulna_tensor_count(x)) {
        return NULL;
    }
    const ulna_tensor *once = stretch->layer.inputs[0];
    const int64_t *dims = x->shape.dims;
    const int64_t heads = once->shape.rank == 5 ? once->shape.dims[HEADS] : 0;
    if (heads <= 0) {
        return NULL;
    }
    ulna_shape shape = ULNA_SHAPE(dims[BATCH], heads, 1, dims[SEQUENCE], dims[DEPTH]);
    const bool is_single = ulna_shape_equal(&once->shape, &shape);
    shape.dims[2] = dims[HEADS] / heads;
    return is_single && ulna_shape_equal(&stretch->layer.outputs[0]->shape, &shape) ? once : NULL;
}

bool ulna_group_repeated_heads(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_ATTENTION || ((const ulna_attention_desc *)layer->desc)->broadcasts) {
        return false;
    }
    const ulna_tensor *inputs[INPUT_COUNT];
    memcpy((void *)inputs, (const void *)layer->inputs, sizeof inputs);
    inputs[KEYS] = match_repeated(inputs[KEYS]);
    inputs[VALUES] = match_repeated(inputs[VALUES]);
    if (!inputs[KEYS] || !inputs[VALUES] ||
        inputs[KEYS]->shape.dims[HEADS] != inputs[VALUES]->shape.dims[HEADS]) {
        return false;
    }
    ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
    desc.key_value_heads = 0;
    for (size_t i = KEYS; i <= VALUES; i++) {
        ulna_shape shape = layer->inputs[i]->shape;
        shape.dims[HEADS] = inputs[i]->shape.dims[HEADS];
        inputs[i] = ulna_add_reshaped(network, inputs[i], &shape);
    }
    return ulna_replace_layer(node, ulna_graph_add_like(network, node, &desc, inputs, NULL));
}
