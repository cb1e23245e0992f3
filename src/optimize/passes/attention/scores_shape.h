// The shape of attention's scores, without the scores.
#ifndef ULNA_OPTIMIZE_PASSES_ATTENTION_SCORES_SHAPE_H
#define ULNA_OPTIMIZE_PASSES_ATTENTION_SCORES_SHAPE_H

#include "optimize/passes/shapes/symbols.h"

// A layer in a Shape's place, if that measures scores that are about to be masked; or NULL. It
// reads the sizes of the queries and keys, so that the scores need not be made.
const ulna_tensor *ulna_shape_without_scores(const ulna_symbols *symbols, const ulna_node *node);

#endif
