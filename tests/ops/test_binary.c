// Binary functions, Select and broadcasting. Expected values are worked by hand.
#include "support/fixture.h"

// Of [-7, 7, 3] and [2, -2, 3], which every signed type holds.
static const ulna_tensor *run_on_samples(fixture *f, ulna_binary_function function,
                                         ulna_type type) {
    fixture_restart(f);
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_INT8, 3), ARRAY(int8_t, -7, 7, 3));
    const ulna_tensor *b = fixture_input(f, INFO(ULNA_INT8, 3), ARRAY(int8_t, 2, -2, 3));
    const ulna_tensor *y =
        ulna_add_binary(f->network, NULL, function, ulna_add_cast(f->network, NULL, a, type),
                        ulna_add_cast(f->network, NULL, b, type));
    assert_non_null(y);
    assert_int_equal(y->type, function >= ULNA_EQUAL ? ULNA_BOOL : type);
    return fixture_run(f, ulna_add_cast(f->network, NULL, y, ULNA_FLOAT32));
}

static void expect_in_every_type(fixture *f, ulna_binary_function function, const float *expected) {
    static const ulna_type types[] = {ULNA_FLOAT32, ULNA_FLOAT16, ULNA_BFLOAT16, ULNA_FLOAT64,
                                      ULNA_INT8,    ULNA_INT16,   ULNA_INT32,    ULNA_INT64};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        expect_floats(run_on_samples(f, function, types[i]), SHAPE(3), expected, 0);
    }
}

static void arm_nn_addition(void **state) {
    expect_in_every_type(*state, ULNA_ADD, FLOATS(-5, 5, 6));
}

static void arm_nn_subtraction(void **state) {
    expect_in_every_type(*state, ULNA_SUB, FLOATS(-9, 9, 0));
}

static void arm_nn_multiplication(void **state) {
    expect_in_every_type(*state, ULNA_MUL, FLOATS(-14, -14, 9));
}

static void arm_nn_division(void **state) {
    expect_floats(run_on_samples(*state, ULNA_DIV, ULNA_FLOAT32), SHAPE(3), FLOATS(-3.5F, -3.5F, 1),
                  0);
    expect_floats(run_on_samples(*state, ULNA_DIV, ULNA_INT32), SHAPE(3), FLOATS(-3, -3, 1), 0);
}

static void arm_nn_minimum(void **state) {
    expect_in_every_type(*state, ULNA_MIN, FLOATS(-7, -2, 3));
}

static void arm_nn_maximum(void **state) {
    expect_in_every_type(*state, ULNA_MAX, FLOATS(2, 7, 3));
}

static void arm_nn_prelu(void **state) {
    expect_in_every_type(*state, ULNA_PRELU, FLOATS(-14, 7, 3));
}

static void arm_nn_elementwise_binary(void **state) {
    expect_in_every_type(*state, ULNA_SQUARED_DIFFERENCE, FLOATS(81, 81, 0));
    expect_in_every_type(*state, ULNA_FLOOR_DIV, FLOATS(-4, -4, 1));
    expect_in_every_type(*state, ULNA_FLOOR_MOD, FLOATS(1, -1, 0));
    expect_in_every_type(*state, ULNA_TRUNC_MOD, FLOATS(-1, 1, 0));
    expect_floats(run_on_samples(*state, ULNA_POW, ULNA_FLOAT32), SHAPE(3),
                  FLOATS(49, 1.0F / 49, 27), 1e-7F);
    expect_floats(run_on_samples(*state, ULNA_POW, ULNA_INT32), SHAPE(3), FLOATS(49, 0, 27), 0);
}

static void arm_nn_comparison(void **state) {
    expect_in_every_type(*state, ULNA_EQUAL, FLOATS(0, 0, 1));
    expect_in_every_type(*state, ULNA_NOT_EQUAL, FLOATS(1, 1, 0));
    expect_in_every_type(*state, ULNA_LESS, FLOATS(1, 0, 0));
    expect_in_every_type(*state, ULNA_LESS_EQUAL, FLOATS(1, 0, 1));
    expect_in_every_type(*state, ULNA_GREATER, FLOATS(0, 1, 0));
    expect_in_every_type(*state, ULNA_GREATER_EQUAL, FLOATS(0, 1, 1));
}

