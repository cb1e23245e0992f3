// Quantised convolutions and matrix products on `cpu` give the bits of `ref`.
#include "backends/cpu/quantized.h"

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

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        KERNEL_CASE(pointwise),        KERNEL_CASE(dense),
        KERNEL_CASE(first_layer),      KERNEL_CASE(grouped),
        KERNEL_CASE(depthwise),        KERNEL_CASE(huge_bias),
        KERNEL_CASE(one_dimension),    KERNEL_CASE(fully_connected),
        KERNEL_CASE(one_row),          KERNEL_CASE(nothing_saturates),
        KERNEL_CASE(fused_activation), KERNEL_CASE(fused_residual),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof cases[0]);
}
