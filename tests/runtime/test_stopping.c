// Cancelling within a partition, with a backend that knows nothing of it.
#include "support/layers.h"

#include <string.h>
#include <time.h>
#include <ulna/backend.h>

enum { LAYERS = 6 };

// Copies its input in each step, and does to the session what a test asks for.
static struct {
    ulna_session *session;
    long step_nanoseconds;
    size_t cancelling_step, failing_step; // counted from 1
    size_t calls, steps;
} copier;

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)layer;
    (void)reason;
    return ULNA_OK;
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    (void)session;
    copier.calls++;
    for (size_t i = 0; i < work->step_count; i++) {
        const ulna_layer *layer = work->steps[i]->layer;
        memcpy(layer->outputs[0]->data, layer->inputs[0]->data,
               ulna_tensor_bytes(layer->inputs[0]));
        if (copier.step_nanoseconds) {
            nanosleep(&(struct timespec){0, copier.step_nanoseconds}, NULL);
        }
        if (++copier.steps == copier.cancelling_step) {
            ulna_session_cancel(copier.session);
        }
        if (copier.steps == copier.failing_step) {
            return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "it caught fire");
        }
    }
    return ULNA_OK;
}

// A chain of layers from the input to the output and a state.
static void build_chain(fixture *f, const char *backends) {
    static const ulna_backend table = {ULNA_BACKEND_VERSION, .name = "copier", .supports = supports,
                                       .run = run};
    expect_ok(f, ulna_runtime_add_backend(f->runtime, &table, &f->error));
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL);
    for (size_t i = 0; i < LAYERS; i++) {
        x = unary(f, NULL, x, ULNA_TANH);
    }
    ulna_update_state(f->network, ulna_add_state(f->network, "last", INFO(ULNA_FLOAT32, 1), NULL),
                      x);
    fixture_output(f, x);
    f->options = (ulna_model_options){.backends = backends, .no_simplify = true};
    fixture_optimize(f);
    assert_int_equal(ulna_model_report(f->model)->partition_count, 1);
    memset(&copier, 0, sizeof copier);
    copier.session = f->session;
    expect_ok(f, ulna_session_set_input(f->session, 0, FLOATS(3), 4, NULL, &f->error));
}

static ulna_status run_cancelling_in(fixture *f, size_t step) {
    copier.calls = copier.steps = 0;
    copier.cancelling_step = step;
    return ulna_session_run(f->session, &f->error);
}

static void slow_layers_stop_after_any_of_them(void **state) {
    fixture *f = *state;
    build_chain(f, "copier");
    copier.step_nanoseconds = 11000000;
    for (size_t step = LAYERS; step > 0; step--) {
        expect_error(f, run_cancelling_in(f, step), ULNA_CANCELLED, "cancelled");
        assert_int_equal(copier.steps, step);
        assert_null(ulna_session_output(f->session, 0));
        expect_floats(ulna_session_state(f->session, 0), SHAPE(1), FLOATS(0), 0);
    }
    expect_ok(f, run_cancelling_in(f, 0));
    expect_floats(ulna_session_state(f->session, 0), SHAPE(1), FLOATS(3), 0);
}

// A busy machine can make any run slow, so this waits for a quick one.
static void run_until_whole(fixture *f) {
    for (size_t tries = 0; tries < 100 && copier.calls != 1; tries++) {
        expect_ok(f, run_cancelling_in(f, 0));
    }
    assert_int_equal(copier.calls, 1);
}

static void slices_follow_the_time_that_layers_take(void **state) {
    fixture *f = *state;
    build_chain(f, "copier");
    run_until_whole(f);
    copier.step_nanoseconds = 11000000;
    expect_ok(f, run_cancelling_in(f, 0));
    expect_ok(f, run_cancelling_in(f, 0));
    assert_true(copier.calls > 1);
    copier.step_nanoseconds = 0;
    run_until_whole(f);
}

static void a_cancel_of_a_run_that_fails_does_not_reach_the_next(void **state) {
    fixture *f = *state;
    build_chain(f, "copier");
    copier.failing_step = 2;
    expect_error(f, run_cancelling_in(f, 2), ULNA_BACKEND_ERROR, "fire");
    copier.failing_step = 0;
    expect_ok(f, run_cancelling_in(f, 0));
}

static void a_cancel_between_runs_ends_the_next_one(void **state) {
    fixture *f = *state;
    build_chain(f, "copier");
    ulna_session_cancel(f->session);
    expect_error(f, run_cancelling_in(f, 0), ULNA_CANCELLED, "cancelled");
    assert_int_equal(copier.steps, 0);
    expect_ok(f, run_cancelling_in(f, 0));
}

static bool count_down(void *user) {
    size_t *left = user;
    return --*left == 0;
}

static void a_stop_check_can_end_a_run_wherever_it_is_asked(void **state) {
    fixture *f = *state;
    build_chain(f, "cpu");
    size_t stops = 0;
    for (ulna_status status = ULNA_CANCELLED; status == ULNA_CANCELLED; stops++) {
        fixture_optimize(f);
        size_t left = stops + 1;
        ulna_session_set_stop_check(f->session, count_down, &left);
        expect_ok(f, ulna_session_set_input(f->session, 0, FLOATS(3), 4, NULL, &f->error));
        status = ulna_session_run(f->session, &f->error);
        assert_int_equal(status, left ? ULNA_OK : ULNA_CANCELLED);
        ulna_session_set_stop_check(f->session, NULL, NULL);
        expect_floats(run_on(f, SHAPE(1), FLOATS(0)), SHAPE(1), FLOATS(0), 0);
    }
    assert_true(stops > 2 * LAYERS); // as each is planned, and before it runs
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(slow_layers_stop_after_any_of_them),
        FIXTURE_TEST(slices_follow_the_time_that_layers_take),
        FIXTURE_TEST(a_cancel_of_a_run_that_fails_does_not_reach_the_next),
        FIXTURE_TEST(a_cancel_between_runs_ends_the_next_one),
        FIXTURE_TEST(a_stop_check_can_end_a_run_wherever_it_is_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
