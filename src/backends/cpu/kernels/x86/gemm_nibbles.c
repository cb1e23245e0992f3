// 8-bit GEMM for AVX2 with one row, as in a classifier or a recurrent step. Each weight is used
// once, so there is nothing to pay for checking the row or reordering it. Instead it is split into
// high and low nibbles, whose products with any weights can be summed in 16 bits over a chunk of
// eight dots.
//
// A panel is up to four plain ones, one after another, so that a call has enough to do. Their
// weights are stored less 128, and the row's sum makes up for the rest of their zero point.
//
// Targets: avx2
#include "backends/cpu/kernels/x86/maddubs.h"

#include <math.h>

#define PREFETCH_DISTANCE 2048 // bytes: about 200 cycles of a core's share of memory

// Before the rows, the scratch has their sums. A row is [chunk][high, low][byte].
static size_t sums_size(size_t rows) {
    return ulna_round_up(rows * sizeof(int32_t), ULNA_CACHE_LINE);
}

static size_t row_size(size_t depth) {
    return 2 * ulna_round_up(depth, VEC_BYTES);
}

static size_t scratch_size(size_t depth, size_t rows) {
    return sums_size(rows) + (rows * row_size(depth));
}

VEC_INLINE uint8_t *staged_row(const cpu_gemm_call *call, size_t row) {
    return (uint8_t *)call->scratch + sums_size(call->out.rows) + (row * row_size(call->a.depth));
}

// Returns the row's sum.
static int32_t stage_row(const cpu_gemm_call *call, size_t row, uint8_t *to) {
    const uint8_t *from = (const uint8_t *)call->a.data + (row * call->a.stride);
    __m256i sums = {0};
    for (size_t k = 0; k < call->a.depth; k += VEC_BYTES, to += 2 * VEC_BYTES) {
        const vu8 values = (vu8_load(from + k) ^ call->encoding.flip) &
                           vu8_first(ulna_min_size(call->a.depth - k, VEC_BYTES));
        vu8_store(to, values >> 4);
        vu8_store(to + VEC_BYTES, values & 15);
        sums += _mm256_sad_epu8((__m256i)values, _mm256_setzero_si256());
    }
    return (int32_t)(sums[0] + sums[1] + sums[2] + sums[3]);
}

VEC_INLINE void add_chunk(vi32 sums[2], size_t vectors, const uint8_t *chunk, const vi32 *weights,
                          size_t dots) {
    __m256i shorts[2][2];
    VEC_UNROLL
    for (size_t dot = 0; dot < CHUNK_DOTS; dot++, weights += vectors) {
        if (dot && dot == dots) {
            break;
        }
        vec_prefetch_near((uintptr_t)weights + PREFETCH_DISTANCE);
        VEC_EACH(half, 2) {
            VEC_EACH(v, vectors) {
                const __m256i pairs =
                    pair_products(dot_broadcast(chunk + (dot * DOT_PITCH), half), weights[v]);
                shorts[half][v] = dot ? add_words(shorts[half][v], pairs) : pairs;
            }
        }
    }
    VEC_EACH(v, vectors) {
        sums[v] = vi32_add_word_products(sums[v], (vi32)shorts[0][v], (vi32)vi16_splat(16));
        sums[v] = add_pairs(sums[v], shorts[1][v]);
    }
}

// One row times one plain panel, whose end it returns.
VEC_INLINE const panel_header *multiply_row(const cpu_gemm_call *call, const panel_header *header,
                                            tile_place place, size_t vectors) {
    const uint8_t *chunk = staged_row(call, place.row);
    const int32_t *bias = call->store.bias;
    const int32_t row_term = -(int8_t)header->own * ((const int32_t *)call->scratch)[place.row];
    vi32 sums[DOT_ROWS][2];
    VEC_EACH(v, vectors) {
        const vu32 given =
            bias ? (vu32)vi32_load(bias + place.column + (v * VEC_LANES)) : (vu32){0};
        sums[0][v] = (vi32)(given + (uint32_t)row_term -
                            ((vu32)header->column_sums[v] * call->encoding.zero_point));
    }
    const vi32 *weights = (const vi32 *)(header + 1);
    size_t dots = ulna_divide_up(call->a.depth, KR);
    for (; dots >= CHUNK_DOTS;
         dots -= CHUNK_DOTS, chunk += 2 * VEC_BYTES, weights += CHUNK_DOTS * vectors) {
        add_chunk(sums[0], vectors, chunk, weights, CHUNK_DOTS);
    }
    if (dots) {
        add_chunk(sums[0], vectors, chunk, weights, dots);
    }
    store_tile(sums, (dot_shape){1, vectors}, call, place);
    return (const panel_header *)(weights + (dots * vectors));
}

static void run(const cpu_gemm_call *call) {
    for (size_t row = 0; row < call->out.rows; row++) {
        if (!call->is_staged) {
            ((int32_t *)call->scratch)[row] = stage_row(call, row, staged_row(call, row));
        }
        const panel_header *header = call->panel;
        size_t column = 0;
        for (; column + NR <= call->out.columns; column += NR) {
            header = multiply_row(call, header, (tile_place){row, column, NR}, 2);
        }
        const tile_place rest = {row, column, call->out.columns - column};
        if (rest.columns > VEC_LANES) {
            multiply_row(call, header, rest, 2);
        } else if (rest.columns) {
            multiply_row(call, header, rest, 1);
        }
    }
}

// One row waits for its weights, of which the level-2 cache gives a vector a cycle.
static double cost(const cpu_gemm_problem *problem) {
    return problem->rows == 1 && shared_zero_point(&problem->weights) >= 0
               ? (double)vector_dots(&problem->weights)
               : INFINITY;
}

static size_t packed_size(const cpu_weights *panel) {
    return (ulna_divide_up(panel->columns, NR) * sizeof(panel_header)) +
           (vector_dots(panel) * VEC_BYTES);
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    for (size_t column = 0; column < panel->columns; column += NR) {
        cpu_weights part = *panel;
        part.columns = ulna_min_size(NR, panel->columns - column);
        part.first += column * panel->column_stride;
        to = (char *)to +
             pack_plain(&part, to, scratch, (uint8_t)(unsigned_zero_point(panel, 0) - 128)).size;
    }
    return (cpu_packed_panel){packed_size(panel)};
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_nibbles",
     .features = CPU_FEATURES,
     .input = ULNA_UINT8,
     .weights = ULNA_INT8,
     .sums = ULNA_INT32,
     .mr = 1,
     .nr = 4 * NR,
     .kr = KR,
     .lanes = VEC_LANES,
     .block_rows = 16,
     .cost = cost,
     .packed_size = packed_size,
     .scratch_size = scratch_size,
     .pack = pack,
     .run = run},
    {0},
};
