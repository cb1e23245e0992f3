// Matrix products, and the quantised sums that convolutions share. Values are worked by hand.
#include "support/fixture.h"

#include <string.h>

static const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8};
static const float tens[] = {1, 10, 100, 1000};

static const ulna_tensor *add_product(fixture *f, const ulna_shape *a, const ulna_shape *b,
                                      ulna_matmul_desc desc) {
    fixture_restart(f);
    const ulna_tensor *left = fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *a}, ramp);
    const ulna_tensor *right = fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *b}, tens);
    return ulna_add_matmul(f->network, NULL, left, right, NULL, &desc);
}

static void arm_nn_batch_mat_mul(void **state) {
    fixture *f = *state;
    const float expected[4][8] = {
        {201, 2010, 403, 4030, 605, 6050, 807, 8070},
        {301, 3010, 402, 4020, 705, 7050, 806, 8060},
        {21, 2100, 43, 4300, 65, 6500, 87, 8700},
        {31, 3100, 42, 4200, 75, 7500, 86, 8600},
    };
    for (int i = 0; i < 4; i++) {
        const ulna_tensor *y =
            add_product(f, SHAPE(2, 2, 2), SHAPE(2, 2), (ulna_matmul_desc){i & 1, i >> 1});
        assert_int_equal(ulna_layer_macs(y->producer), 16);
        expect_floats(fixture_run(f, y), SHAPE(2, 2, 2), expected[i], 0);
    }
}

static void batches_broadcast_and_vectors_lose_their_axis(void **state) {
    fixture *f = *state;
    const ulna_matmul_desc desc = {0};
    expect_floats(fixture_run(f, add_product(f, SHAPE(2, 1, 1, 2), SHAPE(2, 2, 1), desc)),
                  SHAPE(2, 2, 1, 1), FLOATS(21, 2100, 43, 4300), 0);
    expect_floats(fixture_run(f, add_product(f, SHAPE(2), SHAPE(2, 2), desc)), SHAPE(2),
                  FLOATS(201, 2010), 0);
    expect_floats(fixture_run(f, add_product(f, SHAPE(2, 2), SHAPE(2), desc)), SHAPE(2),
                  FLOATS(21, 43), 0);
    expect_floats(fixture_run(f, add_product(f, SHAPE(4), SHAPE(4), desc)), SCALAR, FLOATS(4321),
                  0);
    expect_floats(fixture_run(f, add_product(f, SHAPE(1, 0), SHAPE(0, 2), desc)), SHAPE(1, 2),
                  FLOATS(0, 0), 0);
}

static void arm_nn_fully_connected(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 3, 2), ramp);
    const ulna_tensor *weights =
        fixture_input(f, INFO(ULNA_BFLOAT16, 1, 2), ARRAY(uint16_t, 0x3F80, 0x4120)); // 1 and 10
    const ulna_tensor *bias = fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(0.5F));
    expect_floats(fixture_run(f, ulna_add_fully_connected(f->network, NULL, x, weights, bias)),
                  SHAPE(1, 3, 1), FLOATS(21.5F, 43.5F, 65.5F), 0);
}

static void a_wide_product_reaches_every_column(void **state) {
    fixture *f = *state;
    enum { COLUMNS = 150 };
    int64_t weights[2][COLUMNS];
    int64_t expected[COLUMNS];
    for (int64_t n = 0; n < COLUMNS; n++) {
        weights[0][n] = n;
        weights[1][n] = (int64_t)1 << 59;
        expected[n] = (3 * n) + ((int64_t)1 << 60);
    }
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_INT64, 2), ARRAY(int64_t, 3, 2));
    const ulna_tensor *b = fixture_constant(f, INFO(ULNA_INT64, 2, COLUMNS), weights);
    expect_bytes(
        fixture_run(f, ulna_add_matmul(f->network, NULL, a, b, NULL, &(ulna_matmul_desc){0})),
        ULNA_INT64, SHAPE(COLUMNS), expected);
}

