// The tiles of the float32 GEMM. A tile's sums stay in registers, beside one row of the panel and
// one value of the left side:
//
//     vectors wide    1    2    3    4
//     AVX-512         8    8    8    6    rows
//     NEON            8    8    6    5    (which holds four values of each row, not one)
//     AVX2            8    6
//     portable        4    4
//
// Narrow tiles of scattered values, which a picture's first layer has, are 12 rows high.
#ifndef ULNA_CPU_GENERIC_GEMM_F32_TILES_H
#define ULNA_CPU_GENERIC_GEMM_F32_TILES_H

#include "backends/cpu/kernels/generic/gemm_f32.h"

#include <math.h>

#define MAX_VECTORS GEMM_F32_VECTORS
#define MAX_ROWS 8
#define MAX_SCATTERED_ROWS 12
#if defined(VEC_AVX512)
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)
#elif defined(VEC_NEON)
#define TILE_ROWS(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
#elif defined(VEC_AVX2)
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)
#else
#define TILE_ROWS(vectors) 4
#endif
#define SCATTERED_ROWS(vectors) ((vectors) <= VEC_REGISTERS / 16 ? 12 : TILE_ROWS(vectors))

#if defined(VEC_AVX512)
#define FREE_MASKS true
#else
#define FREE_MASKS false
#endif

// Whether a load can move its pointer on at no cost.
#if defined(VEC_NEON)
#define LOADS_ADVANCE true
#else
#define LOADS_ADVANCE false
#endif

// What the rows are made of. The last two have kernels of their own, since a tile of little depth
// would otherwise spend a third of its time on finding its operands.
typedef enum reading {
    SEGMENTS,
    PLAIN,     // one segment, and the rows are evenly spaced
    SCATTERED, // segments of one value each
} reading;

// The first three fields are constants wherever this is used, so that all of it becomes registers.
typedef struct tile {
    size_t rows, vectors;
    reading reading;
    vec_mask last; // the columns of the last vector
    bool is_whole;
    const float *a[MAX_SCATTERED_ROWS]; // each row's next value is at index `k`
    size_t k;
    const float *b; // the panel's next row
    vf32 sums[MAX_SCATTERED_ROWS][MAX_VECTORS];
} tile;

// Walks over the memory to prefetch at the pace of its arithmetic.
typedef struct lookahead {
    uintptr_t address, pace;
} lookahead;

// Only a tile's last vector can be partly outside the output. AVX-512's masks cost less than a
// test.
VEC_INLINE vf32 load_columns(const tile *t, const float *row, size_t v) {
    const float *from = row + (v * VEC_LANES);
    const bool is_whole = v + 1 < t->vectors || (!FREE_MASKS && t->is_whole);
    return is_whole ? vf32_load(from) : vf32_load_masked(from, t->last);
}

VEC_INLINE void store_columns(const tile *t, float *row, size_t v, vf32 value) {
    if (v + 1 < t->vectors || (!FREE_MASKS && t->is_whole)) {
        vf32_store(row + (v * VEC_LANES), value);
    } else {
        vf32_store_masked(row + (v * VEC_LANES), value, t->last);
    }
}

VEC_INLINE void begin_tile(tile *t, const cpu_gemm_call *call) {
    t->b = call->panel;
    VEC_EACH(v, t->vectors) {
        const vf32 start = call->store.bias ? load_columns(t, call->store.bias, v) : (vf32){0};
        VEC_EACH(r, t->rows) {
            t->sums[r][v] = start;
        }
    }
}

VEC_INLINE void find_rows(tile *t, const cpu_rows *a, size_t row) {
    t->k = 0;
    if (t->reading != PLAIN && a->starts) {
        VEC_EACH(r, t->rows) {
            t->a[r] = vec_opaque((const float *)a->data + a->starts[row + r]);
        }
    } else {
        const float *start = (const float *)a->data + (row * a->stride);
        VEC_EACH(r, t->rows) {
            start = t->a[r] = vec_opaque(r ? start + a->stride : start);
        }
    }
}

