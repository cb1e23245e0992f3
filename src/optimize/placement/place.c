// Rounds of assigning, partitioning, rewriting and preparing, until every layer has a backend that
// is ready to run it. Each further round bans a backend from some layer, so they come to an end.
#include "base/errors.h"
#include "graph/sort.h"
#include "graph/subgraph.h"
#include "optimize/placement/placement.h"

#include <string.h>

// One kind of layer that nothing takes.
typedef struct missing {
    const ulna_layer *first;
    const char *reasons;
    size_t count;
} missing;

typedef struct refusals {
    ulna_optimizer *optimizer;
    ulna_map by_kind;
    ulna_list kinds;
    size_t count;
} refusals;

static ulna_error refusal_of(const ulna_layer *layer, const char *reasons) {
    ulna_error line;
    ulna_error_set(&line, ULNA_UNSUPPORTED, "%s", reasons);
    ulna_error_in_layer(&line, ULNA_UNSUPPORTED, layer);
    return line;
}

static void note_missing(void *user, const ulna_layer *layer, const char *reasons) {
    refusals *all = user;
    ulna_optimizer *optimizer = all->optimizer;
    const char *kind = ulna_layer_kind(layer);
    const ulna_bytes key = {kind, strlen(kind)};
    missing *entry =
        ulna_graph_check(optimizer->network, ulna_map_record(&all->by_kind, key, sizeof *entry));
    if (entry && entry->count++ == 0) {
        entry->first = layer;
        entry->reasons = ulna_arena_text(&optimizer->scratch, reasons);
        ulna_graph_append(optimizer->network, &all->kinds, entry->reasons ? entry : NULL);
    }
    all->count++;
    ulna_tell(optimizer, ULNA_SEVERITY_ERROR, refusal_of(layer, reasons).message);
}

// The names come first, so that a message too long for its room still has all of them.
static void fail_with(const refusals *all) {
    ulna_error *error = all->optimizer->error;
    ulna_error_set(error, ULNA_UNSUPPORTED,
                   "no backend in the list can run %zu layer%s:", all->count,
                   all->count == 1 ? "" : "s");
    for (size_t i = 0; i < all->kinds.count; i++) {
        const missing *entry = all->kinds.items[i];
        ulna_error_append(error, "%s %.100s", i ? "," : "", ulna_layer_kind(entry->first));
        if (entry->count > 1) {
            ulna_error_append(error, " (%zu)", entry->count);
        }
    }
    for (size_t i = 0; i < all->kinds.count; i++) {
        const missing *entry = all->kinds.items[i];
        ulna_error_append(error, "\n  %s", refusal_of(entry->first, entry->reasons).message);
    }
}

static void assign_all(ulna_optimizer *optimizer) {
    refusals all = {optimizer, {.arena = &optimizer->scratch}};
    ulna_assign(optimizer, optimizer->network, note_missing, &all);
    if (all.count && ulna_optimizer_ok(optimizer)) {
        fail_with(&all);
    }
}

size_t ulna_runner_of(const ulna_node *node) {
    const ulna_provider *provider = ulna_provider_of(node);
    return provider ? 2 + provider->index : 1;
}

const ulna_subgraph *ulna_partition_at(ulna_optimizer *optimizer, ulna_node *first) {
    const ulna_assignment *like = ulna_assignment_of(first);
    ulna_list layers = {0};
    for (const ulna_node *node = first;
         node && ulna_provider_of(node) == like->provider &&
         ulna_assignment_of(node)->is_rewritten == like->is_rewritten;
         node = node->next) {
        if (!ulna_list_append(&layers, &optimizer->scratch, node)) {
            return ulna_graph_check(first->network, NULL);
        }
    }
    return ulna_subgraph_of(first->network, &optimizer->scratch,
                            (const ulna_layer *const *)layers.items, layers.count);
}

static double typical_bytes(const ulna_tensor *tensor) {
    const int64_t count = ulna_shape_count(&tensor->typical_shape);
    return count < 0 ? 0 : (double)count * (double)ulna_type_bits(tensor->type) / 8;
}

