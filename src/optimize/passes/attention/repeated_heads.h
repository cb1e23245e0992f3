// Keys and values whose heads are repeated for Attention, which could share them.
#ifndef ULNA_OPTIMIZE_PASSES_ATTENTION_REPEATED_HEADS_H
#define ULNA_OPTIMIZE_PASSES_ATTENTION_REPEATED_HEADS_H

#include "optimize/passes/shapes/symbols.h"

// A layer in an Attention's place that has each head once; or NULL. It is no newer than that minor
// version of the backend interface.
const ulna_tensor *ulna_with_grouped_heads(const ulna_symbols *symbols, ulna_node *node,
                                           uint32_t minor);

#endif
