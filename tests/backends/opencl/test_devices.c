// Devices that lack something, or have less of it than most.
#include "backends/opencl/api.h"
#include "harness.h"

#include <string.h>

#define CLOSE 1e-4F
#define IMAGE FLOAT(1, 4, 4, 32)
#define IMAGE_BYTES (sizeof(float) * 4 * 4 * 32)

// A runtime remembers its devices' limits and programs, so each test has its own.
static int start_device_test(void **state) {
    return fixture_setup(state) || start_opencl_test(state);
}

static void expect_left_out(fixture *f, const char *reason) {
    f->options.backends = "opencl,ref";
    fixture_run(f, add_conv(f, random_input(f, IMAGE), 32, 1));
    const ulna_report *report = ulna_model_report(f->model);
    assert_string_equal(report->placements[0]->backend, "ref");
    assert_int_equal(report->warning_count, 1);
    assert_non_null(strstr(report->warnings[0], reason));
    fixture_restart(f);
}

// The last layer of the model is on `ref` for that reason, and the results are right.
static void expect_passed_on(fixture *f, const ulna_tensor *output, const char *reason) {
    f->options.backends = "opencl,ref";
    fixture_run(f, output);
    const ulna_report *report = ulna_model_report(f->model);
    const ulna_placement *last = report->placements[report->placement_count - 1];
    assert_string_equal(last->backend, "ref");
    assert_non_null(strstr(last->refusals[0]->reason, reason));
    expect_outputs_of_ref(f, NULL, CLOSE);
    fixture_restart(f);
}

static void an_unfit_device_is_left_out(void **state) {
    fixture *f = *state;
    static const cl_bool no = CL_FALSE;
    static const struct {
        cl_device_info query;
        const char *text; // or else the answer is no
        const char *reason;
    } lacks[] = {
        {CL_DEVICE_VERSION, "OpenCL 1.1 ", "older than OpenCL 1.2"},
        {CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1 ", "older than OpenCL C 1.2"},
        {CL_DEVICE_PROFILE, "EMBEDDED_PROFILE", "no 64-bit integers"},
        {CL_DEVICE_AVAILABLE, NULL, "not available"},
        {CL_DEVICE_COMPILER_AVAILABLE, NULL, "no compiler"},
        {CL_DEVICE_ENDIAN_LITTLE, NULL, "big-endian"},
    };
    for (size_t i = 0; i < sizeof lacks / sizeof *lacks; i++) {
        const char *text = lacks[i].text;
        watched->posed_query = lacks[i].query;
        watched->posed_answer = text ? (const void *)text : &no;
        watched->posed_size = text ? strlen(text) + 1 : sizeof no;
        expect_left_out(f, lacks[i].reason);
    }
    assert_int_equal(watched->counts[SPY_COMPILE], 0);
}

static void a_device_that_builds_nothing_is_left_out(void **state) {
    watched->refused_text = "kernel";
    expect_left_out(*state, "cannot compile it");
    assert_int_equal(watched->counts[SPY_COMPILE], 1);
}

static void a_layer_whose_kernel_does_not_build_is_passed_on(void **state) {
    fixture *f = *state;
    watched->refused_text = "void softmax";
    const ulna_tensor *y = add_softmax(f, add_conv(f, random_input(f, IMAGE), 32, 1), -1);
    expect_passed_on(f, add_unary(f, ULNA_NEG, y), "cannot compile it");
    assert_int_equal(watched->counts[SPY_LAUNCH], 1); // the convolution
}

static void a_kernel_that_lacks_local_memory_is_passed_on(void **state) {
    fixture *f = *state;
    *watched = (spy){8, .posed_query = CL_DEVICE_LOCAL_MEM_SIZE, &(cl_ulong){16}, sizeof(cl_ulong)};
    f->options.no_simplify = true;
    expect_passed_on(f, add_softmax(f, add_conv(f, random_input(f, IMAGE), 32, 1), -1),
                     "local memory");
}

static void loading_compiles_all_that_fixed_shapes_need(void **state) {
    fixture *f = *state;
    fixture_output(f, add_softmax(f, add_conv(f, random_input(f, IMAGE), 32, 1), -1));
    fixture_optimize(f);
    const size_t compiled = watched->counts[SPY_COMPILE];
    feed(f, f->session, NULL);
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_int_equal(watched->counts[SPY_COMPILE], compiled);
}

static void tensors_are_spread_over_several_buffers(void **state) {
    fixture *f = *state;
    watched->largest_buffer = (2 * IMAGE_BYTES) + 100;
    const ulna_tensor *x =
        fixture_input(f, FLOAT(-1, 4, 4, 32), random_elements(FLOAT(3, 4, 4, 32)));
    for (int32_t i = 0; i < 5; i++) {
        const ulna_tensor *shares = add_softmax(f, x, 1 + (i % 3));
        x = ulna_add_binary(f->network, NULL, ULNA_SUB, shares, x);
        fixture_output(f, shares);
    }
    fixture_output(f, x);
    fixture_optimize(f);
    const int64_t batches[] = {1, 2, 3, 1};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        const ulna_shape *shape = SHAPE(batches[i], 4, 4, 32);
        feed(f, f->session, shape);
        const ulna_status status = ulna_session_run(f->session, &f->error);
        if (batches[i] == 3) {
            expect_error(f, status, ULNA_UNSUPPORTED, "the device allows 4160 in one buffer");
            continue;
        }
        expect_ok(f, status);
        expect_outputs_of_ref(f, shape, CLOSE);
        assert_true(watched->live_buffers >= 3);
    }
    fixture_restart(f);
    assert_int_equal(watched->live_buffers, 0);
}

