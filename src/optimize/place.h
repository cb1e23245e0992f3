// The steps of a round of placing. Each returns whether it left layers without a place.
#ifndef ULNA_OPTIMIZE_PLACE_H
#define ULNA_OPTIMIZE_PLACE_H

#include "optimize/assign.h"

// The layers from `first` on that share its provider, as a view in the optimiser's scratch.
const ulna_subgraph *ulna_partition_at(ulna_optimizer *optimizer, ulna_node *first);

// Hands each new partition of one provider to it, and applies its answers.
bool ulna_rewrite(ulna_optimizer *optimizer, ulna_network *network, const ulna_provider *provider);

// Has each backend prepare its new layers, in bodies too.
bool ulna_prepare(ulna_optimizer *optimizer);

#endif
