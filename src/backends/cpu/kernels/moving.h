// The jobs of kernels that move and resample elements.
#ifndef ULNA_CPU_KERNELS_MOVING_H
#define ULNA_CPU_KERNELS_MOVING_H

#include "backends/cpu/kernels/block.h"

typedef struct cpu_strides {
    ptrdiff_t row, column;
} cpu_strides;

typedef struct cpu_copy {
    char *to;
    const char *from;
    cpu_strides to_strides, from_strides;
    size_t rows, columns;
    size_t size; // of an element: 1, 2, 4 or 8 bytes
} cpu_copy;

// Dense rows of pairs, from two arrays whose rows are `stride` apart.
typedef struct cpu_zip {
    const float *even, *odd;
    float *to;
    size_t rows, pairs, stride;
} cpu_zip;

// Where a linear resize of bytes finds an output along one axis.
typedef struct cpu_blend {
    size_t low, high;
    float fraction;
} cpu_blend;

#endif
