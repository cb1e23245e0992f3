// Unary functions. Expected values are from NumPy and SciPy in float64, or worked by hand.
#include "support/fixture.h"

#include <math.h>

typedef struct unary_case {
    ulna_unary_desc desc;
    float x[3], expected[3];
} unary_case;

static void expect_cases(fixture *f, const unary_case *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 3), cases[i].x);
        const ulna_tensor *y = ulna_add_unary(f->network, NULL, x, &cases[i].desc);
        expect_floats(fixture_run(f, y), SHAPE(3), cases[i].expected, 1e-6F);
        fixture_restart(f);
    }
}

static void arm_nn_activation(void **state) {
    static const unary_case cases[] = {
        {{ULNA_SIGMOID}, {-2, 0.5F, 7}, {0.11920292F, 0.62245933F, 0.99908895F}},
        {{ULNA_SCALED_TANH, 2, 0.5F}, {-2, 0.5F, 7}, {-1.5231883F, 0.48983732F, 1.9963558F}},
        {{ULNA_LINEAR, 3, -1}, {-2, 0.5F, 7}, {-7, 0.5F, 20}},
        {{ULNA_RELU}, {-2, 0.5F, 7}, {0, 0.5F, 7}},
        {{ULNA_CLAMP, -1, 6}, {-2, 0.5F, 7}, {-1, 0.5F, 6}},
        {{ULNA_SOFTPLUS}, {-2, 0.5F, 1000}, {0.12692801F, 0.97407698F, 1000}},
        {{ULNA_LEAKY_RELU, 0.25F}, {-2, 0.5F, 7}, {-0.5F, 0.5F, 7}},
        {{ULNA_ABS}, {-2, 0.5F, 7}, {2, 0.5F, 7}},
        {{ULNA_SQRT}, {0.25F, 1, 9}, {0.5F, 1, 3}},
        {{ULNA_SQUARE}, {-2, 0.5F, 7}, {4, 0.25F, 49}},
        {{ULNA_ELU, 2}, {-2, 0.5F, 7}, {-1.7293294F, 0.5F, 7}},
        {{ULNA_HARD_SWISH}, {-2, 0.5F, 7}, {-0.33333333F, 0.29166667F, 7}},
        {{ULNA_GELU}, {-100, -1, 0.5F}, {0, -0.15865525F, 0.34573123F}},
    };
    expect_cases(*state, cases, sizeof cases / sizeof cases[0]);
}

static void arm_nn_elementwise_unary(void **state) {
    static const unary_case cases[] = {
        {{ULNA_ABS}, {-2, 0.5F, 7}, {2, 0.5F, 7}},
        {{ULNA_EXP}, {-2, 0.5F, 7}, {0.13533528F, 1.6487213F, 1096.6332F}},
        {{ULNA_SQRT}, {0.25F, 1, 9}, {0.5F, 1, 3}},
        {{ULNA_LOG}, {0.25F, 1, 9}, {-1.3862944F, 0, 2.1972246F}},
        {{ULNA_SIN}, {-2, 0.5F, 7}, {-0.90929743F, 0.47942554F, 0.6569866F}},
        {{ULNA_CEIL}, {-2.5F, 0.5F, 7}, {-2, 1, 7}},
        {{ULNA_RSQRT}, {0.25F, 1, 9}, {2, 1, 0.33333333F}},
        {{ULNA_NEG}, {-2, 0.5F, 7}, {2, -0.5F, -7}},
    };
    expect_cases(*state, cases, sizeof cases / sizeof cases[0]);
}

static void arm_nn_floor(void **state) {
    static const unary_case cases[] = {
        {{ULNA_FLOOR}, {-2.5F, 0.5F, 7}, {-3, 0, 7}},
    };
    expect_cases(*state, cases, sizeof cases / sizeof cases[0]);
}

