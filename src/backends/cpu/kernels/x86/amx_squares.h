// What AMX's microkernels share: the loop over squares of 32 rows by 32 columns. Tiles 0 to 3 have
// a square's sums, 4 and 5 a chunk of its staged rows, and 6 and 7 that chunk's weights.
//
// Sums can only leave a tile through memory. The vector units store those of one square, a few rows
// for each chunk, while the tiles work on the next.
//
// A panel is a header, and [chunk][16 columns: one or two][dot][column][32 bits]. The includer
// defines STAGED, HEADER_SIZE, the tiles' DOT, and the functions that are declared here.
#ifndef ULNA_CPU_X86_AMX_SQUARES_H
#define ULNA_CPU_X86_AMX_SQUARES_H

#include "backends/cpu/kernels/generic/lookahead.h"
#include "backends/cpu/kernels/generic/staging.h"
#include "backends/cpu/kernels/generic/weight_dots.h"
#include "backends/cpu/kernels/simd/amx.h"

#define SIDE (2 * AMX_ROWS)
#define SIDE_VECTORS (SIDE / VEC_LANES)
#define TILE_SIZE (AMX_ROWS * AMX_ROW_SIZE)

// The fields that their records share.
#define AMX_MICROKERNEL                                                                            \
    .features = CPU_FEATURES, .mr = AMX_ROWS, .nr = SIDE, .kr = CHUNK_SIZE / STAGED,               \
    .lanes = AMX_ROWS, .block_rows = 5 * SIDE, .reads_in_place = true, .staged_size = STAGED,      \
    .takes_many_panels = cpu_takes_all_panels, .packed_size = packed_size,                         \
    .scratch_size = scratch_size, .run = run

typedef struct square {
    size_t row, rows, column, columns; // in the call's output
    const uint8_t *panel;
} square;

// A square whose sums have left the tiles.
typedef struct summed {
    square at;
    size_t stored; // of its rows
    bool is_plain; // it has all its columns, and the commonest store
    vi32 (*sums)[SIDE_VECTORS];
    vi32 bias[SIDE_VECTORS];
    vf32 scales[SIDE_VECTORS];
} summed;

static void stage_square(const cpu_gemm_call *call, size_t first, size_t end);
// What DOT does, for one dot and one vector of columns.
VEC_INLINE vi32 add_dot(vi32 sums, vi32 x, vi32 weights);
VEC_INLINE vi32 add_sums(vi32 a, vi32 b);
// Fills in the bias and the scales, and says whether the store is the commonest one.
VEC_INLINE bool begin_store(const cpu_gemm_call *call, summed *done);
// Those from `stored` on. Unless it is plain, the second may not exist.
VEC_INLINE void store_two_rows(const cpu_gemm_call *call, const summed *done, bool is_plain);

// ---- Sizes and costs

VEC_INLINE size_t tiles_across(size_t columns) {
    return ulna_divide_up(columns, AMX_ROWS);
}

static size_t packed_size(const cpu_weights *panel) {
    const size_t chunks = staged_layout_of(STAGED, panel->depth).chunks;
    return ulna_size_add(HEADER_SIZE,
                         ulna_size_mul(chunks, tiles_across(panel->columns) * TILE_SIZE));
}

// Where a panel has that dot of the vector of columns from that one on.
VEC_INLINE size_t dot_place(const cpu_weights *panel, size_t dot, size_t column) {
    const size_t tile = (dot / AMX_ROWS * tiles_across(panel->columns)) + (column / AMX_ROWS);
    return HEADER_SIZE + (tile * TILE_SIZE) + (dot % AMX_ROWS * AMX_ROW_SIZE) +
           (column % AMX_ROWS * sizeof(int32_t));
}

// A tile is loaded whole, whatever lies below the last row.
static size_t scratch_size(size_t depth, size_t rows) {
    return ulna_size_mul(ulna_round_up(rows, AMX_ROWS), staged_layout_of(STAGED, depth).stride);
}

// As measured on Emerald Rapids.
#define PRODUCT_CYCLES 24.0 // of tiles that come from the level-2 cache; it is 16 without loads
#define SPILL_CYCLES 40.0   // for a tile of sums to get to the vector registers
#define CALL_CYCLES 500.0   // to configure the tiles twice, and to wait for the last sums
#define STAGING_CYCLES 2.0  // for a vector that is read
#define TYPICAL_ROWS 64     // if their number is unknown

