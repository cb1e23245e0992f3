// Float32 matrix products, a tile of the output at a time. A tile's sums stay in registers, beside
// one row of the panel and one value of the left side:
//
//     vectors wide    1    2    3    4
//     AVX-512         8    8    8    6    rows
//     NEON            8    8    6    5    (which holds four values of each row, not one)
//     AVX2            8    6
//     portable        4    4
//
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/vector.h"
#include "base/sizes.h"

#define MAX_ROWS 8
#if defined(VEC_AVX512)
#define MAX_VECTORS 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)
#elif defined(VEC_NEON)
#define MAX_VECTORS 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
#elif defined(VEC_AVX2)
#define MAX_VECTORS 2
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)
#else
#define MAX_VECTORS 2
#define TILE_ROWS(vectors) 4
#endif

#if defined(VEC_AVX512)
#define FREE_MASKS true
#else
#define FREE_MASKS false
#endif

// `rows` and `vectors` are constants wherever this is used, so that all of it becomes registers.
typedef struct tile {
    size_t rows, vectors;
    vec_mask last; // the columns of the last vector
    bool is_whole;
    const float *a[MAX_ROWS];
    vf32 sums[MAX_ROWS][MAX_VECTORS];
} tile;

// Walks over the strip's upcoming memory at the pace of its arithmetic.
typedef struct lookahead {
    uintptr_t address, step;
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

VEC_INLINE void begin_tile(tile *t, const cpu_strip *strip, size_t row) {
    const cpu_rows *a = &strip->a;
    VEC_EACH(v, t->vectors) {
        const vf32 start = strip->finish.bias ? load_columns(t, strip->finish.bias, v) : (vf32){0};
        VEC_EACH(r, t->rows) {
            t->sums[r][v] = start;
        }
    }
    if (a->starts) {
        VEC_EACH(r, t->rows) {
            t->a[r] = a->data + a->starts[row + r];
        }
    } else {
        size_t start = row * a->stride;
        VEC_EACH(r, t->rows) {
            t->a[r] = a->data + start;
            start = vec_advance(start, a->stride);
        }
    }
}

VEC_INLINE void add_products(tile *t, size_t k, const float *b) {
    vf32 weights[MAX_VECTORS];
    VEC_EACH(v, t->vectors) {
        weights[v] = vf32_load(b + (v * VEC_LANES));
    }
    VEC_EACH(r, t->rows) {
        const vf32 value = vf32_splat(t->a[r][k]);
        VEC_EACH(v, t->vectors) {
            t->sums[r][v] = vf32_fma(value, weights[v], t->sums[r][v]);
        }
    }
}

#if defined(VEC_NEON)
// NEON multiplies by one lane of a register, so one load of a row serves four steps.
VEC_INLINE void add_four_products(tile *t, size_t k, const float *b) {
    vf32 values[MAX_ROWS];
    VEC_EACH(r, t->rows) {
        values[r] = vf32_load(t->a[r] + k);
    }
    VEC_UNROLL
    for (size_t lane = 0; lane < 4; lane++) {
        VEC_EACH(v, t->vectors) {
            const vf32 weights = vf32_load(b + (((lane * t->vectors) + v) * VEC_LANES));
            VEC_EACH(r, t->rows) {
                t->sums[r][v] = vf32_fma(weights, vf32_splat(values[r][lane]), t->sums[r][v]);
            }
        }
    }
}
#else
// A value that is used once goes straight from memory into its multiplication, which takes one
// operation less if its address has no index.
VEC_INLINE void add_four_narrow_products(tile *t, size_t k, const float *b) {
    VEC_EACH(r, t->rows) {
        const float *values = t->a[r] + k;
        __asm__("" : "+r"(values));
        VEC_UNROLL
        for (size_t i = 0; i < 4; i++) {
            const vf32 weights = vf32_load(b + (i * VEC_LANES));
            t->sums[r][0] = vf32_fma(vf32_splat(values[i]), weights, t->sums[r][0]);
        }
    }
}

VEC_INLINE void add_four_products(tile *t, size_t k, const float *b) {
    if (t->vectors == 1) {
        add_four_narrow_products(t, k, b);
        return;
    }
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++) {
        add_products(t, k + i, b + (i * t->vectors * VEC_LANES));
        __asm__ volatile("" ::: "memory"); // hoisting the next step's loads would spill sums
    }
}
#endif

// Two lines at a time, twice in four steps, which is as fast as memory can deliver.
VEC_INLINE void look_ahead(lookahead *ahead) {
    vec_prefetch(ahead->address);
    vec_prefetch(ahead->address + 64);
    ahead->address += ahead->step;
}

