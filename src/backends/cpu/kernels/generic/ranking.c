// Keys, which are signed integers in the order of some numbers, and searches among them.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/typed.h"
#include "backends/cpu/kernels/table.h"

// A float's bits are a sign and a size. The two zeros get one key, and so does every NaN.
VEC_INLINE bool order(ulna_type type, ulna_type key_type, const cpu_map *given) {
    const cpu_map map = *given;
    const int64_t most = key_type == ULNA_INT32 ? INT32_MAX : INT64_MAX;
    const vu8 flip = vec_splat_integer(key_type, map.function == CPU_DESCENDING ? 0 : -1);
    const vu8 nan = vec_splat_integer(key_type, map.function == CPU_ASCENDING ? ~most : most);
    for (size_t at = 0; at < map.count * vec_size_of(type); at += VEC_BYTES) {
        const vu8 x = vu8_load((const char *)map.inputs[0] + at);
        const vu8 sign = vec_less(key_type, x, (vu8){0});
        const vu8 size = x & vec_splat_integer(key_type, most);
        const vu8 key = vec_add(key_type, size, sign) ^ sign; // -n is ~(n - 1)
        vu8_store((char *)map.output + at, vec_if(vec_is_nan(type, x), nan, key ^ flip));
    }
    return true;
}

VEC_INLINE void search_columns(ulna_type type, const cpu_column_search *job) {
    const cpu_column_search search = *job;
    const size_t size = vec_size_of(type);
    const size_t bytes = search.keys.columns * size;
    const vu8 lowest = vec_splat_integer(type, type == ULNA_INT32 ? INT32_MIN : INT64_MIN);
    for (size_t at = 0; at < bytes; at += VEC_BYTES) {
        vu8 best = search.first_row ? vu8_load((char *)search.best + at) : lowest;
        vu8 places = search.first_row ? vu8_load((char *)search.places + at) : (vu8){0};
        vu8 place = vec_splat_integer(type, (int64_t)search.first_row);
        for (size_t row = 0; row < search.keys.rows; row++) {
            const char *from = (char *)search.keys.data + (row * search.keys.stride * size) + at;
            const vu8 keys = vec_load_some(type, from, bytes - at);
            const vu8 wins = search.last ? ~vec_less(type, keys, best) : vec_less(type, best, keys);
            best = vec_if(wins, keys, best);
            places = vec_if(wins, place, places);
            place = vec_add(type, place, vec_splat_integer(type, 1));
        }
        vu8_store((char *)search.best + at, best);
        vu8_store((char *)search.places + at, places);
    }
}

VEC_INLINE int64_t key_at(ulna_type type, const void *keys, size_t i) {
    return type == ULNA_INT32 ? ((const int32_t *)keys)[i] : ((const int64_t *)keys)[i];
}

VEC_INLINE size_t collect(ulna_type type, const cpu_collection *job) {
    const cpu_collection c = *job;
    const size_t lanes = VEC_BYTES / vec_size_of(type);
    const vu8 least = vec_splat_integer(type, c.least);
    size_t found = 0;
    for (size_t first = 0; first < c.count; first += lanes) {
        const char *from = (const char *)c.keys + (first * vec_size_of(type));
        if (first + lanes <= c.count &&
            !vu8_exceeds(vu8_splat(1), vec_less(type, vu8_load(from), least))) {
            continue;
        }
        VEC_ROLLED
        for (size_t i = first; i < ulna_min_size(first + lanes, c.count); i++) {
            c.places[found] = i;
            found += key_at(type, c.keys, i) >= c.least;
        }
        if (found >= c.enough) {
            break;
        }
    }
    return found;
}

static bool order_float32(const cpu_map *map) {
    return order(ULNA_FLOAT32, ULNA_INT32, map);
}

static bool order_float64(const cpu_map *map) {
    return order(ULNA_FLOAT64, ULNA_INT64, map);
}

static void search_int32(const cpu_column_search *search) {
    search_columns(ULNA_INT32, search);
}

static void search_int64(const cpu_column_search *search) {
    search_columns(ULNA_INT64, search);
}

static size_t collect_int32(const cpu_collection *collection) {
    return collect(ULNA_INT32, collection);
}

static size_t collect_int64(const cpu_collection *collection) {
    return collect(ULNA_INT64, collection);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->of_type[ULNA_FLOAT32].order = order_float32;
    kernels->of_type[ULNA_FLOAT64].order = order_float64;
    kernels->of_type[ULNA_INT32].search_columns = search_int32;
    kernels->of_type[ULNA_INT64].search_columns = search_int64;
    kernels->of_type[ULNA_INT32].collect = collect_int32;
    kernels->of_type[ULNA_INT64].collect = collect_int64;
}
