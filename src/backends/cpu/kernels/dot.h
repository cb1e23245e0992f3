// The steps of an integer matrix product, for a tile of up to DOT_ROWS rows and two vectors of
// columns. integer/product.h describes the layouts. Each set's header gives:
//
//   DOT_ROWS, DOT_PITCH        rows in a tile; bytes between its steps, within a vector's depth
//   DOT_PLAIN_TILES            whether a tile is [vector of depth][row][byte]
//   DOT_BYTES                  values that a step of 8-bit weights takes, or 0 if the set has none
//   DOT_SIGNED                 whether those steps read the rows as signed
//   DOT_PAIRED                 whether they add pairs of products in 16 bits
//   DOT_BYTE_COST, _WORD_COST  the time of a step for each vector of sums, in quarters of a cycle
//   dot_stage                  stores a vector from each row in the tile's layout
//   dot_bytes, dot_words       one step
//   dot_doubled                two steps of a paired set, whose products share their 16 bits
//   dot_arrange                converts sums between plain rows and what dot_bytes works on
#ifndef ULNA_CPU_DOT_H
#define ULNA_CPU_DOT_H

#include "backends/cpu/kernels/bytes.h"

// All are constants wherever a step is inlined.
typedef struct dot_shape {
    size_t rows, vectors;
    bool signed_rows; // on a paired set; the weights are then unsigned
} dot_shape;

#if defined(VEC_NEON)
#include "backends/cpu/kernels/dot/lanes.h"
#else
#include "backends/cpu/kernels/dot/broadcast.h"
#endif

// Where a tile holds the step that starts this many bytes into each row.
VEC_INLINE uint32_t dot_offset(size_t start, size_t step_bytes) {
    const size_t within = start % VEC_BYTES;
    return (uint32_t)(((start - within) * DOT_ROWS) + (within / step_bytes * DOT_PITCH));
}

#endif
