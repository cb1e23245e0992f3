// Reductions, running totals and rankings. Expected values are worked by hand.
#include "support/fixture.h"

#include <math.h>

// Holds 1 to 8.
static const ulna_tensor *start_with_cube(fixture *f, ulna_type type) {
    static const int8_t ramp[] = {1, 2, 3, 4, 5, 6, 7, 8};
    fixture_restart(f);
    return ulna_add_cast(f->network, NULL, fixture_input(f, INFO(ULNA_INT8, 2, 2, 2), ramp), type);
}

static const ulna_tensor *run_as_floats(fixture *f, const ulna_tensor *y) {
    return fixture_run(f, ulna_add_cast(f->network, NULL, y, ULNA_FLOAT32));
}

static void arm_nn_reduce(void **state) {
    fixture *f = *state;
    const ulna_type types[] = {ULNA_FLOAT32, ULNA_FLOAT16, ULNA_FLOAT64, ULNA_INT32, ULNA_UINT64};
    const float expected[][2] = {{14, 22}, {3.5F, 5.5F}, {1, 3}, {6, 8}, {60, 672}};
    for (size_t t = 0; t < sizeof types / sizeof types[0]; t++) {
        for (ulna_reduction function = ULNA_REDUCE_SUM; function <= ULNA_REDUCE_PRODUCT;
             function++) {
            const ulna_tensor *x = start_with_cube(f, types[t]);
            const ulna_tensor *y = ulna_add_reduce(f->network, NULL, x, INTEGERS(f, -1, 0, 2),
                                                   &(ulna_reduce_desc){function, true});
            const bool is_cut = function == ULNA_REDUCE_MEAN && ulna_type_is_integer(types[t]);
            expect_floats(run_as_floats(f, y), SHAPE(1, 2, 1),
                          is_cut ? FLOATS(3, 5) : expected[function - ULNA_REDUCE_SUM], 0);
        }
    }
}

static void arm_nn_mean(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, -10, 2, 2), ARRAY(int8_t, -10, 0, -9, 127));
    const ulna_tensor *y =
        ulna_add_reduce(f->network, NULL, x, INTEGERS(f, 0), &(ulna_reduce_desc){ULNA_REDUCE_MEAN});
    y = ulna_encode_as(f->network, y, ULNA_UINT8, &(ulna_quantization){0.25F, 3});
    expect_bytes(fixture_run(f, y), ULNA_UINT8, SHAPE(2), ARRAY(uint8_t, 4, 150));
}

static void no_axes_means_all_and_an_empty_list_none(void **state) {
    fixture *f = *state;
    const ulna_reduce_desc desc = {ULNA_REDUCE_SUM};
    const ulna_tensor *x = start_with_cube(f, ULNA_FLOAT32);
    expect_floats(fixture_run(f, ulna_add_reduce(f->network, NULL, x, NULL, &desc)), SCALAR,
                  FLOATS(36), 0);
    x = start_with_cube(f, ULNA_FLOAT32);
    const ulna_tensor *y =
        ulna_add_reduce(f->network, NULL, x, ulna_add_integers(f->network, NULL, 0), &desc);
    expect_floats(fixture_run(f, y), SHAPE(2, 2, 2), FLOATS(1, 2, 3, 4, 5, 6, 7, 8), 0);
}

static void axes_may_come_at_run_time(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start_with_cube(f, ULNA_FLOAT32);
    const ulna_tensor *axes = fixture_input(f, INFO(ULNA_INT32, 1), ARRAY(int32_t, 1));
    const ulna_tensor *y =
        ulna_add_reduce(f->network, NULL, x, axes, &(ulna_reduce_desc){ULNA_REDUCE_SUM});
    expect_floats(fixture_run(f, y), SHAPE(2, 2), FLOATS(4, 6, 12, 14), 0);
}

static void an_empty_axis_gives_the_identity(void **state) {
    fixture *f = *state;
    const float identities[] = {0, 0, INFINITY, -INFINITY, 1};
    for (ulna_reduction function = ULNA_REDUCE_SUM; function <= ULNA_REDUCE_PRODUCT; function++) {
        const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 0, 1), identities);
        const ulna_tensor *y =
            ulna_add_reduce(f->network, NULL, x, INTEGERS(f, 0), &(ulna_reduce_desc){function});
        expect_floats(fixture_run(f, y), SHAPE(1), &identities[function - ULNA_REDUCE_SUM], 0);
        fixture_restart(f);
    }
}

static void any_and_all_take_any_true_byte(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, INFO(ULNA_BOOL, 3, 2), ARRAY(uint8_t, 0, 0, 0, 4, 2, 1));
    fixture_output(f, ulna_add_reduce(f->network, NULL, x, INTEGERS(f, 1),
                                      &(ulna_reduce_desc){ULNA_REDUCE_ANY}));
    fixture_run(f, ulna_add_reduce(f->network, NULL, x, INTEGERS(f, 1),
                                   &(ulna_reduce_desc){ULNA_REDUCE_ALL}));
    expect_bytes(ulna_session_output(f->session, 0), ULNA_BOOL, SHAPE(3), ARRAY(uint8_t, 0, 1, 1));
    expect_bytes(ulna_session_output(f->session, 1), ULNA_BOOL, SHAPE(3), ARRAY(uint8_t, 0, 0, 1));
}

