// Where prepared bytes go. Those of a large network lie side by side in one block, which the system
// can back with huge pages: loading then takes fewer page faults, and running fewer TLB misses.
#ifndef ULNA_OPTIMIZE_SHELF_H
#define ULNA_OPTIMIZE_SHELF_H

#include "model/model.h"

typedef struct ulna_shelf {
    const ulna_allocator *allocator;
    ulna_blob *block; // made when it is first needed; the shelf's user releases it
    size_t size, used;
} ulna_shelf;

// A shelf for the layers that are still to be prepared.
ulna_shelf ulna_shelf_for(const ulna_network *network, const ulna_allocator *allocator);

// Unset bytes, aligned to a cache line, and a new reference to their `owner`. NULL if there is no
// memory.
void *ulna_shelf_take(ulna_shelf *shelf, size_t size, ulna_blob **owner);

#endif
