// Expected values are worked by hand.
#include "support/counting.h"

static const ulna_tensor *pairs(fixture *f, int64_t count, const int32_t *values) {
    return fixture_constant(f, INFO(ULNA_INT32, count, 2), values);
}

static void arm_nn_channel_shuffle(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_channel_shuffle(f->network, NULL, counting(f, SHAPE(2, 6)), -1, 2);
    expect_moved(f, y, SHAPE(2, 6), FLOATS(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11));
    y = ulna_add_channel_shuffle(f->network, NULL, counting(f, SHAPE(1, 6, 2)), 1, 3);
    expect_moved(f, y, SHAPE(1, 6, 2), FLOATS(0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11));
    ulna_add_channel_shuffle(f->network, NULL, counting(f, SHAPE(2, 6)), 1, 4);
    expect_refused(f, "4 groups");
}

static void arm_nn_space_to_batch_nd(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_space_to_batch(f->network, NULL, counting(f, SHAPE(1, 2, 3, 1)), INTEGERS(f, 2, 2),
                                pairs(f, 2, ARRAY(int32_t, 0, 0, 1, 0)), ULNA_CHANNELS_LAST);
    expect_moved(f, y, SHAPE(4, 1, 2, 1), FLOATS(0, 1, 0, 2, 0, 4, 3, 5));
    y = ulna_add_space_to_batch(f->network, NULL, counting(f, SHAPE(1, 2, 2, 2)), INTEGERS(f, 2, 2),
                                NULL, ULNA_CHANNELS_FIRST);
    expect_moved(f, y, SHAPE(4, 2, 1, 1), FLOATS(0, 4, 1, 5, 2, 6, 3, 7));
    y = ulna_add_space_to_batch(f->network, NULL, counting(f, SHAPE(2, 2, 2)), INTEGERS(f, 2), NULL,
                                ULNA_CHANNELS_LAST);
    expect_moved(f, y, SHAPE(4, 1, 2), FLOATS(0, 1, 4, 5, 2, 3, 6, 7));
    ulna_add_space_to_batch(f->network, NULL, counting(f, SHAPE(1, 3, 1)), INTEGERS(f, 2), NULL,
                            ULNA_CHANNELS_LAST);
    expect_refused(f, "3, is not a multiple of 2");
}

static void space_to_batch_pads_with_the_zero_point(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_UINT8, 1, 7, 1, 1, 1), ARRAY(uint8_t, 1));
    const ulna_tensor *y = ulna_add_space_to_batch(
        f->network, NULL, x, INTEGERS(f, 2), pairs(f, 1, ARRAY(int32_t, 3, 0)), ULNA_CHANNELS_LAST);
    expect_bytes(fixture_run(f, y), ULNA_UINT8, SHAPE(2, 2, 1), ARRAY(uint8_t, 7, 7, 7, 1));
}

static void arm_nn_batch_to_space_nd(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_batch_to_space(f->network, NULL, counting(f, SHAPE(4, 1, 2, 1)), INTEGERS(f, 2, 2),
                                pairs(f, 2, ARRAY(int32_t, 0, 0, 1, 0)), ULNA_CHANNELS_LAST);
    expect_moved(f, y, SHAPE(1, 2, 3, 1), FLOATS(2, 1, 3, 6, 5, 7));
    y = ulna_add_batch_to_space(f->network, NULL, counting(f, SHAPE(4, 2, 1, 1)), INTEGERS(f, 2, 2),
                                NULL, ULNA_CHANNELS_FIRST);
    expect_moved(f, y, SHAPE(1, 2, 2, 2), FLOATS(0, 2, 4, 6, 1, 3, 5, 7));
    ulna_add_batch_to_space(f->network, NULL, counting(f, SHAPE(3, 1, 1)), INTEGERS(f, 2), NULL,
                            ULNA_CHANNELS_LAST);
    expect_refused(f, "the batch, 3");
}

static void batch_to_space_multiplies_before_it_crops(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 4, 33, 33, 728), NULL);
    expect_inferred(f,
                    ulna_add_batch_to_space(f->network, NULL, x, INTEGERS(f, 2, 2),
                                            pairs(f, 2, ARRAY(int32_t, 0, 1, 0, 1)),
                                            ULNA_CHANNELS_LAST),
                    "[1,65,65,728]");
}

static void arm_nn_space_to_depth(void **state) {
    fixture *f = *state;
    ulna_depth_blocks_desc desc = {.block_size = 2};
    expect_moved(f,
                 ulna_add_space_to_depth(f->network, NULL, counting(f, SHAPE(1, 2, 4, 1)), &desc),
                 SHAPE(1, 1, 2, 4), FLOATS(0, 1, 4, 5, 2, 3, 6, 7));
    desc.layout = ULNA_CHANNELS_FIRST;
    expect_moved(f,
                 ulna_add_space_to_depth(f->network, NULL, counting(f, SHAPE(1, 2, 2, 2)), &desc),
                 SHAPE(1, 8, 1, 1), FLOATS(0, 4, 1, 5, 2, 6, 3, 7));
    ulna_add_space_to_depth(f->network, NULL, counting(f, SHAPE(1, 2, 3, 2)), &desc);
    expect_refused(f, "3, is not a multiple of 2");
}

static void arm_nn_depth_to_space(void **state) {
    fixture *f = *state;
    ulna_depth_blocks_desc desc = {.block_size = 2};
    expect_moved(f,
                 ulna_add_depth_to_space(f->network, NULL, counting(f, SHAPE(1, 1, 2, 4)), &desc),
                 SHAPE(1, 2, 4, 1), FLOATS(0, 1, 4, 5, 2, 3, 6, 7));
    desc.layout = ULNA_CHANNELS_FIRST;
    expect_moved(f,
                 ulna_add_depth_to_space(f->network, NULL, counting(f, SHAPE(1, 8, 1, 1)), &desc),
                 SHAPE(1, 2, 2, 2), FLOATS(0, 2, 4, 6, 1, 3, 5, 7));
    desc.channel_major = true;
    expect_moved(f,
                 ulna_add_depth_to_space(f->network, NULL, counting(f, SHAPE(1, 8, 1, 2)), &desc),
                 SHAPE(1, 2, 2, 4), FLOATS(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    ulna_add_depth_to_space(f->network, NULL, counting(f, SHAPE(1, 1, 1, 4)), NULL);
    expect_refused(f, "block size is 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_channel_shuffle),
        FIXTURE_TEST(arm_nn_space_to_batch_nd),
        FIXTURE_TEST(space_to_batch_pads_with_the_zero_point),
        FIXTURE_TEST(arm_nn_batch_to_space_nd),
        FIXTURE_TEST(batch_to_space_multiplies_before_it_crops),
        FIXTURE_TEST(arm_nn_space_to_depth),
        FIXTURE_TEST(arm_nn_depth_to_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
