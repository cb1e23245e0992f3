// What ulna_cpu_gemm has packed, for others that read it.
#ifndef ULNA_CPU_GEMM_CONSTANT_H
#define ULNA_CPU_GEMM_CONSTANT_H

#include "backends/cpu/gemm/packing.h"

// The bytes must fit the layer.
cpu_panels ulna_cpu_constant_panels(const cpu_model *model, const ulna_layer *layer,
                                    const void *packed);

#endif