static void expect_exact(fixture *f, ulna_binary_function function, const ulna_tensor_info *info,
                         const void *a, const void *b, const void *expected) {
    const ulna_tensor *left = fixture_input(f, info, a);
    const ulna_tensor *y =
        ulna_add_binary(f->network, NULL, function, left, fixture_input(f, info, b));
    expect_bytes(fixture_run(f, y), info->type, &info->shape, expected);
    fixture_restart(f);
}

static void arm_nn_logical_binary(void **state) {
    const uint8_t a[] = {0, 0, 2, 2};
    const uint8_t b[] = {0, 1, 0, 1};
    expect_exact(*state, ULNA_AND, INFO(ULNA_BOOL, 4), a, b, ARRAY(uint8_t, 0, 0, 0, 1));
    expect_exact(*state, ULNA_OR, INFO(ULNA_BOOL, 4), a, b, ARRAY(uint8_t, 0, 1, 1, 1));
    expect_exact(*state, ULNA_XOR, INFO(ULNA_BOOL, 4), a, b, ARRAY(uint8_t, 0, 1, 1, 0));
}

static void integers_wrap_at_their_extremes(void **state) {
    const int64_t a[] = {INT64_MIN, INT64_MAX};
    const int64_t b[] = {-1, 2};
    expect_exact(*state, ULNA_DIV, INFO(ULNA_INT64, 2), a, b,
                 ARRAY(int64_t, INT64_MIN, INT64_MAX / 2));
    expect_exact(*state, ULNA_ADD, INFO(ULNA_INT64, 2), a, b,
                 ARRAY(int64_t, INT64_MAX, INT64_MIN + 1));
    expect_exact(*state, ULNA_MAX, INFO(ULNA_UINT64, 2), a, b,
                 ARRAY(uint64_t, UINT64_MAX, INT64_MAX));
    const int8_t values[] = {-8, 65, -8};
    const int8_t counts[] = {1, 2, 100};
    expect_exact(*state, ULNA_SHIFT_LEFT, INFO(ULNA_INT8, 3), values, counts,
                 ARRAY(int8_t, -16, 4, 0));
    expect_exact(*state, ULNA_SHIFT_RIGHT, INFO(ULNA_INT8, 3), values, counts,
                 ARRAY(int8_t, -4, 16, -1));
}

static void dividing_an_integer_by_zero_fails_the_run(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_INT32, 2), NULL);
    fixture_output(f, ulna_add_binary(f->network, NULL, ULNA_FLOOR_MOD, x, x));
    fixture_optimize(f);
    const int32_t values[] = {1, 0};
    expect_ok(f, ulna_session_set_input(f->session, 0, values, sizeof values, NULL, &f->error));
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA,
                 "element 1 divides");
}

static void shapes_align_from_the_last_axis_in_either_order(void **state) {
    fixture *f = *state;
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(2, 4, 6, 8));
    const ulna_tensor *b = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(1, 4));
    fixture_output(f, ulna_add_binary(f->network, NULL, ULNA_DIV, a, b));
    fixture_run(f, ulna_add_binary(f->network, NULL, ULNA_SUB, b, a));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(2, 2), FLOATS(2, 1, 6, 2), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(2, 2), FLOATS(-1, 0, -5, -4), 0);
}

static void every_pattern_of_broadcast_axes_picks_the_right_elements(void **state) {
    fixture *f = *state;
    enum { WIDTH = 300, COUNT = 2 * 3 * WIDTH };
    static float ramp[COUNT];
    static float expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ramp[i] = (float)i;
    }
    for (int pattern = 0; pattern < 8; pattern++) {
        const int planes = pattern & 4 ? 2 : 1;
        const int rows = pattern & 2 ? 3 : 1;
        const int columns = pattern & 1 ? WIDTH : 1;
        for (int i = 0; i < COUNT; i++) {
            const int row = (i / WIDTH / 3 % planes * rows) + (i / WIDTH % rows);
            expected[i] = (float)((row * columns) + (i % columns) - i);
        }
        const ulna_tensor *a = fixture_input(f, INFO(ULNA_FLOAT32, planes, rows, columns), ramp);
        const ulna_tensor *b = fixture_input(f, INFO(ULNA_FLOAT32, 2, 3, WIDTH), ramp);
        expect_floats(fixture_run(f, ulna_add_binary(f->network, NULL, ULNA_SUB, a, b)),
                      SHAPE(2, 3, WIDTH), expected, 0);
        fixture_restart(f);
    }
}

