// Reshaping to a shape that the optimiser has inferred.
#ifndef ULNA_OPTIMIZE_PASSES_RESHAPES_H
#define ULNA_OPTIMIZE_PASSES_RESHAPES_H

#include "graph/graph.h"

// Whether `layer`, which may be NULL, is a Reshape, a Squeeze or an Unsqueeze.
bool ulna_only_reshapes(const ulna_layer *layer);

// Whether a constant list can reshape `x` to `y`, which holds the same elements in the same order.
bool ulna_can_reshape_like(const ulna_tensor *x, const ulna_tensor *y);

// That reshape, or `x` if it has the shape already.
const ulna_tensor *ulna_add_reshaped(ulna_network *network, const ulna_tensor *x,
                                     const ulna_shape *shape);

#endif
