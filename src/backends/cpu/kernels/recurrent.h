// The jobs of the kernels of recurrent layers.
#ifndef ULNA_CPU_KERNELS_RECURRENT_H
#define ULNA_CPU_KERNELS_RECURRENT_H

#include "backends/cpu/kernels/block.h"

// What an SVDF does with its filters' responses to one row. In integers those are int32 sums, the
// memories int16 and the bias int64, and `y` gets steps; else all are float32.
typedef struct cpu_svdf_row {
    const void *responses;
    const void *before; // [filter][memory], as are the next two
    void *after;
    const void *time_weights;
    const void *bias; // for floats, it may be NULL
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