// On x86 a value that is used once goes straight from memory into its multiplication, which takes
// one operation less if its address has no index.
VEC_INLINE void move_along(tile *t, size_t floats) {
    if (LOADS_ADVANCE) {
        VEC_EACH(r, t->rows) {
            t->a[r] += (ptrdiff_t)floats;
        }
    } else if (t->vectors == 1) {
        VEC_EACH(r, t->rows) {
            t->a[r] = vec_opaque(t->a[r] + (ptrdiff_t)floats);
        }
    } else {
        t->k = vec_advance(t->k, floats);
    }
}

VEC_INLINE void add_depth(tile *t, size_t k) {
    vf32 weights[MAX_VECTORS];
    VEC_EACH(v, t->vectors) {
        weights[v] = vf32_load(t->b + (v * VEC_LANES));
    }
    VEC_EACH(r, t->rows) {
        const vf32 value = vf32_splat(t->a[r][k]);
        VEC_EACH(v, t->vectors) {
            // With only one register to spare, the compiler would spill sums.
            t->sums[r][v] = VEC_REGISTERS <= 16 ? vf32_add_product(t->sums[r][v], value, weights[v])
                                                : vf32_fma(value, weights[v], t->sums[r][v]);
        }
    }
    t->b += t->vectors * VEC_LANES;
}

#if defined(VEC_NEON)
#define UNROLL(vectors) 4

// NEON multiplies by one lane of a register, so one load of a row serves four of the depth.
// Weights are loaded in pairs, a pair ahead, so that a core which keeps to the order never waits.
VEC_INLINE void add_unrolled(tile *t) {
    vf32 values[MAX_ROWS];
    VEC_EACH(r, t->rows) {
        values[r] = vf32_load(t->a[r] + t->k);
    }
    const size_t count = 4 * t->vectors;
    vf32 weights[4 * MAX_VECTORS] = {vf32_load(t->b), vf32_load(t->b + VEC_LANES)};
    VEC_EACH(i, count) {
        if (i % 2 == 0 && i + 2 < count) {
            weights[i + 2] = vf32_load(t->b + ((i + 2) * VEC_LANES));
            weights[i + 3] = vf32_load(t->b + ((i + 3) * VEC_LANES));
        }
        VEC_EACH(r, t->rows) {
            vf32 *sum = &t->sums[r][i % t->vectors];
            *sum = vf32_fma(weights[i], vf32_splat(values[r][i / t->vectors]), *sum);
        }
    }
    t->b += count * VEC_LANES;
}
#else
#define UNROLL(vectors) ((vectors) == 1 ? 8 : 4)

VEC_INLINE void add_unrolled(tile *t) {
    const size_t unroll = UNROLL(t->vectors);
    VEC_EACH(i, unroll) {
        add_depth(t, t->k + i);
        vec_keep_order();
    }
}
#endif

// Wide tiles look ahead twice in an unrolled pass, which is as fast as memory can deliver. NEON's
// passes take a quarter of the bytes.
#if defined(VEC_NEON)
#define LOOKS(vectors) 1
#define LOOK_BYTES 64
#else
#define LOOKS(vectors) ((vectors) > 2 ? 2 : 1)
#define LOOK_BYTES 128 // two cache lines
#endif
#define SCATTERED_LOOKS 4 // in a whole tile

VEC_INLINE void look_ahead(lookahead *ahead) {
    vec_prefetch(ahead->address);
    if (LOOK_BYTES > 64) {
        vec_prefetch(ahead->address + 64);
    }
    ahead->address = vec_advance(ahead->address, ahead->pace);
}

