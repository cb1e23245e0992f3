// The lists that say which operators of a file a layer came from. Layers share them, each seeing
// a prefix, so that merging a long chain one layer at a time stays linear.
#ifndef ULNA_GRAPH_ORIGINS_H
#define ULNA_GRAPH_ORIGINS_H

#include "graph/graph.h"

// A prefix of a shared list.
struct ulna_origins {
    struct ulna_origin_list *list;
    size_t count;
};

// Copies the origins, names and all. NULL if the network has failed.
struct ulna_origins *ulna_origins_create(ulna_network *network, const ulna_origin *origins,
                                         size_t count);

void ulna_node_set_origins(ulna_node *node, struct ulna_origins *origins);

#endif
