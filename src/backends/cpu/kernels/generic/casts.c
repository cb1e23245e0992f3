// Casts between plain types. Each type has those that are common and those that lead to the rest.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/doubles.h"
#include "backends/cpu/kernels/simd/gather.h"
#include "backends/cpu/kernels/simd/halves.h"
#include "backends/cpu/kernels/simd/loops.h"
#include "backends/cpu/kernels/table.h"

#include <math.h>

// Takes VEC_LANES elements at a time, from `at` on.
#define CASE_VECTORS(function, statement)                                                          \
    case function:                                                                                 \
        for (size_t first = 0; first < map.count; first += VEC_BYTES) {                            \
            VEC_EACH(i, 4) {                                                                       \
                const size_t at = first + (i * VEC_LANES);                                         \
                statement;                                                                         \
            }                                                                                      \
        }                                                                                          \
        return true

VEC_INLINE vi32 load_bytes(ulna_type type, const cpu_map *map, size_t at) {
    const void *from = (const uint8_t *)map->inputs[0] + at;
    const vi32 x = type == ULNA_INT8 ? vi32_load_i8(from) : vi32_load_u8(from);
    return type == ULNA_BOOL ? (x > 0) & 1 : x;
}

// Stores elements of 64 bits, given their halves.
VEC_INLINE void store_pairs(const cpu_map *map, size_t at, vi32 low, vi32 high, double offset) {
    vf32 pairs[2];
    vf32_zip((vf32)low, (vf32)high, &pairs[0], &pairs[1]); // little-endian
    VEC_EACH(i, 2) {
        vu8_store((int64_t *)map->output + at + (i * VEC_DOUBLES),
                  offset != 0 ? (vu8)((vdouble)pairs[i] - offset) : (vu8)pairs[i]);
    }
}

VEC_INLINE void store_int64(const cpu_map *map, size_t at, vi32 x) {
    store_pairs(map, at, x, x >> 31, 0);
}

// The low bits of the float64 numbers from 2^52 up count ones.
VEC_INLINE void store_float64(const cpu_map *map, size_t at, vi32 x) {
    store_pairs(map, at, x ^ INT32_MIN, vi32_splat(0x43300000), 0x1p52 + 0x1p31);
}

VEC_INLINE bool widen_bytes(ulna_type type, const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_VECTORS(ULNA_INT32,
                     vi32_store((int32_t *)map.output + at, load_bytes(type, &map, at)));
        CASE_VECTORS(ULNA_FLOAT32, vf32_store((float *)map.output + at,
                                              vi32_to_float(load_bytes(type, &map, at))));
        CASE_VECTORS(ULNA_INT64, store_int64(&map, at, load_bytes(type, &map, at)));
        CASE_VECTORS(ULNA_FLOAT64, store_float64(&map, at, load_bytes(type, &map, at)));
    default:
        return false;
    }
}

static bool from_bool(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
    case ULNA_INT8:
    case ULNA_UINT8:
        CASE_ONE(ULNA_BOOL, uint8_t, uint8_t, a != 0);
    default:
        return widen_bytes(ULNA_BOOL, given);
    }
}

static bool from_uint8(const cpu_map *map) {
    return map->function == ULNA_BOOL ? from_bool(map) : widen_bytes(ULNA_UINT8, map);
}

static bool from_int8(const cpu_map *map) {
    return map->function == ULNA_BOOL ? from_bool(map) : widen_bytes(ULNA_INT8, map);
}

static bool from_int16(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_INT32, int16_t, int32_t, a);
    default:
        return false;
    }
}

static bool from_uint16(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_INT32, uint16_t, int32_t, a);
    default:
        return false;
    }
}

static bool from_int32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
    case ULNA_INT8:
        CASE_ONE(ULNA_UINT8, int32_t, uint8_t, a);
    case ULNA_INT16:
        CASE_ONE(ULNA_UINT16, int32_t, uint16_t, a);
    case ULNA_UINT64:
        CASE_ONE(ULNA_INT64, int32_t, int64_t, a);
        CASE_ONE(ULNA_BOOL, int32_t, uint8_t, a != 0);
        CASE_ONE(ULNA_FLOAT32, int32_t, float, a);
        CASE_ONE(ULNA_FLOAT64, int32_t, double, a);
    default:
        return false;
    }
}

static bool from_uint32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_INT64, uint32_t, int64_t, a);
    default:
        return false;
    }
}

