// The kernels of float layers other than convolutions and matrix products.
#ifndef ULNA_CPU_GENERAL_KERNELS_H
#define ULNA_CPU_GENERAL_KERNELS_H

#include <ulna/ops/elementwise.h>

// Rows of elements. Strides count elements, and a `step` of 0 repeats one along a row.
typedef struct cpu_operand {
    const float *data;
    size_t step, stride;
} cpu_operand;

// The output is dense, and may be either operand.
typedef struct cpu_pairs {
    cpu_operand a, b;
    float *y;
    size_t rows, columns;
} cpu_pairs;

typedef struct cpu_general_kernels {
    // `y` may be `x`. Both return false, and do nothing, for a function that they lack.
    bool (*unary)(const ulna_unary_desc *desc, const float *x, float *y, size_t count);
    bool (*binary)(ulna_binary_function function, const cpu_pairs *pairs);
} cpu_general_kernels;

#endif
