// Restating one layer for other axes: f(transpose(x)) becomes transpose(g(x)).
#ifndef ULNA_OPTIMIZE_PASSES_REORIENT_H
#define ULNA_OPTIMIZE_PASSES_REORIENT_H

#include "optimize/passes/permutation.h"

bool ulna_can_reorient(const ulna_node *node, const ulna_permutation *permutation);

// For such a layer: whether an input is one whose axes move, rather than a parameter or a scalar.
bool ulna_is_oriented_input(const ulna_node *node, size_t index);

// The transpose that follows the restated layer. Its rank is lower if the layer drops axes.
ulna_permutation ulna_output_permutation(const ulna_node *node,
                                         const ulna_permutation *permutation);

// Replaces the layer, and merges the new transposes with those on either side.
void ulna_reorient(ulna_node *node, const ulna_permutation *permutation);

#endif