VEC_INLINE void accumulate(tile *t, const cpu_strip *strip, lookahead *ahead) {
    const size_t width = t->vectors * VEC_LANES;
    // Low tiles are too rare to be worth more code.
    const bool unrolls = VEC_TUNED && t->rows + 1 >= TILE_ROWS(t->vectors);
    const float *b = strip->panel;
    for (size_t segment = 0; segment < strip->a.segment_count; segment++) {
        size_t k = strip->a.segments[segment];
        const size_t end = k + strip->a.depth;
        for (const size_t stop = end - (strip->a.depth % 4); unrolls && k != stop; k += 4) {
            look_ahead(ahead);
            add_four_products(t, k, b);
            look_ahead(ahead);
            b += 4 * width;
        }
        for (; k != end; k++, b += width) {
            add_products(t, k, b);
            if (!unrolls && k % 2) {
                look_ahead(ahead);
            }
        }
    }
}

VEC_INLINE void end_tile(tile *t, const cpu_strip *strip, size_t row) {
    const cpu_finish *finish = &strip->finish;
    const size_t stride = strip->out.stride;
    if (finish->addend) {
        const float *addend = finish->addend + (row * stride);
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] += load_columns(t, addend, v);
            }
            addend += stride;
        }
    }
    if (finish->low != -INFINITY) {
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] = vf32_max(vf32_splat(finish->low), t->sums[r][v]);
            }
        }
    }
    if (finish->high != INFINITY) {
        VEC_EACH(r, t->rows) {
            VEC_EACH(v, t->vectors) {
                t->sums[r][v] = vf32_min(vf32_splat(finish->high), t->sums[r][v]);
            }
        }
    }
    float *out = strip->out.data + (row * stride);
    VEC_EACH(r, t->rows) {
        VEC_EACH(v, t->vectors) {
            store_columns(t, out, v, t->sums[r][v]);
        }
        out += stride;
    }
}

static void activate_rows(const cpu_strip *strip, size_t row, size_t rows) {
    const size_t offset = row * strip->out.stride;
    const cpu_block block = {strip->out.data + offset, rows, strip->out.columns, strip->out.stride};
    const cpu_finish finish = cpu_finish_at(&strip->finish, offset, 0);
    finish.activate(&block, &finish);
}

typedef void tile_kernel(const cpu_strip *strip, size_t row, size_t end, lookahead *ahead);

VEC_INLINE void run_tiles(const cpu_strip *strip, size_t row, size_t end, lookahead *shared,
                          size_t rows, size_t vectors) {
    const size_t last_lanes = strip->out.columns - ((vectors - 1) * VEC_LANES);
    lookahead ahead = *shared;
    for (; row < end; row += rows) {
        tile t;
        t.rows = rows;
        t.vectors = vectors;
        t.last = vec_first(last_lanes);
        t.is_whole = last_lanes == VEC_LANES;
        begin_tile(&t, strip, row);
        accumulate(&t, strip, &ahead);
        end_tile(&t, strip, row);
        if (strip->finish.activate) {
            activate_rows(strip, row, rows);
        }
    }
    *shared = ahead;
}

// Shapes that do not fit in this set's registers compile to nothing.
#define TILE_KERNEL(rows, vectors)                                                                 \
    static void tiles_##rows##x##vectors(const cpu_strip *strip, size_t row, size_t end,           \
                                         lookahead *ahead) {                                       \
        if ((vectors) <= MAX_VECTORS && (rows) <= TILE_ROWS(vectors)) {                            \
            run_tiles(strip, row, end, ahead, rows, vectors);                                      \
        }                                                                                          \
    }
#define TILE_NAME(rows, vectors) tiles_##rows##x##vectors,
#define EACH_HEIGHT(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)

EACH_TILE(TILE_KERNEL)

// The rows are dealt evenly to as few tiles as can hold them, so that no tile is a thin remainder.
static size_t multiply(const cpu_strip *strip) {
    static tile_kernel *const kernels[] = {EACH_TILE(TILE_NAME)};
    const size_t vectors = ulna_divide_up(strip->out.columns, VEC_LANES);
    const uint32_t rows = (uint32_t)strip->out.rows;
    const uint32_t tiles = (rows + TILE_ROWS(vectors) - 1) / TILE_ROWS(vectors);
    const size_t height = rows / tiles;
    const size_t in_taller_tiles = (rows % tiles) * (height + 1);
    const size_t looks = tiles * strip->a.segment_count * (strip->a.depth / 4) * 2;
    const size_t fetched = ulna_min_size(strip->upcoming_size, looks * 128);
    lookahead ahead = {(uintptr_t)strip->panel, 0};
    if (fetched) {
        const float step = (float)fetched / (float)looks; // quicker than dividing integers
        ahead = (lookahead){(uintptr_t)strip->upcoming, (size_t)step + 1};
    }
    tile_kernel *const *of_height = &kernels[(vectors - 1) * MAX_ROWS];
    if (in_taller_tiles) {
        of_height[height](strip, 0, in_taller_tiles, &ahead);
    }
    of_height[height - 1](strip, in_taller_tiles, rows, &ahead);
    return fetched;
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.lanes = VEC_LANES;
    kernels->matrix.panel_vectors = MAX_VECTORS;
    kernels->matrix.multiply = multiply;
}
