// 8-bit GEMM for AVX2, where weights are small, as they are with one scale for a whole matrix or a
// range of 7 bits. A run of eight dots is summed in 16 bits, and widened once: 17 or 18
// instructions where separate dots take 24.
//
// Such a sum may wrap around on the way, but must end within int16. By the Cauchy-Schwarz
// inequality it does if the norm of its inputs times that of its weights is below 2^15. So a panel
// knows the largest such norm of its weights, and a staged tile that of its inputs. Where their
// product is too large, runs of four dots are tried likewise, and failing that the dots go
// separately. Inputs count from their zero point, which is taken out of each sum as it starts.
//
// A pair of weights that could saturate vpmaddubsw is split, and the rest goes into extra dots.
//
//     panel:  bounded_header   weights   int16 [short run][vector] their sums   extra dots
//             uint32 [extra dot] offsets
//
// Targets: avx2
#include "backends/cpu/kernels/generic/int_tiles.h"
#include "backends/cpu/kernels/x86/maddubs.h"

#include <math.h>

enum { WITH_ZERO_POINT = CENTRED + 1, WITHOUT_ZERO_POINT }; // more variants of a dot_shape
enum { LONG_RUN = CHUNK_DOTS, SHORT_RUN = CHUNK_DOTS / 2 }; // in dots

// The energy of some inputs is the sum of the squares of their halves, rounded up. It saturates.
typedef struct run_energies {
    uint16_t of_long, of_short;
} run_energies;

typedef struct bounded_header {
    panel_header all, extra; // the second has only the column sums of the extra dots
    run_energies most;       // that its weights allow
} bounded_header;

// What the tiles of one call share.
typedef struct bounded_view {
    __m256i negated_zero_point;
    vi32 bias[2];         // for runs, which leave the zero point out by themselves
    const vi16 *run_sums; // of the weights in each lane
    const vi32 *extra_dots;
    size_t depth;
    run_energies most;
    uint8_t zero_point;
} bounded_view;

// ---- Staging

VEC_INLINE __m256i add_energies(__m256i a, __m256i b) {
    return _mm256_adds_epu16(a, b);
}

// Of bytes up to 128, which only as negative ones fit the signed operand.
VEC_INLINE __m256i pair_squares(vu8 sizes) {
    return _mm256_abs_epi16(pair_products((vi32)sizes, (vi32)-sizes));
}

// Adds up the dots of a chunk's two short runs. Each half of the result has two energies for each
// row.
VEC_INLINE __m256i short_run_energies(const __m256i rows[DOT_ROWS]) {
    __m256i twos[2];
    VEC_EACH(i, 2) {
        twos[i] = add_energies(_mm256_unpacklo_epi32(rows[2 * i], rows[(2 * i) + 1]),
                               _mm256_unpackhi_epi32(rows[2 * i], rows[(2 * i) + 1]));
    }
    return add_energies(_mm256_unpacklo_epi64(twos[0], twos[1]),
                        _mm256_unpackhi_epi64(twos[0], twos[1]));
}

VEC_INLINE uint16_t largest_energy(__m128i energies) {
    return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~energies));
}

// Notes the tile's largest energies where `own` points.
VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile) {
    const bounded_view *view = loop->context;
    const uint8_t *first = loop->rows + (row * loop->row_stride);
    const vu8 centre = vu8_splat(view->zero_point);
    const vu8 last = vu8_first(view->depth - ((loop->chunks - 1) * VEC_BYTES));
    __m128i of_long = {0};
    __m128i of_short = {0};
    for (size_t chunk = 0; chunk < loop->chunks; chunk++, tile += DOT_CHUNK_SIZE) {
        const vu8 present = chunk + 1 < loop->chunks ? vu8_splat(UINT8_MAX) : last;
        __m256i energies[DOT_ROWS] = {{0}};
        size_t offset = chunk * VEC_BYTES;
        VEC_EACH(r, shape.rows) {
            const vu8 values = vu8_load(first + offset) ^ loop->flip;
            const vu8 distances = shape.variant == WITHOUT_ZERO_POINT
                                      ? values
                                      : vu8_above(values, centre) | vu8_above(centre, values);
            vu8_store(tile + (r * VEC_BYTES), values);
            energies[r] =
                pair_squares((vu8)_mm256_avg_epu8((__m256i)(distances & present), (__m256i){0}));
            offset = vec_advance(offset, loop->row_stride);
        }
        const __m256i both = short_run_energies(energies);
        const __m128i first_run = _mm256_castsi256_si128(both);
        const __m128i second_run = _mm256_extracti128_si256(both, 1);
        of_long = _mm_max_epu16(of_long, _mm_adds_epu16(first_run, second_run));
        of_short = _mm_max_epu16(of_short, _mm_max_epu16(first_run, second_run));
    }
    *(run_energies *)loop->own = (run_energies){largest_energy(of_long), largest_energy(of_short)};
}

