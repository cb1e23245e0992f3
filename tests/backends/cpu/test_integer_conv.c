// Quantised convolutions on `cpu` give the bits of `ref`.
#include "backends/cpu/quantized.h"
#include "base/memory.h"

#include <string.h>

typedef struct conv_case {
    ulna_type type;
    int32_t taps[2];
    int32_t groups, depth, columns; // the last two of each group
    ulna_window window;
    int32_t largest_bias;
} conv_case;

static const ulna_tensor *add_conv(trial *t, const conv_case *c) {
    const int64_t outputs = (int64_t)c->groups * c->columns;
    const ulna_shape shape =
        ULNA_SHAPE(t->large ? 1 : draw(t, 1, 2), (2 * c->taps[0]) + draw_size(t, 9, 14) - 2,
                   (2 * c->taps[1]) + draw_size(t, 40, 22) - 2, (int64_t)c->groups * c->depth);
    const ulna_tensor *x = draw_quantized_input(t, c->type, &shape);
    const ulna_tensor *weights =
        draw_quantized_weights(t, SHAPE(outputs, c->taps[0], c->taps[1], c->depth), 0);
    const ulna_tensor *bias =
        draw_integer_bias(t, outputs, c->largest_bias ? c->largest_bias : 2000);
    const ulna_conv_desc desc = {.window = c->window, .groups = c->groups};
    return ulna_add_conv(t->network, NULL, x, weights, bias, &desc);
}

static conv_case draw_conv(trial *t, ulna_type type) {
    conv_case c = {
        type, {3, 3}, 1, draw_channels(t, 32), draw_channels(t, 64), draw_sliding_window(t, 2)};
    if (!t->large) {
        c.taps[0] = draw(t, 1, 3);
        c.taps[1] = draw(t, 1, 4);
    }
    return c;
}

static conv_case draw_depthwise(trial *t, ulna_type type) {
    const int32_t sizes[][2] = {{3, 3}, {3, 3}, {5, 5}, {draw(t, 1, 7), draw(t, 1, 7)}};
    const int32_t *size = sizes[t->large ? 0 : draw(t, 0, 3)];
    return (conv_case){type,
                       {size[0], size[1]},
                       1 + draw_channels(t, 191),
                       1,
                       t->large || draw(t, 0, 3) ? 1 : draw(t, 2, 3),
                       draw_sliding_window(t, 2)};
}

