// Expected values are worked by hand.
#include "support/counting.h"

#define INDEXES(f, shape, ...)                                                                     \
    fixture_input((f), &(ulna_tensor_info){ULNA_INT32, *(shape)}, ARRAY(int32_t, __VA_ARGS__))

static void arm_nn_gather(void **state) {
    fixture *f = *state;
    ulna_gather_desc desc = {.axis = -1};
    const ulna_tensor *y = ulna_add_gather(f->network, NULL, counting(f, SHAPE(2, 3)),
                                           INDEXES(f, SHAPE(2, 1), -1, 0), &desc);
    expect_moved(f, y, SHAPE(2, 2, 1), FLOATS(2, 0, 5, 3));
    y = ulna_add_gather(f->network, NULL, counting(f, SHAPE(2, 3)), INDEXES(f, SCALAR, 1), NULL);
    expect_moved(f, y, SHAPE(3), FLOATS(3, 4, 5));
    desc.batch_dims = 1;
    y = ulna_add_gather(f->network, NULL, counting(f, SHAPE(2, 2, 3)),
                        INDEXES(f, SHAPE(2, 1), 2, 0), &desc);
    expect_moved(f, y, SHAPE(2, 2, 1), FLOATS(2, 5, 6, 9));
    ulna_add_gather(f->network, NULL, counting(f, SHAPE(2, 3)), INDEXES(f, SHAPE(1), 0), &desc);
    expect_refused(f, "do not share 1 leading");
    ulna_add_gather(f->network, NULL, counting(f, SHAPE(2)), counting(f, SHAPE(1)), NULL);
    expect_refused(f, "plain integers");
    ulna_add_gather(f->network, NULL, counting(f, SHAPE(2, 3)), INDEXES(f, SHAPE(1), 0),
                    &(ulna_gather_desc){INT32_MAX});
    expect_refused(f, "2147483647");
}

static void indexes_from_data_are_checked(void **state) {
    fixture *f = *state;
    expect_bad_data(
        f, ulna_add_gather(f->network, NULL, counting(f, SHAPE(3)), INDEXES(f, SHAPE(1), 3), NULL),
        "index 3 is outside");
    expect_bad_data(
        f,
        ulna_add_gather(f->network, NULL, counting(f, SHAPE(0, 2)), INDEXES(f, SHAPE(1), 0), NULL),
        "an axis of 0");
    expect_bad_data(f,
                    ulna_add_gather_nd(f->network, NULL, counting(f, SHAPE(3, 2)),
                                       INDEXES(f, SHAPE(2), 0, -3), 0),
                    "index -3");
    expect_bad_data(f,
                    ulna_add_gather_elements(f->network, NULL, counting(f, SHAPE(3)),
                                             INDEXES(f, SHAPE(1), INT32_MIN), 0),
                    "is outside");
    expect_bad_data(f,
                    ulna_add_scatter_nd(f->network, NULL, counting(f, SHAPE(3)),
                                        INDEXES(f, SHAPE(1, 1), 5), counting(f, SHAPE(1)),
                                        ULNA_SCATTER_ADD),
                    "index 5");
    expect_bad_data(f,
                    ulna_add_scatter_elements(f->network, NULL, counting(f, SHAPE(3)),
                                              INDEXES(f, SHAPE(1), 4), counting(f, SHAPE(1)), NULL),
                    "index 4");
}

static void gather_honours_a_scale_for_each_row_or_column(void **state) {
    fixture *f = *state;
    ulna_tensor_info info = {
        ULNA_INT4, ULNA_SHAPE(3, 3), {.count = 3, .scales = FLOATS(1, 10, 100)}};
    const uint8_t nibbles[] = {0x21, 0x43, 0x65, 0xF7, 0x0E};
    const ulna_tensor *y = ulna_add_gather(f->network, NULL, fixture_constant(f, &info, nibbles),
                                           INDEXES(f, SHAPE(2), 2, 1), NULL);
    expect_moved(f, y, SHAPE(2, 3), FLOATS(700, -100, -200, 40, 50, 60));
    info.quantization.axis = 1;
    y = ulna_add_gather(f->network, NULL, fixture_constant(f, &info, nibbles),
                        INDEXES(f, SHAPE(1, 1), 1), NULL);
    assert_int_equal(y->type, ULNA_INT4);
    expect_moved(f, ulna_add_convert(f->network, NULL, y, ULNA_FLOAT32, NULL), SHAPE(1, 1, 3),
                 FLOATS(4, 50, 600));
}

static void arm_nn_gather_nd(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = ulna_add_gather_nd(f->network, NULL, counting(f, SHAPE(2, 2, 2)),
                                              INDEXES(f, SHAPE(2, 2), 1, 0, 0, -1), 0);
    expect_moved(f, y, SHAPE(2, 2), FLOATS(4, 5, 2, 3));
    y = ulna_add_gather_nd(f->network, NULL, counting(f, SHAPE(2, 2, 2)),
                           INDEXES(f, SHAPE(2, 1), 1, 0), 1);
    expect_moved(f, y, SHAPE(2, 2), FLOATS(2, 3, 4, 5));
    ulna_add_gather_nd(f->network, NULL, counting(f, SHAPE(2)), INDEXES(f, SHAPE(2), 0, 0), 0);
    expect_refused(f, "do not fit");
}

