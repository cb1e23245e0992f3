// Networks that look like a rule's pattern but break one of its conditions, or only just keep it.
#include "optimize/simplified.h"
#include "support/device.h"
#include "support/layers.h"

#include <math.h>
#include <string.h>

static const ulna_matmul_desc plain = {0};

static const ulna_tensor *dequantized(fixture *f, const ulna_tensor *x) {
    return ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL);
}

static const ulna_tensor *rounded(fixture *f, const ulna_tensor *x, float scale) {
    return dequantized(
        f, ulna_add_convert(f->network, NULL, x, ULNA_INT8, &(ulna_quantization){.scale = scale}));
}

// [3, 2] by [2, 4], between roundings.
static const ulna_tensor *qdq_dense(fixture *f, ulna_quantization scales, const ulna_tensor *bias) {
    const ulna_tensor *weights =
        fixture_constant(f, &(ulna_tensor_info){ULNA_INT8, ULNA_SHAPE(2, 4), scales},
                         ARRAY(int8_t, 9, -7, 5, 3, 1, 8, -6, 4));
    const ulna_tensor *x = rounded(f, open_input(f, SHAPE(3, 2)), 0.0625F);
    return rounded(f, ulna_add_matmul(f->network, NULL, x, dequantized(f, weights), bias, &plain),
                   0.125F);
}

static const ulna_tensor *float_bias(fixture *f, float second) {
    return fixture_constant(f, INFO(ULNA_FLOAT32, 4), FLOATS(1, second, -2, 3));
}

#define COLUMN_SCALES(second)                                                                      \
    (ulna_quantization) {                                                                          \
        .count = 4, .axis = 1, .scales = FLOATS(0.125F, second, 0.25F, 0.125F)                     \
    }

static const char *const as_integers = "convert matmul convert";
static const char *const as_floats = "convert convert matmul convert convert";

static void weights_need_one_scale_for_each_sum(void **state) {
    fixture *f = *state;
    const ulna_quantization by_row = {.count = 2, .axis = 0, .scales = FLOATS(0.125F, 0.25F)};
    expect_layers(f, qdq_dense(f, by_row, float_bias(f, 4)), as_floats);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(-0.5F), float_bias(f, 4)), as_integers);
}

static void a_bias_must_fit_the_units_of_the_sum(void **state) {
    fixture *f = *state;
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(1e-9F), float_bias(f, 4)), as_floats);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(1e-7F), float_bias(f, 4)), as_integers);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(0), float_bias(f, 4)), as_floats);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(0), float_bias(f, 0)), as_integers);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(16), float_bias(f, 4.5F)), as_floats);
    expect_layers(f, qdq_dense(f, COLUMN_SCALES(1), float_bias(f, INFINITY)), as_floats);
}

static void so_must_a_bias_with_scales_of_its_own(void **state) {
    fixture *f = *state;
    const ulna_tensor_info info = {
        ULNA_INT32, ULNA_SHAPE(4), {.count = 4, .scales = FLOATS(0.5F, 0.5F, 0, 0.25F)}};
    const int32_t stored[] = {2, 8, 900, -4};
    expect_layers(
        f, qdq_dense(f, COLUMN_SCALES(1), dequantized(f, fixture_constant(f, &info, stored))),
        as_integers);
    expect_layers(
        f, qdq_dense(f, COLUMN_SCALES(0), dequantized(f, fixture_constant(f, &info, stored))),
        as_floats);
}

static void extreme_scales_keep_a_layer_in_floats(void **state) {
    fixture *f = *state;
    const ulna_tensor *zeros = rounded(f, open_input(f, SHAPE(8)), 1e30F);
    expect_same_results(
        f, with_scalar(f, ULNA_MUL, rounded(f, binary(f, ULNA_ADD, zeros, zeros), 1e-12F), 1e12F));
    fixture_restart(f);

    const ulna_tensor *x = rounded(f, with_scalar(f, ULNA_MUL, open_input(f, SHAPE(64)), 12), 0.1F);
    x = ulna_add_softmax(f->network, NULL, x, &(ulna_softmax_desc){0, 1});
    expect_same_results(f, with_scalar(f, ULNA_MUL, rounded(f, x, 1e-10F), 1e10F));
}

