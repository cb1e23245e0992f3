#include "backends/opencl/gemm/weights.h"

#include "semantics/quantized.h"

#include <stdlib.h>
#include <string.h>

static bool is_quantized(const ulna_layer *layer) {
    return opencl_is_byte(layer->inputs[OPENCL_INPUT]);
}

static ulna_status check_quantized(const ulna_layer *layer, int32_t column_axis,
                                   ulna_error *reason) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const ulna_tensor *bias = ulna_optional_input(layer, OPENCL_BIAS);
    const ulna_quantization *scales = &w->quantization;
    if (!opencl_is_byte(layer->outputs[0]) || (w->type != ULNA_INT8 && w->type != ULNA_UINT8) ||
        !ulna_is_quantized(w) ||
        (scales->count && (scales->block_size || scales->axis != column_axis))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "8-bit inputs need 8-bit outputs, and 8-bit weights with a scale for "
                         "all or for each output channel");
    }
    if (!w->is_constant ||
        (bias && (!bias->is_constant || (bias->type != ULNA_INT32 && bias->type != ULNA_INT64)))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "8-bit inputs need constant weights, and a constant integer bias");
    }
    return ULNA_OK;
}

ulna_status ulna_opencl_check_encodings(const ulna_layer *layer, int32_t column_axis,
                                        ulna_error *reason) {
    const ulna_tensor *bias = ulna_optional_input(layer, OPENCL_BIAS);
    if (is_quantized(layer)) {
        return check_quantized(layer, column_axis, reason);
    }
    const bool is_float = opencl_is_float(layer->inputs[OPENCL_INPUT]) &&
                          opencl_is_float(layer->outputs[0]) && (!bias || opencl_is_float(bias));
    return is_float ? ULNA_OK : ULNA_UNSUPPORTED;
}

uint64_t ulna_opencl_packed_inputs(const ulna_layer *layer) {
    const uint64_t read_as_they_are =
        (1U << OPENCL_INPUT) | (is_quantized(layer) ? 0 : 1U << OPENCL_BIAS);
    return ~read_as_they_are;
}

static size_t bias_offset(const ulna_layer *layer, const opencl_weights *weights) {
    const size_t count = ulna_size_mul(weights->groups, opencl_group_elements(weights));
    return ulna_round_up(ulna_size_mul(count, opencl_weight_size(layer)), ULNA_CACHE_LINE);
}

size_t ulna_opencl_packed_weights_size(const ulna_layer *layer, const opencl_weights *weights) {
    const size_t channels = is_quantized(layer) ? weights->groups * weights->columns : 0;
    return ulna_size_add(bias_offset(layer, weights), channels * (sizeof(int32_t) + sizeof(float)));
}

// A sum that could leave 32 bits would no longer be exact.
static ulna_status pack_quantized(const ulna_layer *layer, const opencl_weights *weights,
                                  int16_t *values, int32_t *biases, ulna_error *error) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const ulna_tensor *bias = ulna_optional_input(layer, OPENCL_BIAS);
    const float input_scale = layer->inputs[OPENCL_INPUT]->quantization.scale;
    const size_t columns = weights->groups * weights->columns;
    float *factors = (float *)(biases + columns);
    for (size_t column = 0; column < columns; column++) {
        const float scale = ulna_scale_at(&w->quantization, column);
        const int32_t zero_point = ulna_zero_point_at(&w->quantization, column);
        const int64_t start = bias ? ulna_bias_in_sum_units(bias, column, input_scale, scale) : 0;
        int64_t room = INT32_MAX - llabs(ulna_clamp_int(start, INT32_MIN, INT32_MAX));
        for (size_t i = 0; i < weights->taps * weights->channels; i++) {
            const size_t at = (column * weights->column_stride) + (i * weights->channel_stride);
            const int stored = w->type == ULNA_INT8 ? ((const int8_t *)w->data)[at]
                                                    : ((const uint8_t *)w->data)[at];
            values[at] = (int16_t)(stored - zero_point);
            room -= 255 * abs(values[at]);
        }
        if (room <= 0) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "its sums could overflow 32 bits");
        }
        biases[column] = (int32_t)start;
        factors[column] =
            ulna_product_factor(input_scale, scale, layer->outputs[0]->quantization.scale);
    }
    return ULNA_OK;
}

static ulna_status convert(const opencl_model *model, const ulna_layer *layer, void *values,
                           ulna_error *error) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const ulna_tensor converted = {w->name, layer->inputs[OPENCL_INPUT]->type, w->shape,
                                   .data = values};
    const ulna_layer conversion = {.op = ULNA_OP_CONVERT,
                                   .name = layer->name,
                                   .desc = layer->desc,
                                   .input_count = 1,
                                   .inputs = &w,
                                   .output_count = 1,
                                   .outputs = (const ulna_tensor *[]){&converted}};
    return model->host->evaluate(model->host, &conversion, error);
}

