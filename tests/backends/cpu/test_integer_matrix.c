// Quantised convolutions and matrix products on `cpu` give the bits of `ref`.
#include "backends/cpu/quantized.h"

#include "base/sizes.h"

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

static const ulna_tensor *to_bytes(trial *t, const ulna_tensor *y) {
    return draw_encoding(t, y, draw_byte_type(t), 12);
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
    return to_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *dense(trial *t) {
    const conv_case c = draw_conv(t, draw_byte_type(t));
    return to_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *first_layer(trial *t) {
    const int32_t taps = t->large ? 3 : draw(t, 2, 7);
    const conv_case c = {
        draw_byte_type(t), {taps, taps},         1,
        draw(t, 1, 4),     draw_channels(t, 32), {{2, 2}, .padding = ULNA_PADDING_SAME}};
    return to_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *grouped(trial *t) {
    conv_case c = draw_conv(t, draw_byte_type(t));
    c.groups = draw(t, 2, 4);
    c.depth = draw(t, 2, 9);
    if (draw_flag(t)) {
        c = (conv_case){c.type, {1, 1}, c.groups, c.depth, c.columns};
    }
    return to_bytes(t, add_conv(t, &c));
}

static const ulna_tensor *depthwise(trial *t) {
    const conv_case c = draw_depthwise(t, draw_byte_type(t));
    return to_bytes(t, add_conv(t, &c));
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
    return to_bytes(t, ulna_add_conv(t->network, NULL, x, weights, NULL, &desc));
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
    return to_bytes(t, ulna_add_conv_transpose(t->network, NULL, x, weights,
                                               draw_integer_bias(t, outputs, 2000), size, &desc));
}

// Some rounds have more depth than int32 sums hold, or so fine an output that they cannot be scaled
// within int32.
static const ulna_tensor *two_computed_sides(trial *t) {
    const ulna_matmul_desc desc = {draw_flag(t), draw_flag(t)};
    const bool is_deep = t->round % 12 == 5;
    const int64_t depth = is_deep ? 33100 : draw_channels(t, 64);
    const int64_t rows = is_deep ? 2 : draw_size(t, 70, 128);
    const int64_t columns = is_deep ? 3 : draw_channels(t, 128);
    const ulna_shape left =
        ULNA_SHAPE(draw(t, 1, 2), draw_flag(t) ? 3 : 1, desc.transpose_a ? depth : rows,
                   desc.transpose_a ? rows : depth);
    const ulna_shape right = ULNA_SHAPE(draw_flag(t) ? 3 : 1, desc.transpose_b ? columns : depth,
                                        desc.transpose_b ? depth : columns);
    const ulna_tensor *a = draw_quantized_input(t, draw_byte_type(t), &left);
    const ulna_tensor *b = t->round % 4 == 3
                               ? draw_quantized_weights(t, &right, desc.transpose_b ? 1 : 2)
                               : draw_quantized_input(t, draw_byte_type(t), &right);
    return draw_encoding(t, ulna_add_matmul(t->network, NULL, a, b, NULL, &desc), draw_byte_type(t),
                         t->round % 12 == 8 ? 1e-7F : 8 * (float)depth);
}

static const ulna_tensor *add_matmul(trial *t, ulna_type type, int32_t rows, int32_t depth) {
    const int32_t columns = draw_channels(t, 250);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    const ulna_tensor *x = draw_quantized_input(t, type, SHAPE(rows, depth));
    const ulna_tensor *weights = desc.transpose_b
                                     ? draw_quantized_weights(t, SHAPE(columns, depth), 0)
                                     : draw_quantized_weights(t, SHAPE(depth, columns), 1);
    return ulna_add_matmul(t->network, NULL, x, weights, draw_integer_bias(t, columns, 2000),
                           &desc);
}

static const ulna_tensor *fully_connected(trial *t) {
    const int32_t rows = draw_size(t, 20, 17);
    return to_bytes(t, add_matmul(t, draw_byte_type(t), rows, draw_size(t, 300, 1200)));
}

static const ulna_tensor *one_row(trial *t) {
    const int32_t depth = draw_size(t, 300, 1024);
    return to_bytes(t, add_matmul(t, draw_byte_type(t), 1, depth));
}

// Inputs of 255 against weights whose pairs and fours add up to just around what 16 bits can take.
static const ulna_tensor *nothing_saturates(trial *t) {
    enum { ROWS = 9, DEPTH = 64, COLUMNS = 40 };
    const int8_t levels[] = {32, 33, 64, 65, 127, -32, -33, -64, -65, -128};
    const int8_t level = levels[t->round % sizeof levels];
    int8_t weights[COLUMNS * DEPTH];
    for (size_t i = 0; i < sizeof weights; i++) {
        weights[i] = (int8_t)(t->round < sizeof levels || !draw(t, 0, 7) ? level : level / 4);
    }
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, 0, ROWS, DEPTH));
    memset(t->inputs[0].data, 255, t->inputs[0].size);
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, COLUMNS, DEPTH), weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 17000});
}

