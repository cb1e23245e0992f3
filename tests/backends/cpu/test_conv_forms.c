// Convolutions in three dimensions, with computed or narrow weights, and with an input that is
// quantised as it comes; and products of that last kind.
#include "backends/cpu/floats.h"
#include "backends/cpu/quantized.h"

typedef enum grouping { DENSE, GROUPED, DEPTHWISE } grouping;

typedef struct conv_shapes {
    ulna_shape x, weights;
    ulna_conv_desc desc;
} conv_shapes;

// Every axis is long enough for a window with a dilation of two.
static conv_shapes draw_shapes(trial *t, int axes, grouping how) {
    const int32_t groups[] = {1, draw(t, 2, 3), draw_channels(t, 48)};
    const int32_t depth = how == DEPTHWISE ? 1 : draw(t, 1, how == DENSE ? 20 : 5);
    const int32_t columns = how == DEPTHWISE ? 1 : draw_channels(t, 32);
    conv_shapes s = {{axes + 2, {draw(t, 1, 3)}},
                     {axes + 2, {(int64_t)groups[how] * columns}},
                     {.window = draw_sliding_window(t, axes), .groups = groups[how]}};
    for (int axis = 1; axis <= axes; axis++) {
        s.weights.dims[axis] = draw(t, 1, 3);
        s.x.dims[axis] = (2 * s.weights.dims[axis]) + draw_size(t, axis == axes ? 12 : 3, 8);
    }
    s.x.dims[axes + 1] = (int64_t)groups[how] * depth;
    s.weights.dims[axes + 1] = depth;
    return s;
}

static const ulna_tensor *draw_bias(trial *t, bool is_constant, const conv_shapes *s) {
    return draw(t, 0, 3) ? draw_floats(t, is_constant, *SHAPE(s->weights.dims[0])) : NULL;
}

static const ulna_tensor *with_residual(trial *t, const ulna_tensor *y) {
    y = ulna_add_binary(t->network, NULL, ULNA_ADD, y, draw_floats(t, false, y->shape));
    return ulna_add_unary(t->network, NULL, y, &(ulna_unary_desc){ULNA_LEAKY_RELU, 0.1F});
}

static const ulna_tensor *convolve_floats(trial *t, const conv_shapes *s) {
    const ulna_tensor *x = draw_floats(t, false, s->x);
    const ulna_tensor *weights = draw_floats(t, true, s->weights);
    t->steps = 1;
    return with_residual(
        t, ulna_add_conv(t->network, NULL, x, weights, draw_bias(t, true, s), &s->desc));
}

static const ulna_tensor *volume(trial *t) {
    const conv_shapes s = draw_shapes(t, 3, (grouping)(t->round % 3));
    return convolve_floats(t, &s);
}

// In some rounds one input is far larger than the rest, so that tiles are computed directly.
static const ulna_tensor *winograd_volume(trial *t) {
    const int32_t side = t->round % 2 ? 7 : 13;
    const int32_t channels = 16 * draw(t, 1, 2);
    conv_shapes s = {ULNA_SHAPE(draw(t, 1, 2), 6, side, side + 1, channels),
                     ULNA_SHAPE(draw(t, 24, 40), draw(t, 1, 3), 3, 3, channels),
                     {.window = draw_sliding_window(t, 3)}};
    for (int axis = 1; axis < 3; axis++) {
        s.desc.window.strides[axis] = s.desc.window.dilations[axis] = 1;
    }
    const ulna_tensor *y = convolve_floats(t, &s);
    if (t->round % 4 > 1) {
        ((float *)t->inputs[0].data)[draw(t, 0, (int32_t)ulna_shape_count(&s.x) - 1)] = 1e7F;
    }
    t->tolerance = 1e-4F;
    return ulna_add_unary(t->network, NULL, y, &(ulna_unary_desc){ULNA_CLAMP, -30, 30});
}

static const ulna_tensor *convolve_integers(trial *t, const conv_shapes *s,
                                            const ulna_tensor *weights) {
    const bool has_words = t->round % 2;
    const ulna_tensor *x =
        draw_quantized_input(t, has_words ? ULNA_INT16 : draw_byte_type(t), &s->x);
    const ulna_tensor *bias = draw_integer_bias(t, s->weights.dims[0], 2000);
    return draw_encoding(t, ulna_add_conv(t->network, NULL, x, weights, bias, &s->desc),
                         has_words ? ULNA_INT16 : draw_byte_type(t), 12);
}

