// The saturation fix-up: keeps vpmaddubsw exact for any weights, by checking the rows instead.
//
// Products with signed weights can share a 16-bit sum if their inputs add up to at most 256. After
// a ReLU nearly all pairs do, and most fours. Inputs that lie on both sides of a centre become the
// signed operand instead: then those above the centre may add up to 127, and so may those below.
//
// A tile is staged in three moves: copy its rows and mark the pairs and fours that break the rule;
// decide whether its dots are worth doubling; and move the marked inputs out, into a list of
// fix-ups. Each of those then costs one dot for one row. A tile that would need many is split into
// its low and its high nibbles instead, which takes a third longer whatever the inputs are.
#ifndef ULNA_CPU_X86_MADDUBS_FIXUP_H
#define ULNA_CPU_X86_MADDUBS_FIXUP_H

#include "backends/cpu/kernels/x86/maddubs.h"

typedef struct fixup {
    uint32_t values; // of one dot of one row
    uint32_t place;  // dot * DOT_ROWS + row
} fixup;

typedef enum tile_method { SINGLE_DOTS, DOUBLED_DOTS, NIBBLES } tile_method;

// What a staged tile lacks. The next tile's list follows the entries. If the tile has low nibbles,
// a tile of the high ones takes their place.
typedef struct fixups {
    tile_method method;
    uint32_t count;              // of entries
    int32_t row_terms[DOT_ROWS]; // of centred rows: what the weights' zero point adds to each
    fixup entries[];
} fixups;

VEC_INLINE fixups *next_fixups(fixups *list) {
    return (fixups *)(list->entries + list->count);
}

// What the tiles of one call share.
typedef struct row_check {
    const cpu_gemm_call *call;
    uint8_t centre; // from 1 to 254, or 0 if the rows stay unsigned
    uint8_t weight_zero_point;
    uint16_t *marks; // scratch of a tile's size
} row_check;

// A tile as it is checked. Both sets of marks are [chunk][row], with a bit for each dot.
typedef struct checked_tile {
    uint8_t *bytes;
    size_t chunks, rows, dots;
    uint16_t *saturating_pairs, *saturating_fours;
} checked_tile;

// ---- Marking

// A bit for each lane in which a 16-bit sum is over the limit.
VEC_INLINE uint16_t lanes_over(vi16 sums, int16_t limit) {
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

// The sums of two dots that would be doubled, in the lane of the second.
#define SECOND_LANES 0xAAAA
VEC_INLINE vi16 four_sums(vi16 pairs) {
    return pairs + (vi16)X86(slli_epi64)((x86_vector)pairs, 32);
}

// Stages the rows, with zeros past their depth, and marks them. Returns how many fours are marked.
VEC_INLINE size_t stage_and_mark(row_check check, bool is_centred, size_t first_row,
                                 checked_tile tile, fixups *list) {
    const cpu_rows a = check.call->a;
    const uint8_t *row = (const uint8_t *)a.data + (first_row * a.stride);
    const vu8 flip = vu8_splat(check.call->encoding.flip);
    const vu8 centre = vu8_splat(is_centred ? check.centre : 0);
    const int16_t limit = is_centred ? INT8_MAX : 256;
    const vu8 last = vu8_first(a.depth - ((tile.chunks - 1) * VEC_BYTES));
    size_t marked = 0;
    for (size_t r = 0; r < tile.rows; r++, row += a.stride) {
        vi32 total = {0};
        for (size_t chunk = 0, index = r; chunk < tile.chunks; chunk++, index += DOT_ROWS) {
            const vu8 present = chunk + 1 < tile.chunks ? vu8_splat(UINT8_MAX) : last;
            const vu8 values = vu8_load(row + (chunk * VEC_BYTES)) ^ flip;
            const vu8 above = (is_centred ? vu8_above(values, centre) : values) & present;
            const vu8 below = vu8_above(centre, values) & present;
            vu8_store(tile.bytes + (index * VEC_BYTES), is_centred ? above - below : above);
            vi16 pairs = pair_sums(above);
            vi16 fours = four_sums(pairs);
            if (is_centred) {
                total = vi32_add_word_products(total, (vi32)(pairs - pair_sums(below)),
                                               (vi32)vi16_splat(1));
                pairs = vi16_max(pairs, pair_sums(below));
                fours = vi16_max(fours, four_sums(pair_sums(below)));
            }
            tile.saturating_pairs[index] = lanes_over(pairs, limit);
            tile.saturating_fours[index] = lanes_over(fours, limit) & SECOND_LANES;
            marked += (size_t)__builtin_popcount(tile.saturating_fours[index]);
        }
        if (is_centred) { // the total is below 2^24, so floats add it up exactly
            list->row_terms[r] = -check.weight_zero_point * (int32_t)vf32_sum(vi32_to_float(total));
        }
    }
    return marked;
}

// ---- Moving marked inputs out. Each function appends at `end`, and returns the new end.

// One input of a pair cannot saturate, so this lists the second of each.
VEC_INLINE fixup *split_pairs(uint32_t *values, uint32_t place, fixup *end) {
    *end = (fixup){*values & 0xFF00FF00U, place};
    *values &= 0x00FF00FFU;
    return end + 1;
}

// A distance from the centre may not fit a signed byte, and then has wrapped. This lists its rest.
static inline fixup *unwrap(uint32_t *values, uint8_t centre, uint32_t place, fixup *end) {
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
        *end++ = (fixup){rest, place};
    }
    return end;
}

