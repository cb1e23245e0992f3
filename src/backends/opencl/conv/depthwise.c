// Convolutions with one filter for each channel.
#include "backends/opencl/kernels/depthwise.h"
#include "backends/opencl/conv/window.h"
#include "backends/opencl/gemm/weights.h"
#include "backends/opencl/registry.h"

#include <math.h>
#include <ulna/ops/matrix.h>

enum { MOST_TAPS = 81 }; // since the kernel unrolls them

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    const ulna_conv_desc *desc = layer->desc;
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    ULNA_TRY(ulna_opencl_conv.supports(model, layer, reason));
    const bool is_depthwise = w->shape.dims[0] == desc->groups && ulna_last_dim(w) == 1;
    return is_depthwise && w->shape.rank <= 4 && ulna_opencl_filters(layer).taps <= MOST_TAPS
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static const struct tile {
    size_t rows, columns;
} tiles[] = {{1, 1}, {1, 4}, {2, 2}, {4, 2}, {1, 7}, {2, 4}};

// The parameters, but for the bias. Returns the number of work-items.
static size_t divide_work(const opencl_planner *planner, const opencl_window *window,
                          struct tile tile, depthwise_parameters *p) {
    const ulna_tensor *x = planner->layer->inputs[OPENCL_INPUT];
    const size_t channels = ulna_row_length(x);
    const size_t lanes = (size_t)ulna_opencl_lanes(planner, channels, 4);
    *p = (depthwise_parameters){
        .y = window->y,
        .x = window->x,
        .channel_tiles = ulna_opencl_divisor(channels / lanes),
        .column_tiles =
            ulna_opencl_divisor(ulna_divide_up((size_t)window->x.output.value, tile.columns)),
        .row_tiles = ulna_opencl_divisor(ulna_divide_up((size_t)window->y.output.value, tile.rows)),
        .images = (int)x->shape.dims[0],
        .channels = (int)channels,
        .weight_stride = (int)ulna_round_up(channels, 4),
        .zero_point = x->quantization.zero_point,
    };
    return (size_t)p->images * (size_t)p->row_tiles.value * (size_t)p->column_tiles.value *
           (size_t)p->channel_tiles.value;
}

static void describe(const opencl_planner *planner, const void *problem, size_t choice,
                     opencl_call *call) {
    const opencl_window *window = problem;
    const struct tile tile = tiles[choice];
    const opencl_weights weights = ulna_opencl_filters(planner->layer);
    depthwise_parameters p;
    call->source = &ulna_opencl_depthwise_cl;
    call->items = divide_work(planner, window, tile, &p);
    call->group_size = 128;
    call->stores_last = true;
    opencl_pass(call, ulna_opencl_input(planner, planner->layer, OPENCL_INPUT));
    opencl_pass(call, ulna_opencl_packed(planner, 0));
    p.bias_count = ulna_opencl_pass_bias(planner, &weights, call);
    ulna_opencl_set_parameters(call, &p, sizeof p);
    ulna_opencl_define(call, "ROWS", (int64_t)tile.rows);
    ulna_opencl_define(call, "COLUMNS", (int64_t)tile.columns);
    ulna_opencl_define(call, "TAPS_Y", window->y.taps.value);
    ulna_opencl_define(call, "TAPS_X", window->x.taps.value);
    ulna_opencl_define(call, "STRIDE_Y", tile.rows > 1 ? window->y.stride : 0);
    ulna_opencl_define(call, "STRIDE_X", tile.columns > 1 ? window->x.stride : 0);
    ulna_opencl_add_epilogue(planner, call, p.channels / p.channel_tiles.value);
}

// The inputs that a tile reads along an axis, or infinity if its outputs would share none.
static double reach(window_axis axis, size_t outputs) {
    const bool shares = axis.dilation == 1 && axis.stride < axis.taps.value;
    return outputs == 1 || shares ? ((double)(outputs - 1) * axis.stride) + axis.taps.value
                                  : INFINITY;
}

// In loads of one work-item, times the turns that the device needs to get through them all.
// An estimate, not fitted to timings, which takes a store as two loads and four multiply-adds as
// one.
static double cost(const opencl_planner *planner, const opencl_window *window, struct tile tile) {
    depthwise_parameters p;
    const double items = (double)divide_work(planner, window, tile, &p);
    const double taps = window->y.taps.value * window->x.taps.value;
    const double pixels = (double)(tile.rows * tile.columns);
    const opencl_device *device = planner->model->device;
    const bool is_wide = taps > 25;
    const size_t most_rows = device->is_mobile ? 1 : 2; // of wide weights, in registers
    if ((is_wide && tile.rows > most_rows) || (device->is_mobile && pixels > 4)) {
        return INFINITY;
    }
    // On an H200, small tiles of a wide window take about twice as long as their count suggests.
    const double penalty = is_wide && pixels <= 4 ? 2 : 1;
    const double each = (reach(window->y, tile.rows) * reach(window->x, tile.columns)) + taps +
                        (pixels * (2 + (taps / 4)));
    return penalty * each * fmax(1, items / (double)(device->units * OPENCL_BUSY_ITEMS_PER_UNIT));
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_conv_desc *desc = layer->desc;
    const opencl_window window =
        ulna_opencl_window(layer, &desc->window, layer->inputs[OPENCL_WEIGHTS]->shape.dims + 1);
    opencl_choices choices = {describe, &window, ULNA_COUNT_OF(tiles)};
    for (size_t i = 0; i < choices.count; i++) {
        choices.costs[i] = cost(planner, &window, tiles[i]);
    }
    return ulna_opencl_launch_best(planner, &choices);
}

const opencl_implementation ulna_opencl_depthwise = {
    .name = "depthwise",
    .op = ULNA_OP_CONV,
    .has_epilogue = true,
    .host_inputs = ulna_opencl_packed_inputs,
    .supports = supports,
    .packed_size = ulna_opencl_packed_filters_size,
    .pack = ulna_opencl_pack_filters,
    .plan = plan,
};
