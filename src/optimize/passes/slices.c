// Turns strided slices, and spelled-out ones, into plain ones, and drops copies that change
// nothing.
#include "ops/elements.h"
#include "ops/parameters.h"
#include "optimize/passes/layout/permutation.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"
#include "semantics/slicing.h"

#include <ulna/ops.h>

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

static bool keeps_shape(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return ulna_shape_is_known(shape) && ulna_shape_equal(shape, &layer->outputs[0]->shape);
}

static bool changes_nothing(const ulna_layer *layer) {
    const ulna_tensor *const *inputs = layer->inputs;
    switch (layer->op) {
    case ULNA_OP_SLICE:
        return all_are(inputs[4], 1) &&
               (keeps_shape(layer) || (all_are(inputs[1], 0) && all_are(inputs[2], INT64_MAX)));
    case ULNA_OP_PAD:
        return all_are(inputs[1], 0);
    case ULNA_OP_TILE:
        return all_are(inputs[1], 1);
    default:
        return layer->op == ULNA_OP_BROADCAST && keeps_shape(layer);
    }
}

bool ulna_simplify_slice(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_STRIDED_SLICE) {
        ulna_slicing slicing;
        return ulna_find_slicing(layer->desc, layer->inputs, &slicing, NULL) == ULNA_OK &&
               slicing.known &&
               ulna_replace_layer(node, add_plain_slice(network, layer->inputs[0], &slicing));
    }
    return changes_nothing(layer) && ulna_replace_layer(node, layer->inputs[0]);
}

// Halves are left as slices, which is how backends know a rotary embedding.
enum { LEAST_PARTS = 3, MOST_PARTS = 8 };

// What a layer takes of `x`, if that is a fixed range of that axis alone. Else it has no elements.
static ulna_span range_taken(const ulna_node *reader, const ulna_tensor *x, int32_t axis) {
    const ulna_layer *layer = reader ? &reader->layer : NULL;
    bool is_fixed = layer && reader->network == ulna_value_of(x)->network &&
                    layer->op == ULNA_OP_SLICE && layer->inputs[0] == x &&
                    ulna_optional_input(layer, 3);
    for (size_t i = 1; is_fixed && i < layer->input_count; i++) {
        is_fixed = ulna_has_values(layer->inputs[i]);
    }
    if (!is_fixed || ulna_listed_axes(&x->shape, layer->inputs[3]) != 1U << axis) {
        return (ulna_span){0};
    }
    const ulna_span span = ulna_slice_span(layer->desc, layer->inputs, axis);
    return span.step == 1 ? span : (ulna_span){0};
}

// Slices that share out the last axis, as those of a recurrent cell's gates do, become one layer.
bool ulna_slices_to_split(ulna_network *network, ulna_node *node) {
    const ulna_tensor *x = node->layer.op == ULNA_OP_SLICE ? node->layer.inputs[0] : NULL;
    if (!x || !x->producer || x->reader_count < LEAST_PARTS || x->reader_count > MOST_PARTS ||
        x->shape.rank < 1 || ulna_last_dim(x) < 1 || x->quantization.count > 1) {
        return false;
    }
    const int32_t axis = x->shape.rank - 1;
    const size_t count = x->reader_count;
    const ulna_tensor *slices[MOST_PARTS];
    int64_t sizes[MOST_PARTS];
    int64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = 0;
        for (const ulna_use *use = ulna_value_of(x)->uses; use && !sizes[i]; use = use->next) {
            const ulna_span span = range_taken(use->node, x, axis);
            if (span.count && span.first == end) {
                slices[i] = use->node->layer.outputs[0];
                sizes[i] = span.count;
            }
        }
        if (!sizes[i]) {
            return false;
        }
        end += sizes[i];
    }
    if (end != ulna_last_dim(x)) {
        return false;
    }
    network->cursor = ulna_node_of(x->producer)->next; // before all of them
    const ulna_tensor *parts[MOST_PARTS] = {0};
    ulna_add_split(network, NULL, x, ulna_add_integers(network, sizes, count), axis, parts, count);
    for (size_t i = 0; i < count; i++) {
        ulna_graph_replace(slices[i], parts[i]);
    }
    return true;
}

// The axis of `x` that is `stride` times that of `y` and has `inner` elements after it; else -1.
static int32_t strided_axis(const ulna_shape *x, const ulna_shape *y, int64_t stride,
                            int64_t inner) {
    for (int32_t axis = 0; stride > 0 && inner > 0 && axis < x->rank; axis++) {
        ulna_shape part = *x;
        part.dims[axis] /= stride;
        if (x->dims[axis] > 0 && x->dims[axis] % stride == 0 && ulna_shape_equal(&part, y) &&
            ulna_dims_product(x, axis + 1, x->rank) == inner) {
            return axis;
        }
    }
    return -1;
}

// A tensor seen as [outer, stride, inner], of which a Gather picks along the middle axis.
typedef struct strided_view {
    const ulna_tensor *x;
    int64_t stride, inner;
} strided_view;

// ShuffleNet's mobile variants take every n-th channel by reshaping to [outer, n, inner], bringing
// that axis to the front, reshaping again, and picking one index. ONNX Runtime's optimiser leaves
// one reshape of those three layers.
static strided_view find_view(const ulna_layer *gather) {
    const ulna_tensor *table = gather->inputs[0];
    const ulna_tensor *source = table->producer->inputs[0];
    const int32_t given = ((const ulna_gather_desc *)gather->desc)->axis;
    const int32_t axis = given < 0 ? given + table->shape.rank : given;
    const int64_t stride = table->shape.dims[axis];
    const ulna_node *front = ulna_node_of(source->producer);
    ulna_permutation order;
    if (axis == 0 && front && ulna_permutation_of(front, &order) && order.rank == 3 &&
        order.sources[0] == 1 && order.sources[1] == 0 &&
        ulna_producer_if(front->layer.inputs[0], ULNA_OP_RESHAPE)) {
        const ulna_tensor *cut = front->layer.inputs[0];
        if (cut->shape.dims[1] == stride) {
            return (strided_view){cut->producer->inputs[0], stride, cut->shape.dims[2]};
        }
    }
    return (strided_view){source, stride,
                          ulna_dims_product(&table->shape, axis + 1, table->shape.rank)};
}

bool ulna_gather_to_slice(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_GATHER || !ulna_producer_if(layer->inputs[0], ULNA_OP_RESHAPE) ||
        layer->inputs[0]->shape.rank < 1) {
        return false;
    }
    const strided_view view = find_view(layer);
    const ulna_tensor *x = view.x;
    const ulna_tensor *index = layer->inputs[1];
    const ulna_tensor *y = layer->outputs[0];
    const int64_t stride = view.stride;
    const int64_t axis = strided_axis(&x->shape, &y->shape, stride, view.inner);
    if (axis < 0 || !ulna_can_reshape_like(x, y) || index->shape.rank != 0 || !index->data) {
        return false;
    }
    const int64_t first = ulna_load_integer(index, 0);
    if (first < 0 || first >= stride) {
        return false;
    }
    const int64_t end = INT64_MAX;
    ulna_graph_replace(y, ulna_add_slice(network, NULL, x, ulna_add_integers(network, &first, 1),
                                         ulna_add_integers(network, &end, 1),
                                         ulna_add_integers(network, &axis, 1),
                                         ulna_add_integers(network, &stride, 1)));
    return true;
}
