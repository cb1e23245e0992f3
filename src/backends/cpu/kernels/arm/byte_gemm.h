// The 8-bit GEMM that NEON's instructions share. A tile is four rows by four vectors, or by two in
// a panel of up to eight columns: 16 sums, beside the rows and up to eight vectors of weights. Rows
// are staged once, as signed bytes, for all the panels. Those left over go one at a time.
//
// A panel is its header, then [dot][vector] of weights. What a byte cannot hold of a weight less
// its zero point goes into extra dots, which follow the others and are listed with their offsets.
//
// The includer gives the functions that byte_tiles.h declares, and:
//
//   KR, DOT_CYCLES   the depth of a dot, and the cycles that one takes for a vector of sums
//   LEAST_WEIGHT     that a dot may hold
//   STAGED_SIZE      bytes of a tile for each element
//   DOT_STRIDE       bytes from one dot of a chunk to the next
//   ROW_STRIDE       bytes from one row of a dot to the next
#ifndef ULNA_CPU_ARM_BYTE_GEMM_H
#define ULNA_CPU_ARM_BYTE_GEMM_H

#include "backends/cpu/kernels/arm/byte_panels.h"
#include "backends/cpu/kernels/arm/byte_staging.h"

#include <math.h>

// What the tiles of one panel share. Vectors wait here, since the registers are full.
typedef struct panel_job {
    tile_sums start;
    vf32 scales[MOST_VECTORS];
    vi16 zero_point; // these four are of signed bytes
    int8x16_t low, high, flip;
    bool is_plain; // the output is int8, and has its whole range
    const vi32 *weights;
    size_t dots, listed;
    size_t tile_size, prefetch_stride;
    size_t column, columns; // in the call's output
} panel_job;

// ---- Multiplying

typedef struct tile_walk {
    const vi32 *weights, *chunks_end, *dots_end, *end;
    uintptr_t prefetch; // the next panel, which is fetched bit by bit; it need not exist
    size_t prefetch_stride;
} tile_walk;

// Weights are loaded a part ahead: two vectors, or four if there is only one row to cover the wait.
// Returns those of the next dot.
VEC_INLINE const vi32 *add_dots(tile_sums sums, tile_shape shape, const uint8_t *rows,
                                const vi32 *weights, size_t dots) {
    const size_t width = shape.rows == 1 ? shape.vectors : 2;
    const size_t parts = dot_vectors(shape.vectors) / width;
    int8x16_t values[MR];
    int8x16_t loaded[2][MOST_VECTORS];
    load_pairs(loaded[0], &weights, width);
    VEC_EACH(i, dots * parts) {
        if (i % parts == 0) {
            load_rows(values, shape, rows, i / parts);
        }
        if (i + 1 < dots * parts) {
            load_pairs(loaded[(i + 1) % 2], &weights, width);
        }
        add_part(sums, shape, values, loaded[i % 2],
                 (dot_part){i / parts, i % parts * width, width});
    }
    return weights;
}

VEC_INLINE void multiply_tile(tile_sums sums, tile_shape shape, const panel_job *job,
                              tile_walk *walk, const uint8_t *tile) {
    VEC_EACH(i, MR * shape.vectors) {
        sums[i / shape.vectors][i % shape.vectors] =
            job->start[i / shape.vectors][i % shape.vectors];
    }
    const vi32 *weights = walk->weights;
    const uint8_t *rows = tile;
    VEC_ROLLED
    for (; weights != walk->chunks_end; rows += CHUNK_SIZE) {
        vec_prefetch(walk->prefetch);
        walk->prefetch += walk->prefetch_stride;
        weights = add_dots(sums, shape, rows, weights, CHUNK_DOTS);
    }
    if (weights != walk->end) {
        VEC_ROLLED
        for (; weights != walk->dots_end; rows += DOT_STRIDE) {
            weights = add_dots(sums, shape, rows, weights, 1);
        }
        VEC_ROLLED
        for (const uint32_t *offset = (const uint32_t *)walk->end; weights != walk->end; offset++) {
            weights = add_dots(sums, shape, tile + *offset, weights, 1);
        }
    }
    arrange_sums(sums, shape);
}

// ---- Storing

#define KEEP_ORDER(value) __asm__ volatile("" : "+w"(value))

