// 8-bit GEMM for x86 without VNNI. vpmaddubsw adds two products in 16 bits, and saturates. Each of
// these three microkernels keeps it exact in its own way:
//
//   paired    orders the weights so that no input can saturate (maddubs_pairing.h)
//   checked   takes the few inputs that could out of the tile, and adds them afterwards
//   centred   the same, for inputs on both sides of their zero point (maddubs_fixup.h)
//
// Where four products fit in 16 bits, two dots share one widening: they are doubled.
//
//     paired panel:  header   weights   uint32 [dot] offsets   uint8 [depth] order, in whole chunks
//     the others:    header   weights
//
// Targets: avx2 avx512
#include "backends/cpu/kernels/generic/int_tiles.h"
#include "backends/cpu/kernels/x86/maddubs_fixup.h"
#include "backends/cpu/kernels/x86/maddubs_pairing.h"

#include <math.h>

#define DOUBLING_SAVES 0.25 // one of the six instructions of two dots

// ---- Running

typedef struct pairing_view {
    const uint8_t *order;
    size_t doubled; // this many of the first dots
} pairing_view;

// Each panel has its own order, so it stages the rows anew.
VEC_INLINE void stage_in_order(const tile_loop *loop, size_t row, size_t rows, uint8_t *tile) {
    const uint8_t *first = loop->rows + (row * loop->row_stride);
    const uint8_t *order = ((const pairing_view *)loop->context)->order;
    for (size_t chunk = 0; chunk < loop->chunks; chunk++, tile += DOT_CHUNK_SIZE) {
        vu8 values[DOT_ROWS];
        size_t offset = chunk * VEC_BYTES;
        VEC_EACH(r, rows) {
            values[r] = vu8_shuffle(vu8_load(first + offset) ^ loop->flip,
                                    vu8_load(order + (chunk * VEC_BYTES)));
            offset = vec_advance(offset, loop->row_stride);
        }
        dot_stage(tile, values, rows);
    }
}

VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile) {
    if (shape.variant == PAIRED) {
        stage_in_order(loop, row, shape.rows, tile);
    } else {
        stage_with_fixups(loop->context, row, shape.rows, tile, loop->own);
    }
}

VEC_INLINE void add_doubled_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *first,
                                 const uint8_t *second, const vi32 *weights) {
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            const x86_vector fours = X86(add_epi16)(
                byte_pairs(shape, dot_broadcast(first, r), weights[v]),
                byte_pairs(shape, dot_broadcast(second, r), weights[shape.vectors + v]));
            sums[r][v] = add_pairs(sums[r][v], fours);
        }
    }
}

VEC_INLINE void add_listed_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                                const uint8_t *tile) {
    const vi32 *weights = loop->weights;
    const uint32_t *offset = loop->offsets;
    const uint32_t *const singles = offset + ((const pairing_view *)loop->context)->doubled;
    const uint32_t *const end = offset + loop->listed;
    for (; offset < singles; offset += 2, weights += 2 * shape.vectors) {
        prefetch_dots(loop, 2);
        add_doubled_dots(sums, shape, tile + offset[0], tile + offset[1], weights);
    }
    for (; offset < end; offset++, weights += shape.vectors) {
        prefetch_dots(loop, 1);
        add_dot(sums, shape, tile + *offset, weights);
    }
}

VEC_INLINE void add_lone_row_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *first,
                                  const vi32 *weights, bool doubles) {
    if (doubles) {
        VEC_EACH(i, LONE_ROW_DOTS / 2) {
            const uint8_t *dot = first + (2 * i * DOT_PITCH);
            add_doubled_dots(sums, shape, dot, dot + DOT_PITCH, weights + (2 * i * shape.vectors));
        }
        return;
    }
    VEC_EACH(i, LONE_ROW_DOTS) {
        add_dot(sums, shape, first + (i * DOT_PITCH), weights + (i * shape.vectors));
    }
}

