// Merging equal siblings: layers that do the same to the same inputs.
#ifndef ULNA_OPTIMIZE_SIBLINGS_H
#define ULNA_OPTIMIZE_SIBLINGS_H

#include "optimize/optimizer.h"

// Returns whether there were any.
bool ulna_merge_siblings(ulna_network *network);

#endif
