// The weight store: what backends have packed for a model. Layers that do the same with the same
// weights, as in an unrolled recurrence or the branches of an If, share one counted entry. Only the
// optimiser changes a store, so it has no lock.
#ifndef ULNA_MODEL_STORE_H
#define ULNA_MODEL_STORE_H

#include "model/pool.h"

#include <ulna/backend.h>

typedef struct ulna_store {
    ulna_map shared; // entries by key; its arena holds the others too
    // Entries lie side by side in a slab, which the system can back with huge pages: loading then
    // takes fewer page faults, and running fewer TLB misses. It is made when it is first needed.
    ulna_blob *slab;
    size_t slab_size, slab_used;
} ulna_store;

typedef struct ulna_packed {
    ulna_prepared prepared;
    ulna_store *store;
    ulna_blob *memory; // keeps `prepared.bytes` alive: a slab, a file, or bytes of their own
    size_t users;
    bool is_ready;      // a layer has adopted it, so others may
    bool is_reported;   // among the model's weight bytes
    ulna_hash file_key; // if it goes into a .ulna file
} ulna_packed;

// Counts one more user of the entry under `key`, which starts empty. A NULL key gives an entry that
// is not shared. Returns NULL if there is no memory.
ulna_packed *ulna_store_claim(ulna_store *store, const ulna_hash *key);

// Empties the entry if that was its last user. Takes NULL.
void ulna_store_release(ulna_packed *packed);
void ulna_store_empty(ulna_packed *packed);

// Ends the current slab. Up to `size` bytes of entries from now on go into a new one.
void ulna_store_expect(ulna_store *store, size_t size);

// Gives an entry new, unset `prepared.bytes`, aligned to a cache line. NULL if there is no memory.
void *ulna_store_allocate(ulna_packed *packed, size_t size);

// Gives an entry the bytes in a place of the pool, or if that is empty leaves its own there.
void ulna_store_share(ulna_packed *packed, ulna_pool *pool, ulna_pooled *place);

// As ulna_store_allocate(), zeroed, as the host's `reserve_prepared`.
void *ulna_reserve_prepared(ulna_prepared *prepared, size_t size);

#endif