static void eight_bit_sums_never_saturate_or_round(void **state) {
    fixture *f = *state;
    enum { DEPTH = 1001 };
    uint8_t a[DEPTH];
    int8_t b[DEPTH];
    memset(a, 255, sizeof a);
    memset(b, 127, sizeof b);
    for (int scale = 0; scale < 2; scale++) { // plain, then quantised with a factor of 1
        const ulna_tensor *x =
            fixture_input(f, QUANTIZED(ULNA_UINT8, (float)scale, 0, 1, DEPTH), a);
        const ulna_tensor *weights =
            fixture_constant(f, QUANTIZED(ULNA_INT8, (float)scale, 0, 1, DEPTH), b);
        const ulna_tensor *y = ulna_add_fully_connected(f->network, NULL, x, weights, NULL);
        y = ulna_encode_as(f->network, y, ULNA_INT32, &(ulna_quantization){(float)scale});
        expect_bytes(fixture_run(f, y), ULNA_INT32, SHAPE(1, 1), ARRAY(int32_t, 255 * 127 * DEPTH));
        fixture_restart(f);
    }
}

// The input is [1, 2], and the weights' rows are [0.25, 0.25], [1, -1] and [16, 0].
static const ulna_tensor *add_by_channel(fixture *f, const ulna_tensor_info *bias_info,
                                         const void *bias) {
    static const int8_t stored[] = {1, 3};
    fixture_restart(f);
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, -1, 1, 2), stored);
    const ulna_tensor_info info = {
        ULNA_INT8, ULNA_SHAPE(3, 2), {.count = 3, .scales = FLOATS(1.0F / 256, 1, 16)}};
    const ulna_tensor *weights = fixture_constant(f, &info, ARRAY(int8_t, 64, 64, 1, -1, 1, 0));
    return ulna_add_fully_connected(f->network, NULL, x, weights,
                                    fixture_constant(f, bias_info, bias));
}

static void each_channel_has_its_own_factor_and_bias(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = add_by_channel(f, INFO(ULNA_INT32, 3), ARRAY(int32_t, 256, 0, 1));
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(1, 3), ARRAY(int8_t, 1, -3, 47));
    y = add_by_channel(f, INFO(ULNA_INT32, 3), ARRAY(int32_t, 256, 0, 1));
    expect_floats(fixture_run(f, ulna_encode_as(f->network, y, ULNA_FLOAT32, NULL)), SHAPE(1, 3),
                  FLOATS(1.25F, -1, 24), 0);
}

static void a_bias_with_its_own_scale_counts_as_its_value(void **state) {
    fixture *f = *state;
    const int8_t expected[] = {17, 13, 47};
    const ulna_tensor *y =
        add_by_channel(f, QUANTIZED(ULNA_INT32, 4, 0, 3), ARRAY(int32_t, 2, 2, 2));
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(1, 3), expected);
    const ulna_tensor_info blocks = {
        ULNA_INT32,
        ULNA_SHAPE(3),
        {.zero_point = 1, .count = 2, .scales = FLOATS(4, 2), .block_size = 2}};
    y = add_by_channel(f, &blocks, ARRAY(int32_t, 3, 3, 5));
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(1, 3), expected);
    y = add_by_channel(f, INFO(ULNA_FLOAT32, 3), FLOATS(8, 8, 8));
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(1, 3), expected);
}

static void sixteen_bit_sums_pass_int32_with_a_tiny_factor(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_INT16, 1, 0, 1, 1), ARRAY(int16_t, 16384));
    const ulna_tensor *weights =
        fixture_constant(f, QUANTIZED(ULNA_INT8, 0x1p-32F, 0, 1, 1), ARRAY(int8_t, 64));
    const ulna_tensor *bias =
        fixture_constant(f, INFO(ULNA_INT64, 1), ARRAY(int64_t, -((int64_t)1 << 40)));
    expect_bytes(fixture_run(f, ulna_add_fully_connected(f->network, NULL, x, weights, bias)),
                 ULNA_INT16, SHAPE(1, 1), ARRAY(int16_t, -256));
}

