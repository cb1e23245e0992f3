// Tiles of 16-bit rows, and their products with 16-bit weights. The includer gives dot_words().
#ifndef ULNA_CPU_GENERIC_WORD_DOTS_H
#define ULNA_CPU_GENERIC_WORD_DOTS_H

#include "backends/cpu/kernels/generic/int_tiles.h"

#define WORD_DOT_SIZE 4 // bytes of a row

// The tiles of gemm_words.c. A `context` says that the rows are bytes.
void CPU_FOR_TARGET(ulna_cpu_multiply_words)(const cpu_gemm_call *call, const tile_loop *loop);

VEC_INLINE void stage_words(const tile_loop *loop, bool widens, size_t row, size_t rows,
                            uint8_t *tile) {
    const uint8_t *first = loop->rows + (row * loop->row_stride);
    for (size_t chunk = 0; chunk < loop->chunks; chunk++, tile += DOT_CHUNK_SIZE) {
        vu8 values[DOT_ROWS];
        size_t offset = chunk * (widens ? VEC_BYTES / 2 : VEC_BYTES);
        VEC_EACH(r, rows) {
            values[r] = widens ? (vu8)(vi16_load_u8(first + offset) ^ vi16_splat(loop->flip))
                               : vu8_load(first + offset);
            offset = vec_advance(offset, loop->row_stride);
        }
        dot_stage(tile, values, rows);
    }
}

VEC_INLINE void add_word_dots(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                              const uint8_t *tile) {
    const vi32 *weights = loop->weights;
    const vi32 *const end = weights + (loop->dots * shape.vectors);
    size_t offset = 0;
    for (; VEC_TUNED && weights + shape.vectors < end; weights += 2 * shape.vectors) {
        prefetch_dots(loop, 2);
        dot_words(sums, shape, tile + offset, weights);
        dot_words(sums, shape, tile + offset + DOT_PITCH, weights + shape.vectors);
        offset = dot_advance(offset, 2, WORD_DOT_SIZE);
    }
    for (; weights < end; weights += shape.vectors) {
        prefetch_dots(loop, 1);
        dot_words(sums, shape, tile + offset, weights);
        offset = dot_advance(offset, 1, WORD_DOT_SIZE);
    }
}

#endif