static void arm_nn_scatter_nd(void **state) {
    fixture *f = *state;
    const float expected[][3] = {{0, 1, 5},   {0, 1, 6},  {0, 1, -2},
                                 {0, 1, -10}, {0, 1, -1}, {0, 1, 5}};
    const float updates[] = {-1, 5};
    for (ulna_scatter_function function = 0; function <= ULNA_SCATTER_MAX; function++) {
        const ulna_tensor *y = ulna_add_scatter_nd(
            f->network, NULL, counting(f, SHAPE(3)), INDEXES(f, SHAPE(2, 1), 2, -1),
            fixture_input(f, INFO(ULNA_FLOAT32, 2), updates), function);
        expect_moved(f, y, SHAPE(3), expected[function]);
    }
    const ulna_tensor *rows =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, 3, 2, 2), ARRAY(int8_t, 4, 100, 5, 100));
    const ulna_tensor *y = ulna_add_scatter_nd_into_zeros(
        f->network, NULL, INTEGERS(f, 2, 2), INDEXES(f, SHAPE(2, 1), 1, 1), rows, ULNA_SCATTER_ADD);
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(2, 2), ARRAY(int8_t, 3, 3, 6, 127));
    ulna_add_scatter_nd(f->network, NULL, counting(f, SHAPE(3)), INDEXES(f, SHAPE(1, 1), 0),
                        counting(f, SHAPE(2)), ULNA_SCATTER_UPDATE);
    expect_refused(f, "the updates must have shape [1]");
}

static void elements_go_by_their_own_position(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = ulna_add_gather_elements(f->network, NULL, counting(f, SHAPE(3, 3)),
                                                    INDEXES(f, SHAPE(2, 2), 2, 0, -2, 1), 0);
    expect_moved(f, y, SHAPE(2, 2), FLOATS(6, 1, 3, 4));
    const ulna_scatter_elements_desc desc = {.axis = -1, .function = ULNA_SCATTER_ADD};
    const ulna_tensor *updates =
        fixture_input(f, INFO(ULNA_INT64, 2, 2), ARRAY(int64_t, 10, 20, 30, 40));
    const ulna_tensor *x =
        fixture_input(f, INFO(ULNA_INT64, 2, 3), ARRAY(int64_t, 0, 1, 2, 3, 4, 5));
    y = ulna_add_scatter_elements(f->network, NULL, x, INDEXES(f, SHAPE(2, 2), 2, 2, 1, 0), updates,
                                  &desc);
    expect_bytes(fixture_run(f, y), ULNA_INT64, SHAPE(2, 3), ARRAY(int64_t, 0, 1, 32, 43, 34, 5));
}

static const ulna_tensor *one_hot(fixture *f, ulna_one_hot_desc desc) {
    static const int32_t indexes[] = {0, -1, 2};
    return ulna_add_one_hot(f->network, NULL, fixture_input(f, INFO(ULNA_INT32, 3), indexes),
                            INTEGERS(f, 2), ulna_add_float(f->network, 5),
                            ulna_add_float(f->network, 1), &desc);
}

static void one_hot_leaves_unmatched_indexes_off(void **state) {
    fixture *f = *state;
    expect_moved(f, one_hot(f, (ulna_one_hot_desc){-1, false}), SHAPE(3, 2),
                 FLOATS(5, 1, 1, 1, 1, 1));
    expect_moved(f, one_hot(f, (ulna_one_hot_desc){0, true}), SHAPE(2, 3),
                 FLOATS(5, 1, 1, 1, 5, 1));
}

static void non_zero_is_sized_by_the_run(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = ulna_add_non_zero(f->network, NULL, counting(f, SHAPE(2, 2)));
    expect_inferred(f, y, "[?,2]");
    expect_bytes(fixture_run(f, y), ULNA_INT64, SHAPE(3, 2), ARRAY(int64_t, 0, 1, 1, 0, 1, 1));
    fixture_restart(f);
    y = ulna_add_non_zero(f->network, NULL, counting(f, SHAPE(1)));
    expect_bytes(fixture_run(f, y), ULNA_INT64, SHAPE(0, 1), NULL);
}

static const ulna_tensor *run_unique(fixture *f, ulna_unique_desc desc) {
    static const float values[] = {2, 1, 2, 3, 4, 3};
    const ulna_tensor *outputs[4];
    fixture_restart(f);
    ulna_add_unique(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 2, 3), values), &desc,
                    outputs);
    for (size_t i = 0; i < 4; i++) {
        fixture_output(f, outputs[i]);
    }
    return fixture_run(f, NULL);
}

static void unique_finds_elements_or_slices(void **state) {
    fixture *f = *state;
    expect_floats(run_unique(f, (ulna_unique_desc){0}), SHAPE(4), FLOATS(2, 1, 3, 4), 0);
    expect_bytes(ulna_session_output(f->session, 1), ULNA_INT64, SHAPE(4),
                 ARRAY(int64_t, 0, 1, 3, 4));
    expect_bytes(ulna_session_output(f->session, 2), ULNA_INT64, SHAPE(6),
                 ARRAY(int64_t, 0, 1, 0, 2, 3, 2));
    expect_bytes(ulna_session_output(f->session, 3), ULNA_INT64, SHAPE(4),
                 ARRAY(int64_t, 2, 1, 2, 1));
    expect_floats(run_unique(f, (ulna_unique_desc){true, true, -1}), SHAPE(2, 2),
                  FLOATS(1, 2, 4, 3), 0);
    expect_bytes(ulna_session_output(f->session, 2), ULNA_INT64, SHAPE(3), ARRAY(int64_t, 1, 0, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_gather),
        FIXTURE_TEST(indexes_from_data_are_checked),
        FIXTURE_TEST(gather_honours_a_scale_for_each_row_or_column),
        FIXTURE_TEST(arm_nn_gather_nd),
        FIXTURE_TEST(arm_nn_scatter_nd),
        FIXTURE_TEST(elements_go_by_their_own_position),
        FIXTURE_TEST(one_hot_leaves_unmatched_indexes_off),
        FIXTURE_TEST(non_zero_is_sized_by_the_run),
        FIXTURE_TEST(unique_finds_elements_or_slices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
