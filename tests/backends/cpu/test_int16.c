// Layers on int16 without constant weights, and quantised transposed convolution in all its forms.
#include "backends/cpu/quantized.h"
#include "base/memory.h"

#include <math.h>

static const ulna_tensor *draw_words(trial *t, const ulna_shape *shape) {
    return draw_quantized_input(t, ULNA_INT16, shape);
}

static const ulna_tensor *draw_function(trial *t, const ulna_tensor *x) {
    static const ulna_unary_desc functions[] = {{ULNA_SIGMOID},
                                                {ULNA_TANH},
                                                {ULNA_GELU},
                                                {ULNA_HARD_SWISH},
                                                {ULNA_RSQRT},
                                                {ULNA_SQUARE},
                                                {ULNA_SQRT},
                                                {ULNA_ABS},
                                                {ULNA_NEG},
                                                {ULNA_LOG},
                                                {ULNA_RELU},
                                                {ULNA_CLAMP, -0.3F, 0.7F},
                                                {ULNA_LEAKY_RELU, 0.1F}};
    return ulna_add_unary(t->network, NULL, x, &functions[t->round % ULNA_COUNT_OF(functions)]);
}

static const ulna_tensor *function(trial *t) {
    const ulna_tensor *x = draw_words(t, SHAPE(draw_size(t, 9, 100), draw_channels(t, 100)));
    return draw_encoding(t, draw_function(t, x), t->round < 13 ? ULNA_INT16 : draw_byte_type(t), 3);
}

// The tables of these two are made by the vector kernels, so every input is tried, over narrow
// ranges and wide.
static const ulna_tensor *every_input_of_a_gate(trial *t) {
    const float scale = ldexpf(1.37F, -18 + (int)(t->round % 10 / 2 * 2));
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_INT16, scale, 0, 1 << 16));
    for (size_t i = 0; i < 1 << 16; i++) {
        ((uint16_t *)t->inputs[0].data)[i] = (uint16_t)i;
    }
    const ulna_unary_desc gate = {t->round % 2 ? ULNA_TANH : ULNA_SIGMOID};
    return ulna_encode_as(t->network, ulna_add_unary(t->network, NULL, x, &gate), ULNA_INT16,
                          &(ulna_quantization){0x1p-15F});
}

static const ulna_tensor *requantize(trial *t) {
    const ulna_type from = t->round % 3 == 0 ? draw_byte_type(t) : ULNA_INT16;
    const ulna_type to = t->round % 3 == 1 ? draw_byte_type(t) : ULNA_INT16;
    const ulna_tensor *x =
        draw_quantized_input(t, from, SHAPE(draw_size(t, 40, 300), draw_channels(t, 100)));
    ulna_quantization encoding = draw_quantization(t, to, ldexpf(3, -(int)ulna_type_bits(to)));
    encoding.zero_point += to == ULNA_INT16 && draw_flag(t) ? 1000 : 0;
    return ulna_add_convert(t->network, NULL, x, to, &encoding);
}

static const ulna_tensor *arithmetic_on_real_values(trial *t) {
    static const ulna_binary_function functions[] = {ULNA_SQUARED_DIFFERENCE, ULNA_DIV, ULNA_MIN,
                                                     ULNA_MAX, ULNA_PRELU};
    const ulna_type type = t->round % 3 == 1 ? draw_byte_type(t) : ULNA_INT16;
    const ulna_shape whole =
        ULNA_SHAPE(draw(t, 1, 3), draw_size(t, 70, 300), draw_channels(t, 128));
    const ulna_tensor *operands[2];
    for (size_t i = 0; i < 2; i++) {
        ulna_shape shape = whole;
        for (int axis = 0; !t->large && axis < 3; axis++) {
            shape.dims[axis] = draw(t, 0, 2) ? shape.dims[axis] : 1;
        }
        operands[i] = draw_quantized_input(t, type, &shape);
    }
    const ulna_binary_function chosen = functions[t->round % ULNA_COUNT_OF(functions)];
    return draw_encoding(t, ulna_add_binary(t->network, NULL, chosen, operands[0], operands[1]),
                         type, 8);
}

static const ulna_tensor *softmax(trial *t) {
    const ulna_softmax_desc desc = {-1, (float)draw(t, 0, 8)};
    const ulna_type type = t->round % 4 == 1 ? draw_byte_type(t) : ULNA_INT16;
    const ulna_tensor *x =
        draw_quantized_input(t, type, SHAPE(draw_size(t, 5, 64), draw_channels(t, 200)));
    const ulna_tensor *y = ulna_add_softmax(t->network, NULL, x, &desc);
    return t->round % 4 == 3
               ? ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){0x1p-8F, -128})
               : ulna_encode_as(t->network, y, ULNA_INT16, &(ulna_quantization){0x1p-15F});
}

static const ulna_tensor *mean_of_rows(trial *t) {
    const ulna_tensor *x = draw_words(t, SHAPE(draw_size(t, 5, 64), draw_channels(t, 256)));
    const ulna_reduce_desc desc = {t->round % 3 ? ULNA_REDUCE_MEAN : ULNA_REDUCE_MAX, true};
    const ulna_tensor *y = ulna_add_reduce(t->network, NULL, x, INTEGERS(t->f, -1), &desc);
    return t->round % 3 ? draw_encoding(t, y, ULNA_INT16, 2) : y;
}

