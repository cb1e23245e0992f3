// Softmax and the normalisations. Expected values are worked by hand.
#include "support/fixture.h"

#include <math.h>

static const ulna_tensor *start_with(fixture *f, const ulna_shape *shape, const float *values) {
    fixture_restart(f);
    return fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, values);
}

static const ulna_tensor *pair(fixture *f, float first, float second) {
    return fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(first, second));
}

// With beta = log(2), each step of the input doubles its weight.
static const ulna_tensor *softmax(fixture *f, ulna_softmax_desc desc) {
    static const float values[] = {1000, 1002, 1000, 1003};
    const ulna_tensor *x = start_with(f, SHAPE(2, 2), values);
    return fixture_run(f, ulna_add_softmax(f->network, NULL, x, &desc));
}

static void arm_nn_softmax(void **state) {
    expect_floats(softmax(*state, (ulna_softmax_desc){-1, logf(2)}), SHAPE(2, 2),
                  FLOATS(0.2F, 0.8F, 1.0F / 9, 8.0F / 9), 1e-6F);
    expect_floats(softmax(*state, (ulna_softmax_desc){0, -logf(2)}), SHAPE(2, 2),
                  FLOATS(0.5F, 2.0F / 3, 0.5F, 1.0F / 3), 1e-6F);
}

static void arm_nn_log_softmax(void **state) {
    expect_floats(softmax(*state, (ulna_softmax_desc){1, logf(2), true}), SHAPE(2, 2),
                  FLOATS(logf(0.2F), logf(0.8F), -logf(9), logf(8.0F / 9)), 1e-6F);
}

static void log_softmax_keeps_a_tiny_log_probability(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT64, 2), ARRAY(double, 0, -40));
    const ulna_tensor *y = ulna_add_softmax(f->network, NULL, x, &(ulna_softmax_desc){0, 1, true});
    const double *found = fixture_run(f, y)->data;
    assert_true(fabs((found[0] / -exp(-40)) - 1) < 1e-12);
}

static void eight_bit_softmax_spans_the_whole_range(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT8, logf(2), 5, 2, 3),
                                         ARRAY(int8_t, 0, 0, 1, -128, 127, -128));
    const ulna_tensor *y = ulna_add_softmax(f->network, NULL, x, &(ulna_softmax_desc){1, 1});
    y = ulna_encode_as(f->network, y, ULNA_INT8, &(ulna_quantization){1.0F / 256, -128});
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(2, 3),
                 ARRAY(int8_t, -64, -64, 0, -128, 127, -128));
}

static void arm_nn_l2_normalization(void **state) {
    fixture *f = *state;
    const float values[] = {3, -4, 0, 0};
    const struct {
        ulna_normalize_desc desc;
        float expected[4];
    } cases[] = {
        {{ULNA_NORM_L2, {1, {-1}}, 0}, {0.6F, -0.8F, 0, 0}},
        {{ULNA_NORM_L2, {1, {1}}, 3.5F}, {3 / 3.5F, -1, 0, 0}},
        {{ULNA_NORM_L1, {2, {1, 2}}, 0}, {3.0F / 7, -4.0F / 7, 0, 0}},
        {{ULNA_NORM_RMS, {1, {2}}, 3.5F}, {0.75F, -1, 0, 0}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const ulna_tensor *x = start_with(f, SHAPE(1, 2, 2), values);
        expect_floats(
            fixture_run(f, ulna_add_normalize(f->network, NULL, x, NULL, NULL, &cases[i].desc)),
            SHAPE(1, 2, 2), cases[i].expected, 1e-6F);
    }
}

static void layer_norm_survives_a_large_mean(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start_with(f, SHAPE(2, 2), FLOATS(1000000, 1000006, 5, 5));
    const ulna_normalize_desc desc = {ULNA_NORM_MEAN_VARIANCE, {1, {-1}}, 16};
    const ulna_tensor *y =
        ulna_add_normalize(f->network, NULL, x, pair(f, 10, 20), pair(f, 1, 2), &desc);
    expect_floats(fixture_run(f, y), SHAPE(2, 2), FLOATS(-5, 14, 1, 2), 1e-6F);
}

static void arm_nn_instance_normalization(void **state) {
    fixture *f = *state;
    const float values[] = {1, 7, 5, 3};
    const float expected[2][4] = {{-1, 4, 3, 0}, {-1, 3, 4, 0}};
    for (ulna_layout layout = ULNA_CHANNELS_LAST; layout <= ULNA_CHANNELS_FIRST; layout++) {
        const ulna_tensor *x =
            start_with(f, layout ? SHAPE(1, 2, 1, 2) : SHAPE(1, 1, 2, 2), values);
        const ulna_tensor *y =
            ulna_add_group_norm(f->network, NULL, x, ulna_add_float(f->network, 2), pair(f, 1, 2),
                                &(ulna_group_norm_desc){layout});
        expect_floats(fixture_run(f, y), &x->shape, expected[layout], 1e-6F);
    }
}

static void groups_are_adjacent_channels(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start_with(f, SHAPE(1, 2, 4), FLOATS(0, 0, 9, 3, 2, 2, 9, 3));
    const ulna_tensor *scale = fixture_constant(f, INFO(ULNA_FLOAT32, 4), FLOATS(1, 2, 3, 4));
    const ulna_tensor *y =
        ulna_add_group_norm(f->network, NULL, x, scale, NULL, &(ulna_group_norm_desc){.groups = 2});
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 4), FLOATS(-1, -2, 3, -4, 1, 2, 3, -4), 1e-6F);
}