static void what_fits_in_no_buffer_is_passed_on(void **state) {
    fixture *f = *state;
    watched->largest_buffer = 8 * IMAGE_BYTES;
    expect_passed_on(f, add_softmax(f, random_input(f, FLOAT(9, 4, 4, 32)), -1),
                     "a tensor would take");
    expect_passed_on(f, add_conv(f, random_input(f, IMAGE), 32, 1), "its weights would take");
    // One channel is padded to four.
    const ulna_conv_desc strided = {.window.strides = {4, 4}};
    const ulna_tensor *x = random_input(f, FLOAT(1, 40, 40, 1));
    const ulna_tensor *w = random_constant(f, FLOAT(32, 5, 5, 1));
    expect_passed_on(f, ulna_add_conv(f->network, NULL, x, w, NULL, &strided), "working memory");
}

static void tuning_keeps_to_the_largest_buffer(void **state) {
    fixture *f = *state;
    watched->largest_buffer = sizeof(float) * 32 * 3 * 3 * 33;
    f->options.backend_options = &(ulna_option){"opencl.tuning", .value.text = "quick"};
    f->options.backend_option_count = 1;
    expect_like_ref(f, add_conv(f, random_input(f, IMAGE), 32, 1), CLOSE);
}

#define DEVICE_TEST(name) cmocka_unit_test_setup_teardown(name, start_device_test, fixture_teardown)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(an_unfit_device_is_left_out),
        DEVICE_TEST(a_device_that_builds_nothing_is_left_out),
        DEVICE_TEST(a_layer_whose_kernel_does_not_build_is_passed_on),
        DEVICE_TEST(a_kernel_that_lacks_local_memory_is_passed_on),
        DEVICE_TEST(loading_compiles_all_that_fixed_shapes_need),
        DEVICE_TEST(tensors_are_spread_over_several_buffers),
        DEVICE_TEST(what_fits_in_no_buffer_is_passed_on),
        DEVICE_TEST(tuning_keeps_to_the_largest_buffer),
    };
    return run_opencl_tests(argc, argv, tests, sizeof tests / sizeof *tests);
}