typedef enum fixing { SPLIT_PAIRS, UNWRAP_AND_SPLIT_PAIRS, REMOVE_DOT } fixing;

// Goes through the marked dots, 64 marks at a time.
VEC_INLINE fixup *fix_marked(checked_tile tile, const uint16_t *marks, fixing how, uint8_t centre,
                             fixup *end) {
    for (size_t first = 0; first < tile.chunks * DOT_ROWS; first += 4) {
        uint64_t bits = 0;
        for (memcpy(&bits, marks + first, sizeof bits); bits; bits &= bits - 1) {
            const size_t index = first + ((size_t)__builtin_ctzll(bits) / 16); // chunk and row
            const size_t lane = (size_t)__builtin_ctzll(bits) % 16;
            const size_t dot = (index / DOT_ROWS * VEC_LANES) + lane;
            const uint32_t place = (uint32_t)((dot * DOT_ROWS) + (index % DOT_ROWS));
            uint32_t *values = (uint32_t *)(tile.bytes + (index * VEC_BYTES)) + lane;
            if (how == REMOVE_DOT) {
                *end = (fixup){*values, place};
                *values = 0;
                end += dot < tile.dots; // the last of an odd number has only zeros for a partner
                continue;
            }
            if (how == UNWRAP_AND_SPLIT_PAIRS) {
                end = unwrap(values, centre, place, end);
            }
            end = split_pairs(values, place, end);
        }
    }
    return end;
}

// A fix-up takes as long as doubling saves on 16 dots of a row, in every column; listing it takes
// as long as that would in 32 more.
VEC_INLINE bool is_worth_doubling(size_t marked_fours, checked_tile tile, size_t columns) {
    return marked_fours * 16 * (columns + 32) <= tile.dots * tile.rows * columns;
}

// With the branches that it makes hard to predict, a fix-up takes as long as nibbles add to so many
// dots of a row.
#define DOTS_WORTH_A_FIXUP 16

VEC_INLINE bool is_worth_splitting(checked_tile tile) {
    size_t marked = 0;
    for (size_t first = 0; first < tile.chunks * DOT_ROWS; first += 4) {
        uint64_t bits = 0;
        memcpy(&bits, tile.saturating_pairs + first, sizeof bits);
        marked += (size_t)__builtin_popcountll(bits);
    }
    return marked * DOTS_WORTH_A_FIXUP > tile.dots * tile.rows;
}

