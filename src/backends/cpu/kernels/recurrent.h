// The jobs of the kernels of recurrent layers.
#ifndef ULNA_CPU_KERNELS_RECURRENT_H
#define ULNA_CPU_KERNELS_RECURRENT_H

#include "backends/cpu/kernels/block.h"

// What an SVDF does with its filters' responses to one row.
typedef struct cpu_svdf_row {
    const float *responses;
    const float *before; // [filter][memory], as are the next two
    float *after;
    const float *time_weights;
    const float *bias; // or NULL
    float *y;
    size_t units, rank, memory;
} cpu_svdf_row;

// The end of a step of the usual LSTM or GRU, whose activations are sigmoid and tanh, for each of
// `hidden`'s rows. Sums are [gate][unit], and the rows of both are `stride` apart.
typedef struct cpu_gate_sums {
    const float *sums;
    const float *recurrent; // a GRU's recurrent product, which its sums lack
    size_t stride;
    cpu_block hidden;
    float *cell; // an LSTM's, laid out as `hidden` is
} cpu_gate_sums;

#endif
