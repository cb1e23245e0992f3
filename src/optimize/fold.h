// Constant folding.
#ifndef ULNA_OPTIMIZE_FOLD_H
#define ULNA_OPTIMIZE_FOLD_H

#include "optimize/optimizer.h"

// Sets how much folding may do, from the limits and the size of the network's constants.
void ulna_begin_folding(ulna_optimizer *optimizer);

// Replaces a layer by constants if its values are known, or an If by its body if its condition is.
// Dequantising stays as a layer unless `dequantize`. Returns whether it did.
bool ulna_fold(ulna_optimizer *optimizer, ulna_node *node, bool dequantize);

#endif
