// Partitions, shapes, the caller's memory, and what happens when the device fails.
#include "backends/opencl/api.h"
#include "harness.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CLOSE 1e-5F
#define IMAGE FLOAT(1, 4, 4, 8)
#define IMAGE_BYTES (sizeof(float) * 4 * 4 * 8)

static const ulna_tensor *max_pool(fixture *f, const ulna_tensor *x) {
    const ulna_pool_desc desc = {ULNA_POOL_MAX, .size = {3, 3},
                                 .window.padding = ULNA_PADDING_SAME};
    return ulna_add_pool(f->network, NULL, x, &desc);
}

static void add_two_steps(fixture *f) {
    fixture_output(f, max_pool(f, add_unary(f, ULNA_RELU, random_input(f, IMAGE))));
}

static ulna_status run(fixture *f) {
    return ulna_session_run(f->session, &f->error);
}

static void run_at(fixture *f, const ulna_shape *shapes) {
    feed(f, f->session, shapes);
    expect_ok(f, run(f));
    expect_outputs_of_ref(f, shapes, CLOSE);
}

static void an_output_that_feeds_another_layer_is_kept(void **state) {
    fixture *f = *state;
    const ulna_tensor *sums = add_conv(f, random_input(f, IMAGE), 8, 1);
    const ulna_tensor *heat = add_unary(f, ULNA_RELU, sums);
    fixture_output(f, sums);
    fixture_output(f, heat);
    expect_like_ref(f, max_pool(f, heat), CLOSE);
}

static void a_tensor_that_leaves_a_partition_is_kept_in_it_too(void **state) {
    fixture *f = *state;
    const ulna_tensor *first = add_conv(f, random_input(f, FLOAT(1, 4, 4, 32)), 32, 1);
    const ulna_tensor *pooled = max_pool(f, add_conv(f, first, 32, 1));
    fixture_output(f, max_pool(f, first));
    f->options.backends = "opencl,ref";
    f->options.exclusions = (const char *[]){"opencl:pool"};
    f->options.exclusion_count = 1;
    fixture_run(f, add_conv(f, pooled, 32, 1));
    assert_int_equal(ulna_model_report(f->model)->partition_count, 3);
    expect_outputs_of_ref(f, NULL, 1e-3F); // sums reach the thousands
}

static void sizes_come_and_go_in_one_session(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        fixture_input(f, FLOAT(-1, -1, -1, 8), random_elements(FLOAT(3, 12, 12, 8)));
    const ulna_resize_desc doubling = {{2, {1, 2}}};
    const ulna_tensor *scales = fixture_constant(f, FLOAT(2), FLOATS(2, 2));
    fixture_output(
        f, ulna_add_resize(f->network, NULL, max_pool(f, x), NULL, scales, NULL, &doubling));
    fixture_optimize(f);
    run_at(f, SHAPE(1, 4, 4, 8));
    const size_t compiled = watched->counts[SPY_COMPILE];
    run_at(f, SHAPE(3, 7, 5, 8));
    run_at(f, SHAPE(1, 4, 4, 8));
    for (int64_t side = 12; side >= 4; side--) {
        run_at(f, SHAPE(2, side, 12, 8));
        run_at(f, SHAPE(2, 12, side, 8));
    }
    assert_int_equal(watched->counts[SPY_COMPILE], compiled);
    assert_in_range(watched->live_buffers, 1, 4);
}

static void an_epilogue_may_broadcast_its_head_at_run_time(void **state) {
    fixture *f = *state;
    const ulna_tensor *rows =
        fixture_input(f, FLOAT(-1, 4, 4, 8), random_elements(FLOAT(3, 4, 4, 8)));
    const ulna_tensor *pooled =
        max_pool(f, fixture_input(f, FLOAT(-1, 4, 4, 8), random_elements(IMAGE)));
    fixture_output(
        f, add_unary(f, ULNA_RELU, ulna_add_binary(f->network, NULL, ULNA_ADD, pooled, rows)));
    fixture_optimize(f);
    run_at(f, ARRAY(ulna_shape, ULNA_SHAPE(1, 4, 4, 8), ULNA_SHAPE(1, 4, 4, 8)));
    assert_int_equal(watched->counts[SPY_LAUNCH], 1);
    run_at(f, ARRAY(ulna_shape, ULNA_SHAPE(3, 4, 4, 8), ULNA_SHAPE(1, 4, 4, 8)));
    assert_int_equal(watched->counts[SPY_LAUNCH], 1 + 2);
}

static void a_run_waits_once_and_allocates_nothing(void **state) {
    fixture *f = *state;
    add_two_steps(f);
    fixture_run(f, NULL);
    const size_t allocations = f->allocations;
    *watched = (spy){0};
    expect_ok(f, run(f));
    assert_int_equal(watched->counts[SPY_LAUNCH], 2);
    assert_int_equal(watched->counts[SPY_FINISH], 1);
    assert_int_equal(watched->counts[SPY_MAKE_BUFFER], 0);
    assert_int_equal(f->allocations, allocations);
}