static void float_inputs_take_int4_blocks(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 4), ramp);
    const ulna_tensor_info info = {
        ULNA_UINT4,
        ULNA_SHAPE(1, 4),
        {.zero_point = 8, .count = 2, .scales = FLOATS(1, 100), .axis = 1, .block_size = 2}};
    const ulna_tensor *weights =
        fixture_constant(f, &info, ARRAY(uint8_t, 0xA9, 0x7B)); // 1, 2, 300, -100
    expect_floats(fixture_run(f, ulna_add_fully_connected(f->network, NULL, x, weights, NULL)),
                  SHAPE(1, 1), FLOATS(505), 0);
}

static void quantize_a_rounds_the_input_over_its_range(void **state) {
    fixture *f = *state;
    const ulna_tensor *a =
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 3), FLOATS(-110, 400, 6.9F)); // in steps of 2
    const ulna_tensor *b =
        fixture_constant(f, QUANTIZED(ULNA_INT8, 0.5F, 0, 3, 1), ARRAY(int8_t, 2, 2, 20));
    const ulna_tensor *bias = fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(0.25F));
    const ulna_tensor *y =
        ulna_add_matmul(f->network, NULL, a, b, bias, &(ulna_matmul_desc){.quantize_a = true});
    expect_floats(fixture_run(f, y), SHAPE(1, 1), FLOATS(350.25F), 0);
}

static void dynamic_range_rounds_each_row_over_its_own(void **state) {
    fixture *f = *state;
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_FLOAT32, 2, 3), // in steps of 2, and of 1
                                         FLOATS(-110, 400, 6.9F, 0, 255, 6.9F));
    const ulna_tensor *b =
        fixture_constant(f, QUANTIZED(ULNA_INT8, 0.5F, 0, 3, 1), ARRAY(int8_t, 2, 2, 20));
    const ulna_tensor *y =
        ulna_add_matmul(f->network, NULL, a, b, NULL, &(ulna_matmul_desc){.quantize_rows = true});
    expect_floats(fixture_run(f, y), SHAPE(2, 1), FLOATS(350, 325), 0);
}

static void refuses_operands_that_do_not_fit(void **state) {
    fixture *f = *state;
    add_product(f, SHAPE(2, 3), SHAPE(2, 2), (ulna_matmul_desc){0});
    expect_refused(f, "inner sizes 3 and 2 differ");
    add_product(f, SHAPE(2, 2), SHAPE(2, 2), (ulna_matmul_desc){.quantize_a = true});
    expect_refused(f, "quantising in each run needs");
    add_by_channel(f, INFO(ULNA_FLOAT32, 2), ramp);
    expect_refused(f, "the bias must have shape [3]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_batch_mat_mul),
        FIXTURE_TEST(batches_broadcast_and_vectors_lose_their_axis),
        FIXTURE_TEST(arm_nn_fully_connected),
        FIXTURE_TEST(a_wide_product_reaches_every_column),
        FIXTURE_TEST(eight_bit_sums_never_saturate_or_round),
        FIXTURE_TEST(each_channel_has_its_own_factor_and_bias),
        FIXTURE_TEST(a_bias_with_its_own_scale_counts_as_its_value),
        FIXTURE_TEST(sixteen_bit_sums_pass_int32_with_a_tiny_factor),
        FIXTURE_TEST(float_inputs_take_int4_blocks),
        FIXTURE_TEST(quantize_a_rounds_the_input_over_its_range),
        FIXTURE_TEST(dynamic_range_rounds_each_row_over_its_own),
        FIXTURE_TEST(refuses_operands_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
