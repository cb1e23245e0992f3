// The shape of byte_gemm.h's tiles, and what each instruction defines for them. A dot is the KR
// values of a row that one instruction takes, and a chunk is a vector's worth of each row.
//
// Loads and products are volatile assembly, which stays in the order in which it is written. Given
// intrinsics, GCC copies or spills some sums, and makes a Cortex-A53 or A55 wait for each result.
#ifndef ULNA_CPU_ARM_BYTE_TILES_H
#define ULNA_CPU_ARM_BYTE_TILES_H

#include "backends/cpu/kernels/simd/bytes.h"

#define MR ((size_t)4)
#define MOST_VECTORS ((size_t)4)
#define PANEL_COLUMNS (MOST_VECTORS * VEC_LANES)
#define HALF_COLUMNS (PANEL_COLUMNS / 2)
#define CHUNK_DOTS (VEC_BYTES / KR)
#define CHUNK_SIZE (MR * VEC_BYTES * STAGED_SIZE)
#define SIGN 0x80 // by which a signed byte is lower than an unsigned one

// Constants wherever this is used, so that the sums become registers.
typedef struct tile_shape {
    size_t rows, vectors; // MR or 1, and 4 or 2
} tile_shape;

typedef struct dot_part {
    size_t dot;          // in a run, which is one dot or a chunk
    size_t first, count; // of its vectors of weights
} dot_part;

typedef vi32 tile_sums[MR][MOST_VECTORS];

// The vectors of weights in a dot.
VEC_INLINE size_t dot_vectors(size_t vectors) {
    return vectors * KR / 4;
}

VEC_INLINE size_t tile_size(size_t depth) {
    return ulna_divide_up(depth, VEC_BYTES) * CHUNK_SIZE;
}

// Moves the pointer past them.
VEC_INLINE void load_pairs(int8x16_t *to, const vi32 **from, size_t count) {
    VEC_EACH(i, count / 2) {
        __asm__ volatile("ldp %q0, %q1, [%2], #32"
                         : "=w"(to[2 * i]), "=w"(to[(2 * i) + 1]), "+r"(*from)
                         :
                         : "memory");
    }
}

// One vector, or MR.
VEC_INLINE void load_vectors(int8x16_t *to, const uint8_t *from, size_t count) {
    VEC_EACH(i, count) {
        to[i] = (int8x16_t)vu8_load(from + (i * VEC_BYTES));
    }
    if (count == MR) { // GCC loads pairs only if it needs both at once
        __asm__ volatile("" : "+w"(to[0]), "+w"(to[1]), "+w"(to[2]), "+w"(to[3]));
    }
}

// Each lane of `fours` has four weights of a column. Writes KR / 4 vectors, for as many of those.
VEC_INLINE void pack_vector(vi32 *to, const vi32 *fours);

VEC_INLINE void stage_chunk(uint8_t *to, const vu8 rows[MR]);

// Between one row in each vector and the instruction's order, in either direction.
VEC_INLINE void arrange_sums(tile_sums sums, tile_shape shape);

// What `values` lacks for that dot of a run. `rows` points at the first row of the run's first dot.
VEC_INLINE void load_rows(int8x16_t values[MR], tile_shape shape, const uint8_t *rows, size_t dot);

VEC_INLINE void add_part(tile_sums sums, tile_shape shape, const int8x16_t values[MR],
                         const int8x16_t *weights, dot_part part);

#endif