// Each nibble counts from the centre's.
VEC_INLINE void split_into_nibbles(checked_tile tile, uint8_t centre, fixups *list) {
    const vu8 centres = vu8_splat(centre);
    for (size_t chunk = 0; chunk < tile.chunks; chunk++) {
        for (size_t r = 0; r < tile.rows; r++) {
            const size_t at = (chunk * DOT_CHUNK_SIZE) + (r * VEC_BYTES);
            const vu8 values = vu8_load(tile.bytes + at) + centres;
            vu8_store(tile.bytes + at, (values & 15) - (centres & 15));
            vu8_store((uint8_t *)list->entries + at, (values >> 4) - (centres >> 4));
        }
    }
    list->count = (uint32_t)(tile.chunks * DOT_CHUNK_SIZE / sizeof(fixup));
}

VEC_INLINE void stage_as(row_check check, bool is_centred, size_t row, checked_tile tile,
                         fixups *list) {
    if (tile.rows < DOT_ROWS) {
        memset(check.marks, 0, 2 * tile.chunks * DOT_ROWS * sizeof *check.marks);
    }
    const size_t marked = stage_and_mark(check, is_centred, row, tile, list);
    list->method =
        is_worth_doubling(marked, tile, check.call->all_columns) ? DOUBLED_DOTS : SINGLE_DOTS;
    if (list->method == SINGLE_DOTS && is_worth_splitting(tile)) {
        list->method = NIBBLES;
        split_into_nibbles(tile, check.centre, list);
        return;
    }
    fixup *end = list->entries;
    if (marked) { // a marked pair is always part of a marked four
        end = fix_marked(tile, tile.saturating_pairs,
                         is_centred ? UNWRAP_AND_SPLIT_PAIRS : SPLIT_PAIRS, check.centre, end);
    }
    if (marked && list->method == DOUBLED_DOTS) {
        end = fix_marked(tile, tile.saturating_fours, REMOVE_DOT, 0, end);
    }
    list->count = (uint32_t)(end - list->entries);
}

// Stages that many rows as a tile, and fills in its list.
__attribute__((noinline)) static void stage_with_fixups(const row_check *check, size_t row,
                                                        size_t rows, uint8_t *bytes, fixups *list) {
    const size_t depth = check->call->a.depth;
    const size_t chunks = ulna_divide_up(depth, VEC_BYTES);
    const checked_tile tile = {.bytes = bytes,
                               .chunks = chunks,
                               .rows = rows,
                               .dots = ulna_divide_up(depth, KR),
                               .saturating_pairs = check->marks,
                               .saturating_fours = check->marks + (chunks * DOT_ROWS)};
    if (check->centre) {
        stage_as(*check, true, row, tile, list);
    } else {
        stage_as(*check, false, row, tile, list);
    }
}

// Adds to a tile's sums what its dots will lack. A fix-up chooses its row at run time, so the sums
// go through memory.
VEC_INLINE void add_fixups(vi32 sums[DOT_ROWS][2], dot_shape shape, const fixups *list,
                           const vi32 *weights) {
    const size_t centred_rows = shape.variant == CENTRED ? shape.rows : 0;
    VEC_EACH(r, centred_rows) {
        VEC_EACH(v, shape.vectors) {
            sums[r][v] = vi32_add(sums[r][v], vi32_splat(list->row_terms[r]));
        }
    }
    if (!list->count || list->method == NIBBLES) {
        return;
    }
    vi32 rows[DOT_ROWS][2];
    VEC_EACH(i, shape.rows * shape.vectors) {
        rows[i / shape.vectors][i % shape.vectors] = sums[i / shape.vectors][i % shape.vectors];
    }
    for (const fixup *at = list->entries, *end = at + list->count; at < end; at++) {
        vi32 *row = rows[at->place % DOT_ROWS];
        const vi32 *dot = weights + (at->place / DOT_ROWS * shape.vectors);
        VEC_EACH(v, shape.vectors) {
            row[v] = add_pairs(row[v], byte_pairs(shape, vi32_splat((int32_t)at->values), dot[v]));
        }
    }
    VEC_EACH(i, shape.rows * shape.vectors) {
        sums[i / shape.vectors][i % shape.vectors] = rows[i / shape.vectors][i % shape.vectors];
    }
}

#endif
