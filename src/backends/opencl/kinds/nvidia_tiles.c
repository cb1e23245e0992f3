// The tiles of kernels/nvidia_gemm.cl, and what each is likely to cost.
#include "backends/opencl/kinds/gemm.h"

#include <math.h>

typedef struct tile {
    size_t rows, columns;
    size_t warps_down, warps_across, slices;
    size_t stages;
} tile;

static const tile tiles[] = {
    {128, 64, 2, 2, 1, 3}, {128, 32, 4, 1, 1, 3}, {128, 16, 4, 1, 1, 2}, {64, 64, 2, 2, 1, 3},
    {64, 64, 1, 2, 2, 3},  {64, 32, 2, 1, 2, 4},  {32, 32, 2, 2, 2, 5},  {32, 32, 1, 1, 4, 3},
    {32, 16, 1, 1, 4, 4},  {16, 16, 1, 1, 8, 3},
};

static size_t group_size(const tile *t) {
    return 32 * t->warps_down * t->warps_across * t->slices;
}

static size_t sums_per_lane(const tile *t) {
    return t->rows * t->columns / (32 * t->warps_down * t->warps_across);
}

static size_t local_memory(const tile *t) {
    return (t->rows + t->columns) * 64 * t->slices * t->stages;
}

static int lanes_for(const opencl_planner *planner, const opencl_gemm *gemm, const tile *t) {
    const bool takes_eight = gemm->weights.pack == 8 && t->columns / t->warps_across % 32 == 0;
    return ulna_opencl_lanes(planner, gemm->weights.columns, takes_eight ? 8 : 4);
}

static void describe(const opencl_planner *planner, const void *problem, size_t choice,
                     opencl_call *call) {
    const tile *t = &tiles[choice];
    call->source = &ulna_opencl_nvidia_gemm_cl;
    call->groups = ulna_opencl_describe_gemm(planner, problem, t->rows, t->columns,
                                             lanes_for(planner, problem, t), call);
    call->group_size = group_size(t);
    call->needs_whole_group = true;
    ulna_opencl_define(call, "COLUMNS", (int64_t)t->columns);
    ulna_opencl_define(call, "WARPS_DOWN", (int64_t)t->warps_down);
    ulna_opencl_define(call, "WARPS_ACROSS", (int64_t)t->warps_across);
    ulna_opencl_define(call, "SLICES", (int64_t)t->slices);
    ulna_opencl_define(call, "STAGES", (int64_t)t->stages);
    // Where a tap is shallower than a step, neighbouring copies share their lines of memory.
    const opencl_weights *w = &((const opencl_gemm *)problem)->weights;
    ulna_opencl_write(call, "#define INPUT_POLICY \"%s\"\n",
                      w->channels < 4 * w->pack ? "ca" : "cg");
}

// In cycles of the busiest compute unit. The coefficients are fitted to timings on an H200.
static double cost(const opencl_planner *planner, const opencl_gemm *gemm, const tile *t) {
    const opencl_device *device = planner->model->device;
    const opencl_weights *w = &gemm->weights;
    // Results that are stored one by one each get a copy of the epilogue's code.
    const bool is_bloated = lanes_for(planner, gemm, t) == 1 && sums_per_lane(t) > 32;
    if (local_memory(t) > device->local_memory || is_bloated) {
        return INFINITY;
    }
    const size_t groups =
        w->groups * ulna_divide_up(gemm->rows, t->rows) * ulna_divide_up(w->columns, t->columns);
    const double turns = (double)ulna_divide_up(groups, device->units);
    const double steps = (double)ulna_divide_up(opencl_depth(w) / w->pack, 4 * t->slices);
    const double area = (double)(t->rows * t->columns);
    const double fetching = (double)(t->rows + t->columns);
    const double multiplying = w->pack == 4 ? area / 14 : 0; // halves take less than fetching
    const double step = (double)t->slices * (fetching + multiplying);
    const double ends = (area / 4) + (1.8 * (double)group_size(t));
    const double latency = 330;
    return (turns * ((steps * step) + ends)) + (steps * latency);
}

void ulna_opencl_list_nvidia_tiles(const opencl_planner *planner, opencl_choices *choices) {
    choices->describe = describe;
    choices->count = ULNA_COUNT_OF(tiles);
    for (size_t i = 0; i < choices->count; i++) {
        choices->costs[i] = cost(planner, choices->problem, &tiles[i]);
    }
}
