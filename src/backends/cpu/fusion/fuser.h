// Joining the layers of a partition into Fused layers.
#ifndef ULNA_CPU_FUSION_FUSER_H
#define ULNA_CPU_FUSION_FUSER_H

#include "backends/cpu/implementation.h"

// A tensor names only one of its readers. Others are looked for among this many following layers.
#define CPU_LOOK_AHEAD 16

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

// The same, or if there are more, the first free one that soon follows the tensor's producer.
const ulna_layer *ulna_cpu_first_reader(const cpu_fuser *fuser, const ulna_tensor *tensor);

// How many times these layers read the tensor.
size_t ulna_cpu_count_uses(const ulna_layer *const *layers, size_t count,
                           const ulna_tensor *tensor);

// Whether a Fused layer's body has one output, which is that of its last layer.
static inline bool cpu_gives_only_last(const ulna_subgraph *body) {
    return body->output_count == 1 &&
           body->outputs[0] == body->layers[body->layer_count - 1]->outputs[0];
}

// A Fused layer keeps no constants, so a head can be in one only if this is true.
bool ulna_cpu_packs_constants(const cpu_implementation *implementation, const ulna_layer *head);

// Makes one layer, for that implementation, of free layers.
void ulna_cpu_fuse(cpu_fuser *fuser, const ulna_layer *const *layers, size_t count,
                   const cpu_implementation *implementation);

// The rules of ops/. Each may fuse the layer with later ones, or a `last` with earlier ones.
void ulna_cpu_fuse_chain(cpu_fuser *fuser, const ulna_layer *last);
void ulna_cpu_fuse_depth_blocks(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_rotate_half(cpu_fuser *fuser, const ulna_layer *last);
void ulna_cpu_fuse_indexes(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_scatter(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_preprocessing(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_resize(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_window(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_table(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_planes(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_interleave(cpu_fuser *fuser, const ulna_layer *layer);

#endif
