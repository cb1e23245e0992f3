// Transposes move and cancel, and the results stay those of the network as it was built.
#include "optimize/simplified.h"

#define TRANSPOSE(f, x, ...) ulna_add_transpose((f)->network, NULL, (x), INTEGERS(f, __VA_ARGS__))

static const ulna_tensor *seeded(fixture *f, const ulna_shape *shape) {
    float values[256];
    uint64_t seed = (uint64_t)ulna_shape_count(shape);
    for (size_t i = 0; i < 256; i++) {
        values[i] = random_float(&seed) / 2;
    }
    return fixture_constant(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, values);
}

// To four channels, channels first.
static const ulna_tensor *conv(fixture *f, const ulna_tensor *x) {
    const ulna_conv_desc desc = {.layout = ULNA_CHANNELS_FIRST};
    return ulna_add_conv(f->network, NULL, x, seeded(f, SHAPE(4, x->shape.dims[1], 1, 1)), NULL,
                         &desc);
}

static const ulna_tensor *sine(fixture *f, const ulna_tensor *x) {
    return ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_SIN});
}

static const ulna_tensor *mean(fixture *f, const ulna_tensor *x, const ulna_tensor *axes,
                               bool keep) {
    return ulna_add_reduce(f->network, NULL, x, axes, &(ulna_reduce_desc){ULNA_REDUCE_MEAN, keep});
}

static const ulna_tensor *requantized(fixture *f, const ulna_tensor *x) {
    const ulna_quantization steps = {1.0F / 32, 0};
    x = ulna_add_convert(f->network, NULL, x, ULNA_INT8, &steps);
    x = ulna_add_bitcast(f->network, NULL, x, ULNA_INT8, &(ulna_quantization){1.0F / 64, 1});
    return ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL);
}

enum { KINDS = 16 };

// One of the things that lie between convolutions. `axis` is one of the four, or counts back.
static const ulna_tensor *between(fixture *f, const ulna_tensor *x, uint32_t kind, int32_t axis) {
    ulna_network *n = f->network;
    const ulna_tensor *axes = INTEGERS(f, axis);
    const ulna_tensor *pair[] = {x, sine(f, x)};
    switch (kind) {
    case 0:
        return ulna_add_binary(n, NULL, ULNA_SUB, seeded(f, SHAPE(x->shape.dims[1], 1, 1)), x);
    case 1:
        return ulna_add_binary(n, NULL, ULNA_MUL, pair[1], x);
    case 2:
        return ulna_add_concat(n, NULL, pair, 2, axis);
    case 3:
        return ulna_add_split(n, NULL, x, NULL, axis, NULL, 2);
    case 4:
        return ulna_add_slice(n, NULL, x, INTEGERS(f, -1), INTEGERS(f, INT64_MIN), axes,
                              INTEGERS(f, -2));
    case 5:
        return ulna_add_slice(n, NULL, x, INTEGERS(f, 0, -2), INTEGERS(f, 1, 99), NULL, NULL);
    case 6:
        return ulna_add_pad(n, NULL, x, INTEGERS(f, 0, 0, 1, 2, 0, 0, 0, 1), NULL, NULL,
                            ULNA_PAD_EDGE);
    case 7:
        return ulna_add_binary(n, NULL, ULNA_SUB, x, mean(f, x, axes, true));
    case 8:
        return ulna_add_resize(n, NULL, x, NULL,
                               fixture_constant(f, INFO(ULNA_FLOAT32, 4), FLOATS(1, 1, 2, 1.5F)),
                               NULL, &(ulna_resize_desc){.interpolation = ULNA_SAMPLE_LINEAR});
    case 9:
        return ulna_add_softmax(n, NULL, x, &(ulna_softmax_desc){axis, 1});
    case 10:
        return ulna_add_normalize(n, NULL, x, seeded(f, SHAPE(x->shape.dims[1], 1, 1)), NULL,
                                  &(ulna_normalize_desc){ULNA_NORM_RMS, {1, {axis}}, 0.1F});
    case 11:
        return ulna_add_gather(n, NULL, x, INTEGERS(f, -1, 0), &(ulna_gather_desc){axis});
    case 12:
        return ulna_add_reverse(n, NULL, x, axes);
    case 13:
        return ulna_add_select(
            n, NULL, ulna_add_binary(n, NULL, ULNA_LESS, x, ulna_add_float(n, 0)), x, pair[1]);
    case 14:
        return ulna_add_channel_shuffle(n, NULL, x, 1, x->shape.dims[1] % 2 ? 1 : 2);
    default:
        return ulna_add_binary(n, NULL, ULNA_MUL, x,
                               sine(f, conv(f, mean(f, conv(f, x), INTEGERS(f, 2, 3), true))));
    }
}