static const ulna_tensor *quantized_volume(trial *t) {
    const conv_shapes s = draw_shapes(t, 3, (grouping)(t->round % 3));
    return convolve_integers(t, &s, draw_quantized_weights(t, &s.weights, 0));
}

static const ulna_tensor *computed_quantized_weights(trial *t) {
    const conv_shapes s = draw_shapes(t, draw(t, 1, 3), (grouping)(t->round % 3));
    float scales[256];
    int32_t zero_points[256];
    for (size_t i = 0; i < 256; i++) {
        scales[i] = (float)draw(t, 2, 6) / 1024;
        zero_points[i] = draw(t, 0, 127);
    }
    const size_t count = draw_flag(t) ? (size_t)s.weights.dims[0] : 1;
    const ulna_tensor_info info = {draw_byte_type(t),
                                   s.weights,
                                   {.count = count, .scales = scales, .zero_points = zero_points}};
    return convolve_integers(t, &s, draw_input(t, &info));
}

// The sums are stored as they are, and the first two have no room in int32.
static const ulna_tensor *saturated_sums(trial *t) {
    const conv_shapes s = {ULNA_SHAPE(1, 9, 700), ULNA_SHAPE(3, 1, 700)};
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){ULNA_INT16, s.x, {1}});
    int8_t weights[3][700];
    for (size_t k = 0; k < 700; k++) {
        ((int16_t *)t->inputs[0].data)[k] = INT16_MAX;
        weights[0][k] = INT8_MAX;
        weights[1][k] = INT8_MIN;
        weights[2][k] = (int8_t)draw(t, -127, 127);
    }
    const ulna_tensor *constant =
        fixture_constant(t->f, &(ulna_tensor_info){ULNA_INT8, s.weights, {1}}, weights);
    return ulna_encode_as(t->network, ulna_add_conv(t->network, NULL, x, constant, NULL, &s.desc),
                          ULNA_INT32, &(ulna_quantization){1});
}

static const ulna_tensor *convolve_transposed(trial *t, conv_shapes s, bool is_constant) {
    if (t->round % 4 == 0) { // the windows tile the output
        s.desc.window = (ulna_window){0};
        for (int axis = 0; axis < s.x.rank - 2; axis++) {
            s.desc.window.strides[axis] = (int32_t)s.weights.dims[1 + axis];
        }
    }
    for (int axis = 0; axis < s.x.rank - 2; axis++) { // pads crop, and must leave something
        ulna_window *window = &s.desc.window;
        if (window->pads_before[axis] + window->pads_after[axis] >= s.x.dims[1 + axis]) {
            window->pads_before[axis] = window->pads_after[axis] = 1;
        }
    }
    const ulna_conv_transpose_desc desc = {.window = s.desc.window, .groups = s.desc.groups};
    const ulna_tensor *x = draw_floats(t, false, s.x);
    const ulna_tensor *weights = draw_floats(t, is_constant, s.weights);
    const ulna_tensor *bias = draw_bias(t, is_constant || draw_flag(t), &s);
    return with_residual(t,
                         ulna_add_conv_transpose(t->network, NULL, x, weights, bias, NULL, &desc));
}

static const ulna_tensor *transposed_volume(trial *t) {
    return convolve_transposed(t, draw_shapes(t, 3, (grouping)(t->round % 3)), true);
}

// In some rounds the bias alone is computed.
static const ulna_tensor *computed_weights(trial *t) {
    const conv_shapes s = draw_shapes(t, draw(t, 1, 3), (grouping)(t->round % 3));
    const bool is_constant = t->round % 4 == 3;
    const ulna_tensor *x = draw_floats(t, false, s.x);
    const ulna_tensor *weights = draw_floats(t, is_constant, s.weights);
    const ulna_tensor *bias = draw_bias(t, !is_constant && draw_flag(t), &s);
    return with_residual(t, ulna_add_conv(t->network, NULL, x, weights, bias, &s.desc));
}

