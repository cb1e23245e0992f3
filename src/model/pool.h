// The weights of all a model's signatures while it is made, so that each is kept once.
//
// A signature simplifies and fuses its layers in its own way, and a backend may pack for its
// shapes. So nothing short of the bytes themselves proves that two signatures can share them.
#ifndef ULNA_MODEL_POOL_H
#define ULNA_MODEL_POOL_H

#include "graph/graph.h"

typedef struct ulna_pool {
    ulna_network *network; // which fails if there is no memory
    ulna_map places;
    ulna_list blobs;
} ulna_pool;

// A place for some bytes. It is empty until `memory` keeps them alive.
typedef struct ulna_pooled {
    ulna_blob *memory;
    const void *data;
} ulna_pooled;

// The place for bytes equal to these, or for a copy of this very range of the model's file, which
// is not read. NULL if they are not to be shared, as with a NULL pool.
ulna_pooled *ulna_pool_by_content(ulna_pool *pool, ulna_bytes bytes);
ulna_pooled *ulna_pool_by_source(ulna_pool *pool, ulna_bytes source);

// Does nothing to a place that is NULL or filled already.
void ulna_pool_fill(ulna_pool *pool, ulna_pooled *place, ulna_blob *memory, const void *data);

static inline bool ulna_is_pooled(const ulna_pooled *place) {
    return place && place->memory;
}

#endif