VEC_INLINE void add_segment(tile *t, size_t depth, lookahead *ahead) {
    const size_t width = t->vectors * VEC_LANES;
    const size_t unroll = UNROLL(t->vectors);
    // Low tiles are too rare to be worth more code, except where it saves most of their loads.
    const bool unrolls = VEC_TUNED && (LOADS_ADVANCE || t->rows + 1 >= TILE_ROWS(t->vectors));
    const float *const end = t->b + (depth * width);
    while (unrolls && t->b != end - (depth % unroll * width)) {
        look_ahead(ahead);
        add_unrolled(t);
        if (LOOKS(t->vectors) == 2) {
            look_ahead(ahead);
        }
        move_along(t, unroll);
    }
    for (size_t i = 1; t->b != end; i++) {
        add_depth(t, t->k);
        move_along(t, 1);
        if (!unrolls && i % (unroll / LOOKS(t->vectors)) == 0) {
            look_ahead(ahead);
        }
    }
}

// Rows that are a constant apart share one register for their addresses.
VEC_INLINE bool add_spaced_values(tile *t, const cpu_rows *a, size_t row, size_t stride) {
    const size_t *starts = a->starts + row;
    if (a->stride != stride || starts[t->rows - 1] - starts[0] != (t->rows - 1) * stride) {
        return false;
    }
    const float *first = (const float *)a->data + starts[0];
    for (size_t i = 0; i < a->segment_count; i++) {
        const float *values = vec_opaque(first + a->segments[i]);
        VEC_EACH(r, t->rows) {
            t->a[r] = values + (r * stride);
        }
        add_depth(t, 0);
    }
    return true;
}

// Pictures have one or three channels to a pixel, and are read at a stride of 1 or 2.
VEC_INLINE void add_scattered_values(tile *t, const cpu_rows *a, size_t row, lookahead *ahead) {
    VEC_EACH(i, SCATTERED_LOOKS) {
        look_ahead(ahead);
    }
    if (add_spaced_values(t, a, row, 6) || add_spaced_values(t, a, row, 2) ||
        add_spaced_values(t, a, row, 3) || add_spaced_values(t, a, row, 1)) {
        return;
    }
    find_rows(t, a, row);
    for (size_t i = 0; i < a->segment_count; i++) {
        add_depth(t, a->segments[i]);
    }
}

VEC_INLINE void accumulate(tile *t, const cpu_rows *a, size_t row, lookahead *ahead) {
    if (t->reading == SCATTERED) {
        add_scattered_values(t, a, row, ahead);
        return;
    }
    find_rows(t, a, row);
    if (t->reading == PLAIN) {
        add_segment(t, a->depth, ahead);
        return;
    }
    size_t position = 0;
    for (const size_t *start = a->segments; start != a->segments + a->segment_count; start++) {
        move_along(t, *start - position);
        add_segment(t, a->depth, ahead);
        position = *start + a->depth;
    }
}

VEC_INLINE void end_tile(tile *t, const cpu_gemm_call *call, size_t row) {
    const cpu_store *store = &call->store;
    const size_t stride = call->out.stride;
    if (store->addend) {
        const float *addend = (const float *)store->addend + (row * stride);
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] += load_columns(t, addend, v);
            }
            addend += stride;
        }
    }
    if (store->low != -INFINITY) {
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] = vf32_max(vf32_splat(store->low), t->sums[r][v]);
            }
        }
    }
    if (store->high != INFINITY) {
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] = vf32_min(vf32_splat(store->high), t->sums[r][v]);
            }
        }
    }
    float *out = (float *)call->out.data + (row * stride);
    VEC_EACH(r, t->rows) {
        VEC_EACH(v, t->vectors) {
            store_columns(t, out, v, t->sums[r][v]);
        }
        out += stride;
    }
}

VEC_INLINE void run_tiles(const cpu_gemm_call *call, size_t row, size_t end, lookahead *shared,
                          size_t rows, size_t vectors, reading how) {
    const size_t last_lanes = call->out.columns - ((vectors - 1) * VEC_LANES);
    lookahead ahead = *shared;
    for (; row < end; row += rows) {
        tile t;
        t.rows = rows;
        t.vectors = vectors;
        t.reading = how;
        t.last = vec_first(last_lanes);
        t.is_whole = last_lanes == VEC_LANES;
        begin_tile(&t, call);
        accumulate(&t, &call->a, row, &ahead);
        end_tile(&t, call, row);
    }
    *shared = ahead;
}

#endif
