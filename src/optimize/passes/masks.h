// Attention masks that need not be made, which takes knowing which unknown sizes are equal.
#ifndef ULNA_OPTIMIZE_PASSES_MASKS_H
#define ULNA_OPTIMIZE_PASSES_MASKS_H

#include "optimize/passes/symbols.h"

// A layer in an Attention's place that has a mask of one row or none; or NULL.
const ulna_tensor *ulna_with_smaller_mask(const ulna_symbols *symbols, const ulna_node *node);

// A layer in a Shape's place, if that measures scores that are about to be masked; or NULL. It
// reads the sizes of the queries and keys, so that the scores need not be made.
const ulna_tensor *ulna_shape_without_scores(const ulna_symbols *symbols, const ulna_node *node);

#endif
