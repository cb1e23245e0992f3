// Products that round the same input a span at a time, as one step: the queries, keys and values of
// attention, or the gate and the up projection of an MLP. The input is rounded once, threads meet
// once, and a result that only the epilogue of another product reads never leaves the cache.
#ifndef ULNA_CPU_GEMM_SHARED_INPUT_H
#define ULNA_CPU_GEMM_SHARED_INPUT_H

#include "backends/cpu/fusion/group.h"

#define CPU_MAX_SHARERS 4

typedef struct cpu_sharer {
    cpu_group group;
    size_t gate;  // whose result is its residual, if it has one
    bool is_gate; // of another, so its result is no output
} cpu_sharer;

typedef struct cpu_sharers {
    size_t count;
    cpu_sharer products[CPU_MAX_SHARERS];
} cpu_sharers;

// False unless the Fused layer's body is such products and their epilogues.
bool ulna_cpu_read_sharers(const cpu_model *model, const ulna_layer *layer, cpu_sharers *sharers);

// The rule that fuses a product with later ones.
void ulna_cpu_fuse_sharers(cpu_fuser *fuser, const ulna_layer *layer);

#endif
