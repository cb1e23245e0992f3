// Weight-only quantisation: floats times a constant matrix that stays in 4 or 8 bits on the device.
// A few rows are multiplied with it as it is. For more, it is first dequantised into scratch for
// the GEMM.
#include "backends/opencl/kernels/weight_only.h"
#include "backends/opencl/gemm/gemm.h"
#include "backends/opencl/ops/sharing.h"
#include "backends/opencl/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/matrix.h>

// An estimate of where reading the weights again for each tile of rows costs as much as
// dequantising them.
enum { TILE_ROWS = 4, MOST_DIRECT_ROWS = 16 };

static int32_t depth_axis(const ulna_layer *layer) {
    return ((const ulna_matmul_desc *)layer->desc)->transpose_b;
}

static opencl_weights weights_of(const ulna_layer *layer) {
    const int64_t *dims = layer->inputs[OPENCL_WEIGHTS]->shape.dims;
    const size_t depth = (size_t)dims[depth_axis(layer)];
    const size_t columns = (size_t)dims[!depth_axis(layer)];
    return (opencl_weights){.groups = 1,
                            .columns = columns,
                            .taps = 1,
                            .channels = depth,
                            .column_stride = depth_axis(layer) ? depth : 1,
                            .channel_stride = depth_axis(layer) ? 1 : columns};
}

// A layer that is known to have many rows is left to ulna_opencl_matmul, which dequantises once.
static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const ulna_quantization *scales = &w->quantization;
    ULNA_TRY(ulna_opencl_matmul.supports(model, layer, reason));
    if (!opencl_maps_floats(layer) || ((const ulna_matmul_desc *)layer->desc)->transpose_a ||
        !ulna_is_quantized(w) || ulna_type_bits(w->type) > 8 || w->shape.rank != 2 ||
        ulna_tensor_count(w) == 0) {
        return ULNA_UNSUPPORTED;
    }
    const opencl_weights weights = weights_of(layer);
    const bool has_whole_spans =
        !scales->count ||
        (scales->block_size ? scales->axis == depth_axis(layer) && scales->block_size % SPAN == 0
                            : scales->axis != depth_axis(layer));
    const int64_t results = ulna_shape_count(&layer->outputs[0]->shape);
    return has_whole_spans && weights.channels % SPAN == 0 &&
                   results <= (int64_t)(MOST_DIRECT_ROWS * weights.columns)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static weight_layout layout_of(const ulna_layer *layer) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const opencl_weights weights = weights_of(layer);
    const size_t spans = weights.channels / SPAN;
    const size_t block_size = w->quantization.count ? (size_t)w->quantization.block_size : 0;
    const size_t block_spans = block_size ? block_size / SPAN : spans;
    const size_t blocks = ulna_divide_up(spans, block_spans);
    const size_t scales = ulna_tensor_bytes(w) / 4;
    return (weight_layout){.columns = (int)weights.columns,
                           .spans = (int)spans,
                           .blocks = (int)blocks,
                           .block_spans = ulna_opencl_divisor(block_spans),
                           .scales = (int)scales,
                           .zero_points = (int)(scales + (weights.columns * blocks))};
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    const weight_layout layout = layout_of(layer);
    return ((size_t)layout.zero_points * 4) + ((size_t)layout.columns * (size_t)layout.blocks);
}

static void pack_scales(const ulna_layer *layer, int64_t least, char *packed) {
    const ulna_quantization *own = &layer->inputs[OPENCL_WEIGHTS]->quantization;
    const weight_layout layout = layout_of(layer);
    const size_t columns = (size_t)layout.columns;
    const size_t blocks = (size_t)layout.blocks;
    float *scales = (float *)packed + layout.scales;
    uint8_t *zero_points = (uint8_t *)packed + ((size_t)layout.zero_points * 4);
    for (size_t i = 0; i < columns * blocks; i++) {
        const size_t from = depth_axis(layer) ? i : (i % blocks * columns) + (i / blocks);
        scales[i] = ulna_scale_at(own, from);
        zero_points[i] = (uint8_t)(ulna_zero_point_at(own, from) - least);
    }
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    (void)model;
    (void)error;
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const opencl_weights weights = weights_of(layer);
    const size_t bits = ulna_type_bits(w->type);
    const int64_t least = ulna_type_range(w->type).min;
    const uint8_t *stored = w->data;
    uint8_t *values = packed;
    for (size_t column = 0, to = 0; column < weights.columns; column++) {
        for (size_t i = 0; i < weights.channels; i++, to += bits) {
            const size_t from =
                ((column * weights.column_stride) + (i * weights.channel_stride)) * bits;
            const int64_t value = ((stored[from / 8] >> (from % 8)) - least) & ((1 << bits) - 1);
            values[to / 8] |= (uint8_t)(value << (to % 8));
        }
    }
    pack_scales(layer, least, packed);
    return ULNA_OK;
}