// Each row's bytes start a vector. Each operation goes through all the sums before the next does,
// so that an in-order core never waits.
VEC_INLINE void round_tile(tile_sums sums, tile_shape shape, const panel_job *job, vu8 rows[MR]) {
    const size_t count = shape.rows * shape.vectors;
    const vf32 scales[] = {job->scales[0], job->scales[1], job->scales[2], job->scales[3]};
    vf32 scaled[MR * MOST_VECTORS];
    vi32 whole[MR * MOST_VECTORS];
    int16x8_t words[MR * MOST_VECTORS / 2];
    int8x16_t bytes[MR];
    VEC_EACH(i, count) {
        scaled[i] = vi32_to_float(sums[i / shape.vectors][i % shape.vectors]);
        KEEP_ORDER(scaled[i]);
    }
    VEC_EACH(i, count) {
        scaled[i] *= scales[i % shape.vectors];
        KEEP_ORDER(scaled[i]);
    }
    VEC_EACH(i, count) {
        whole[i] = vf32_to_nearest(scaled[i]);
        KEEP_ORDER(whole[i]);
    }
    VEC_EACH(i, count / 2) {
        words[i] = vqmovn_high_s32(vqmovn_s32(whole[2 * i]), whole[(2 * i) + 1]);
    }
    VEC_EACH(i, count / 2) {
        words[i] = vqaddq_s16(words[i], job->zero_point);
    }
    VEC_EACH(r, shape.rows) {
        const int8x8_t first = vqmovn_s16(words[r * shape.vectors / 2]);
        bytes[r] = shape.vectors == 2 ? vcombine_s8(first, vdup_n_s8(0))
                                      : vqmovn_high_s16(first, words[(2 * r) + 1]);
    }
    if (!job->is_plain) {
        VEC_EACH(r, shape.rows) {
            bytes[r] = vminq_s8(vmaxq_s8(bytes[r], job->low), job->high) ^ job->flip;
        }
    }
    VEC_EACH(r, shape.rows) {
        rows[r] = (vu8)bytes[r];
    }
}

static void store_float_row(const cpu_gemm_call *call, const panel_job *job, size_t row,
                            const vi32 *sums) {
    const cpu_store *store = &call->store;
    const cpu_row_encoding *encoding = store->row_encodings ? &store->row_encodings[row] : NULL;
    for (size_t done = 0; done < job->columns; done += VEC_LANES, sums++) {
        const size_t column = job->column + done;
        vf32 scales = job->scales[done / VEC_LANES] * store->input_scale;
        vu32 exact = (vu32)*sums;
        if (encoding) {
            exact -= (vu32)vi32_load(store->column_sums + column) * (uint32_t)encoding->zero_point;
            scales *= encoding->scale;
        }
        store_float_sums(
            store, call->out.data, (row * call->out.stride) + column, job->columns - done,
            (vi32_to_float((vi32)exact) * scales) + vf32_load(store->offsets + column));
    }
}

// Any type of output, and any number of columns.
__attribute__((noinline)) static void store_rows(const cpu_gemm_call *call, const panel_job *job,
                                                 tile_sums sums, size_t first, size_t count) {
    for (size_t r = 0; r < count; r++) {
        const size_t at = ((first + r) * call->out.stride) + job->column;
        if (call->store.type == ULNA_FLOAT32) {
            store_float_row(call, job, first + r, sums[r]);
        } else if (call->store.type == ULNA_INT32) {
            for (size_t v = 0; v < vectors_for(job->columns); v++) {
                vi32_store((int32_t *)call->out.data + at + (v * VEC_LANES), sums[r][v]);
            }
        } else {
            vu8 bytes[MR];
            round_tile(sums + r, (tile_shape){1, MOST_VECTORS}, job, bytes);
            vu8_store_part((uint8_t *)call->out.data + at, bytes[0], job->columns);
        }
    }
}

// ---- A panel

VEC_INLINE void run_tile(const cpu_gemm_call *call, const panel_job *job, tile_walk *walk,
                         tile_shape shape, const uint8_t *tile, size_t row, uint8_t *to,
                         bool has_whole_bytes) {
    tile_sums sums;
    multiply_tile(sums, shape, job, walk, tile);
    if (has_whole_bytes) {
        const size_t stride = call->out.stride;
        size_t offset = 0;
        vu8 bytes[MR];
        round_tile(sums, shape, job, bytes);
        VEC_EACH(r, shape.rows) {
            memcpy(to + offset, &bytes[r], shape.vectors * VEC_LANES);
            offset = vec_advance(offset, stride);
        }
        return;
    }
    tile_sums kept;
    VEC_EACH(i, shape.rows * MOST_VECTORS) {
        const size_t v = i % MOST_VECTORS;
        kept[i / MOST_VECTORS][v] = v < shape.vectors ? sums[i / MOST_VECTORS][v] : (vi32){0};
    }
    store_rows(call, job, kept, row, shape.rows);
}

VEC_INLINE void run_tiles(const cpu_gemm_call *call, const panel_job *job, size_t vectors,
                          bool has_whole_bytes) {
    const size_t per_dot = dot_vectors(vectors);
    const vi32 *end = job->weights + ((job->dots + job->listed) * per_dot);
    tile_walk walk = {.weights = job->weights,
                      .chunks_end = job->weights + (job->dots / CHUNK_DOTS * CHUNK_DOTS * per_dot),
                      .dots_end = job->weights + (job->dots * per_dot),
                      .end = end,
                      .prefetch = (uintptr_t)end,
                      .prefetch_stride = job->prefetch_stride};
    const size_t rows = call->out.rows;
    const size_t stride = call->out.stride;
    const size_t tile_size = job->tile_size;
    const uint8_t *tile = call->scratch;
    uint8_t *to = (uint8_t *)call->out.data + job->column;
    size_t row = 0;
    for (; row + MR <= rows; row += MR, tile += tile_size) {
        run_tile(call, job, &walk, (tile_shape){MR, vectors}, tile, row, to + (row * stride),
                 has_whole_bytes);
    }
    VEC_ROLLED
    for (; row < rows; row++, tile += ROW_STRIDE) {
        run_tile(call, job, &walk, (tile_shape){1, vectors}, tile, row, to + (row * stride),
                 has_whole_bytes);
    }
}

