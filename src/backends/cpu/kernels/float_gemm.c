// Float32 matrix products, a tile of the output at a time. A tile's sums stay in registers, beside
// one row of the panel and one value of the left side:
//
//     vectors wide    1    2    3    4
//     AVX-512         8    8    8    6    rows
//     NEON            8    8    6    5    (which holds four values of each row, not one)
//     AVX2            8    6
//     portable        4    4
//
// Narrow tiles of scattered values, which a picture's first layer has, are 12 rows high.
//
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/float_thin.h"

#define MAX_ROWS 8
#define MAX_SCATTERED_ROWS 12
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
#define SCATTERED_ROWS(vectors) ((vectors) <= VEC_REGISTERS / 16 ? 12 : TILE_ROWS(vectors))

#if defined(VEC_AVX512)
#define FREE_MASKS true
#else
#define FREE_MASKS false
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

VEC_INLINE void begin_tile(tile *t, const cpu_strip *strip) {
    t->b = strip->panel;
    VEC_EACH(v, t->vectors) {
        const vf32 start = strip->finish.bias ? load_columns(t, strip->finish.bias, v) : (vf32){0};
        VEC_EACH(r, t->rows) {
            t->sums[r][v] = start;
        }
    }
}

VEC_INLINE void find_rows(tile *t, const cpu_rows *a, size_t row) {
    t->k = 0;
    if (t->reading != PLAIN && a->starts) {
        VEC_EACH(r, t->rows) {
            t->a[r] = vec_opaque(a->data + a->starts[row + r]);
        }
    } else {
        const float *start = a->data + (row * a->stride);
        VEC_EACH(r, t->rows) {
            start = t->a[r] = vec_opaque(r ? start + a->stride : start);
        }
    }
}

// On x86 a value that is used once goes straight from memory into its multiplication, which takes
// one operation less if its address has no index.
VEC_INLINE void move_along(tile *t, size_t floats) {
    if (t->vectors == 1) {
        VEC_EACH(r, t->rows) {
            t->a[r] = vec_opaque(t->a[r] + (ptrdiff_t)floats);
        }
    } else {
        t->k = vec_advance(t->k, floats);
    }
}

VEC_INLINE void take_step(tile *t, size_t k) {
    vf32 weights[MAX_VECTORS];
    VEC_EACH(v, t->vectors) {
        weights[v] = vf32_load(t->b + (v * VEC_LANES));
    }
    VEC_EACH(r, t->rows) {
        const vf32 value = vf32_splat(t->a[r][k]);
        VEC_EACH(v, t->vectors) {
            t->sums[r][v] = vf32_fma(value, weights[v], t->sums[r][v]);
        }
    }
    t->b += t->vectors * VEC_LANES;
}

#if defined(VEC_NEON)
#define STEPS(vectors) 4

// NEON multiplies by one lane of a register, so one load of a row serves four steps.
VEC_INLINE void take_steps(tile *t) {
    vf32 values[MAX_ROWS];
    VEC_EACH(r, t->rows) {
        values[r] = vf32_load(t->a[r] + t->k);
    }
    VEC_EACH(lane, 4) {
        VEC_EACH(v, t->vectors) {
            const vf32 weights = vf32_load(t->b + (v * VEC_LANES));
            VEC_EACH(r, t->rows) {
                t->sums[r][v] = vf32_fma(weights, vf32_splat(values[r][lane]), t->sums[r][v]);
            }
        }
        t->b += t->vectors * VEC_LANES;
    }
}
#else
#define STEPS(vectors) ((vectors) == 1 ? 8 : 4)

VEC_INLINE void take_steps(tile *t) {
    const size_t steps = STEPS(t->vectors);
    VEC_EACH(i, steps) {
        take_step(t, t->k + i);
        vec_keep_order();
    }
}
#endif

// Wide tiles look ahead twice in their steps, which is as fast as memory can deliver.
#define LOOKS(vectors) ((vectors) > 2 ? 2 : 1)
#define SCATTERED_LOOKS 4 // in a whole tile

VEC_INLINE void look_ahead(lookahead *ahead) {
    vec_prefetch(ahead->address);
    vec_prefetch(ahead->address + 64);
    ahead->address = vec_advance(ahead->address, ahead->step);
}

