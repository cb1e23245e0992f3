// The microkernels of a target whose dot-product instructions cannot saturate. The includer gives
// either or both of these, and gets their records. Cycles are those of a dot for a vector of sums.
//
//   DOT_WORD_CYCLES, dot_words()   two products of int16
//   DOT_BYTE_CYCLES, dot_bytes()   four products of uint8 and int8
//
// A weight less its zero point may need nine bits. What int8 cannot hold of it goes into extra
// dots, which follow the others and are listed with their offsets.
#ifndef ULNA_CPU_GENERIC_DOT_GEMM_H
#define ULNA_CPU_GENERIC_DOT_GEMM_H

#include "backends/cpu/kernels/generic/int_packing.h"
#include "backends/cpu/kernels/generic/int_tiles.h"
#include "backends/cpu/kernels/generic/panel_copy.h"

#include <math.h>

enum { BYTES, WORDS };

// ---- Words

#ifdef DOT_WORD_CYCLES

#include "backends/cpu/kernels/generic/word_dots.h"

// With so few rows a GEMM waits for its weights, and words are twice as many bytes.
#define FEW_ROWS 3

TILES_FUNCTION(multiply_words, WORDS)

// `header` is NULL for int16 rows.
static void run_words(const cpu_gemm_call *call, const panel_header *header) {
    vi32 bias[2];
    find_bias(call, header, call->encoding.zero_point, bias);
    tile_loop loop = begin_tiles(call, 2 * call->a.depth, 2 * VEC_BYTES);
    loop.row_stride *= header ? 1 : sizeof(int16_t);
    loop.context = header;
    loop.bias = bias;
    loop.weights = header ? (const vi32 *)(header + 1) : call->panel;
    loop.dots = ulna_divide_up(call->a.depth, 2);
    loop.prefetch = (uintptr_t)(loop.weights + (loop.dots * vectors_for(call->out.columns)));
    multiply_words(call, &loop);
}

static void run_q8_words(const cpu_gemm_call *call) {
    run_words(call, call->panel);
}

static void run_q16(const cpu_gemm_call *call) {
    run_words(call, NULL);
}

static size_t q16_size(const cpu_weights *panel) {
    return ulna_divide_up(panel->depth, 2) * vectors_for(panel->columns) * VEC_BYTES;
}

static size_t q8_words_size(const cpu_weights *panel) {
    return sizeof(panel_header) + q16_size(panel);
}

static double q16_cost(const cpu_gemm_problem *problem) {
    const double vectors = (double)q16_size(&problem->weights) / VEC_BYTES;
    const bool waits = problem->rows && problem->rows <= FEW_ROWS;
    const bool can = cpu_are_bytes(&problem->weights) || problem->weights.type == ULNA_INT16;
    return can ? vectors * DOT_WORD_CYCLES * (waits ? 1.5 : 1) : INFINITY;
}

static void write_words(const cpu_weights *panel, const vi16 *lines, vi32 *to) {
    for (size_t k = 0; k < panel->depth; k += 2) {
        *to++ = (vi32)join_halves((vu32)lines[k], (vu32)lines[k + 1]);
        if (panel->columns > VEC_LANES) {
            *to++ = (vi32)join_halves((vu32)lines[k] >> 16, (vu32)lines[k + 1] >> 16);
        }
    }
}

static cpu_packed_panel pack_q8_words(const cpu_weights *panel, void *to, void *scratch) {
    panel_header *header = to;
    write_words(panel, load_lines(panel, scratch, header), (vi32 *)(header + 1));
    return (cpu_packed_panel){q8_words_size(panel)};
}

// Weights of int16 have no zero point, and come by column, each padded with zeros to an even depth.
// A pair of them moves as a float does.
static cpu_packed_panel pack_q16(const cpu_weights *panel, void *to, void *scratch) {
    if (panel->type == ULNA_INT16) {
        const cpu_weights pairs = {.data = panel->data,
                                   .depth = ulna_divide_up(panel->depth, 2),
                                   .columns = panel->columns,
                                   .first = panel->first / 2,
                                   .depth_stride = 1,
                                   .column_stride = panel->column_stride / 2};
        copy_panel(&pairs, to);
    } else {
        panel_header unused;
        write_words(panel, load_lines(panel, scratch, &unused), to);
    }
    return (cpu_packed_panel){q16_size(panel)};
}

#endif

