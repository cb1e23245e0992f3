// Moves transposes so that they cancel.
//
// Layers that a transpose can move through, and the tensors between them, form regions: in a
// channels-first network, all that lies between convolutions. Permuting a whole region changes only
// the transposes on its edge, so it is done when those get cheaper. Each layer joins one region in
// a sweep, which keeps the sweep linear.
#include "base/sizes.h"
#include "optimize/passes/layout/permute_layer.h"
#include "optimize/passes/passes.h"

#include <ulna/ops.h>

typedef struct layout_region {
    ulna_permutation permutation;
    ulna_list nodes;
    size_t stamp;    // on its layers, and on the inputs that have been weighed
    int64_t gain;    // the cost of the transposes on its edge now, less what it would be
    bool moves_back; // some input would get a transpose that it does not have now
} layout_region;

// In elements moved. Both figures are guesses, not timings: they only rank the transposes of one
// region. A transpose that is a mere reshape costs 1, so that it too is removed where it can be.
static int64_t cost(const ulna_tensor *x, const ulna_permutation *permutation) {
    enum { UNKNOWN_SIZE = 32, LAYER_OVERHEAD = 64 };
    if (x->is_constant || ulna_permutation_is_identity(permutation)) {
        return 0;
    }
    ulna_shape shape = {.rank = permutation->rank};
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const int32_t own = axis - (shape.rank - x->shape.rank);
        const int64_t typical = own < 0 ? 1 : x->typical_shape.dims[own];
        shape.dims[axis] = own < 0 ? 1 : x->shape.dims[own];
        count = ulna_int_mul(count, typical < 0 ? UNKNOWN_SIZE : typical);
    }
    return ulna_keeps_order(permutation, &shape) ? 1
                                                 : ulna_min_int(count, INT32_MAX) + LAYER_OVERHEAD;
}

static bool contains(const layout_region *region, const ulna_node *node) {
    return node && node->mark == region->stamp;
}

// Whether a layer of the region makes the tensor with the region's axes.
static bool is_inner(const layout_region *region, const ulna_tensor *tensor) {
    return contains(region, ulna_node_of(tensor->producer)) &&
           tensor->shape.rank == region->permutation.rank;
}

static bool is_permuted_use(const ulna_use *use) {
    return use->node && ulna_is_permuted_input(use->node, (size_t)(use - use->node->uses));
}

static void weigh_input(layout_region *region, const ulna_tensor *input) {
    const ulna_permutation inverse = ulna_inverse(&region->permutation);
    ulna_permutation earlier;
    if (input->shape.rank != inverse.rank ||
        !ulna_permutation_of(ulna_node_of(input->producer), &earlier)) {
        const int64_t added = cost(input, &inverse);
        region->gain -= added;
        region->moves_back = region->moves_back || added;
        return;
    }
    const ulna_tensor *x = input->producer->inputs[0];
    const ulna_permutation merged = ulna_compose(&earlier, &inverse);
    const ulna_use *use = ulna_value_of(input)->uses;
    while (use && contains(region, use->node) && is_permuted_use(use)) {
        use = use->next;
    }
    region->gain += (use ? 0 : cost(x, &earlier)) - cost(x, &merged);
    region->moves_back = region->moves_back || use || cost(x, &merged);
}

static void weigh_output(layout_region *region, const ulna_node *node, const ulna_tensor *output) {
    const ulna_permutation after = ulna_output_permutation(node, &region->permutation);
    const ulna_permutation before = ulna_inverse(&after);
    ulna_tensor permuted = *output;
    for (int32_t axis = 0; axis < after.rank; axis++) {
        permuted.shape.dims[axis] = output->shape.dims[before.sources[axis]];
    }
    bool is_needed = false;
    for (const ulna_use *use = ulna_value_of(output)->uses; use; use = use->next) {
        ulna_permutation later;
        if (ulna_permutation_of(use->node, &later)) {
            const ulna_permutation merged = ulna_compose(&after, &later);
            region->gain += cost(output, &later) - cost(&permuted, &merged);
        } else if (!use->node || !(use->node->def->flags & ULNA_READS_SHAPES)) {
            is_needed = is_needed || !is_inner(region, output) || !contains(region, use->node) ||
                        !is_permuted_use(use);
        }
    }
    region->gain -= is_needed ? cost(&permuted, &after) : 0;
}

static void weigh(layout_region *region) {
    for (size_t n = 0; n < region->nodes.count; n++) {
        const ulna_node *node = region->nodes.items[n];
        for (size_t i = 0; i < node->layer.input_count; i++) {
            const ulna_tensor *input = node->layer.inputs[i];
            if (ulna_is_permuted_input(node, i) && !is_inner(region, input) &&
                ulna_value_of(input)->mark != region->stamp) {
                ulna_value_of(input)->mark = region->stamp;
                weigh_input(region, input);
            }
        }
        for (size_t i = 0; i < node->layer.output_count; i++) {
            weigh_output(region, node, node->layer.outputs[i]);
        }
    }
}

typedef struct layout_sweep {
    ulna_network *network;
    ulna_arena arena;
    size_t stamp; // layers with a later one have been in a region
    bool channels_only;
} layout_sweep;

