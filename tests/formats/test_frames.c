// ulna_add_preprocessing(), in what only C can ask of it.
#include "support/fixture.h"

static void add_echo(fixture *f) {
    fixture_output(f, ulna_add_input(f->network, 7, "x", INFO(ULNA_FLOAT32, 1, 1, 2, 3)));
}

static void each_run_may_give_the_stride(void **state) {
    fixture *f = *state;
    add_echo(f);
    const ulna_frame_options frame = {
        2, 2, ULNA_PIXELS_GREY, .stride = ULNA_UNKNOWN, .mean = {10}, .std = {2}};
    expect_ok(f, ulna_add_preprocessing(f->network, 0, &frame, &f->error));
    fixture_optimize(f);
    assert_int_equal(ulna_model_input(f->model, 0)->id, 7);
    const uint8_t dense[] = {10, 20, 30, 40};
    const uint8_t padded[] = {10, 20, 99, 30, 40, 99};
    for (size_t i = 0; i < 2; i++) {
        expect_ok(f, ulna_session_bind_input(f->session, 0, i ? padded : dense, i ? 6 : 4,
                                             i ? SHAPE(2, 3) : NULL, &f->error));
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_floats(ulna_session_output(f->session, 0), SHAPE(1, 1, 2, 3),
                      FLOATS(5, 5, 5, 10, 10, 10), 0);
    }
    expect_ok(f, ulna_session_bind_input(f->session, 0, dense, 2, SHAPE(2, 1), &f->error));
    assert_int_not_equal(ulna_session_run(f->session, &f->error), ULNA_OK);
}

static void a_refusal_changes_nothing(void **state) {
    fixture *f = *state;
    add_echo(f);
    ulna_frame_options frame = {4, 4};
    expect_error(f, ulna_add_preprocessing(f->network, 0, &frame, &f->error), ULNA_INVALID_ARGUMENT,
                 "give a mean");
    expect_error(f, ulna_add_preprocessing(f->network, 1, &frame, &f->error), ULNA_INVALID_ARGUMENT,
                 "no input 1");
    frame.format = (ulna_pixel_format)99;
    expect_error(f, ulna_add_preprocessing(f->network, 0, &frame, &f->error), ULNA_INVALID_ARGUMENT,
                 "no such pixel format");
    fixture_optimize(f);
    ulna_frame_info info;
    assert_false(ulna_model_frame(f->model, 0, &info));
    assert_int_equal(ulna_model_input(f->model, 0)->tensor->type, ULNA_FLOAT32);
}

static void any_allocation_may_fail(void **state) {
    fixture *f = *state;
    const ulna_frame_options frame = {5, 3, ULNA_PIXELS_NV12, ULNA_FIT_LETTERBOX, .std = {2}};
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t nth = 1; status == ULNA_OUT_OF_MEMORY; nth++) {
        f->failing = 0;
        fixture_restart(f);
        add_echo(f);
        f->failing = f->allocations + nth;
        status = ulna_add_preprocessing(f->network, 0, &frame, &f->error);
    }
    expect_ok(f, status);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_run_may_give_the_stride),
        FIXTURE_TEST(a_refusal_changes_nothing),
        FIXTURE_TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
