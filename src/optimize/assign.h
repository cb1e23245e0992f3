// Giving each layer to the first backend that takes it, and keeping the others' reasons.
#ifndef ULNA_OPTIMIZE_ASSIGN_H
#define ULNA_OPTIMIZE_ASSIGN_H

#include "optimize/optimizer.h"

// Made on first use. NULL if there is no memory.
ulna_assignment *ulna_need_assignment(ulna_optimizer *optimizer, ulna_node *node);

bool ulna_is_hinted(const ulna_node *node, const ulna_provider *provider);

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

#endif
