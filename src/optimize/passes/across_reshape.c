// Merges two transposes that have a reshape between them, as where a feature map becomes a
// sequence.
//
// A reshape maps runs of input axes to runs of output axes. If the first transpose keeps each run
// together, the reshape can be done before it instead.
#include "optimize/passes/movement.h"
#include "optimize/passes/permutation.h"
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
    if (!have || !need || have >= SOME_SIZE || have % need || (from_axis < 0) != (to_axis < 0)) {
        return false;
    }
    if (from_axis >= 0) {
        from->dims[from_axis] = SOME_SIZE;
        to->dims[to_axis] = have / need * SOME_SIZE;
    }
    return true;
}

// Gives each output axis a key by which it sorts into the order of the untransposed input.
static bool find_runs(const ulna_shape *from, const ulna_permutation *first, const ulna_shape *to,
                      int32_t *keys) {
    int32_t places[ULNA_MAX_RANK] = {0}; // in the untransposed input, not counting axes of size 1
    for (int32_t i = 0; i < from->rank; i++) {
        for (int32_t j = 0; j < from->rank; j++) {
            places[i] += from->dims[j] != 1 && first->sources[j] < first->sources[i];
        }
    }
    int64_t have = 1;
    int64_t need = 1;
    int32_t key = -1;
    for (int32_t axis = 0, next = 0, place = 0; axis < to->rank; axis++) {
        bool starts_run = have == need;
        need *= to->dims[axis];
        for (; have < need && next < from->rank; have *= from->dims[next++]) {
            if (from->dims[next] == 1) {
                continue;
            }
            if (!starts_run && places[next] != place + 1) {
                return false;
            }
            place = places[next];
            key = starts_run ? place : key;
            starts_run = false;
        }
        keys[axis] = key;
    }
    return true;
}

bool ulna_merge_across_reshape(ulna_network *network, ulna_node *node) {
    ulna_permutation first;
    ulna_permutation second;
    if (!ulna_permutation_of(node, &second)) {
        return false;
    }
    const ulna_tensor *reshaped = node->layer.inputs[0];
    if (!ulna_only_reshapes(reshaped->producer) || !ulna_sole_reader(reshaped)) {
        return false;
    }
    const ulna_tensor *transposed = reshaped->producer->inputs[0];
    ulna_shape from = transposed->shape;
    ulna_shape to = reshaped->shape;
    int32_t keys[ULNA_MAX_RANK] = {0};
    if (!ulna_permutation_of(ulna_node_of(transposed->producer), &first) ||
        !ulna_can_reshape_like(transposed, reshaped) ||
        !ulna_can_reshape_like(reshaped, transposed) || !fill_in_unknowns(&from, &to) ||
        !find_runs(&from, &first, &to, keys)) {
        return false;
    }
    ulna_permutation moved = {.rank = to.rank};
    for (int32_t i = 0; i < to.rank; i++) {
        for (int32_t j = 0; j < to.rank; j++) {
            moved.sources[i] += keys[j] < keys[i] || (keys[j] == keys[i] && j < i);
        }
        to.dims[moved.sources[i]] = reshaped->shape.dims[i];
    }
    const ulna_permutation both = ulna_compose(&moved, &second);
    const ulna_tensor *x = ulna_add_reshaped(network, transposed->producer->inputs[0], &to);
    ulna_bypass(node->layer.outputs[0], ulna_add_permuted(network, x, &both));
    return true;
}
