// Sums, products and extremes of plain numbers, down columns or along rows.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/typed.h"
#include "backends/cpu/kernels/table.h"

#define WIDE (VEC_TUNED ? 4 : 1) // vectors at a time, to hide the latency of each step

// Both are constants wherever a kernel is inlined.
typedef struct folder {
    ulna_type type;
    cpu_folding folding;
} folder;

VEC_INLINE bool is_float(ulna_type type) {
    return type == ULNA_FLOAT32 || type == ULNA_FLOAT64;
}

VEC_INLINE vu8 identity(folder f) {
    if (is_float(f.type)) {
        const double identities[] = {
            [CPU_PRODUCT] = 1, [CPU_MIN] = INFINITY, [CPU_MAX] = -INFINITY, [CPU_POOL_MAX] = NAN};
        return vec_splat_real(f.type, identities[f.folding]);
    }
    const int64_t most = f.type == ULNA_UINT8 ? -1 : INT64_MAX >> (64 - (8 * vec_size_of(f.type)));
    const int64_t identities[] = {[CPU_PRODUCT] = 1, [CPU_MIN] = most, [CPU_MAX] = ~most};
    return vec_splat_integer(f.type, identities[f.folding]);
}

// A float of all ones is a NaN, and no comparison replaces one.
VEC_INLINE vu8 joined(folder f, vu8 total, vu8 value) {
    switch (f.folding) {
    case CPU_MIN:
        return f.type == ULNA_UINT8 ? vu8_min(total, value)
                                    : vec_if(vec_less(f.type, value, total), value, total) |
                                          vec_is_nan(f.type, value);
    case CPU_MAX:
        return f.type == ULNA_UINT8 ? vu8_max(total, value)
                                    : vec_if(vec_less(f.type, total, value), value, total) |
                                          vec_is_nan(f.type, value);
    case CPU_POOL_MAX:
        return vec_if(vec_less(f.type, total, value) | vec_is_nan(f.type, total), value, total);
    case CPU_PRODUCT:
        return vec_multiply(f.type, total, value);
    default:
        return vec_add(f.type, total, value);
    }
}

VEC_INLINE void store_totals(folder f, const cpu_line_fold *fold, char *y, vu8 totals,
                             size_t bytes) {
    if (is_float(f.type) && f.folding == CPU_SUM) {
        totals = vec_multiply(f.type, totals, vec_splat_real(f.type, fold->scale));
    }
    if (fold->accumulates) {
        totals = joined(f, vec_load_some(f.type, y, bytes), totals);
    }
    vec_store_some(f.type, y, totals, bytes);
}

// Each of the vectors has `bytes` in use.
VEC_INLINE void fold_vectors(folder f, const cpu_line_fold *fold, const char *x, char *y,
                             size_t vectors, size_t bytes) {
    vu8 totals[WIDE];
    VEC_EACH(v, vectors) {
        totals[v] = identity(f);
    }
    VEC_ROLLED
    for (size_t tap = 0; tap < fold->taps; tap++) {
        const char *row = x + (tap * fold->tap_step * vec_size_of(f.type));
        VEC_EACH(v, vectors) {
            totals[v] = joined(f, totals[v], vec_load_some(f.type, row + (v * VEC_BYTES), bytes));
        }
    }
    VEC_EACH(v, vectors) {
        store_totals(f, fold, y + (v * VEC_BYTES), totals[v], bytes);
    }
}

VEC_INLINE void fold_columns(folder f, const cpu_line_fold *job) {
    const cpu_line_fold fold = *job;
    const size_t size = vec_size_of(f.type);
    const size_t bytes = fold.width * size;
    const char *x = fold.x;
    char *y = fold.y;
    for (size_t i = 0; i < fold.loop.count; i++) {
        size_t at = 0;
        for (; VEC_TUNED && at + (WIDE * VEC_BYTES) <= bytes; at += WIDE * VEC_BYTES) {
            fold_vectors(f, &fold, x + at, y + at, WIDE, VEC_BYTES);
        }
        for (; at < bytes; at += VEC_BYTES) {
            fold_vectors(f, &fold, x + at, y + at, 1, ulna_min_size(bytes - at, VEC_BYTES));
        }
        x += fold.loop.x_step * size;
        y += fold.loop.y_step * size;
    }
}