static void a_scale_folds_only_into_weights_that_stay_finite(void **state) {
    fixture *f = *state;
    for (int overflows = 0; overflows < 2; overflows++) {
        const ulna_tensor *x = with_scalar(f, ULNA_MUL, open_input(f, SHAPE(3, 1)), 1e-30F);
        const ulna_tensor *weights =
            fixture_constant(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(1e30F, 1));
        x = ulna_add_matmul(f->network, NULL, x, weights, NULL, &plain);
        expect_layers(f, with_scalar(f, ULNA_MUL, x, overflows ? 1e10F : 1e5F),
                      overflows ? "mul matmul mul" : "mul matmul");
    }
}

static const ulna_tensor *attention(fixture *f, const ulna_shape shapes[4]) {
    const ulna_tensor *inputs[4];
    for (size_t i = 0; i < 4; i++) {
        inputs[i] = open_input(f, &shapes[i]);
    }
    const ulna_tensor *scores =
        ulna_add_matmul(f->network, NULL, inputs[0], inputs[1], NULL, &plain);
    scores = binary(f, ULNA_ADD, scores, inputs[3]);
    scores = ulna_add_softmax(f->network, NULL, scores, &(ulna_softmax_desc){-1, 1});
    return ulna_add_matmul(f->network, NULL, scores, inputs[2], NULL, &plain);
}

// Queries, transposed keys, values and a mask.
static const ulna_shape stretching[][4] = {
    {{4, {-3, 2, 3, 4}}, {4, {-1, 2, 4, 5}}, {4, {-1, 2, 5, 4}}, {4, {-1, 1, 3, 5}}},
    {{4, {-1, -1, 3, 4}}, {4, {-3, -1, 4, 5}}, {4, {-1, -2, 5, 4}}, {1, {5}}},
    {{4, {1, 1, 3, 4}}, {4, {1, 1, 4, 5}}, {4, {1, 1, 5, 4}}, {4, {-3, -2, 3, 5}}},
    {{4, {2, 2, -1, 4}}, {4, {2, 2, 4, -1}}, {4, {2, 2, -5, 4}}, {2, {-3, -5}}},
};

static void attention_broadcasts_as_its_parts_did(void **state) {
    fixture *f = *state;
    for (size_t i = 0; i < sizeof stretching / sizeof *stretching; i++) {
        expect_layers(f, attention(f, stretching[i]), "transpose attention");
    }
}

static void an_older_plug_in_gets_no_attention_that_broadcasts(void **state) {
    fixture *f = *state;
    add_device(f);
    size_t index = 0;
    while (strcmp(ulna_runtime_backend(f->runtime, index)->name, "device") != 0) {
        index++;
    }
    ulna_backend older = *ulna_runtime_backend(f->runtime, index);
    older.name = "older";
    older.minor = 0;
    expect_ok(f, ulna_runtime_add_backend(f->runtime, &older, &f->error));

    f->options.backends = "older";
    expect_layers(f, attention(f, stretching[0]), "matmul add softmax matmul");
    const ulna_shape matching[] = {
        {4, {2, 2, -3, 4}}, {4, {2, 2, 4, 5}}, {4, {2, 2, 5, 4}}, {4, {-2, 1, 1, 5}}};
    f->options.backends = "older";
    expect_layers(f, attention(f, matching), "transpose attention");

    const ulna_tensor *x = open_input(f, SHAPE(1, 2, 3, 4));
    f->options.backends = "older,ref";
    expect_same_results(f, ulna_add_attention(f->network, "built", x, x, x, NULL, NULL,
                                              &(ulna_attention_desc){.broadcasts = 1}));
    assert_string_equal(placement_of(f, "built")->backend, "ref");
}

