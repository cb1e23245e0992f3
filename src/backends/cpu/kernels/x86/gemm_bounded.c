// 8-bit GEMM for AVX2, where weights are small, as they are with one scale for a whole matrix or a
// range of 7 bits. The eight dots of a chunk are summed in 16 bits, and widened once: 17 or 18
// instructions where separate dots take 24.
//
// Such a sum has 16 products. It may wrap around on the way, but must end within int16. By the
// Cauchy-Schwarz inequality it does if the norm of its inputs times that of its weights is below
// 2^15. So a panel knows the largest such norm of its weights, and a staged tile that of its
// inputs; where their product is too large, the dots go separately. Inputs count from their zero
// point, which is taken out of each sum as it starts.
//
// A pair of weights that could saturate vpmaddubsw is split, and the rest goes into extra dots.
//
//     panel:  header   weights   int16 [chunk][vector] their sums   extra dots   uint32 [extra]
//     offsets
//
// Targets: avx2
#include "backends/cpu/kernels/generic/int_tiles.h"
#include "backends/cpu/kernels/x86/maddubs.h"

#include <math.h>

enum { WITH_ZERO_POINT = CENTRED + 1, WITHOUT_ZERO_POINT }; // more variants of a dot_shape

// The energy of some inputs is the sum of the squares of their halves, rounded up. It saturates.
typedef uint16_t energy;

// What the tiles of one call share.
typedef struct bounded_view {
    size_t depth;
    uint8_t zero_point;
    energy most_energy;     // that the panel allows
    const vi16 *chunk_sums; // of the weights in each lane
    __m256i negated_zero_point;
    vi32 bias[2]; // for sums that leave the zero point out by themselves
} bounded_view;

// ---- Staging

VEC_INLINE __m256i add_energies(__m256i a, __m256i b) {
    return _mm256_adds_epu16(a, b);
}

// Those of each dot's two pairs.
VEC_INLINE __m256i pair_energies(vu8 distances) {
    const vu8 halves = (vu8)_mm256_avg_epu8((__m256i)distances, _mm256_setzero_si256());
    return _mm256_abs_epi16(pair_products((vi32)halves, (vi32)-halves));
}

// Adds up the dots of each row's chunk, which leaves two energies for each.
VEC_INLINE __m128i chunk_energies(const __m256i rows[DOT_ROWS]) {
    __m256i halves[2];
    VEC_EACH(i, 2) {
        halves[i] = add_energies(_mm256_unpacklo_epi32(rows[2 * i], rows[(2 * i) + 1]),
                                 _mm256_unpackhi_epi32(rows[2 * i], rows[(2 * i) + 1]));
    }
    const __m256i all = add_energies(_mm256_unpacklo_epi64(halves[0], halves[1]),
                                     _mm256_unpackhi_epi64(halves[0], halves[1]));
    return _mm_adds_epu16(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
}

// Notes the tile's largest energy where `own` points.
VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile) {
    const bounded_view *view = loop->context;
    const uint8_t *first = loop->rows + (row * loop->row_stride);
    const vu8 centre = vu8_splat(view->zero_point);
    const vu8 last = vu8_first(view->depth - ((loop->chunks - 1) * VEC_BYTES));
    __m128i largest = _mm_setzero_si128();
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
            energies[r] = pair_energies(distances & present);
            offset = vec_advance(offset, loop->row_stride);
        }
        largest = _mm_max_epu16(largest, chunk_energies(energies));
    }
    *(energy *)loop->own = (energy)~_mm_cvtsi128_si32(_mm_minpos_epu16(~largest));
}

// ---- Running

VEC_INLINE void add_short_dot(__m256i shorts[DOT_ROWS][2], dot_shape shape, const uint8_t *chunk,
                              const vi32 *weights, size_t dot) {
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            shorts[r][v] =
                add_words(shorts[r][v], pair_products(dot_broadcast(chunk + (dot * DOT_PITCH), r),
                                                      weights[(dot * shape.vectors) + v]));
        }
    }
}