// The products of a tile of nibbles, times `unit`. Those of four dots fit in 16 bits.
VEC_INLINE void add_nibbles(vi32 sums[DOT_ROWS][2], dot_shape shape, const tile_loop *loop,
                            const uint8_t *tile, int16_t unit) {
    enum { RUN = 4 };
    const vi32 *weights = loop->weights;
    for (size_t first = 0, offset = 0; first < loop->dots;
         first += RUN, offset = dot_advance(offset, RUN, KR)) {
        x86_vector words[DOT_ROWS][2];
        VEC_EACH(dot, RUN) {
            if (dot && first + dot == loop->dots) {
                break;
            }
            VEC_EACH(r, shape.rows) {
                VEC_EACH(v, shape.vectors) {
                    const x86_vector pairs = byte_pairs(
                        shape, dot_broadcast(tile + offset + (dot * DOT_PITCH), r), weights[v]);
                    words[r][v] = dot ? add_words(words[r][v], pairs) : pairs;
                }
            }
            weights += shape.vectors;
        }
        VEC_EACH(r, shape.rows) {
            VEC_EACH(v, shape.vectors) {
                sums[r][v] =
                    vi32_add_word_products(sums[r][v], (vi32)words[r][v], (vi32)vi16_splat(unit));
            }
        }
    }
}

VEC_INLINE void add_checked_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                                 const uint8_t *tile) {
    fixups *list = loop->own;
    const vi32 *weights = loop->weights;
    const vi32 *const singles =
        weights + (list->method == DOUBLED_DOTS ? loop->dots / 2 * 2 * shape.vectors : 0);
    const vi32 *const end = weights + (loop->dots * shape.vectors);
    add_fixups(sums, shape, list, weights);
    loop->own = next_fixups(list);
    if (list->method == NIBBLES) {
        add_nibbles(sums, shape, loop, tile, 1);
        add_nibbles(sums, shape, loop, (const uint8_t *)list->entries, 16);
        return;
    }
    size_t offset = 0;
    while (shape.rows == 1 && end - weights >= (ptrdiff_t)(LONE_ROW_DOTS * shape.vectors)) {
        prefetch_dots(loop, LONE_ROW_DOTS);
        add_lone_row_dots(sums, shape, tile + offset, weights, weights < singles);
        weights += LONE_ROW_DOTS * shape.vectors;
        offset = dot_advance(offset, LONE_ROW_DOTS, KR);
    }
    for (; weights < singles; weights += 2 * shape.vectors) {
        prefetch_dots(loop, 2);
        add_doubled_dots(sums, shape, tile + offset, tile + offset + DOT_PITCH, weights);
        offset = dot_advance(offset, 2, KR);
    }
    for (; weights < end; weights += shape.vectors) {
        prefetch_dots(loop, 1);
        add_dot(sums, shape, tile + offset, weights);
        offset = dot_advance(offset, 1, KR);
    }
}

VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile) {
    if (shape.variant == PAIRED) {
        add_listed_dots(sums, shape, loop, tile);
    } else {
        add_checked_dots(sums, shape, loop, tile);
    }
}

TILES_FUNCTION(multiply_paired, PAIRED)
TILES_FUNCTION(multiply_checked, CHECKED)
TILES_FUNCTION(multiply_centred, CENTRED)

static void run_paired(const cpu_gemm_call *call) {
    const panel_header *header = call->panel;
    vi32 bias[2];
    find_bias(call, header, call->encoding.zero_point, bias);
    tile_loop loop = begin_tiles(call, call->a.depth, 2 * VEC_BYTES);
    loop.stages = true;
    loop.tile_stride = 0;
    loop.bias = bias;
    loop.weights = (const vi32 *)(header + 1);
    loop.listed = header->listed;
    loop.offsets =
        (const uint32_t *)(loop.weights + (loop.listed * vectors_for(call->out.columns)));
    pairing_view view = {(const uint8_t *)(loop.offsets + loop.listed), header->own};
    loop.context = &view;
    loop.prefetch = (uintptr_t)(view.order + (loop.chunks * VEC_BYTES));
    multiply_paired(call, &loop);
}

