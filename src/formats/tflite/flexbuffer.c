// A buffer ends with its root value, that value's type, and its width. A type's byte holds the kind
// above two bits for the width of what an offset points at. Offsets point backwards.
#include "formats/tflite/flexbuffer.h"

#include <string.h>

enum {
    KIND_NULL = 0,
    KIND_INT = 1,
    KIND_UINT = 2,
    KIND_FLOAT = 3,
    KIND_INDIRECT_INT = 6,
    KIND_INDIRECT_FLOAT = 8,
    KIND_MAP = 9,
    KIND_BOOL = 26,
};

static uint64_t damage(ulna_flex_map *map) {
    map->is_damaged = true;
    return 0;
}

// A position that was counted back past the start has wrapped around, and so lies past the end.
static uint64_t unsigned_at(ulna_flex_map *map, size_t at, size_t width) {
    const bool is_width = width == 1 || width == 2 || width == 4 || width == 8;
    if (!is_width || at >= map->bytes.size || width > map->bytes.size - at) {
        return damage(map);
    }
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++) {
        value |= (uint64_t)((const uint8_t *)map->bytes.data)[at + i] << (8 * i);
    }
    return value;
}

static size_t follow(ulna_flex_map *map, size_t at, size_t width) {
    const uint64_t offset = unsigned_at(map, at, width);
    return (size_t)(offset > at ? damage(map) : at - offset);
}

ulna_flex_map ulna_flex_open(ulna_bytes bytes) {
    ulna_flex_map map = {bytes};
    const size_t root_width = (size_t)unsigned_at(&map, bytes.size - 1, 1);
    const uint64_t type = unsigned_at(&map, bytes.size - 2, 1);
    const size_t width = (size_t)1 << (type & 3);
    map.values = follow(&map, bytes.size - 2 - root_width, root_width);
    map.value_width = width;
    map.keys = follow(&map, map.values - (3 * width), width);
    map.key_width = (size_t)unsigned_at(&map, map.values - (2 * width), width);
    const uint64_t count = unsigned_at(&map, map.values - width, width);
    map.count = (size_t)(type >> 2 != KIND_MAP || count > bytes.size ? damage(&map) : count);
    return map;
}

static double number_at(ulna_flex_map *map, uint64_t kind, size_t at, size_t width) {
    const uint64_t bits = unsigned_at(map, at, width);
    if (kind == KIND_UINT || kind == KIND_BOOL) {
        return (double)bits;
    }
    if (kind == KIND_INT) {
        const uint64_t sign = (uint64_t)1 << ((8 * width) - 1);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    if (kind == KIND_FLOAT && width == sizeof(float)) {
        float value = 0;
        memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
        return value;
    }
    if (kind == KIND_FLOAT && width == sizeof(double)) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    return (double)damage(map);
}

static double value_at(ulna_flex_map *map, size_t index, double fallback) {
    const size_t width = map->value_width;
    const size_t at = map->values + (index * width);
    const uint64_t type = unsigned_at(map, map->values + (map->count * width) + index, 1);
    const uint64_t kind = type >> 2;
    if (kind >= KIND_INDIRECT_INT && kind <= KIND_INDIRECT_FLOAT) {
        return number_at(map, kind - KIND_INDIRECT_INT + KIND_INT, follow(map, at, width),
                         (size_t)1 << (type & 3));
    }
    return kind == KIND_NULL ? fallback : number_at(map, kind, at, width);
}

double ulna_flex_number(ulna_flex_map *map, const char *key, double fallback) {
    const size_t size = strlen(key) + 1;
    for (size_t i = 0; i < map->count && !map->is_damaged; i++) {
        const size_t text = follow(map, map->keys + (i * map->key_width), map->key_width);
        if (!map->is_damaged && size <= map->bytes.size - text &&
            memcmp((const char *)map->bytes.data + text, key, size) == 0) {
            return value_at(map, i, fallback);
        }
    }
    return fallback;
}
