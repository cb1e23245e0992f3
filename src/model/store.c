#include "model/store.h"

#include "base/sizes.h"

#include <string.h>

enum {
    SMALLEST_SLAB = 2 * 1024 * 1024, // one huge page
    WORTH_A_SLAB = 4096,             // less than a page does not show that weights are packed
};

ulna_packed *ulna_store_claim(ulna_store *store, const ulna_hash *key) {
    ulna_packed *packed =
        key ? ulna_map_record(&store->shared, (ulna_bytes){key, sizeof *key}, sizeof *packed)
            : ULNA_NEW(store->shared.arena, ulna_packed, 1);
    if (packed) {
        packed->store = store;
        packed->users++;
    }
    return packed;
}

void ulna_store_release(ulna_packed *packed) {
    if (packed && --packed->users == 0) {
        ulna_store_empty(packed);
    }
}

void ulna_store_empty(ulna_packed *packed) {
    ulna_blob_release(packed->memory);
    *packed = (ulna_packed){.store = packed->store, .users = packed->users};
}

void ulna_store_expect(ulna_store *store, size_t size) {
    ulna_blob_release(store->slab);
    store->slab = NULL;
    store->slab_size = size < SMALLEST_SLAB ? 0 : size;
    store->slab_used = 0;
}

void *ulna_store_allocate(ulna_packed *packed, size_t size) {
    ulna_store *store = packed->store;
    const ulna_allocator *allocator = store->shared.arena->allocator;
    const size_t padded = ulna_round_up(size, ULNA_CACHE_LINE);
    const bool fits = padded <= store->slab_size - store->slab_used;
    if (fits && !store->slab && size >= WORTH_A_SLAB) {
        store->slab = ulna_blob_create(allocator, store->slab_size);
    }
    ulna_blob_release(packed->memory);
    char *bytes = NULL;
    if (fits && store->slab) {
        packed->memory = ulna_blob_retain(store->slab);
        bytes = (char *)store->slab->data + store->slab_used;
        store->slab_used += padded;
    } else {
        packed->memory = ulna_blob_create(allocator, size);
        bytes = packed->memory ? packed->memory->data : NULL;
    }
    packed->prepared.bytes = (ulna_bytes){bytes, bytes ? size : 0};
    return bytes;
}

void ulna_store_share(ulna_packed *packed, ulna_pool *pool, ulna_pooled *place) {
    const bool is_in_slab = packed->memory && packed->memory == packed->store->slab;
    if (ulna_is_pooled(place) && !is_in_slab) { // which would free nothing
        ulna_blob_release(packed->memory);
        packed->memory = ulna_blob_retain(place->memory);
        packed->prepared.bytes.data = place->data;
        packed->is_reported = true;
    }
    ulna_pool_fill(pool, place, packed->memory, packed->prepared.bytes.data);
}

ULNA_FIRST_MEMBER(ulna_packed, prepared);
void *ulna_reserve_prepared(ulna_prepared *prepared, size_t size) {
    void *bytes = ulna_store_allocate((ulna_packed *)prepared, size);
    return bytes ? memset(bytes, 0, size) : NULL;
}