// Functions of their own have all the registers.
#define TILES(name, vectors, has_whole_bytes)                                                      \
    __attribute__((noinline)) static void name(const cpu_gemm_call *call, const panel_job *job) {  \
        run_tiles(call, job, vectors, has_whole_bytes);                                            \
    }

TILES(sixteen_bytes, 4, true)
TILES(eight_bytes, 2, true)
TILES(sixteen_sums, 4, false)
TILES(eight_sums, 2, false)

// The rows' zero point, times each column's sum, is taken out of the bias.
VEC_INLINE void begin_panel(const cpu_gemm_call *call, const byte_panel *panel, panel_job *job) {
    const cpu_store *store = &call->store;
    const uint32_t zero_point = (uint32_t)call->encoding.zero_point - SIGN;
    tile_sums start;
    VEC_EACH(v, MOST_VECTORS) {
        const size_t column = job->column + (v * VEC_LANES);
        const vi32 bias =
            store->bias ? vi32_load((const int32_t *)store->bias + column) : (vi32){0};
        VEC_EACH(r, MR) {
            start[r][v] = (vi32)((vu32)bias - ((vu32)panel->column_sums[v] * zero_point));
        }
        job->scales[v] = store->type == ULNA_INT32 ? (vf32){0} : vf32_load(store->scales + column);
    }
    arrange_sums(start, (tile_shape){MR, MOST_VECTORS});
    VEC_EACH(i, MR * MOST_VECTORS) {
        job->start[i / MOST_VECTORS][i % MOST_VECTORS] = start[i / MOST_VECTORS][i % MOST_VECTORS];
    }
    job->weights = (const vi32 *)(panel + 1);
    job->listed = panel->listed;
}

static void run(const cpu_gemm_call *call) {
    const size_t depth = call->a.segment_count * call->a.depth;
    const cpu_rounding rounding = call->store.rounding;
    const bool has_bytes = call->store.type != ULNA_FLOAT32 && call->store.type != ULNA_INT32;
    const size_t chunk_weights = PANEL_COLUMNS * VEC_BYTES;
    if (!call->is_staged) {
        stage_rows(call);
    }
    panel_job job;
    job.zero_point = vi16_splat((int16_t)(rounding.zero_point - SIGN));
    job.low = (int8x16_t)vu8_splat(rounding.low ^ SIGN);
    job.high = (int8x16_t)vu8_splat(rounding.high ^ SIGN);
    job.flip = (int8x16_t)vu8_splat(rounding.flip ^ SIGN);
    job.is_plain = rounding.flip == SIGN && rounding.low == 0 && rounding.high == UINT8_MAX;
    job.dots = ulna_divide_up(depth, KR);
    job.tile_size = tile_size(depth);
    job.prefetch_stride = ulna_divide_up(chunk_weights, (call->out.rows / MR) + 1);
    const uint8_t *panel = call->panel;
    for (job.column = 0; job.column < call->out.columns; job.column += PANEL_COLUMNS) {
        job.columns = ulna_min_size(PANEL_COLUMNS, call->out.columns - job.column);
        begin_panel(call, (const byte_panel *)panel, &job);
        if (has_bytes && job.columns % HALF_COLUMNS == 0) {
            (job.columns > HALF_COLUMNS ? sixteen_bytes : eight_bytes)(call, &job);
        } else {
            (job.columns > HALF_COLUMNS ? sixteen_sums : eight_sums)(call, &job);
        }
        panel += (size_t)padded_size(depth, job.columns, job.listed);
    }
}

static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    return cpu_are_bytes(weights)
               ? dots_cycles(ulna_divide_up(weights->depth, KR), weights->columns)
               : INFINITY;
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_bytes",
     .features = CPU_FEATURES,
     .input = ULNA_UINT8,
     .weights = ULNA_INT8,
     .sums = ULNA_INT32,
     .mr = MR,
     .nr = PANEL_COLUMNS,
     .kr = KR,
     .lanes = HALF_COLUMNS,
     .block_rows = 8 * MR,
     .reads_in_place = true,
     .staged_size = STAGED_SIZE,
     .cost = cost,
     .packed_size = packed_size,
     .scratch_size = scratch_size,
     .pack = pack,
     .check = check,
     .run = run,
     .takes_many_panels = cpu_takes_all_panels},
    {0},
};

#endif