VEC_INLINE void add_segment(tile *t, size_t depth, lookahead *ahead) {
    const size_t width = t->vectors * VEC_LANES;
    const size_t steps = STEPS(t->vectors);
    // Low tiles are too rare to be worth more code.
    const bool unrolls = VEC_TUNED && t->rows + 1 >= TILE_ROWS(t->vectors);
    const float *const end = t->b + (depth * width);
    for (const float *stop = end - (depth % steps * width); unrolls && t->b != stop;) {
        look_ahead(ahead);
        take_steps(t);
        if (LOOKS(t->vectors) == 2) {
            look_ahead(ahead);
        }
        move_along(t, steps);
    }
    for (size_t i = 1; t->b != end; i++) {
        take_step(t, t->k);
        move_along(t, 1);
        if (!unrolls && i % (steps / LOOKS(t->vectors)) == 0) {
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
    const float *first = a->data + starts[0];
    for (size_t i = 0; i < a->segment_count; i++) {
        const float *values = vec_opaque(first + a->segments[i]);
        VEC_EACH(r, t->rows) {
            t->a[r] = values + (r * stride);
        }
        take_step(t, 0);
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
        take_step(t, a->segments[i]);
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

typedef void tile_kernel(const cpu_strip *strip, size_t row, size_t end, lookahead *ahead);

VEC_INLINE void run_tiles(const cpu_strip *strip, size_t row, size_t end, lookahead *shared,
                          size_t rows, size_t vectors, reading how) {
    const size_t last_lanes = strip->out.columns - ((vectors - 1) * VEC_LANES);
    lookahead ahead = *shared;
    for (; row < end; row += rows) {
        tile t;
        t.rows = rows;
        t.vectors = vectors;
        t.reading = how;
        t.last = vec_first(last_lanes);
        t.is_whole = last_lanes == VEC_LANES;
        begin_tile(&t, strip);
        accumulate(&t, &strip->a, row, &ahead);
        end_tile(&t, strip, row);
    }
    *shared = ahead;
}

// Shapes that do not fit in this set's registers compile to nothing.
#define KERNEL(name, exists, ...)                                                                  \
    static void name(const cpu_strip *strip, size_t row, size_t end, lookahead *ahead) {           \
        if (exists) {                                                                              \
            run_tiles(strip, row, end, ahead, __VA_ARGS__);                                        \
        }                                                                                          \
    }
#define TILE_KERNEL(rows, v)                                                                       \
    KERNEL(tiles_##rows##x##v, (v) <= MAX_VECTORS && (rows) <= TILE_ROWS(v), rows, v, SEGMENTS)
#define TALL_KERNELS(v)                                                                            \
    KERNEL(plain_##v, (v) <= MAX_VECTORS, TILE_ROWS(v), v, PLAIN)                                  \
    KERNEL(scattered_##v, (v) <= MAX_VECTORS, SCATTERED_ROWS(v), v, SCATTERED)
#define TILE_NAME(rows, vectors) tiles_##rows##x##vectors,
#define EACH_HEIGHT(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)

EACH_TILE(TILE_KERNEL)
TALL_KERNELS(1)
TALL_KERNELS(2)
TALL_KERNELS(3)
TALL_KERNELS(4)

// Some rows that one kernel takes.
typedef struct stretch {
    tile_kernel *kernel;
    size_t height, tiles;
} stretch;

// An activation follows while its rows are still in the level-1 cache.
static void run_stretch(const cpu_strip *strip, stretch s, size_t *row, lookahead *ahead) {
    const size_t end = *row + (s.height * s.tiles);
    const size_t most = strip->finish.activate ? 4 * s.height : SIZE_MAX;
    while (*row < end) {
        const size_t rows = ulna_min_size(most, end - *row);
        s.kernel(strip, *row, *row + rows, ahead);
        if (strip->finish.activate) {
            const size_t offset = *row * strip->out.stride;
            const cpu_block block = {strip->out.data + offset, rows, strip->out.columns,
                                     strip->out.stride};
            const cpu_finish finish = cpu_finish_at(&strip->finish, offset, 0);
            finish.activate(&block, &finish);
        }
        *row += rows;
    }
}

// Most rows go to the tallest tiles, and the rest are dealt evenly to as few as can hold them.
// Those are enough that none is a thin remainder. Returns the number of looks ahead.
VEC_INLINE size_t deal_rows(const cpu_strip *strip, size_t vectors, stretch stretches[3]) {
    static tile_kernel *const any[] = {EACH_TILE(TILE_NAME)};
    static tile_kernel *const plain[] = {plain_1, plain_2, plain_3, plain_4};
    static tile_kernel *const scattered[] = {scattered_1, scattered_2, scattered_3, scattered_4};
    const cpu_rows *a = &strip->a;
    const bool is_scattered = a->depth == 1 && a->starts;
    const uint32_t tallest = TILE_ROWS(vectors);
    uint32_t rows = (uint32_t)strip->out.rows;
    stretches[0] = (stretch){scattered[vectors - 1], SCATTERED_ROWS(vectors),
                             is_scattered ? rows / SCATTERED_ROWS(vectors) : 0};
    rows -= (uint32_t)(stretches[0].height * stretches[0].tiles);

    const uint32_t tiles = (rows + tallest - 1) / tallest;
    const uint32_t height = rows ? (rows + tiles - 1) / tiles : 1;
    const size_t lower = (tiles * height) - rows;
    const bool is_plain =
        height == tallest && !a->starts && a->segment_count == 1 && !a->segments[0];
    tile_kernel *const *taller = &any[((vectors - 1) * MAX_ROWS) + height - 1];
    stretches[1] = (stretch){is_plain ? plain[vectors - 1] : *taller, height, tiles - lower};
    stretches[2] = (stretch){lower ? taller[-1] : NULL, height - 1, lower};
    return (stretches[0].tiles * SCATTERED_LOOKS) +
           (tiles * a->segment_count * (a->depth / STEPS(vectors)) * LOOKS(vectors));
}

static size_t multiply(const cpu_strip *strip) {
    if (is_thin(strip)) {
        multiply_thin(strip);
        return 0;
    }
    stretch stretches[3];
    const size_t looks = deal_rows(strip, ulna_divide_up(strip->out.columns, VEC_LANES), stretches);
    const size_t fetched = ulna_min_size(strip->upcoming_size, looks * 128);
    lookahead ahead = {(uintptr_t)strip->panel, 0};
    if (fetched) {
        const float step = (float)fetched / (float)looks; // quicker than dividing integers
        ahead = (lookahead){(uintptr_t)strip->upcoming, (size_t)step + 1};
    }
    size_t row = 0;
    for (size_t i = 0; i < 3; i++) {
        run_stretch(strip, stretches[i], &row, &ahead);
    }
    return fetched;
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.lanes = VEC_LANES;
    kernels->matrix.panel_vectors = MAX_VECTORS;
    kernels->matrix.multiply = multiply;
}
