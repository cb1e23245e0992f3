// Keeps vpmaddubsw exact for any weights, by looking at the activations instead.
//
// Products can share a 16-bit sum if their activations add up to at most 256. After a ReLU nearly
// all pairs do, and most fours. The few that do not are taken out of the staged tile and listed,
// and each costs a step for one row.
#ifndef ULNA_CPU_RELIEF_H
#define ULNA_CPU_RELIEF_H

#include "backends/cpu/kernels/dot.h"

// A tile's list starts with an entry whose `values` say whether steps can go two at a time, and
// whose `place` is the number of entries that follow.
typedef struct excess {
    uint32_t values; // of one step of one row
    uint32_t place;  // step * DOT_ROWS + row
} excess;

#if DOT_PAIRED

// A bit for each lane in which a 16-bit sum is over 256.
VEC_INLINE uint32_t heavy_lanes(x86_vector sums) {
    const x86_vector over = X86(subs_epu16)(sums, X86(set1_epi16)(256));
#if defined(VEC_AVX512)
    return _mm512_test_epi32_mask(over, over);
#else
    return (uint32_t)_mm256_movemask_ps((__m256)((vi32)over != 0));
#endif
}

// The same for the sums of two steps that go together, by the lane of the second.
VEC_INLINE uint32_t heavy_fours(x86_vector pairs) {
    const x86_vector before = X86(slli_epi64)(pairs, 32);
    return heavy_lanes(X86(add_epi16)(pairs, before)) & 0xAAAA;
}

VEC_INLINE x86_vector pair_sums(const uint8_t *values) {
    return pair_products(vi32_load(values), (vi32)vu8_splat(1));
}

// Moves the bytes in `mask` out of those lanes of the tile's vector number `index`.
static inline excess *move_out(uint8_t *tile, size_t index, uint32_t lanes, uint32_t mask,
                               size_t steps, excess *end) {
    for (; lanes; lanes &= lanes - 1) {
        const size_t lane = (size_t)__builtin_ctz(lanes);
        const size_t step = (index / DOT_ROWS * VEC_LANES) + lane;
        uint32_t *values = (uint32_t *)(tile + (index * VEC_BYTES)) + lane;
        *end = (excess){*values & mask, (uint32_t)((step * DOT_ROWS) + (index % DOT_ROWS))};
        *values &= ~mask;
        end += step < steps;
    }
    return end;
}

// Doubling saves a sixth of a step for every row and panel, so it pays if few fours are heavy.
__attribute__((noinline)) static void relieve(uint8_t *tile, size_t rows, size_t steps,
                                              size_t columns, excess *list) {
    const size_t vectors = ulna_divide_up(steps, VEC_LANES) * DOT_ROWS;
    excess *end = list + 1;
    size_t heavy = 0;
    for (size_t first = 0; first < vectors; first += DOT_ROWS) {
        for (size_t i = first; i < first + rows; i++) {
            const x86_vector pairs = pair_sums(tile + (i * VEC_BYTES));
            const uint32_t fours = heavy_fours(pairs);
            if (fours) {
                heavy += (size_t)__builtin_popcount(fours);
                end = move_out(tile, i, heavy_lanes(pairs), 0xFF00FF00U, steps, end);
            }
        }
    }
    const bool doubles = heavy * (16 + (1536 / columns)) <= steps * rows;
    for (size_t first = 0; doubles && heavy && first < vectors; first += DOT_ROWS) {
        for (size_t i = first; i < first + rows; i++) {
            end = move_out(tile, i, heavy_fours(pair_sums(tile + (i * VEC_BYTES))), UINT32_MAX,
                           steps, end);
        }
    }
    *list = (excess){doubles, (uint32_t)(end - list - 1)};
}

VEC_INLINE void add_excess(vi32 sums[DOT_ROWS][2], dot_shape shape, const excess *list,
                           const vi32 *weights) {
    vi32 rows[DOT_ROWS][2];
    VEC_UNROLL
    for (size_t i = 0; i < shape.rows * shape.vectors; i++) {
        rows[i / shape.vectors][i % shape.vectors] = sums[i / shape.vectors][i % shape.vectors];
    }
    for (const excess *at = list + 1; at <= list + list->place; at++) {
        VEC_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            vi32 *sum = &rows[at->place % DOT_ROWS][v];
            *sum = add_byte_products(*sum, vi32_splat((int32_t)at->values),
                                     weights[(at->place / DOT_ROWS * shape.vectors) + v]);
        }
    }
    VEC_UNROLL
    for (size_t i = 0; i < shape.rows * shape.vectors; i++) {
        sums[i / shape.vectors][i % shape.vectors] = rows[i / shape.vectors][i % shape.vectors];
    }
}

#endif

#endif