VEC_INLINE double squares_cost(const cpu_gemm_problem *problem) {
    const size_t rows = problem->rows ? problem->rows : TYPICAL_ROWS;
    const double chunks = (double)staged_layout_of(STAGED, problem->weights.depth).chunks;
    const double tiles =
        (double)ulna_divide_up(rows, AMX_ROWS) * (double)tiles_across(problem->weights.columns);
    const double calls = (double)ulna_divide_up(rows, 4 * SIDE);
    const double all = (tiles * ((chunks * PRODUCT_CYCLES) + SPILL_CYCLES)) + (calls * CALL_CYCLES);
    return (all / (double)rows) + (chunks * STAGED * STAGING_CYCLES);
}

// ---- Storing

// It is a function of its own, so that the loop over chunks keeps its registers.
__attribute__((noinline)) static void store_any_rows(const cpu_gemm_call *given, square at,
                                                     vi32 (*sums)[SIDE_VECTORS], size_t first) {
    const cpu_gemm_call call = *given;
    summed done = {at, first, .sums = sums};
    begin_store(&call, &done);
    for (; done.stored < at.rows; done.stored = vec_advance(done.stored, 2)) {
        store_two_rows(&call, &done, false);
    }
}

VEC_INLINE void store_plain_rows(const cpu_gemm_call *call, summed *done, size_t count) {
    const size_t end =
        ulna_min_size(done->stored + count, done->is_plain ? done->at.rows & ~1U : 0);
    VEC_ROLLED
    for (; done->stored < end; done->stored = vec_advance(done->stored, 2)) {
        store_two_rows(call, done, true);
    }
}

VEC_INLINE void store_other_rows(const cpu_gemm_call *call, const summed *done) {
    if (done->stored < done->at.rows) {
        store_any_rows(call, done->at, done->sums, done->stored);
    }
}

// Only a float32 output has an `epilogue`.
VEC_INLINE void run_epilogue(const cpu_gemm_call *call, square at) {
    if (call->epilogue && at.rows) {
        float *first = (float *)call->out.data + (at.row * call->out.stride) + at.column;
        call->epilogue(call, &(cpu_block){first, at.rows, at.columns, call->out.stride});
    }
}

// ---- Many rows

typedef struct operands {
    const uint8_t *a, *b;
    size_t stride; // of `a`
    bool is_tall, is_wide;
} operands;

// Tiles are not renamed, so each is loaded as late as it can be. The rows stream past the weights,
// which stay in the level-1 cache if they fit.
VEC_INLINE void add_chunk(operands *o) {
    AMX_STREAM(4, o->a, o->stride);
    AMX_LOAD(6, o->b, AMX_ROW_SIZE);
    DOT(0, 4, 6);
    if (o->is_wide) {
        AMX_LOAD(7, o->b + TILE_SIZE, AMX_ROW_SIZE);
        DOT(1, 4, 7);
    }
    if (o->is_tall) {
        AMX_STREAM(5, o->a + (AMX_ROWS * o->stride), o->stride);
        DOT(2, 5, 6);
    }
    if (o->is_tall && o->is_wide) {
        DOT(3, 5, 7);
    }
    o->a += CHUNK_SIZE;
    o->b += o->is_wide ? 2 * TILE_SIZE : TILE_SIZE;
}

VEC_INLINE void spill_sums(operands o, vi32 (*sums)[SIDE_VECTORS]) {
    AMX_STORE(0, &sums[0][0], sizeof *sums);
    if (o.is_wide) {
        AMX_STORE(1, &sums[0][SIDE_VECTORS / 2], sizeof *sums);
    }
    if (o.is_tall) {
        AMX_STORE(2, &sums[AMX_ROWS][0], sizeof *sums);
    }
    if (o.is_tall && o.is_wide) {
        AMX_STORE(3, &sums[AMX_ROWS][SIDE_VECTORS / 2], sizeof *sums);
    }
}