// With no rows, the target [-1, 0] copies the 6 columns.
static void a_size_of_zero_in_a_target_copies(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 6), NULL);
    ulna_hint_shape(f->network, x, SHAPE(0, 6));
    const ulna_tensor *parts[] = {INTEGERS(f, -1),
                                  ulna_add_gather(f->network, NULL,
                                                  ulna_add_shape(f->network, NULL, x, ULNA_INT64),
                                                  INTEGERS(f, 0), NULL)};
    const ulna_tensor *target = ulna_add_concat(f->network, NULL, parts, 2, 0);
    expect_same_results(f,
                        ulna_add_reshape(f->network, NULL, x, target, &(ulna_reshape_desc){true}));
}

// The target [0, 2] comes from an empty tensor, and copies the 3 rows of another.
static void a_size_from_another_tensor_may_be_a_zero_that_copies(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = open_input(f, SHAPE(-3, -2));
    const ulna_tensor *empty =
        fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, ULNA_UNKNOWN), NULL);
    ulna_hint_shape(f->network, empty, SHAPE(0, 2));
    const ulna_tensor *target = ulna_add_shape(f->network, NULL, empty, ULNA_INT64);
    const ulna_tensor *y =
        ulna_add_reshape(f->network, NULL, x, target, &(ulna_reshape_desc){true});
    expect_same_results(f, ulna_add_shape(f->network, NULL, y, ULNA_INT64));
}

static void a_stride_does_not_rise_through_scales_for_each_row(void **state) {
    fixture *f = *state;
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1, 1), FLOATS(2));
    const ulna_tensor *y = ulna_add_conv(f->network, NULL, open_input(f, SHAPE(1, 3, 3, 1)),
                                         weights, NULL, &(ulna_conv_desc){0});
    y = ulna_encode_as(
        f->network, y, ULNA_INT8,
        &(ulna_quantization){.count = 3, .axis = 1, .scales = FLOATS(1, 0.5F, 0.1F)});
    y = ulna_add_conv(f->network, NULL, y, weights, NULL,
                      &(ulna_conv_desc){.window.strides = {2, 2}});
    expect_same_results(f, y);
}

static void a_scale_stays_dropped_before_a_window_of_nothing_but_padding(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = ulna_add_convert(f->network, NULL, open_input(f, SHAPE(1, 2, 2, 1)),
                                            ULNA_UINT8, &(ulna_quantization){0.1F, 100});
    x = ulna_add_bitcast(f->network, NULL, x, ULNA_UINT8, NULL);
    const ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {1, 1}, .window.pads_before = {1}};
    expect_same_results(f, ulna_add_pool(f->network, NULL, x, &desc));
}

static void a_scale_stays_dropped_before_pooling_an_empty_image(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = ulna_add_convert(f->network, NULL, open_input(f, SHAPE(1, 0, 2, 1)),
                                            ULNA_UINT8, &(ulna_quantization){0.1F, 100});
    x = ulna_add_bitcast(f->network, NULL, x, ULNA_UINT8, NULL);
    expect_same_results(
        f, ulna_add_pool(f->network, NULL, x, &(ulna_pool_desc){ULNA_POOL_MAX, .global = true}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(weights_need_one_scale_for_each_sum),
        FIXTURE_TEST(a_bias_must_fit_the_units_of_the_sum),
        FIXTURE_TEST(so_must_a_bias_with_scales_of_its_own),
        FIXTURE_TEST(extreme_scales_keep_a_layer_in_floats),
        FIXTURE_TEST(a_scale_folds_only_into_weights_that_stay_finite),
        FIXTURE_TEST(attention_broadcasts_as_its_parts_did),
        FIXTURE_TEST(an_older_plug_in_gets_no_attention_that_broadcasts),
        FIXTURE_TEST(a_size_of_zero_in_a_target_copies),
        FIXTURE_TEST(a_size_from_another_tensor_may_be_a_zero_that_copies),
        FIXTURE_TEST(a_stride_does_not_rise_through_scales_for_each_row),
        FIXTURE_TEST(a_scale_stays_dropped_before_a_window_of_nothing_but_padding),
        FIXTURE_TEST(a_scale_stays_dropped_before_pooling_an_empty_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
