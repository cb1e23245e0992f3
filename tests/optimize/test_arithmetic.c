// The rules on arithmetic: where each must fire, where it must not, and that results are kept.
#include "support/device.h"
#include "support/layers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static float noise[512];

static const float *random_values(void) {
    uint64_t seed = 3;
    for (size_t i = 0; i < 512; i++) {
        noise[i] = 3 * random_float(&seed);
    }
    return noise;
}

#define INPUT(f, ...) fixture_input((f), INFO(ULNA_FLOAT32, __VA_ARGS__), random_values())
#define WEIGHTS(f, ...)                                                                            \
    fixture_constant((f), INFO(ULNA_FLOAT32, __VA_ARGS__), random_values() + 100)

// Simplified, the network is `kinds` and gives what it gives as it stands. Then it is started anew.
static void expect_simplified(fixture *f, const ulna_tensor *y, const char *kinds) {
    f->options.no_simplify = true;
    const ulna_tensor plain = *fixture_run(f, y);
    unsigned char *expected = test_calloc(1, ulna_tensor_bytes(&plain));
    memcpy(expected, plain.data, ulna_tensor_bytes(&plain));
    f->options.no_simplify = false;
    y = fixture_run(f, NULL);
    assert_string_equal(placed_kinds(f), kinds);
    if (y->type == ULNA_FLOAT32) {
        expect_floats(y, &plain.shape, (const float *)expected, 1e-5F);
    }
    for (size_t i = 0; y->type == ULNA_UINT8 && i < ulna_tensor_count(y); i++) {
        // A sum in float32 rounds, so the two may be a step apart.
        assert_in_range(((const uint8_t *)y->data)[i] - expected[i] + 1, 0, 2);
    }
    test_free(expected);
    fixture_restart(f);
}

static const ulna_tensor *conv(fixture *f, const ulna_tensor *x) {
    return ulna_add_conv(f->network, NULL, x, WEIGHTS(f, 3, 2, 2, 2), NULL, &(ulna_conv_desc){0});
}

static const ulna_tensor *batch_norm(fixture *f, const ulna_tensor *x) {
    const ulna_tensor *variance = fixture_constant(f, INFO(ULNA_FLOAT32, 3), FLOATS(1, 4, 9));
    return ulna_add_batch_norm(f->network, NULL, x, WEIGHTS(f, 3), variance, WEIGHTS(f, 3),
                               WEIGHTS(f, 3), &(ulna_batch_norm_desc){.epsilon = 0.1F});
}

static void constants_fold_and_dead_layers_go(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = INPUT(f, 200);
    unary(f, NULL, unary(f, NULL, x, ULNA_EXP), ULNA_SIN);
    const ulna_tensor *half =
        fixture_constant(f, INFO(ULNA_FLOAT16, 200), (const uint16_t[200]){0x3C00});
    expect_simplified(
        f, binary(f, ULNA_SUB, x, ulna_add_convert(f->network, NULL, half, ULNA_FLOAT32, NULL)),
        "sub");

    fixture_output(f, ulna_add_broadcast(f->network, NULL, ulna_add_float(f->network, 1),
                                         INTEGERS(f, 1 << 13, 1 << 13)));
    fixture_optimize(f); // 256 MiB is past the budget
    assert_string_equal(placed_kinds(f), "broadcast");
}

static void common_subexpressions_merge(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = INPUT(f, 4);
    expect_simplified(
        f, binary(f, ULNA_ADD, with_scalar(f, ULNA_SUB, x, 2), with_scalar(f, ULNA_SUB, x, 2)),
        "sub add");
    x = INPUT(f, 4);
    expect_simplified(
        f, binary(f, ULNA_ADD, with_scalar(f, ULNA_SUB, x, 2), with_scalar(f, ULNA_SUB, x, 3)),
        "sub sub add");
}

static void batch_norm_folds_unless_its_input_is_needed(void **state) {
    fixture *f = *state;
    expect_simplified(f, batch_norm(f, conv(f, INPUT(f, 1, 4, 4, 2))), "conv");
    expect_simplified(
        f,
        batch_norm(f, ulna_add_matmul(f->network, NULL, INPUT(f, 2, 5), WEIGHTS(f, 5, 3), NULL,
                                      &(ulna_matmul_desc){0})),
        "matmul");
    const ulna_tensor *y = conv(f, INPUT(f, 1, 4, 4, 2));
    fixture_output(f, y);
    expect_simplified(f, batch_norm(f, y), "conv mul add");
    expect_simplified(f, binary(f, ULNA_MUL, conv(f, INPUT(f, 1, 4, 4, 2)), WEIGHTS(f, 3, 1)),
                      "conv mul");
}