static void transposes_stay_at_the_boundary(void **state) {
    fixture *f = *state;
    for (uint32_t kind = 0; kind <= 2 * KINDS + 1; kind++) {
        const int64_t known = kind % 2 ? -1 : 1;
        const ulna_tensor *x = conv(f, open_input(f, SHAPE(2 * known, 3, 5 * known, 6 * known)));
        x = kind / 2 == KINDS ? requantized(f, x) : between(f, x, kind / 2, 1);
        expect_same_results(f, conv(f, x));
        if (count_layers(f, ULNA_OP_TRANSPOSE) != 2) {
            fail_msg("case %u keeps %zu transposes", kind, count_layers(f, ULNA_OP_TRANSPOSE));
        }
        fixture_restart(f);
    }
}

static const ulna_tensor *random_step(fixture *f, const ulna_tensor *x, uint64_t *seed) {
    const uint32_t kind = random_below(seed, KINDS + 6);
    const int32_t axis = (int32_t)random_below(seed, 8) - 4;
    if (kind < KINDS - 1) {
        return between(f, x, kind, axis);
    }
    if (kind == KINDS) {
        return axis % 2 ? TRANSPOSE(f, x, 0, 1, 3, 2) : TRANSPOSE(f, x, 0, 3, 1, 2);
    }
    return conv(f, x);
}

static void random_networks_keep_their_results(void **state) {
    fixture *f = *state;
    uint64_t seed = 7;
    for (int round = 0; round < 300; round++) {
        const ulna_tensor *made[9] = {
            open_input(f, SHAPE(round % 3 ? 2 : -2, 3, 1 + round % 4, 3))};
        for (uint32_t i = 1; i < 9; i++) {
            const ulna_tensor *x = made[i - 1 - random_below(&seed, i > 1 ? 2 : 1)];
            const ulna_tensor *other = made[random_below(&seed, i)];
            const bool joins =
                ulna_shape_equal(&x->typical_shape, &other->typical_shape) && x != other;
            made[i] = joins ? ulna_add_binary(f->network, NULL, ULNA_SUB, x, other)
                            : (x->shape.dims[1] > 32 ? x : random_step(f, x, &seed));
        }
        const int32_t axis = (int32_t)random_below(&seed, 4);
        const ulna_tensor *index =
            fixture_constant(f, &(ulna_tensor_info){ULNA_INT32}, &(int32_t){0});
        fixture_output(f, mean(f, made[7], INTEGERS(f, axis, round % 4), false));
        fixture_output(
            f, ulna_add_gather(f->network, NULL, made[6], index, &(ulna_gather_desc){axis}));
        fixture_output(f, ulna_add_shape(f->network, NULL, made[random_below(&seed, 9)], 0));
        expect_same_results(f, made[8]);
        fixture_restart(f);
    }
}

static void a_long_residual_chain_from_the_input_needs_two(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = open_input(f, SHAPE(1, 4, 2, 2));
    for (int block = 0; block < 500; block++) {
        const ulna_tensor *branch = ulna_add_binary(f->network, NULL, ULNA_MUL, sine(f, conv(f, x)),
                                                    ulna_add_float(f->network, 0.001F));
        x = ulna_add_binary(f->network, NULL, ULNA_ADD, x, branch);
    }
    expect_same_results(f, x);
    assert_int_equal(count_layers(f, ULNA_OP_TRANSPOSE), 2);
}

static void a_transpose_moves_only_where_that_costs_nothing(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = sine(f, conv(f, open_input(f, SHAPE(1, 3, 5, 6))));
    expect_layers(f, between(f, x, 8, 0), "transpose conv sin transpose resize");
    x = conv(f, open_input(f, SHAPE(1, 3, 5, 6)));
    expect_layers(f, mean(f, x, INTEGERS(f, 2, 3), false), "transpose conv reduce_mean");
    x = conv(f, conv(f, open_input(f, SHAPE(1, 3, 5, 6))));
    expect_layers(f, conv(f, between(f, x, 9, -1)),
                  "transpose conv conv transpose softmax transpose conv transpose");
    x = TRANSPOSE(f, open_input(f, SHAPE(2, 3, 4)), 1, 0, 2);
    expect_layers(f, ulna_add_binary(f->network, NULL, ULNA_ADD, x, open_input(f, SHAPE(3, 2, 4))),
                  "transpose add");
}

static void reading_a_shape_keeps_no_transpose(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = TRANSPOSE(f, open_input(f, SHAPE(-2, 3, -4)), 2, 0, 1);
    expect_layers(f, ulna_add_shape(f->network, NULL, x, ULNA_INT32), "shape gather");
}

static void moving_axes_of_size_one_is_a_reshape(void **state) {
    fixture *f = *state;
    expect_layers(f, TRANSPOSE(f, open_input(f, SHAPE(-2, 1, 1, 3)), 0, 3, 1, 2), "reshape");
    expect_layers(f, TRANSPOSE(f, open_input(f, SHAPE(2, -1, 1, 3)), 0, 3, 1, 2), "transpose");
}

