// Memory comes back after a large input, and steady use still allocates nothing.
#include "support/layers.h"

enum { LARGE = 300000, LITTLE = 4096, TWO_WINDOWS = 129 };

static float values[LARGE] = {5};

// The output is -x, and a state keeps the last x.
static void build(fixture *f) {
    const ulna_tensor_info *open = INFO(ULNA_FLOAT32, ULNA_UNKNOWN);
    const ulna_tensor *x = fixture_input(f, open, NULL);
    const ulna_tensor *last = ulna_add_state(f->network, "last", open,
                                             fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(7)));
    ulna_update_state(f->network, last, x);
    fixture_output(f, unary(f, NULL, x, ULNA_NEG));
    fixture_output(f, unary(f, NULL, last, ULNA_NEG));
    f->options.backends = NULL;
    fixture_optimize(f);
}

static size_t held(const fixture *f) {
    return ulna_session_statistics(f->session)->arena_bytes;
}

static void run_large_then_small(fixture *f, size_t small_runs) {
    run_on(f, SHAPE(LARGE), values);
    assert_true(held(f) > 3 * sizeof values);
    expect_ok(f, ulna_session_set_input(f->session, 0, FLOATS(5), 4, SHAPE(1), &f->error));
    for (size_t i = 0; i < small_runs; i++) {
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_floats(ulna_session_output(f->session, 0), SHAPE(1), FLOATS(-5), 0);
        assert_true(*(const float *)ulna_session_output(f->session, 1)->data == -5);
    }
}

static void each_rare_large_input_is_forgotten(void **state) {
    fixture *f = *state;
    build(f);
    for (size_t turn = 0; turn < 4; turn++) {
        run_large_then_small(f, TWO_WINDOWS);
        assert_true(held(f) < LITTLE);
        const size_t allocations = f->allocations;
        for (size_t i = 0; i < 1000; i++) {
            run_on(f, SHAPE(1), values);
        }
        assert_int_equal(f->allocations, allocations);
    }
}

static void large_inputs_that_keep_coming_keep_their_memory(void **state) {
    fixture *f = *state;
    const size_t gaps[] = {1, 63, 101, 301};
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++) {
        fixture_restart(f);
        build(f);
        const size_t turns_to_settle = gaps[i] < 64 ? 2 : 8;
        size_t allocations = 0;
        for (size_t turn = 0; turn < turns_to_settle + 8; turn++) {
            allocations = turn == turns_to_settle ? f->allocations : allocations;
            run_large_then_small(f, gaps[i]);
        }
        assert_int_equal(f->allocations, allocations);
    }
}

static void a_large_input_that_was_set_once_is_not_spare(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, LARGE), values);
    fixture_run(f, ulna_add_gather(f->network, NULL, x, INTEGERS(f, 0), &(ulna_gather_desc){0}));
    const size_t allocations = f->allocations;
    for (size_t i = 0; i < 2 * TWO_WINDOWS; i++) {
        expect_ok(f, ulna_session_run(f->session, &f->error));
    }
    assert_int_equal(f->allocations, allocations);
    expect_floats(ulna_session_output(f->session, 0), SHAPE(1), FLOATS(5), 0);
}

static void a_failed_allocation_while_shrinking_loses_no_input_or_state(void **state) {
    fixture *f = *state;
    for (size_t n = 1; n < 8; n++) {
        fixture_restart(f);
        build(f);
        run_large_then_small(f, 4);
        f->failing = f->allocations + n;
        for (size_t i = 0; i < TWO_WINDOWS; i++) {
            ulna_session_run(f->session, &f->error);
        }
        f->failing = 0;
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_floats(ulna_session_output(f->session, 1), SHAPE(1), FLOATS(-5), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_rare_large_input_is_forgotten),
        FIXTURE_TEST(large_inputs_that_keep_coming_keep_their_memory),
        FIXTURE_TEST(a_large_input_that_was_set_once_is_not_spare),
        FIXTURE_TEST(a_failed_allocation_while_shrinking_loses_no_input_or_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