// ---- Bytes

#ifdef DOT_BYTE_CYCLES

#define KR 4
#define MOST_DOTS 3 // for each of the depth: 255 is 127 + 127 + 1

VEC_INLINE void stage_bytes(const tile_loop *loop, size_t row, size_t rows, uint8_t *tile) {
    const uint8_t *first = loop->rows + (row * loop->row_stride);
    for (size_t chunk = 0; chunk < loop->chunks; chunk++, tile += DOT_CHUNK_SIZE) {
        vu8 values[DOT_ROWS];
        size_t offset = chunk * VEC_BYTES;
        VEC_EACH(r, rows) {
            values[r] = vu8_load(first + offset) ^ loop->flip;
            offset = vec_advance(offset, loop->row_stride);
        }
        dot_stage(tile, values, rows);
    }
}

// One row's dots would wait for each other, so they take turns with the sums of four rows. Returns
// the offset of the first dot that is left.
VEC_INLINE size_t add_lone_row_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                                    const uint8_t *tile) {
    vi32 chains[DOT_ROWS + 3][2] = {0};
    const vi32 *weights = loop->weights;
    size_t offset = 0;
    for (size_t turns = loop->dots / LONE_ROW_DOTS; turns; turns--) {
        prefetch_dots(loop, LONE_ROW_DOTS);
        VEC_EACH(i, LONE_ROW_DOTS) {
            dot_bytes(chains + (i % 4), shape, tile + offset + (i * DOT_PITCH), weights);
            weights += shape.vectors;
        }
        offset = dot_advance(offset, LONE_ROW_DOTS, KR);
    }
    VEC_EACH(i, 4 * shape.vectors) {
        sums[0][i / 4] = vi32_add(sums[0][i / 4], chains[i % 4][i / 4]);
    }
    return offset;
}

VEC_INLINE void add_byte_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                              const uint8_t *tile) {
    const size_t vectors = shape.vectors;
    const vi32 *weights = loop->weights;
    const vi32 *const end = weights + (loop->dots * vectors);
    size_t offset = 0;
    if (shape.rows == 1) {
        offset = add_lone_row_dots(sums, shape, loop, tile);
        weights += (loop->dots - (loop->dots % LONE_ROW_DOTS)) * vectors;
    }
    for (; weights < end; weights += vectors) {
        prefetch_dots(loop, 1);
        dot_bytes(sums, shape, tile + offset, weights);
        offset = dot_advance(offset, 1, KR);
    }
    for (size_t i = 0; i < loop->listed; i++, weights += vectors) {
        prefetch_dots(loop, 1);
        dot_bytes(sums, shape, tile + loop->offsets[i], weights);
    }
}

TILES_FUNCTION(multiply_bytes, BYTES)

static void run_q8_bytes(const cpu_gemm_call *call) {
    const panel_header *header = call->panel;
    vi32 bias[2];
    find_bias(call, header, call->encoding.zero_point, bias);
    tile_loop loop = begin_tiles(call, call->a.depth, 2 * VEC_BYTES);
    const size_t vectors = vectors_for(call->out.columns);
    loop.bias = bias;
    loop.weights = (const vi32 *)(header + 1);
    loop.dots = ulna_divide_up(call->a.depth, KR);
    loop.listed = header->listed;
    loop.offsets = (const uint32_t *)(loop.weights + ((loop.dots + loop.listed) * vectors));
    loop.prefetch = (uintptr_t)(loop.offsets + loop.listed);
    multiply_bytes(call, &loop);
}

// Where the offsets start in a panel with that many extra dots.
static uint64_t offsets_start(const cpu_weights *panel, uint64_t extra) {
    const size_t dot_size = vectors_for(panel->columns) * VEC_BYTES;
    return sizeof(panel_header) + ((ulna_divide_up(panel->depth, KR) + extra) * dot_size);
}

static size_t q8_bytes_size(const cpu_weights *panel) {
    const size_t extra = (MOST_DOTS - 1) * ulna_divide_up(panel->depth, KR);
    return (size_t)offsets_start(panel, extra) + (extra * sizeof(uint32_t));
}

static double q8_bytes_cost(const cpu_gemm_problem *problem) {
    const size_t dots = ulna_divide_up(problem->weights.depth, KR);
    return cpu_are_bytes(&problem->weights)
               ? (double)(dots * vectors_for(problem->weights.columns)) * DOT_BYTE_CYCLES
               : INFINITY;
}