// ---- Running

// Where a run starts.
typedef struct run_cursor {
    const uint8_t *tile;
    size_t offset;
    const vi32 *weights;
    const vi16 *run_sums;
} run_cursor;

VEC_INLINE __m256i dot_pairs(dot_shape shape, const run_cursor *at, size_t dot, size_t r,
                             size_t v) {
    return pair_products(dot_broadcast(at->tile + at->offset + (dot * DOT_PITCH), r),
                         at->weights[(dot * shape.vectors) + v]);
}

VEC_INLINE void add_to_run(__m256i words[DOT_ROWS][2], dot_shape shape, const run_cursor *at,
                           size_t dot) {
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            words[r][v] = add_words(words[r][v], dot_pairs(shape, at, dot, r, v));
        }
    }
}

// The first `dots` of a run of `length`. The sums are in memory, which leaves it the registers.
VEC_INLINE void add_run(vi32 sums[DOT_ROWS][2], dot_shape shape, const bounded_view *view,
                        const run_cursor *at, size_t length, size_t dots) {
    __m256i words[DOT_ROWS][2];
    VEC_EACH(v, shape.vectors) {
        const vi16 weights = length == LONG_RUN ? at->run_sums[v] + at->run_sums[shape.vectors + v]
                                                : at->run_sums[v];
        const __m256i start = _mm256_mullo_epi16((__m256i)weights, view->negated_zero_point);
        VEC_EACH(r, shape.rows) {
            const __m256i pairs = dot_pairs(shape, at, 0, r, v);
            words[r][v] = shape.variant == WITH_ZERO_POINT ? add_words(pairs, start) : pairs;
        }
    }
    if (__builtin_constant_p(dots)) {
        VEC_EACH(i, dots - 1) {
            add_to_run(words, shape, at, i + 1);
        }
    } else {
        VEC_ROLLED
        for (size_t dot = 1; dot < dots; dot++) {
            add_to_run(words, shape, at, dot);
        }
    }
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovdqa %1, %0"
                    : "+m"(sums[r][v]), "+x"(words[r][v])
                    : "x"(vi16_splat(1)));
        }
    }
}

VEC_INLINE void add_runs(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                         const uint8_t *tile, size_t length) {
    const bounded_view *view = loop->context;
    vi32 in_memory[DOT_ROWS][2];
    VEC_EACH(i, shape.rows * shape.vectors) {
        in_memory[i / shape.vectors][i % shape.vectors] = view->bias[i % shape.vectors];
    }
    run_cursor at = {tile, 0, loop->weights, view->run_sums};
    for (size_t left = loop->dots / length; left; left--) {
        VEC_EACH(i, length / SHORT_RUN) {
            prefetch_dots(loop, SHORT_RUN);
        }
        add_run(in_memory, shape, view, &at, length, length);
        at.offset = dot_advance(at.offset, length, KR);
        at.weights += length * shape.vectors;
        at.run_sums += length / SHORT_RUN * shape.vectors;
    }
    if (loop->dots % length) {
        add_run(in_memory, shape, view, &at, length, loop->dots % length);
    }
    VEC_EACH(i, shape.rows * shape.vectors) {
        sums[i / shape.vectors][i % shape.vectors] =
            in_memory[i / shape.vectors][i % shape.vectors];
    }
}

VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile) {
    const bounded_view *view = loop->context;
    run_energies *energies = loop->own;
    loop->own = energies + 1;
    if (energies->of_long <= view->most.of_long) {
        add_runs(sums, shape, loop, tile, LONG_RUN);
    } else if (shape.rows == DOT_ROWS && energies->of_short <= view->most.of_short) {
        add_runs(sums, shape, loop, tile, SHORT_RUN);
    } else {
        for (size_t dot = 0, offset = 0; dot < loop->dots;
             dot++, offset = dot_advance(offset, 1, KR)) {
            prefetch_dots(loop, 1);
            add_dot(sums, shape, tile + offset, loop->weights + (dot * shape.vectors));
        }
    }
    for (size_t i = 0; i < loop->listed; i++) {
        add_dot(sums, shape, tile + loop->offsets[i], view->extra_dots + (i * shape.vectors));
    }
}

TILES_FUNCTION(multiply_with_zero_point, WITH_ZERO_POINT)
TILES_FUNCTION(multiply_without_zero_point, WITHOUT_ZERO_POINT)

static void run(const cpu_gemm_call *call) {
    const bounded_header *header = call->panel;
    const size_t vectors = vectors_for(call->out.columns);
    vi32 bias[2];
    bounded_view view = {.negated_zero_point =
                             _mm256_set1_epi16((int16_t)-call->encoding.zero_point),
                         .depth = call->a.depth,
                         .most = header->most,
                         .zero_point = call->encoding.zero_point};
    find_bias(call, &header->all, view.zero_point, bias);
    find_bias(call, &header->extra, view.zero_point, view.bias);
    tile_loop loop = begin_tiles(call, call->a.depth, 2 * VEC_BYTES);
    loop.context = &view;
    loop.own = (uint8_t *)call->scratch + (staged_rows(call->out.rows) * loop.chunks * VEC_BYTES);
    loop.bias = bias;
    loop.weights = (const vi32 *)(header + 1);
    loop.dots = ulna_divide_up(call->a.depth, KR);
    loop.listed = header->all.listed;
    view.run_sums = (const vi16 *)(loop.weights + (loop.dots * vectors));
    view.extra_dots = (const vi32 *)view.run_sums + (2 * loop.chunks * vectors);
    loop.offsets = (const uint32_t *)(view.extra_dots + (loop.listed * vectors));
    loop.prefetch = (uintptr_t)(loop.offsets + loop.listed);
    (view.zero_point ? multiply_with_zero_point : multiply_without_zero_point)(call, &loop);
}

// ---- Choosing and packing

// Inputs that are a bell which fills its 8 bits reach these energies somewhere in a tile.
static const run_energies usual_energies = {170 * 170 / 4, 135 * 135 / 4};

// For a vector of sums: two instructions for each dot, and two more for each run.
static double run_cycles(size_t depth, size_t length) {
    return (double)(ulna_divide_up(depth, KR) + ulna_divide_up(depth, KR * length));
}

static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    return cpu_are_bytes(weights) && problem->spread != CPU_ANYWHERE
               ? run_cycles(weights->depth, LONG_RUN) * (double)vectors_for(weights->columns)
               : INFINITY;
}

// With more, separate dots of words would be quicker.
static size_t most_extra_dots(const cpu_weights *panel) {
    return ulna_divide_up(panel->depth, KR);
}

static uint64_t offsets_start(const cpu_weights *panel, uint64_t extra) {
    const uint64_t lines =
        ulna_divide_up(panel->depth, KR) + (2 * ulna_divide_up(panel->depth, VEC_BYTES)) + extra;
    return sizeof(bounded_header) + (lines * vectors_for(panel->columns) * VEC_BYTES);
}

static size_t packed_size(const cpu_weights *panel) {
    return (size_t)offsets_start(panel, most_extra_dots(panel)) +
           (most_extra_dots(panel) * sizeof(uint32_t));
}

VEC_INLINE vi16 weight_pair_sums(vi32 weights) {
    return (vi16)pair_products((vi32)vu8_splat(1), weights);
}

// Writes the sums of each short run, for a whole number of chunks.
static void sum_runs(const vi32 *weights, size_t dots, size_t vectors, vi16 *run_sums) {
    memset(run_sums, 0, ulna_round_up(dots, LONG_RUN) / SHORT_RUN * vectors * sizeof *run_sums);
    for (size_t dot = 0; dot < dots; dot++) {
        for (size_t v = 0; v < vectors; v++) {
            run_sums[(dot / SHORT_RUN * vectors) + v] += weight_pair_sums(*weights++);
        }
    }
}