static void join(layout_sweep *sweep, layout_region *region, ulna_node *node) {
    enum { MANY_INPUTS = 64 };
    if (!node || node->mark > sweep->stamp) {
        return;
    }
    if (ulna_can_permute_layer(node, &region->permutation)) {
        node->mark = region->stamp;
        ulna_graph_append_in(sweep->network, &sweep->arena, &region->nodes, node);
    } else if (node->layer.input_count > MANY_INPUTS) { // or each of them would have it asked again
        node->mark = ulna_graph_stamp(sweep->network);
    }
}

static void grow(layout_sweep *sweep, layout_region *region) {
    const int32_t rank = region->permutation.rank;
    for (size_t n = 0; n < region->nodes.count; n++) {
        const ulna_node *node = region->nodes.items[n];
        for (size_t i = 0; i < node->layer.input_count; i++) {
            const ulna_tensor *input = node->layer.inputs[i];
            if (ulna_is_permuted_input(node, i) && input->shape.rank == rank) {
                join(sweep, region, ulna_node_of(input->producer));
            }
        }
        for (size_t i = 0; i < node->layer.output_count; i++) {
            const ulna_tensor *output = node->layer.outputs[i];
            const ulna_use *use = output->shape.rank == rank ? ulna_value_of(output)->uses : NULL;
            for (; use; use = use->next) {
                if (use->node && use->node->layer.output_count && is_permuted_use(use)) {
                    join(sweep, region, use->node);
                }
            }
        }
    }
}

// The transpose with which the builder returns a layer's output to channels first.
static bool puts_channels_first(const ulna_permutation *permutation) {
    bool matches = permutation->rank >= 3;
    for (int32_t axis = 1; matches && axis < permutation->rank; axis++) {
        matches = permutation->sources[axis] == (axis == 1 ? permutation->rank - 1 : axis - 1);
    }
    return matches;
}

// At no gain, such a transpose still moves on, so that a convolution meets its activation.
static bool permute_if_better(layout_region *region) {
    weigh(region);
    const bool moves_on = !region->moves_back && puts_channels_first(&region->permutation);
    if (region->gain < (moves_on ? 0 : 1) || !region->nodes.count) {
        return false;
    }
    for (size_t n = 0; n < region->nodes.count; n++) {
        ulna_node *node = region->nodes.items[n];
        if (ulna_graph_ok(node->network)) {
            ulna_permute_layer(node, &region->permutation);
        }
    }
    return true;
}

// Tries the layer's region, and failing that the layer alone.
static bool permute_from(layout_sweep *sweep, ulna_node *node,
                         const ulna_permutation *permutation) {
    layout_region whole = {*permutation, .stamp = ulna_graph_stamp(sweep->network)};
    ulna_arena_reset(&sweep->arena);
    join(sweep, &whole, node);
    grow(sweep, &whole);
    if (permute_if_better(&whole)) {
        return true;
    }
    void *only = node;
    layout_region alone = {*permutation, {&only, 1, 1}, ulna_graph_stamp(sweep->network)};
    node->mark = alone.stamp;
    return permute_if_better(&alone);
}

// The permutation of the first transpose that the layer could be moved in front of.
static bool find_transposed_input(const layout_sweep *sweep, const ulna_node *node,
                                  ulna_permutation *found) {
    for (size_t i = 0; node->layer.output_count && i < node->layer.input_count; i++) {
        const ulna_tensor *input = node->layer.inputs[i];
        if (input && ulna_permutation_of(ulna_node_of(input->producer), found) &&
            (!sweep->channels_only || puts_channels_first(found)) &&
            ulna_is_permuted_input(node, i)) {
            return ulna_can_permute_layer(node, found);
        }
    }
    return false;
}

// Reading a shape is no reason to keep a transpose.
static bool read_shape_before_transpose(ulna_node *node) {
    ulna_network *network = node->network;
    ulna_permutation permutation;
    if (node->layer.op != ULNA_OP_SHAPE ||
        !ulna_permutation_of(ulna_node_of(node->layer.inputs[0]->producer), &permutation)) {
        return false;
    }
    ulna_graph_insert_before(network, node);
    const ulna_tensor *shape =
        ulna_graph_add_like(network, node, NULL, node->layer.inputs[0]->producer->inputs, NULL);
    ulna_bypass(
        node->layer.outputs[0],
        ulna_add_gather(network, NULL, shape, ulna_add_sources(network, &permutation), NULL));
    return true;
}

static bool tidy(ulna_network *network) {
    bool changed = false;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        changed |=
            node->network && (ulna_merge_transposes(node) || read_shape_before_transpose(node));
    }
    return changed;
}

static bool run_sweep(ulna_network *network, bool channels_only) {
    layout_sweep sweep = {network,
                          {.allocator = ulna_graph_arena(network)->allocator},
                          ulna_graph_stamp(network),
                          channels_only};
    bool changed = false;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        ulna_permutation permutation;
        if (node->network && find_transposed_input(&sweep, node, &permutation)) {
            changed |= permute_from(&sweep, node, &permutation);
        }
    }
    ulna_arena_free(&sweep.arena);
    return tidy(network) || changed;
}

bool ulna_move_transposes(ulna_network *network) {
    bool changed = tidy(network);
    changed |= run_sweep(network, true);
    changed |= run_sweep(network, false);
    ulna_graph_insert_before(network, NULL);
    return changed;
}