// Weights at the ends of their range, and inputs as after a ReLU, from sparse to saturated. The
// output is fine enough to show one saturated sum.
static const ulna_tensor *after_relu(trial *t) {
    const int32_t rows = draw_size(t, 30, 200);
    const int32_t depth = 31 + draw_size(t, 150, 256);
    const int32_t columns = 32 + draw_channels(t, 128);
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, 0, rows, depth));
    const int32_t rarities[] = {200, 30, 12, 3, 0};
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        const int32_t large = draw_flag(t) ? draw(t, 127, 130) : draw(t, 0, 255);
        ((uint8_t *)t->inputs[0].data)[i] =
            (uint8_t)(draw(t, 0, rarities[t->round % 5]) ? draw(t, 0, 40) : large);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    int8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (int8_t)((i / 8) % 2 ? INT8_MIN : draw(t, 120, 127));
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 1500});
}

// The same for inputs around a zero point.
static const ulna_tensor *around_the_zero_point(trial *t) {
    const int32_t rows = draw_size(t, 30, 200);
    const int32_t depth = 23 + draw_size(t, 150, 256);
    const int32_t columns = 128 + draw_channels(t, 64);
    const int32_t centre = t->round % 6 ? draw(t, 17, 254) : UINT8_MAX;
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, centre, rows, depth));
    const int32_t rarities[] = {200, 30, 12, 3, 0};
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        const int32_t far = draw_flag(t) ? draw(t, 62, 66) : draw(t, 0, 255);
        const int32_t distance = draw(t, 0, rarities[t->round % 5]) ? draw(t, 0, 20) : far;
        ((uint8_t *)t->inputs[0].data)[i] =
            (uint8_t)ulna_clamp_int(centre + (draw_flag(t) ? distance : -distance), 0, UINT8_MAX);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    uint8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (uint8_t)(draw(t, 0, 3) ? UINT8_MAX : draw(t, 0, UINT8_MAX));
    }
    const ulna_tensor *w = fixture_constant(
        t->f, QUANTIZED(ULNA_UINT8, 1, draw(t, 100, UINT8_MAX), columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 700});
}

// Small weights, and inputs that are parallel to them, so that 8 or 16 products add up to just
// around what 16 bits can take. A few weights are large enough to saturate in pairs.
static const ulna_tensor *parallel_to_the_weights(trial *t) {
    const int32_t rows = draw_size(t, 40, 200);
    const int32_t depth = 15 + draw_size(t, 150, 256);
    const int32_t columns = draw_channels(t, 64);
    const int32_t level = draw(t, t->round % 4 == 2 ? 38 : 20, 40);
    const int32_t centre = t->round % 3 ? draw(t, 110, 140) : 0;
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, centre, rows, depth));
    for (int32_t row = 0; row < rows; row++) {
        const int32_t distance = ((t->round % 4 == 2 ? 4096 : 2048) / level) + ((row / 4 % 5) - 3);
        const int32_t sign = centre && draw_flag(t) ? -1 : 1;
        memset((uint8_t *)t->inputs[0].data + ((size_t)row * (size_t)depth),
               centre + (sign * (t->round % 2 ? distance / 2 : distance)), (size_t)depth);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    int8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (int8_t)(i / (size_t)depth % 2 ? level : -level);
    }
    if (t->round % 2) {
        memset(weights + 4, -80, 2);
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT32, &(ulna_quantization){.scale = 1});
}

