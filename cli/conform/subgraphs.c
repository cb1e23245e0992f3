// Small random networks of the layers that backends fuse, with branches, and with outputs that also
// feed other layers. Every layer keeps the height and width, so any two tensors can be joined.
#include "conform/maker.h"

enum { MOST_LAYERS = 10 };

static int64_t channels_of(const ulna_tensor *x) {
    return x->shape.dims[3];
}

static const ulna_tensor *conv(maker *m, const ulna_tensor *x, int64_t outputs, int64_t taps,
                               bool is_depthwise) {
    const int64_t inputs = channels_of(x);
    ulna_conv_desc desc = {.window.padding = ULNA_PADDING_SAME,
                           .groups = is_depthwise ? (int32_t)inputs : 1};
    if (taps == 3 && !pick(m, 0, 3)) {
        x = ulna_add_pad(m->network, NULL, x, LIST(m, 0, 1, 1, 0, 0, 1, 1, 0), NULL, NULL,
                         ULNA_PAD_CONSTANT);
        desc.window.padding = ULNA_PADDING_EXPLICIT;
    }
    const ulna_tensor *filter =
        weights(m, SHAPE(outputs, taps, taps, is_depthwise ? 1 : inputs), 0);
    return rescaled(m, ulna_add_conv(m->network, NULL, x, filter, bias(m, outputs), &desc));
}

static const ulna_tensor *activation(maker *m, const ulna_tensor *x) {
    static const ulna_unary_desc functions[] = {{ULNA_RELU},
                                                {ULNA_CLAMP, 0, 1.5F},
                                                {ULNA_HARD_SWISH},
                                                {ULNA_SIGMOID},
                                                {ULNA_LEAKY_RELU, 0.1F},
                                                {ULNA_SILU},
                                                {ULNA_GELU},
                                                {ULNA_TANH}};
    return ulna_add_unary(m->network, NULL, x, &functions[pick(m, 0, coin(m) ? 1 : 7)]);
}

static const ulna_tensor *residual_block(maker *m, const ulna_tensor *x) {
    const ulna_tensor *y = activation(m, conv(m, x, 2 * channels_of(x), 1, false));
    y = y ? activation(m, conv(m, y, channels_of(y), 3, true)) : NULL;
    y = y ? conv(m, y, channels_of(x), 1, false) : NULL;
    return rescaled(m, ulna_add_binary(m->network, NULL, ULNA_ADD, x, y));
}

static const ulna_tensor *join(maker *m, const ulna_tensor *x, const ulna_tensor *other) {
    static const ulna_binary_function functions[] = {ULNA_ADD, ULNA_MUL, ULNA_SUB, ULNA_MAX};
    if (channels_of(x) != channels_of(other) && channels_of(x) < 32 && coin(m)) {
        const ulna_tensor *parts[] = {
            x, ulna_add_convert(m->network, NULL, other, x->type, &x->quantization)};
        return ulna_add_concat(m->network, NULL, parts, 2, -1);
    }
    if (channels_of(x) != channels_of(other) || x == other) {
        other = operand(m, SHAPE(channels_of(x)));
    }
    return rescaled(m, ulna_add_binary(m->network, NULL, functions[pick(m, 0, 3)], x, other));
}

static const ulna_tensor *some_layer(maker *m, const ulna_tensor *x, const ulna_tensor *other) {
    const int64_t outputs = coin(m) ? channels_of(x) : pick(m, 1, 20);
    const ulna_pool_desc pool = {coin(m) ? ULNA_POOL_MAX : ULNA_POOL_AVERAGE, .size = {3, 3},
                                 .window.padding = ULNA_PADDING_SAME};
    switch (pick(m, 0, 10)) {
    case 0:
    case 1:
        return conv(m, x, outputs, coin(m) ? 1 : 3, false);
    case 2:
        return conv(m, x, channels_of(x), 3, true);
    case 3:
    case 4:
        return activation(m, x);
    case 5:
        return residual_block(m, x);
    case 6:
        return ulna_add_pool(m->network, NULL, x, &pool);
    case 7:
        return rescaled(m, ulna_add_fully_connected(m->network, NULL, x,
                                                    weights(m, SHAPE(outputs, channels_of(x)), 0),
                                                    NULL));
    default:
        return join(m, x, other);
    }
}

static const ulna_tensor *extend(maker *m, const ulna_tensor *x) {
    const ulna_tensor *made[MOST_LAYERS + 1] = {x};
    const int32_t count = pick(m, 2, MOST_LAYERS);
    for (int32_t i = 0; i < count && made[i]; i++) {
        made[i + 1] = some_layer(m, made[i], made[pick(m, 0, i)]);
        if (!pick(m, 0, 7)) {
            ulna_add_output(m->network, ULNA_AUTO_ID, NULL, made[i]);
        }
    }
    return made[count];
}

static const ulna_tensor *subgraph(maker *m) {
    const int64_t height = open_size(m, 1, 9);
    return extend(m, input(m, SHAPE(2, height, pick(m, 1, 9), pick(m, 1, 12))));
}

// In one run, an index between two subgraphs is out of range. The runs after it must be right.
static const ulna_tensor *failing_subgraph(maker *m) {
    const ulna_tensor *x = subgraph(m);
    const ulna_tensor *index = plain_input(m, ULNA_INT32, SHAPE(1), (value_range){0, 1, true});
    return extend(m, ulna_add_gather(m->network, NULL, x, index, NULL));
}

const test_case subgraph_cases[] = {
    {"subgraphs", subgraph, 8, true},
    {"concurrent_sessions", subgraph, 3, .is_concurrent = true},
    {"failure_in_a_run", failing_subgraph, 3},
    {0},
};