// Strides count elements of `size` bytes, which is 2 or 4.
static void copy_line(char *to, size_t to_stride, const char *from, size_t from_stride,
                      size_t count, size_t size) {
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count && size == 2; i++) {
        ((uint16_t *)to)[i * to_stride] = ((const uint16_t *)from)[i * from_stride];
    }
    for (size_t i = 0; i < count && size == 4; i++) {
        ((uint32_t *)to)[i * to_stride] = ((const uint32_t *)from)[i * from_stride];
    }
}

static void arrange(const opencl_weights *weights, const char *values, size_t size, char *packed) {
    const size_t to_column_stride = weights->by_column ? opencl_depth(weights) : 1;
    const size_t to_depth_stride = weights->by_column ? 1 : opencl_padded_columns(weights);
    for (size_t column = 0; column < weights->groups * weights->columns; column++) {
        const size_t start = (column / weights->columns * opencl_group_elements(weights)) +
                             (column % weights->columns * to_column_stride);
        for (size_t tap = 0; tap < weights->taps; tap++) {
            const size_t to = start + (tap * opencl_tap_depth(weights) * to_depth_stride);
            const size_t from = (column * weights->column_stride) + (tap * weights->channels);
            copy_line(packed + (to * size), to_depth_stride, values + (from * size),
                      weights->channel_stride, weights->channels, size);
        }
    }
}

ulna_status ulna_opencl_pack_weights(const opencl_model *model, const ulna_layer *layer,
                                     const opencl_weights *weights, void *packed,
                                     ulna_error *error) {
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    const size_t size = opencl_weight_size(layer);
    if (ulna_size_mul(weights->groups, opencl_group_elements(weights)) > OPENCL_MOST_ELEMENTS) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "its packed weights would be too many");
    }
    if (opencl_is_float(w) && w->type == layer->inputs[OPENCL_INPUT]->type) {
        arrange(weights, w->data, size, packed);
        return ULNA_OK;
    }
    void *values = ulna_allocate(&model->host->allocator, ulna_tensor_count(w) * size);
    ULNA_NEED_MEMORY(values, error);
    void *biases = (char *)packed + bias_offset(layer, weights);
    const ulna_status status = is_quantized(layer)
                                   ? pack_quantized(layer, weights, values, biases, error)
                                   : convert(model, layer, values, error);
    if (status == ULNA_OK) {
        arrange(weights, values, size, packed);
    }
    ulna_release(&model->host->allocator, values);
    return status;
}

opencl_weights ulna_opencl_filters(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[OPENCL_WEIGHTS]->shape;
    return (opencl_weights){.groups = 1,
                            .columns = (size_t)shape->dims[0],
                            .taps = ulna_count_between(shape, 1, shape->rank - 1),
                            .channels = (size_t)shape->dims[shape->rank - 1],
                            .column_stride = ulna_count_between(shape, 1, shape->rank),
                            .channel_stride = 1,
                            .pack = 1};
}

size_t ulna_opencl_packed_filters_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    const opencl_weights weights = ulna_opencl_filters(layer);
    return ulna_opencl_packed_weights_size(layer, &weights);
}

ulna_status ulna_opencl_pack_filters(const opencl_model *model, const ulna_layer *layer,
                                     void *packed, ulna_error *error) {
    const opencl_weights weights = ulna_opencl_filters(layer);
    return ulna_opencl_pack_weights(model, layer, &weights, packed, error);
}

int ulna_opencl_pass_bias(const opencl_planner *planner, const opencl_weights *weights,
                          opencl_call *call) {
    const opencl_model *model = planner->model;
    const ulna_layer *layer = planner->layer;
    const ulna_type type = layer->inputs[OPENCL_INPUT]->type;
    const ulna_tensor *bias = ulna_optional_input(layer, OPENCL_BIAS);
    ulna_opencl_define_type(call, "INPUT", type);
    ulna_opencl_define_type(call, "BIAS", bias && !is_quantized(layer) ? bias->type : type);
    ulna_opencl_define(call, "WEIGHT_SIZE", (int64_t)opencl_weight_size(layer));
    ulna_opencl_define(call, "QUANTIZED", is_quantized(layer));
    ulna_opencl_define(call, "HALF_SUMS",
                       type == ULNA_FLOAT16 && model->fast_math && !model->matrix_units &&
                           model->device->has_half_arithmetic);
    if (is_quantized(layer)) {
        opencl_pass(call, ulna_opencl_packed(planner, bias_offset(layer, weights)));
        return (int)(weights->groups * weights->columns);
    }
    opencl_pass(call, ulna_opencl_input(planner, layer, OPENCL_BIAS));
    return bias ? (int)ulna_tensor_count(bias) : 0;
}
