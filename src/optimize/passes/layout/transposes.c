// Rules that put a transpose where it costs nothing: into weights, a reshape or a matrix product.
#include "optimize/passes/layout/permutation.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/reshapes.h"

#include <ulna/ops/matrix.h>

// Dequantised weights stay quantised, where the layer that reads them can see that.
bool ulna_transpose_weights(ulna_network *network, ulna_node *node) {
    ulna_permutation permutation;
    if (!ulna_permutation_of(node, &permutation)) {
        return false;
    }
    const ulna_node *convert = ulna_producer_if(node->layer.inputs[0], ULNA_OP_CONVERT);
    const ulna_tensor *weights = convert ? convert->layer.inputs[0] : NULL;
    if (!weights || !weights->is_constant || weights->quantization.block_size ||
        convert->layer.outputs[0]->quantization.count) {
        return false;
    }
    const ulna_tensor *moved = ulna_add_permuted(network, weights, &permutation);
    return ulna_replace_layer(node, ulna_graph_add_like(network, convert, NULL, &moved, NULL));
}

bool ulna_transpose_to_reshape(ulna_network *network, ulna_node *node) {
    ulna_permutation permutation;
    if (!ulna_permutation_of(node, &permutation)) {
        return false;
    }
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_tensor *y = node->layer.outputs[0];
    if (!ulna_keeps_order(&permutation, &x->shape) || !ulna_can_reshape_like(x, y)) {
        return false;
    }
    return ulna_replace_layer(node, ulna_add_reshaped(network, x, &y->shape));
}

// The input of a Transpose that swaps the last two axes and made `tensor`; else NULL.
static const ulna_tensor *before_swap(const ulna_tensor *tensor) {
    ulna_permutation permutation;
    if (!ulna_permutation_of(ulna_node_of(tensor->producer), &permutation) ||
        permutation.rank < 2 || tensor->quantization.count) {
        return NULL;
    }
    int32_t *last_two = &permutation.sources[permutation.rank - 2];
    const int32_t swapped = last_two[0];
    last_two[0] = last_two[1];
    last_two[1] = swapped;
    return ulna_permutation_is_identity(&permutation) ? tensor->producer->inputs[0] : NULL;
}

bool ulna_transpose_into_matmul(ulna_network *network, ulna_node *node) {
    if (node->layer.op != ULNA_OP_MATMUL) {
        return false;
    }
    const ulna_tensor *const *inputs = node->layer.inputs;
    // The kernels that read narrow weights as they are stored take rows that lie side by side.
    const bool has_narrow_weights = inputs[1]->is_constant && ulna_type_bits(inputs[1]->type) < 32;
    const ulna_tensor *a = has_narrow_weights ? NULL : before_swap(inputs[0]);
    const ulna_tensor *b = before_swap(inputs[1]);
    if (!a && !b) {
        return false;
    }
    ulna_matmul_desc desc = *(const ulna_matmul_desc *)node->layer.desc;
    desc.transpose_a ^= a != NULL;
    desc.transpose_b ^= b != NULL;
    const ulna_tensor *operands[] = {a ? a : inputs[0], b ? b : inputs[1], inputs[2]};
    return ulna_replace_layer(node, ulna_graph_add_like(network, node, &desc, operands, NULL));
}
