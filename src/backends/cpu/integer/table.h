// Layers that make one byte from another, and the table of 256 entries that a chain of them is.
#ifndef ULNA_CPU_INTEGER_TABLE_H
#define ULNA_CPU_INTEGER_TABLE_H

#include "backends/cpu/kind.h"

#define CPU_MAX_CHAIN 8

// Layers in running order. Each reads only `source`, earlier results and single constants.
typedef struct cpu_chain {
    const ulna_tensor *source;
    size_t count;
    const ulna_layer *layers[CPU_MAX_CHAIN];
} cpu_chain;

static inline const ulna_tensor *cpu_chain_result(const cpu_chain *chain) {
    return chain->count ? chain->layers[chain->count - 1]->outputs[0] : chain->source;
}

// A chain with no layers yet, over the input of `layer` that is not a constant.
cpu_chain ulna_cpu_chain_before(const ulna_layer *layer);

// Appends the layer, if it can be part of the table.
bool ulna_cpu_extend_chain(cpu_chain *chain, const ulna_layer *layer);

// The result's stored byte for each stored byte of the source, from the reference kernels.
ulna_status ulna_cpu_tabulate(const cpu_model *model, const cpu_chain *chain, uint8_t table[256],
                              ulna_error *error);

#endif