static const ulna_tensor *pointwise(trial *t) {
    const conv_case c = {draw_byte_type(t), {1, 1}, 1, draw_channels(t, 96), draw_channels(t, 144)};
    return encode_as_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *dense(trial *t) {
    const conv_case c = draw_conv(t, draw_byte_type(t));
    return encode_as_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *first_layer(trial *t) {
    const int32_t taps = t->large ? 3 : draw(t, 2, 7);
    const conv_case c = {
        draw_byte_type(t), {taps, taps},         1,
        draw(t, 1, 4),     draw_channels(t, 32), {{2, 2}, .padding = ULNA_PADDING_SAME}};
    return encode_as_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *grouped(trial *t) {
    conv_case c = draw_conv(t, draw_byte_type(t));
    c.groups = draw(t, 2, 4);
    c.depth = draw(t, 2, 9);
    if (draw_flag(t)) {
        c = (conv_case){c.type, {1, 1}, c.groups, c.depth, c.columns};
    }
    return encode_as_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *depthwise(trial *t) {
    const conv_case c = draw_depthwise(t, draw_byte_type(t));
    return encode_as_bytes(t, add_conv(t, &c));
}

// Converters give a dead channel a tiny scale and a bias that float32 cannot hold exactly.
static const ulna_tensor *huge_bias(trial *t) {
    conv_case c = (draw_flag(t) ? draw_depthwise : draw_conv)(t, draw_byte_type(t));
    c.largest_bias = 1 << 29;
    return draw_encoding(t, add_conv(t, &c), ULNA_INT8, 1 << 17);
}

static const ulna_tensor *one_dimension(trial *t) {
    const int32_t taps = draw(t, 1, 5);
    const int32_t channels = draw_channels(t, 64);
    const ulna_conv_desc desc = {.window = draw_sliding_window(t, 1),
                                 .groups = draw_flag(t) ? channels : 1};
    const ulna_tensor *x =
        draw_quantized_input(t, ULNA_INT8, SHAPE(2, 9 + draw_size(t, 50, 200), channels));
    const ulna_tensor *weights =
        draw_quantized_weights(t, SHAPE(channels, taps, channels / desc.groups), 0);
    return encode_as_bytes(t, ulna_add_conv(t->network, NULL, x, weights, NULL, &desc));
}

static const ulna_tensor *transposed(trial *t) {
    ulna_conv_transpose_desc desc = {.window = draw_sliding_window(t, 2)};
    int64_t taps[2];
    for (int axis = 0; axis < 2; axis++) {
        desc.window.dilations[axis] = 1;
        desc.window.strides[axis] = t->large ? 2 : draw(t, 1, 3);
        desc.output_padding[axis] = desc.window.padding == ULNA_PADDING_EXPLICIT && draw_flag(t);
        taps[axis] = t->large ? 4 : draw(t, 1, 5);
    }
    const int64_t channels = draw_channels(t, 32);
    const int64_t outputs = draw_channels(t, 24);
    const ulna_shape shape =
        ULNA_SHAPE(draw_size(t, 2, 1), 6 + draw_size(t, 2, 6), 6 + draw_size(t, 6, 6), channels);
    const ulna_tensor *x = draw_quantized_input(t, draw_byte_type(t), &shape);
    const ulna_tensor *weights =
        draw_quantized_weights(t, SHAPE(outputs, taps[0], taps[1], channels), 0);
    const ulna_tensor *size = t->round % 4 == 3 ? INTEGERS(t->f, 5, 30) : NULL;
    desc.output_padding[0] *= !size;
    desc.output_padding[1] *= !size;
    return encode_as_bytes(t, ulna_add_conv_transpose(t->network, NULL, x, weights,
                                                      draw_integer_bias(t, outputs, 2000), size,
                                                      &desc));
}

static const ulna_tensor *add_activation(trial *t, const ulna_tensor *x) {
    ulna_network *network = t->network;
    switch (draw(t, 0, 3)) {
    case 0:
        return ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_CLAMP, 0, 2});
    case 1:
        return encode_as_bytes(
            t, ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_HARD_SWISH}));
    case 2: {
        const ulna_tensor *gate =
            ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_SIGMOID});
        gate = draw_encoding(t, gate, x->type, 2);
        return encode_as_bytes(t, ulna_add_binary(network, NULL, ULNA_MUL, x, gate));
    }
    default:
        return x;
    }
}

static const ulna_tensor *fused_activation(trial *t) {
    t->steps = 1;
    return add_activation(t, (draw_flag(t) ? dense : depthwise)(t));
}

static const ulna_tensor *fused_residual(trial *t) {
    t->steps = 1;
    const ulna_tensor *y = add_activation(t, (draw_flag(t) ? dense : pointwise)(t));
    const ulna_tensor *operands[2] = {y, draw_quantized_input(t, y->type, &y->shape)};
    const bool swap = draw_flag(t);
    const ulna_binary_function function = (ulna_binary_function)draw(t, ULNA_ADD, ULNA_MUL);
    y = ulna_add_binary(t->network, NULL, function, operands[swap], operands[!swap]);
    return add_activation(t, encode_as_bytes(t, y));
}

// Batches that were unknown when the Add was fused turn out to be 1 and 3, either way round.
static const ulna_tensor *fused_residual_broadcasts(trial *t) {
    t->steps = 1;
    t->hides_batch = true;
    const int32_t batch = t->round % 2 ? 1 : 3;
    const int32_t columns = draw_channels(t, 64);
    const ulna_tensor *x = draw_quantized_input(t, ULNA_INT8, SHAPE(batch, 12, 12, 32));
    const ulna_tensor *weights =
        draw_quantized_weights(t, SHAPE(columns, 3, t->round % 4 < 2 ? 3 : 1, 32), 0);
    const ulna_conv_desc desc = {.window.padding = ULNA_PADDING_SAME};
    const ulna_tensor *y =
        encode_as_bytes(t, ulna_add_conv(t->network, NULL, x, weights, NULL, &desc));
    const ulna_tensor *other = draw_quantized_input(t, y->type, SHAPE(4 - batch, 12, 12, columns));
    return add_activation(
        t, encode_as_bytes(t, ulna_add_binary(t->network, NULL, ULNA_SUB, other, y)));
}

