#include "backends/cpu/quantized.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

ulna_type draw_byte_type(trial *t) {
    return draw_flag(t) ? ULNA_INT8 : ULNA_UINT8;
}

static float steps_in(ulna_type type) {
    return (float)(1 << ulna_type_bits(type));
}

const ulna_tensor *draw_quantized_input(trial *t, ulna_type type, const ulna_shape *shape) {
    return draw_input(
        t, &(ulna_tensor_info){type, *shape, draw_quantization(t, type, 4 / steps_in(type))});
}

const ulna_tensor *draw_encoding(trial *t, const ulna_tensor *y, ulna_type type, float range) {
    const ulna_quantization quantization = draw_quantization(t, type, range / steps_in(type));
    return ulna_encode_as(t->network, y, type, &quantization);
}

const ulna_tensor *encode_as_bytes(trial *t, const ulna_tensor *y) {
    return draw_encoding(t, y, draw_byte_type(t), 12);
}

const ulna_tensor *encode_as_any_type(trial *t, const ulna_tensor *y) {
    t->tolerance = 0;
    switch (draw(t, 0, 3)) {
    case 0:
        return ulna_encode_as(t->network, y, ULNA_FLOAT32, NULL);
    case 1:
        return encode_as_bytes(t, y);
    default:
        return draw_encoding(t, y, ULNA_INT16, 12);
    }
}

const ulna_tensor *draw_quantized_weights(trial *t, const ulna_shape *shape, int32_t output_axis) {
    const size_t count = (size_t)ulna_shape_count(shape);
    const size_t outputs = (size_t)shape->dims[output_axis];
    const float spreads[] = {10, 22, 36, 55, 1000};
    const float spread = spreads[draw(t, 0, t->large ? 2 : 4)];
    const ulna_type type = draw_byte_type(t);
    const int32_t lowest = type == ULNA_INT8 ? INT8_MIN : 0;
    const int32_t centres[] = {128, 128, draw(t, 100, 156), draw(t, 0, 255)};
    const int32_t centre = lowest + centres[draw(t, 0, t->large ? 2 : 3)];
    const float scale = 1 / (fminf(spread, 128) * sqrtf((float)count / (float)outputs));
    ulna_tensor_info info = {type, *shape, {scale, centre}};

    uint8_t *weights = test_malloc(count);
    float *scales = test_malloc(outputs * sizeof *scales);
    for (size_t i = 0; i < count; i++) {
        const float bell = random_float(&t->seed) + random_float(&t->seed) + random_float(&t->seed);
        const float outlier = draw(t, 0, 999) ? 1 : 4;
        weights[i] =
            (uint8_t)ulna_clamp_int(centre + lrintf(bell * spread * outlier), lowest, lowest + 255);
    }
    if (draw_flag(t)) {
        for (size_t i = 0; i < outputs; i++) {
            scales[i] = scale * exp2f(random_float(&t->seed));
        }
        info.quantization = (ulna_quantization){0, centre, outputs, scales, NULL, output_axis};
    }
    const ulna_tensor *constant = fixture_constant(t->f, &info, weights);
    test_free(weights);
    test_free(scales);
    return constant;
}

const ulna_tensor *draw_integer_bias(trial *t, int64_t count, int32_t largest) {
    if (!draw(t, 0, 3)) {
        return NULL;
    }
    int32_t *values = test_malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = draw(t, -largest, largest);
    }
    const ulna_tensor *bias = fixture_constant(t->f, INFO(ULNA_INT32, count), values);
    test_free(values);
    return bias;
}

ulna_window draw_sliding_window(trial *t, int spatial_rank) {
    ulna_window window = {.padding = t->large ? ULNA_PADDING_SAME : (ulna_padding)draw(t, 0, 2)};
    for (int axis = 0; !t->large && axis < spatial_rank; axis++) {
        window.strides[axis] = draw_flag(t) ? 1 : draw(t, 1, 3);
        window.dilations[axis] = draw(t, 0, 3) ? 1 : 2;
        if (window.padding == ULNA_PADDING_EXPLICIT) {
            window.pads_before[axis] = draw(t, 0, 3);
            window.pads_after[axis] = draw(t, 0, 3);
        }
    }
    return window;
}
