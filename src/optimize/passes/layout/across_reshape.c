// Merges two transposes that have a reshape between them, as where a feature map becomes a
// sequence.
//
// A reshape maps runs of input axes to runs of output axes. If the first transpose keeps each run
// together, the reshape can be done before it instead.
#include "optimize/passes/layout/across_reshape.h"

#include "optimize/passes/passes.h"
#include "optimize/passes/reshapes.h"

// Stands for the one unknown dimension. It is a prime larger than the product of the known ones, so
// two products are equal with it only if they are equal for every size.
#define SOME_SIZE INT32_MAX

static int64_t known_product(const ulna_shape *shape, int32_t *unknown_axis) {
    int64_t product = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        product *= shape->dims[axis] < 0 ? 1 : shape->dims[axis];
        *unknown_axis = shape->dims[axis] < 0 ? axis : *unknown_axis;
    }
    return product;
}

// For shapes with at most one unknown dimension each.
static bool fill_in_unknowns(ulna_shape *from, ulna_shape *to) {
    int32_t from_axis = -1;
    int32_t to_axis = -1;
    const int64_t have = known_product(from, &from_axis);
    const int64_t need = known_product(to, &to_axis);
    const int64_t most = have > need ? have : need;
    if (!have || !need || most >= SOME_SIZE || most % have || most % need ||
        (from_axis < 0) != (to_axis < 0)) {
        return false;
    }
    if (from_axis >= 0) {
        from->dims[from_axis] = most / have * SOME_SIZE;
        to->dims[to_axis] = most / need * SOME_SIZE;
    }
    return true;
}

// Matches runs of `from`'s axes with runs of `to`'s that hold as many elements. Each axis of `to`
// gets a key: where its run starts in the untransposed input. False if the transpose split a run.
static bool find_runs(const ulna_shape *from, const ulna_permutation *first, const ulna_shape *to,
                      int32_t *keys) {
    int32_t places[ULNA_MAX_RANK] = {0}; // in the untransposed input, not counting axes of size 1
    for (int32_t i = 0; i < from->rank; i++) {
        for (int32_t j = 0; j < from->rank; j++) {
            places[i] += from->dims[j] != 1 && first->sources[j] < first->sources[i];
        }
    }
    int64_t from_count = 1; // the elements in the axes that have been passed, on each side
    int64_t to_count = 1;
    int32_t key = -1;
    for (int32_t axis = 0, next = 0, last_place = 0; axis < to->rank; axis++) {
        bool starts_run = from_count == to_count;
        to_count *= to->dims[axis];
        for (; from_count < to_count && next < from->rank; next++) {
            if (from->dims[next] == 1) {
                continue;
            }
            if (starts_run) {
                key = places[next];
            } else if (places[next] != last_place + 1) {
                return false;
            }
            from_count *= from->dims[next];
            last_place = places[next];
            starts_run = false;
        }
        keys[axis] = key;
    }
    return true;
}

bool ulna_match_transposed(const ulna_tensor *tensor, ulna_transposed *found) {
    *found = (ulna_transposed){.is_reshaped = ulna_only_reshapes(tensor->producer)};
    const ulna_tensor *transposed = found->is_reshaped ? tensor->producer->inputs[0] : tensor;
    if (!ulna_permutation_of(ulna_node_of(transposed->producer), &found->permutation)) {
        return false;
    }
    found->source = transposed->producer->inputs[0];
    if (!found->is_reshaped) {
        return true;
    }
    ulna_shape from = transposed->shape;
    ulna_shape to = tensor->shape;
    int32_t keys[ULNA_MAX_RANK] = {0};
    if (!ulna_can_reshape_like(transposed, tensor) || !ulna_can_reshape_like(tensor, transposed) ||
        !fill_in_unknowns(&from, &to) || !find_runs(&from, &found->permutation, &to, keys)) {
        return false;
    }
    found->permutation = (ulna_permutation){.rank = to.rank};
    found->shape.rank = to.rank;
    for (int32_t i = 0; i < to.rank; i++) {
        int32_t *source = &found->permutation.sources[i]; // its place in a stable sort by key
        for (int32_t j = 0; j < to.rank; j++) {
            *source += keys[j] < keys[i] || (keys[j] == keys[i] && j < i);
        }
        found->shape.dims[*source] = tensor->shape.dims[i];
    }
    return true;
}

const ulna_tensor *ulna_add_untransposed(ulna_network *network, const ulna_transposed *found) {
    return found->is_reshaped ? ulna_add_reshaped(network, found->source, &found->shape)
                              : found->source;
}

bool ulna_merge_across_reshape(ulna_network *network, ulna_node *node) {
    ulna_permutation second;
    ulna_transposed first;
    if (!ulna_permutation_of(node, &second) || !ulna_sole_reader(node->layer.inputs[0]) ||
        !ulna_match_transposed(node->layer.inputs[0], &first) || !first.is_reshaped) {
        return false;
    }
    const ulna_permutation both = ulna_compose(&first.permutation, &second);
    ulna_bypass(node->layer.outputs[0],
                ulna_add_permuted(network, ulna_add_untransposed(network, &first), &both));
    return true;
}

// The two reshapes merge, which may let an earlier transpose through.
bool ulna_merge_across_transpose(ulna_network *network, ulna_node *node) {
    ulna_transposed found;
    if (!ulna_only_reshapes(&node->layer) || !ulna_sole_reader(node->layer.inputs[0]) ||
        !ulna_match_transposed(node->layer.outputs[0], &found) ||
        !ulna_only_reshapes(found.source->producer) ||
        !ulna_producer_if(found.source->producer->inputs[0], ULNA_OP_TRANSPOSE)) {
        return false;
    }
    ulna_bypass(
        node->layer.outputs[0],
        ulna_add_permuted(network, ulna_add_untransposed(network, &found), &found.permutation));
    return true;
}
