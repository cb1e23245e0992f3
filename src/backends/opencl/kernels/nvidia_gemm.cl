// The GEMM on NVIDIA's matrix units. A group makes a tile of ROWS by COLUMNS, split
// between WARPS_DOWN by WARPS_ACROSS warps, and again in depth between SLICES of them. Both
// operands go through a ring of STAGES buffers in local memory, which fill while earlier ones are
// used.
//
// A pack is 16 bytes. Weights are [group][column][depth]. A tile that overhangs repeats the last
// row or the last lanes of columns, and stores the same results again, so nothing branches on its
// edges.
#include "im2col.cl"
#include "nvidia_matrix.cl"
#include "sums.cl"

#define GROUP_SIZE (32 * WARPS_DOWN * WARPS_ACROSS * SLICES)
#define STAGE_DEPTH (4 * SLICES) // packs
#define STAGE_BYTES ((ROWS + COLUMNS) * STAGE_DEPTH * 16)
#define LINES_AT_ONCE (GROUP_SIZE / STAGE_DEPTH) // rows or columns that the group copies
#define OWN_ROWS (ROWS / LINES_AT_ONCE)
#define OWN_COLUMNS ((COLUMNS + LINES_AT_ONCE - 1) / LINES_AT_ONCE)
#define FRAGMENTS_DOWN (ROWS / WARPS_DOWN / 16)
#define FRAGMENTS_ACROSS (COLUMNS / WARPS_ACROSS / 8)

// A lane's sums are two adjacent columns of each fragment. Columns are shuffled on their way in, so
// that those of RUN / 2 fragments are adjacent, and are stored together.
#define RUN (LANES == 8 ? 8 : 4)

static inline int column_of_line(int line) {
    const int fragment = line / 8 % (RUN / 2);
    return line / (4 * RUN) * (4 * RUN) + line % 8 / 2 * RUN + fragment * 2 + line % 2;
}

static inline int within_columns(const gemm_parameters *p, int column) {
    return min(column / LANES * LANES, p->columns - LANES) + column % LANES;
}

// Packs are rotated within their line so that eight lines fall in different banks.
static inline uint place_in_stage(int line, int pack) {
    return (line * STAGE_DEPTH + (pack ^ (SLICES == 1 ? line / 2 % 4 : line % 8))) * 16;
}

// What one work-item copies into each stage.
typedef struct fetcher {
    global const uint4 *input, *weights;
    patch patches[OWN_ROWS];
    uint columns[OWN_COLUMNS]; // their offsets
    int line, pack;
} fetcher;

static inline void fetch(const gemm_parameters *p, const fetcher *own, int step, uint stage) {
    const int depth = step * STAGE_DEPTH + own->pack;
    const bool exists = depth < p->depth;
    const tap at = find_tap(p, depth);
    const uint to = stage + place_in_stage(own->line, own->pack);
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
        uint offset;
        const bool is_inside = find_pack(p, own->patches[i], at, &offset) & exists;
        START_COPY(INPUT_POLICY, to + i * GROUP_SIZE * 16, own->input + offset, is_inside);
    }
#pragma unroll
    for (int i = 0; i < OWN_COLUMNS; i++) {
        if (COLUMNS % LINES_AT_ONCE == 0 || i * LINES_AT_ONCE + own->line < COLUMNS) {
            START_COPY("cg", to + (OWN_ROWS + i) * GROUP_SIZE * 16,
                       own->weights + (own->columns[i] + depth), exists);
        }
    }
}

typedef struct warp_tile {
    float4 sums[FRAGMENTS_DOWN][FRAGMENTS_ACROSS];
    int row, column, slice; // within the group's tile
} warp_tile;

// Where a lane's sums from the `first` on belong, if its first of all is in `column`.
static inline int column_of_sums(const gemm_parameters *p, int column, int first) {
    return min(column + first / RUN * 4 * RUN + first % RUN, p->columns - LANES);
}

static inline void start_from_biases(const gemm_parameters *p, global const char *bias,
                                     warp_tile *own, int group, int column) {
    float biases[FRAGMENTS_ACROSS * 2];
#pragma unroll
    for (int j = 0; j < FRAGMENTS_ACROSS * 2; j += LANES) {
        const reals some =
            add_bias((reals)0.0f, bias, group * p->bias_group_step + column_of_sums(p, column, j),
                     own->slice ? 0 : p->bias_count);
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            biases[j + lane] = ((const float *)&some)[lane];
        }
    }
#pragma unroll
    for (int i = 0; i < FRAGMENTS_DOWN * FRAGMENTS_ACROSS; i++) {
        const int j = i % FRAGMENTS_ACROSS;
        own->sums[i / FRAGMENTS_ACROSS][j] = ((float2)(biases[2 * j], biases[2 * j + 1])).xyxy;
    }
}

static inline void multiply(warp_tile *own, uint stage, uint lane) {
    const uint column_place =
        place_in_stage(ROWS + own->column + lane % 8, own->slice * 4 + lane / 8);
    const uint row_place = place_in_stage(own->row + lane % 16, own->slice * 4 + lane / 16);
    operand columns[FRAGMENTS_ACROSS];
#pragma unroll
    for (int j = 0; j < FRAGMENTS_ACROSS; j++) {
        columns[j] = make_operand(load_fragments(stage + column_place + j * 8 * STAGE_DEPTH * 16));
    }
#pragma unroll
    for (int i = 0; i < FRAGMENTS_DOWN; i++) {
        const uint rows = stage + i * 16 * STAGE_DEPTH * 16;
        const operand near = make_operand(load_fragments(rows + row_place));
        const operand far = make_operand(load_fragments(rows + (row_place ^ 32)));
#pragma unroll
        for (int j = 0; j < FRAGMENTS_ACROSS; j++) {
            own->sums[i][j] = multiply_fragments(near, far, columns[j], own->sums[i][j]);
        }
    }
}