static const ulna_tensor *pad(fixture *f, const ulna_tensor *x, int64_t amount,
                              const ulna_tensor *value) {
    return ulna_add_pad(f->network, NULL, x, INTEGERS(f, amount, 1, 0, 2), value,
                        INTEGERS(f, 1, -2), ULNA_PAD_CONSTANT);
}

static const ulna_tensor *pool(fixture *f, const ulna_tensor *x, ulna_pool_function function,
                               int32_t own_pad) {
    return ulna_add_pool(
        f->network, NULL, x,
        &(ulna_pool_desc){function, .size = {2, 2}, .window.pads_before = {own_pad}});
}

static void pads_fold_only_where_the_border_is_kept(void **state) {
    fixture *f = *state;
    expect_simplified(f, conv(f, pad(f, INPUT(f, 1, 4, 4, 2), 1, NULL)), "conv");
    expect_simplified(f, conv(f, pad(f, INPUT(f, 1, 0, 4, 2), 2, NULL)), "conv");
    expect_simplified(f, conv(f, pad(f, INPUT(f, 1, 4, 4, 2), -1, NULL)), "pad conv");
    expect_simplified(f, conv(f, pad(f, INPUT(f, 1, 4, 4, 2), 1, ulna_add_float(f->network, 1))),
                      "pad conv");
    expect_simplified(f, pool(f, pad(f, INPUT(f, 1, 4, 4, 2), 1, NULL), ULNA_POOL_MAX, 0),
                      "pad max_pool");
    expect_simplified(
        f,
        pool(f, pad(f, unary(f, NULL, INPUT(f, 1, 4, 4, 2), ULNA_RELU), 1, NULL), ULNA_POOL_MAX, 0),
        "relu max_pool");
    expect_simplified(f, pool(f, pad(f, INPUT(f, 1, 4, 4, 2), 1, NULL), ULNA_POOL_AVERAGE, 0),
                      "average_pool");
    expect_simplified(f, pool(f, pad(f, INPUT(f, 1, 4, 4, 2), 1, NULL), ULNA_POOL_AVERAGE, 1),
                      "pad average_pool");
}

static const ulna_tensor *quantize(fixture *f, const ulna_tensor *x, int32_t zero_point) {
    return ulna_add_convert(f->network, NULL, x, ULNA_UINT8,
                            &(ulna_quantization){0.125F, zero_point});
}

static const ulna_tensor *dequantize(fixture *f, const ulna_tensor *x) {
    return ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL);
}

static void clamps_merge_and_go_only_where_the_range_does_their_work(void **state) {
    fixture *f = *state;
    expect_simplified(f, with_scalar(f, ULNA_MIN, with_scalar(f, ULNA_MAX, INPUT(f, 20), -1), 2),
                      "clamp");
    expect_simplified(f, binary(f, ULNA_MAX, INPUT(f, 20), WEIGHTS(f, 20)), "max");
    expect_simplified(f, quantize(f, unary(f, NULL, INPUT(f, 20), ULNA_RELU), 0), "convert");
    expect_simplified(f, quantize(f, unary(f, NULL, INPUT(f, 20), ULNA_RELU), 128), "convert relu");
}

static void qdq_patterns_become_integer_layers(void **state) {
    fixture *f = *state;
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        const ulna_tensor *x = dequantize(
            f, fixture_input(f, QUANTIZED(ULNA_UINT8, 0.01F, 100, 1, 4, 4, 2), random_values()));
        const ulna_tensor_info info = {ULNA_INT8,
                                       ULNA_SHAPE(3, 2, 2, 2),
                                       {.count = 3, .scales = FLOATS(0.01F, 0.02F, 0.003F)}};
        const ulna_tensor *weights =
            dequantize(f, fixture_constant(f, &info, random_values() + 50));
        const ulna_tensor *y =
            ulna_add_conv(f->network, NULL, x, weights, WEIGHTS(f, 3), &(ulna_conv_desc){0});
        const ulna_tensor *pooled =
            pool(f, dequantize(f, quantize(f, unary(f, NULL, y, ULNA_RELU), 0)), ULNA_POOL_MAX, 0);
        fixture_output(f, quantize(f, pooled, 0));
        expect_simplified(f, is_shared ? y : NULL,
                          is_shared ? "convert conv convert max_pool" : "conv max_pool");
    }
}

