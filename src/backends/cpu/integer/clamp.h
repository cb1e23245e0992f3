// ReLU and clamps that keep their input's encoding, and so only bound its stored numbers.
#ifndef ULNA_CPU_INTEGER_CLAMP_H
#define ULNA_CPU_INTEGER_CLAMP_H

#include "base/quantized.h"

#include <ulna/layer.h>

// Whether the layer is one of them, and reads `x`.
bool ulna_cpu_only_clamps(const ulna_layer *layer, const ulna_tensor *x);

ulna_range ulna_cpu_clamp_bounds(const ulna_layer *layer);

#endif