// Inputs whose zero point is near an end of their range, as after a ReLU, have more room around a
// centre further in. This is as far as a pair of them at that end can be.
#define CENTRE_MARGIN 63

// The scratch has the tiles, then the marks of the tile in hand, then each tile's fix-ups.
static void run_with_fixups(const cpu_gemm_call *call, bool is_centred) {
    const panel_header *header = call->panel;
    const int centre = is_centred ? (int)ulna_clamp_int(call->encoding.zero_point, CENTRE_MARGIN,
                                                        UINT8_MAX - CENTRE_MARGIN)
                                  : 0;
    vi32 bias[2];
    find_bias(call, header, call->encoding.zero_point - centre, bias);
    tile_loop loop = begin_tiles(call, call->a.depth, 2 * VEC_BYTES);
    const size_t tile_size = loop.chunks * DOT_CHUNK_SIZE;
    uint8_t *marks =
        (uint8_t *)call->scratch + (ulna_divide_up(call->out.rows, DOT_ROWS) * tile_size);
    const row_check check = {call, (uint8_t)centre, (uint8_t)header->own, (uint16_t *)marks};
    loop.context = &check;
    loop.own = marks + tile_size;
    loop.bias = bias;
    loop.weights = (const vi32 *)(header + 1);
    loop.dots = ulna_divide_up(call->a.depth, KR);
    loop.prefetch = (uintptr_t)(loop.weights + (loop.dots * vectors_for(call->out.columns)));
    (is_centred ? multiply_centred : multiply_checked)(call, &loop);
}

static void run_checked(const cpu_gemm_call *call) {
    run_with_fixups(call, false);
}

static void run_centred(const cpu_gemm_call *call) {
    run_with_fixups(call, true);
}

// Beside every eight of its bytes, a checked row can list three fix-ups of eight bytes.
static size_t checked_scratch_size(size_t depth, size_t rows) {
    return staged_rows(rows) * 4 * ulna_round_up(depth + 8, ULNA_CACHE_LINE);
}

// And a centred one seven.
static size_t centred_scratch_size(size_t depth, size_t rows) {
    return 2 * checked_scratch_size(depth, rows);
}

// ---- Choosing

// Most dots are doubled, which leaves 14 sixteenths of their time. Checking the rows costs about
// half as much as a panel does, and only once. The least GEMMs never earn that back.
static double cost_with_fixups(const cpu_weights *weights, size_t least_depth, size_t least_dots) {
    if (weights->depth < least_depth ||
        weights->depth / KR * weights->columns / VEC_LANES < least_dots) {
        return INFINITY;
    }
    const size_t checking = ulna_min_size(7, 8 / ulna_divide_up(weights->columns, NR));
    return (double)vector_dots(weights) * DOT_CYCLES * (double)(14 + checking) / 16;
}

// Its weights are signed, so they must fit int8 once their zero point is subtracted.
static double checked_cost(const cpu_gemm_problem *problem) {
    const bool suits =
        problem->spread == CPU_NEAR_LOWEST && shared_zero_point(&problem->weights) == 128;
    return suits ? cost_with_fixups(&problem->weights, 32, 32) : INFINITY;
}

static double centred_cost(const cpu_gemm_problem *problem) {
    const bool suits =
        problem->spread == CPU_NEAR_ZERO_POINT && shared_zero_point(&problem->weights) >= 0;
    return suits ? cost_with_fixups(&problem->weights, 24, 48) : INFINITY;
}

// Pairing takes most of the time of packing, and seldom beats checks that four panels share. It
// does for weights with a zero point of their own: those have one scale, so most are small.
static double paired_cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    const bool checks_win = weights->columns > 3 * NR && shared_zero_point(weights) == 128 &&
                            fmin(checked_cost(problem), centred_cost(problem)) < INFINITY;
    return cpu_are_bytes(weights) && !checks_win ? (double)vector_dots(weights) * DOT_CYCLES
                                                 : INFINITY;
}

// ---- Packing

