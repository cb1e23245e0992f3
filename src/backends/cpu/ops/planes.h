// Pooling between the transposes that the builder puts around a channels-first layer. Where no
// neighbour cancels those, it is quicker to pool each channel's plane where it lies.
#ifndef ULNA_CPU_OPS_PLANES_H
#define ULNA_CPU_OPS_PLANES_H

#include "backends/cpu/implementation.h"

// The Pool layer within such a Fused one, or NULL. The Fused layer's input and output have their
// channels first. A global pooling has no second transpose, which would move nothing.
const ulna_layer *ulna_cpu_pool_of_planes(const ulna_layer *fused);

#endif
