// The kinds of float layers other than convolutions and matrix products, and of moving layers.
#ifndef ULNA_CPU_GENERAL_KINDS_H
#define ULNA_CPU_GENERAL_KINDS_H

#include "backends/cpu/fusing.h"

extern const cpu_kind ulna_cpu_unary, ulna_cpu_binary, ulna_cpu_chain;

void ulna_cpu_fuse_chain(cpu_fuser *fuser, const ulna_layer *layer);

// Whether its first `count` inputs, if it has them, and its first output are float32.
static inline bool cpu_is_float32(const ulna_layer *layer, size_t count) {
    bool all = layer->outputs[0]->type == ULNA_FLOAT32;
    for (size_t i = 0; i < count && i < layer->input_count; i++) {
        all = all && (!layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT32);
    }
    return all;
}

#endif
