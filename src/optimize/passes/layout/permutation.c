#include "optimize/passes/layout/permutation.h"

#include "graph/values.h"
#include "ops/parameters.h"

#include <ulna/ops/moving.h>

bool ulna_permutation_of(const ulna_node *node, ulna_permutation *permutation) {
    if (!node || node->layer.op != ULNA_OP_TRANSPOSE) {
        return false;
    }
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_tensor *list = node->layer.inputs[1];
    const int32_t rank = x->shape.rank;
    if (rank < 0 || x->quantization.block_size || !ulna_has_values(list)) {
        return false;
    }
    *permutation = (ulna_permutation){.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        const int32_t source = list ? (int32_t)ulna_parameter_at(list, (size_t)axis) : -1 - axis;
        permutation->sources[axis] = source < 0 ? source + rank : source;
    }
    return true;
}

ulna_permutation ulna_inverse(const ulna_permutation *permutation) {
    ulna_permutation inverse = {.rank = permutation->rank};
    for (int32_t axis = 0; axis < inverse.rank; axis++) {
        inverse.sources[permutation->sources[axis]] = axis;
    }
    return inverse;
}

ulna_permutation ulna_compose(const ulna_permutation *first, const ulna_permutation *second) {
    ulna_permutation both = {.rank = second->rank};
    for (int32_t axis = 0; axis < both.rank; axis++) {
        both.sources[axis] = first->sources[second->sources[axis]];
    }
    return both;
}

bool ulna_permutation_is_identity(const ulna_permutation *permutation) {
    return ulna_keeps_order(permutation, &(ulna_shape){0});
}

bool ulna_keeps_order(const ulna_permutation *permutation, const ulna_shape *shape) {
    int32_t last = -1;
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        const int32_t source = permutation->sources[axis];
        if (shape->dims[source] != 1 && source < last) {
            return false;
        }
        last = shape->dims[source] != 1 ? source : last;
    }
    return true;
}

const ulna_tensor *ulna_add_sources(ulna_network *network, const ulna_permutation *permutation) {
    int64_t sources[ULNA_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        sources[axis] = permutation->sources[axis];
    }
    return ulna_add_integers(network, sources, (size_t)permutation->rank);
}

const ulna_tensor *ulna_add_permuted(ulna_network *network, const ulna_tensor *x,
                                     const ulna_permutation *permutation) {
    ulna_permutation whole = *permutation;
    ulna_permutation earlier;
    if (x && ulna_permutation_of(ulna_node_of(x->producer), &earlier)) {
        whole = ulna_compose(&earlier, permutation);
        x = x->producer->inputs[0];
    }
    if (ulna_permutation_is_identity(&whole)) {
        return x;
    }
    return ulna_add_transpose(network, NULL, x, ulna_add_sources(network, &whole));
}

void ulna_bypass(const ulna_tensor *old, const ulna_tensor *replacement) {
    if (replacement && ulna_graph_ok(ulna_value_of(old)->network)) {
        ulna_graph_move_readers(old, replacement);
        ulna_graph_erase_unread(ulna_node_of(old->producer));
    }
}

bool ulna_merge_transposes(ulna_node *node) {
    ulna_permutation own;
    ulna_permutation earlier;
    if (!ulna_permutation_of(node, &own)) {
        return false;
    }
    const ulna_tensor *x = node->layer.inputs[0];
    if (!ulna_permutation_is_identity(&own) &&
        !ulna_permutation_of(ulna_node_of(x->producer), &earlier)) {
        return false;
    }
    ulna_graph_insert_before(node->network, node);
    ulna_bypass(node->layer.outputs[0], ulna_add_permuted(node->network, x, &own));
    return true;
}
