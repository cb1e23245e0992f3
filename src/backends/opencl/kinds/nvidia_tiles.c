// The tiles of kernels/nvidia_product.cl, and what each is likely to cost.
#include "backends/opencl/kinds/product.h"

#include <math.h>

typedef struct tile {
    size_t rows, columns;
    size_t warps_down, warps_across, slices;
    size_t stages;
    bool cached;
} tile;

static const tile tiles[] = {
    {128, 128, 2, 2, 1, 3},      {128, 128, 2, 4, 1, 3}, {128, 64, 2, 2, 1, 3},
    {128, 64, 4, 2, 1, 3},       {64, 64, 2, 2, 1, 3},   {128, 32, 4, 1, 1, 3},
    {128, 16, 4, 1, 1, 2},       {64, 32, 4, 1, 1, 3},   {64, 64, 2, 2, 2, 3},
    {64, 32, 2, 1, 2, 4},        {32, 32, 1, 1, 4, 3},   {32, 32, 2, 2, 2, 5},
    {32, 16, 1, 1, 4, 4},        {16, 16, 1, 1, 8, 3},   {128, 64, 2, 2, 1, 3, true},
    {128, 32, 4, 1, 1, 3, true}, {64, 128, 2, 2, 1, 3},  {32, 32, 2, 2, 1, 4},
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

static int lanes_for(const opencl_planner *planner, const opencl_product *product, const tile *t) {
    const bool takes_eight = product->weights.pack == 8 && t->columns / t->warps_across % 32 == 0;
    return ulna_opencl_lanes(planner, product->weights.columns, takes_eight ? 8 : 4);
}

static void describe(const opencl_planner *planner, const void *problem, size_t choice,
                     opencl_call *call) {
    const tile *t = &tiles[choice];
    call->source = &ulna_opencl_nvidia_product_cl;
    call->groups = ulna_opencl_describe_product(planner, problem, t->rows, t->columns,
                                                lanes_for(planner, problem, t), call);
    call->group_size = group_size(t);
    call->needs_whole_group = true;
    ulna_opencl_define(call, "COLUMNS", (int64_t)t->columns);
    ulna_opencl_define(call, "WARPS_DOWN", (int64_t)t->warps_down);
    ulna_opencl_define(call, "WARPS_ACROSS", (int64_t)t->warps_across);
    ulna_opencl_define(call, "SLICES", (int64_t)t->slices);
    ulna_opencl_define(call, "STAGES", (int64_t)t->stages);
    ulna_opencl_write(call, "#define COPY_INPUT %s\n",
                      t->cached ? "start_cached_copy" : "start_copy");
}

// In cycles of the busiest compute unit.
static double cost(const opencl_planner *planner, const opencl_product *product, const tile *t) {
    const opencl_device *device = planner->model->device;
    const opencl_weights *w = &product->weights;
    const bool is_split = w->pack == 4 && !planner->model->fast_math;
    const size_t most_sums = lanes_for(planner, product, t) == 1 ? 32 : (is_split ? 64 : 128);
    if (local_memory(t) > device->local_memory || sums_per_lane(t) > most_sums) {
        return INFINITY;
    }
    const size_t groups =
        w->groups * ulna_divide_up(product->rows, t->rows) * ulna_divide_up(w->columns, t->columns);
    const double turns = (double)ulna_divide_up(groups, device->units);
    const double steps = (double)ulna_divide_up(opencl_depth(w) / w->pack, 4 * t->slices);
    const double area = (double)(t->rows * t->columns);
    const double multiplying = area * (double)t->slices / (is_split ? 20 : 40);
    const double fetching = (double)((t->rows + t->columns) * 64 * t->slices) / 40;
    const double step = fmax(multiplying, fetching);
    return (turns * ((steps * step) + (area / 8) + 100)) + (steps * 150);
}

void ulna_opencl_list_nvidia_tiles(const opencl_planner *planner, opencl_choices *choices) {
    choices->describe = describe;
    choices->count = ULNA_COUNT_OF(tiles);
    for (size_t i = 0; i < choices->count; i++) {
        choices->costs[i] = cost(planner, choices->problem, &tiles[i]);
    }
}
