#include "backends/opencl/gemm/gemm.h"

#include <math.h>

enum { QUAD = 4, GROUP_SIZE = 64 };

void ulna_opencl_lay_out_gemm(const opencl_model *model, const ulna_layer *layer,
                              opencl_weights *weights) {
    weights->by_column = model->matrix_units && opencl_is_float(layer->inputs[OPENCL_INPUT]);
    weights->pack = weights->by_column ? 16 / opencl_weight_size(layer) : QUAD;
}

size_t ulna_opencl_describe_gemm(const opencl_planner *planner, const opencl_gemm *gemm,
                                 size_t rows, size_t columns, int lanes, opencl_call *call) {
    const opencl_weights *w = &gemm->weights;
    const bool is_batched = gemm->is_batched;
    const size_t tap_packs = opencl_tap_depth(w) / w->pack;
    const size_t row_tiles = ulna_divide_up(gemm->rows, rows);
    const size_t column_tiles = ulna_divide_up(w->columns, columns);
    call->stores_last = true;
    opencl_pass(call, gemm->input);
    opencl_pass(call, gemm->packed_weights);
    const gemm_parameters p = {
        .z = gemm->window.z,
        .y = gemm->window.y,
        .x = gemm->window.x,
        .rows = (int)gemm->rows,
        .columns = (int)w->columns,
        .depth = (int)(w->taps * tap_packs),
        .tap_packs = ulna_opencl_divisor(tap_packs),
        .row_tiles = ulna_opencl_divisor(row_tiles),
        .column_tiles = ulna_opencl_divisor(column_tiles),
        .groups = (int)w->groups,
        .input_pixel_step = (int)(tap_packs * (is_batched ? 1 : w->groups)),
        .input_group_step = (int)(tap_packs * (is_batched ? gemm->rows : 1)),
        .weight_group_step = (int)(opencl_group_elements(w) / w->pack),
        .output_row_step = (int)(w->columns * (is_batched ? 1 : w->groups)),
        .output_group_step = (int)(w->columns * (is_batched ? gemm->rows : 1)),
        .bias_group_step = is_batched ? 0 : (int)w->columns,
        .bias_count = ulna_opencl_pass_bias(planner, w, call),
        .zero_point = planner->layer->inputs[OPENCL_INPUT]->quantization.zero_point,
    };
    ulna_opencl_set_parameters(call, &p, sizeof p);
    ulna_opencl_define(call, "TRANSPOSED", planner->layer->op == ULNA_OP_CONV_TRANSPOSE);
    ulna_opencl_define(call, "VOLUME", gemm->window.is_volume);
    ulna_opencl_define(call, "ROWS", (int64_t)rows);
    ulna_opencl_add_epilogue(planner, call, lanes);
    return w->groups * row_tiles * column_tiles;
}

static const struct portable_tile {
    size_t rows, slices;
} portable_tiles[] = {{4, 1}, {8, 1}, {4, 4}, {4, 16}, {1, 16}};

static void describe_portable(const opencl_planner *planner, const void *problem, size_t choice,
                              opencl_call *call) {
    const opencl_gemm *gemm = problem;
    const struct portable_tile tile = portable_tiles[choice];
    const int lanes = ulna_opencl_lanes(planner, gemm->weights.columns, QUAD);
    call->source = &ulna_opencl_gemm_cl;
    call->items =
        ulna_opencl_describe_gemm(planner, gemm, tile.rows, QUAD, lanes, call) * tile.slices;
    call->group_size = GROUP_SIZE;
    call->needs_whole_group = tile.slices > 1;
    ulna_opencl_define(call, "SLICES", (int64_t)tile.slices);
}

// In instructions of one work-item, times the turns that the device needs to get through them all.
// Estimates, not timings: 40 for a pack of depth and 24 for each of its rows (16 are
// multiply-adds), 100 for starting and storing, and 150 more for adding up slices.
static double portable_cost(const opencl_device *device, const opencl_gemm *gemm,
                            struct portable_tile tile) {
    const opencl_weights *w = &gemm->weights;
    // 32 sums, 16 weights and the rows' positions would spill from a mobile GPU's registers.
    if (device->is_mobile && tile.rows > 4) {
        return INFINITY;
    }
    const double items = (double)w->groups * (double)ulna_divide_up(gemm->rows, tile.rows) *
                         (double)ulna_divide_up(w->columns, QUAD) * (double)tile.slices;
    const double packs = (double)ulna_divide_up(opencl_depth(w) / QUAD, tile.slices);
    const double each = (packs * (40 + (24 * (double)tile.rows))) + (tile.slices > 1 ? 250 : 100);
    return each * fmax(1, items / (double)(device->units * OPENCL_BUSY_ITEMS_PER_UNIT));
}

static void list_portable_tiles(const opencl_device *device, opencl_choices *choices) {
    choices->describe = describe_portable;
    choices->count = ULNA_COUNT_OF(portable_tiles);
    for (size_t i = 0; i < choices->count; i++) {
        choices->costs[i] = portable_cost(device, choices->problem, portable_tiles[i]);
    }
}

ulna_status ulna_opencl_launch_gemm(opencl_planner *planner, const opencl_gemm *gemm) {
    opencl_choices choices = {.problem = gemm};
    if (gemm->weights.by_column) {
        ulna_opencl_list_nvidia_tiles(planner, &choices);
    } else {
        list_portable_tiles(planner->model->device, &choices);
    }
    return ulna_opencl_launch_best(planner, &choices);
}
