// Switch and Merge, If and While, and state.
#include "support/device.h"
#include "support/layers.h"

#include <pthread.h>

static const ulna_tensor *body_input(ulna_network *body, const ulna_tensor_info *info) {
    return ulna_add_input(body, ULNA_AUTO_ID, NULL, info);
}

static const ulna_tensor *sum_is_positive(fixture *f, const ulna_tensor *x) {
    const ulna_tensor *sum =
        ulna_add_reduce(f->network, NULL, x, NULL, &(ulna_reduce_desc){ULNA_REDUCE_SUM});
    return with_scalar(f, ULNA_GREATER, sum, 0);
}

static void note_layer(void *user, const ulna_layer *layer, const ulna_tensor *output) {
    (void)output;
    if (layer->op == ULNA_OP_UNARY) {
        *(const char **)user = *(const char **)user ? "both" : layer->name;
    }
}

static void arm_nn_switch_and_merge(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    const ulna_tensor *sides[2];
    ulna_add_switch(f->network, NULL, x, sum_is_positive(f, x), sides);
    const ulna_tensor *squared = unary(f, "square", sides[1], ULNA_SQUARE);
    fixture_output(
        f, ulna_add_merge(f->network, NULL, unary(f, "negate", sides[0], ULNA_NEG), squared));
    fixture_output(f, squared);
    const char *ran = NULL;
    f->options.on_layer_output = note_layer;
    f->options.user = (void *)&ran;
    fixture_optimize(f);
    for (int turn = 0; turn < 2; turn++) {
        ran = NULL;
        expect_floats(run_on(f, SHAPE(2), FLOATS(3, -1)), SHAPE(2), FLOATS(9, 1), 0);
        assert_string_equal(ran, "square");
        ran = NULL;
        expect_floats(run_on(f, SHAPE(2), FLOATS(-3, 1)), SHAPE(2), FLOATS(3, -1), 0);
        assert_string_equal(ran, "negate");
        assert_null(ulna_session_output(f->session, 1)->data);
    }
}

// x twice over, or x times a constant of the outer network.
static const ulna_tensor *add_branches(fixture *f, const ulna_tensor *condition,
                                       const ulna_tensor *x) {
    const ulna_if_desc desc = {ulna_network_create_body(f->network),
                               ulna_network_create_body(f->network)};
    const ulna_tensor *a = body_input(desc.then_body, INFO(ULNA_FLOAT32, ULNA_UNKNOWN));
    ulna_add_output(desc.then_body, 0, NULL,
                    ulna_add_concat(desc.then_body, NULL, (const ulna_tensor *[]){a, a}, 2, 0));
    const ulna_tensor *b = body_input(desc.else_body, INFO(ULNA_FLOAT32, ULNA_UNKNOWN));
    ulna_add_output(
        desc.else_body, 0, NULL,
        ulna_add_binary(desc.else_body, NULL, ULNA_MUL, b, ulna_add_float(f->network, 10)));
    const ulna_tensor *y = NULL;
    ulna_add_if(f->network, "choose", (const ulna_tensor *[]){condition, x}, 2, &desc, &y, 1);
    return unary(f, NULL, y, ULNA_NEG);
}

static void branches_may_differ_in_shape(void **state) {
    fixture *f = *state;
    add_device(f);
    isolate_device(&device_memory);
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    fixture_output(f, add_branches(f, sum_is_positive(f, x), x));
    fixture_optimize(f);
    for (int turn = 0; turn < 2; turn++) {
        expect_floats(run_on(f, SHAPE(2), FLOATS(1, 2)), SHAPE(4), FLOATS(-1, -2, -1, -2), 0);
        expect_floats(run_on(f, SHAPE(2), FLOATS(1, -2)), SHAPE(2), FLOATS(-10, 20), 0);
    }
}

static void a_constant_condition_leaves_one_branch(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(1, 2));
    expect_floats(fixture_run(f, add_branches(f, ulna_add_float(f->network, 0), x)), SHAPE(2),
                  FLOATS(-10, -20), 0);
    assert_string_equal(placed_kinds(f), "mul neg");
}

