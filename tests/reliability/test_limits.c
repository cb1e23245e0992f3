// Each limit refuses by name, before the memory or time is spent, and leaves things usable.
#include "graph/context.h"
#include "support/counting.h"

enum { MIB = 1 << 20 };

static size_t largest_request;
static ulna_allocator fixtures_own;

static void *watch_allocate(void *user, size_t size, size_t alignment) {
    largest_request = size > largest_request ? size : largest_request;
    return fixtures_own.allocate(user, size, alignment);
}

static void set_limits(fixture *f, ulna_runtime_options limits) {
    fixtures_own = ulna_runtime_context(f->runtime)->options.allocator;
    limits.allocator = (ulna_allocator){watch_allocate, fixtures_own.release, f};
    largest_request = 0;
    ulna_runtime_free(f->runtime);
    expect_ok(f, ulna_runtime_create(&limits, &f->runtime, &f->error));
    fixture_restart(f);
}

static ulna_status run_with(fixture *f, int64_t value) {
    expect_ok(f, ulna_session_set_input(f->session, 0, &value, sizeof value, NULL, &f->error));
    return ulna_session_run(f->session, &f->error);
}

// As many ones as the input says.
static const ulna_tensor *ones(fixture *f) {
    return ulna_add_broadcast(f->network, "ones", ulna_add_float(f->network, 1),
                              fixture_input(f, INFO(ULNA_INT64, 1), NULL));
}

static void a_session_keeps_within_its_memory(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_session_bytes = MIB});
    fixture_output(f, ones(f));
    fixture_optimize(f);
    expect_error(f, run_with(f, MIB), ULNA_LIMIT_EXCEEDED, "1048576 (max_session_bytes)");
    assert_in_range(largest_request, 0, MIB);
    expect_ok(f, run_with(f, 2));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(2), FLOATS(1, 1), 0);

    f->failing = f->allocations + 1; // a true lack of memory is not blamed on the limit
    expect_error(f, run_with(f, 1000), ULNA_OUT_OF_MEMORY, "out of memory");
}

static void inputs_and_states_count_too(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_session_bytes = 60000});
    fixture_output(f, counting(f, SHAPE(MOST_COUNTED)));
    fixture_optimize(f);
    expect_error(f,
                 ulna_session_set_input(f->session, 0, counting_values(),
                                        MOST_COUNTED * sizeof(float), NULL, &f->error),
                 ULNA_LIMIT_EXCEEDED, "max_session_bytes");
    fixture_restart(f);
    fixture_output(f, ulna_add_state(f->network, "memory", INFO(ULNA_FLOAT32, MIB), NULL));
    expect_ok(f, ulna_optimize(f->network, NULL, &f->model, &f->error));
    expect_error(f, ulna_session_create(f->model, &f->session, &f->error), ULNA_LIMIT_EXCEEDED,
                 "max_session_bytes");
}

static void a_model_keeps_within_its_memory(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_model_bytes = MIB});
    fixture_output(
        f, ulna_add_broadcast(f->network, NULL, ulna_add_float(f->network, 1), INTEGERS(f, MIB)));
    expect_error(f, ulna_optimize(f->network, NULL, &f->model, &f->error), ULNA_LIMIT_EXCEEDED,
                 "1048576 (max_model_bytes)");
    for (int i = 0; i < 16; i++) {
        fixture_constant(f, INFO(ULNA_FLOAT32, MOST_COUNTED), counting_values());
    }
    expect_error(f, ulna_network_status(f->network, &f->error), ULNA_LIMIT_EXCEEDED,
                 "max_model_bytes");
    assert_in_range(largest_request, 0, MIB);
}

static void a_layer_with_too_much_work_is_refused(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_layer_work = 7999});
    const ulna_tensor *row = ulna_add_unsqueeze(f->network, NULL, ones(f), INTEGERS(f, 0));
    const ulna_tensor *square =
        ulna_add_matmul(f->network, NULL, row, row, NULL, &(ulna_matmul_desc){.transpose_a = true});
    fixture_output(f, ulna_add_matmul(f->network, "cube", square, square, NULL, NULL));
    fixture_optimize(f);
    for (int again = 0; again < 2; again++) {
        expect_error(f, run_with(f, 20), ULNA_LIMIT_EXCEEDED,
                     "work of 8000 is past the limit of 7999 (max_layer_work)");
    }
    expect_ok(f, run_with(f, 19));
}

static const ulna_tensor *zeros(fixture *f, const ulna_shape *shape) {
    static const float values[4096];
    return fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, values);
}

