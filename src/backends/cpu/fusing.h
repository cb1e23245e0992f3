// Joining the layers of a partition into Fused layers.
#ifndef ULNA_CPU_FUSING_H
#define ULNA_CPU_FUSING_H

#include "backends/cpu/kind.h"

typedef struct cpu_fuser {
    const cpu_model *model;
    const ulna_subgraph *subgraph;
    ulna_views *views;
    bool *taken; // by the position of a layer in the subgraph
} cpu_fuser;

// Whether the layer is in the partition, and in no Fused layer yet. It may be NULL.
bool ulna_cpu_is_free(const cpu_fuser *fuser, const ulna_layer *layer);

// The free layer that is the tensor's only use, or NULL.
const ulna_layer *ulna_cpu_sole_reader(const cpu_fuser *fuser, const ulna_tensor *tensor);

// Makes one layer, for that kind, of free layers.
void ulna_cpu_fuse(cpu_fuser *fuser, const ulna_layer *const *layers, size_t count,
                   const cpu_kind *kind);

// Each is shown, in running order, every layer that is still free, and may fuse it with later ones.
void ulna_cpu_fuse_integer(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_matrix(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_general(cpu_fuser *fuser, const ulna_layer *layer);

#endif