static const ulna_tensor *add_activation(trial *t, const ulna_tensor *x) {
    ulna_network *network = t->network;
    switch (draw(t, 0, 3)) {
    case 0:
        return ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_CLAMP, 0, 2});
    case 1:
        return to_bytes(t, ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_HARD_SWISH}));
    case 2: {
        const ulna_tensor *gate =
            ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_SIGMOID});
        gate = draw_encoding(t, gate, x->type, 2);
        return to_bytes(t, ulna_add_binary(network, NULL, ULNA_MUL, x, gate));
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
    return add_activation(t, to_bytes(t, y));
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
    const ulna_tensor *y = to_bytes(t, ulna_add_conv(t->network, NULL, x, weights, NULL, &desc));
    const ulna_tensor *other = draw_quantized_input(t, y->type, SHAPE(4 - batch, 12, 12, columns));
    return add_activation(t, to_bytes(t, ulna_add_binary(t->network, NULL, ULNA_SUB, other, y)));
}

static const ulna_tensor *winograd(trial *t) {
    const conv_case c = {draw_byte_type(t),
                         {3, 3},
                         1,
                         24 + draw_channels(t, 40),
                         8 + draw_channels(t, 56),
                         {.pads_before = {draw(t, 0, 2), draw(t, 0, 2)}, .pads_after = {1, 1}}};
    const ulna_tensor *y = add_activation(t, to_bytes(t, add_conv(t, &c)));
    const ulna_tensor *other = draw_quantized_input(t, y->type, &y->shape);
    return to_bytes(t, ulna_add_binary(t->network, NULL, ULNA_ADD, y, other));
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

static const ulna_tensor *to_any_type(trial *t, const ulna_tensor *y) {
    t->tolerance = 0;
    switch (draw(t, 0, 3)) {
    case 0:
        return ulna_encode_as(t->network, y, ULNA_FLOAT32, NULL);
    case 1:
        return to_bytes(t, y);
    default:
        return draw_encoding(t, y, ULNA_INT16, 12);
    }
}

static const ulna_tensor *int16_conv(trial *t) {
    const conv_case c = (draw_flag(t) ? draw_depthwise : draw_conv)(t, ULNA_INT16);
    const ulna_tensor *y = to_any_type(t, add_conv(t, &c));
    t->steps = 1;
    const ulna_unary_desc clamp = {ULNA_CLAMP, -0.3F, 1.1F};
    return ulna_is_quantized(y) && draw_flag(t) ? ulna_add_unary(t->network, NULL, y, &clamp) : y;
}

static const ulna_tensor *wide_matmul(trial *t) {
    const ulna_type type = draw_flag(t) ? ULNA_INT16 : draw_byte_type(t);
    const int32_t rows = draw_size(t, 12, 9);
    return to_any_type(
        t, add_matmul(t, type, rows, t->round % 8 == 1 ? 40000 : draw_size(t, 700, 600)));
}

static const ulna_tensor *plain_integers(trial *t) {
    const int32_t depth = draw_size(t, 100, 256);
    const int32_t columns = draw_channels(t, 160);
    const ulna_tensor *x = draw_input(t, INFO(draw_byte_type(t), 11, depth));
    const ulna_tensor *weights = draw_constant(t, INFO(draw_byte_type(t), depth, columns));
    return ulna_add_matmul(t->network, NULL, x, weights, draw_integer_bias(t, columns, 1 << 29),
                           &(ulna_matmul_desc){0});
}

static const ulna_tensor *dynamic_quantization(trial *t) {
    const int32_t depth = draw_size(t, 200, 384);
    const int32_t columns = draw_channels(t, 300);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, 2, draw_size(t, 12, 16), depth));
    const ulna_tensor *weights = draw_quantized_weights(t, SHAPE(depth, columns), 1);
    const ulna_tensor *bias = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, columns)) : NULL;
    t->tolerance = 0;
    return ulna_add_matmul(t->network, NULL, x, weights, bias,
                           &(ulna_matmul_desc){.quantize_a = true});
}