// Of [1, 2.5, 50] and [0.5, -1, 10], to a scale of 1 and a zero point of -1.
static void expect_quantised(fixture *f, ulna_binary_function function, const int8_t *expected) {
    const ulna_tensor *a =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, 3, 3), ARRAY(int8_t, 5, 8, 103));
    const ulna_tensor *b =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.25F, -2, 3), ARRAY(int8_t, 0, -6, 38));
    const ulna_tensor *y = ulna_add_binary(f->network, NULL, function, a, b);
    y = ulna_encode_as(f->network, y, ULNA_INT8, &(ulna_quantization){1, -1});
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(3), expected);
    fixture_restart(f);
}

static void quantised_ties_go_to_even_before_the_zero_point(void **state) {
    expect_quantised(*state, ULNA_ADD, ARRAY(int8_t, 1, 1, 59));
    expect_quantised(*state, ULNA_SUB, ARRAY(int8_t, -1, 3, 39));
    expect_quantised(*state, ULNA_MUL, ARRAY(int8_t, -1, -3, 127));
    expect_quantised(*state, ULNA_DIV, ARRAY(int8_t, 1, -3, 4));
}

static void select_broadcasts_all_three(void **state) {
    fixture *f = *state;
    const ulna_tensor *condition = fixture_input(f, INFO(ULNA_BOOL, 2, 1), ARRAY(uint8_t, 9, 0));
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_INT16, 2), ARRAY(int16_t, 1, 2));
    const ulna_tensor *b = fixture_input(f, INFO(ULNA_INT16, 1), ARRAY(int16_t, -3));
    expect_bytes(fixture_run(f, ulna_add_select(f->network, NULL, condition, a, b)), ULNA_INT16,
                 SHAPE(2, 2), ARRAY(int16_t, 1, 2, -3, -3));
}

static void refuses_operands_that_do_not_match(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 5, 2), NULL);
    ulna_add_binary(f->network, NULL, ULNA_ADD, x, fixture_input(f, INFO(ULNA_FLOAT32, 5), NULL));
    expect_refused(f, "[5,2] and [5] do not broadcast");
    x = fixture_input(f, INFO(ULNA_INT8, 1), NULL);
    ulna_add_binary(f->network, NULL, ULNA_ADD, x,
                    fixture_input(f, QUANTIZED(ULNA_INT8, 1, 0, 1), NULL));
    expect_refused(f, "int8 and quantised int8");
    x = fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL);
    ulna_add_binary(f->network, NULL, ULNA_XOR, x, x);
    expect_refused(f, "xor does not take float32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_addition),
        FIXTURE_TEST(arm_nn_subtraction),
        FIXTURE_TEST(arm_nn_multiplication),
        FIXTURE_TEST(arm_nn_division),
        FIXTURE_TEST(arm_nn_minimum),
        FIXTURE_TEST(arm_nn_maximum),
        FIXTURE_TEST(arm_nn_prelu),
        FIXTURE_TEST(arm_nn_elementwise_binary),
        FIXTURE_TEST(arm_nn_comparison),
        FIXTURE_TEST(arm_nn_logical_binary),
        FIXTURE_TEST(integers_wrap_at_their_extremes),
        FIXTURE_TEST(dividing_an_integer_by_zero_fails_the_run),
        FIXTURE_TEST(shapes_align_from_the_last_axis_in_either_order),
        FIXTURE_TEST(every_pattern_of_broadcast_axes_picks_the_right_elements),
        FIXTURE_TEST(quantised_ties_go_to_even_before_the_zero_point),
        FIXTURE_TEST(select_broadcasts_all_three),
        FIXTURE_TEST(refuses_operands_that_do_not_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