// While count < limit: add `step` to the count, and append the count to a list.
static void build_loop(fixture *f, float step) {
    const ulna_while_desc desc = {ulna_network_create_body(f->network),
                                  ulna_network_create_body(f->network)};
    const ulna_tensor *in[2][3];
    for (int i = 0; i < 2; i++) {
        ulna_network *body = i ? desc.body : desc.condition;
        in[i][0] = body_input(body, INFO(ULNA_FLOAT32, 1));
        in[i][1] = body_input(body, INFO(ULNA_FLOAT32, ULNA_UNKNOWN));
        in[i][2] = body_input(body, INFO(ULNA_FLOAT32, 1));
    }
    ulna_add_output(desc.condition, 0, NULL,
                    ulna_add_binary(desc.condition, NULL, ULNA_LESS, in[0][0], in[0][2]));
    ulna_add_output(
        desc.body, 0, NULL,
        ulna_add_binary(desc.body, NULL, ULNA_ADD, in[1][0], ulna_add_float(desc.body, step)));
    ulna_add_output(desc.body, 1, NULL,
                    step == 0 ? in[1][1]
                              : ulna_add_concat(desc.body, NULL,
                                                (const ulna_tensor *[]){in[1][1], in[1][0]}, 2, 0));
    const ulna_tensor *values[] = {fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(0)),
                                   fixture_constant(f, INFO(ULNA_FLOAT32, 0), NULL),
                                   fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL)};
    const ulna_tensor *outputs[2];
    ulna_add_while(f->network, "count", values, 3, &desc, outputs, 2);
    fixture_output(f, outputs[1]);
    fixture_optimize(f);
}

static void a_loop_may_grow_its_values(void **state) {
    fixture *f = *state;
    build_loop(f, 2);
    expect_floats(run_on(f, SHAPE(1), FLOATS(5)), SHAPE(3), FLOATS(0, 2, 4), 0);
    expect_floats(run_on(f, SHAPE(1), FLOATS(0)), SHAPE(0), NULL, 0);
    assert_int_equal(ulna_tensor_count(run_on(f, SHAPE(1), FLOATS(200))), 100);
    expect_floats(run_on(f, SHAPE(1), FLOATS(5)), SHAPE(3), FLOATS(0, 2, 4), 0);
}

static void *cancel(void *session) {
    ulna_session_cancel(session);
    return NULL;
}

static void an_endless_loop_can_be_stopped(void **state) {
    fixture *f = *state;
    build_loop(f, 0);
    expect_ok(f, ulna_session_set_input(f->session, 0, FLOATS(1), 4, NULL, &f->error));
    ulna_session_set_time_limit(f->session, 5000000);
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_TIMED_OUT, "time limit of 5 ms");
    ulna_session_set_time_limit(f->session, 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, f->session), 0);
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    expect_floats(run_on(f, SHAPE(1), FLOATS(0)), SHAPE(0), NULL, 0);
}

static void state_persists_and_can_be_reset(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), NULL);
    const ulna_tensor *a = ulna_add_state(f->network, "a", INFO(ULNA_FLOAT32, 1), NULL);
    const ulna_tensor *b = ulna_add_state(f->network, "b", INFO(ULNA_FLOAT32, 1),
                                          fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(1)));
    ulna_update_state(f->network, a, b);
    ulna_update_state(f->network, b, binary(f, ULNA_MUL, binary(f, ULNA_ADD, a, b), x));
    fixture_output(f, b);
    fixture_optimize(f);
    for (int turn = 0; turn < 2; turn++) {
        static const float fibonacci[] = {1, 1, 2, 3, 5};
        for (size_t i = 0; i < 5; i++) {
            expect_floats(run_on(f, SHAPE(1), FLOATS(1)), SHAPE(1), &fibonacci[i], 0);
        }
        expect_floats(ulna_session_state(f->session, 1), SHAPE(1), FLOATS(8), 0);
        expect_ok(f, ulna_session_reset(f->session, &f->error));
    }
    expect_ok(f, ulna_session_set_state(f->session, 1, FLOATS(7), 4, NULL, &f->error));
    expect_floats(run_on(f, SHAPE(1), FLOATS(1)), SHAPE(1), FLOATS(7), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_switch_and_merge),
        FIXTURE_TEST(branches_may_differ_in_shape),
        FIXTURE_TEST(a_constant_condition_leaves_one_branch),
        FIXTURE_TEST(a_loop_may_grow_its_values),
        FIXTURE_TEST(an_endless_loop_can_be_stopped),
        FIXTURE_TEST(state_persists_and_can_be_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