// The first `dots` of a chunk, which is a constant if they are all of it. The 32-bit sums stay in
// memory meanwhile.
VEC_INLINE void add_chunk(vi32 sums[DOT_ROWS][2], dot_shape shape, const tile_loop *loop,
                          size_t chunk, const uint8_t *tile, size_t dots) {
    const bounded_view *view = loop->context;
    const vi32 *weights = loop->weights + (chunk * CHUNK_DOTS * shape.vectors);
    const uint8_t *bytes = tile + (chunk * DOT_CHUNK_SIZE);
    __m256i shorts[DOT_ROWS][2];
    VEC_EACH(v, shape.vectors) {
        const __m256i start = _mm256_mullo_epi16(
            (__m256i)view->chunk_sums[(chunk * shape.vectors) + v], view->negated_zero_point);
        VEC_EACH(r, shape.rows) {
            const __m256i pairs = pair_products(dot_broadcast(bytes, r), weights[v]);
            shorts[r][v] = shape.variant == WITH_ZERO_POINT ? add_words(pairs, start) : pairs;
        }
    }
    if (__builtin_constant_p(dots)) {
        VEC_EACH(i, CHUNK_DOTS - 1) {
            add_short_dot(shorts, shape, bytes, weights, i + 1);
        }
    } else {
        VEC_ROLLED
        for (size_t dot = 1; dot < dots; dot++) {
            add_short_dot(shorts, shape, bytes, weights, dot);
        }
    }
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovdqa %1, %0"
                    : "+m"(sums[r][v]), "+x"(shorts[r][v])
                    : "x"(vi16_splat(1)));
        }
    }
}

VEC_INLINE void add_chunks(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                           const uint8_t *tile) {
    const bounded_view *view = loop->context;
    vi32 in_memory[DOT_ROWS][2];
    VEC_EACH(i, shape.rows * shape.vectors) {
        in_memory[i / shape.vectors][i % shape.vectors] = view->bias[i % shape.vectors];
    }
    const size_t whole = loop->dots / CHUNK_DOTS;
    for (size_t chunk = 0; chunk < whole; chunk++) {
        prefetch_dots(loop, CHUNK_DOTS / 2);
        prefetch_dots(loop, CHUNK_DOTS / 2);
        add_chunk(in_memory, shape, loop, chunk, tile, CHUNK_DOTS);
    }
    if (loop->dots % CHUNK_DOTS) {
        add_chunk(in_memory, shape, loop, whole, tile, loop->dots % CHUNK_DOTS);
    }
    VEC_EACH(i, shape.rows * shape.vectors) {
        sums[i / shape.vectors][i % shape.vectors] =
            in_memory[i / shape.vectors][i % shape.vectors];
    }
}

VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile) {
    const bounded_view *view = loop->context;
    const energy *tile_energy = loop->own;
    loop->own = (energy *)loop->own + 1;
    if (*tile_energy <= view->most_energy) {
        add_chunks(sums, shape, loop, tile);
    } else {
        for (size_t dot = 0, offset = 0; dot < loop->dots;
             dot++, offset = dot_advance(offset, 1, KR)) {
            prefetch_dots(loop, 1);
            add_dot(sums, shape, tile + offset, loop->weights + (dot * shape.vectors));
        }
    }
    const vi32 *extra = (const vi32 *)view->chunk_sums + (loop->chunks * shape.vectors);
    for (size_t i = 0; i < loop->listed; i++) {
        add_dot(sums, shape, tile + loop->offsets[i], extra + (i * shape.vectors));
    }
}

TILES_FUNCTION(multiply_with_zero_point, WITH_ZERO_POINT)
TILES_FUNCTION(multiply_without_zero_point, WITHOUT_ZERO_POINT)

// The header has the sums of the extra dots' columns behind it, as if that were a second one.
static void run(const cpu_gemm_call *call) {
    const panel_header *header = call->panel;
    const size_t vectors = vectors_for(call->out.columns);
    vi32 bias[2];
    bounded_view view = {.depth = call->a.depth,
                         .zero_point = call->encoding.zero_point,
                         .negated_zero_point =
                             _mm256_set1_epi16((int16_t)-call->encoding.zero_point),
                         .most_energy = (energy)header->own};
    find_bias(call, header, view.zero_point, bias);
    find_bias(call, header + 1, view.zero_point, view.bias);
    tile_loop loop = begin_tiles(call, call->a.depth, 2 * VEC_BYTES);
    loop.context = &view;
    loop.own = (uint8_t *)call->scratch + (staged_rows(call->out.rows) * loop.chunks * VEC_BYTES);
    loop.bias = bias;
    loop.weights = (const vi32 *)(header + 2);
    loop.dots = ulna_divide_up(call->a.depth, KR);
    loop.listed = header->listed;
    view.chunk_sums = (const vi16 *)(loop.weights + (loop.dots * vectors));
    loop.offsets = (const uint32_t *)(view.chunk_sums + ((loop.chunks + loop.listed) * vectors));
    loop.prefetch = (uintptr_t)(loop.offsets + loop.listed);
    (view.zero_point ? multiply_with_zero_point : multiply_without_zero_point)(call, &loop);
}

// ---- Choosing and packing

// A tile whose inputs are a bell that fills its 8 bits has a norm of about 170, and 2^15 / 170 is
// this. With larger weights, most tiles might go the slow way.
#define LARGEST_USEFUL_NORM 192

// For a vector of sums: two instructions for each dot, and two more for each chunk.
static double short_cycles(size_t depth) {
    return (double)(ulna_divide_up(depth, KR) + ulna_divide_up(depth, VEC_BYTES));
}

