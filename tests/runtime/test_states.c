// States that runs update in place: what that costs, and that a run which fails undoes it.
#include "support/layers.h"

#include <string.h>

enum { HEADS = 3, DEPTH = 16, TOKEN = HEADS * DEPTH, MOST_TOKENS = 400 };

static float tokens[MOST_TOKENS][TOKEN];

// It appends its input to a cache of [1, HEADS, length, DEPTH], and attends to all of that.
static void build_decoder(fixture *f) {
    uint64_t seed = 1;
    for (size_t i = 0; i < (size_t)MOST_TOKENS * TOKEN; i++) {
        tokens[i / TOKEN][i % TOKEN] = random_float(&seed);
    }
    const ulna_tensor *x =
        ulna_add_input(f->network, 0, "x", INFO(ULNA_FLOAT32, 1, HEADS, 1, DEPTH));
    const ulna_tensor *past =
        ulna_add_input(f->network, 1, "past", INFO(ULNA_FLOAT32, 1, HEADS, ULNA_UNKNOWN, DEPTH));
    const ulna_tensor *present =
        ulna_add_concat(f->network, NULL, (const ulna_tensor *[]){past, x}, 2, 2);
    ulna_add_output(f->network, 0, "y",
                    ulna_add_attention(f->network, NULL, x, present, present, NULL, NULL,
                                       &(ulna_attention_desc){0}));
    ulna_add_output(f->network, 1, "present", present);
    f->options = (ulna_model_options){.states = "auto"};
}

static ulna_status decode(fixture *f, size_t token) {
    expect_ok(f, ulna_session_bind_input(f->session, 0, tokens[token], sizeof tokens[token], NULL,
                                         &f->error));
    return ulna_session_run(f->session, &f->error);
}

static void expect_cached(const fixture *f, size_t length) {
    static float expected[MOST_TOKENS * TOKEN];
    for (size_t row = 0; row < HEADS * length; row++) {
        memcpy(expected + (row * DEPTH), tokens[row % length] + (row / length * DEPTH),
               DEPTH * sizeof(float));
    }
    expect_floats(ulna_session_state(f->session, 0), SHAPE(1, HEADS, (int64_t)length, DEPTH),
                  expected, 0);
}

// The cache grows by half when it is full, which from 100 tokens to 400 is four times at most.
static void a_step_within_capacity_neither_plans_nor_allocates(void **state) {
    fixture *f = *state;
    build_decoder(f);
    fixture_optimize(f);
    const ulna_session_stats *stats = ulna_session_statistics(f->session);
    size_t growing_steps = 0;
    uint64_t first_plans = 0;
    for (size_t token = 0; token < MOST_TOKENS; token++) {
        const size_t allocations = f->allocations;
        expect_ok(f, decode(f, token));
        assert_int_equal(stats->copies, 0);
        first_plans = token < 4 ? stats->plans : first_plans;
        growing_steps += token >= 100 && f->allocations != allocations;
    }
    assert_int_equal(stats->plans, first_plans);
    assert_in_range(growing_steps, 1, 4);
    expect_cached(f, MOST_TOKENS);

    expect_ok(f, ulna_session_truncate(f->session, 10, &f->error));
    const size_t allocations = f->allocations;
    for (size_t token = 10; token < MOST_TOKENS; token++) {
        expect_ok(f, decode(f, token));
    }
    assert_int_equal(f->allocations, allocations);
    assert_int_equal(stats->plans, first_plans);
    expect_cached(f, MOST_TOKENS);
}

static bool count_down(void *checks_left) {
    return --*(size_t *)checks_left == 0;
}

// It is cancelled at each point where a run asks, of which the last is after its last layer.
static void a_cancelled_step_leaves_the_cache_as_it_was(void **state) {
    fixture *f = *state;
    build_decoder(f);
    fixture_optimize(f);
    size_t checks_left = 0;
    ulna_session_set_stop_check(f->session, count_down, &checks_left);
    for (size_t token = 0; token < 20; token++) {
        size_t point = 1;
        for (checks_left = 1; decode(f, token) != ULNA_OK; checks_left = ++point) {
            assert_int_equal(f->error.status, ULNA_CANCELLED);
            expect_cached(f, token);
        }
        assert_true(point > 3);
    }
    expect_cached(f, 20);
}

static void a_step_that_runs_out_of_memory_leaves_the_cache_as_it_was(void **state) {
    fixture *f = *state;
    build_decoder(f);
    fixture_optimize(f);
    size_t failures = 0;
    for (size_t token = 0; token < 60; token++) {
        size_t nth = 1;
        for (f->failing = f->allocations + 1; decode(f, token) != ULNA_OK;
             f->failing = f->allocations + ++nth) {
            assert_int_equal(f->error.status, ULNA_OUT_OF_MEMORY);
            expect_cached(f, token);
            failures++;
        }
    }
    f->failing = 0;
    assert_true(failures > 3);
    expect_cached(f, 60);
}

static void pairing_ports_survives_each_failed_allocation(void **state) {
    fixture *f = *state;
    build_decoder(f);
    f->options.state_type = ULNA_FLOAT16;
    f->options.last_token = true;
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t nth = 1; status == ULNA_OUT_OF_MEMORY; nth++) {
        f->failing = f->allocations + nth;
        status = ulna_optimize(f->network, &f->options, &f->model, &f->error);
    }
    f->failing = 0;
    expect_ok(f, status);
    assert_int_equal(ulna_model_state(f->model, 0)->tensor->type, ULNA_FLOAT16);
}

// The second row is out of range, and is met after the first has been overwritten.
static void a_write_that_fails_half_way_is_undone(void **state) {
    fixture *f = *state;
    const ulna_tensor *table = ulna_add_state(f->network, "table", INFO(ULNA_FLOAT32, 3, 2), NULL);
    const ulna_tensor *rows = fixture_input(f, INFO(ULNA_INT64, 2, 1), ARRAY(int64_t, 0, 2));
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(1, 2, 3, 4));
    ulna_update_state(f->network, table,
                      ulna_add_scatter_nd(f->network, NULL, table, rows, x, ULNA_SCATTER_UPDATE));
    fixture_run(f, unary(f, NULL, x, ULNA_NEG));
    const int64_t bad_rows[] = {2, 3};
    expect_ok(f,
              ulna_session_bind_input(f->session, 0, bad_rows, sizeof bad_rows, NULL, &f->error));
    assert_int_not_equal(ulna_session_run(f->session, &f->error), ULNA_OK);
    expect_floats(ulna_session_state(f->session, 0), SHAPE(3, 2), FLOATS(1, 2, 0, 0, 3, 4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_step_within_capacity_neither_plans_nor_allocates),
        FIXTURE_TEST(a_cancelled_step_leaves_the_cache_as_it_was),
        FIXTURE_TEST(a_step_that_runs_out_of_memory_leaves_the_cache_as_it_was),
        FIXTURE_TEST(pairing_ports_survives_each_failed_allocation),
        FIXTURE_TEST(a_write_that_fails_half_way_is_undone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
