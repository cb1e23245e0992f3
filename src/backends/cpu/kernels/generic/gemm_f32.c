// Float32 GEMM: cuts a deep panel into slices, and deals the rows to tiles of suitable heights. A
// panel is [depth][columns, padded with zeros to whole vectors].
//
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/gemm_f32.h"

#include "backends/cpu/kernels/generic/gemm_f32_row.h"
#include "backends/cpu/kernels/generic/gemm_f32_thin.h"
#include "backends/cpu/kernels/generic/gemm_f32_tiles.h"
#include "backends/cpu/kernels/generic/panel_copy.h"

#include <math.h>

typedef void tile_kernel(const cpu_gemm_call *call, size_t row, size_t end, lookahead *ahead);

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
    const size_t most = call->epilogue ? 4 * s.height : SIZE_MAX;
    while (*row < end) {
        const size_t rows = ulna_min_size(most, end - *row);
        s.kernel(call, *row, *row + rows, ahead);
        if (call->epilogue) {
            float *first = (float *)call->out.data + (*row * call->out.stride);
            call->epilogue(call, &(cpu_block){first, rows, call->out.columns, call->out.stride});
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
        const float pace = (float)fetched / (float)looks; // quicker than dividing integers
        ahead = (lookahead){(uintptr_t)wanted->data, (size_t)pace + 1};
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
            slice.epilogue = is_last ? whole->epilogue : NULL;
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