static void multiply_squares(const cpu_gemm_call *given) {
    const cpu_gemm_call call = *given; // which no store changes
    const staged_layout layout = staged_layout_of(STAGED, whole_depth(&call.a));
    const size_t rows_for_chunk = ulna_divide_up(SIDE, layout.chunks);
    const size_t looks = ulna_divide_up(call.out.rows, SIDE) * layout.chunks;
    _Alignas(64) vi32 sums[SIDE][SIDE_VECTORS];
    summed done = {.sums = sums};
    amx_config earlier;
    amx_begin(&earlier);
    for (square at = {.panel = call.panel}; at.column < call.out.columns;
         at.column += SIDE, at.panel += call.panel_size) {
        at.columns = ulna_min_size(SIDE, call.out.columns - at.column);
        lookahead ahead = plan_lookahead(&call, at.column / SIDE, looks);
        for (at.row = 0; at.row < call.out.rows; at.row += SIDE) {
            at.rows = ulna_min_size(SIDE, call.out.rows - at.row);
            if (!at.column && !call.is_staged) {
                stage_square(given, at.row, at.row + at.rows);
            }
            operands o = {(const uint8_t *)call.scratch + (at.row * layout.stride),
                          at.panel + HEADER_SIZE, layout.stride, at.rows > AMX_ROWS,
                          at.columns > AMX_ROWS};
            AMX_ZERO(0);
            AMX_ZERO(1);
            AMX_ZERO(2);
            AMX_ZERO(3);
            VEC_ROLLED
            for (size_t chunk = 0; chunk < layout.chunks; chunk++) {
                add_chunk(&o);
                look_ahead(&ahead);
                store_plain_rows(&call, &done, rows_for_chunk);
            }
            store_other_rows(given, &done);
            spill_sums(o, sums);
            run_epilogue(given, done.at);
            done.at = at;
            done.stored = 0;
            if (!at.row) {
                done.is_plain = begin_store(&call, &done) && at.columns == SIDE;
            }
        }
    }
    amx_set_config(&earlier);
    store_plain_rows(&call, &done, SIDE);
    store_other_rows(given, &done);
    run_epilogue(given, done.at);
}

// ---- One row, as a decoder has. It waits for its weights, so it spares itself the tiles.

#define CHAINS 4          // of sums, which take turns so that none waits for itself
#define STREAM_AHEAD 4096 // bytes

VEC_INLINE void add_row_tile(vi32 chains[CHAINS][SIDE_VECTORS / 2], const int32_t *x,
                             const vi32 *weights) {
    VEC_EACH(dot, AMX_ROWS) {
        vec_prefetch((uintptr_t)weights + STREAM_AHEAD);
        VEC_EACH(v, SIDE_VECTORS / 2) {
            chains[dot % CHAINS][v] =
                add_dot(chains[dot % CHAINS][v], vi32_splat(x[dot]), *weights++);
        }
    }
}

static void multiply_row(const cpu_gemm_call *call) {
    const size_t chunks = staged_layout_of(STAGED, whole_depth(&call->a)).chunks;
    if (!call->is_staged) {
        stage_square(call, 0, 1);
    }
    for (square at = {.rows = 1, .panel = call->panel}; at.column < call->out.columns;
         at.column += SIDE, at.panel += call->panel_size) {
        at.columns = ulna_min_size(SIDE, call->out.columns - at.column);
        vi32 chains[2][CHAINS][SIDE_VECTORS / 2] = {0};
        const uint8_t *tile = at.panel + HEADER_SIZE;
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            VEC_EACH(half, 2) {
                if (half * AMX_ROWS < at.columns) {
                    add_row_tile(chains[half], (const int32_t *)call->scratch + (chunk * AMX_ROWS),
                                 (const vi32 *)tile);
                    tile += TILE_SIZE;
                }
            }
        }
        vi32 sums[2][SIDE_VECTORS] = {0};
        VEC_EACH(i, CHAINS * SIDE_VECTORS) {
            const size_t v = i / CHAINS;
            sums[0][v] = add_sums(sums[0][v],
                                  chains[2 * v / SIDE_VECTORS][i % CHAINS][v % (SIDE_VECTORS / 2)]);
        }
        store_any_rows(call, at, sums, 0);
        run_epilogue(call, at);
    }
}

static void run(const cpu_gemm_call *call) {
    (call->out.rows == 1 ? multiply_row : multiply_squares)(call);
}

#endif
