// Putting a network's layers in an order in which they can run.
#ifndef ULNA_GRAPH_SORT_H
#define ULNA_GRAPH_SORT_H

#include "graph/graph.h"

#define ULNA_MAX_GROUPS 34

// Layers in group 0 run as soon as they can. The order stays with any other group for as long as
// that has a layer ready, which makes each run of one group as long as it can be without a cycle.
// Between runs, group 1 goes first.
typedef size_t ulna_group_function(const ulna_node *node);

// Otherwise layers keep their order as far as they can; `group_of` may be NULL. Then each one's
// `index` is its position. Returns false, leaving the order as it was, if there is a cycle.
bool ulna_graph_sort(ulna_network *network, ulna_group_function *group_of);

void ulna_graph_number(ulna_network *network);

#endif