static void expect_past_limit(fixture *f, const ulna_tensor *output, const char *part) {
    expect_run_fails(f, output, ULNA_LIMIT_EXCEEDED, part);
}

static void work_counts_more_than_multiplications(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_layer_work = 5000});
    const ulna_tensor *x = zeros(f, SHAPE(1, 1, 1));
    expect_past_limit(
        f,
        ulna_add_conv_transpose(f->network, NULL, x, zeros(f, SHAPE(1, 100, 1)), NULL, NULL, NULL),
        "work of 10000 ");
    x = zeros(f, SHAPE(1, 199, 0));
    expect_past_limit(f, ulna_add_conv(f->network, NULL, x, zeros(f, SHAPE(2, 100, 0)), NULL, NULL),
                      "work of 20000 ");
    x = zeros(f, SHAPE(1, 2, 2, 2, 1));
    const ulna_grid_sample_desc cubic = {.interpolation = ULNA_SAMPLE_CUBIC};
    expect_past_limit(
        f, ulna_add_grid_sample(f->network, NULL, x, zeros(f, SHAPE(1, 100, 1, 1, 3)), &cubic),
        "work of 6400 ");
}

// It has 600 multiply-adds, but cpu writes out the 20,100 pixels that its windows span.
static void work_counts_the_padding_that_a_backend_writes(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_layer_work = 5000});
    f->options.backends = "cpu";
    const ulna_conv_desc desc = {.window = {.dilations = {10000}, .padding = ULNA_PADDING_SAME}};
    const ulna_tensor *x = zeros(f, SHAPE(1, 100, 2));
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 3, 2), FLOATS(1, 2, 3, 4, 5, 6));
    expect_past_limit(f, ulna_add_conv(f->network, NULL, x, weights, NULL, &desc),
                      "max_layer_work");
}

static void work_counts_comparisons_of_boxes(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_layer_work = 5000});
    const ulna_tensor *outputs[4];
    const ulna_non_max_suppression_inputs inputs = {
        zeros(f, SHAPE(1, 100, 4)), zeros(f, SHAPE(1, 2, 100)), INTEGERS(f, INT64_MAX),
        ulna_add_float(f->network, 0)};
    ulna_add_non_max_suppression(f->network, NULL, &inputs, NULL, outputs);
    expect_past_limit(f, outputs[0], "more boxes than the limit of 5000 ");
    const ulna_detection_postprocess_desc desc = {
        .classes = 2, .max_detections = 60, .scales = {1, 1, 1, 1}};
    ulna_add_detection_postprocess(f->network, NULL, zeros(f, SHAPE(1, 100, 4)),
                                   zeros(f, SHAPE(1, 100, 2)), zeros(f, SHAPE(100, 4)), &desc,
                                   outputs);
    expect_past_limit(f, outputs[0], "work of 6000 ");
}

// Planning this convolution would take minutes.
static void a_layer_past_a_limit_is_not_planned(void **state) {
    fixture *f = *state;
    if (SIZE_MAX == UINT32_MAX) {
        skip();
    }
    f->options.backends = "cpu";
    const ulna_tensor *x = ulna_add_broadcast(f->network, NULL, zeros(f, SHAPE(1)),
                                              INTEGERS(f, 1, (int64_t)1 << 39, 1, 1));
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2, 1, 1), counting_values());
    expect_past_limit(f, ulna_add_conv(f->network, NULL, x, weights, NULL, NULL),
                      "max_session_bytes");
}

// A body that gives back its one input.
static ulna_network *passing_body(fixture *f) {
    ulna_network *body = ulna_network_create_body(f->network);
    ulna_add_output(body, ULNA_AUTO_ID, NULL,
                    ulna_add_input(body, ULNA_AUTO_ID, NULL, INFO(ULNA_INT64, 1)));
    return body;
}

static void an_endless_loop_ends(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_loop_ms = 5});
    const ulna_tensor *value = fixture_input(f, INFO(ULNA_INT64, 1), NULL);
    const ulna_while_desc desc = {passing_body(f), passing_body(f)};
    const ulna_tensor *last = NULL;
    ulna_add_while(f->network, "spin", &value, 1, &desc, &last, 1);
    fixture_output(f, last);
    fixture_optimize(f);
    expect_error(f, run_with(f, 1), ULNA_LIMIT_EXCEEDED, "5 ms (max_loop_ms)");
    expect_ok(f, run_with(f, 0));
}

