#include "model/pool.h"

#include "base/checksum.h"

#include <string.h>

enum { WORTH_SHARING = 1024 }; // bytes

typedef struct place_key {
    uint64_t size;
    uint64_t checksum, address; // one of them is 0
} place_key;

static ulna_pooled *place_of(ulna_pool *pool, place_key key) {
    return ulna_graph_check(
        pool->network,
        ulna_map_record(&pool->places, (ulna_bytes){&key, sizeof key}, sizeof(ulna_pooled)));
}

ulna_pooled *ulna_pool_by_content(ulna_pool *pool, ulna_bytes bytes) {
    if (!pool || bytes.size < WORTH_SHARING) {
        return NULL;
    }
    ulna_pooled *place = place_of(pool, (place_key){bytes.size, .checksum = ulna_checksum(bytes)});
    return ulna_is_pooled(place) && memcmp(place->data, bytes.data, bytes.size) != 0 ? NULL : place;
}

ulna_pooled *ulna_pool_by_source(ulna_pool *pool, ulna_bytes source) {
    return pool && source.size >= WORTH_SHARING
               ? place_of(pool, (place_key){source.size, .address = (uintptr_t)source.data})
               : NULL;
}

void ulna_pool_fill(ulna_pool *pool, ulna_pooled *place, ulna_blob *memory, const void *data) {
    if (place && !place->memory && memory &&
        ulna_graph_append_in(pool->network, pool->places.arena, &pool->blobs, memory)) {
        *place = (ulna_pooled){ulna_blob_retain(memory), data};
    }
}