static void aligned_host_memory_is_used_where_it_lies(void **state) {
    fixture *f = *state;
    add_two_steps(f);
    fixture_optimize(f);
    float *input = (float *)f->feeds[0];
    float *output = random_elements(FLOAT(2, 4, 4, 8));
    expect_ok(f, ulna_session_bind_input(f->session, 0, input, IMAGE_BYTES, NULL, &f->error));
    expect_ok(f, ulna_session_bind_output(f->session, 0, output, IMAGE_BYTES, &f->error));
    for (int turn = 0; turn < 2; turn++) {
        input[turn] = 100.0F + (float)turn;
        expect_ok(f, run(f));
        assert_true(output[turn] == input[turn]);
        expect_outputs_of_ref(f, NULL, 0);
    }
    assert_int_equal(watched->counts[SPY_IMPORT], 2);
    assert_int_equal(watched->counts[SPY_COPY], 0);

    expect_ok(f, ulna_session_bind_output(f->session, 0, output + 1, IMAGE_BYTES, &f->error));
    expect_ok(f, run(f));
    assert_non_null(ulna_session_output_copy_reason(f->session, 0));
    assert_true(output[1] == input[0]);
}

// The test's own use of OpenCL, as an application's.
typedef struct application {
    opencl_api cl;
    cl_context context;
    cl_command_queue queue;
} application;

static application open_application(fixture *f) {
    application app;
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    expect_ok(f, ulna_opencl_load("", &app.cl, &f->error));
    assert_int_equal(app.cl.GetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
    assert_int_equal(app.cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), 0);
    app.context = app.cl.CreateContext(NULL, 1, &device, NULL, NULL, NULL);
    app.queue = app.cl.CreateCommandQueue(app.context, device, 0, NULL);
    assert_non_null(app.queue);
    return app;
}

static cl_mem make_buffer(fixture *f, const application *app, const void *data,
                          ulna_buffer **buffer) {
    cl_int code = CL_SUCCESS;
    cl_mem memory = app->cl.CreateBuffer(app->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                         IMAGE_BYTES, (void *)data, &code);
    assert_int_equal(code, CL_SUCCESS);
    expect_ok(
        f, ulna_buffer_from_handle(f->session, "opencl", memory, IMAGE_BYTES, buffer, &f->error));
    return memory;
}

static void the_callers_buffers_are_bound_without_a_copy(void **state) {
    fixture *f = *state;
    const application app = open_application(f);
    f->options.backend_options =
        &(ulna_option){"opencl.context", ULNA_OPTION_POINTER, {.pointer = app.context}};
    f->options.backend_option_count = 1;
    const float *values = random_elements(IMAGE);
    fixture_output(f, add_unary(f, ULNA_RELU, fixture_input(f, IMAGE, NULL)));
    fixture_optimize(f);
    ulna_buffer *buffers[2];
    cl_mem input = make_buffer(f, &app, values, &buffers[0]);
    cl_mem output = make_buffer(f, &app, values, &buffers[1]);
    expect_ok(f, ulna_session_bind_input_buffer(f->session, 0, buffers[0], NULL, &f->error));
    expect_ok(f, ulna_session_bind_output_buffer(f->session, 0, buffers[1], &f->error));
    expect_ok(f, run(f));
    assert_int_equal(watched->counts[SPY_COPY], 0);
    assert_int_equal(ulna_session_statistics(f->session)->copies, 0);

    fixture_restart(f); // the context and the buffers stay the caller's
    float found[IMAGE_BYTES / sizeof(float)];
    assert_int_equal(
        app.cl.EnqueueReadBuffer(app.queue, output, CL_TRUE, 0, sizeof found, found, 0, NULL, NULL),
        CL_SUCCESS);
    for (size_t i = 0; i < IMAGE_BYTES / sizeof(float); i++) {
        assert_true(found[i] == (values[i] > 0 ? values[i] : 0));
    }
    assert_int_equal(app.cl.ReleaseMemObject(input) | app.cl.ReleaseMemObject(output), CL_SUCCESS);
    assert_int_equal(watched->live_buffers, 0);
    app.cl.ReleaseCommandQueue(app.queue);
    app.cl.ReleaseContext(app.context);
}

// Fails each call of that kind in a first run, in turn. Returns how many there were.
static size_t fail_each(fixture *f, spied_call call, cl_int code, ulna_status status,
                        const char *message) {
    for (size_t count = 1;; count++) {
        fixture_optimize(f);
        feed(f, f->session, NULL);
        watched->failing_call = call;
        watched->failing_count = watched->counts[call] + count;
        watched->failure = code;
        const ulna_status found = run(f);
        const bool has_failed = watched->counts[call] >= watched->failing_count;
        watched->failing_count = 0;
        if (!has_failed) {
            expect_ok(f, found);
            return count - 1;
        }
        expect_error(f, found, status, message);
        expect_ok(f, run(f));
        expect_outputs_of_ref(f, NULL, 0);
    }
}

