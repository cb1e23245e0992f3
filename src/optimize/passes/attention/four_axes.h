// Attention has a batch, heads, a sequence and a depth. This fits other numbers of axes to it.
#ifndef ULNA_OPTIMIZE_PASSES_ATTENTION_FOUR_AXES_H
#define ULNA_OPTIMIZE_PASSES_ATTENTION_FOUR_AXES_H

#include "graph/graph.h"

#include <ulna/ops/attention.h>

// Attention of queries, keys and values of two axes or more, and a mask or NULL. The axes before
// their last two broadcast as a MatMul's do, and the result has `rank` in all.
const ulna_tensor *ulna_add_attention_of_rank(ulna_network *network, int32_t rank,
                                              const ulna_tensor *const operands[4],
                                              const ulna_attention_desc *desc);

#endif
