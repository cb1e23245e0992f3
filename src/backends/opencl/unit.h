// A layer, Fused or not, as a unit; and the layout of its prepared bytes. They hold what its kind
// packs, then for each layer the constants that kernels read and any table.
#ifndef ULNA_OPENCL_UNIT_H
#define ULNA_OPENCL_UNIT_H

#include "backends/opencl/kind.h"

// The unit keeps the pointer `layer`. Its kind is left to the caller.
opencl_unit ulna_opencl_unit(const ulna_layer *const *layer);

static inline size_t opencl_layer_count(const opencl_unit *unit) {
    return unit->lead_count + (unit->head != NULL) + unit->tail_count;
}

static inline const ulna_layer *opencl_layer_at(const opencl_unit *unit, size_t index) {
    return unit->lead[index];
}

// Whether that input of one of the unit's layers is among its kind's `host_inputs`.
static inline bool opencl_is_for_host(const opencl_unit *unit, const ulna_layer *layer,
                                      size_t index) {
    return layer == unit->head && unit->kind->host_inputs && index < 64 &&
           (unit->kind->host_inputs(layer) >> index & 1);
}

// One piece of the prepared bytes: a layer's input, or with an index past those, its table.
typedef struct opencl_piece {
    const ulna_layer *layer;
    size_t index;
    size_t offset, size;
    size_t position; // of the layer in the unit
} opencl_piece;

// Start from the first, which is what the kind packs and has no layer. When there is no next one,
// `offset` is the size of all.
opencl_piece ulna_opencl_first_piece(const opencl_model *model, const opencl_unit *unit);
bool ulna_opencl_next_piece(const opencl_unit *unit, opencl_piece *piece);

#endif
