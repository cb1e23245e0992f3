// Convert and Cast. Expected values are worked by hand.
#include "support/fixture.h"

#include <math.h>

static const ulna_tensor *convert(fixture *f, const ulna_tensor_info *info, const void *data,
                                  ulna_type type, const ulna_quantization *quantization) {
    fixture_restart(f);
    return fixture_run(
        f, ulna_add_convert(f->network, NULL, fixture_input(f, info, data), type, quantization));
}

static const ulna_tensor *cast(fixture *f, const ulna_tensor_info *info, const void *data,
                               ulna_type type) {
    fixture_restart(f);
    return fixture_run(f, ulna_add_cast(f->network, NULL, fixture_input(f, info, data), type));
}

static void arm_nn_quantize(void **state) {
    const ulna_tensor *y =
        convert(*state, INFO(ULNA_FLOAT32, 5), FLOATS(0.5F, 1.5F, 2.5F, -9, 1e30F), ULNA_UINT8,
                &(ulna_quantization){1, 1});
    expect_bytes(y, ULNA_UINT8, SHAPE(5), ARRAY(uint8_t, 1, 3, 3, 0, 255));
    y = convert(*state, QUANTIZED(ULNA_UINT8, 2, 128, 2), ARRAY(uint8_t, 0, 131), ULNA_INT16,
                &(ulna_quantization){0.5F, 0});
    expect_bytes(y, ULNA_INT16, SHAPE(2), ARRAY(int16_t, -512, 12));
}

static void arm_nn_dequantize(void **state) {
    const ulna_tensor *y = convert(*state, QUANTIZED(ULNA_INT8, 0.5F, -128, 2),
                                   ARRAY(int8_t, -128, 127), ULNA_FLOAT32, NULL);
    expect_floats(y, SHAPE(2), FLOATS(0, 127.5F), 0);
}

static void scales_follow_their_axis_both_ways(void **state) {
    const int8_t stored[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const float reals[2][9] = {{0.25F, 0.5F, 0.75F, 30, 40, 50, 5000, 6000, 7000},
                               {0.25F, 10, 1000, 1, 40, 4000, 1.75F, 70, 7000}};
    for (int32_t axis = 0; axis < 2; axis++) {
        const ulna_tensor_info info = {ULNA_INT8,
                                       ULNA_SHAPE(3, 3),
                                       {.count = 3,
                                        .scales = FLOATS(0.25F, 10, 1000),
                                        .zero_points = ARRAY(int32_t, 0, 1, 2),
                                        .axis = axis}};
        expect_floats(convert(*state, &info, stored, ULNA_FLOAT32, NULL), SHAPE(3, 3), reals[axis],
                      0);
        expect_bytes(
            convert(*state, INFO(ULNA_FLOAT32, 3, 3), reals[axis], ULNA_INT8, &info.quantization),
            ULNA_INT8, SHAPE(3, 3), stored);
    }
}

static void int4_blocks_may_end_short(void **state) {
    const uint8_t nibbles[] = {0x21, 0xF3, 0x8E}; // 1, 2, 3, -1, -2, -8
    ulna_tensor_info info = {
        ULNA_INT4,
        ULNA_SHAPE(2, 3),
        {.count = 4, .scales = FLOATS(1, 10, 100, 1000), .axis = 1, .block_size = 2}};
    expect_floats(convert(*state, &info, nibbles, ULNA_FLOAT32, NULL), SHAPE(2, 3),
                  FLOATS(1, 2, 30, -100, -200, -8000), 0);
    info.shape = *SHAPE(3, 2);
    info.quantization.axis = 0;
    expect_floats(convert(*state, &info, nibbles, ULNA_FLOAT32, NULL), SHAPE(3, 2),
                  FLOATS(1, 20, 3, -10, -200, -8000), 0);
}

static void arm_nn_convert_fp32_to_fp16(void **state) {
    const ulna_tensor *y = convert(*state, INFO(ULNA_FLOAT32, 5),
                                   FLOATS(1, 2049, -1e9F, INFINITY, 0x1p-24F), ULNA_FLOAT16, NULL);
    expect_bytes(y, ULNA_FLOAT16, SHAPE(5), ARRAY(uint16_t, 0x3C00, 0x6800, 0xFBFF, 0x7C00, 1));
}

static void arm_nn_convert_fp16_to_fp32(void **state) {
    const ulna_tensor *y = convert(*state, INFO(ULNA_FLOAT16, 4),
                                   ARRAY(uint16_t, 0xC000, 0x7BFF, 1, 0x7E00), ULNA_FLOAT32, NULL);
    expect_floats(y, SHAPE(4), FLOATS(-2, 65504, 0x1p-24F, NAN), 0);
}

static void arm_nn_cast(void **state) {
    expect_bytes(cast(*state, INFO(ULNA_FLOAT32, 4), FLOATS(-1.9F, 1.9F, 1e20F, NAN), ULNA_INT32),
                 ULNA_INT32, SHAPE(4), ARRAY(int32_t, -1, 1, INT32_MAX, 0));
    expect_bytes(cast(*state, INFO(ULNA_INT32, 2), ARRAY(int32_t, 257, -1), ULNA_UINT8), ULNA_UINT8,
                 SHAPE(2), ARRAY(uint8_t, 1, 255));
    expect_bytes(cast(*state, INFO(ULNA_INT32, 2), ARRAY(int32_t, 256, 0), ULNA_BOOL), ULNA_BOOL,
                 SHAPE(2), ARRAY(uint8_t, 1, 0));
    expect_floats(cast(*state, QUANTIZED(ULNA_INT8, 0.5F, 3, 1), ARRAY(int8_t, -7), ULNA_FLOAT32),
                  SHAPE(1), FLOATS(-7), 0);
    expect_bytes(cast(*state, INFO(ULNA_FLOAT32, 1), FLOATS(1e9F), ULNA_FLOAT16), ULNA_FLOAT16,
                 SHAPE(1), ARRAY(uint16_t, 0x7C00));
    expect_bytes(cast(*state, INFO(ULNA_INT32, 1), ARRAY(int32_t, 3), ULNA_COMPLEX64),
                 ULNA_COMPLEX64, SHAPE(1), FLOATS(3, 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_quantize),
        FIXTURE_TEST(arm_nn_dequantize),
        FIXTURE_TEST(scales_follow_their_axis_both_ways),
        FIXTURE_TEST(int4_blocks_may_end_short),
        FIXTURE_TEST(arm_nn_convert_fp32_to_fp16),
        FIXTURE_TEST(arm_nn_convert_fp16_to_fp32),
        FIXTURE_TEST(arm_nn_cast),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
