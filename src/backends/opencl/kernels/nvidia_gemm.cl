// The GEMM on the matrix units of any NVIDIA GPU that has them. Each warp multiplies fragments that
// it has loaded into registers, 64 bytes deep in a step.
#include "nvidia_tile.cl"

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

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
nvidia_gemm(const gemm_parameters p, TENSOR(input), TENSOR(weights), TENSOR(bias),
            EPILOGUE_PARAMETERS) {
    local float4 memory[STAGES * STAGE_BYTES / 16] __attribute__((aligned(128)));
    const uint ring = (uint)(size_t)memory;
    const uint item = get_local_id(0);
    const tile_origin origin = find_origin(&p);
    fetcher fetching = {(global const uint4 *)AT(input), (global const uint4 *)AT(weights)};
    start_fetching(&p, &fetching, origin, ring, STAGES - 1);

    const uint warp = item / 32;
    warp_tile own;
    own.column = warp % WARPS_ACROSS * FRAGMENTS_ACROSS * 8;
    own.row = warp / WARPS_ACROSS % WARPS_DOWN * FRAGMENTS_DOWN * 16;
    own.slice = SLICES > 1 ? warp / (WARPS_ACROSS * WARPS_DOWN) : 0;
    const int own_column = origin.column + own.column + item % 4 * RUN;
    start_from_biases(&p, AT(bias), &own, origin.group, own_column);

    const int steps = count_steps(&p);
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
        stage = next_stage(ring, stage);
    }

    if (SLICES > 1) {
        add_slices(&own, memory, item);
    }
    if (own.slice == 0) {
        const epilogue last = TAKE_EPILOGUE;
        conclude(&p, &last, &own, origin.group, origin.row + own.row + item % 32 / 4, own_column);
    }
}
