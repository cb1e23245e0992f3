// Float32 weights that 16 bits hold exactly, as they do if a model was trained or published in
// those. Packed so, they give the same results from half the bytes.
#ifndef ULNA_CPU_GEMM_NARROWING_H
#define ULNA_CPU_GEMM_NARROWING_H

#include "backends/cpu/implementation.h"

// Bfloat16 or float16, if that holds all of them and is quick to widen; else float32.
ulna_type ulna_cpu_narrowest_type(const cpu_model *model, const float *floats, size_t count);

#endif
