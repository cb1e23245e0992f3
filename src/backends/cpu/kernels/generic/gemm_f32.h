// The float32 microkernel of this target, for others that build on it.
#ifndef ULNA_CPU_GENERIC_GEMM_F32_H
#define ULNA_CPU_GENERIC_GEMM_F32_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "base/sizes.h"

// The widest panel that it takes.
#define GEMM_F32_VECTORS (VEC_REGISTERS / 8)

void CPU_FOR_TARGET(ulna_cpu_multiply_f32)(const cpu_gemm_call *call);

// For one row, at two vectors of multiply-adds a cycle.
static inline double gemm_f32_cycles(const cpu_weights *weights) {
    return (double)weights->depth * (double)ulna_divide_up(weights->columns, VEC_LANES) / 2;
}

#endif
