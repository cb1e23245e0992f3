// Resizing and padding. Each output position of an axis that changes has a sample, which says where
// its inputs are.
#include "backends/opencl/ops/words.h"
#include "backends/opencl/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/moving.h>
#include <ulna/ops/sampling.h>

enum { PAD_VALUE = 2 };

static ulna_resize_axis resized_axis(const ulna_layer *layer, int32_t axis) {
    return ulna_resize_axis_of(layer->desc, layer->inputs, &layer->outputs[0]->shape, axis);
}

static bool is_sampled(const ulna_layer *layer, int32_t axis) {
    return layer->op == ULNA_OP_RESIZE
               ? resized_axis(layer, axis).resized
               : ulna_pad_amount(layer->inputs, axis, 0) || ulna_pad_amount(layer->inputs, axis, 1);
}

// These two give positions along the axis.
static ulna_resize_pair resized_source(const ulna_layer *layer, int32_t axis, int64_t index) {
    const ulna_resize_desc *desc = layer->desc;
    const ulna_resize_axis along = resized_axis(layer, axis);
    const float source = ulna_resize_source(desc, &along, index);
    if (desc->coordinates == ULNA_CROP && !(source >= 0 && source <= (float)(along.in - 1))) {
        return (ulna_resize_pair){-1};
    }
    return desc->interpolation == ULNA_SAMPLE_LINEAR
               ? ulna_resize_linear(desc, &along, index)
               : (ulna_resize_pair){ulna_resize_nearest(desc, &along, index)};
}

static ulna_resize_pair padded_source(const ulna_layer *layer, int32_t axis, int64_t index) {
    const ulna_pad_mode mode = ((const ulna_pad_desc *)layer->desc)->mode;
    const ulna_padded_axis along = ulna_padded_axis_of(layer->inputs, axis);
    const int64_t source = ulna_pad_source(mode, index - along.before, along.kept);
    return (ulna_resize_pair){source < 0 ? source : along.first + source};
}

static void list_samples(const ulna_layer *layer, int32_t axis, size_t stride, sample *samples) {
    for (int64_t i = 0; i < layer->outputs[0]->shape.dims[axis]; i++) {
        const ulna_resize_pair pair = layer->op == ULNA_OP_RESIZE ? resized_source(layer, axis, i)
                                                                  : padded_source(layer, axis, i);
        samples[i] = (sample){pair.low < 0 ? -1 : (int)((size_t)pair.low * stride),
                              (int)((size_t)pair.high * stride), pair.fraction};
    }
}

// The axes from this one on are only copied.
static int32_t first_copied_axis(const ulna_layer *layer) {
    int32_t axis = layer->inputs[0]->shape.rank;
    while (axis > 0 && !is_sampled(layer, axis - 1)) {
        axis--;
    }
    return axis;
}

static size_t copied_elements(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return ulna_count_between(shape, first_copied_axis(layer), shape->rank);
}

// Completes the parameters, and passes the input and the table. `copied` is the size of the
// innermost axes that are only copied, in the units that the kernel counts: words or elements.
static ulna_status pass_samples(opencl_planner *planner, size_t copied, sampling_parameters *p,
                                opencl_call *call) {
    const ulna_layer *layer = planner->layer;
    const ulna_shape *output = &layer->outputs[0]->shape;
    size_t size = sizeof(sample);
    for (int32_t axis = 0; axis < output->rank; axis++) {
        size += is_sampled(layer, axis) ? (size_t)output->dims[axis] * sizeof(sample) : 0;
    }
    sample *samples = planner->model->host->reserve_step(planner->step, size);
    ULNA_NEED_MEMORY(samples, planner->error);
    int rank = 0;
    size_t first = 0;
    size_t stride = 1;
    for (int32_t axis = first_copied_axis(layer) - 1; axis >= 0; axis--) {
        const size_t length = (size_t)output->dims[axis];
        if (!is_sampled(layer, axis)) {
            copied *= length;
            continue;
        }
        p->axes[rank++] = (sampled_axis){ulna_opencl_divisor(copied), ulna_opencl_divisor(length),
                                         (int)stride, (int)first};
        list_samples(layer, axis, stride * copied, samples + first);
        stride *= copied * (size_t)layer->inputs[0]->shape.dims[axis];
        first += length;
        copied = 1;
    }
    p->outer_stride = (int)stride;
    opencl_place table = ulna_opencl_scratch(planner, size);
    table.contents = samples;
    ulna_opencl_define(call, "AXES", rank);
    ulna_opencl_set_parameters(call, p, sizeof *p);
    opencl_pass(call, ulna_opencl_input(planner, layer, 0));
    opencl_pass(call, table);
    return ULNA_OK;
}