static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    const bool has_bytes = weights->type == ULNA_INT8 || weights->type == ULNA_UINT8;
    return has_bytes && problem->spread != CPU_ANYWHERE
               ? short_cycles(weights->depth) * (double)vectors_for(weights->columns)
               : INFINITY;
}

// With more, separate dots of words would be quicker.
static size_t most_extra_dots(const cpu_weights *panel) {
    return ulna_divide_up(panel->depth, KR);
}

static uint64_t offsets_start(const cpu_weights *panel, uint64_t extra) {
    const uint64_t lines =
        ulna_divide_up(panel->depth, KR) + ulna_divide_up(panel->depth, VEC_BYTES) + extra;
    return (2 * sizeof(panel_header)) + (lines * vectors_for(panel->columns) * VEC_BYTES);
}

static size_t packed_size(const cpu_weights *panel) {
    return (size_t)offsets_start(panel, most_extra_dots(panel)) +
           (most_extra_dots(panel) * sizeof(uint32_t));
}

// Writes the sums of each lane over the chunks of one vector's weights. Returns the largest sum of
// their squares.
static int32_t survey_chunks(const vi32 *weights, size_t dots, size_t vectors, vi16 *chunk_sums) {
    vf32 largest = {0};
    for (size_t first = 0; first < dots; first += CHUNK_DOTS, chunk_sums += vectors) {
        vi32 squares[2] = {{0}};
        *chunk_sums = (vi16){0};
        for (size_t dot = first; dot < ulna_min_size(first + CHUNK_DOTS, dots); dot++) {
            const vi32 four = weights[dot * vectors];
            const vu8 sizes = (vu8)_mm256_abs_epi8((__m256i)four);
            const vu32 pairs = (vu32)_mm256_abs_epi16(pair_products((vi32)sizes, (vi32)-sizes));
            squares[0] += (vi32)(pairs & 0xFFFF);
            squares[1] += (vi32)(pairs >> 16);
            *chunk_sums += (vi16)pair_products((vi32)vu8_splat(1), four);
        }
        largest = vf32_max(largest, vf32_max(vi32_to_float(squares[0]), vi32_to_float(squares[1])));
    }
    return (int32_t)vf32_largest(largest);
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
    panel_header *header = to;
    vi16 *lines = load_lines(panel, scratch, header);
    uint32_t *offsets = after_lines(lines, panel->depth);
    const size_t vectors = vectors_for(panel->columns);
    const size_t dots = ulna_divide_up(panel->depth, KR);
    vi32 *weights = (vi32 *)(header + 2);
    vi32 *extra = (vi32 *)((char *)to + offsets_start(panel, 0));
    header[1] = (panel_header){0};
    for (size_t dot = 0; dot < dots; dot++) {
        for (bool has_more = write_dot(lines + (dot * KR), vectors, weights + (dot * vectors));
             has_more;) {
            if (header->listed == most_extra_dots(panel)) {
                return (cpu_packed_panel){0};
            }
            offsets[header->listed++] = dot_offset(dot, KR);
            has_more = write_dot(lines + (dot * KR), vectors, extra);
            for (size_t v = 0; v < vectors; v++, extra++) {
                header[1].column_sums[v] =
                    add_pairs(header[1].column_sums[v], pair_products((vi32)vu8_splat(1), *extra));
            }
        }
    }
    memcpy(extra, offsets, header->listed * sizeof *offsets);
    int64_t squares = 1;
    for (size_t v = 0; v < vectors; v++) {
        squares = ulna_max_int(squares, survey_chunks(weights + v, dots, vectors,
                                                      (vi16 *)weights + (dots * vectors) + v));
    }
    // An energy is at least a quarter of a squared norm, unless it has saturated.
    header->own =
        (uint32_t)ulna_min_int((int64_t)INT16_MAX * INT16_MAX / 4 / squares, UINT16_MAX - 1);
    const bool is_useful = squares <= (int64_t)LARGEST_USEFUL_NORM * LARGEST_USEFUL_NORM;
    const double cycles = (is_useful ? short_cycles(panel->depth) : (double)dots * DOT_CYCLES) +
                          (header->listed * DOT_CYCLES);
    return (cpu_packed_panel){(size_t)offsets_start(panel, header->listed) +
                                  (header->listed * sizeof *offsets),
                              cycles * (double)vectors};
}

static bool check(const cpu_weights *panel, ulna_bytes packed) {
    const panel_header *header = packed.data;
    return packed.size >= sizeof *header &&
           offsets_fit(packed, offsets_start(panel, header->listed), header->listed, panel->depth);
}

// The tiles' energies follow the tiles.
static size_t scratch_size(size_t depth, size_t rows) {
    return staging_size(depth, rows) + (staged_rows(rows) * sizeof(energy));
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
