// 8-bit GEMM on words, as `q8_words` is, for weights so many that they come from memory. They stay
// bytes there. A block of many rows widens its panel into scratch first, which takes about as long
// as two rows do. A few rows widen each weight as they read it.
//
//     panel:  header   int16 [vector][column][2] zero points   uint8 [dot][vector][column][2]
//
// Targets: avx2 avx512
#include "backends/cpu/kernels/simd/dot.h"

DOT_FUNCTION(dot_words, vi32_add_word_products)

#include "backends/cpu/kernels/generic/int_packing.h"
#include "backends/cpu/kernels/generic/word_dots.h"

#include <math.h>

#define MANY_WEIGHTS (256 * 1024) // as words they would fill a level-2 cache
#define MANY_ROWS (2 * DOT_ROWS)

typedef uint8_t narrow_vector __attribute__((vector_size(VEC_BYTES / 2)));

typedef struct widened_panel {
    panel_header header;
    vi16 zero_points[2];
    narrow_vector weights[];
} widened_panel;

static size_t dots_for(size_t depth) {
    return ulna_divide_up(depth, 2);
}

// ---- Running

VEC_INLINE void widen_dot(const narrow_vector *from, const vi16 zero_points[2], size_t vectors,
                          vi32 *to) {
    VEC_EACH(v, vectors) {
        to[v] = (vi32)(vi16_load_u8(from + v) - zero_points[v]);
    }
}

VEC_INLINE void widen_panel(const widened_panel *panel, size_t dots, size_t vectors, vi32 *to) {
    const vi16 zero_points[] = {panel->zero_points[0], panel->zero_points[1]};
    for (size_t i = 0; i < dots * vectors; i += vectors) {
        widen_dot(panel->weights + i, zero_points, vectors, to + i);
    }
}

VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile) {
    stage_words(loop, true, row, shape.rows, tile);
}

// A chunk has a dot for each lane.
VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile) {
    const widened_panel *panel = loop->context;
    const vi16 zero_points[] = {panel->zero_points[0], panel->zero_points[1]};
    const narrow_vector *from = panel->weights;
    for (ptrdiff_t left = (ptrdiff_t)loop->dots; left > 0; left -= VEC_LANES) {
        VEC_UNROLL
        for (ptrdiff_t dot = 0; dot < VEC_LANES; dot++, from += shape.vectors) {
            if (dot == left) {
                break;
            }
            if (dot % (ULNA_CACHE_LINE / VEC_BYTES) == 0) {
                prefetch_dots(loop, ULNA_CACHE_LINE / VEC_BYTES);
            }
            vi32 weights[2];
            widen_dot(from, zero_points, shape.vectors, weights);
            dot_words(sums, shape, tile + (dot * DOT_PITCH), weights);
        }
        tile += DOT_CHUNK_SIZE;
    }
}

TILES_FUNCTION(multiply_bytes, 0)

static void run(const cpu_gemm_call *call) {
    const widened_panel *panel = call->panel;
    const size_t vectors = vectors_for(call->out.columns);
    vi32 bias[2];
    find_bias(call, &panel->header, call->encoding.zero_point, bias);
    tile_loop loop = begin_tiles(call, 2 * call->a.depth, VEC_BYTES);
    loop.context = panel;
    loop.bias = bias;
    loop.dots = dots_for(call->a.depth);
    loop.prefetch = (uintptr_t)(panel->weights + (loop.dots * vectors));
    if (call->out.rows < MANY_ROWS) {
        multiply_bytes(call, &loop);
        return;
    }
    vi32 *words = (vi32 *)((char *)call->scratch + staging_size(call->a.depth, call->out.rows));
    if (vectors == 2) {
        widen_panel(panel, loop.dots, 2, words);
    } else {
        widen_panel(panel, loop.dots, 1, words);
    }
    loop.weights = words;
    CPU_FOR_TARGET(ulna_cpu_multiply_words)(call, &loop);
}

static size_t scratch_size(size_t depth, size_t rows) {
    return staging_size(depth, rows) + (dots_for(depth) * 2 * VEC_BYTES);
}

// ---- Choosing and packing

static size_t vector_count(const cpu_weights *weights) {
    return dots_for(weights->depth) * vectors_for(weights->columns);
}

// Just under the cycle for each vector that `q8_words` takes. The rows do not count, so layers that
// differ only in those pack the same bytes.
static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    return cpu_are_bytes(weights) && weights->depth * weights->columns >= MANY_WEIGHTS
               ? 0.99 * (double)vector_count(weights)
               : INFINITY;
}

static size_t packed_size(const cpu_weights *panel) {
    return sizeof(widened_panel) + (vector_count(panel) * sizeof(narrow_vector));
}

static cpu_packed_panel pack(const cpu_weights *weights, void *to, void *scratch) {
    widened_panel *panel = to;
    const vi16 *lines = load_lines(weights, scratch, &panel->header);
    panel->zero_points[0] = panel->zero_points[1] = (vi16){0};
    for (size_t i = 0; i < 2 * weights->columns; i++) {
        panel->zero_points[i / NR][i % NR] =
            (int16_t)unsigned_zero_point(weights, cpu_scale_index(weights, 0, i / 2));
    }
    narrow_vector *next = panel->weights;
    for (size_t k = 0; k < weights->depth; k += 2) {
        for (size_t v = 0; v < vectors_for(weights->columns); v++) {
            const vi16 pairs =
                join_halves((vu32)lines[k] >> (16 * v), (vu32)lines[k + 1] >> (16 * v));
            *next++ = __builtin_convertvector(pairs + panel->zero_points[v], narrow_vector);
        }
    }
    return (cpu_packed_panel){packed_size(weights)};
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_widened",
     .features = CPU_FEATURES,
     .input = ULNA_UINT8,
     .weights = ULNA_INT16,
     .sums = ULNA_INT32,
     .mr = DOT_ROWS,
     .nr = NR,
     .kr = 2,
     .lanes = VEC_LANES,
     .block_rows = 64,
     .cost = cost,
     .packed_size = packed_size,
     .scratch_size = scratch_size,
     .pack = pack,
     .run = run},
    {0},
};
