// The jobs of the kernels of recurrent layers.
#ifndef ULNA_CPU_KERNELS_RECURRENT_H
#define ULNA_CPU_KERNELS_RECURRENT_H

#include "backends/cpu/kernels/block.h"

typedef struct cpu_row_scale {
    float scale;
    int32_t zero_point;
} cpu_row_scale;

// Integer sums of rows that each have their own encoding, taken as if their zero points were 0, on
// their way to float32. The sums, and the arrays for each column, are read in whole vectors.
typedef struct cpu_row_sums {
    const int32_t *sums;
    size_t sums_stride;
    const cpu_row_scale *rows;
    const float *scales, *bias;
    const int32_t *column_sums; // of the weights
    cpu_block out;
    bool adds; // to what `out` holds
} cpu_row_sums;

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
