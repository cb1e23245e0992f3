// Staged rows: a copy in scratch of any cpu_rows, in the type that a microkernel multiplies. Each
// is one run, padded with zeros to whole chunks.
#ifndef ULNA_CPU_GENERIC_STAGING_H
#define ULNA_CPU_GENERIC_STAGING_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/bfloat16.h"

#define CHUNK_SIZE ((size_t)64)

// Each is the size of its elements.
typedef enum staged_type {
    STAGED_BYTES = 1,    // unsigned
    STAGED_BFLOAT16 = 2, // from float32
} staged_type;

typedef struct staged_layout {
    size_t chunks;
    size_t stride; // in bytes
} staged_layout;

// A row has a spare chunk, for stores that run over. An odd number of cache lines from one row to
// the next spreads the rows over all of the cache's sets.
VEC_INLINE staged_layout staged_layout_of(staged_type type, size_t depth) {
    const size_t chunks = ulna_divide_up(depth, CHUNK_SIZE / type);
    return (staged_layout){chunks, ((chunks + 1) | 1) * CHUNK_SIZE};
}

VEC_INLINE size_t whole_depth(const cpu_rows *a) {
    return a->segment_count * a->depth;
}

// A staged vector's worth of elements, or `count` if that is less.
VEC_INLINE vu8 load_staged(staged_type type, const cpu_gemm_call *call, size_t start,
                           size_t count) {
    if (type == STAGED_BYTES) {
        const uint8_t *from = (const uint8_t *)call->a.data + start;
        return (count < VEC_BYTES ? vu8_load_part(from, count) : vu8_load(from)) ^
               call->encoding.flip;
    }
    const float *from = (const float *)call->a.data + start;
    return vu8_round_to_bfloat16(
        vf32_load_first(from, count),
        count > VEC_LANES ? vf32_load_first(from + VEC_LANES, count - VEC_LANES) : (vf32){0});
}

// The rows from `first` up to `end`, each to its place in the scratch.
VEC_INLINE void stage_rows(staged_type type, const cpu_gemm_call *given, size_t first, size_t end) {
    const cpu_gemm_call call = {.a = given->a, .encoding = given->encoding}; // no store changes it
    const cpu_rows *a = &call.a;
    const size_t stride = staged_layout_of(type, whole_depth(a)).stride;
    const size_t each = VEC_BYTES / type;
    const size_t rest = a->depth % each;
    uint8_t *const scratch = given->scratch;
    for (size_t row = first; row < end; row++) {
        const size_t start = a->starts ? a->starts[row] : row * a->stride;
        uint8_t *to = scratch + (row * stride);
        for (size_t i = 0; i < a->segment_count; i++) {
            size_t at = start + a->segments[i];
            for (const size_t stop = at + a->depth - rest; at < stop; at += each, to += VEC_BYTES) {
                vu8_store(to, load_staged(type, &call, at, each));
            }
            if (rest) {
                vu8_store(to, load_staged(type, &call, at, rest));
                to += rest * type;
            }
        }
        if ((uintptr_t)to % CHUNK_SIZE) {
            memset(to, 0, CHUNK_SIZE);
        }
    }
}

#endif
