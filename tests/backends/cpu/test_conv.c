// Float32 convolutions on `cpu`, with all that is fused into them.
#include "backends/cpu/floats.h"
#include "base/memory.h"

#include <math.h>

static const ulna_tensor *unary(trial *t, const ulna_tensor *x, ulna_unary_desc desc) {
    return ulna_add_unary(t->network, NULL, x, &desc);
}

typedef struct conv_sizes {
    int32_t channels, outputs, groups; // the first two are those of one group
    int32_t height, width;
    int32_t taps[2];
    ulna_window window;
} conv_sizes;

static ulna_window draw_window(trial *t, int32_t stride, int32_t dilation) {
    ulna_window window = {.padding = (ulna_padding)draw(t, 0, 2)};
    for (int axis = 0; axis < 2; axis++) {
        window.strides[axis] = draw(t, 1, stride);
        window.dilations[axis] = draw(t, 1, dilation);
        if (window.padding == ULNA_PADDING_EXPLICIT) {
            window.pads_before[axis] = draw(t, 0, 3);
            window.pads_after[axis] = draw(t, 0, 3);
        }
    }
    return window;
}

static const ulna_tensor *draw_image(trial *t, const conv_sizes *s) {
    int64_t sizes[] = {s->height, s->width};
    for (int axis = 0; s->window.padding == ULNA_PADDING_EXPLICIT && axis < 2; axis++) {
        sizes[axis] += (s->taps[axis] - 1) * s->window.dilations[axis];
    }
    return draw_floats(t, false,
                       *SHAPE(draw(t, 1, 2), sizes[0], sizes[1], s->channels * s->groups));
}

static const ulna_tensor *convolve(trial *t, const ulna_tensor *x, const conv_sizes *s) {
    const int64_t outputs = s->outputs * s->groups;
    const ulna_tensor *weights =
        draw_floats(t, true, *SHAPE(outputs, s->taps[0], s->taps[1], s->channels));
    const ulna_conv_desc desc = {.window = s->window, .groups = s->groups};
    return ulna_add_conv(t->network, NULL, x, weights, draw_float_bias(t, outputs), &desc);
}

static conv_sizes draw_sizes(trial *t, int32_t channels, int32_t side) {
    conv_sizes s = {.groups = 1, .taps = {1, 1}, .window = {{1, 1}, {1, 1}}};
    s.channels = draw_channels(t, channels);
    s.outputs = draw_channels(t, channels);
    s.height = draw_size(t, 9, side);
    s.width = draw_size(t, 19, side);
    return s;
}

static void draw_taps(trial *t, conv_sizes *s, int32_t most, int32_t stride, int32_t dilation) {
    s->taps[0] = draw(t, 1, most);
    s->taps[1] = draw(t, 1, most);
    s->window = draw_window(t, stride, dilation);
}

static const ulna_tensor *conv_with_epilogue(trial *t, const conv_sizes *s) {
    return draw_epilogue(t, convolve(t, draw_image(t, s), s));
}