// The most energy that inputs may have in runs of that length. It is at least a quarter of their
// squared norm, unless it has saturated.
static uint16_t most_energy(const vi32 *weights, size_t dots, size_t vectors, size_t length) {
    vf32 largest = vf32_splat(1);
    for (size_t v = 0; v < vectors; v++) {
        for (size_t first = 0; first < dots; first += length) {
            vi32 squares[2] = {{0}};
            for (size_t dot = first; dot < ulna_min_size(first + length, dots); dot++) {
                const vu32 pairs =
                    (vu32)pair_squares((vu8)_mm256_abs_epi8((__m256i)weights[(dot * vectors) + v]));
                squares[0] += (vi32)(pairs & 0xFFFF);
                squares[1] += (vi32)(pairs >> 16);
            }
            largest =
                vf32_max(largest, vf32_max(vi32_to_float(squares[0]), vi32_to_float(squares[1])));
        }
    }
    return (uint16_t)ulna_min_int(INT16_MAX * INT16_MAX / 4 / (int32_t)vf32_largest(largest),
                                  UINT16_MAX - 1);
}

static double likely_cycles(const bounded_header *header, size_t depth) {
    const double extra = header->all.listed * DOT_CYCLES;
    if (header->most.of_long >= usual_energies.of_long) {
        return run_cycles(depth, LONG_RUN) + extra;
    }
    return extra + (header->most.of_short >= usual_energies.of_short
                        ? run_cycles(depth, SHORT_RUN)
                        : (double)ulna_divide_up(depth, KR) * DOT_CYCLES);
}

// Moves what it can of a dot's lines into `to`, and returns whether anything is left.
VEC_INLINE bool write_dot(vi16 *lines, size_t vectors, vi32 *to) {
    vi16 taken[KR];
    const bool has_more = take_safe_pairs(lines, (const uint8_t[]){0, 1, 2, 3}, taken);
    for (size_t v = 0; v < vectors; v++) {
        to[v] = join_bytes(taken, v);
    }
    return has_more;
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    bounded_header *header = memset(to, 0, sizeof *header);
    vi16 *lines = load_lines(panel, scratch, &header->all);
    uint32_t *offsets = after_lines(lines, panel->depth);
    const size_t vectors = vectors_for(panel->columns);
    const size_t dots = ulna_divide_up(panel->depth, KR);
    vi32 *weights = (vi32 *)(header + 1);
    vi32 *extra = (vi32 *)((char *)to + offsets_start(panel, 0));
    uint32_t listed = 0;
    for (size_t dot = 0; dot < dots; dot++) {
        bool has_more = write_dot(lines + (dot * KR), vectors, weights + (dot * vectors));
        while (has_more) {
            if (listed == most_extra_dots(panel)) {
                return (cpu_packed_panel){0};
            }
            offsets[listed++] = dot_offset(dot, KR);
            has_more = write_dot(lines + (dot * KR), vectors, extra);
            for (size_t v = 0; v < vectors; v++) {
                vi32 *sums = &header->extra.column_sums[v];
                *sums = add_pairs(*sums, (__m256i)weight_pair_sums(*extra++));
            }
        }
    }
    memcpy(extra, offsets, listed * sizeof *offsets);
    sum_runs(weights, dots, vectors, (vi16 *)weights + (dots * vectors));
    header->all.listed = listed;
    header->most = (run_energies){most_energy(weights, dots, vectors, LONG_RUN),
                                  most_energy(weights, dots, vectors, SHORT_RUN)};
    return (cpu_packed_panel){(size_t)offsets_start(panel, listed) + (listed * sizeof *offsets),
                              likely_cycles(header, panel->depth) * (double)vectors};
}

static bool check(const cpu_weights *panel, ulna_bytes packed) {
    const panel_header *header = packed.data;
    return packed.size >= sizeof(bounded_header) &&
           offsets_fit(packed, offsets_start(panel, header->listed), header->listed, panel->depth);
}

// The tiles' energies follow the tiles.
static size_t scratch_size(size_t depth, size_t rows) {
    return staging_size(depth, rows) + (staged_rows(rows) * sizeof(run_energies));
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_bounded",
     INT_MICROKERNEL,
     .input = ULNA_UINT8,
     .weights = ULNA_INT8,
     .kr = KR,
     .cost = cost,
     .packed_size = packed_size,
     .scratch_size = scratch_size,
     .pack = pack,
     .check = check,
     .run = run},
    {0},
};
