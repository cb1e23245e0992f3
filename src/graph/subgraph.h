// Views of some layers with their boundary, and copying layers from one network to another.
#ifndef ULNA_GRAPH_SUBGRAPH_H
#define ULNA_GRAPH_SUBGRAPH_H

#include "graph/graph.h"

// These return NULL, and fail the network, if there is no memory.
const ulna_subgraph *ulna_whole_subgraph(ulna_network *network);

// The layers are distinct, and of one numbered network; the view has them in its order.
const ulna_subgraph *ulna_subgraph_of(ulna_network *network, ulna_arena *arena,
                                      const ulna_layer *const *layers, size_t count);

// A new body of `parent` that does what the subgraph does.
ulna_network *ulna_outline(ulna_network *parent, const ulna_subgraph *subgraph);

// Puts a copy of `body` in the place of `node`, whose inputs from `first_input` on it takes.
void ulna_inline(ulna_node *node, ulna_network *body, size_t first_input);

// A network of its own, sharing only the constants' bytes. `from` is not written to.
ulna_status ulna_clone(const ulna_network *from, ulna_network **clone, ulna_error *error);

#endif