static const ulna_tensor *pointwise(trial *t) {
    const conv_sizes s = draw_sizes(t, 80, 20);
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *any_window(trial *t) {
    conv_sizes s = draw_sizes(t, 24, 24);
    draw_taps(t, &s, 4, 3, 2);
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *one_channel(trial *t) {
    conv_sizes s = {.channels = 1, .outputs = 1, .groups = 1, .height = draw(t, 1, 9)};
    s.width = draw(t, 30, 150);
    draw_taps(t, &s, 7, 2, 2);
    s.window.strides[1] = 1;
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *grouped(trial *t) {
    conv_sizes s = draw_sizes(t, 8, 16);
    s.channels = draw(t, 1, 9);
    s.groups = draw(t, 2, 4);
    draw_taps(t, &s, 3, 2, 2);
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *few_outputs(trial *t) {
    conv_sizes s = draw_sizes(t, 24, 16);
    s.channels = draw(t, 40, 90);
    s.outputs = draw(t, 1, 3);
    draw_taps(t, &s, 3, 2, 2);
    return conv_with_epilogue(t, &s);
}

// Deep enough to be multiplied in slices, both within a row of the window and across rows.
static const ulna_tensor *deep(trial *t) {
    conv_sizes s = {t->round % 2 ? 2300 : 300, 67, 1, 2, 3, {4, 2}, {.padding = ULNA_PADDING_SAME}};
    const ulna_tensor *x = convolve(t, draw_image(t, &s), &s);
    t->steps = 1;
    x = ulna_add_binary(t->network, NULL, ULNA_ADD, x, draw_floats(t, false, x->shape));
    return unary(t, x, (ulna_unary_desc){ULNA_RELU});
}

// Small images transform their weights as they go, and larger ones beforehand.
static const ulna_tensor *winograd(trial *t) {
    conv_sizes s = {draw(t, 14, 50), draw(t, 24, 70), 1, .taps = {3, 3}};
    s.height = t->round % 2 ? draw(t, 6, 8) : draw(t, 17, 26);
    s.width = t->round % 2 ? draw(t, 6, 12) : draw(t, 17, 26);
    s.window = draw_window(t, 1, 1);
    t->tolerance = 1e-4F;
    return conv_with_epilogue(t, &s);
}

// No-data markers of any size, alone or in stripes. The clamp hides the outputs that read one, so
// the others are held to their own size.
static const ulna_tensor *winograd_with_outliers(trial *t) {
    static const float markers[] = {-9999, 1e6F, -1e30F, INFINITY, NAN};
    const int32_t side = t->round % 2 ? draw(t, 6, 8) : draw(t, 17, 26);
    conv_sizes s = {draw(t, 14, 50), draw(t, 24, 70), 1, side, side, {3, 3}};
    s.window = draw_window(t, 1, 1);
    const ulna_tensor *x = draw_image(t, &s);
    const int32_t count = (int32_t)ulna_tensor_count(x);
    for (int32_t stripe = 0; stripe < 3; stripe++) {
        const int32_t first = draw(t, 0, count - 1);
        const int32_t stride = s.channels * (stripe == 1 ? (int32_t)x->shape.dims[2] : 1);
        for (int32_t at = first; at < count && at <= first + (3 * stripe * stride); at += stride) {
            ((float *)t->inputs[0].data)[at] = markers[t->round % 5];
        }
    }
    t->tolerance = 1e-4F;
    return unary(t, convolve(t, x, &s), (ulna_unary_desc){ULNA_CLAMP, -30, 30});
}

// Along a sequence, along an image's rows or down its columns.
static conv_sizes draw_line_sizes(trial *t) {
    static const int32_t taps[] = {3, 5, 7, 11, 8, 13, 20};
    const size_t axis = t->round % 3 != 2;
    conv_sizes s = {draw(t, 36, 50), draw(t, 45, 80), 1, .taps = {1, 1}};
    s.taps[axis] = taps[t->round % (axis ? 7 : 3)];
    s.height = axis ? draw(t, 1, 2) : draw(t, 20, 30);
    s.width = axis ? draw(t, 90, t->round % 4 ? 130 : 400) : draw(t, 3, 5);
    s.window = draw_window(t, 1, 3);
    s.window.pads_before[axis] *= 3;
    s.window.pads_before[!axis] = s.window.pads_after[!axis] = 0;
    t->tolerance = 5e-5F;
    return s;
}

static const ulna_tensor *winograd_1d(trial *t) {
    const conv_sizes s = draw_line_sizes(t);
    const ulna_tensor *x = convolve(t, draw_image(t, &s), &s);
    x = draw_flag(t)
            ? ulna_add_binary(t->network, NULL, ULNA_ADD, x, draw_floats(t, false, x->shape))
            : x;
    t->steps = 1;
    return unary(t, x,
                 draw_flag(t) ? (ulna_unary_desc){ULNA_RELU}
                              : (ulna_unary_desc){ULNA_LEAKY_RELU, 0.1F});
}

// The clamp hides the outputs that read a marker, so the others are held to their own size.
static const ulna_tensor *winograd_1d_with_outliers(trial *t) {
    static const float markers[] = {-9999, 1e6F, -1e30F, INFINITY, NAN};
    const conv_sizes s = draw_line_sizes(t);
    const ulna_tensor *x = draw_image(t, &s);
    const int32_t last = (int32_t)ulna_tensor_count(x) - 1;
    const int32_t places[] = {0, draw(t, 0, last), draw(t, 0, last), last};
    for (size_t i = 0; i < 4; i++) {
        ((float *)t->inputs[0].data)[places[i]] = markers[t->round % 5];
    }
    return unary(t, convolve(t, x, &s), (ulna_unary_desc){ULNA_CLAMP, -60, 60});
}

static const ulna_tensor *one_dimension(trial *t) {
    const int32_t channels = draw_channels(t, 16);
    const int32_t groups = draw_flag(t) ? channels : 1;
    const int32_t outputs = groups == 1 ? draw_channels(t, 32) : channels;
    const ulna_conv_desc desc = {.window = {{draw(t, 1, 3)}, {draw(t, 1, 4)}, ULNA_PADDING_SAME},
                                 .groups = groups};
    const ulna_tensor *x = draw_floats(t, false, *SHAPE(2, draw_size(t, 40, 900), channels));
    const ulna_tensor *weights =
        draw_floats(t, true, *SHAPE(outputs, draw(t, 1, 9), channels / groups));
    return draw_epilogue(
        t, ulna_add_conv(t->network, NULL, x, weights, draw_float_bias(t, outputs), &desc));
}

static conv_sizes draw_depthwise(trial *t) {
    conv_sizes s = draw_sizes(t, 72, 24);
    s.groups = s.channels + (draw_flag(t) ? 16 : 0);
    s.channels = s.outputs = 1;
    return s;
}

static const ulna_tensor *sliding_depthwise(trial *t) {
    conv_sizes s = draw_depthwise(t);
    s.taps[0] = s.taps[1] = 1 + (2 * (int32_t)(t->round % 4));
    s.window = draw_window(t, 2, 1);
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *any_depthwise(trial *t) {
    conv_sizes s = draw_depthwise(t);
    s.outputs = t->round % 4 ? 1 : draw(t, 2, 3);
    draw_taps(t, &s, 5, 3, 3);
    return conv_with_epilogue(t, &s);
}

static const ulna_tensor *max_pool(trial *t, const ulna_tensor *x) {
    const int32_t side = draw(t, 2, 3);
    const ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {side, side},
                                 .window = draw_window(t, 2, 1), .ceil_mode = t->round % 8 == 2};
    return ulna_add_pool(t->network, NULL, x, &desc);
}

// Up to five stages, with tensors between them that are large for any cache.
static const ulna_tensor *pipeline(trial *t) {
    const int32_t wide = draw(t, 35, 44);
    const bool expands = t->round % 4 != 0;
    conv_sizes s = {expands ? draw(t, 2, 5) : wide, wide, 1, 64, 63, {1, 1}, {{1, 1}, {1, 1}}};
    if (t->round % 2) {
        s = (conv_sizes){s.channels, wide, 1, 190, 21, {2, 2}, draw_window(t, 1, 1)};
    }
    const ulna_tensor *x = draw_image(t, &s);
    x = expands ? unary(t, convolve(t, x, &s), (ulna_unary_desc){ULNA_HARD_SWISH}) : x;
    if (t->round % 3 == 0) {
        s = (conv_sizes){1, 1, wide, .taps = {3, 3}, .window = {.padding = ULNA_PADDING_SAME}};
        x = convolve(t, x, &s);
        x = convolve(t, x, &(conv_sizes){wide, wide, 1, .taps = {1, 1}});
    }
    s = (conv_sizes){1, 1, wide, .taps = {draw(t, 2, 5), 3}, .window = draw_window(t, 3, 2)};
    x = t->round % 4 == 2 ? max_pool(t, x) : draw_activation(t, convolve(t, x, &s));
    t->steps = expands ? 1 : 0;
    s = (conv_sizes){wide, draw(t, 1, 20), 1, .taps = {1, 1}};
    x = t->round % 4 == 1 ? x : convolve(t, x, &s);
    return t->round % 4 == 3 ? draw_epilogue(t, x) : x;
}

// A picture of one to four channels, which in odd rounds comes as planes.
static const ulna_tensor *first_layer(trial *t) {
    const int32_t stride = draw(t, 1, 2);
    conv_sizes s = draw_sizes(t, 40, 40);
    s.channels = draw(t, 1, 4);
    s.width += 25;
    draw_taps(t, &s, 5, stride, 2);
    s.window.strides[1] = stride;
    const int64_t batch = draw(t, 1, 2);
    const int64_t height = s.height + 8;
    const ulna_tensor *x =
        t->round % 2
            ? ulna_add_transpose(t->network, NULL,
                                 draw_floats(t, false, *SHAPE(batch, s.channels, height, s.width)),
                                 ulna_add_integers(t->network, (const int64_t[]){0, 2, 3, 1}, 4))
            : draw_floats(t, false, *SHAPE(batch, height, s.width, s.channels));
    x = draw_epilogue(t, convolve(t, x, &s));
    t->steps = s.channels == 1 ? 0 : 1; // one plane is a reshape, and may be depthwise
    return x;
}

// DenseNet's concatenation, batch norm and ReLU, or the scale of a squeeze-and-excite block.
static const ulna_tensor *prologues(trial *t) {
    conv_sizes s = draw_sizes(t, 40, 20);
    draw_taps(t, &s, t->round % 4 < 2 ? 1 : 2, t->round % 4 < 2 ? 1 : 2, 1);
    const ulna_tensor *x = draw_image(t, &s);
    ulna_shape shape = x->shape;
    if (t->round % 2) {
        shape.dims[3] = draw_channels(t, 32);
        s.channels += (int32_t)shape.dims[3];
        x = ulna_add_concat(t->network, NULL,
                            (const ulna_tensor *[]){x, draw_floats(t, false, shape)}, 2, -1);
        x = ulna_add_binary(t->network, NULL, ULNA_MUL, x,
                            draw_floats(t, true, *SHAPE(s.channels)));
        x = ulna_add_binary(t->network, NULL, ULNA_ADD, x,
                            draw_floats(t, true, *SHAPE(s.channels)));
        x = unary(t, x, (ulna_unary_desc){ULNA_RELU});
    } else {
        const ulna_tensor *scales = draw_floats(t, false, *SHAPE(draw(t, 1, 2), 1, 1, s.channels));
        x = ulna_add_binary(t->network, NULL, ULNA_MUL, scales, x);
    }
    s.outputs += 1; // so that it is not depthwise
    return draw_epilogue(t, convolve(t, x, &s));
}

// The residual is the step's 66th input, which a mask of 64 bits must not take for its second.
static const ulna_tensor *many_parts(trial *t) {
    const conv_sizes s = {2, 2, 1, 200, 3, {1, 1}};
    const ulna_tensor *x = draw_image(t, &s);
    const ulna_tensor *parts[65];
    for (size_t i = 0; i < 65; i++) {
        parts[i] = unary(t, x, (ulna_unary_desc){ULNA_LINEAR, 1, (float)i / 64});
    }
    const ulna_tensor *y =
        unary(t, ulna_add_concat(t->network, NULL, parts, 65, -1), (ulna_unary_desc){ULNA_RELU});
    y = convolve(t, y,
                 &(conv_sizes){130, 2, 1, .taps = {3, 1}, .window.padding = ULNA_PADDING_SAME});
    y = ulna_add_binary(t->network, NULL, ULNA_ADD, y, x);
    return ulna_add_softmax(t->network, NULL, y, &(ulna_softmax_desc){1, 0.1F});
}

// Each kernel writes its part of a concatenation where it lies.
static const ulna_tensor *concatenated(trial *t) {
    const int32_t side = t->round % 2 ? 8 : 66;
    conv_sizes s = {20, draw(t, 1, 40), 1, side, side, {1, 1}, {.padding = ULNA_PADDING_SAME}};
    const ulna_tensor *x = draw_image(t, &s);
    const ulna_tensor *parts[3] = {draw_activation(t, convolve(t, x, &s))};
    s.outputs = draw(t, 24, 34);
    s.taps[0] = s.taps[1] = 3;
    parts[1] = draw_activation(t, convolve(t, x, &s));
    x = convolve(t, x, &(conv_sizes){1, 1, 20, .taps = {3, 3}, .window = s.window});
    parts[2] =
        draw_activation(t, convolve(t, x, &(conv_sizes){20, draw(t, 1, 20), 1, .taps = {1, 1}}));
    t->tolerance = 1e-4F;
    return ulna_add_concat(t->network, NULL, parts, 3, -1);
}

static const ulna_tensor *narrow_weights(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT16, ULNA_BFLOAT16, ULNA_INT8, ULNA_INT4};
    const int32_t channels = draw_channels(t, 24);
    const int32_t outputs = draw_channels(t, 24);
    ulna_tensor_info info = {types[t->round % 4], ULNA_SHAPE(outputs, 2, 2, channels)};
    info.quantization.scale = ulna_type_is_integer(info.type) ? 0.01F : 0;
    const ulna_tensor *x = draw_floats(t, false, *SHAPE(1, 5, 6, channels));
    return draw_epilogue(t, ulna_add_conv(t->network, NULL, x, draw_constant(t, &info),
                                          draw_float_bias(t, outputs), &(ulna_conv_desc){0}));
}

static const ulna_tensor *transposed(trial *t) {
    conv_sizes s = draw_sizes(t, 16, 12);
    s.groups = draw(t, 1, 2);
    s.height += 6;
    s.width += 6;
    if (t->round % 4 == 1) { // depthwise
        s.groups = draw_channels(t, 16);
        s.channels = s.outputs = 1;
    }
    draw_taps(t, &s, 4, 3, 2);
    if (t->round % 3 == 0) { // the windows tile the output
        s.window = (ulna_window){{s.taps[0], s.taps[1]}, {1, 1}};
        s.width += 16;
    }
    ulna_conv_transpose_desc desc = {.window = s.window, .groups = s.groups};
    desc.output_padding[1] = s.window.padding == ULNA_PADDING_EXPLICIT ? draw(t, 0, 1) : 0;
    const int64_t outputs = s.outputs * s.groups;
    const ulna_tensor *x =
        draw_floats(t, false, *SHAPE(2, s.height, s.width, s.channels * s.groups));
    const ulna_tensor *weights =
        draw_floats(t, true, *SHAPE(outputs, s.taps[0], s.taps[1], s.channels));
    return draw_epilogue(t, ulna_add_conv_transpose(t->network, NULL, x, weights,
                                                    draw_float_bias(t, outputs), NULL, &desc));
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        KERNEL_CASE(pointwise),
        KERNEL_CASE(any_window),
        KERNEL_CASE(one_channel),
        KERNEL_CASE(grouped),
        {"deep", deep, 2},
        KERNEL_CASE(one_dimension),
        {"sliding_depthwise", sliding_depthwise, 48},
        KERNEL_CASE(any_depthwise),
        {"narrow_weights", narrow_weights, 8},
        KERNEL_CASE(transposed),
        {"winograd", winograd, 8},
        {"winograd_with_outliers", winograd_with_outliers, 10},
        {"winograd_1d", winograd_1d, 14},
        {"winograd_1d_with_outliers", winograd_1d_with_outliers, 10},
        {"pipeline", pipeline, 8},
        {"first_layer", first_layer, 12},
        {"prologues", prologues, 8},
        {"many_parts", many_parts, 1},
        {"few_outputs", few_outputs, 6},
        {"concatenated", concatenated, 2},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