static const ulna_tensor *resize(trial *t) {
    const ulna_resize_desc desc = {
        {2, {1, 2}},
        (ulna_interpolation[]){ULNA_SAMPLE_LINEAR, ULNA_SAMPLE_NEAREST,
                               ULNA_SAMPLE_CUBIC}[t->round % 4 % 3],
        (ulna_coordinates)draw(t, ULNA_ASYMMETRIC, ULNA_PYTORCH_HALF_PIXEL)};
    const ulna_tensor *x = draw_words(
        t, SHAPE(draw(t, 1, 2), draw_size(t, 12, 20), draw_size(t, 12, 20), draw_channels(t, 16)));
    const ulna_tensor *sizes = INTEGERS(t->f, draw_size(t, 20, 40), draw_size(t, 30, 40));
    const ulna_tensor *y = ulna_add_resize(t->network, NULL, x, sizes, NULL, NULL, &desc);
    return t->round % 4 == 3 ? draw_encoding(t, y, ULNA_INT16, 3) : y;
}

// Some rounds have several slices of the depth, and the largest products in all of them.
static const ulna_tensor *two_computed_sides(trial *t) {
    const ulna_matmul_desc desc = {draw_flag(t), draw_flag(t)};
    const bool is_deep = t->round % 6 == 5;
    const int64_t depth = is_deep ? 600 : draw_channels(t, 64);
    const int64_t rows = draw_size(t, 20, 64);
    const int64_t columns = t->round == 7 ? 150 : draw_channels(t, 64);
    const ulna_tensor *a =
        draw_words(t, SHAPE(draw(t, 1, 2), draw_flag(t) ? 3 : 1, desc.transpose_a ? depth : rows,
                            desc.transpose_a ? rows : depth));
    const ulna_tensor *b =
        draw_quantized_input(t, t->round % 4 == 0 ? draw_byte_type(t) : ULNA_INT16,
                             SHAPE(draw_flag(t) ? 3 : 1, desc.transpose_b ? columns : depth,
                                   desc.transpose_b ? depth : columns));
    for (size_t side = 0; t->round == 5 && side < 2; side++) {
        for (size_t i = 0; i < t->inputs[side].size / sizeof(int16_t); i++) {
            ((int16_t *)t->inputs[side].data)[i] = side ? INT16_MAX : INT16_MIN;
        }
    }
    return draw_encoding(t, ulna_add_matmul(t->network, NULL, a, b, NULL, &desc), ULNA_INT16,
                         t->round == 5 ? 4e4F : 8 * sqrtf((float)depth));
}

static const ulna_tensor *draw_transposed(trial *t, ulna_type type, bool is_depthwise) {
    ulna_conv_transpose_desc desc = {.window = draw_sliding_window(t, 2)};
    int64_t taps[2];
    for (int axis = 0; axis < 2; axis++) {
        desc.window.strides[axis] = t->large ? 2 : draw(t, 1, 3);
        desc.window.dilations[axis] = t->large || draw_flag(t) ? 1 : draw(t, 2, 4);
        desc.output_padding[axis] = desc.window.padding == ULNA_PADDING_EXPLICIT && draw_flag(t);
        taps[axis] = t->large ? 3 : draw(t, 1, 4);
    }
    desc.groups = is_depthwise ? 1 + draw_channels(t, 95) : draw(t, 1, t->large ? 1 : 3);
    const int64_t channels = is_depthwise ? 1 : draw_channels(t, 80);
    const int64_t outputs = desc.groups * (is_depthwise ? 1 : draw_channels(t, 24));
    const ulna_shape shape =
        ULNA_SHAPE(draw_size(t, 2, 1), 6 + draw_size(t, 2, 6),
                   6 + draw_size(t, is_depthwise ? 40 : 4, 6), channels * desc.groups);
    const ulna_tensor *x = draw_quantized_input(t, type, &shape);
    const ulna_tensor *weights =
        draw_quantized_weights(t, SHAPE(outputs, taps[0], taps[1], channels), 0);
    const ulna_tensor *bias = draw_integer_bias(t, outputs, type == ULNA_INT16 ? 500000 : 2000);
    const ulna_tensor *y = draw_encoding(
        t, ulna_add_conv_transpose(t->network, NULL, x, weights, bias, NULL, &desc), type, 6);
    t->steps = 1;
    return draw_flag(t) ? y : ulna_add_unary(t->network, NULL, y, &(ulna_unary_desc){ULNA_RELU});
}

static const ulna_tensor *transposed(trial *t) {
    return draw_transposed(t, t->round % 2 ? draw_byte_type(t) : ULNA_INT16, false);
}

static const ulna_tensor *transposed_depthwise(trial *t) {
    return draw_transposed(t, t->round % 2 ? draw_byte_type(t) : ULNA_INT16, true);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        {"function", function, 26},     {"every_input_of_a_gate", every_input_of_a_gate, 10},
        {"requantize", requantize, 12}, KERNEL_CASE(arithmetic_on_real_values),
        {"softmax", softmax, 12},       {"mean_of_rows", mean_of_rows, 9},
        {"resize", resize, 16},         KERNEL_CASE(two_computed_sides),
        KERNEL_CASE(transposed),        KERNEL_CASE(transposed_depthwise),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof cases[0]);
}
