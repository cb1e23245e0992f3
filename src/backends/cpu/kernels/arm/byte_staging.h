// Staging any rows as the tiles of byte_gemm.h. The scratch has the tiles, and then room to join
// the segments of one tile's rows. What follows a row's last byte meets weights of zero.
#ifndef ULNA_CPU_ARM_BYTE_STAGING_H
#define ULNA_CPU_ARM_BYTE_STAGING_H

#include "backends/cpu/kernels/arm/byte_panels.h"

// The last segment's last vector runs over.
VEC_INLINE size_t joined_size(size_t depth) {
    return depth + VEC_BYTES;
}

static size_t scratch_size(size_t depth, size_t rows) {
    const size_t tiles = ulna_size_mul(ulna_divide_up(rows, MR), tile_size(depth));
    return ulna_max_size(ulna_size_add(tiles, MR * joined_size(depth)), packing_size(depth));
}

VEC_INLINE const uint8_t *row_at(const cpu_rows *a, size_t row) {
    return (const uint8_t *)a->data + (a->starts ? a->starts[row] : row * a->stride);
}

// `size` bytes of each row from `at` on, in whole vectors. Returns where the next chunk goes.
VEC_INLINE uint8_t *stage_run(uint8_t *to, const uint8_t *const rows[MR], size_t at, size_t size,
                              vu8 flip) {
    const size_t end = at + size;
    VEC_ROLLED
    do {
        vu8 values[MR];
        VEC_EACH(r, MR) {
            values[r] = vu8_load(rows[r] + at) ^ flip;
        }
        stage_chunk(to, values);
        to += CHUNK_SIZE;
        at += VEC_BYTES;
    } while (at < end);
    return to;
}

// How the rows of some tiles lie. All but the last layout may be read past a segment's end.
typedef enum row_layout { EVENLY_SPACED, WHOLE_VECTORS, JOINED, JOINED_WITH_CARE } row_layout;

VEC_INLINE void join_row(const cpu_rows *a, row_layout layout, const uint8_t *row, uint8_t *to) {
    for (size_t i = 0; i < a->segment_count; i++, to += a->depth) {
        const uint8_t *from = row + a->segments[i];
        if (layout == JOINED_WITH_CARE) {
            memcpy(to, from, a->depth);
            continue;
        }
        vu8_store(to, vu8_load(from));
        VEC_ROLLED
        for (size_t at = VEC_BYTES; at < a->depth; at += VEC_BYTES) {
            vu8_store(to + at, vu8_load(from + at));
        }
    }
}

// Rows past the last repeat it.
VEC_INLINE void stage_tiles(const cpu_gemm_call *call, row_layout layout, size_t first,
                            size_t end) {
    const cpu_rows a = call->a;
    const size_t depth = a.segment_count * a.depth;
    const vu8 flip = vu8_splat(call->encoding.flip ^ SIGN);
    uint8_t *to = (uint8_t *)call->scratch + (first / MR * tile_size(depth));
    uint8_t *joined =
        (uint8_t *)call->scratch + (ulna_divide_up(call->out.rows, MR) * tile_size(depth));
    for (; first < end; first += MR) {
        const uint8_t *rows[MR];
        VEC_EACH(r, MR) {
            const size_t row =
                layout == JOINED_WITH_CARE ? ulna_min_size(first + r, end - 1) : first + r;
            rows[r] = layout == EVENLY_SPACED ? (const uint8_t *)a.data + (row * a.stride)
                                              : row_at(&a, row);
            if (layout >= JOINED) {
                join_row(&a, layout, rows[r], joined + (r * joined_size(depth)));
                rows[r] = joined + (r * joined_size(depth));
            }
        }
        if (layout == WHOLE_VECTORS) {
            for (size_t i = 0; i < a.segment_count; i++) {
                to = stage_run(to, rows, a.segments[i], a.depth, flip);
            }
        } else {
            to = stage_run(to, rows, layout == EVENLY_SPACED ? a.segments[0] : 0, depth, flip);
        }
    }
}

// A row that starts a vector or more before the last one has slack.
__attribute__((noinline)) static void stage_rows(const cpu_gemm_call *call) {
    const cpu_rows *a = &call->a;
    const size_t count = a->segment_count && a->depth ? call->out.rows : 0;
    const bool has_whole_vectors = a->depth % VEC_BYTES == 0;
    size_t easy = count;
    while (!has_whole_vectors && easy &&
           row_at(a, count - 1) - row_at(a, easy - 1) < (ptrdiff_t)VEC_BYTES) {
        easy--;
    }
    easy -= easy % MR;
    if (a->segment_count == 1 && !a->starts) {
        stage_tiles(call, EVENLY_SPACED, 0, easy);
    } else if (has_whole_vectors || a->segment_count == 1) {
        stage_tiles(call, WHOLE_VECTORS, 0, easy);
    } else {
        stage_tiles(call, JOINED, 0, easy);
    }
    stage_tiles(call, JOINED_WITH_CARE, easy, count);
}

#endif