static void pass_weights(const opencl_planner *planner, opencl_call *call) {
    const ulna_tensor *w = planner->layer->inputs[OPENCL_WEIGHTS];
    ulna_opencl_define(call, "BITS", (int64_t)ulna_type_bits(w->type));
    opencl_pass(call, ulna_opencl_packed(planner, 0));
}

static ulna_status multiply_directly(opencl_planner *planner, const opencl_gemm *gemm) {
    const size_t tile_rows = gemm->rows == 1 ? 1 : TILE_ROWS;
    const int lanes = ulna_opencl_lanes(planner, gemm->weights.columns, 4);
    const size_t column_tiles = gemm->weights.columns / (size_t)lanes;
    const size_t tasks = column_tiles * ulna_divide_up(gemm->rows, tile_rows);
    opencl_call call = {&ulna_opencl_weight_only_cl, .stores_last = true};
    weight_only_parameters p = {
        .weights = layout_of(planner->layer),
        // One span is work enough for a part, so its terms are counted in fours.
        .sharing = ulna_opencl_share(planner, &call, tasks, gemm->weights.channels / 4, true),
        .column_tiles = ulna_opencl_divisor(column_tiles),
        .rows = (int)gemm->rows,
    };
    opencl_pass(&call, gemm->input);
    pass_weights(planner, &call);
    p.bias_count = ulna_opencl_pass_bias(planner, &gemm->weights, &call);
    ulna_opencl_define(&call, "ROWS", (int64_t)tile_rows);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status dequantize(opencl_planner *planner, opencl_gemm *gemm) {
    const ulna_layer *layer = planner->layer;
    const size_t columns = opencl_padded_columns(&gemm->weights);
    const size_t spans = gemm->weights.channels / SPAN;
    const dequantize_parameters p = {
        .weights = layout_of(layer),
        .count = (int)(columns * spans),
        .by_column = gemm->weights.by_column,
        .inner = ulna_opencl_divisor(gemm->weights.by_column ? spans : columns)};
    gemm->packed_weights = ulna_opencl_scratch(
        planner, ulna_size_mul(columns * gemm->weights.channels, opencl_weight_size(layer)));
    opencl_call call = {&ulna_opencl_dequantize_cl, .items = (size_t)p.count, .group_size = 128};
    ulna_opencl_define_type(&call, "OUTPUT", layer->inputs[OPENCL_INPUT]->type);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    pass_weights(planner, &call);
    opencl_pass_output(&call, gemm->packed_weights);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    opencl_gemm gemm = {.weights = weights_of(layer),
                        .is_batched = true,
                        .input = ulna_opencl_input(planner, layer, OPENCL_INPUT)};
    ulna_opencl_lay_out_gemm(planner->model, layer, &gemm.weights);
    gemm.rows = ulna_tensor_count(layer->outputs[0]) / gemm.weights.columns;
    gemm.window = ulna_opencl_plain_window(gemm.rows);
    const size_t count = opencl_group_elements(&gemm.weights);
    const bool fits_as_floats = count <= OPENCL_MOST_ELEMENTS &&
                                count <= planner->model->device->largest_buffer / 2 / sizeof(float);
    if (gemm.rows <= MOST_DIRECT_ROWS || !fits_as_floats) {
        return multiply_directly(planner, &gemm);
    }
    ULNA_TRY(dequantize(planner, &gemm));
    return ulna_opencl_launch_gemm(planner, &gemm);
}

const opencl_implementation ulna_opencl_weight_only = {
    .name = "weight_only",
    .op = ULNA_OP_MATMUL,
    .has_epilogue = true,
    .host_inputs = ulna_opencl_packed_inputs,
    .supports = supports,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan,
};