static void other_functions(void **state) {
    static const unary_case cases[] = {
        {{ULNA_SIGN}, {-0.5F, 0, 0.75F}, {-1, 0, 1}},
        {{ULNA_RECIPROCAL}, {-2, 0.5F, 7}, {-0.5F, 2, 0.14285714F}},
        {{ULNA_COS}, {-2, 0.5F, 7}, {-0.41614684F, 0.87758256F, 0.75390225F}},
        {{ULNA_TAN}, {-2, 0.5F, 7}, {2.1850399F, 0.54630249F, 0.87144798F}},
        {{ULNA_ASIN}, {-0.5F, 0, 0.75F}, {-0.52359878F, 0, 0.84806208F}},
        {{ULNA_ACOS}, {-0.5F, 0, 0.75F}, {2.0943951F, 1.5707963F, 0.72273425F}},
        {{ULNA_ATAN}, {-2, 0.5F, 7}, {-1.1071487F, 0.46364761F, 1.4288993F}},
        {{ULNA_SINH}, {-2, 0.5F, 7}, {-3.6268604F, 0.52109531F, 548.31612F}},
        {{ULNA_COSH}, {-2, 0.5F, 7}, {3.7621957F, 1.127626F, 548.31704F}},
        {{ULNA_TANH}, {-2, 0.5F, 7}, {-0.96402758F, 0.46211716F, 0.99999834F}},
        {{ULNA_ASINH}, {-2, 0.5F, 7}, {-1.4436355F, 0.48121183F, 2.6441208F}},
        {{ULNA_ACOSH}, {1, 2, 9}, {0, 1.3169579F, 2.887271F}},
        {{ULNA_ATANH}, {-0.5F, 0, 0.75F}, {-0.54930614F, 0, 0.97295507F}},
        {{ULNA_ROUND}, {0.5F, 1.5F, -2.5F}, {0, 2, -2}},
        {{ULNA_ERF}, {-0.5F, 0, 0.75F}, {-0.52049988F, 0, 0.71115563F}},
        {{ULNA_THRESHOLDED_RELU, 0.5F}, {-2, 0.5F, 7}, {0, 0, 7}},
        {{ULNA_HARD_SIGMOID, 0.25F, 0.5F}, {-2, 0.5F, 7}, {0, 0.625F, 1}},
        {{ULNA_SOFTSIGN}, {-2, 0.5F, 7}, {-0.66666667F, 0.33333333F, 0.875F}},
        {{ULNA_SELU, 2, 3}, {-2, 0.5F, 7}, {-5.1879883F, 1.5F, 21}},
        {{ULNA_SILU}, {-2, 0.5F, 7}, {-0.23840584F, 0.31122967F, 6.9936226F}},
        {{ULNA_MISH}, {-2, 0.5F, 7}, {-0.25250148F, 0.37524521F, 6.9999884F}},
        {{ULNA_GELU_TANH}, {-100, -1, 0.5F}, {0, -0.15880801F, 0.34571401F}},
        {{ULNA_CLAMP, 0, 6}, {NAN, -1, 7}, {NAN, 0, 6}},
    };
    expect_cases(*state, cases, sizeof cases / sizeof cases[0]);
}

static void expect_exact(fixture *f, ulna_unary_desc desc, const ulna_tensor_info *info,
                         const void *x, const void *expected) {
    const ulna_tensor *y = ulna_add_unary(f->network, NULL, fixture_input(f, info, x), &desc);
    expect_bytes(fixture_run(f, y), info->type, &info->shape, expected);
    fixture_restart(f);
}

static void plain_integers_and_bool_are_exact(void **state) {
    fixture *f = *state;
    const int64_t big = INT64_MAX - 1;
    const int64_t x[] = {big, -big, INT64_MIN};
    expect_exact(f, (ulna_unary_desc){ULNA_ABS}, INFO(ULNA_INT64, 3), x,
                 ARRAY(int64_t, big, big, INT64_MIN));
    expect_exact(f, (ulna_unary_desc){ULNA_RELU}, INFO(ULNA_INT64, 3), x,
                 ARRAY(int64_t, big, 0, 0));
    expect_exact(f, (ulna_unary_desc){ULNA_SIGN}, INFO(ULNA_INT64, 3), x,
                 ARRAY(int64_t, 1, -1, -1));
    expect_exact(f, (ulna_unary_desc){ULNA_NOT}, INFO(ULNA_UINT8, 2), ARRAY(uint8_t, 0, 15),
                 ARRAY(uint8_t, 255, 240));
    expect_exact(f, (ulna_unary_desc){ULNA_NOT}, INFO(ULNA_BOOL, 3), ARRAY(uint8_t, 0, 1, 7),
                 ARRAY(uint8_t, 1, 0, 0));
}

static void floats_keep_their_width(void **state) {
    expect_exact(*state, (ulna_unary_desc){ULNA_NEG}, INFO(ULNA_FLOAT64, 1), ARRAY(double, 1e300),
                 ARRAY(double, -1e300));
    expect_exact(*state, (ulna_unary_desc){ULNA_SQUARE}, INFO(ULNA_FLOAT16, 1),
                 ARRAY(uint16_t, 0x4200), ARRAY(uint16_t, 0x4880)); // 3 and 9
}

static void quantised_results_round_to_their_own_encoding(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, 10, 3), ARRAY(int8_t, 10, 12, 127));
    const ulna_tensor *y = ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_SIGMOID});
    y = ulna_encode_as(f->network, y, ULNA_UINT8, &(ulna_quantization){1.0F / 256, 0});
    expect_bytes(fixture_run(f, y), ULNA_UINT8, SHAPE(3), ARRAY(uint8_t, 128, 187, 255));
}

static void refuses_wrong_types_and_unused_coefficients(void **state) {
    fixture *f = *state;
    ulna_add_unary(f->network, NULL, fixture_input(f, INFO(ULNA_INT8, 1), NULL),
                   &(ulna_unary_desc){ULNA_SIGMOID});
    expect_refused(f, "sigmoid does not take plain int8");
    ulna_add_unary(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL),
                   &(ulna_unary_desc){ULNA_RELU, 6});
    expect_refused(f, "no use for alpha");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_activation),
        FIXTURE_TEST(arm_nn_elementwise_unary),
        FIXTURE_TEST(arm_nn_floor),
        FIXTURE_TEST(other_functions),
        FIXTURE_TEST(plain_integers_and_bool_are_exact),
        FIXTURE_TEST(floats_keep_their_width),
        FIXTURE_TEST(quantised_results_round_to_their_own_encoding),
        FIXTURE_TEST(refuses_wrong_types_and_unused_coefficients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
