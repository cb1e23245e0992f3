// Moves a transpose later, through a dense layer or a Gather of one index, to where it
// meets another. PyTorch's MultiheadAttention goes to sequence-first and back around both.
#include "optimize/passes/layout/across_reshape.h"
#include "optimize/passes/match.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

// The MatMul that alone makes `tensor`, if it treats each row of its first input by itself.
static ulna_node *match_dense(const ulna_tensor *tensor) {
    const ulna_layer *layer = ulna_match(tensor, ULNA_OP_MATMUL);
    const bool is_dense = layer && !((const ulna_matmul_desc *)layer->desc)->transpose_a &&
                          layer->inputs[0]->shape.rank >= 2 && layer->inputs[1]->shape.rank == 2 &&
                          !layer->inputs[0]->quantization.count && !tensor->quantization.count;
    return is_dense ? ulna_node_of(layer) : NULL;
}

static const ulna_tensor *add_dense(ulna_network *network, const ulna_node *dense,
                                    const ulna_tensor *x) {
    const ulna_tensor *inputs[] = {x, dense->layer.inputs[1], dense->layer.inputs[2]};
    return x ? ulna_graph_add_like(network, dense, NULL, inputs, NULL) : NULL;
}

// Rows that are flattened for a dense layer, and unflattened after it, need neither.
bool ulna_unflatten_dense(ulna_network *network, ulna_node *node) {
    ulna_node *dense = ulna_only_reshapes(&node->layer) ? match_dense(node->layer.inputs[0]) : NULL;
    if (!dense) {
        return false;
    }
    const ulna_tensor *x = dense->layer.inputs[0];
    const ulna_tensor *y = node->layer.outputs[0];
    if (!ulna_only_reshapes(x->producer) || y->shape.rank < 3 || ulna_last_dim(x) <= 0 ||
        ulna_last_dim(y) <= 0 || ulna_last_dim(y) != ulna_last_dim(dense->layer.outputs[0]) ||
        !ulna_can_reshape_like(x, y)) {
        return false;
    }
    ulna_shape shape = y->shape;
    shape.dims[shape.rank - 1] = ulna_last_dim(x);
    ulna_graph_insert_before(network, dense);
    return ulna_replace_layer(node,
                              add_dense(network, dense, ulna_add_reshaped(network, x, &shape)));
}

// It starts from the transpose after the dense layer, by when that has met its bias.
bool ulna_sink_through_dense(ulna_network *network, ulna_node *node) {
    if (node->layer.op != ULNA_OP_TRANSPOSE) {
        return false;
    }
    const ulna_tensor *y = node->layer.inputs[0];
    const bool is_reshaped = ulna_only_reshapes(y->producer) && ulna_sole_reader(y);
    ulna_node *dense = match_dense(is_reshaped ? y->producer->inputs[0] : y);
    ulna_transposed x;
    if (!dense || !ulna_sole_reader(dense->layer.inputs[0]) ||
        !ulna_match_transposed(dense->layer.inputs[0], &x) ||
        x.permutation.sources[x.permutation.rank - 1] != x.permutation.rank - 1) {
        return false;
    }
    ulna_graph_insert_before(network, dense);
    const ulna_tensor *product = add_dense(network, dense, ulna_add_untransposed(network, &x));
    ulna_graph_replace(dense->layer.outputs[0],
                       ulna_add_permuted(network, product, &x.permutation));
    return true;
}

// As where queries, keys and values come out of one dense layer.
bool ulna_sink_through_gather(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_gather_desc *given = layer->desc;
    ulna_transposed x;
    if (layer->op != ULNA_OP_GATHER || given->batch_dims || layer->inputs[1]->shape.rank != 0 ||
        layer->inputs[0]->quantization.count || !ulna_match_transposed(layer->inputs[0], &x)) {
        return false;
    }
    const int32_t axis = given->axis < 0 ? given->axis + x.permutation.rank : given->axis;
    ulna_gather_desc desc = *given;
    desc.axis = x.permutation.sources[axis];
    ulna_permutation rest = {0};
    for (int32_t i = 0; i < x.permutation.rank; i++) {
        const int32_t source = x.permutation.sources[i];
        if (i != axis) {
            rest.sources[rest.rank++] = source - (source > desc.axis);
        }
    }
    const ulna_tensor *inputs[] = {ulna_add_untransposed(network, &x), layer->inputs[1]};
    const ulna_tensor *picked = ulna_graph_add_like(network, node, &desc, inputs, NULL);
    return ulna_replace_layer(node, ulna_add_permuted(network, picked, &rest));
}
