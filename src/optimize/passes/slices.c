// Turns strided slices into plain ones, and drops copies that change nothing.
#include "ops/moving/slice.h"
#include "ops/parameters.h"
#include "optimize/passes/movement.h"

#include <ulna/ops/shaping.h>

static const ulna_tensor *add_axes(ulna_network *network, uint32_t mask) {
    int64_t axes[ULNA_MAX_RANK] = {0};
    size_t count = 0;
    for (int32_t axis = 0; axis < ULNA_MAX_RANK; axis++) {
        if (mask & (1U << axis)) {
            axes[count++] = axis;
        }
    }
    return ulna_add_integers(network, axes, count);
}

static const ulna_tensor *add_plain_slice(ulna_network *network, const ulna_tensor *x,
                                          const ulna_slicing *slicing) {
    int64_t starts[ULNA_MAX_RANK];
    int64_t ends[ULNA_MAX_RANK];
    int64_t steps[ULNA_MAX_RANK];
    uint32_t cut = 0;
    size_t count = 0;
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        const ulna_bounds bounds = slicing->bounds[axis];
        if (!ulna_bounds_are_whole(bounds)) {
            cut |= 1U << axis;
            starts[count] = bounds.start;
            ends[count] = bounds.end;
            steps[count++] = bounds.step;
        }
    }
    if (cut) {
        x = ulna_add_slice(network, NULL, x, ulna_add_integers(network, starts, count),
                           ulna_add_integers(network, ends, count), add_axes(network, cut),
                           ulna_add_integers(network, steps, count));
    }
    if (slicing->dropped) {
        x = ulna_add_squeeze(network, NULL, x, add_axes(network, slicing->dropped));
    }
    return slicing->added ? ulna_add_unsqueeze(network, NULL, x, add_axes(network, slicing->added))
                          : x;
}

static bool all_are(const ulna_tensor *list, int64_t value) {
    bool all = ulna_has_values(list);
    for (size_t i = 0; all && list && i < ulna_tensor_count(list); i++) {
        all = ulna_parameter_at(list, i) == value;
    }
    return all;
}

static bool changes_nothing(const ulna_layer *layer) {
    const ulna_tensor *const *inputs = layer->inputs;
    const bool keeps_shape = ulna_shape_is_known(&inputs[0]->shape) &&
                             ulna_shape_equal(&inputs[0]->shape, &layer->outputs[0]->shape);
    switch (layer->op) {
    case ULNA_OP_SLICE:
        return all_are(inputs[4], 1) &&
               (keeps_shape || (all_are(inputs[1], 0) && all_are(inputs[2], INT64_MAX)));
    case ULNA_OP_PAD:
        return all_are(inputs[1], 0);
    case ULNA_OP_TILE:
        return all_are(inputs[1], 1);
    default:
        return keeps_shape;
    }
}

bool ulna_simplify_slice(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_op op = layer->op;
    if (op == ULNA_OP_STRIDED_SLICE) {
        const ulna_op_call call = ulna_layer_call(layer, NULL);
        ulna_slicing slicing;
        if (ulna_read_slicing(&call, &slicing) != ULNA_OK || !slicing.known) {
            return false;
        }
        ulna_graph_replace(layer->outputs[0], add_plain_slice(network, layer->inputs[0], &slicing));
        return true;
    }
    if ((op != ULNA_OP_SLICE && op != ULNA_OP_PAD && op != ULNA_OP_TILE &&
         op != ULNA_OP_BROADCAST) ||
        !changes_nothing(layer)) {
        return false;
    }
    ulna_graph_replace(layer->outputs[0], layer->inputs[0]);
    return true;
}