// Whether the batch from `first` on is within the range of int32. NaN is not.
VEC_INLINE bool fits_int32(ulna_type type, const cpu_map *map, size_t first) {
    const size_t size = type == ULNA_FLOAT32 ? sizeof(float) : sizeof(double);
    const char *x = (const char *)map->inputs[0] + (first * size);
    vi32 fits = vi32_splat(-1);
#pragma GCC unroll 4
    for (size_t i = 0; i < CPU_MAP_BATCH * size / VEC_BYTES; i++) {
        const vu8 some = vu8_load(x + (i * VEC_BYTES));
        if (type == ULNA_FLOAT32) {
            fits &= vf32_abs((vf32)some) < 0x1p31F;
        } else if (type == ULNA_FLOAT64) {
            fits &= (vi32)(vdouble_abs((vdouble)some) < 0x1p31);
        } else {
            fits &= (vi32) ~(((vu64)some + 0x80000000U) >> 32);
        }
    }
    vec_keep_order(); // loading them again is quicker than spilling them
    return !vi32_any(~fits);
}

// Every instruction set converts int32 in vectors, and what fits that needs no bounds. Nearly all
// batches do, and the others take `value`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CASE_BY_INT32(function, type, from, to, value)                                             \
    case function:                                                                                 \
        for (size_t first = 0; first < map.count; first += CPU_MAP_BATCH) {                        \
            const from *x = (const from *)map.inputs[0] + first;                                   \
            to results[CPU_MAP_BATCH];                                                             \
            if (fits_int32(type, &map, first)) {                                                   \
                for (size_t i = 0; i < CPU_MAP_BATCH; i++) {                                       \
                    results[i] = (to)(int32_t)x[i];                                                \
                }                                                                                  \
                memcpy((to *)map.output + first, results, sizeof results);                         \
                continue;                                                                          \
            }                                                                                      \
            VEC_ROLLED                                                                             \
            for (size_t i = 0; i < CPU_MAP_BATCH; i++) {                                           \
                const from a = x[i];                                                               \
                ((to *)map.output)[first + i] = (to)(value);                                       \
            }                                                                                      \
        }                                                                                          \
        return true
// NOLINTEND(bugprone-macro-parentheses)

static bool from_int64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
    case ULNA_UINT32:
        CASE_ONE(ULNA_INT32, int64_t, uint32_t, a);
        CASE_ONE(ULNA_BOOL, int64_t, uint8_t, a != 0);
        CASE_BY_INT32(ULNA_FLOAT64, ULNA_INT64, int64_t, double, a);
        CASE_BY_INT32(ULNA_FLOAT32, ULNA_INT64, int64_t, float, (double)a);
    case ULNA_INT8:
        CASE_ONE(ULNA_UINT8, int64_t, uint8_t, a);
    default:
        return false;
    }
}

static bool from_uint64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_FLOAT64, uint64_t, double, a);
    default:
        return map.function != ULNA_FLOAT32 && from_int64(given);
    }
}

static bool from_float16(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_BOOL, uint16_t, uint8_t, (a & INT16_MAX) != 0);
        CASE_VECTORS(ULNA_FLOAT32,
                     vf32_store((float *)map.output + at,
                                vf32_load_halves((const uint16_t *)map.inputs[0] + at)));
    default:
        return false;
    }
}

static bool from_bfloat16(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_FLOAT32, uint16_t, float, ulna_bfloat16_to_float(a));
    default:
        return false;
    }
}

// The bounds are whole numbers, and NaN gives 0.
VEC_INLINE float bounded_float(float x, float low, float high) {
    const float number = isnan(x) ? 0 : x;
    const float raised = number > low ? number : low;
    return raised < high ? raised : high;
}

VEC_INLINE double bounded(double x, double low, double high) {
    const double number = isnan(x) ? 0 : x;
    const double raised = number > low ? number : low;
    return raised < high ? raised : high;
}

// The largest float below a type's end is not its largest integer, which has all the bits below.
VEC_INLINE int32_t cut_to_int32(float x) {
    return (int32_t)bounded_float(x, -0x1p31F, 0x1.FFFFFEp30F) | (x >= 0x1p31F ? INT32_MAX : 0);
}

VEC_INLINE int64_t cut_to_int64(double x) {
    return (int64_t)bounded(x, -0x1p63, 0x1.FFFFFFFFFFFFFp62) | (x >= 0x1p63 ? INT64_MAX : 0);
}

// Narrows int32 to the map's bytes, stopping at their range. The compiler's own loops for this
// take twice as long.
VEC_INLINE void store_bytes(const cpu_map *map, size_t first, const vi32 four[4]) {
    const uint8_t flip = map->function == ULNA_INT8 ? 0x80 : 0;
    vu8_store((uint8_t *)map->output + first, vu8_narrow(four, vi16_splat(flip)) ^ flip);
}