// Moves as much of KR lines into a dot as int8 holds. Returns whether anything is left.
VEC_INLINE bool write_dot(vi16 *lines, size_t vectors, vi32 *to) {
    vi16 taken[KR];
    vi16 left = {0};
    VEC_EACH(k, KR) {
        taken[k] = clamp_to_int8(lines[k]);
        lines[k] -= taken[k];
        left |= lines[k];
    }
    for (size_t v = 0; v < vectors; v++) {
        to[v] = join_bytes(taken, v);
    }
    return vu8_exceeds((vu8)left, (vu8){0});
}

static cpu_packed_panel pack_q8_bytes(const cpu_weights *panel, void *to, void *scratch) {
    panel_header *header = to;
    vi16 *lines = load_lines(panel, scratch, header);
    uint32_t *offsets = after_lines(lines, panel->depth);
    const size_t vectors = vectors_for(panel->columns);
    const size_t dots = ulna_divide_up(panel->depth, KR);
    vi32 *weights = (vi32 *)(header + 1);
    vi32 *extra = weights + (dots * vectors);
    for (size_t dot = 0; dot < dots; dot++) {
        bool has_more = write_dot(lines + (dot * KR), vectors, weights + (dot * vectors));
        for (; has_more; extra += vectors) {
            offsets[header->listed++] = dot_offset(dot, KR);
            has_more = write_dot(lines + (dot * KR), vectors, extra);
        }
    }
    const size_t list_size = header->listed * sizeof *offsets;
    memcpy(extra, offsets, list_size);
    return (cpu_packed_panel){(size_t)offsets_start(panel, header->listed) + list_size,
                              (double)((dots + header->listed) * vectors) * DOT_BYTE_CYCLES};
}

static bool check_q8_bytes(const cpu_weights *panel, ulna_bytes packed) {
    const panel_header *header = packed.data;
    return packed.size >= sizeof *header &&
           offsets_fit(packed, offsets_start(panel, header->listed), header->listed, panel->depth);
}

#endif

// ---- What int_tiles.h calls, and the records

VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile) {
#ifdef DOT_BYTE_CYCLES
    if (shape.variant == BYTES) {
        stage_bytes(loop, row, shape.rows, tile);
    }
#endif
#ifdef DOT_WORD_CYCLES
    const bool widens = loop->context != NULL; // only a panel for 8-bit rows has a header
    if (shape.variant == WORDS && widens) {
        stage_words(loop, true, row, shape.rows, tile);
    } else if (shape.variant == WORDS) {
        stage_words(loop, false, row, shape.rows, tile);
    }
#endif
}

VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile) {
#ifdef DOT_BYTE_CYCLES
    if (shape.variant == BYTES) {
        add_byte_dots(sums, shape, loop, tile);
    }
#endif
#ifdef DOT_WORD_CYCLES
    if (shape.variant == WORDS) {
        add_word_dots(sums, shape, loop, tile);
    }
#endif
}

const cpu_microkernel CPU_MICROKERNELS[] = {
#ifdef DOT_WORD_CYCLES
    {.name = "q8_words",
     INT_MICROKERNEL,
     .input = ULNA_UINT8,
     .weights = ULNA_INT16,
     .kr = 2,
     .cost = q16_cost,
     .packed_size = q8_words_size,
     .scratch_size = staging_size,
     .pack = pack_q8_words,
     .run = run_q8_words},
    {.name = "q16",
     INT_MICROKERNEL,
     .input = ULNA_INT16,
     .weights = ULNA_INT16,
     .kr = 2,
     .staged_chunk = DOT_PLAIN_TILES ? VEC_BYTES : 0,
     .cost = q16_cost,
     .packed_size = q16_size,
     .scratch_size = staging_size,
     .pack = pack_q16,
     .run = run_q16},
#endif
#ifdef DOT_BYTE_CYCLES
    {.name = "q8_bytes",
     INT_MICROKERNEL,
     .input = ULNA_UINT8,
     .weights = ULNA_INT8,
     .kr = KR,
     .cost = q8_bytes_cost,
     .packed_size = q8_bytes_size,
     .scratch_size = staging_size,
     .pack = pack_q8_bytes,
     .check = check_q8_bytes,
     .run = run_q8_bytes},
#endif
    {0},
};

#endif