// Enough weights to stay bytes in memory, and so spread out that they cannot be paired.
static const ulna_tensor *many_weights(trial *t) {
    enum { MOST_COLUMNS = 540 };
    const int32_t depth = draw(t, 512, 600);
    const int32_t columns = draw(t, 512, MOST_COLUMNS);
    const ulna_type type = draw_byte_type(t);
    float scales[MOST_COLUMNS];
    int32_t zero_points[MOST_COLUMNS];
    for (int32_t i = 0; i < columns; i++) {
        const ulna_quantization one = draw_quantization(t, type, 0.001F);
        scales[i] = one.scale;
        zero_points[i] = one.zero_point;
    }
    const ulna_tensor_info info = {
        type, ULNA_SHAPE(columns, depth), {0, 0, (size_t)columns, scales, zero_points}};
    const int64_t rows[] = {1, 7, 8, 23};
    const ulna_tensor *x =
        draw_quantized_input(t, draw_byte_type(t), SHAPE(rows[t->round % 4], depth));
    return to_bytes(t,
                    ulna_add_fully_connected(t->network, NULL, x, draw_constant(t, &info), NULL));
}

static const ulna_tensor *narrow_weights(trial *t) {
    const ulna_type types[] = {ULNA_INT8,  ULNA_UINT8,   ULNA_INT4,
                               ULNA_UINT4, ULNA_FLOAT16, ULNA_BFLOAT16};
    const int32_t depth = draw_size(t, 100, 512);
    const int32_t columns = draw_channels(t, 512);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    ulna_tensor_info info = {types[t->round % 6], {2, {depth, depth}}};
    info.shape.dims[!desc.transpose_b] = columns;
    const int32_t block = draw_flag(t) ? draw(t, 7, 32) : 0;
    const size_t count = (size_t)columns * (size_t)(block ? (depth + block - 1) / block : 1);
    float *scales = test_malloc(count * sizeof *scales);
    int32_t *zero_points = test_malloc(count * sizeof *zero_points);
    for (size_t i = 0; !ulna_type_is_float(info.type) && i < count; i++) {
        const ulna_quantization one = draw_quantization(t, info.type, 0.01F);
        scales[i] = one.scale;
        zero_points[i] = one.zero_point;
        info.quantization = (ulna_quantization){
            0, 0, count, scales, zero_points, desc.transpose_b == (block > 0), block};
    }
    const ulna_tensor *weights = draw_constant(t, &info);
    test_free(scales);
    test_free(zero_points);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, t->large ? 1 : draw(t, 1, 9), depth));
    const ulna_tensor *bias = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, columns)) : NULL;
    return ulna_add_matmul(t->network, NULL, x, weights, bias, &desc);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        KERNEL_CASE(pointwise),
        KERNEL_CASE(dense),
        KERNEL_CASE(first_layer),
        KERNEL_CASE(grouped),
        KERNEL_CASE(depthwise),
        KERNEL_CASE(huge_bias),
        KERNEL_CASE(one_dimension),
        KERNEL_CASE(transposed),
        KERNEL_CASE(two_computed_sides),
        KERNEL_CASE(fully_connected),
        KERNEL_CASE(one_row),
        KERNEL_CASE(nothing_saturates),
        KERNEL_CASE(fused_activation),
        KERNEL_CASE(fused_residual),
        {"fused_residual_broadcasts", fused_residual_broadcasts, 4},
        KERNEL_CASE(after_relu),
        KERNEL_CASE(around_the_zero_point),
        KERNEL_CASE(parallel_to_the_weights),
        KERNEL_CASE(winograd),
        {"winograd_extremes", winograd_extremes, 4},
        {"least_bytes", least_bytes, 2},
        KERNEL_CASE(int16_conv),
        KERNEL_CASE(wide_matmul),
        KERNEL_CASE(plain_integers),
        {"many_weights", many_weights, 4},
        KERNEL_CASE(dynamic_quantization),
        {"narrow_weights", narrow_weights, 48},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof cases[0]);
}