static bool is_worth_its_copies(ulna_optimizer *optimizer, const ulna_subgraph *partition,
                                const ulna_provider *provider) {
    double bytes = 0;
    bool has_neighbour = false;
    bool is_open = false; // its work is then unknown, rather than none
    for (size_t i = 0; i < partition->input_count + partition->output_count; i++) {
        const bool is_input = i < partition->input_count;
        const ulna_tensor *tensor =
            is_input ? partition->inputs[i] : partition->outputs[i - partition->input_count];
        bytes += typical_bytes(tensor);
        is_open = is_open || !ulna_shape_is_known(&tensor->typical_shape);
        has_neighbour = has_neighbour || (is_input ? tensor->producer : tensor->reader);
    }
    double macs = 0;
    for (size_t i = 0; i < partition->layer_count; i++) {
        macs += (double)ulna_layer_macs(partition->layers[i]);
    }
    bool is_worth =
        !has_neighbour || is_open || macs >= bytes * provider->device.macs_per_copied_byte;
    for (size_t i = 0; !is_worth && i < partition->layer_count; i++) {
        const ulna_node *node = ulna_node_of(partition->layers[i]);
        const uint32_t without =
            ulna_assignment_of(node)->banned | (uint32_t)ULNA_BIT(provider->index);
        is_worth = ulna_is_hinted(node, provider) ||
                   !ulna_is_supported_elsewhere(optimizer, node, without);
    }
    return is_worth;
}

static bool give_up_small_partitions(ulna_optimizer *optimizer, ulna_network *network) {
    bool gave_up = false;
    for (ulna_node *node = network->first; node && ulna_optimizer_ok(optimizer);
         node = node->next) {
        const ulna_provider *provider = ulna_provider_of(node);
        if (!provider || provider->device.macs_per_copied_byte <= 0 ||
            ulna_assignment_of(node)->is_rewritten) {
            continue;
        }
        const ulna_subgraph *partition = ulna_partition_at(optimizer, node);
        if (!partition) {
            break;
        }
        const bool is_kept = is_worth_its_copies(optimizer, partition, provider);
        for (size_t i = 0; !is_kept && i < partition->layer_count; i++) {
            ulna_ban(optimizer, ulna_node_of(partition->layers[i]), provider,
                     "its partition's copies would cost more than it saves");
        }
        gave_up = gave_up || !is_kept;
        node = ulna_node_of(partition->layers[partition->layer_count - 1]);
    }
    return gave_up;
}

// Returns whether layers were left without a place.
static bool partition_and_rewrite(ulna_optimizer *optimizer, ulna_network *network) {
    bool again = false;
    for (const ulna_node *node = network->first; node; node = node->next) {
        for (ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            again |= partition_and_rewrite(optimizer, body);
        }
    }
    if (!ulna_optimizer_ok(optimizer) || !ulna_graph_sort(network, ulna_runner_of) ||
        give_up_small_partitions(optimizer, network)) {
        return true;
    }
    for (size_t i = 0; i < optimizer->model->provider_count && ulna_optimizer_ok(optimizer); i++) {
        if (ulna_rewrite(optimizer, network, optimizer->model->providers[i])) {
            return true; // what it gave up should join its new backend's partitions first
        }
    }
    return again;
}

void ulna_place(ulna_optimizer *optimizer) {
    for (bool again = true; again && ulna_optimizer_ok(optimizer);) {
        assign_all(optimizer);
        again = !ulna_optimizer_ok(optimizer) ||
                partition_and_rewrite(optimizer, optimizer->network) || ulna_prepare(optimizer);
    }
}

void ulna_warn_of_unused_exclusions(ulna_optimizer *optimizer) {
    for (size_t i = 0; i < optimizer->options.exclusion_count && ulna_optimizer_ok(optimizer);
         i++) {
        if (!optimizer->exclusions[i].has_matched) {
            ulna_warn(optimizer, "exclusion '%s' matches no layer that the backend was offered",
                      optimizer->options.exclusions[i]);
        }
    }
}
