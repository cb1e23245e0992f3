// Tiles of integer rows, as microkernels stage them for dot-product instructions. A dot is the few
// consecutive values of a row that one instruction multiplies, and a chunk is a vector's worth of a
// row. Each target's header gives:
//
//   DOT_ROWS         rows in a tile
//   DOT_PITCH        bytes from one dot of a chunk to the next
//   DOT_PLAIN_TILES  whether a tile is [chunk][row][byte]
//   dot_stage        stores a chunk of each row in the tile's layout
#ifndef ULNA_CPU_SIMD_DOT_H
#define ULNA_CPU_SIMD_DOT_H

#include "backends/cpu/kernels/simd/bytes.h"

// All three are constants wherever this is used, so that the sums become registers.
typedef struct dot_shape {
    size_t rows, vectors;
    int variant; // the microkernel's own choice among its loops
} dot_shape;

#if defined(VEC_NEON)
#include "backends/cpu/kernels/simd/dot/lanes.h"
#else
#include "backends/cpu/kernels/simd/dot/broadcast.h"
#endif

#define DOT_CHUNK_SIZE (DOT_ROWS * VEC_BYTES) // of all a tile's rows

// Where a tile holds a dot of `size` bytes.
VEC_INLINE uint32_t dot_offset(size_t dot, size_t size) {
    const size_t in_chunk = VEC_BYTES / size;
    return (uint32_t)((dot / in_chunk * DOT_CHUNK_SIZE) + (dot % in_chunk * DOT_PITCH));
}

// The offset `count` dots on, which must not be past the next chunk's first. A carry out of the
// chunk runs through the bits that choose a row.
VEC_INLINE size_t dot_advance(size_t offset, size_t count, size_t size) {
    const size_t row_bits = DOT_CHUNK_SIZE - (VEC_BYTES / size * DOT_PITCH);
    return ((offset | row_bits) + (count * DOT_PITCH)) & ~row_bits;
}

#endif