static void matmul_takes_a_swap_of_the_last_two_axes(void **state) {
    fixture *f = *state;
    const ulna_matmul_desc desc = {.transpose_a = true};
    const ulna_tensor *a = TRANSPOSE(f, open_input(f, SHAPE(2, 3, 4)), 0, 2, 1);
    const ulna_tensor *b = TRANSPOSE(f, open_input(f, SHAPE(5, 4)), 1, 0);
    expect_layers(f, ulna_add_matmul(f->network, NULL, a, b, NULL, &desc), "matmul");
    a = TRANSPOSE(f, open_input(f, SHAPE(2, 4, 3)), 1, 0, 2);
    expect_layers(f, ulna_add_matmul(f->network, NULL, a, open_input(f, SHAPE(3, 2)), NULL, NULL),
                  "transpose matmul");
}

static void transposes_merge_across_a_reshape(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = conv(f, open_input(f, SHAPE(-2, 3, 5, 6)));
    x = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, -1, 4, 30), NULL);
    expect_layers(f, TRANSPOSE(f, x, 0, 2, 1), "transpose conv reshape");
    x = conv(f, open_input(f, SHAPE(2, 3, 5, 6)));
    x = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 2, 2, 1, 2, 3, 10), NULL);
    expect_layers(f, TRANSPOSE(f, x, 0, 1, 4, 5, 2, 3), "transpose conv reshape transpose");
    x = conv(f, open_input(f, SHAPE(2, 3, 5, 6)));
    x = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 2, 20, 6), NULL);
    expect_layers(f, TRANSPOSE(f, x, 0, 2, 1), "transpose conv transpose reshape transpose");
}

static const ulna_tensor *turned(fixture *f, const ulna_tensor *x, const ulna_tensor *order) {
    return ulna_add_transpose(f->network, NULL, x, order);
}

static const ulna_tensor *shaped(fixture *f, const ulna_tensor *x, const ulna_tensor *dims) {
    return ulna_add_reshape(f->network, NULL, x, dims, NULL);
}

static const ulna_tensor *projected(fixture *f, const ulna_tensor *x, int64_t columns) {
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, 6, columns), counting_values());
    return ulna_add_matmul(f->network, NULL, x, weights, NULL, NULL);
}

// As PyTorch exports MultiheadAttention, with 5 tokens and 2 heads of 3.
static void sequence_first_attention_needs_no_transposes(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = turned(f, open_input(f, SHAPE(-4, 5, 6)), INTEGERS(f, 1, 0, 2));
    x = shaped(f, projected(f, x, 18), INTEGERS(f, 1, 5, -1, 3, 6));
    x = shaped(f, turned(f, x, INTEGERS(f, 3, 1, 2, 0, 4)), INTEGERS(f, 3, 5, -1, 6));
    const ulna_tensor *parts[3];
    for (int64_t i = 0; i < 3; i++) {
        const ulna_tensor *index = fixture_constant(f, &(ulna_tensor_info){.type = ULNA_INT64}, &i);
        const ulna_tensor *part = ulna_add_gather(f->network, NULL, x, index, NULL);
        part = turned(f, shaped(f, part, INTEGERS(f, 5, -1, 3)), INTEGERS(f, 1, 0, 2));
        parts[i] = shaped(f, part, INTEGERS(f, -1, 2, 5, 3));
    }
    x = ulna_add_attention(f->network, NULL, parts[0], parts[1], parts[2], NULL, NULL,
                           &(ulna_attention_desc){.scale = 1e-6F});
    x = shaped(f, turned(f, x, INTEGERS(f, 2, 0, 1, 3)), INTEGERS(f, -1, 6));
    x = shaped(f, projected(f, x, 6), INTEGERS(f, 5, -1, 6));
    expect_same_results(f, turned(f, x, INTEGERS(f, 1, 0, 2)));
    assert_int_equal(count_layers(f, ULNA_OP_TRANSPOSE), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(sequence_first_attention_needs_no_transposes),
        FIXTURE_TEST(transposes_stay_at_the_boundary),
        FIXTURE_TEST(random_networks_keep_their_results),
        FIXTURE_TEST(a_long_residual_chain_from_the_input_needs_two),
        FIXTURE_TEST(a_transpose_moves_only_where_that_costs_nothing),
        FIXTURE_TEST(reading_a_shape_keeps_no_transpose),
        FIXTURE_TEST(moving_axes_of_size_one_is_a_reshape),
        FIXTURE_TEST(matmul_takes_a_swap_of_the_last_two_axes),
        FIXTURE_TEST(transposes_merge_across_a_reshape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