static void a_device_error_fails_one_run(void **state) {
    fixture *f = *state;
    add_two_steps(f);
    const spied_call calls[] = {SPY_LAUNCH, SPY_COPY, SPY_FINISH};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        assert_true(
            fail_each(f, calls[i], CL_OUT_OF_RESOURCES, ULNA_BACKEND_ERROR, "the device failed"));
    }
    fixture_restart(f);
    assert_int_equal(watched->live_buffers, 0);
}

// Some drivers only find that out when the buffer is first used.
static void running_out_of_device_memory_fails_one_run(void **state) {
    fixture *f = *state;
    add_two_steps(f);
    const spied_call calls[] = {SPY_MAKE_BUFFER, SPY_COPY, SPY_LAUNCH};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        assert_true(fail_each(f, calls[i], CL_MEM_OBJECT_ALLOCATION_FAILURE, ULNA_OUT_OF_MEMORY,
                              "the device is out of memory"));
    }
    fixture_restart(f);
    assert_int_equal(watched->live_buffers, 0);
}

static void a_failed_compilation_is_tried_again(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, FLOAT(-1), random_elements(FLOAT(8)));
    fixture_output(f, add_unary(f, ULNA_NEG, x));
    fixture_optimize(f); // with its size open, the kernel is compiled in the run
    feed(f, f->session, SHAPE(8));
    watched->refused_text = "-a";
    expect_error(f, run(f), ULNA_BACKEND_ERROR, "cannot compile it");
    watched->refused_text = NULL;
    run_at(f, SHAPE(8));
}

static void weights_that_do_not_fit_go_to_the_next_backend(void **state) {
    fixture *f = *state;
    *watched = (spy){.failing_call = SPY_MAKE_BUFFER, 1, CL_MEM_OBJECT_ALLOCATION_FAILURE};
    f->options.backends = "opencl,ref";
    fixture_run(f, add_conv(f, random_input(f, FLOAT(1, 4, 4, 32)), 32, 1));
    const ulna_placement *conv = ulna_model_report(f->model)->placements[0];
    assert_string_equal(conv->backend, "ref");
    assert_non_null(strstr(conv->refusals[0]->reason, "the device is out of memory"));
}

static void each_failed_allocation_is_a_clean_error(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, IMAGE);
    fixture_run(f, ulna_add_resize(f->network, NULL, max_pool(f, x), INTEGERS(f, 8, 8), NULL, NULL,
                                   &(ulna_resize_desc){{2, {1, 2}}}));
    size_t count = 0;
    for (bool has_failed = true; has_failed;) {
        ulna_model *model = NULL;
        ulna_session *session = NULL;
        const size_t live = f->live;
        const long buffers = watched->live_buffers;
        f->failing = f->allocations + ++count;
        ulna_status status = ulna_optimize(f->network, &f->options, &model, NULL);
        status = status ? status : ulna_session_create(model, &session, NULL);
        status = status ? status
                        : ulna_session_set_input(session, 0, f->feeds[0], IMAGE_BYTES, NULL, NULL);
        status = status ? status : ulna_session_run(session, NULL);
        has_failed = f->allocations >= f->failing;
        f->failing = 0;
        assert_int_equal(status, has_failed ? ULNA_OUT_OF_MEMORY : ULNA_OK);
        ulna_session_free(session);
        ulna_model_free(model);
        assert_int_equal(f->live, live);
        assert_int_equal(watched->live_buffers, buffers);
    }
    assert_true(count > 5);
}

static void a_child_gets_an_error_and_its_parent_carries_on(void **state) {
    fixture *f = *state;
    add_two_steps(f);
    fixture_run(f, NULL);
    const pid_t child = fork();
    if (child == 0) {
        alarm(10);
        *watched = (spy){0};
        const bool is_refused = run(f) == ULNA_BACKEND_ERROR && strstr(f->error.message, "fork()");
        const bool is_clean = fixture_teardown(state) == 0;
        _exit(is_refused && is_clean && !watched->live_buffers && !watched->counts[SPY_COPY] ? 0
                                                                                             : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    expect_ok(f, run(f));
    expect_outputs_of_ref(f, NULL, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        OPENCL_TEST(an_output_that_feeds_another_layer_is_kept),
        OPENCL_TEST(a_tensor_that_leaves_a_partition_is_kept_in_it_too),
        OPENCL_TEST(sizes_come_and_go_in_one_session),
        OPENCL_TEST(an_epilogue_may_broadcast_its_head_at_run_time),
        OPENCL_TEST(a_run_waits_once_and_allocates_nothing),
        OPENCL_TEST(aligned_host_memory_is_used_where_it_lies),
        OPENCL_TEST(the_callers_buffers_are_bound_without_a_copy),
        OPENCL_TEST(a_device_error_fails_one_run),
        OPENCL_TEST(running_out_of_device_memory_fails_one_run),
        OPENCL_TEST(a_failed_compilation_is_tried_again),
        OPENCL_TEST(weights_that_do_not_fit_go_to_the_next_backend),
        OPENCL_TEST(each_failed_allocation_is_a_clean_error),
        OPENCL_TEST(a_child_gets_an_error_and_its_parent_carries_on),
    };
    return run_opencl_tests(argc, argv, tests, sizeof tests / sizeof *tests);
}
