// Layers that do the same with the same weights, as in an unrolled recurrence or ALBERT, are
// prepared once.
#ifndef ULNA_OPTIMIZE_TWINS_H
#define ULNA_OPTIMIZE_TWINS_H

#include "optimize/optimizer.h"

// Sets the `twin` of each layer that is still to be prepared.
void ulna_find_twins(ulna_optimizer *optimizer, ulna_network *network);

#endif
