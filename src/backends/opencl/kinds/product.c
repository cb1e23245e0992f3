#include "backends/opencl/kinds/product.h"

#include <math.h>

enum { QUAD = 4, GROUP_SIZE = 64 };

void ulna_opencl_lay_out_product(const opencl_model *model, const ulna_layer *layer,
                                 opencl_weights *weights) {
    weights->by_column = model->matrix_units && opencl_is_float(layer->inputs[OPENCL_INPUT]);
    weights->pack = weights->by_column ? 16 / opencl_weight_size(layer) : QUAD;
}

size_t ulna_opencl_describe_product(const opencl_planner *planner, const opencl_product *product,
                                    size_t rows, size_t columns, int lanes, opencl_call *call) {
    const opencl_weights *w = &product->weights;
    const bool is_batched = product->is_batched;
    const size_t tap_packs = opencl_tap_depth(w) / w->pack;
    const size_t row_tiles = ulna_divide_up(product->rows, rows);
    const size_t column_tiles = ulna_divide_up(w->columns, columns);
    opencl_pass(call, product->input);
    opencl_pass(call, product->packed_weights);
    const product_parameters p = {
        .y = product->window.y,
        .x = product->window.x,
        .rows = (int)product->rows,
        .columns = (int)w->columns,
        .depth = (int)(w->taps * tap_packs),
        .tap_packs = ulna_opencl_divisor(tap_packs),
        .row_tiles = ulna_opencl_divisor(row_tiles),
        .column_tiles = ulna_opencl_divisor(column_tiles),
        .groups = (int)w->groups,
        .input_pixel_step = (int)(tap_packs * (is_batched ? 1 : w->groups)),
        .input_group_step = (int)(tap_packs * (is_batched ? product->rows : 1)),
        .weight_group_step = (int)(opencl_group_elements(w) / w->pack),
        .output_row_step = (int)(w->columns * (is_batched ? 1 : w->groups)),
        .output_group_step = (int)(w->columns * (is_batched ? product->rows : 1)),
        .bias_group_step = is_batched ? 0 : (int)w->columns,
        .bias_count = ulna_opencl_pass_bias(planner, w, call),
        .zero_point = planner->layer->inputs[OPENCL_INPUT]->quantization.zero_point,
    };
    ulna_opencl_set_parameters(call, &p, sizeof p);
    ulna_opencl_define(call, "TRANSPOSED", planner->layer->op == ULNA_OP_CONV_TRANSPOSE);
    ulna_opencl_define(call, "ROWS", (int64_t)rows);
    ulna_opencl_add_tail(planner, call, lanes);
    return w->groups * row_tiles * column_tiles;
}

static const struct portable_tile {
    size_t rows, slices;
} portable_tiles[] = {{4, 1}, {8, 1}, {4, 4}, {4, 16}, {1, 16}};

static void describe_portable(const opencl_planner *planner, const void *problem, size_t choice,
                              opencl_call *call) {
    const opencl_product *product = problem;
    const struct portable_tile tile = portable_tiles[choice];
    const int lanes = ulna_opencl_lanes(planner, product->weights.columns, QUAD);
    call->source = &ulna_opencl_product_cl;
    call->items =
        ulna_opencl_describe_product(planner, product, tile.rows, QUAD, lanes, call) * tile.slices;
    call->group_size = GROUP_SIZE;
    call->needs_whole_group = tile.slices > 1;
    ulna_opencl_define(call, "SLICES", (int64_t)tile.slices);
}

// In instructions of one work-item, times the turns that the device needs to get through them all.
static double portable_cost(const opencl_device *device, const opencl_product *product,
                            struct portable_tile tile) {
    const opencl_weights *w = &product->weights;
    const double items = (double)w->groups * (double)ulna_divide_up(product->rows, tile.rows) *
                         (double)ulna_divide_up(w->columns, QUAD) * (double)tile.slices;
    const double steps = (double)ulna_divide_up(opencl_depth(w) / QUAD, tile.slices);
    const double each = (steps * (40 + (24 * (double)tile.rows))) + (tile.slices > 1 ? 250 : 100);
    return each * fmax(1, items / (double)(device->units * 512));
}

static void list_portable_tiles(const opencl_device *device, opencl_choices *choices) {
    choices->describe = describe_portable;
    choices->count = ULNA_COUNT_OF(portable_tiles);
    for (size_t i = 0; i < choices->count; i++) {
        choices->costs[i] = portable_cost(device, choices->problem, portable_tiles[i]);
    }
}

ulna_status ulna_opencl_launch_product(opencl_planner *planner, const opencl_product *product) {
    opencl_choices choices = {.problem = product};
    if (product->weights.by_column) {
        ulna_opencl_list_nvidia_tiles(planner, &choices);
    } else {
        list_portable_tiles(planner->model->device, &choices);
    }
    return ulna_opencl_launch_best(planner, &choices);
}