static cpu_packed_panel pack_checked(const cpu_weights *panel, void *to, void *scratch) {
    return pack_plain(panel, to, scratch, 0);
}

static cpu_packed_panel pack_centred(const cpu_weights *panel, void *to, void *scratch) {
    return pack_plain(panel, to, scratch, (uint8_t)unsigned_zero_point(panel, 0));
}

static uint64_t offsets_start(const cpu_weights *panel, uint64_t dots) {
    return sizeof(panel_header) + (dots * vectors_for(panel->columns) * VEC_BYTES);
}

static uint64_t size_with_dots(const cpu_weights *panel, uint64_t dots) {
    return offsets_start(panel, dots) + (dots * sizeof(uint32_t)) +
           ulna_round_up(panel->depth, VEC_BYTES);
}

// A panel that needs three times its plain dots is slower than words, and is given up.
static size_t most_dots(const cpu_weights *panel) {
    return 3 * ulna_divide_up(panel->depth, KR);
}

static size_t paired_size(const cpu_weights *panel) {
    return (size_t)size_with_dots(panel, most_dots(panel));
}

static cpu_packed_panel pack_paired(const cpu_weights *panel, void *to, void *scratch) {
    panel_header *header = to;
    schedule plan = {.lines = load_lines(panel, scratch, header),
                     .depth = panel->depth,
                     .limit = most_dots(panel)};
    plan.dots = after_lines(plan.lines, panel->depth);
    plan.order = (uint8_t *)(plan.dots + plan.limit);
    if (!schedule_dots(&plan)) {
        return (cpu_packed_panel){0};
    }
    load_lines(panel, scratch, header); // scheduling used them up
    header->listed = (uint32_t)plan.count;
    header->own = (uint32_t)plan.doubled;
    const size_t vectors = vectors_for(panel->columns);
    vi32 *weights = (vi32 *)(header + 1);
    uint32_t *offsets = (uint32_t *)(weights + (plan.count * vectors));
    for (size_t i = 0; i < plan.count; i++) {
        vi16 taken[KR];
        take_dot(&plan, plan.dots[i], taken);
        for (size_t v = 0; v < vectors; v++) {
            *weights++ = join_bytes(taken, v);
        }
        offsets[i] = dot_offset(plan.dots[i], KR);
    }
    memset(offsets + plan.count, 0, ulna_round_up(panel->depth, VEC_BYTES));
    memcpy(offsets + plan.count, plan.order, ulna_round_up(panel->depth, KR));
    const double cycles =
        ((double)plan.count * DOT_CYCLES) - ((double)plan.doubled * DOUBLING_SAVES);
    return (cpu_packed_panel){(size_t)size_with_dots(panel, plan.count), cycles * (double)vectors};
}

static bool check_paired(const cpu_weights *panel, ulna_bytes packed) {
    const panel_header *header = packed.data;
    return packed.size >= sizeof *header && header->own % 2 == 0 && header->own <= header->listed &&
           size_with_dots(panel, header->listed) <= packed.size &&
           offsets_fit(packed, offsets_start(panel, header->listed), header->listed, panel->depth);
}

#define MADDUBS_MICROKERNEL INT_MICROKERNEL, .input = ULNA_UINT8, .weights = ULNA_INT8, .kr = KR

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_paired",
     MADDUBS_MICROKERNEL,
     .cost = paired_cost,
     .packed_size = paired_size,
     .scratch_size = staging_size,
     .pack = pack_paired,
     .check = check_paired,
     .run = run_paired},
    {.name = "q8_checked",
     MADDUBS_MICROKERNEL,
     .cost = checked_cost,
     .packed_size = plain_size,
     .scratch_size = checked_scratch_size,
     .pack = pack_checked,
     .run = run_checked},
    {.name = "q8_centred",
     MADDUBS_MICROKERNEL,
     .cost = centred_cost,
     .packed_size = plain_size,
     .scratch_size = centred_scratch_size,
     .pack = pack_centred,
     .run = run_centred},
    {0},
};
