// The loop over tiles that integer microkernels share. A tile is DOT_ROWS rows by two vectors of
// sums, which leaves registers for the weights of two dots. Its rows are first staged in scratch,
// where they stay for later panels. The includer defines stage_tile() and add_products().
#ifndef ULNA_CPU_GENERIC_INT_TILES_H
#define ULNA_CPU_GENERIC_INT_TILES_H

#include "backends/cpu/kernels/generic/int_sums.h"

// The fields that the records of all these microkernels share. A panel is worth four tiles of rows.
#define INT_MICROKERNEL                                                                            \
    .features = CPU_FEATURES, .sums = ULNA_INT32, .mr = DOT_ROWS, .nr = NR, .lanes = VEC_LANES,    \
    .block_rows = 4 * DOT_ROWS

// A tile of one row does so little for each dot that its loop takes this many at a time.
#define LONE_ROW_DOTS 8

// One call, as its tiles see it.
typedef struct tile_loop {
    const uint8_t *rows;
    size_t row_stride;  // in bytes
    uint8_t flip;       // gives 8-bit rows the sign that the instruction wants
    size_t chunks;      // of a staged row
    bool stages;        // the tiles are not staged yet
    size_t tile_stride; // 0 unless they stay staged for later panels
    const vi32 *bias;
    const vi32 *weights;
    size_t dots;
    const uint32_t *offsets;
    size_t listed;
    uintptr_t prefetch; // the next panel, which is fetched bit by bit; it need not exist
    size_t prefetch_stride;
    void *own; // for the includer, as is the next
    const void *context;
} tile_loop;

VEC_INLINE void stage_tile(tile_loop *loop, dot_shape shape, size_t row, uint8_t *tile);
VEC_INLINE void add_products(vi32 sums[DOT_ROWS][2], dot_shape shape, tile_loop *loop,
                             const uint8_t *tile);

// Rows that fill no whole tile take up to three lower ones. One more is spare, which covers a dot
// at any offset within a tile.
VEC_INLINE size_t staged_rows(size_t rows) {
    return ((rows / DOT_ROWS) + 4) * DOT_ROWS;
}

// It has room for rows that are widened to 16 bits, and for the lines of a panel.
static size_t staging_size(size_t depth, size_t rows) {
    return staged_rows(rows) * ulna_round_up(2 * depth, ULNA_CACHE_LINE);
}

// Whether a stored list of dots stays within the bytes and within a staged tile.
VEC_INLINE bool offsets_fit(ulna_bytes packed, uint64_t start, size_t count, size_t depth) {
    const size_t tile_size = ulna_divide_up(depth, VEC_BYTES) * DOT_CHUNK_SIZE;
    bool fits = start + ((uint64_t)count * sizeof(uint32_t)) <= packed.size;
    for (size_t i = 0; fits && i < count; i++) {
        const uint32_t offset = ((const uint32_t *)((const char *)packed.data + start))[i];
        fits = offset < tile_size && offset % DOT_PITCH == 0;
    }
    return fits;
}

// `staged_size` is the bytes of a staged row, and `dot_size` those of a dot's weights.
VEC_INLINE tile_loop begin_tiles(const cpu_gemm_call *call, size_t staged_size, size_t dot_size) {
    const size_t chunks = ulna_divide_up(staged_size, VEC_BYTES);
    const uint32_t tiles = (uint32_t)ulna_divide_up(call->out.rows, DOT_ROWS);
    const bool keeps_tiles = call->is_staged || call->all_columns > NR;
    return (tile_loop){.rows = call->a.data,
                       .row_stride = call->a.stride,
                       .flip = call->encoding.flip,
                       .chunks = chunks,
                       .stages = !call->is_staged,
                       .tile_stride = keeps_tiles ? chunks * DOT_CHUNK_SIZE : 0,
                       .prefetch_stride = ((uint32_t)dot_size + tiles) / tiles};
}

VEC_INLINE void prefetch_dots(tile_loop *loop, size_t dots) {
    vec_prefetch(loop->prefetch);
    loop->prefetch += dots * loop->prefetch_stride;
}

// ---- The loop

VEC_INLINE void multiply_tile(const cpu_gemm_call *call, tile_loop *loop, dot_shape shape,
                              size_t row, uint8_t *tile) {
    if (loop->stages) {
        stage_tile(loop, shape, row, tile);
    }
    vi32 sums[DOT_ROWS][2];
    VEC_EACH(v, shape.vectors) {
        VEC_EACH(r, DOT_ROWS) {
            sums[r][v] = loop->bias[v];
        }
    }
    add_products(sums, shape, loop, tile);
    store_tile(sums, shape, call, (tile_place){row, 0, call->out.columns});
}

// Whole tiles, then at most one each of the lower heights, which share the room of one if their
// layout allows. The copies of the two structs tell the compiler that no store changes them.
VEC_INLINE void multiply_tiles(cpu_gemm_call call, tile_loop loop, size_t vectors, int variant) {
    uint8_t *tile = call.scratch;
    size_t row = 0;
    for (; row + DOT_ROWS <= call.out.rows; row = vec_advance(row, DOT_ROWS)) {
        multiply_tile(&call, &loop, (dot_shape){DOT_ROWS, vectors, variant}, row, tile);
        tile += loop.tile_stride;
    }
    if (DOT_ROWS > 4 && (call.out.rows & 4)) {
        multiply_tile(&call, &loop, (dot_shape){4, vectors, variant}, row, tile);
        row += 4;
        tile += DOT_PLAIN_TILES ? 4 * VEC_BYTES : loop.tile_stride;
    }
    if (call.out.rows & 2) {
        multiply_tile(&call, &loop, (dot_shape){2, vectors, variant}, row, tile);
        row += 2;
        tile += DOT_PLAIN_TILES ? 2 * VEC_BYTES : loop.tile_stride;
    }
    if (call.out.rows & 1) {
        multiply_tile(&call, &loop, (dot_shape){1, vectors, variant}, row, tile);
    }
}

// Defines name(call, loop). Each width of panel has a function of its own, with all the registers.
#define TILES_FUNCTION(name, variant)                                                              \
    __attribute__((noinline)) static void name##_narrow(const cpu_gemm_call *call,                 \
                                                        const tile_loop *loop) {                   \
        multiply_tiles(*call, *loop, 1, variant);                                                  \
    }                                                                                              \
    __attribute__((noinline)) static void name##_wide(const cpu_gemm_call *call,                   \
                                                      const tile_loop *loop) {                     \
        multiply_tiles(*call, *loop, 2, variant);                                                  \
    }                                                                                              \
    static void name(const cpu_gemm_call *call, const tile_loop *loop) {                           \
        (call->out.columns > VEC_LANES ? name##_wide : name##_narrow)(call, loop);                 \
    }

#endif