static const ulna_tensor *arg_reduce(fixture *f, ulna_arg_reduce_desc desc) {
    static const float values[] = {-1, 5, 5, -2, NAN, 7};
    fixture_restart(f);
    return fixture_run(f, ulna_add_arg_reduce(f->network, NULL,
                                              fixture_input(f, INFO(ULNA_FLOAT32, 2, 3), values),
                                              &desc));
}

static void arm_nn_arg_min_max(void **state) {
    expect_bytes(arg_reduce(*state, (ulna_arg_reduce_desc){ULNA_REDUCE_MAX, -1}), ULNA_INT64,
                 SHAPE(2), ARRAY(int64_t, 1, 1));
    expect_bytes(arg_reduce(*state, (ulna_arg_reduce_desc){ULNA_REDUCE_MAX, 1, .last = true}),
                 ULNA_INT64, SHAPE(2), ARRAY(int64_t, 2, 1));
    expect_bytes(arg_reduce(*state, (ulna_arg_reduce_desc){ULNA_REDUCE_MIN, 0, true,
                                                           .index_type = ULNA_INT32}),
                 ULNA_INT32, SHAPE(1, 3), ARRAY(int32_t, 1, 1, 0));
}

static void running_totals_go_either_way(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start_with_cube(f, ULNA_FLOAT32);
    const ulna_tensor *y = ulna_add_cumulate(f->network, NULL, x, INTEGERS(f, -2),
                                             &(ulna_cumulate_desc){ULNA_REDUCE_SUM});
    expect_floats(fixture_run(f, y), SHAPE(2, 2, 2), FLOATS(1, 2, 4, 6, 5, 6, 12, 14), 0);
    x = start_with_cube(f, ULNA_INT64);
    y = ulna_add_cumulate(f->network, NULL, x, INTEGERS(f, 0),
                          &(ulna_cumulate_desc){ULNA_REDUCE_PRODUCT, true, true});
    expect_floats(run_as_floats(f, y), SHAPE(2, 2, 2), FLOATS(5, 6, 7, 8, 1, 1, 1, 1), 0);
}

static void top_k_keeps_equal_values_in_order(void **state) {
    fixture *f = *state;
    const int32_t values[2][4] = {{9, 9, 4, 4}, {-5, 0, 4, 4}};
    const int64_t indices[2][4] = {{1, 6, 0, 3}, {2, 5, 0, 3}};
    for (int smallest = 0; smallest < 2; smallest++) {
        const ulna_tensor *x =
            fixture_input(f, INFO(ULNA_INT32, 7, 1), ARRAY(int32_t, 4, 9, -5, 4, 4, 0, 9));
        const ulna_tensor *outputs[2];
        ulna_add_top_k(f->network, NULL, x, INTEGERS(f, 4), &(ulna_top_k_desc){0, smallest},
                       outputs);
        fixture_output(f, outputs[0]);
        expect_bytes(fixture_run(f, outputs[1]), ULNA_INT32, SHAPE(4, 1), values[smallest]);
        expect_bytes(ulna_session_output(f->session, 1), ULNA_INT64, SHAPE(4, 1),
                     indices[smallest]);
        fixture_restart(f);
    }
}

static void refuses_what_has_no_answer(void **state) {
    fixture *f = *state;
    const ulna_tensor *outputs[2];
    ulna_add_top_k(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL), INTEGERS(f, 3),
                   &(ulna_top_k_desc){0}, outputs);
    expect_refused(f, "k is 3");
    ulna_add_arg_reduce(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 0), NULL),
                        &(ulna_arg_reduce_desc){ULNA_REDUCE_MAX});
    expect_refused(f, "axis 0 is empty");
    ulna_add_reduce(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL),
                    INTEGERS(f, -2), &(ulna_reduce_desc){ULNA_REDUCE_SUM});
    expect_refused(f, "axis -2 is outside rank 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_reduce),
        FIXTURE_TEST(arm_nn_mean),
        FIXTURE_TEST(no_axes_means_all_and_an_empty_list_none),
        FIXTURE_TEST(axes_may_come_at_run_time),
        FIXTURE_TEST(an_empty_axis_gives_the_identity),
        FIXTURE_TEST(any_and_all_take_any_true_byte),
        FIXTURE_TEST(arm_nn_arg_min_max),
        FIXTURE_TEST(running_totals_go_either_way),
        FIXTURE_TEST(top_k_keeps_equal_values_in_order),
        FIXTURE_TEST(refuses_what_has_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