// Leaves the whole sums with slice 0.
static inline void add_slices(warp_tile *own, local float4 *shares, uint item) {
    enum { SLICE_SIZE = GROUP_SIZE / SLICES, FRAGMENTS = FRAGMENTS_DOWN * FRAGMENTS_ACROSS };
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < FRAGMENTS && own->slice; i++) {
        shares[i * GROUP_SIZE + item] = own->sums[i / FRAGMENTS_ACROSS][i % FRAGMENTS_ACROSS];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < FRAGMENTS && !own->slice; i++) {
#pragma unroll
        for (int slice = 1; slice < SLICES; slice++) {
            own->sums[i / FRAGMENTS_ACROSS][i % FRAGMENTS_ACROSS] +=
                shares[i * GROUP_SIZE + slice * SLICE_SIZE + item];
        }
    }
}

// Lanes of sums, from the lane's `first` column on, in the upper or lower row of its fragments.
static inline reals take_lanes(const float4 *fragments, int first, bool is_lower) {
#define PAIR(index) (is_lower ? fragments[index].hi : fragments[index].lo)
#if LANES == 8
    return (reals)(PAIR(first / 2), PAIR(first / 2 + 1), PAIR(first / 2 + 2), PAIR(first / 2 + 3));
#elif LANES == 4
    return (reals)(PAIR(first / 2), PAIR(first / 2 + 1));
#else
    return first % 2 ? PAIR(first / 2).y : PAIR(first / 2).x;
#endif
}

// `row` and `column` are the lane's first.
static inline void conclude(const gemm_parameters *p, const epilogue *last, const warp_tile *own,
                            int group, int row, int column) {
#pragma unroll
    for (int j = 0; j < FRAGMENTS_ACROSS * 2; j += LANES) {
        const int at = column_of_sums(p, column, j);
        int indexes[FRAGMENTS_DOWN * 2];
        reals results[FRAGMENTS_DOWN * 2];
#pragma unroll
        for (int i = 0; i < FRAGMENTS_DOWN * 2; i++) {
            indexes[i] = group * p->output_group_step +
                         min(row + i * 8, p->rows - 1) * p->output_row_step + at;
            results[i] = apply_epilogue(last, take_lanes(own->sums[i / 2], j, i % 2), indexes[i]);
        }
#pragma unroll
        for (int i = 0; i < FRAGMENTS_DOWN * 2; i++) {
            STORE(OUTPUT, LANES, last->output, indexes[i], results[i]);
        }
    }
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
nvidia_gemm(const gemm_parameters p, TENSOR(input), TENSOR(weights), TENSOR(bias),
            EPILOGUE_PARAMETERS) {
    local float4 memory[STAGES * STAGE_BYTES / 16] __attribute__((aligned(128)));
    const uint ring = (uint)(size_t)memory;
    const uint item = get_local_id(0);
    int group = get_group_id(0);
    const int first_column = peel(&group, p.column_tiles) * COLUMNS;
    const int first_row = peel(&group, p.row_tiles) * ROWS;

    fetcher fetching;
    fetching.input = (global const uint4 *)AT(input);
    fetching.weights = (global const uint4 *)AT(weights);
    fetching.line = item / STAGE_DEPTH;
    fetching.pack = item % STAGE_DEPTH;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
        fetching.patches[i] = find_patch(&p, group, first_row + fetching.line + i * LINES_AT_ONCE);
    }
#pragma unroll
    for (int i = 0; i < OWN_COLUMNS; i++) {
        const int column = first_column + column_of_line(fetching.line + i * LINES_AT_ONCE);
        fetching.columns[i] = group * p.weight_group_step + within_columns(&p, column) * p.depth;
    }

    const int steps = (p.depth + STAGE_DEPTH - 1) / STAGE_DEPTH;
#pragma unroll
    for (int step = 0; step < STAGES - 1; step++) {
        if (step < steps) {
            fetch(&p, &fetching, step, ring + step * STAGE_BYTES);
        }
        END_BATCH_OF_COPIES();
    }

    const uint warp = item / 32;
    warp_tile own;
    own.column = warp % WARPS_ACROSS * FRAGMENTS_ACROSS * 8;
    own.row = warp / WARPS_ACROSS % WARPS_DOWN * FRAGMENTS_DOWN * 16;
    own.slice = SLICES > 1 ? warp / (WARPS_ACROSS * WARPS_DOWN) : 0;
    const int own_column = first_column + own.column + item % 4 * RUN;
    start_from_biases(&p, AT(bias), &own, group, own_column);

    uint stage = ring, spent = ring + (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        AWAIT_ALL_BATCHES_BUT(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step + STAGES - 1 < steps) {
            fetch(&p, &fetching, step + STAGES - 1, spent);
        }
        END_BATCH_OF_COPIES();
        multiply(&own, stage, item % 32);
        spent = stage;
        stage = stage == ring + (STAGES - 1) * STAGE_BYTES ? ring : stage + STAGE_BYTES;
    }

    if (SLICES > 1) {
        add_slices(&own, memory, item);
    }
    if (own.slice == 0) {
        const epilogue last = TAKE_EPILOGUE;
        conclude(&p, &last, &own, group, first_row + own.row + item % 32 / 4, own_column);
    }
}
