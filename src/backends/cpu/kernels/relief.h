// Keeps vpmaddubsw exact for any weights, by looking at the activations instead.
//
// Products with signed weights can share a 16-bit sum if their activations add up to at most 256.
// After a ReLU nearly all pairs do, and most fours. Activations that lie on both sides of a centre
// are the signed operand instead, and the weights the unsigned one: then those above the centre may
// add up to 127, and so may those below. The few that break the rule are taken out of the staged
// tile and listed, and each costs a step for one row.
#ifndef ULNA_CPU_RELIEF_H
#define ULNA_CPU_RELIEF_H

#include "backends/cpu/kernels/dot.h"

typedef struct excess {
    uint32_t values; // of one step of one row
    uint32_t place;  // step * DOT_ROWS + row
} excess;

// What a staged tile lacks. The next tile's follows its entries.
typedef struct relief {
    uint32_t doubles, count;     // whether steps can go two at a time, and the entries
    int32_t row_terms[DOT_ROWS]; // for CPU_CENTRED: what the weights' zero point adds to each row
    excess entries[];
} relief;

VEC_INLINE relief *next_relief(relief *list) {
    return (relief *)(list->entries + list->count);
}

#if DOT_PAIRED

// A bit for each lane in which a 16-bit sum is over the limit.
VEC_INLINE uint16_t heavy_lanes(vi16 sums, int16_t limit) {
    const x86_vector over = X86(subs_epu16)((x86_vector)sums, X86(set1_epi16)(limit));
#if defined(VEC_AVX512)
    return _mm512_test_epi32_mask(over, over);
#else
    return (uint16_t)_mm256_movemask_ps((__m256)((vi32)over > 0));
#endif
}

VEC_INLINE vi16 pair_sums(vu8 values) {
    return (vi16)pair_products((vi32)values, (vi32)vu8_splat(1));
}

// The sums of two steps that go together, in the lane of the second.
VEC_INLINE vi16 four_sums(vi16 pairs) {
    return pairs + (vi16)X86(slli_epi64)((x86_vector)pairs, 32);
}

VEC_INLINE vu8 vu8_above(vu8 a, vu8 b) {
    return (vu8)X86(subs_epu8)((x86_vector)a, (x86_vector)b);
}

// All ones in that many bytes.
VEC_INLINE vu8 vu8_first(size_t count) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vu8)((vu8)((vi32_load(numbers) * 0x04040404) + 0x03020100) < (uint8_t)count);
}

// A tile as it is checked. The two sets have 16 bits for each of its vectors.
typedef struct checked_tile {
    uint8_t *bytes;
    size_t chunks, rows, steps;
    uint16_t *heavy_pairs, *heavy_fours;
} checked_tile;

// Stages the rows, with zeros past their depth, and marks what is heavy. Returns how many fours
// are.
VEC_INLINE size_t stage_and_check(const cpu_int_product *product, bool centred, const uint8_t *row,
                                  checked_tile tile, relief *list) {
    const vu8 flip = vu8_splat(product->flip);
    const vu8 centre = vu8_splat(centred ? product->centre : 0);
    const int16_t limit = centred ? INT8_MAX : 256;
    const vu8 last = vu8_first(product->depth - ((tile.chunks - 1) * VEC_BYTES));
    size_t heavy = 0;
    for (size_t r = 0; r < tile.rows; r++, row += product->row_stride) {
        vi32 total = {0};
        for (size_t chunk = 0, index = r; chunk < tile.chunks; chunk++, index += DOT_ROWS) {
            const vu8 present = chunk + 1 < tile.chunks ? vu8_splat(UINT8_MAX) : last;
            const vu8 values = vu8_load(row + (chunk * VEC_BYTES)) ^ flip;
            const vu8 above = (centred ? vu8_above(values, centre) : values) & present;
            const vu8 below = vu8_above(centre, values) & present;
            vu8_store(tile.bytes + (index * VEC_BYTES), centred ? above - below : above);
            vi16 pairs = pair_sums(above);
            vi16 fours = four_sums(pairs);
            if (centred) {
                total =
                    add_word_products(total, (vi32)(pairs - pair_sums(below)), (vi32)vi16_splat(1));
                pairs = vi16_max(pairs, pair_sums(below));
                fours = vi16_max(fours, four_sums(pair_sums(below)));
            }
            tile.heavy_pairs[index] = heavy_lanes(pairs, limit);
            tile.heavy_fours[index] = heavy_lanes(fours, limit) & 0xAAAA;
            heavy += (size_t)__builtin_popcount(tile.heavy_fours[index]);
        }
        if (centred) {
            list->row_terms[r] =
                -product->weight_zero_point * (int32_t)vf32_sum(vi32_to_float(total));
        }
    }
    return heavy;
}

// Lists the second byte of each pair.
VEC_INLINE excess *split_pairs(uint32_t *values, uint32_t place, excess *end) {
    *end = (excess){*values & 0xFF00FF00U, place};
    *values &= 0x00FF00FFU;
    return end + 1;
}

