// The kernels of quantised layers, and of layers with narrow weights.
#ifndef ULNA_CPU_INTEGER_KERNELS_H
#define ULNA_CPU_INTEGER_KERNELS_H

#include <stddef.h>

typedef struct cpu_integer_kernels {
    size_t lanes; // 32-bit values in a vector
} cpu_integer_kernels;

#endif
