// What the two GEMMs on NVIDIA's matrix units share. A group makes a tile of ROWS by COLUMNS, split
// between WARPS_DOWN by WARPS_ACROSS warps, and again in depth between SLICES of them. Both
// operands go through a ring of STAGES buffers in local memory, each STAGE_DEPTH packs deep, which
// fill while earlier ones are used.
//
// A pack is 16 bytes. Weights are [group][column][depth]. A tile that overhangs has rows of zeros,
// and repeats the last lanes of columns; it stores neither. The host defines POINTWISE if each row
// reads one pixel, which is never padding.
#include "im2col.cl"
#include "nvidia_matrix.cl"
#include "sums.cl"

#define GROUP_SIZE (32 * WARPS_DOWN * WARPS_ACROSS * SLICES)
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
    return (line * STAGE_DEPTH + (pack ^ (STAGE_DEPTH == 4 ? line / 2 % 4 : line % 8))) * 16;
}

// What one work-item copies into each stage.
typedef struct fetcher {
    global const uint4 *input, *weights;
    patch patches[OWN_ROWS];
    uint columns[OWN_COLUMNS]; // their offsets
    int line, pack;
    int rows; // from its first to the end of all
} fetcher;

static inline void fetch(const gemm_parameters *p, const fetcher *own, int step, uint stage) {
    const int depth = step * STAGE_DEPTH + own->pack;
    const bool exists = depth < p->depth;
    const tap at = find_tap(p, depth);
    const uint to = stage + place_in_stage(own->line, own->pack);
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
        uint offset = own->patches[i].offset + depth;
        const bool is_inside = (POINTWISE || find_pack(p, own->patches[i], at, &offset)) & exists &
                               (i * LINES_AT_ONCE < own->rows);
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

typedef struct tile_origin {
    int group, row, column;
} tile_origin;

static inline tile_origin find_origin(const gemm_parameters *p) {
    tile_origin found = {get_group_id(0)};
    found.column = peel(&found.group, p->column_tiles) * COLUMNS;
    found.row = peel(&found.group, p->row_tiles) * ROWS;
    return found;
}

static inline int count_steps(const gemm_parameters *p) {
    return (p->depth + STAGE_DEPTH - 1) / STAGE_DEPTH;
}

// Sets the fetcher up, and starts a batch of copies for each of the first `ahead` steps.
static inline void start_fetching(const gemm_parameters *p, fetcher *own, tile_origin origin,
                                  uint ring, int ahead) {
    own->line = (uint)get_local_id(0) / STAGE_DEPTH;
    own->pack = (uint)get_local_id(0) % STAGE_DEPTH;
    own->rows = p->rows - origin.row - own->line;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
        own->patches[i] = find_patch(p, origin.group, origin.row + own->line + i * LINES_AT_ONCE);
    }
#pragma unroll
    for (int i = 0; i < OWN_COLUMNS; i++) {
        const int column = origin.column + column_of_line(own->line + i * LINES_AT_ONCE);
        own->columns[i] =
            origin.group * p->weight_group_step + within_columns(p, column) * p->depth;
    }
#pragma unroll
    for (int step = 0; step < ahead; step++) {
        if (step < count_steps(p)) {
            fetch(p, own, step, ring + step * STAGE_BYTES);
        }
        END_BATCH_OF_COPIES();
    }
}

static inline uint next_stage(uint ring, uint stage) {
    return stage == ring + (STAGES - 1) * STAGE_BYTES ? ring : stage + STAGE_BYTES;
}

typedef struct warp_tile {
    float4 sums[FRAGMENTS_DOWN][FRAGMENTS_ACROSS];
    int row, column, slice; // within the group's tile
} warp_tile;

// Where a lane's sums from the `first` on belong, if its first of all is in `column`.
static inline int column_in_tile(int column, int first) {
    return column + first / RUN * 4 * RUN + first % RUN;
}

static inline int column_of_sums(const gemm_parameters *p, int column, int first) {
    return min(column_in_tile(column, first), p->columns - LANES);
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

// `row` and `column` are the lane's first. Every load of the epilogue comes before any store, so
// that they are all in flight together.
static inline void conclude(const gemm_parameters *p, const epilogue *last, const warp_tile *own,
                            int group, int row, int column) {
    enum { DOWN = FRAGMENTS_DOWN * 2, COUNT = DOWN * FRAGMENTS_ACROSS * 2 / LANES };
    int indexes[COUNT];
    reals results[COUNT];
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        const int i = n % DOWN, j = n / DOWN * LANES;
        indexes[n] = group * p->output_group_step +
                     min(row + i * 8, p->rows - 1) * p->output_row_step +
                     column_of_sums(p, column, j);
        results[n] = apply_epilogue(last, take_lanes(own->sums[i / 2], j, i % 2), indexes[n]);
    }
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        if (row + n % DOWN * 8 < p->rows && column_in_tile(column, n / DOWN * LANES) < p->columns) {
            STORE(OUTPUT, LANES, last->output, indexes[n], results[n]);
        }
    }
}
