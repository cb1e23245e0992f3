// The packed weights of a recurrent layer with float32 activations: a few matrices, and vectors.
//
//     packed: uint64 [matrix] sizes   float32 vectors   each matrix's columns, and then its panels
#ifndef ULNA_CPU_RECURRENT_WEIGHTS_H
#define ULNA_CPU_RECURRENT_WEIGHTS_H

#include "backends/cpu/gemm/columns.h"

#include <ulna/ops/recurrent.h>

enum { CPU_MOST_MATRICES = 3, CPU_MOST_VECTORS = 3 * ULNA_LSTM_GATES };

// Tensors of one shape, [rows, depth], whose rows are the columns of one matrix. One that is NULL
// counts as zeros, but the last is never.
typedef struct cpu_stacked_gates {
    size_t count; // 0 if there is no such matrix
    const ulna_tensor *weights[ULNA_LSTM_GATES], *biases[ULNA_LSTM_GATES];
    size_t rows; // that it typically multiplies at a time, or 0
} cpu_stacked_gates;

// What a layer has to pack.
typedef struct cpu_recurrent_tensors {
    cpu_stacked_gates matrices[CPU_MOST_MATRICES];
    const ulna_tensor *vectors[CPU_MOST_VECTORS]; // of any shape, or NULL
    bool quantizes_rows;
} cpu_recurrent_tensors;

typedef struct cpu_recurrent_matrix {
    cpu_panels panels;   // with no columns if there is no such matrix
    cpu_columns columns; // they have integer sums if it multiplies 8-bit rows
    const void *packed_columns;
} cpu_recurrent_matrix;

typedef struct cpu_recurrent_weights {
    cpu_recurrent_matrix matrices[CPU_MOST_MATRICES];
    const float *vectors[CPU_MOST_VECTORS];
} cpu_recurrent_weights;

// The first size of a state. One that is left open is most often 1.
static inline size_t cpu_typical_batch(const ulna_tensor *state) {
    return state->shape.rank > 0 && state->shape.dims[0] > 0 ? (size_t)state->shape.dims[0] : 1;
}

// The tensors must be constants that are not empty.
ulna_status ulna_cpu_supports_recurrent(const cpu_recurrent_tensors *tensors, ulna_error *reason);

// The kernel's name starts with `name`.
ulna_status ulna_cpu_pack_recurrent(cpu_preparation *job, const cpu_recurrent_tensors *tensors,
                                    const char *name);

bool ulna_cpu_recurrent_fits(const cpu_model *model, const cpu_recurrent_tensors *tensors,
                             ulna_bytes packed);

cpu_recurrent_weights ulna_cpu_open_recurrent(const cpu_plan *plan,
                                              const cpu_recurrent_tensors *tensors);

#endif
