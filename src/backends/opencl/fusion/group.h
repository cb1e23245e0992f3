// A layer, Fused or not, as a fused group; and the layout of its prepared bytes. They hold what its
// implementation packs, then for each layer the constants that kernels read and any table.
#ifndef ULNA_OPENCL_FUSION_GROUP_H
#define ULNA_OPENCL_FUSION_GROUP_H

#include "backends/opencl/implementation.h"

// The fused group keeps the pointer `layer`. Its implementation is left to the caller.
opencl_fused_group ulna_opencl_fused_group(const ulna_layer *const *layer);

static inline size_t opencl_layer_count(const opencl_fused_group *fused) {
    return fused->prologue_count + (fused->head != NULL) + fused->epilogue_count;
}

// Whether that input of one of the fused group's layers is among its implementation's
// `host_inputs`.
static inline bool opencl_is_for_host(const opencl_fused_group *fused, const ulna_layer *layer,
                                      size_t index) {
    return layer == fused->head && fused->implementation->host_inputs && index < 64 &&
           (fused->implementation->host_inputs(layer) >> index & 1);
}

// One piece of the prepared bytes: a layer's input, or with an index past those, its table.
typedef struct opencl_piece {
    const ulna_layer *layer;
    size_t index;
    size_t offset, size;
    size_t position; // of the layer in the fused group
} opencl_piece;

// Start from the first, which is what the implementation packs and has no layer. When there is no
// next one, `offset` is the size of all.
opencl_piece ulna_opencl_first_piece(const opencl_model *model, const opencl_fused_group *fused);
bool ulna_opencl_next_piece(const opencl_fused_group *fused, opencl_piece *piece);

#endif
