// Pooling. Expected values are worked by hand.
#include "support/fixture.h"

#include <math.h>

// The input is 1, 2, 3 and so on.
static const ulna_tensor *add_pool(fixture *f, const ulna_shape *shape, ulna_pool_desc desc) {
    static const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    fixture_restart(f);
    return ulna_add_pool(f->network, NULL,
                         fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, ramp), &desc);
}

static const ulna_tensor *pool(fixture *f, const ulna_shape *shape, ulna_pool_desc desc) {
    return fixture_run(f, add_pool(f, shape, desc));
}

static void arm_nn_pooling2d(void **state) {
    const ulna_shape *image = SHAPE(1, 3, 3, 1);
    const ulna_shape *result = SHAPE(1, 2, 2, 1);
    ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {2, 2}, .window.strides = {2, 2}};
    expect_floats(pool(*state, image, desc), SHAPE(1, 1, 1, 1), FLOATS(5), 0);
    desc.ceil_mode = true;
    expect_floats(pool(*state, image, desc), result, FLOATS(5, 6, 8, 9), 0);
    desc = (ulna_pool_desc){ULNA_POOL_AVERAGE, .size = {2, 2},
                            .window = {.strides = {2, 2}, .padding = ULNA_PADDING_SAME}};
    expect_floats(pool(*state, image, desc), result, FLOATS(3, 4.5F, 7.5F, 9), 0);
    desc.count_padding = true;
    expect_floats(pool(*state, image, desc), result, FLOATS(3, 2.25F, 3.75F, 2.25F), 0);
    desc = (ulna_pool_desc){ULNA_POOL_RMS, ULNA_CHANNELS_FIRST, .size = {1, 2}};
    expect_floats(pool(*state, SHAPE(1, 2, 1, 2), desc), SHAPE(1, 2, 1, 1),
                  FLOATS(sqrtf(2.5F), sqrtf(12.5F)), 1e-6F);
}

static void arm_nn_pooling3d(void **state) {
    ulna_pool_desc desc = {ULNA_POOL_AVERAGE, .size = {2, 1, 2}};
    expect_floats(pool(*state, SHAPE(1, 2, 2, 2, 1), desc), SHAPE(1, 1, 2, 1, 1),
                  FLOATS(3.5F, 5.5F), 0);
    desc = (ulna_pool_desc){ULNA_POOL_MAX, ULNA_CHANNELS_FIRST, .size = {2, 1, 1}};
    expect_floats(pool(*state, SHAPE(1, 2, 2, 1, 2), desc), SHAPE(1, 2, 1, 1, 2),
                  FLOATS(3, 4, 7, 8), 0);
}

static void ceil_mode_drops_a_window_that_starts_in_the_padding(void **state) {
    const ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {3},
                                 .window = {.strides = {3}, .pads_before = {1}, .pads_after = {1}},
                                 .ceil_mode = true};
    expect_floats(pool(*state, SHAPE(1, 5, 1), desc), SHAPE(1, 2, 1), FLOATS(2, 5), 0);
}

static void ceil_mode_does_not_count_beyond_the_padding(void **state) {
    const ulna_pool_desc desc = {ULNA_POOL_AVERAGE, .size = {7},
                                 .window = {.strides = {3}, .pads_before = {3}, .pads_after = {3}},
                                 .ceil_mode = true, .count_padding = true};
    expect_floats(pool(*state, SHAPE(1, 9, 1), desc), SHAPE(1, 4, 1),
                  FLOATS(10.0F / 7, 4, 39.0F / 7, 4), 1e-6F);
}

static void global_dilated_and_lp_windows(void **state) {
    expect_floats(
        pool(*state, SHAPE(2, 2, 1, 2), (ulna_pool_desc){ULNA_POOL_AVERAGE, .global = true}),
        SHAPE(2, 1, 1, 2), FLOATS(2, 3, 6, 7), 0);
    const ulna_pool_desc desc = {ULNA_POOL_LP, .size = {2},
                                 .window = {.dilations = {2}, .pads_before = {1}}, .p = 3};
    expect_floats(pool(*state, SHAPE(1, 3, 1), desc), SHAPE(1, 2, 1), FLOATS(2, cbrtf(28)), 1e-6F);
}

static void a_huge_window_costs_only_what_it_covers(void **state) {
    const int32_t huge = SIZE_MAX > UINT32_MAX ? INT32_MAX : 1 << 26;
    const ulna_pool_desc desc = {ULNA_POOL_AVERAGE, .size = {huge, huge},
                                 .window.padding = ULNA_PADDING_SAME};
    expect_floats(pool(*state, SHAPE(1, 1, 2, 1), desc), SHAPE(1, 1, 2, 1), FLOATS(1.5F, 1.5F), 0);
}

static void quantised_averages_round_ties_to_even(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_UINT8, 0.1F, 101, 1, 3, 1), ARRAY(uint8_t, 102, 103, 104));
    const ulna_pool_desc desc = {ULNA_POOL_AVERAGE, .size = {2}, .window.pads_before = {1},
                                 .count_padding = true};
    expect_bytes(fixture_run(f, ulna_add_pool(f->network, NULL, x, &desc)), ULNA_UINT8,
                 SHAPE(1, 3, 1), ARRAY(uint8_t, 101, 103, 103));
}

static void padding_never_wins_and_the_first_maximum_is_indexed(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, INFO(ULNA_INT8, 1, 2, 2, 1), ARRAY(int8_t, -9, -3, -3, -5));
    const ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {2, 2},
                                 .window.padding = ULNA_PADDING_SAME};
    fixture_output(f, ulna_add_pool(f->network, NULL, x, &desc));
    fixture_run(f, ulna_add_max_pool_indices(f->network, NULL, x, &desc));
    expect_bytes(ulna_session_output(f->session, 0), ULNA_INT8, SHAPE(1, 2, 2, 1),
                 ARRAY(int8_t, -3, -3, -3, -5));
    expect_bytes(ulna_session_output(f->session, 1), ULNA_INT64, SHAPE(1, 2, 2, 1),
                 ARRAY(int64_t, 1, 1, 2, 3));
}

static void refuses_settings_that_it_would_have_to_ignore(void **state) {
    add_pool(*state, SHAPE(1, 3, 1), (ulna_pool_desc){ULNA_POOL_MAX});
    expect_refused(*state, "window size of 0");
    add_pool(*state, SHAPE(1, 3, 1), (ulna_pool_desc){ULNA_POOL_MAX, .size = {2}, .global = true});
    expect_refused(*state, "global pooling takes no size");
    add_pool(*state, SHAPE(1, 3, 1), (ulna_pool_desc){ULNA_POOL_LP, .size = {2}});
    expect_refused(*state, "p = 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_pooling2d),
        FIXTURE_TEST(arm_nn_pooling3d),
        FIXTURE_TEST(ceil_mode_drops_a_window_that_starts_in_the_padding),
        FIXTURE_TEST(ceil_mode_does_not_count_beyond_the_padding),
        FIXTURE_TEST(global_dilated_and_lp_windows),
        FIXTURE_TEST(a_huge_window_costs_only_what_it_covers),
        FIXTURE_TEST(quantised_averages_round_ties_to_even),
        FIXTURE_TEST(padding_never_wins_and_the_first_maximum_is_indexed),
        FIXTURE_TEST(refuses_settings_that_it_would_have_to_ignore),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
