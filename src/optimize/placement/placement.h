// The parts of a round of placing: assigning, partitioning, rewriting and preparing.
#ifndef ULNA_OPTIMIZE_PLACEMENT_PLACEMENT_H
#define ULNA_OPTIMIZE_PLACEMENT_PLACEMENT_H

#include "optimize/optimizer.h"

// Made on first use. NULL if there is no memory.
ulna_assignment *ulna_need_assignment(ulna_optimizer *optimizer, ulna_node *node);

bool ulna_is_hinted(const ulna_node *node, const ulna_provider *provider);

// For ulna_graph_sort(): 1 for the engine, and from 2 up for the providers. That leaves 0 for
// layers that belong to no partition.
size_t ulna_runner_of(const ulna_node *node);

// Whether a network is reshaped and re-encoded to suit it. Interface 1.0 promises neither.
static inline bool ulna_adapts_for(const ulna_provider *provider) {
    return !provider->registered->is_built_in && provider->table->minor >= 1;
}

// Before precision is settled: adds a branch with static shapes, if a backend may want one.
void ulna_branch_on_usual_shapes(ulna_optimizer *optimizer);

// After that: turns uint8 layers into int8 or the reverse, for plug-ins that only take them so.
void ulna_reencode_bytes(ulna_optimizer *optimizer, ulna_network *network);

// Before placing: keeps only one of those branches, unless both can run and the new one gains.
void ulna_drop_idle_branch(ulna_optimizer *optimizer);

// Asks one provider, after the checks that the host makes for it.
bool ulna_is_supported(ulna_optimizer *optimizer, const ulna_provider *provider,
                       const ulna_node *node, ulna_error *reason);

// Whether any provider outside the mask `without` takes the layer.
bool ulna_is_supported_elsewhere(ulna_optimizer *optimizer, const ulna_node *node,
                                 uint32_t without);

// Places the layers that have no place, bodies included, and calls `refuse` for those that
// nothing takes.
void ulna_assign(ulna_optimizer *optimizer, ulna_network *network, ulna_refusal_handler *refuse,
                 void *user);

// Takes a layer away from a provider for good.
void ulna_ban(ulna_optimizer *optimizer, ulna_node *node, const ulna_provider *provider,
              const char *reason);

// The layers from `first` on that share its provider, as a view in the optimiser's scratch.
const ulna_subgraph *ulna_partition_at(ulna_optimizer *optimizer, ulna_node *first);

// These two return whether they left layers without a place. The first hands each new partition of
// one provider to it, and applies its answers. The second prepares new layers, in bodies too.
bool ulna_rewrite(ulna_optimizer *optimizer, ulna_network *network, const ulna_provider *provider);
bool ulna_prepare(ulna_optimizer *optimizer);

// For a layer that has just been prepared: frees each constant that all its readers have packed.
void ulna_free_packed_inputs(ulna_optimizer *optimizer, const ulna_node *node);

// Once the layers have their places: sets the report's `slow_path`, if there is cause.
void ulna_warn_of_slow_path(ulna_optimizer *optimizer);

#endif
