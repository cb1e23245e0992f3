// A fast 128-bit hash for tables and cache keys, and a table from bytes to pointers.
// The hash guards against accidents, not against forgery.
#ifndef ULNA_BASE_HASH_H
#define ULNA_BASE_HASH_H

#include "base/memory.h"

#include <ulna/layer.h>

// `(ulna_hash){0}` is the hash of nothing.
typedef struct ulna_hash {
    uint64_t low, high;
} ulna_hash;

void ulna_hash_bytes(ulna_hash *hash, const void *data, size_t size);
void ulna_hash_integer(ulna_hash *hash, uint64_t value);
void ulna_hash_text(ulna_hash *hash, const char *text); // takes NULL

// `(ulna_map){.arena = ...}` is an empty one. Keys are not copied, and values are never NULL.
typedef struct ulna_map_entry ulna_map_entry;
typedef struct ulna_map {
    ulna_arena *arena;
    ulna_map_entry *entries;
    size_t count, capacity;
} ulna_map;

void *ulna_map_get(const ulna_map *map, ulna_bytes key);
bool ulna_map_set(ulna_map *map, ulna_bytes key, const void *value); // false: no memory

// The record of `size` bytes under `key`. The first call makes it, as zeros, and copies the key.
// NULL if there is no memory.
void *ulna_map_record(ulna_map *map, ulna_bytes key, size_t size);

#endif