static void weights_stay_quantised_under_a_float_product(void **state) {
    fixture *f = *state;
    const ulna_tensor *weights =
        dequantize(f, fixture_constant(f, QUANTIZED(ULNA_INT8, 0.01F, 0, 3, 5), random_values()));
    fixture_run(f, ulna_add_fully_connected(f->network, "dense", INPUT(f, 2, 5), weights, NULL));
    assert_int_equal(placement_of(f, "dense")->layer->inputs[1]->type, ULNA_INT8);
}

static void conversions_merge_only_if_the_first_loses_nothing(void **state) {
    fixture *f = *state;
    expect_simplified(f,
                      quantize(f,
                               dequantize(f, fixture_input(f, QUANTIZED(ULNA_UINT8, 0.01F, 100, 20),
                                                           random_values())),
                               5),
                      "convert");
    expect_simplified(f, dequantize(f, quantize(f, INPUT(f, 20), 128)), "convert convert");
}

static const ulna_tensor *gelu(fixture *f, const ulna_tensor *x, float root) {
    const ulna_tensor *gate =
        with_scalar(f, ULNA_ADD, unary(f, NULL, with_scalar(f, ULNA_DIV, x, root), ULNA_ERF), 1);
    return with_scalar(f, ULNA_MUL, binary(f, ULNA_MUL, x, gate), 0.5F);
}

static const ulna_tensor *hard_swish(fixture *f, const ulna_tensor *x, float high) {
    const ulna_tensor *gate = ulna_add_unary(f->network, NULL, with_scalar(f, ULNA_ADD, x, 3),
                                             &(ulna_unary_desc){ULNA_CLAMP, 0, high});
    return binary(f, ULNA_MUL, x, with_scalar(f, ULNA_DIV, gate, 6));
}

static void spelled_out_activations_are_recognised(void **state) {
    fixture *f = *state;
    expect_simplified(f, gelu(f, INPUT(f, 20), sqrtf(2)), "gelu");
    expect_simplified(f, gelu(f, INPUT(f, 20), 1.5F), "div erf add mul mul");
    expect_simplified(f, hard_swish(f, INPUT(f, 20), 6), "hard_swish");
    expect_simplified(f, hard_swish(f, INPUT(f, 20), 5), "add clamp div mul");
    const ulna_tensor *x = INPUT(f, 20);
    expect_simplified(f, binary(f, ULNA_MUL, unary(f, NULL, x, ULNA_SIGMOID), x), "silu");
    x = INPUT(f, 20);
    expect_simplified(f, binary(f, ULNA_MUL, unary(f, NULL, x, ULNA_SIGMOID), INPUT(f, 20)),
                      "sigmoid mul");
    x = INPUT(f, 20);
    const ulna_tensor *cubic =
        binary(f, ULNA_ADD, x, with_scalar(f, ULNA_MUL, with_scalar(f, ULNA_POW, x, 3), 0.044715F));
    const ulna_tensor *gate = with_scalar(
        f, ULNA_ADD, unary(f, NULL, with_scalar(f, ULNA_MUL, cubic, 0.7978846F), ULNA_TANH), 1);
    expect_simplified(f, binary(f, ULNA_MUL, with_scalar(f, ULNA_MUL, x, 0.5F), gate), "gelu_tanh");
}

static const ulna_tensor *layer_norm(fixture *f, const ulna_tensor *x, float power) {
    const ulna_reduce_desc mean = {ULNA_REDUCE_MEAN, true};
    const ulna_tensor *centred =
        binary(f, ULNA_SUB, x, ulna_add_reduce(f->network, NULL, x, INTEGERS(f, -1), &mean));
    const ulna_tensor *spread = ulna_add_reduce(
        f->network, NULL, with_scalar(f, ULNA_POW, centred, power), INTEGERS(f, -1), &mean);
    const ulna_tensor *y = binary(
        f, ULNA_DIV, centred, unary(f, NULL, with_scalar(f, ULNA_ADD, spread, 1e-5F), ULNA_SQRT));
    return binary(f, ULNA_ADD, binary(f, ULNA_MUL, y, WEIGHTS(f, 8)), WEIGHTS(f, 8));
}

static void spelled_out_layer_norm_is_recognised(void **state) {
    fixture *f = *state;
    expect_simplified(f, layer_norm(f, INPUT(f, 2, 3, 8), 2), "layer_norm");
    expect_simplified(f, layer_norm(f, INPUT(f, 2, 3, 8), 4),
                      "reduce_mean sub pow reduce_mean add sqrt div mul add");
}

