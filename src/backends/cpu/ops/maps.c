// Maps of any length, casts between any plain types, and the integer keys that order elements.
#include "backends/cpu/ops/maps.h"

#include <string.h>

enum { CAST_CHUNK = 512 }; // elements that a cast by way of a third type keeps on the stack

ulna_type ulna_cpu_wider_type(ulna_type type) {
    if (cpu_size_of(type) == 8) {
        return type;
    }
    if (ulna_type_is_float(type)) {
        return type == ULNA_FLOAT32 ? ULNA_FLOAT64 : ULNA_FLOAT32;
    }
    return cpu_size_of(type) == 4 ? ULNA_INT64 : ULNA_INT32;
}

// The elements from `first` on are less than a batch, and go through buffers that hold one.
static bool map_rest(cpu_map_kernel *kernel, cpu_map map, cpu_map_sizes sizes, size_t first) {
    _Alignas(ULNA_CACHE_LINE) char buffers[4][CPU_MAP_BATCH * sizeof(int64_t)];
    char *output = (char *)map.output + (first * sizes.output);
    map.count -= first;
    map.output = buffers[3];
    for (size_t i = 0; i < ULNA_COUNT_OF(map.inputs) && sizes.inputs[i]; i++) {
        const size_t size = sizes.inputs[i];
        if (map.repeated >> i & 1) {
            continue;
        }
        memset(buffers[i], 0, CPU_MAP_BATCH * size);
        memcpy(buffers[i], (const char *)map.inputs[i] + (first * size), map.count * size);
        map.inputs[i] = buffers[i];
    }
    if (!kernel(&map)) {
        return false;
    }
    memcpy(output, map.output, map.count * sizes.output);
    return true;
}

size_t ulna_cpu_map(cpu_map_kernel *kernel, const cpu_map *map, cpu_map_sizes sizes) {
    cpu_map whole = *map;
    whole.count -= map->count % CPU_MAP_BATCH;
    if (whole.count && !kernel(&whole)) {
        return 0;
    }
    return whole.count < map->count && map_rest(kernel, *map, sizes, whole.count) ? map->count
                                                                                  : whole.count;
}

// The type by way of which a cast goes, if no kernel does it at once.
static ulna_type type_between(ulna_type from, ulna_type to) {
    if (from == ULNA_FLOAT64 || (from == ULNA_INT32 && cpu_is_half(to))) {
        return ULNA_FLOAT32;
    }
    if (from == ULNA_INT64 || from == ULNA_UINT64) {
        return ulna_type_is_float(to) ? ULNA_FLOAT64 : ULNA_INT32;
    }
    return ulna_cpu_wider_type(from);
}

void ulna_cpu_cast_elements(const cpu_kernels *kernels, ulna_type from, const void *x, ulna_type to,
                            void *y, size_t count) {
    const cpu_map_sizes sizes = {{cpu_size_of(from)}, cpu_size_of(to)};
    if (from == to || (ulna_type_is_integer(from) && ulna_type_is_integer(to) &&
                       sizes.inputs[0] == sizes.output)) {
        if (x != y) {
            kernels->copy(&(cpu_copy){y, x, {0, 1}, {0, 1}, 1, count, sizes.output});
        }
        return;
    }
    if (ulna_cpu_map(kernels->of_type[from].cast, &(cpu_map){to, {x}, y, count}, sizes)) {
        return;
    }
    const ulna_type between = type_between(from, to);
    _Alignas(ULNA_CACHE_LINE) char buffer[CAST_CHUNK * sizeof(int64_t)];
    for (size_t first = 0; first < count; first += CAST_CHUNK) {
        const size_t some = ulna_min_size(CAST_CHUNK, count - first);
        ulna_cpu_cast_elements(kernels, from, (const char *)x + (first * sizes.inputs[0]), between,
                               buffer, some);
        ulna_cpu_cast_elements(kernels, between, buffer, to, (char *)y + (first * sizes.output),
                               some);
    }
}

static ulna_type key_type_of(ulna_type type) {
    return cpu_size_of(type) == 8 || type == ULNA_UINT32 ? ULNA_INT64 : ULNA_INT32;
}

ulna_type ulna_cpu_key_type(const ulna_tensor *x) {
    const bool has_keys = cpu_is_plain_type(x->type) && !cpu_is_half(x->type) &&
                          x->type != ULNA_UINT64 && (!ulna_is_quantized(x) || cpu_keeps_order(x));
    return has_keys ? key_type_of(x->type) : 0;
}

void ulna_cpu_make_keys(const cpu_kernels *kernels, cpu_order order, ulna_type type, const void *x,
                        void *keys, size_t count) {
    const ulna_type key_type = key_type_of(type);
    const cpu_map_sizes sizes = {{cpu_size_of(key_type)}, cpu_size_of(key_type)};
    if (ulna_type_is_float(type)) {
        ulna_cpu_map(kernels->of_type[type].order, &(cpu_map){order, {x}, keys, count}, sizes);
        return;
    }
    ulna_cpu_cast_elements(kernels, type, x, key_type, keys, count);
    if (order != CPU_DESCENDING) {
        ulna_cpu_map(kernels->of_type[key_type].unary, &(cpu_map){ULNA_NOT, {keys}, keys, count},
                     sizes);
    }
}
