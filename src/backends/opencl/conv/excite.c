// The two dense layers of a squeeze-and-excite block, as one launch with the scaling after them.
// The head is the second convolution, and its prologue is the first and the activation between.
#include "backends/opencl/kernels/excite.h"
#include "backends/opencl/conv/prologues.h"
#include "backends/opencl/fusion/formulas.h"
#include "backends/opencl/gemm/weights.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/matrix.h>

enum {
    MOST_HIDDEN_WEIGHTS = 1 << 17, // since every group reads them all
    WIDEST_TILE = 32,              // vectors
    GROUPS_PER_UNIT = 4,
};

// Whether a convolution has one pixel in and out, and constant weights of its input's float type.
static bool is_dense(const ulna_layer *conv) {
    const ulna_tensor *x = conv->inputs[OPENCL_INPUT];
    const ulna_tensor *w = conv->inputs[OPENCL_WEIGHTS];
    const ulna_window *window = &((const ulna_conv_desc *)conv->desc)->window;
    bool fits = opencl_is_float(x) && opencl_is_float(w) && w->type == x->type && w->is_constant &&
                x->shape.rank == 4 && ((const ulna_conv_desc *)conv->desc)->groups == 1 &&
                ulna_tensor_count(w) > 0;
    for (int32_t axis = 1; fits && axis < 3; axis++) {
        fits = x->shape.dims[axis] == 1 && w->shape.dims[axis] == 1 &&
               !window->pads_before[axis - 1] && !window->pads_after[axis - 1];
    }
    return fits;
}

bool ulna_opencl_can_excite(const ulna_layer *first, const ulna_layer *activation,
                            const ulna_layer *second) {
    const ulna_tensor *w = first->inputs[OPENCL_WEIGHTS];
    return is_dense(first) && is_dense(second) && w->shape.dims[0] <= EXCITE_MOST_HIDDEN &&
           ulna_tensor_count(w) <= MOST_HIDDEN_WEIGHTS && opencl_maps_floats(activation) &&
           first->inputs[OPENCL_INPUT]->type == second->inputs[OPENCL_INPUT]->type;
}

// Pixels are cut into enough chunks to fill the device; but past one group for each compute unit, a
// group should not read more of the hidden weights than of its image.
static size_t count_chunks(const opencl_device *device, const excite_parameters *p, size_t tiles,
                           size_t tile_channels, size_t rows) {
    const size_t pixels = (size_t)p->pixels;
    const size_t worthwhile = ulna_max_size(
        device->units / tiles, pixels * tile_channels / ((size_t)p->inputs * (size_t)p->hidden));
    const size_t wanted = ulna_min_size(GROUPS_PER_UNIT * device->units / tiles, worthwhile);
    return ulna_max_size(1, ulna_min_size(wanted, pixels / (4 * rows)));
}

// Sets the grid of a call that has its group size, and the parameters that count and divide.
static excite_parameters divide_work(const opencl_planner *planner, int lanes, opencl_call *call) {
    const size_t group_size = call->group_size;
    const opencl_weights weights = ulna_opencl_filters(planner->layer);
    const size_t images = (size_t)planner->layer->outputs[0]->shape.dims[0];
    const size_t vectors = weights.columns / (size_t)lanes;
    const size_t tiles = ulna_divide_up(vectors, ulna_min_size(WIDEST_TILE, group_size));
    const size_t width = ulna_divide_up(vectors, tiles);
    excite_parameters p = {
        .width = ulna_opencl_divisor(width),
        .channel_tiles = ulna_opencl_divisor(tiles),
        .inputs = (int)ulna_row_length(planner->fused.layers[0]->inputs[OPENCL_INPUT]),
        .hidden = (int)weights.channels,
        .channels = (int)weights.columns,
        .pixels = (int)(ulna_tensor_count(ulna_opencl_result(planner)) / images / weights.columns),
        .parts = 1,
        .weight_stride = (int)opencl_padded_columns(&weights),
    };
    while (2 * p.parts * p.hidden <= (int)group_size && p.parts * lanes < p.inputs) {
        p.parts *= 2;
    }
    const size_t chunks = count_chunks(planner->model->device, &p, images * tiles,
                                       width * (size_t)lanes, group_size / width);
    p.chunks = ulna_opencl_divisor(chunks);
    p.chunk = (int)ulna_divide_up((size_t)p.pixels, chunks);
    call->groups = images * tiles * chunks;
    return p;
}

static ulna_status launch(opencl_planner *planner, size_t group_size) {
    const ulna_layer *first = planner->fused.layers[0];
    const ulna_tensor *hidden_bias = ulna_optional_input(first, OPENCL_BIAS);
    const opencl_formula activation = ulna_opencl_formula(planner->fused.layers[1]);
    const opencl_weights weights = ulna_opencl_filters(planner->layer);
    const size_t inputs = ulna_row_length(first->inputs[OPENCL_INPUT]);
    const int lanes = ulna_opencl_lanes(planner, weights.columns | inputs,
                                        opencl_weight_size(first) == 2 ? 8 : 4);
    opencl_call call = {&ulna_opencl_excite_cl, .group_size = group_size, .needs_whole_group = true,
                        .stores_last = true};
    excite_parameters p = divide_work(planner, lanes, &call);
    p.has_hidden_bias = hidden_bias != NULL;
    p.alpha = activation.alpha;
    p.beta = activation.beta;
    for (size_t input = OPENCL_INPUT; input <= OPENCL_BIAS; input++) {
        opencl_pass(&call, ulna_opencl_input(planner, first, input));
    }
    opencl_pass(&call, ulna_opencl_packed(planner, 0));
    p.bias_count = ulna_opencl_pass_bias(planner, &weights, &call);
    ulna_opencl_define_type(&call, "HIDDEN_BIAS", hidden_bias ? hidden_bias->type : ULNA_FLOAT32);
    ulna_opencl_write(&call, "#define ACTIVATION %s\n", activation.text);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status plan(opencl_planner *planner) {
    ulna_status status = ULNA_UNSUPPORTED;
    for (size_t size = EXCITE_GROUP; size > 0 && status == ULNA_UNSUPPORTED; size /= 2) {
        status = launch(planner, size);
    }
    return status;
}

const opencl_implementation ulna_opencl_excite = {
    .name = "excite",
    .has_epilogue = true,
    .repeats_over_pixels = true,
    .host_inputs = ulna_opencl_packed_inputs,
    .packed_size = ulna_opencl_packed_filters_size,
    .pack = ulna_opencl_pack_filters,
    .plan = plan,
};
