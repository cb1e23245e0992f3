// Attention masks that need not be made, which takes knowing which unknown sizes are equal.
#ifndef ULNA_OPTIMIZE_PASSES_ATTENTION_MASKS_H
#define ULNA_OPTIMIZE_PASSES_ATTENTION_MASKS_H

#include "optimize/passes/shapes/symbols.h"

// A layer in an Attention's place that has a mask of one row or none; or NULL.
const ulna_tensor *ulna_with_smaller_mask(const ulna_symbols *symbols, const ulna_node *node);

#endif
