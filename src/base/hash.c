#include "base/hash.h"

#include "base/sizes.h"

#include <string.h>

struct ulna_map_entry {
    ulna_bytes key;
    uint64_t hash;
    const void *value;
};

static uint64_t scramble(uint64_t value) {
    value *= 0x9E3779B97F4A7C15U; // 2^64 over the golden ratio
    return value ^ (value >> 29);
}

// Each half takes in one word and then the other half, so that no step loses state.
static void absorb(ulna_hash *hash, uint64_t first, uint64_t second) {
    const uint64_t low = scramble(hash->low ^ first);
    const uint64_t high = scramble(hash->high ^ second);
    hash->low = low + ((high << 32) | (high >> 32)) + 1;
    hash->high = high + hash->low;
}

void ulna_hash_integer(ulna_hash *hash, uint64_t value) {
    absorb(hash, value, 0);
    absorb(hash, 0, 0);
}

void ulna_hash_bytes(ulna_hash *hash, const void *data, size_t size) {
    uint64_t words[2];
    size_t done = 0;
    for (; size - done >= sizeof words; done += sizeof words) {
        memcpy(words, (const char *)data + done, sizeof words);
        absorb(hash, words[0], words[1]);
    }
    if (done < size) {
        memset(words, 0, sizeof words);
        memcpy(words, (const char *)data + done, size - done);
        absorb(hash, words[0], words[1]);
    }
    ulna_hash_integer(hash, size);
}

void ulna_hash_text(ulna_hash *hash, const char *text) {
    ulna_hash_bytes(hash, text, text ? strlen(text) : 0);
}

// Keys come from files. An address is a seed that their authors cannot know.
static uint64_t hash_key(const ulna_map *map, ulna_bytes key) {
    ulna_hash hash = {(uintptr_t)map->arena, scramble((uintptr_t)map->arena)};
    ulna_hash_bytes(&hash, key.data, key.size);
    return hash.low;
}

// The key's entry, or the empty one where it belongs.
static ulna_map_entry *find(const ulna_map *map, ulna_bytes key, uint64_t hash) {
    for (size_t i = (size_t)hash;; i++) {
        ulna_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->value || (entry->hash == hash && entry->key.size == key.size &&
                              (!key.size || memcmp(entry->key.data, key.data, key.size) == 0))) {
            return entry;
        }
    }
}

void *ulna_map_get(const ulna_map *map, ulna_bytes key) {
    return map->count ? (void *)find(map, key, hash_key(map, key))->value : NULL;
}

static bool grow(ulna_map *map) {
    ulna_map grown = *map;
    grown.capacity = ulna_max_size(16, 2 * map->capacity);
    grown.entries = ULNA_NEW(map->arena, ulna_map_entry, grown.capacity);
    if (!grown.entries) {
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        const ulna_map_entry *entry = &map->entries[i];
        if (entry->value) {
            *find(&grown, entry->key, entry->hash) = *entry;
        }
    }
    *map = grown;
    return true;
}

bool ulna_map_set(ulna_map *map, ulna_bytes key, const void *value) {
    if (2 * map->count >= map->capacity && !grow(map)) {
        return false;
    }
    const uint64_t hash = hash_key(map, key);
    ulna_map_entry *entry = find(map, key, hash);
    map->count += !entry->value;
    *entry = (ulna_map_entry){key, hash, value};
    return true;
}

void *ulna_map_record(ulna_map *map, ulna_bytes key, size_t size) {
    void *record = ulna_map_get(map, key);
    if (record) {
        return record;
    }
    record = ulna_arena_allocate(map->arena, 1, size);
    key.data = ulna_arena_copy(map->arena, key.data, key.size);
    return record && key.data && ulna_map_set(map, key, record) ? record : NULL;
}
