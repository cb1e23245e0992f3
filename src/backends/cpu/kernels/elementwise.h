// The jobs of kernels that work on each element alone.
#ifndef ULNA_CPU_KERNELS_ELEMENTWISE_H
#define ULNA_CPU_KERNELS_ELEMENTWISE_H

#include "backends/cpu/kernels/block.h"

#include <ulna/ops/elementwise.h>

// Rows of elements. `step` is 1, or 0 to repeat one along a row.
typedef struct cpu_operand {
    const void *data;
    size_t step, stride;
} cpu_operand;

// The output may be either operand.
typedef struct cpu_pairs {
    cpu_operand a, b;
    cpu_block y;
} cpu_pairs;

// In place, on a block of float32. `alpha` is that of the function's descriptor.
typedef void cpu_activation(const cpu_block *block, float alpha);

// A scale and an offset for each column, and then a clamp.
typedef struct cpu_affine {
    const float *scales, *offsets;
    float low, high;
} cpu_affine;

// Quantised Add, with a factor for each operand; Mul, with the first; or PReLU, with the operands'
// scales and the result's.
typedef struct cpu_arithmetic {
    ulna_binary_function function;
    cpu_rounding operands[2], result;
    float factors[3];
} cpu_arithmetic;

// Float32 elements and as many of float16, which stay finite if it `converts`, of bfloat16, or
// of quantised int16.
typedef struct cpu_cast {
    float *floats;
    void *other;
    size_t count;
    ulna_type type;
    bool converts;
    float scale;
    int32_t zero_point;
} cpu_cast;

#endif