static const ulna_tensor *heads(fixture *f, const ulna_tensor *order) {
    const ulna_tensor *x =
        ulna_add_reshape(f->network, NULL, INPUT(f, 2, 5, 12), INTEGERS(f, 2, 5, 3, 4), NULL);
    return ulna_add_transpose(f->network, NULL, x, order);
}

static const ulna_tensor *attention(fixture *f, int32_t axis) {
    const ulna_matmul_desc plain = {0};
    const ulna_tensor *queries = heads(f, INTEGERS(f, 0, 2, 1, 3));
    const ulna_tensor *scores =
        ulna_add_matmul(f->network, NULL, queries, heads(f, INTEGERS(f, 0, 2, 3, 1)), NULL, &plain);
    scores = binary(f, ULNA_ADD, with_scalar(f, ULNA_DIV, scores, 8), INPUT(f, 2, 1, 1, 5));
    const ulna_tensor *weights =
        ulna_add_softmax(f->network, NULL, scores, &(ulna_softmax_desc){axis, 1});
    const ulna_tensor *mixed =
        ulna_add_matmul(f->network, NULL, weights, heads(f, INTEGERS(f, 0, 2, 1, 3)), NULL, &plain);
    mixed = ulna_add_transpose(f->network, NULL, mixed, INTEGERS(f, 0, 2, 1, 3));
    return ulna_add_reshape(f->network, NULL, mixed, INTEGERS(f, 2, 5, 12), NULL);
}

static void spelled_out_attention_is_recognised(void **state) {
    fixture *f = *state;
    expect_simplified(f, attention(f, -1), "attention");
    fixture_run(f, attention(f, 2));
    assert_null(strstr(placed_kinds(f), "attention"));
}

// A residual block whose result is read at a stride of 2 by two 1x1 convolutions.
static const ulna_tensor *strided_readers(fixture *f, int32_t second_stride) {
    const ulna_tensor *x = INPUT(f, 1, 5, 2, 2);
    const ulna_conv_desc same = {.window.padding = ULNA_PADDING_SAME};
    const ulna_tensor *y = ulna_add_conv(f->network, NULL, x, WEIGHTS(f, 3, 3, 3, 2), NULL, &same);
    y = ulna_add_conv(f->network, NULL, y, WEIGHTS(f, 2, 1, 1, 3), NULL, &same);
    y = unary(f, NULL, binary(f, ULNA_ADD, y, x), ULNA_RELU);
    const ulna_conv_desc first = {.window.strides = {2, 2}};
    const ulna_conv_desc second = {.window.strides = {2, second_stride}};
    return binary(f, ULNA_ADD,
                  ulna_add_conv(f->network, NULL, y, WEIGHTS(f, 2, 1, 1, 2), NULL, &first),
                  ulna_add_conv(f->network, NULL, y, WEIGHTS(f, 1, 1, 1, 2), NULL, &second));
}

static void strides_rise_only_if_every_reader_skips_the_same_pixels(void **state) {
    fixture *f = *state;
    fixture_run(f, strided_readers(f, 2));
    const ulna_layer *first = ulna_model_report(f->model)->placements[0]->layer;
    assert_true(ulna_shape_equal(&first->outputs[0]->shape, SHAPE(1, 3, 1, 3)));
    fixture_restart(f);
    expect_simplified(f, strided_readers(f, 2), "conv conv max_pool add relu conv conv add");
    expect_simplified(f, strided_readers(f, 1), "conv conv add relu conv conv add");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(constants_fold_and_dead_layers_go),
        FIXTURE_TEST(common_subexpressions_merge),
        FIXTURE_TEST(batch_norm_folds_unless_its_input_is_needed),
        FIXTURE_TEST(pads_fold_only_where_the_border_is_kept),
        FIXTURE_TEST(strides_rise_only_if_every_reader_skips_the_same_pixels),
        FIXTURE_TEST(clamps_merge_and_go_only_where_the_range_does_their_work),
        FIXTURE_TEST(qdq_patterns_become_integer_layers),
        FIXTURE_TEST(weights_stay_quantised_under_a_float_product),
        FIXTURE_TEST(conversions_merge_only_if_the_first_loses_nothing),
        FIXTURE_TEST(spelled_out_activations_are_recognised),
        FIXTURE_TEST(spelled_out_layer_norm_is_recognised),
        FIXTURE_TEST(spelled_out_attention_is_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
