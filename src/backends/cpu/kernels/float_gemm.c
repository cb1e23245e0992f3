// Float32 matrix products, a tile of the output at a time. A tile's sums stay in registers, beside
// one row of the panel and one value of the left side:
//
//     vectors wide    1    2    3    4
//     AVX-512         8    8    8    6    rows
//     NEON            8    8    6    5    (which holds four values of each row, not one)
//     others          8    6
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
#else
#define MAX_VECTORS 2
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)
#endif

// `rows` and `vectors` are constants wherever this is used, so that all of it becomes registers.
typedef struct tile {
    size_t rows, vectors;
    const float *a[MAX_ROWS];
    vf32 sums[MAX_ROWS][MAX_VECTORS];
} tile;

// Walks over the strip's upcoming memory at the pace of its arithmetic.
typedef struct lookahead {
    uintptr_t address, step;
} lookahead;

#define EACH_ROW(t, r) VEC_UNROLL for (size_t r = 0; r < (t)->rows; r++)
#define EACH_VECTOR(t, v) VEC_UNROLL for (size_t v = 0; v < (t)->vectors; v++)

VEC_INLINE void begin_tile(tile *t, const cpu_strip *strip, size_t row, size_t last_lanes) {
    const cpu_rows *a = &strip->a;
    const float *bias = strip->finish.bias;
    EACH_VECTOR(t, v) {
        const size_t lanes = v + 1 == t->vectors ? last_lanes : VEC_LANES;
        const vf32 start = bias ? vf32_load_first(bias + (v * VEC_LANES), lanes) : (vf32){0};
        EACH_ROW(t, r) {
            t->sums[r][v] = start;
        }
    }
    EACH_ROW(t, r) {
        t->a[r] = a->data + (a->starts ? a->starts[row + r] : (row + r) * a->stride);
    }
}

VEC_INLINE void add_products(tile *t, size_t k, const float *b) {
    vf32 weights[MAX_VECTORS];
    EACH_VECTOR(t, v) {
        weights[v] = vf32_load(b + (v * VEC_LANES));
    }
    EACH_ROW(t, r) {
        const vf32 value = vf32_splat(t->a[r][k]);
        EACH_VECTOR(t, v) {
            t->sums[r][v] = vf32_fma(value, weights[v], t->sums[r][v]);
        }
    }
}

#if defined(VEC_NEON)
// NEON multiplies by one lane of a register, so one load of a row serves four steps.
VEC_INLINE void add_four_products(tile *t, size_t k, const float *b) {
    vf32 values[MAX_ROWS];
    EACH_ROW(t, r) {
        values[r] = vf32_load(t->a[r] + k);
    }
    VEC_UNROLL
    for (size_t lane = 0; lane < 4; lane++) {
        EACH_VECTOR(t, v) {
            const vf32 weights = vf32_load(b + (((lane * t->vectors) + v) * VEC_LANES));
            EACH_ROW(t, r) {
                t->sums[r][v] = vf32_fma(weights, vf32_splat(values[r][lane]), t->sums[r][v]);
            }
        }
    }
}
#endif

VEC_INLINE void accumulate(tile *t, const cpu_strip *strip, lookahead *ahead) {
    const size_t width = t->vectors * VEC_LANES;
    const float *b = strip->panel;
    for (size_t segment = 0; segment < strip->a.segment_count; segment++) {
        size_t k = strip->a.segments[segment];
        const size_t end = k + strip->a.depth;
#if defined(VEC_NEON)
        for (; k + 4 <= end; k += 4, b += 4 * width) {
            add_four_products(t, k, b);
        }
#endif
        for (; k < end; k++, b += width) {
            add_products(t, k, b);
            vec_prefetch(ahead->address);
            ahead->address += ahead->step;
        }
    }
}

VEC_INLINE void end_tile(tile *t, const cpu_strip *strip, size_t row, size_t last_lanes) {
    const size_t stride = strip->out.stride;
    if (strip->finish.addend) {
        const float *addend = strip->finish.addend + (row * stride);
        EACH_ROW(t, r) {
            EACH_VECTOR(t, v) {
                const size_t lanes = v + 1 == t->vectors ? last_lanes : VEC_LANES;
                t->sums[r][v] += vf32_load_first(addend + (v * VEC_LANES), lanes);
            }
            addend += stride;
        }
    }
    const vf32 low = vf32_splat(strip->finish.low);
    const vf32 high = vf32_splat(strip->finish.high);
    float *out = strip->out.data + (row * stride);
    EACH_ROW(t, r) {
        EACH_VECTOR(t, v) {
            const size_t lanes = v + 1 == t->vectors ? last_lanes : VEC_LANES;
            vf32_store_first(out + (v * VEC_LANES), vf32_clamp(t->sums[r][v], low, high), lanes);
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
        begin_tile(&t, strip, row, last_lanes);
        accumulate(&t, strip, &ahead);
        end_tile(&t, strip, row, last_lanes);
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
static void multiply(const cpu_strip *strip) {
    static tile_kernel *const kernels[] = {EACH_TILE(TILE_NAME)};
    const size_t vectors = ulna_divide_up(strip->out.columns, VEC_LANES);
    const size_t rows = strip->out.rows;
    const size_t tiles = ulna_divide_up(rows, TILE_ROWS(vectors));
    const size_t height = rows / tiles;
    const size_t in_taller_tiles = (rows % tiles) * (height + 1);
    const size_t steps = tiles * strip->a.segment_count * strip->a.depth;
    lookahead ahead = {(uintptr_t)strip->panel, 0};
    if (strip->upcoming_size && steps) {
        ahead.address = (uintptr_t)strip->upcoming;
        ahead.step = ulna_min_size(ulna_divide_up(strip->upcoming_size, steps), 64);
    }
    tile_kernel *const *of_height = &kernels[(vectors - 1) * MAX_ROWS];
    if (in_taller_tiles) {
        of_height[height](strip, 0, in_taller_tiles, &ahead);
    }
    of_height[height - 1](strip, in_taller_tiles, rows, &ahead);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.lanes = VEC_LANES;
    kernels->matrix.panel_vectors = MAX_VECTORS;
    kernels->matrix.multiply = multiply;
}
