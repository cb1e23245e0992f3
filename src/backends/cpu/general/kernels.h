// The kernels of float layers other than convolutions and matrix products.
#ifndef ULNA_CPU_GENERAL_KERNELS_H
#define ULNA_CPU_GENERAL_KERNELS_H

#include <stddef.h>

typedef struct cpu_general_kernels {
    size_t lanes; // 32-bit values in a vector
} cpu_general_kernels;

#endif
