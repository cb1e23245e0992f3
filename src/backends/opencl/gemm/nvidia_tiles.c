// The tiles of kernels/nvidia_gemm.cl and nvidia_hopper_gemm.cl, and what each is likely to cost.
#include "backends/opencl/gemm/gemm.h"

#include <math.h>

typedef struct tile {
    size_t rows, columns;
    size_t warps_down, warps_across, slices;
    size_t stages;
    bool is_for_hopper;
    size_t in_flight;
} tile;

#define HOPPER_TILE(rows, columns, stages, in_flight)                                              \
    { rows, columns, (rows) / 16, 1, 1, stages, true, in_flight }

// What a group may have of each compute unit's local memory, and all groups of its registers.
enum { HOPPER_LOCAL_MEMORY = 226 * 1024, HOPPER_REGISTERS = 65536 };

static const tile tiles[] = {
    {128, 64, 2, 2, 1, 3},       {128, 32, 4, 1, 1, 3},       {128, 16, 4, 1, 1, 2},
    {64, 64, 2, 2, 1, 3},        {64, 64, 1, 2, 2, 3},        {64, 32, 2, 1, 2, 4},
    {32, 32, 2, 2, 2, 5},        {32, 32, 1, 1, 4, 3},        {32, 16, 1, 1, 4, 4},
    {16, 16, 1, 1, 8, 3},        HOPPER_TILE(192, 192, 4, 1), HOPPER_TILE(192, 96, 3, 0),
    HOPPER_TILE(128, 256, 4, 1), HOPPER_TILE(128, 128, 3, 0), HOPPER_TILE(128, 96, 2, 0),
    HOPPER_TILE(128, 96, 4, 1),  HOPPER_TILE(64, 128, 3, 0),  HOPPER_TILE(64, 96, 5, 1),
    HOPPER_TILE(64, 64, 8, 1),   HOPPER_TILE(64, 64, 4, 1),   HOPPER_TILE(64, 32, 12, 1),
    HOPPER_TILE(256, 64, 3, 0),  HOPPER_TILE(64, 96, 9, 1),
};

static size_t group_size(const tile *t) {
    return 32 * t->warps_down * t->warps_across * t->slices;
}

static size_t sums_per_lane(const tile *t) {
    return t->rows * t->columns / (32 * t->warps_down * t->warps_across);
}

// In packs.
static size_t stage_depth(const tile *t) {
    return t->is_for_hopper ? 8 : 4 * t->slices;
}

static size_t local_memory(const tile *t, bool is_float32) {
    const size_t rests = t->is_for_hopper && is_float32 ? 2 * t->columns : 0;
    return (((t->rows + t->columns) * t->stages) + rests) * stage_depth(t) * 16;
}

// Of a work-item on Hopper. Float32 has a step's sums too, and 32 of rows. Addresses take some 32.
static size_t registers(const tile *t, bool is_float32) {
    return (is_float32 ? (2 * sums_per_lane(t)) + 32 : sums_per_lane(t)) + 32;
}

static bool fits(const opencl_device *device, const tile *t, bool is_float32) {
    if (!t->is_for_hopper) {
        return local_memory(t, is_float32) <= device->local_memory;
    }
    return device->is_hopper && local_memory(t, is_float32) <= HOPPER_LOCAL_MEMORY &&
           registers(t, is_float32) <= ulna_min_size(255, HOPPER_REGISTERS / group_size(t));
}

static bool is_pointwise(window_axis axis) {
    return axis.taps.value == 1 && axis.pad == 0 &&
           (int64_t)(axis.output.value - 1) * axis.stride < axis.input;
}

static void list_sums(opencl_call *call, size_t count) {
    ulna_opencl_write(call, "#define SUM_NAMES \"{%%0");
    for (size_t i = 1; i < count; i++) {
        ulna_opencl_write(call, ",%%%zu", i);
    }
    ulna_opencl_write(call, "}\"\n#define EACH_SUM(F) F(0)");
    for (size_t i = 1; i < count; i++) {
        ulna_opencl_write(call, ",F(%zu)", i);
    }
    ulna_opencl_write(call, "\n");
}

static int lanes_for(const opencl_planner *planner, const opencl_gemm *gemm, const tile *t) {
    const bool takes_eight = gemm->weights.pack == 8 && t->columns / t->warps_across % 32 == 0;
    return ulna_opencl_lanes(planner, gemm->weights.columns, takes_eight ? 8 : 4);
}

