// Constant folding.
#ifndef ULNA_OPTIMIZE_FOLD_H
#define ULNA_OPTIMIZE_FOLD_H

#include "optimize/optimizer.h"

// Replaces a layer by constants if its values are known, or an If by its body if its condition is.
// Dequantising stays as a layer unless `dequantize`. Returns whether it did.
bool ulna_fold(ulna_optimizer *optimizer, ulna_node *node, bool dequantize);

#endif