// The result is in the first lane.
VEC_INLINE vu8 fold_row(folder f, const char *x, size_t bytes) {
    vu8 total = identity(f);
    size_t at = 0;
    VEC_ROLLED
    for (; VEC_TUNED && at + (4 * VEC_BYTES) <= bytes; at += 4 * VEC_BYTES) {
        const char *four = x + at;
        const vu8 low = joined(f, vu8_load(four), vu8_load(four + VEC_BYTES));
        const vu8 high =
            joined(f, vu8_load(four + (2 * VEC_BYTES)), vu8_load(four + (3 * VEC_BYTES)));
        total = joined(f, total, joined(f, low, high));
    }
    VEC_ROLLED
    for (; at + VEC_BYTES <= bytes; at += VEC_BYTES) {
        total = joined(f, total, vu8_load(x + at));
    }
    if (at < bytes) {
        const vu8 rest = vec_load_some(f.type, x + at, bytes % VEC_BYTES);
        total = joined(f, total, vec_if(vec_first_bytes(bytes % VEC_BYTES), rest, identity(f)));
    }
    VEC_EACH(halving, (size_t)__builtin_ctzl(VEC_BYTES / vec_size_of(f.type))) {
        total = joined(f, total, vec_next_bytes(total, VEC_BYTES / 2 >> halving));
    }
    return total;
}

VEC_INLINE void fold_rows(folder f, const cpu_line_fold *job) {
    const cpu_line_fold fold = *job;
    const size_t size = vec_size_of(f.type);
    for (size_t i = 0; i < fold.loop.count; i++) {
        const char *x = (const char *)fold.x + (i * fold.loop.x_step * size);
        store_totals(f, &fold, (char *)fold.y + (i * fold.loop.y_step * size),
                     fold_row(f, x, fold.taps * size), size);
    }
}

VEC_INLINE void fold_if(bool is_offered, folder f, const cpu_line_fold *fold) {
    if (is_offered && fold->folding == f.folding) {
        if (fold->width == 1 && fold->tap_step == 1) {
            fold_rows(f, fold);
        } else {
            fold_columns(f, fold);
        }
    }
}

VEC_INLINE void fold_lines(ulna_type type, const cpu_line_fold *fold) {
    const bool is_wide = vec_size_of(type) > 1;
    fold_if(is_wide, (folder){type, CPU_SUM}, fold);
    fold_if(is_wide && type != ULNA_FLOAT32, (folder){type, CPU_PRODUCT}, fold);
    fold_if(true, (folder){type, CPU_MIN}, fold);
    fold_if(true, (folder){type, CPU_MAX}, fold);
    fold_if(is_float(type), (folder){type, CPU_POOL_MAX}, fold);
}

#define FOLD(name, type)                                                                           \
    static void name(const cpu_line_fold *fold) {                                                  \
        fold_lines(type, fold);                                                                    \
    }

FOLD(fold_float32, ULNA_FLOAT32)
FOLD(fold_float64, ULNA_FLOAT64)
FOLD(fold_int32, ULNA_INT32)
FOLD(fold_int64, ULNA_INT64)
FOLD(fold_int8, ULNA_INT8)
FOLD(fold_uint8, ULNA_UINT8)

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->of_type[ULNA_FLOAT32].fold = fold_float32;
    kernels->of_type[ULNA_FLOAT64].fold = fold_float64;
    kernels->of_type[ULNA_INT32].fold = fold_int32;
    kernels->of_type[ULNA_INT64].fold = fold_int64;
    kernels->of_type[ULNA_INT8].fold = fold_int8;
    kernels->of_type[ULNA_UINT8].fold = fold_uint8;
}