static void describe(const opencl_planner *planner, const void *problem, size_t choice,
                     opencl_call *call) {
    const tile *t = &tiles[choice];
    const opencl_gemm *gemm = problem;
    call->source =
        t->is_for_hopper ? &ulna_opencl_nvidia_hopper_gemm_cl : &ulna_opencl_nvidia_gemm_cl;
    call->is_for_hopper = t->is_for_hopper;
    call->groups = ulna_opencl_describe_gemm(planner, problem, t->rows, t->columns,
                                             lanes_for(planner, problem, t), call);
    call->group_size = group_size(t);
    call->needs_whole_group = true;
    ulna_opencl_define(call, "COLUMNS", (int64_t)t->columns);
    ulna_opencl_define(call, "WARPS_DOWN", (int64_t)t->warps_down);
    ulna_opencl_define(call, "WARPS_ACROSS", (int64_t)t->warps_across);
    ulna_opencl_define(call, "SLICES", (int64_t)t->slices);
    ulna_opencl_define(call, "STAGES", (int64_t)t->stages);
    ulna_opencl_define(call, "STAGE_DEPTH", (int64_t)stage_depth(t));
    ulna_opencl_define(call, "POINTWISE",
                       planner->layer->op != ULNA_OP_CONV_TRANSPOSE &&
                           is_pointwise(gemm->window.z) && is_pointwise(gemm->window.y) &&
                           is_pointwise(gemm->window.x));
    if (t->is_for_hopper) {
        ulna_opencl_define(call, "IN_FLIGHT", (int64_t)t->in_flight);
        list_sums(call, sums_per_lane(t));
    }
    // Where a tap is shallower than a step, neighbouring copies share their lines of memory.
    const opencl_weights *w = &gemm->weights;
    ulna_opencl_write(call, "#define INPUT_POLICY \"%s\"\n",
                      w->channels < 4 * w->pack ? "ca" : "cg");
}

// What the parts of a tile on Hopper cost, for halves and for float32. The first three take turns
// on a compute unit; the others are waits, which its resident groups go through side by side.
static const struct hopper_costs {
    double line, product, result; // for each line fetched and each sum, in a step; for each result
    double latency, step, split;  // of a fetch; in a step; in a step, for each column
    double start;
} hopper_costs[] = {{1.07, 0.0151, 0.096, 690, 29, 0, 490},
                    {3.4, 0.0625, 0.185, 840, 190, 2.6, 170}};

static double hopper_cost(const tile *t, bool is_float32, size_t turns, double steps) {
    const struct hopper_costs *each = &hopper_costs[is_float32];
    const size_t resident =
        ulna_min_size(HOPPER_LOCAL_MEMORY / local_memory(t, is_float32),
                      HOPPER_REGISTERS / group_size(t) / registers(t, is_float32));
    const double ahead = (double)(t->stages - 1 - (is_float32 ? 0 : t->in_flight));
    const double area = (double)(t->rows * t->columns);
    const double step = (each->line * (double)(t->rows + t->columns)) + (each->product * area);
    const double wait = (each->latency / ahead) + each->step + (each->split * (double)t->columns);
    return ((double)turns * ((steps * step) + (each->result * area))) +
           ((double)ulna_divide_up(turns, resident) * ((steps * wait) + each->start));
}

// In cycles of the busiest compute unit. The coefficients are fitted to timings on an H200.
static double cost(const opencl_planner *planner, const opencl_gemm *gemm, const tile *t) {
    const opencl_device *device = planner->model->device;
    const opencl_weights *w = &gemm->weights;
    // Results that are stored one by one each get a copy of the epilogue's code.
    const bool is_bloated = lanes_for(planner, gemm, t) == 1 && sums_per_lane(t) > 32;
    // Hopper's tiles are wide and deep, and would mostly multiply padding in a thin layer.
    const bool is_thin =
        t->is_for_hopper && (w->channels < w->pack || opencl_depth(w) < 8 * w->pack);
    if (is_thin || !fits(device, t, w->pack == 4) || is_bloated) {
        return INFINITY;
    }
    const size_t groups =
        w->groups * ulna_divide_up(gemm->rows, t->rows) * ulna_divide_up(w->columns, t->columns);
    const size_t turns = ulna_divide_up(groups, device->units);
    const double steps = (double)ulna_divide_up(opencl_depth(w) / w->pack, stage_depth(t));
    if (t->is_for_hopper) {
        return hopper_cost(t, w->pack == 4, turns, steps);
    }
    const double area = (double)(t->rows * t->columns);
    const double fetching = (double)(t->rows + t->columns);
    const double multiplying = w->pack == 4 ? area / 14 : 0; // halves take less than fetching
    const double step = (double)t->slices * (fetching + multiplying);
    const double ends = (area / 4) + (1.8 * (double)group_size(t));
    const double latency = 330;
    return ((double)turns * ((steps * step) + ends)) + (steps * latency);
}

void ulna_opencl_list_nvidia_tiles(const opencl_planner *planner, opencl_choices *choices) {
    choices->describe = describe;
    choices->count = ULNA_COUNT_OF(tiles);
    for (size_t i = 0; i < choices->count; i++) {
        choices->costs[i] = cost(planner, choices->problem, &tiles[i]);
    }
}
