// Float32 GEMM. A panel is [depth][columns, padded with zeros to whole vectors]. A tile's sums stay
// in registers, beside one row of the panel and one value of the left side:
//
//     vectors wide    1    2    3    4
//     AVX-512         8    8    8    6    rows
//     NEON            8    8    6    5    (which holds four values of each row, not one)
//     AVX2            8    6
//     portable        4    4
//
// Narrow tiles of scattered values, which a picture's first layer has, are 12 rows high.
//
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/gemm_f32.h"

#include "backends/cpu/kernels/generic/gemm_f32_row.h"
#include "backends/cpu/kernels/generic/gemm_f32_thin.h"
#include "backends/cpu/kernels/generic/panel_copy.h"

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
    ahead->address = vec_advance(ahead->address, ahead->step);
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

typedef void tile_kernel(const cpu_gemm_call *call, size_t row, size_t end, lookahead *ahead);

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

// Shapes that do not fit in this set's registers compile to nothing.
#define KERNEL(name, exists, ...)                                                                  \
    static void name(const cpu_gemm_call *call, size_t row, size_t end, lookahead *ahead) {        \
        if (exists) {                                                                              \
            run_tiles(call, row, end, ahead, __VA_ARGS__);                                         \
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

// The rest of the epilogue follows every four tiles, while their rows are in the level-1 cache.
static void run_stretch(const cpu_gemm_call *call, stretch s, size_t *row, lookahead *ahead) {
    const size_t end = *row + (s.height * s.tiles);
    const size_t most = call->finish ? 4 * s.height : SIZE_MAX;
    while (*row < end) {
        const size_t rows = ulna_min_size(most, end - *row);
        s.kernel(call, *row, *row + rows, ahead);
        if (call->finish) {
            float *first = (float *)call->out.data + (*row * call->out.stride);
            call->finish(call, &(cpu_block){first, rows, call->out.columns, call->out.stride});
        }
        *row += rows;
    }
}

// Most rows go to the tallest tiles, and the rest are dealt evenly to as few as can hold them.
// Those are enough that none is a thin remainder. Returns the number of looks ahead.
VEC_INLINE size_t deal_rows(const cpu_gemm_call *call, size_t vectors, stretch stretches[3]) {
    static tile_kernel *const any[] = {EACH_TILE(TILE_NAME)};
    static tile_kernel *const plain[] = {plain_1, plain_2, plain_3, plain_4};
    static tile_kernel *const scattered[] = {scattered_1, scattered_2, scattered_3, scattered_4};
    const cpu_rows *a = &call->a;
    const bool is_scattered = a->depth == 1 && a->starts;
    const uint32_t tallest = TILE_ROWS(vectors);
    uint32_t rows = (uint32_t)call->out.rows;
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
           (tiles * a->segment_count * (a->depth / UNROLL(vectors)) * LOOKS(vectors));
}

// Meanwhile it prefetches as many weights again, or else what the caller wants.
static void multiply_slice(const cpu_gemm_call *call, size_t size) {
    if (is_thin(call)) {
        multiply_thin(call);
        return;
    }
    stretch stretches[3];
    const size_t looks = deal_rows(call, ulna_divide_up(call->out.columns, VEC_LANES), stretches);
    ulna_bytes weights = {0};
    ulna_bytes *wanted = call->prefetch;
    if (call->uncached > size) {
        weights = (ulna_bytes){(const char *)call->panel + size,
                               ulna_min_size(size, call->uncached - size)};
        wanted = &weights;
    }
    const size_t fetched = ulna_min_size(wanted->size, looks * LOOK_BYTES);
    lookahead ahead = {(uintptr_t)call->panel, 0};
    if (fetched) {
        const float step = (float)fetched / (float)looks; // quicker than dividing integers
        ahead = (lookahead){(uintptr_t)wanted->data, (size_t)step + 1};
        *wanted = (ulna_bytes){(const char *)wanted->data + fetched, wanted->size - fetched};
    }
    size_t row = 0;
    for (size_t i = 0; i < 3; i++) {
        run_stretch(call, stretches[i], &row, &ahead);
    }
}

// Slices of the depth of about `most`, each of which adds to the sums of the one before.
static void multiply_in_slices(const cpu_gemm_call *whole, size_t row_size, size_t most) {
    const cpu_rows *a = &whole->a;
    const size_t depth = ulna_round_up(ulna_divide_up(a->depth, ulna_divide_up(a->depth, most)), 4);
    const size_t segments = a->depth < most ? most / a->depth : 1;
    cpu_gemm_call slice = *whole;
    for (size_t segment = 0; segment < a->segment_count; segment += segments) {
        slice.a.segments = a->segments + segment;
        slice.a.segment_count = ulna_min_size(segments, a->segment_count - segment);
        for (size_t k = 0; k < a->depth; k += depth) {
            const bool is_last = segment + segments >= a->segment_count && k + depth >= a->depth;
            slice.a.data = (const float *)a->data + k;
            slice.a.depth = ulna_min_size(depth, a->depth - k);
            slice.store.low = is_last ? whole->store.low : -INFINITY;
            slice.store.high = is_last ? whole->store.high : INFINITY;
            slice.finish = is_last ? whole->finish : NULL;
            const size_t size = slice.a.segment_count * slice.a.depth * row_size;
            multiply_slice(&slice, size);
            slice.panel = (const char *)slice.panel + size;
            slice.uncached -= ulna_min_size(size, slice.uncached);
            slice.store.bias = NULL;
            slice.store.addend = whole->out.data;
        }
    }
}

// A slice of a panel takes up to an eighth of the level-2 cache, and leaves the rest to the rows.
void CPU_FOR_TARGET(ulna_cpu_multiply_f32)(const cpu_gemm_call *call) {
    const size_t row_size = ulna_round_up(call->out.columns, VEC_LANES) * sizeof(float);
    const size_t size = call->a.segment_count * call->a.depth * row_size;
    if (size <= call->cache_size / 8) {
        multiply_slice(call, size);
    } else {
        multiply_in_slices(call, row_size, call->cache_size / 8 / row_size);
    }
}

static void run(const cpu_gemm_call *call) {
    (call->out.columns > PANEL_COLUMNS ? multiply_lone_row
                                       : CPU_FOR_TARGET(ulna_cpu_multiply_f32))(call);
}

static size_t packed_size(const cpu_weights *panel) {
    return ulna_size_mul(panel->depth, ulna_round_up(panel->columns, VEC_LANES) * sizeof(float));
}

static double cost(const cpu_gemm_problem *problem) {
    return problem->weights.type == ULNA_FLOAT32 ? gemm_f32_cycles(&problem->weights) : INFINITY;
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    copy_panel(panel, to);
    return (cpu_packed_panel){packed_size(panel)};
}

static void unpack_column(const cpu_packed_column *column, float *to) {
    const size_t stride = ulna_round_up(column->columns, VEC_LANES);
    for (size_t k = 0; k < column->depth; k++) {
        to[k] = ((const float *)column->panel)[(k * stride) + column->index];
    }
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "f32",
     .features = CPU_FEATURES,
     .input = ULNA_FLOAT32,
     .weights = ULNA_FLOAT32,
     .sums = ULNA_FLOAT32,
     .mr = TILE_ROWS(MAX_VECTORS),
     .nr = MAX_VECTORS * VEC_LANES,
     .kr = 1,
     .lanes = VEC_LANES,
     .block_rows = 96, // against which loading a weight, as slow as six rows, is 6%
     .reads_in_place = true,
     .cost = cost,
     .packed_size = packed_size,
     .pack = pack,
     .unpack_column = unpack_column,
     .run = run,
     .takes_many_panels = is_lone_row},
    {0},
};
