// The kernels of float32 convolutions and matrix products.
#ifndef ULNA_CPU_MATRIX_KERNELS_H
#define ULNA_CPU_MATRIX_KERNELS_H

#include <stddef.h>

typedef struct cpu_matrix_kernels {
    size_t lanes; // 32-bit values in a vector
} cpu_matrix_kernels;

#endif