// A distance from the centre may not fit a signed byte, and then has wrapped. Its rest is listed.
static inline excess *unwrap(uint32_t *values, uint8_t centre, uint32_t place, excess *end) {
    uint32_t kept = 0;
    uint32_t rest = 0;
    for (size_t shift = 0; shift < 32; shift += 8) {
        const int distance = (uint8_t)((*values >> shift) + centre) - centre;
        const int most = (int)ulna_clamp_int(distance, -INT8_MAX, INT8_MAX);
        kept |= (uint32_t)(uint8_t)most << shift;
        rest |= (uint32_t)(uint8_t)(distance - most) << shift;
    }
    *values = kept;
    if (rest) {
        end = split_pairs(&rest, place, end);
        *end++ = (excess){rest, place};
    }
    return end;
}

typedef enum remedy { SPLIT, UNWRAP_AND_SPLIT, REMOVE } remedy;

// Goes through the lanes of a set, 64 bits at a time.
VEC_INLINE excess *treat(checked_tile tile, const uint16_t *set, remedy how, uint8_t centre,
                         excess *end) {
    for (size_t first = 0; first < tile.chunks * DOT_ROWS; first += 4) {
        uint64_t lanes = 0;
        for (memcpy(&lanes, set + first, sizeof lanes); lanes; lanes &= lanes - 1) {
            const size_t index = first + ((size_t)__builtin_ctzll(lanes) / 16);
            const size_t lane = (size_t)__builtin_ctzll(lanes) % 16;
            const size_t step = (index / DOT_ROWS * VEC_LANES) + lane;
            const uint32_t place = (uint32_t)((step * DOT_ROWS) + (index % DOT_ROWS));
            uint32_t *values = (uint32_t *)(tile.bytes + (index * VEC_BYTES)) + lane;
            if (how == REMOVE) {
                *end = (excess){*values, place};
                *values = 0;
                end += step < tile.steps;
            } else {
                end = split_pairs(values, place,
                                  how == SPLIT ? end : unwrap(values, centre, place, end));
            }
        }
    }
    return end;
}

// Doubling saves a sixth of a step for every row and panel, so it pays if few fours are heavy.
VEC_INLINE void relieve_as(cpu_int_product product, bool centred, const uint8_t *first_row,
                           checked_tile tile, relief *list) {
    if (tile.rows < DOT_ROWS) {
        memset(tile.heavy_pairs, 0, 2 * tile.chunks * DOT_ROWS * sizeof *tile.heavy_pairs);
    }
    const size_t heavy = stage_and_check(&product, centred, first_row, tile, list);
    list->doubles =
        heavy * ((16 * product.columns) + 512) <= tile.steps * tile.rows * product.columns;
    excess *end = list->entries;
    if (heavy) {
        end =
            treat(tile, tile.heavy_pairs, centred ? UNWRAP_AND_SPLIT : SPLIT, product.centre, end);
    }
    if (heavy && list->doubles) {
        end = treat(tile, tile.heavy_fours, REMOVE, 0, end);
    }
    list->count = (uint32_t)(end - list->entries);
}

// Stages that many rows as a tile, and fills in its list. `sets` is scratch of a tile's size.
__attribute__((noinline)) static void relieve(const cpu_int_product *product, size_t row,
                                              size_t rows, uint8_t *bytes, uint16_t *sets,
                                              relief *list) {
    const size_t chunks = ulna_divide_up(product->depth, VEC_BYTES);
    const checked_tile tile = {
        bytes, chunks, rows, ulna_divide_up(product->depth, 4), sets, sets + (chunks * DOT_ROWS)};
    const uint8_t *first_row = product->rows + (row * product->row_stride);
    if (product->form == CPU_CENTRED) {
        relieve_as(*product, true, first_row, tile, list);
    } else {
        relieve_as(*product, false, first_row, tile, list);
    }
}

// Adds to a tile's sums what its steps will lack.
VEC_INLINE void add_relief(vi32 sums[DOT_ROWS][2], dot_shape shape, const relief *list,
                           const vi32 *weights) {
    const size_t corrected = shape.signed_rows ? shape.rows * shape.vectors : 0;
    VEC_EACH(i, corrected) {
        vi32 *sum = &sums[i / shape.vectors][i % shape.vectors];
        *sum = vi32_add(*sum, vi32_splat(list->row_terms[i / shape.vectors]));
    }
    if (!list->count) {
        return;
    }
    vi32 rows[DOT_ROWS][2];
    VEC_EACH(i, shape.rows * shape.vectors) {
        rows[i / shape.vectors][i % shape.vectors] = sums[i / shape.vectors][i % shape.vectors];
    }
    for (const excess *at = list->entries, *end = at + list->count; at < end; at++) {
        vi32 *row = rows[at->place % DOT_ROWS];
        const vi32 *step = weights + (at->place / DOT_ROWS * shape.vectors);
        VEC_EACH(v, shape.vectors) {
            row[v] = add_pairs(row[v], byte_pairs(shape, vi32_splat((int32_t)at->values), step[v]));
        }
    }
    VEC_EACH(i, shape.rows * shape.vectors) {
        sums[i / shape.vectors][i % shape.vectors] = rows[i / shape.vectors][i % shape.vectors];
    }
}

#endif

#endif