// Copying the scan output in each turn would need a plan for each, and more work than the limit
// allows.
static void a_loop_that_appends_takes_linear_work(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_layer_work = 10});
    const ulna_tensor_info *infos[] = {INFO(ULNA_INT64, 1), INFO(ULNA_INT64, ULNA_UNKNOWN)};
    const ulna_while_desc desc = {passing_body(f), ulna_network_create_body(f->network)};
    ulna_add_input(desc.condition, ULNA_AUTO_ID, NULL, infos[1]);
    const ulna_tensor *left = ulna_add_input(desc.body, ULNA_AUTO_ID, NULL, infos[0]);
    const ulna_tensor *parts[] = {ulna_add_input(desc.body, ULNA_AUTO_ID, NULL, infos[1]), left};
    ulna_add_output(desc.body, ULNA_AUTO_ID, NULL,
                    ulna_add_binary(desc.body, NULL, ULNA_SUB, left, INTEGERS(f, 1)));
    ulna_add_output(desc.body, ULNA_AUTO_ID, NULL, ulna_add_concat(desc.body, NULL, parts, 2, 0));
    const ulna_tensor *values[] = {fixture_input(f, infos[0], NULL), INTEGERS(f, -1)};
    ulna_add_while(f->network, NULL, values, 2, &desc, values, 2);
    fixture_output(f, values[1]);
    fixture_optimize(f);
    expect_ok(f, run_with(f, 1000));
    assert_in_range(ulna_session_statistics(f->session)->plans, 1, 4);
    const ulna_tensor *pile = ulna_session_output(f->session, 0);
    assert_int_equal(ulna_tensor_count(pile), 1001);
    assert_int_equal(ulna_parameter_at(pile, 1000), 1);
    const size_t allocations = f->allocations;
    expect_ok(f, run_with(f, 1000));
    assert_int_equal(f->allocations, allocations);
    expect_ok(f, run_with(f, 3));
    expect_bytes(ulna_session_output(f->session, 0), ULNA_INT64, SHAPE(4),
                 ARRAY(int64_t, -1, 3, 2, 1));
}

// Each level has a layer that the real shape breaks, after the level below it.
static const ulna_tensor *add_nested(fixture *f, ulna_network *network, const ulna_tensor *x,
                                     int depth) {
    const ulna_if_desc desc = {ulna_network_create_body(network),
                               ulna_network_create_body(network)};
    const ulna_tensor_info *list = INFO(ULNA_FLOAT32, ULNA_UNKNOWN);
    ulna_add_output(desc.else_body, 0, NULL, ulna_add_input(desc.else_body, 0, NULL, list));
    const ulna_tensor *given = ulna_add_input(desc.then_body, 0, NULL, list);
    const ulna_tensor *five = fixture_constant(f, INFO(ULNA_FLOAT32, 5), counting_values());
    const ulna_tensor *below = depth ? add_nested(f, desc.then_body, five, depth - 1) : five;
    ulna_add_output(
        desc.then_body, 0, NULL,
        ulna_add_binary(desc.then_body, NULL, ULNA_ADD,
                        ulna_add_reshape(desc.then_body, NULL, given, INTEGERS(f, 1), NULL),
                        below));
    const ulna_tensor *inputs[] = {ulna_add_float(network, 0), x};
    ulna_add_if(network, NULL, inputs, 2, &desc, &x, 1);
    return x;
}

static void deep_branches_that_fail_inference_do_not_double_the_work(void **state) {
    fixture *f = *state;
    set_limits(f, (ulna_runtime_options){.max_nesting = 64});
    const ulna_tensor *y = add_nested(f, f->network, counting(f, SHAPE(2)), 60);
    expect_floats(fixture_run(f, y), SHAPE(2), FLOATS(0, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_session_keeps_within_its_memory),
        FIXTURE_TEST(inputs_and_states_count_too),
        FIXTURE_TEST(a_model_keeps_within_its_memory),
        FIXTURE_TEST(a_layer_with_too_much_work_is_refused),
        FIXTURE_TEST(work_counts_more_than_multiplications),
        FIXTURE_TEST(work_counts_the_padding_that_a_backend_writes),
        FIXTURE_TEST(work_counts_comparisons_of_boxes),
        FIXTURE_TEST(a_layer_past_a_limit_is_not_planned),
        FIXTURE_TEST(an_endless_loop_ends),
        FIXTURE_TEST(a_loop_that_appends_takes_linear_work),
        FIXTURE_TEST(deep_branches_that_fail_inference_do_not_double_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