static const ulna_tensor *winograd(trial *t) {
    const conv_case c = {draw_byte_type(t),
                         {3, 3},
                         1,
                         24 + draw_channels(t, 40),
                         8 + draw_channels(t, 56),
                         {.pads_before = {draw(t, 0, 2), draw(t, 0, 2)}, .pads_after = {1, 1}}};
    const ulna_tensor *y = add_activation(t, encode_as_bytes(t, add_conv(t, &c)));
    const ulna_tensor *other = draw_quantized_input(t, y->type, &y->shape);
    return encode_as_bytes(t, ulna_add_binary(t->network, NULL, ULNA_ADD, y, other));
}

// The largest sums that each size of tile is chosen for, from flat and from striped inputs.
static const ulna_tensor *winograd_extremes(trial *t) {
    enum { SIDE = 8, OUTPUTS = 16 };
    const int32_t channels = t->round % 2 ? 226 : 228;
    const size_t count = (size_t)OUTPUTS * 9 * (size_t)channels;
    int8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = i < count / 2 ? INT8_MIN : INT8_MAX;
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, OUTPUTS, 3, 3, channels), weights);
    test_free(weights);
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, 128, 1, SIDE, SIDE, channels));
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        ((uint8_t *)t->inputs[0].data)[i] = t->round > 1 && i / (size_t)channels % 3 ? 255 : 0;
    }
    const ulna_conv_desc desc = {.window.padding = ULNA_PADDING_SAME};
    const ulna_tensor *y = ulna_add_conv(t->network, NULL, x, w, NULL, &desc);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 270000});
}

// Two products of -128 and -128 do not fit in 16 bits.
static const ulna_tensor *least_bytes(trial *t) {
    enum { SIDE = 5, CHANNELS = 32 };
    const bool is_depthwise = t->round % 2;
    const int64_t taps = is_depthwise ? 3 : 1;
    const int64_t depth = is_depthwise ? 1 : CHANNELS;
    int8_t weights[CHANNELS * CHANNELS];
    for (size_t i = 0; i < sizeof weights; i++) {
        weights[i] = is_depthwise || i % CHANNELS < 4 ? INT8_MIN : 1;
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, CHANNELS, taps, taps, depth), weights);
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_INT8, 1, 0, 1, SIDE, SIDE, CHANNELS));
    memset(t->inputs[0].data, INT8_MIN, t->inputs[0].size);
    const ulna_conv_desc desc = {.groups = is_depthwise ? CHANNELS : 1};
    const ulna_tensor *y = ulna_add_conv(t->network, NULL, x, w, NULL, &desc);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 2048});
}

static const ulna_tensor *int16_conv(trial *t) {
    const conv_case c = (draw_flag(t) ? draw_depthwise : draw_conv)(t, ULNA_INT16);
    const ulna_tensor *y = encode_as_any_type(t, add_conv(t, &c));
    t->steps = 1;
    const ulna_unary_desc clamp = {ULNA_CLAMP, -0.3F, 1.1F};
    return ulna_is_quantized(y) && draw_flag(t) ? ulna_add_unary(t->network, NULL, y, &clamp) : y;
}

// The window has more products than an int32 can sum, so its depth is cut into slices, which do not
// end where its rows do.
static const ulna_tensor *deeper_than_int32(trial *t) {
    enum { CHANNELS = 3700 };
    const ulna_tensor *x = draw_quantized_input(t, draw_byte_type(t), SHAPE(1, 3, 5, CHANNELS));
    const ulna_tensor *weights = draw_quantized_weights(t, SHAPE(3, 3, 3, CHANNELS), 0);
    return encode_as_bytes(t,
                           ulna_add_conv(t->network, NULL, x, weights, NULL, &(ulna_conv_desc){0}));
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        KERNEL_CASE(pointwise),
        KERNEL_CASE(dense),
        KERNEL_CASE(first_layer),
        KERNEL_CASE(grouped),
        KERNEL_CASE(depthwise),
        KERNEL_CASE(huge_bias),
        KERNEL_CASE(one_dimension),
        KERNEL_CASE(transposed),
        KERNEL_CASE(fused_activation),
        KERNEL_CASE(fused_residual),
        {"fused_residual_broadcasts", fused_residual_broadcasts, 4},
        KERNEL_CASE(winograd),
        {"winograd_extremes", winograd_extremes, 4},
        {"least_bytes", least_bytes, 2},
        KERNEL_CASE(int16_conv),
        {"deeper_than_int32", deeper_than_int32, 2},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