static void arm_nn_batch_normalization(void **state) {
    fixture *f = *state;
    const float values[] = {1, 6, 5, 10};
    const float expected[2][4] = {{1, 7, 21, 15}, {1, 26, 5, 15}};
    for (ulna_layout layout = ULNA_CHANNELS_LAST; layout <= ULNA_CHANNELS_FIRST; layout++) {
        const ulna_tensor *x =
            start_with(f, layout ? SHAPE(1, 2, 1, 2) : SHAPE(1, 1, 2, 2), values);
        const ulna_tensor *y =
            ulna_add_batch_norm(f->network, NULL, x, pair(f, 1, 2), pair(f, 3, 15), pair(f, 10, 8),
                                pair(f, 1, -1), &(ulna_batch_norm_desc){layout, 1});
        expect_floats(fixture_run(f, y), &x->shape, expected[layout], 1e-6F);
    }
}

static void quantised_batch_norm_rounds_once(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_UINT8, 0.5F, 10, 1, 2), ARRAY(uint8_t, 210, 2));
    const ulna_tensor *y =
        ulna_add_batch_norm(f->network, NULL, x, pair(f, 99, 0), pair(f, 0.25F, 4), NULL, NULL,
                            &(ulna_batch_norm_desc){0});
    expect_bytes(fixture_run(f, y), ULNA_UINT8, SHAPE(1, 2), ARRAY(uint8_t, 14, 6));
}

static void arm_nn_normalization(void **state) {
    fixture *f = *state;
    const float values[] = {1, 2, 3, 4};
    const ulna_tensor *x = start_with(f, SHAPE(1, 1, 1, 4), values);
    ulna_local_response_norm_desc desc = {{1, {3}}, 3, 1, 2, 1};
    expect_floats(fixture_run(f, ulna_add_local_response_norm(f->network, NULL, x, &desc)),
                  SHAPE(1, 1, 1, 4), FLOATS(1.0F / 11, 2.0F / 29, 3.0F / 59, 4.0F / 51), 1e-7F);
    x = start_with(f, SHAPE(1, 1, 2, 2), values);
    desc = (ulna_local_response_norm_desc){{2, {2, 3}}, 2, 0, 1, 0.5F};
    expect_floats(fixture_run(f, ulna_add_local_response_norm(f->network, NULL, x, &desc)),
                  SHAPE(1, 1, 2, 2), FLOATS(1 / sqrtf(30), 2 / sqrtf(20), 0.6F, 1), 1e-6F);
}

static void refuses_axes_and_parameters_that_do_not_fit(void **state) {
    fixture *f = *state;
    ulna_add_softmax(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 3), NULL),
                     &(ulna_softmax_desc){1, 1});
    expect_refused(f, "axis 1 is outside rank 1");
    ulna_add_normalize(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL),
                       pair(f, 1, 1), NULL, &(ulna_normalize_desc){ULNA_NORM_RMS, {1, {0}}});
    expect_refused(f, "does not broadcast to [1]");
    ulna_add_group_norm(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1, 3), NULL), NULL,
                        NULL, &(ulna_group_norm_desc){.groups = 2});
    expect_refused(f, "3 channels do not divide into 2 groups");
    ulna_add_batch_norm(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1, 1), NULL),
                        pair(f, 0, 0), pair(f, 1, 1), NULL, NULL, &(ulna_batch_norm_desc){0});
    expect_refused(f, "the mean must have shape [1]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_softmax),
        FIXTURE_TEST(arm_nn_log_softmax),
        FIXTURE_TEST(log_softmax_keeps_a_tiny_log_probability),
        FIXTURE_TEST(eight_bit_softmax_spans_the_whole_range),
        FIXTURE_TEST(arm_nn_l2_normalization),
        FIXTURE_TEST(layer_norm_survives_a_large_mean),
        FIXTURE_TEST(arm_nn_instance_normalization),
        FIXTURE_TEST(groups_are_adjacent_channels),
        FIXTURE_TEST(arm_nn_batch_normalization),
        FIXTURE_TEST(quantised_batch_norm_rounds_once),
        FIXTURE_TEST(arm_nn_normalization),
        FIXTURE_TEST(refuses_axes_and_parameters_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