static bool has_variable_filler(const ulna_layer *layer) {
    const ulna_tensor *value = layer->op == ULNA_OP_PAD ? layer->inputs[PAD_VALUE] : NULL;
    return value && !value->is_constant;
}

static ulna_status plan_picks(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const size_t size = opencl_element_size(layer->outputs[0]);
    const size_t run = copied_elements(layer) * size;
    opencl_call call = {&ulna_opencl_pick_cl, .group_size = 256};
    const size_t word = ulna_opencl_define_word(&call, has_variable_filler(layer) ? size : run);
    call.items = ulna_tensor_bytes(layer->outputs[0]) / word;
    ULNA_TRY(pass_samples(planner, run / word, &(sampling_parameters){(int)call.items}, &call));
    opencl_pass(&call, has_variable_filler(layer) ? ulna_opencl_input(planner, layer, PAD_VALUE)
                                                  : ulna_opencl_packed(planner, 0));
    opencl_pass_output(&call, ulna_opencl_output(planner, 0));
    return ulna_opencl_launch(planner, &call);
}

static ulna_status plan_blends(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_quantization *from = &layer->inputs[0]->quantization;
    const ulna_tensor *y = layer->outputs[0];
    const size_t copied = copied_elements(layer);
    const int lanes = ulna_opencl_lanes(planner, copied, 4);
    sampling_parameters p = {.count = (int)ulna_tensor_count(y),
                             .outside = ((const ulna_resize_desc *)layer->desc)->outside_value,
                             .factor = 1};
    if (opencl_maps_bytes(layer)) {
        p.zero_point = (float)from->zero_point;
        p.outside /= from->scale;
        p.factor = ulna_sum_factor(from->scale, y->quantization.scale, 1);
    }
    opencl_call call = {&ulna_opencl_blend_cl, .items = (size_t)(p.count / lanes),
                        .group_size = 256};
    ulna_opencl_define_type(&call, "INPUT", layer->inputs[0]->type);
    ULNA_TRY(pass_samples(planner, copied, &p, &call));
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status supports_nearest(const opencl_model *model, const ulna_layer *layer,
                                    ulna_error *reason) {
    (void)model;
    return ((const ulna_resize_desc *)layer->desc)->interpolation == ULNA_SAMPLE_NEAREST
               ? ulna_check_movable(layer, reason)
               : ULNA_UNSUPPORTED;
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    const bool fills = layer->op == ULNA_OP_PAD
                           ? !has_variable_filler(layer)
                           : ((const ulna_resize_desc *)layer->desc)->coordinates == ULNA_CROP;
    return fills ? OPENCL_WIDEST_WORD : 0;
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    if (!packed_size(model, layer)) {
        return ULNA_OK;
    }
    if (layer->op == ULNA_OP_PAD) {
        return ulna_opencl_pack_filler(model, layer, layer->inputs[PAD_VALUE], packed, error);
    }
    float outside = ((const ulna_resize_desc *)layer->desc)->outside_value;
    const ulna_tensor value = {.type = ULNA_FLOAT32, .data = &outside};
    return ulna_opencl_pack_filler(model, layer, &value, packed, error);
}

static ulna_status supports_linear(const opencl_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    (void)model;
    const ulna_resize_desc *desc = layer->desc;
    if (desc->interpolation == ULNA_SAMPLE_NEAREST) {
        return ULNA_UNSUPPORTED;
    }
    if (desc->interpolation == ULNA_SAMPLE_CUBIC || desc->antialias) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it is cubic or antialiased");
    }
    return opencl_maps_floats(layer) || opencl_maps_bytes(layer) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status supports_pad(const opencl_model *model, const ulna_layer *layer,
                                ulna_error *reason) {
    (void)model;
    if (has_variable_filler(layer) &&
        !ulna_same_encoding(layer->inputs[PAD_VALUE], layer->inputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its value is neither constant nor encoded as its input is");
    }
    return ulna_check_movable(layer, reason);
}

const opencl_implementation ulna_opencl_nearest_resize = {
    .name = "nearest_resize",
    .op = ULNA_OP_RESIZE,
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports_nearest,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan_picks,
};

const opencl_implementation ulna_opencl_linear_resize = {
    .name = "linear_resize",
    .op = ULNA_OP_RESIZE,
    .has_epilogue = true,
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports_linear,
    .plan = plan_blends,
};

const opencl_implementation ulna_opencl_pad = {
    .name = "pad",
    .op = ULNA_OP_PAD,
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports_pad,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan_picks,
};
