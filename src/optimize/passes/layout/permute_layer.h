// Moving a transpose through one layer, whose axes are permuted: f(transpose(x)) becomes
// transpose(g(x)).
#ifndef ULNA_OPTIMIZE_PASSES_LAYOUT_PERMUTE_LAYER_H
#define ULNA_OPTIMIZE_PASSES_LAYOUT_PERMUTE_LAYER_H

#include "ops/parameters.h"
#include "optimize/passes/layout/permutation.h"

// The axes that a layer works along, none of them negative. Its record must say where it names
// them, and its first input's rank must be known.
ulna_integers ulna_layer_axes(const ulna_node *node);

bool ulna_can_permute_layer(const ulna_node *node, const ulna_permutation *permutation);

// For such a layer: whether an input is one whose axes move, rather than a parameter or a scalar.
bool ulna_is_permuted_input(const ulna_node *node, size_t index);

// The transpose that follows the permuted layer. Its rank is lower if the layer drops axes.
ulna_permutation ulna_output_permutation(const ulna_node *node,
                                         const ulna_permutation *permutation);

// Replaces the layer, and merges the new transposes with those on either side.
void ulna_permute_layer(ulna_node *node, const ulna_permutation *permutation);

#endif
