// The job of the rotary embedding kernel.
#ifndef ULNA_CPU_KERNELS_ROTARY_H
#define ULNA_CPU_KERNELS_ROTARY_H

#include "backends/cpu/kernels/block.h"

// Rows whose first 2 * `pairs` elements are turned, and whose others are copied. `y` may be `x`.
typedef struct cpu_rotation {
    const float *x, *cosines, *sines;
    size_t x_stride, cosine_stride, sine_stride; // from one row to the next
    cpu_block y;
    size_t pairs;
    bool interleaved;
    // Unless it is interleaved: how far on in the tables a pair's second element has its own entry.
    size_t second_entry;
} cpu_rotation;

#endif
