// Permutations of axes, and Transpose layers seen as them.
#ifndef ULNA_OPTIMIZE_PASSES_LAYOUT_PERMUTATION_H
#define ULNA_OPTIMIZE_PASSES_LAYOUT_PERMUTATION_H

#include "graph/graph.h"

// Output axis i comes from input axis sources[i].
typedef struct ulna_permutation {
    int32_t rank;
    int32_t sources[ULNA_MAX_RANK];
} ulna_permutation;

// False unless `node`, which may be NULL, is a Transpose whose permutation and rank are known and
// whose input has no scale for each block.
bool ulna_permutation_of(const ulna_node *node, ulna_permutation *permutation);

ulna_permutation ulna_inverse(const ulna_permutation *permutation);
ulna_permutation ulna_compose(const ulna_permutation *first, const ulna_permutation *second);
bool ulna_permutation_is_identity(const ulna_permutation *permutation);

// Whether it moves only axes of size 1 in an input of that shape.
bool ulna_keeps_order(const ulna_permutation *permutation, const ulna_shape *shape);

// As a constant list.
const ulna_tensor *ulna_add_sources(ulna_network *network, const ulna_permutation *permutation);

// `x` transposed, with no layer for the identity, and with a Transpose that made `x` looked
// through.
const ulna_tensor *ulna_add_permuted(ulna_network *network, const ulna_tensor *x,
                                     const ulna_permutation *permutation);

// Like ulna_graph_replace(), but the origins of what is erased go to no other layer.
void ulna_bypass(const ulna_tensor *old, const ulna_tensor *replacement);

// If `node` is a Transpose that does nothing or that follows another, rewrites it as one or none.
bool ulna_merge_transposes(ulna_node *node);

#endif
