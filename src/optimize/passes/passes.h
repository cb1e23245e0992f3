// Simplifying rules. Each looks at one layer and those before it, and returns whether it changed
// anything. It must keep the network's results, bit for bit where they are integers.
//
// A rule is called with the cursor before its layer, and with that layer freshly inferred. It
// builds with the public builder, and ends with ulna_graph_replace(). The layers that it adds are
// visited next, so constants that they compute are folded for it.
// Constants then have `data` and `is_constant`, except dequantised weights, which wait until the
// other rules have settled. A tensor that is also an output counts that among its readers.
// Rules run to a fixed point: each must make progress that no other undoes, in constant time.
#ifndef ULNA_OPTIMIZE_PASSES_PASSES_H
#define ULNA_OPTIMIZE_PASSES_PASSES_H

#include "graph/graph.h"

typedef bool ulna_rule(ulna_network *network, ulna_node *node);

// Each list ends with NULL.
extern ulna_rule *const ulna_arranging_rules[];
extern ulna_rule *const ulna_transpose_rules[]; // for those that have not cancelled
extern ulna_rule *const ulna_arithmetic_rules[];
extern ulna_rule *const ulna_minor_1_rules[]; // whose layers are new in backend version 1.1

#endif
