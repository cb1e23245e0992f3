// Pooling or a norm between the transposes that the builder puts around a channels-first layer.
// Where no neighbour cancels those, it is quicker to take each channel's plane where it lies.
#ifndef ULNA_CPU_OPS_PLANES_H
#define ULNA_CPU_OPS_PLANES_H

#include "backends/cpu/implementation.h"

// The layer itself, unless it is Fused: then the Pool layer within it, or NULL. The Fused layer's
// input and output have their channels first. A global pooling has no second transpose, which would
// move nothing.
const ulna_layer *ulna_cpu_unwrap_pool(const ulna_layer *layer);

// The float32 instance norm, with a constant scale and bias, within such a Fused layer; or NULL.
const ulna_layer *ulna_cpu_norm_of_planes(const ulna_layer *fused);

// A longer row of a norm would leave the cache between its passes, and may be the only task.
#define CPU_LONGEST_NORM_ROW 65536

#endif
