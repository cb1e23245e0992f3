// Slices and pads. Expected values are worked by hand, by NumPy's rules.
#include "support/counting.h"

#define N ULNA_UNKNOWN

static void arm_nn_slice(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = ulna_add_slice_by_size(f->network, NULL, counting(f, SHAPE(3, 4)),
                                                  INTEGERS(f, 1, 1), INTEGERS(f, -1, 2));
    expect_moved(f, y, SHAPE(2, 2), FLOATS(5, 6, 9, 10));
    const ulna_tensor *starts = fixture_input(f, INFO(ULNA_INT32, 2), NULL);
    y = ulna_add_slice_by_size(f->network, NULL, counting(f, SHAPE(3, N)), starts,
                               INTEGERS(f, -1, 2));
    expect_inferred(f, y, "[?,2]");
    ulna_add_slice_by_size(f->network, NULL, counting(f, SHAPE(3)), INTEGERS(f, 2), INTEGERS(f, 2));
    expect_refused(f, "start 2 and size 2 leave axis 0");
}

static const ulna_tensor *slice_of_five(fixture *f, int64_t start, int64_t end, int64_t step) {
    return ulna_add_slice(f->network, NULL, counting(f, SHAPE(1, 5)), INTEGERS(f, start),
                          INTEGERS(f, end), INTEGERS(f, -1), INTEGERS(f, step));
}

static void slice_clamps_in_64_bits(void **state) {
    fixture *f = *state;
    expect_moved(f, slice_of_five(f, -1, INT64_MIN, -1), SHAPE(1, 5), FLOATS(4, 3, 2, 1, 0));
    expect_moved(f, slice_of_five(f, INT64_MAX, INT32_MIN, -2), SHAPE(1, 3), FLOATS(4, 2, 0));
    expect_moved(f, slice_of_five(f, 1, INT64_MAX, INT64_MAX), SHAPE(1, 1), FLOATS(1));
    expect_moved(f, slice_of_five(f, 3, 0, INT64_MIN), SHAPE(1, 1), FLOATS(3));
    expect_moved(f, slice_of_five(f, -100, -1, 3), SHAPE(1, 2), FLOATS(0, 3));
    expect_moved(f, slice_of_five(f, 3, 2, 1), SHAPE(1, 0), NULL);
    slice_of_five(f, 0, 5, 0);
    expect_refused(f, "step 0 is 0");
}

// Of [2,3,4], with two entries.
static const ulna_tensor *strided(fixture *f, const int64_t *bounds, ulna_strided_slice_desc desc) {
    return ulna_add_strided_slice(f->network, NULL, counting(f, SHAPE(2, 3, 4)),
                                  ulna_add_integers(f->network, bounds, 2),
                                  ulna_add_integers(f->network, bounds + 2, 2),
                                  ulna_add_integers(f->network, bounds + 4, 2), &desc);
}

static void check_strided_slices(fixture *f) {
    typedef ulna_strided_slice_desc masks;
    // [1:2, 2:0:-2]
    expect_moved(f, strided(f, ARRAY(int64_t, 1, 2, 2, 0, 1, -2), (masks){0}), SHAPE(1, 1, 4),
                 FLOATS(20, 21, 22, 23));
    // [-1, ::-2]
    const masks open = {.begin_mask = 2, .end_mask = 2, .shrink_axis_mask = 1};
    expect_moved(f, strided(f, ARRAY(int64_t, -1, 1, 0, 1, 1, -2), open), SHAPE(2, 4),
                 FLOATS(20, 21, 22, 23, 12, 13, 14, 15));
    // [..., 1]
    const masks last = {.ellipsis_mask = 1, .shrink_axis_mask = 2};
    expect_moved(f, strided(f, ARRAY(int64_t, 0, 1, 0, 2, 1, 1), last), SHAPE(2, 3),
                 FLOATS(1, 5, 9, 13, 17, 21));
    // [None, 0]
    const masks added = {.new_axis_mask = 1, .shrink_axis_mask = 3};
    expect_moved(f, strided(f, ARRAY(int64_t, 0, 0, 0, 1, 1, 1), added), SHAPE(1, 3, 4),
                 counting_values());
    // [-1:, 1:2], as starts and lengths
    expect_moved(f, strided(f, ARRAY(int64_t, -1, 1, 1, 1, 1, 1), (masks){.offset = true}),
                 SHAPE(1, 1, 4), FLOATS(16, 17, 18, 19));
    strided(f, ARRAY(int64_t, 2, 0, 3, 1, 1, 1), (masks){.shrink_axis_mask = 1});
    expect_refused(f, "index 2 is outside");
    strided(f, ARRAY(int64_t, 0, 0, 1, 1, 1, 1), (masks){.ellipsis_mask = 3});
    expect_refused(f, "more than one ellipsis");
}

static void arm_nn_strided_slice(void **state) {
    fixture *f = *state;
    check_strided_slices(f);
    f->options.no_simplify = true;
    check_strided_slices(f);
}

static void strided_slice_keeps_the_axes_that_it_leaves_whole(void **state) {
    fixture *f = *state;
    const ulna_tensor *bounds = fixture_input(f, INFO(ULNA_INT32, 3), NULL);
    const ulna_strided_slice_desc desc = {.begin_mask = 1, .end_mask = 1, .shrink_axis_mask = 4};
    expect_inferred(f,
                    ulna_add_strided_slice(f->network, NULL, counting(f, SHAPE(2, 3, 4, 5)), bounds,
                                           bounds, NULL, &desc),
                    "[2,?,5]");
}