static bool float32_to_bytes(const cpu_map *given) {
    const cpu_map map = *given;
    const vf32 bound = vf32_splat(256);
    for (size_t first = 0; first < map.count; first += VEC_BYTES) {
        vi32 four[4];
        VEC_EACH(i, 4) {
            const vf32 x = vf32_load((const float *)map.inputs[0] + first + (i * VEC_LANES));
            const vf32 within = vf32_if_less(-bound, x, vf32_min(bound, x),
                                             vf32_if_less(x, bound, -bound, (vf32){0}));
            four[i] = __builtin_convertvector(within, vi32);
        }
        store_bytes(&map, first, four);
    }
    return true;
}

static bool float64_to_bytes(const cpu_map *given) {
    const cpu_map map = *given;
    for (size_t first = 0; first < map.count; first += CPU_MAP_BATCH) {
        const double *x = (const double *)map.inputs[0] + first;
        int32_t whole[CPU_MAP_BATCH];
        if (fits_int32(ULNA_FLOAT64, &map, first)) {
            for (size_t i = 0; i < CPU_MAP_BATCH; i++) {
                whole[i] = (int32_t)x[i];
            }
        } else {
            for (size_t i = 0; i < CPU_MAP_BATCH; i++) {
                whole[i] = (int32_t)bounded(x[i], -256, 256);
            }
        }
        VEC_EACH(v, CPU_MAP_BATCH / VEC_BYTES) {
            vi32 four[4];
            VEC_EACH(i, 4) {
                four[i] = vi32_load(whole + (v * VEC_BYTES) + (i * VEC_LANES));
            }
            store_bytes(&map, first + (v * VEC_BYTES), four);
        }
    }
    return true;
}

// Bool goes by the bits, since arithmetic takes a denormal number as zero.
static bool from_float32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_BOOL, float, uint8_t, ulna_float_bits(a) << 1 != 0);
    case ULNA_UINT8:
    case ULNA_INT8:
        return float32_to_bytes(given);
        CASE_ONE(ULNA_INT16, float, int16_t, (int32_t)bounded_float(a, INT16_MIN, INT16_MAX));
        CASE_ONE(ULNA_INT32, float, int32_t, cut_to_int32(a));
        CASE_BY_INT32(ULNA_INT64, ULNA_FLOAT32, float, int64_t, cut_to_int64(a));
        CASE_ONE(ULNA_FLOAT64, float, double, a);
        CASE_ONE(ULNA_BFLOAT16, float, uint16_t, ulna_float_to_bfloat16(a));
        CASE_VECTORS(ULNA_FLOAT16, vf32_store_halves((uint16_t *)map.output + at,
                                                     vf32_load((const float *)map.inputs[0] + at)));
    default:
        return false;
    }
}

VEC_INLINE uint64_t bits_of(double x) {
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static bool from_float64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_ONE(ULNA_BOOL, double, uint8_t, bits_of(a) << 1 != 0);
    case ULNA_UINT8:
    case ULNA_INT8:
        return float64_to_bytes(given);
        CASE_ONE(ULNA_UINT16, double, uint16_t, (int32_t)bounded(a, 0, UINT16_MAX));
        CASE_ONE(ULNA_INT16, double, int16_t, (int32_t)bounded(a, INT16_MIN, INT16_MAX));
        CASE_ONE(ULNA_UINT32, double, uint32_t, (int64_t)bounded(a, 0, UINT32_MAX));
        CASE_BY_INT32(ULNA_INT32, ULNA_FLOAT64, double, int32_t, bounded(a, INT32_MIN, INT32_MAX));
        CASE_ONE(ULNA_UINT64, double, uint64_t,
                 a >= 0x1p64 ? UINT64_MAX : (uint64_t)bounded(a, 0, 0x1p64));
        CASE_BY_INT32(ULNA_INT64, ULNA_FLOAT64, double, int64_t, cut_to_int64(a));
        CASE_ONE(ULNA_FLOAT32, double, float, a);
    default:
        return false;
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    cpu_typed_kernels *of = kernels->of_type;
    of[ULNA_BOOL].cast = from_bool;
    of[ULNA_UINT8].cast = from_uint8;
    of[ULNA_INT8].cast = from_int8;
    of[ULNA_UINT16].cast = from_uint16;
    of[ULNA_INT16].cast = from_int16;
    of[ULNA_UINT32].cast = from_uint32;
    of[ULNA_INT32].cast = from_int32;
    of[ULNA_UINT64].cast = from_uint64;
    of[ULNA_INT64].cast = from_int64;
    of[ULNA_FLOAT16].cast = from_float16;
    of[ULNA_BFLOAT16].cast = from_bfloat16;
    of[ULNA_FLOAT32].cast = from_float32;
    of[ULNA_FLOAT64].cast = from_float64;
}