static const ulna_tensor *transposed_with_computed_weights(trial *t) {
    return convolve_transposed(t, draw_shapes(t, draw(t, 1, 3), (grouping)(t->round % 3)), false);
}

// So many that they stay in 16 bits.
static const ulna_tensor *large_narrow_weights(trial *t) {
    const int32_t taps = t->round % 2 ? 2 : 1;
    const int32_t depth = 800 / taps / taps;
    const conv_shapes s = {ULNA_SHAPE(1, t->round % 3 ? 4 : taps, taps + 1, depth),
                           ULNA_SHAPE(draw(t, 82, 130), taps, taps, depth)};
    const ulna_tensor *x = draw_floats(t, false, s.x);
    const ulna_tensor *weights = draw_constant(
        t, &(ulna_tensor_info){draw_flag(t) ? ULNA_FLOAT16 : ULNA_BFLOAT16, s.weights});
    t->steps = 1;
    return with_residual(
        t, ulna_add_conv(t->network, NULL, x, weights, draw_bias(t, true, &s), &s.desc));
}

// Each row or image gets a range and a zero point of its own.
static void spread_ranges(trial *t, size_t parts) {
    float *values = t->inputs[0].data;
    const size_t length = t->inputs[0].size / sizeof(float) / parts;
    for (size_t part = 0; part < parts; part++) {
        const float scale = (float)draw(t, 0, 4);
        const float offset = (float)draw(t, -3, 3) / 2;
        for (size_t i = 0; i < length; i++, values++) {
            *values = (*values + offset) * scale;
        }
    }
}

static const ulna_tensor *dynamic_conv(trial *t) {
    conv_shapes s = draw_shapes(t, draw(t, 1, 3), (grouping)(t->round % 3));
    s.desc.quantize_x = t->round % 2;
    s.desc.quantize_rows = !s.desc.quantize_x;
    if (t->round % 12 == 6) { // each pixel has a range of its own
        s.desc.window = (ulna_window){0};
        for (int axis = 1; axis < s.x.rank - 1; axis++) {
            s.weights.dims[axis] = 1;
        }
    }
    if (t->round % 5 == 0) { // its range is found in several pieces
        s.x.dims[1] += 9000 * s.x.dims[0] * s.x.dims[1] / ulna_shape_count(&s.x);
    }
    const ulna_tensor *x = draw_floats(t, false, s.x);
    spread_ranges(t, (size_t)s.x.dims[0]);
    const ulna_tensor *weights = draw_quantized_weights(t, &s.weights, 0);
    t->steps = 1;
    return with_residual(
        t, ulna_add_conv(t->network, NULL, x, weights, draw_bias(t, true, &s), &s.desc));
}

static const ulna_tensor *dynamic_range_product(trial *t) {
    const int32_t depth = t->round % 8 == 7 ? 8300 : draw_size(t, 200, 384);
    const int32_t rows = depth > 1000 ? 3 : draw_size(t, 30, 64);
    const int32_t columns = draw_channels(t, 300);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t), .quantize_rows = true};
    const ulna_tensor *x = draw_floats(t, false, *SHAPE(1, rows, depth));
    spread_ranges(t, (size_t)rows);
    const ulna_tensor *weights = draw_quantized_weights(
        t, desc.transpose_b ? SHAPE(columns, depth) : SHAPE(depth, columns), !desc.transpose_b);
    const ulna_tensor *bias = draw_flag(t) ? draw_floats(t, true, *SHAPE(columns)) : NULL;
    t->tolerance = 0;
    return ulna_add_matmul(t->network, NULL, x, weights, bias, &desc);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        KERNEL_CASE(volume),
        {"winograd_volume", winograd_volume, 8},
        {"quantized_volume", quantized_volume, 12},
        {"computed_quantized_weights", computed_quantized_weights, 18},
        {"saturated_sums", saturated_sums, 1},
        {"transposed_volume", transposed_volume, 12},
        KERNEL_CASE(computed_weights),
        {"transposed_with_computed_weights", transposed_with_computed_weights, 12},
        {"large_narrow_weights", large_narrow_weights, 6},
        KERNEL_CASE(dynamic_conv),
        KERNEL_CASE(dynamic_range_product),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