static void update_slice_clamps_its_start(void **state) {
    fixture *f = *state;
    const ulna_tensor *update = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(-1, -2));
    const ulna_tensor *starts = fixture_input(f, INFO(ULNA_INT32, 2), ARRAY(int32_t, -5, 9));
    expect_moved(f,
                 ulna_add_update_slice(f->network, NULL, counting(f, SHAPE(2, 3)), update, starts),
                 SHAPE(2, 3), FLOATS(0, -1, -2, 3, 4, 5));
}

static const ulna_tensor *pad_of_three(fixture *f, int64_t before, int64_t after,
                                       ulna_pad_mode mode) {
    return ulna_add_pad(f->network, NULL, counting(f, SHAPE(3)), INTEGERS(f, before, after),
                        ulna_add_float(f->network, 9), NULL, mode);
}

static void arm_nn_pad(void **state) {
    fixture *f = *state;
    expect_moved(f, pad_of_three(f, 2, 1, ULNA_PAD_CONSTANT), SHAPE(6), FLOATS(9, 9, 0, 1, 2, 9));
    expect_moved(f, pad_of_three(f, 4, 1, ULNA_PAD_REFLECT), SHAPE(8),
                 FLOATS(0, 1, 2, 1, 0, 1, 2, 1));
    expect_moved(f, pad_of_three(f, 2, 4, ULNA_PAD_SYMMETRIC), SHAPE(9),
                 FLOATS(1, 0, 0, 1, 2, 2, 1, 0, 0));
    expect_moved(f, pad_of_three(f, 2, 1, ULNA_PAD_EDGE), SHAPE(6), FLOATS(0, 0, 0, 1, 2, 2));
    expect_moved(f, pad_of_three(f, 4, 1, ULNA_PAD_WRAP), SHAPE(8), FLOATS(2, 0, 1, 2, 0, 1, 2, 0));
    const ulna_tensor *pairs =
        fixture_constant(f, INFO(ULNA_INT32, 2, 2), ARRAY(int32_t, 1, 0, 1, 1));
    expect_moved(f,
                 ulna_add_pad(f->network, NULL, counting(f, SHAPE(2, 2)), pairs, NULL, NULL,
                              ULNA_PAD_REFLECT),
                 SHAPE(3, 4), FLOATS(3, 2, 3, 2, 1, 0, 1, 0, 3, 2, 3, 2));
}

static void flat_pads_go_with_the_listed_axes(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_pad(f->network, NULL, counting(f, SHAPE(N, 2, 3)), INTEGERS(f, 1, 2, 3, 4), NULL,
                     INTEGERS(f, -1, 1), ULNA_PAD_CONSTANT);
    expect_inferred(f, y, "[?,8,7]");
    ulna_add_pad(f->network, NULL, y, INTEGERS(f, 1, 2), NULL, NULL, ULNA_PAD_CONSTANT);
    expect_refused(f, "the pads must have shape [6]");
}

static void negative_pads_crop(void **state) {
    fixture *f = *state;
    expect_moved(f, pad_of_three(f, -1, 1, ULNA_PAD_CONSTANT), SHAPE(3), FLOATS(1, 2, 9));
    expect_moved(f, pad_of_three(f, 3, -4, ULNA_PAD_CONSTANT), SHAPE(2), FLOATS(9, 9));
    expect_moved(f, pad_of_three(f, 2, -1, ULNA_PAD_WRAP), SHAPE(4), FLOATS(0, 1, 0, 1));
    pad_of_three(f, -3, 1, ULNA_PAD_EDGE);
    expect_refused(f, "leave nothing");
    pad_of_three(f, INT64_MIN, INT64_MIN, ULNA_PAD_CONSTANT);
    expect_refused(f, "leave nothing");
}

static void quantised_padding_is_a_real_value(void **state) {
    fixture *f = *state;
    const int8_t stored[] = {-128, -120, 3};
    const int8_t five = 5;
    for (size_t i = 0; i < 3; i++) {
        const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, -128, 1), &five);
        const ulna_tensor *values[] = {NULL, ulna_add_float(f->network, 4),
                                       fixture_constant(f, INFO(ULNA_INT8, 1), &stored[2])};
        const ulna_tensor *y = ulna_add_pad(f->network, NULL, x, INTEGERS(f, 1, 1), values[i], NULL,
                                            ULNA_PAD_CONSTANT);
        expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(3),
                     ARRAY(int8_t, stored[i], 5, stored[i]));
        fixture_restart(f);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_slice),
        FIXTURE_TEST(slice_clamps_in_64_bits),
        FIXTURE_TEST(arm_nn_strided_slice),
        FIXTURE_TEST(strided_slice_keeps_the_axes_that_it_leaves_whole),
        FIXTURE_TEST(update_slice_clamps_its_start),
        FIXTURE_TEST(arm_nn_pad),
        FIXTURE_TEST(flat_pads_go_with_the_listed_axes),
        FIXTURE_TEST(negative_pads_crop),
        FIXTURE_TEST(quantised_padding_is_a_real_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
