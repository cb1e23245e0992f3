// Applying backends' optimisation views. A substitution first becomes one Fused layer that
// remembers what it replaced, so that it can be undone if the backend then fails to prepare it.
#include "graph/origins.h"
#include "graph/shapes.h"
#include "graph/sort.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/placement/views.h"

#include <ulna/ops/custom.h>

// A layer that costs nothing, and gives `tensor` the shape of `like`.
static const ulna_tensor *add_view(ulna_optimizer *optimizer, ulna_network *network,
                                   const ulna_tensor *tensor, const ulna_tensor *like) {
    const ulna_tensor *inputs[] = {tensor, NULL};
    if (ulna_shape_equal(&tensor->shape, &like->shape) || like->shape.rank < 0) {
        tensor = ulna_add_op(network, ULNA_OP_IDENTITY, NULL, NULL, 0, inputs, 1);
    } else {
        inputs[1] = ulna_add_integers(network, like->shape.dims, (size_t)like->shape.rank);
        tensor = ulna_add_op(network, ULNA_OP_RESHAPE, NULL, NULL, 0, inputs, 2);
    }
    ulna_assignment *assignment =
        tensor ? ulna_need_assignment(optimizer, ulna_node_of(tensor->producer)) : NULL;
    if (assignment) {
        assignment->is_placed = assignment->is_rewritten = true;
    }
    return tensor;
}

static void add_fused(const ulna_views *views, const ulna_change *change) {
    ulna_network *network = views->network;
    const ulna_subgraph *old = change->old;
    ulna_network *original = ulna_outline(network, old);
    const ulna_fused_desc desc = {change->text,
                                  change->replacement ? change->replacement : original};
    ulna_add_fused(network, NULL, old->inputs, old->input_count, &desc, change->outputs,
                   old->output_count);
    ulna_node *node = ulna_graph_ok(network) ? network->cursor->previous : NULL;
    ulna_assignment *assignment = node ? ulna_need_assignment(views->optimizer, node) : NULL;
    if (!assignment) {
        return;
    }
    const ulna_node *first = ulna_node_of(old->layers[0]);
    node->layer.name = first->layer.name;
    ulna_node_set_origins(node, first->origins);
    for (size_t i = 0; i < old->layer_count; i++) {
        ulna_graph_merge_origins(node, ulna_node_of(old->layers[i]));
        node->layer.keeps_denormals |= old->layers[i]->keeps_denormals;
        assignment->banned |= ulna_assignment_of(ulna_node_of(old->layers[i]))->banned;
    }
    assignment->refusals = ulna_assignment_of(first)->refusals;
    assignment->refusals.capacity = assignment->refusals.count; // so that it is copied to grow
    assignment->provider = views->provider;
    assignment->is_placed = assignment->is_rewritten = true;
    assignment->original = original;
    for (size_t i = 0; i < old->output_count; i++) {
        if (!ulna_shapes_agree(&change->outputs[i]->shape, &old->outputs[i]->shape)) {
            change->outputs[i] =
                add_view(views->optimizer, network, change->outputs[i], old->outputs[i]);
        }
    }
}

// The new layers read the old tensors for now, which other changes may be about to replace.
static void add_new_layers(const ulna_views *views, ulna_change *change) {
    ulna_network *network = views->network;
    const ulna_subgraph *old = change->old;
    change->outputs = ULNA_SCRATCH_NEW(views->optimizer, const ulna_tensor *, old->output_count);
    if (!ulna_graph_ok(network)) {
        return;
    }
    ulna_graph_insert_before(network, ulna_node_of(old->layers[old->layer_count - 1]));
    if (change->kind == ULNA_CHANGE_DELETE) {
        for (size_t i = 0; i < old->output_count; i++) {
            change->outputs[i] =
                add_view(views->optimizer, network, old->inputs[i], old->outputs[i]);
        }
    } else {
        add_fused(views, change);
    }
    ulna_graph_insert_before(network, NULL);
}

static void remove_old_layers(const ulna_change *change) {
    const ulna_subgraph *old = change->old;
    for (size_t i = 0; i < old->output_count; i++) {
        ulna_graph_move_readers(old->outputs[i], change->outputs[i]);
    }
    for (size_t i = 0; i < old->layer_count; i++) {
        ulna_graph_unlink(ulna_node_of(old->layers[i]));
    }
}

static void drop_identities(const ulna_change *change) {
    for (size_t i = 0; i < change->old->output_count; i++) {
        const ulna_node *identity = ulna_producer_if(change->outputs[i], ULNA_OP_IDENTITY);
        if (identity && identity->network) {
            ulna_graph_replace(change->outputs[i], identity->layer.inputs[0]);
        }
    }
}

static bool apply(const ulna_views *views) {
    ulna_network *network = views->network;
    ulna_change *const *changes = (ulna_change *const *)views->changes->items;
    const size_t count = views->changes->count;
    bool has_failed = false;
    for (size_t i = 0; i < count; i++) {
        const ulna_subgraph *old = changes[i]->old;
        if (changes[i]->kind != ULNA_CHANGE_FAIL) {
            add_new_layers(views, changes[i]);
            continue;
        }
        has_failed = true;
        for (size_t j = 0; j < old->layer_count; j++) {
            ulna_ban(views->optimizer, ulna_node_of(old->layers[j]), views->provider,
                     changes[i]->text);
        }
    }
    for (size_t i = 0; i < count && ulna_graph_ok(network); i++) {
        if (changes[i]->kind != ULNA_CHANGE_FAIL) {
            remove_old_layers(changes[i]);
        }
    }
    if (ulna_graph_ok(network) && !ulna_graph_sort(network, NULL)) {
        ulna_views_reject(views, "its replacements would make a cycle");
    }
    for (size_t i = 0; i < count && ulna_graph_ok(network); i++) {
        if (changes[i]->kind == ULNA_CHANGE_DELETE) {
            drop_identities(changes[i]);
        }
    }
    ulna_graph_sweep(network);
    return has_failed;
}

bool ulna_rewrite(ulna_optimizer *optimizer, ulna_network *network, const ulna_provider *provider) {
    ulna_list changes = {0};
    const ulna_views blank = {optimizer, network, provider, .changes = &changes};
    const bool asks = provider->table->rewrite && !optimizer->options.no_simplify;
    ulna_graph_number(network);
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (ulna_provider_of(node) != provider || ulna_assignment_of(node)->is_rewritten) {
            continue;
        }
        ulna_views views = blank;
        views.partition = asks ? ulna_partition_at(optimizer, node) : NULL;
        ulna_assignment_of(node)->is_rewritten = true;
        if (views.partition) {
            ulna_collect_views(&views);
            for (size_t i = 0; i < views.partition->layer_count; i++) {
                ulna_assignment_of(ulna_node_of(views.partition->layers[i]))->is_rewritten = true;
            }
        }
    }
    return changes.count && ulna_graph_ok(network) && apply(&blank);
}
