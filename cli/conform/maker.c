#include "conform/maker.h"

#include <math.h>
#include <stdlib.h>

static double next_fraction(uint64_t *random) {
    *random = (*random * 6364136223846793005U) + 1442695040888963407U; // Knuth's MMIX generator
    return (double)(*random >> 32) * 0x1p-32;
}

int32_t pick(maker *m, int32_t low, int32_t high) {
    return low + (int32_t)(next_fraction(&m->random) * (high - low + 1));
}

bool coin(maker *m) {
    return pick(m, 0, 1);
}

float pick_real(maker *m, float low, float high) {
    return low + ((high - low) * (float)next_fraction(&m->random));
}

int64_t open_size(maker *m, int32_t low, int32_t high) {
    return m->is_open ? ULNA_UNKNOWN : pick(m, low, high);
}

ulna_shape some_shape(maker *m, int32_t min_rank, int32_t max_rank) {
    ulna_shape shape = {.rank = pick(m, min_rank, max_rank)};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const bool is_last = axis == shape.rank - 1;
        shape.dims[axis] =
            axis == 0 && !is_last ? open_size(m, 1, 3) : pick(m, 1, is_last && coin(m) ? 70 : 5);
    }
    return shape;
}

int32_t some_axis(maker *m, const ulna_shape *shape) {
    return pick(m, -shape->rank, shape->rank - 1);
}

void fill_array(array *values, value_range range, uint64_t *random) {
    const bool is_whole = !ulna_type_is_float(values->type);
    const double width = range.high - range.low + is_whole;
    for (size_t i = 0, count = array_numbers(values); i < count; i++) {
        const double number = range.low + (width * next_fraction(random));
        array_store(values, i, is_whole ? floor(number) : number);
    }
}

// Spreads the type's whole range over real values of about -reach to reach.
static ulna_quantization some_quantization(maker *m, ulna_type type, float reach) {
    const double low = type_lowest(type);
    const double high = type_highest(type);
    const int32_t shift = ulna_type_bits(type) == 8 ? pick(m, -30, 30) : 0;
    return (ulna_quantization){(float)(reach * pick_real(m, 1.5F, 2.5F) / (high - low)),
                               (int32_t)ceil((low + high) / 2) + shift};
}

static value_range range_for(const ulna_tensor_info *info, float reach) {
    if (ulna_type_is_float(info->type)) {
        return (value_range){-reach, reach};
    }
    const double most = info->quantization.scale != 0 || info->quantization.count ? INFINITY : 9;
    return (value_range){fmax(type_lowest(info->type), -most),
                         fmin(type_highest(info->type), most)};
}

static const ulna_tensor *add_input(maker *m, const ulna_tensor_info *info, value_range range) {
    if (m->input_count == MOST_INPUTS) {
        return NULL;
    }
    m->ranges[m->input_count++] = range;
    return ulna_add_input(m->network, ULNA_AUTO_ID, NULL, info);
}

static const ulna_tensor *add_constant(maker *m, const ulna_tensor_info *info, value_range range) {
    array values = {info->type, info->shape};
    if (array_allocate(&values, NULL) != ULNA_OK) {
        return NULL;
    }
    fill_array(&values, range, &m->random);
    const ulna_tensor *constant =
        ulna_add_constant(m->network, NULL, info, values.data, array_bytes(&values));
    free(values.data);
    return constant;
}

static ulna_tensor_info some_info(maker *m, ulna_shape shape) {
    ulna_tensor_info info = {m->encoding->type, shape};
    if (m->encoding->is_quantized) {
        info.quantization = some_quantization(m, info.type, 2);
    }
    return info;
}

const ulna_tensor *input(maker *m, ulna_shape shape) {
    const ulna_tensor_info info = some_info(m, shape);
    return add_input(m, &info, range_for(&info, 2));
}

const ulna_tensor *operand(maker *m, ulna_shape shape) {
    const ulna_tensor_info info = some_info(m, shape);
    return (ulna_shape_is_known(&shape) && coin(m) ? add_constant : add_input)(m, &info,
                                                                               range_for(&info, 2));
}

const ulna_tensor *input_like(maker *m, const ulna_tensor *like, ulna_shape shape) {
    if (!like) {
        return NULL;
    }
    const ulna_tensor_info info = {like->type, shape, like->quantization};
    return add_input(m, &info, range_for(&info, 2));
}

const ulna_tensor *plain_input(maker *m, ulna_type type, ulna_shape shape, value_range range) {
    return add_input(m, &(ulna_tensor_info){type, shape}, range);
}

const ulna_tensor *weights(maker *m, ulna_shape shape, int32_t output_axis) {
    float scales[256];
    const int64_t outputs = shape.dims[output_axis];
    const float reach = 1.5F / sqrtf((float)ulna_shape_count(&shape) / (float)outputs);
    ulna_tensor_info info = {m->encoding->weights ? m->encoding->weights : m->encoding->type,
                             shape};
    if (m->encoding->weights) {
        info.quantization = some_quantization(m, info.type, reach);
    }
    if (m->encoding->weights && info.type != ULNA_UINT8) {
        info.quantization.zero_point = pick(m, 0, 3) ? 0 : info.quantization.zero_point;
    }
    if (m->encoding->weights && !m->per_tensor && outputs <= 256 && coin(m)) {
        for (int64_t i = 0; i < outputs; i++) {
            scales[i] = info.quantization.scale * pick_real(m, 0.1F, 1.5F);
        }
        info.quantization = (ulna_quantization){
            0, info.quantization.zero_point, (size_t)outputs, scales, NULL, output_axis};
    }
    return (pick(m, 0, 7) ? add_constant : add_input)(m, &info, range_for(&info, reach));
}

const ulna_tensor *bias(maker *m, int64_t count) {
    const ulna_type type = m->encoding->type;
    ulna_tensor_info info = {type, {1, {count}}};
    if (ulna_type_is_integer(type)) {
        info.type = ulna_type_bits(type) == 8 ? ULNA_INT32 : ULNA_INT64;
    }
    const double reach = ulna_type_is_integer(type) ? 5000 : 1;
    return pick(m, 0, 3) ? add_constant(m, &info, (value_range){-reach, reach}) : NULL;
}

const ulna_tensor *rescaled(maker *m, const ulna_tensor *y) {
    if (!y || !ulna_is_quantized(y)) {
        return y;
    }
    const ulna_quantization quantization = some_quantization(m, y->type, 3);
    return ulna_encode_as(m->network, y, y->type, &quantization);
}

const ulna_tensor *all_outputs(maker *m, const ulna_tensor *const *outputs, size_t count) {
    for (size_t i = 1; i < count; i++) {
        ulna_add_output(m->network, ULNA_AUTO_ID, NULL, outputs[i]);
    }
    return outputs[0];
}

ulna_window some_window(maker *m) {
    ulna_window window = {.padding = pick(m, ULNA_PADDING_EXPLICIT, ULNA_PADDING_SAME_LOWER)};
    const bool is_explicit = window.padding == ULNA_PADDING_EXPLICIT;
    for (int axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        window.strides[axis] = pick(m, 0, 2) ? 1 : pick(m, 2, 3);
        window.dilations[axis] = pick(m, 0, 4) ? 1 : 2;
        window.pads_before[axis] = is_explicit ? pick(m, 0, 2) : 0;
        window.pads_after[axis] = is_explicit ? pick(m, 0, 1) : 0;
    }
    return window;
}
