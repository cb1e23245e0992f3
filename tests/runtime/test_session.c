// Sessions: plans and their memory, the caller's buffers, threads, and recovery from failure.
#include "support/device.h"
#include "support/layers.h"
#include "support/nameless_file.h"

#include <pthread.h>
#include <string.h>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

enum { SIDE = 24, CHANNELS = 16, PICTURE = SIDE * SIDE * CHANNELS };

static float picture[PICTURE];

// Two convolutions with a shortcut, pooled and flattened by shape arithmetic.
static void build_net(fixture *f) {
    uint64_t seed = 1;
    for (size_t i = 0; i < PICTURE; i++) {
        picture[i] = random_float(&seed);
    }
    const ulna_tensor *x = fixture_input(
        f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, ULNA_UNKNOWN, ULNA_UNKNOWN, CHANNELS), NULL);
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, CHANNELS, 3, 3, CHANNELS), picture);
    const ulna_conv_desc same = {.window.padding = ULNA_PADDING_SAME};
    const ulna_tensor *y =
        unary(f, NULL, ulna_add_conv(f->network, NULL, x, weights, NULL, &same), ULNA_RELU);
    y = binary(f, ULNA_ADD, ulna_add_conv(f->network, NULL, y, weights, NULL, &same), x);
    const ulna_tensor *batch =
        ulna_add_gather(f->network, NULL, ulna_add_shape(f->network, NULL, y, ULNA_INT64),
                        INTEGERS(f, 0), &(ulna_gather_desc){0});
    y = ulna_add_pool(f->network, NULL, y, &(ulna_pool_desc){ULNA_POOL_AVERAGE, .global = true});
    const ulna_tensor *flat =
        ulna_add_concat(f->network, NULL, (const ulna_tensor *[]){batch, INTEGERS(f, -1)}, 2, 0);
    fixture_output(f, ulna_add_reshape(f->network, NULL, y, flat, NULL));
    static const ulna_option threads = {"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 2}};
    f->options = (ulna_model_options){.backend_options = &threads, .backend_option_count = 1};
}

static void a_repeated_run_allocates_nothing(void **state) {
    fixture *f = *state;
    build_net(f);
    fixture_optimize(f);
    run_on(f, SHAPE(1, SIDE, SIDE, CHANNELS), picture);
    run_on(f, SHAPE(2, 5, 7, CHANNELS), picture);
    const size_t allocations = f->allocations;
    for (int i = 0; i < 3; i++) {
        run_on(f, SHAPE(1, SIDE, SIDE, CHANNELS), picture);
        run_on(f, SHAPE(2, 5, 7, CHANNELS), picture);
    }
    assert_int_equal(f->allocations, allocations);
    assert_int_equal(ulna_session_statistics(f->session)->plans, 2);
}

static void each_size_matches_a_fresh_session(void **state) {
    fixture *f = *state;
    build_net(f);
    const ulna_shape *shapes[] = {SHAPE(1, 6, 6, CHANNELS), SHAPE(3, 9, 11, CHANNELS),
                                  SHAPE(1, 6, 6, CHANNELS)};
    float expected[3][3 * CHANNELS];
    for (size_t i = 0; i < 3; i++) {
        fixture_optimize(f);
        const ulna_tensor *y = run_on(f, shapes[i], picture);
        memcpy(expected[i], y->data, ulna_tensor_bytes(y));
    }
    for (size_t i = 0; i < 3; i++) {
        expect_floats(run_on(f, shapes[i], picture), SHAPE(shapes[i]->dims[0], CHANNELS),
                      expected[i], 0);
    }
}

static void plans_are_bounded_and_can_be_trimmed(void **state) {
    fixture *f = *state;
    fixture_output(
        f, unary(f, NULL, fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN), NULL), ULNA_NEG));
    fixture_optimize(f);
    size_t allocations = 0;
    for (int64_t size = 500; size > 0; size--) {
        run_on(f, SHAPE(size), picture);
        allocations = size == 480 ? f->allocations : allocations;
    }
    assert_int_equal(f->allocations, allocations);
    const size_t before = ulna_session_statistics(f->session)->arena_bytes;
    ulna_session_trim(f->session);
    assert_int_equal(before - ulna_session_statistics(f->session)->arena_bytes, 2048);
    assert_null(ulna_session_output(f->session, 0));
    expect_floats(run_on(f, SHAPE(1), FLOATS(2)), SHAPE(1), FLOATS(-2), 0);
}

static void memory_is_reused_by_lifetime(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1024), picture);
    for (int i = 0; i < 20; i++) {
        x = unary(f, NULL, x, ULNA_SIN);
    }
    fixture_run(f, x);
    assert_int_equal(ulna_session_statistics(f->session)->arena_bytes,
                     3 * 4096); // the input, and two
    add_device(f);
    fixture_run(f, NULL);
    assert_int_equal(ulna_session_statistics(f->session)->arena_bytes, 2 * 4096); // in place
}

static void planning_resumes_where_shapes_depend_on_data(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 4), NULL);
    const ulna_tensor *negated = unary(f, NULL, x, ULNA_NEG); // lives across both stops
    const ulna_tensor *found = ulna_add_reshape(
        f->network, NULL, ulna_add_non_zero(f->network, NULL, x), INTEGERS(f, -1), NULL);
    const ulna_tensor *picked =
        ulna_add_gather(f->network, NULL, negated, found, &(ulna_gather_desc){0});
    const ulna_tensor *first =
        ulna_add_slice(f->network, NULL, x, INTEGERS(f, 0), INTEGERS(f, 1), NULL, NULL);
    fixture_output(f, ulna_add_tile(f->network, NULL, picked,
                                    ulna_add_cast(f->network, NULL, first, ULNA_INT64)));
    fixture_optimize(f);
    for (int turn = 0; turn < 2; turn++) {
        expect_floats(run_on(f, SHAPE(4), FLOATS(2, 0, 5, 0)), SHAPE(4), FLOATS(-2, -5, -2, -5), 0);
        expect_floats(run_on(f, SHAPE(4), FLOATS(1, 0, 0, 7)), SHAPE(2), FLOATS(-1, -7), 0);
        expect_floats(run_on(f, SHAPE(4), FLOATS(0, 0, 0, 0)), SHAPE(0), NULL, 0);
        expect_ok(f,
                  ulna_session_set_input(f->session, 0, FLOATS(-1, 0, 0, 0), 16, NULL, &f->error));
        expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_MODEL, "(tile of");
    }
}

static void wrong_inputs_are_explained(void **state) {
    fixture *f = *state;
    fixture_output(f, unary(f, NULL,
                            ulna_add_input(f->network, 0, "x", INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 2)),
                            ULNA_NEG));
    fixture_optimize(f);
    ulna_session *session = f->session;
    expect_error(f, ulna_session_run(session, &f->error), ULNA_INVALID_ARGUMENT,
                 "input 'x' has not been set");
    expect_error(f, ulna_session_set_input(session, 0, picture, 8, NULL, &f->error),
                 ULNA_INVALID_ARGUMENT, "needs a shape with every dimension");
    expect_error(f, ulna_session_set_input(session, 0, picture, 12, SHAPE(1, 3), &f->error),
                 ULNA_INVALID_ARGUMENT, "takes shape [?,2], not [1,3]");
    expect_error(f, ulna_session_set_input(session, 0, picture, 4, SHAPE(1, 2), &f->error),
                 ULNA_INVALID_ARGUMENT, "8 bytes, but 4 were given");
    expect_error(f, ulna_session_set_input(session, 1, picture, 8, NULL, &f->error),
                 ULNA_INVALID_ARGUMENT, "there is no input 1");
    assert_int_equal(ulna_session_run(session, NULL), ULNA_INVALID_ARGUMENT);
}

static void a_shape_must_suit_the_number_of_scales(void **state) {
    fixture *f = *state;
    const int8_t ones[] = {1, 1, 1, 1};
    const ulna_tensor_info info = {
        ULNA_INT8, ULNA_SHAPE(ULNA_UNKNOWN), {.count = 3, .scales = FLOATS(1, 2, 4)}};
    const ulna_tensor *x = ulna_add_input(f->network, 0, "x", &info);
    ulna_add_state(f->network, "kept", &info,
                   fixture_constant(
                       f, &(ulna_tensor_info){ULNA_INT8, ULNA_SHAPE(3), info.quantization}, ones));
    fixture_output(f, ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL));
    fixture_optimize(f);
    expect_error(f, ulna_session_set_input(f->session, 0, ones, 4, SHAPE(4), &f->error),
                 ULNA_INVALID_ARGUMENT, "'x': it has 3 scales, but shape [4] needs 4");
    expect_error(f, ulna_session_set_state(f->session, 0, ones, 4, SHAPE(4), &f->error),
                 ULNA_INVALID_ARGUMENT, "'kept': it has 3 scales");
    expect_ok(f, ulna_session_set_input(f->session, 0, ones, 3, SHAPE(3), &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(3), FLOATS(1, 2, 4), 0);

    ulna_model *model = NULL;
    const ulna_model_options longer = {.input_shapes = &(ulna_input_shape){"x", ULNA_SHAPE(4)},
                                       .input_shape_count = 1};
    expect_error(f, ulna_optimize(f->network, &longer, &model, &f->error), ULNA_INVALID_MODEL,
                 "it has 3 scales");
}

static void build_two_layers(fixture *f) {
    add_device(f);
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    const ulna_tensor *y = unary(f, "second", unary(f, "first", x, ULNA_NEG), ULNA_SQUARE);
    fixture_output(f, ulna_add_reshape(f->network, NULL, y, INTEGERS(f, 1, 2), NULL));
    fixture_optimize(f);
}

static void kernels_use_the_callers_own_pointers(void **state) {
    fixture *f = *state;
    build_two_layers(f);
    const float input[] = {2, 3};
    float output[3] = {0};
    expect_ok(f, ulna_session_bind_input(f->session, 0, input, sizeof input, NULL, &f->error));
    expect_ok(f, ulna_session_bind_output(f->session, 0, output, sizeof output, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_ptr_equal(device.first_input, input);
    assert_ptr_equal(device.last_output, output);
    assert_memory_equal(output, FLOATS(4, 9, 0), sizeof output);
    assert_memory_equal(input, FLOATS(2, 3), sizeof input);
    assert_int_equal(ulna_session_statistics(f->session)->copies, 0);
    assert_null(ulna_session_input_copy_reason(f->session, 0));
    assert_null(ulna_session_output_copy_reason(f->session, 0));

    expect_ok(f, ulna_session_bind_output(f->session, 0, output, 4, &f->error));
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_BUFFER_TOO_SMALL,
                 "8 bytes, but its buffer has 4");
    assert_int_equal(ulna_tensor_bytes(ulna_session_output(f->session, 0)), 8);
}

static void a_copy_comes_with_its_reason(void **state) {
    fixture *f = *state;
    build_two_layers(f);
    _Alignas(float) char bytes[24] = {0};
    memcpy(bytes + 1, FLOATS(2, 3), 8);
    expect_ok(f, ulna_session_bind_input(f->session, 0, bytes + 1, 8, NULL, &f->error));
    expect_ok(f, ulna_session_bind_output(f->session, 0, bytes + 13, 8, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_memory_equal(bytes + 13, FLOATS(4, 9), 8);
    assert_non_null(strstr(ulna_session_input_copy_reason(f->session, 0), "not aligned"));
    assert_non_null(strstr(ulna_session_output_copy_reason(f->session, 0), "not aligned"));

    isolate_device(&device_memory);
    fixture_optimize(f);
    expect_ok(f, ulna_session_bind_input(f->session, 0, FLOATS(1, 5), 8, NULL, &f->error));
    expect_ok(f, ulna_session_bind_output(f->session, 0, bytes, 8, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_memory_equal(bytes, FLOATS(1, 25), 8);
    assert_non_null(strstr(ulna_session_input_copy_reason(f->session, 0), "could not import"));
    assert_non_null(strstr(ulna_session_output_copy_reason(f->session, 0), "could not import"));
}

static void a_backends_own_handles_need_no_transfer(void **state) {
    fixture *f = *state;
    build_two_layers(f);
    isolate_device(&device_memory);
    fixture_optimize(f);
    uint32_t input[] = {~0x40000000U, ~0x40400000U}; // 2 and 3, as that memory holds them
    uint32_t output[2] = {0};
    ulna_buffer *buffers[2];
    expect_ok(f, ulna_buffer_from_handle(f->session, "device", input, 8, &buffers[0], &f->error));
    expect_ok(f, ulna_buffer_from_handle(f->session, "device", output, 8, &buffers[1], &f->error));
    expect_ok(f, ulna_session_bind_input_buffer(f->session, 0, buffers[0], NULL, &f->error));
    expect_ok(f, ulna_session_bind_output_buffer(f->session, 0, buffers[1], &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_memory_equal(output, ARRAY(uint32_t, ~0x40800000U, ~0x41100000U), 8);
    assert_int_equal(device.transfers, 0);
}

#ifndef _WIN32 // where descriptors are refused
static void descriptors_are_checked_and_swapped_freely(void **state) {
    fixture *f = *state;
    build_two_layers(f);
    const int fd = open_nameless_file();
    assert_int_equal(write(fd, FLOATS(1, 2, 3, 4), 16), 16);
    ulna_buffer *frames[2];
    expect_error(f, ulna_buffer_from_fd(f->session, fd, 12, 8, frames, &f->error),
                 ULNA_INVALID_ARGUMENT, "has 16 bytes, so not 8 from offset 12");
    expect_error(f, ulna_buffer_from_fd(f->session, -1, 0, 8, frames, &f->error), ULNA_IO_ERROR,
                 "descriptor -1");
    expect_ok(f, ulna_buffer_from_fd(f->session, fd, 0, 8, &frames[0], &f->error));
    expect_ok(f, ulna_buffer_from_fd(f->session, fd, 8, 8, &frames[1], &f->error));
    close(fd);
    size_t allocations = 0;
    for (size_t i = 0; i < 4; i++) {
        expect_ok(f, ulna_session_bind_input_buffer(f->session, 0, frames[i % 2], NULL, &f->error));
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_floats(ulna_session_output(f->session, 0), SHAPE(1, 2),
                      i % 2 ? FLOATS(9, 16) : FLOATS(1, 4), 0);
        allocations = i ? allocations : f->allocations;
    }
    assert_int_equal(f->allocations, allocations);
    ulna_buffer_free(frames[1]);
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_ARGUMENT,
                 "has not been set");
}
#endif

static void a_session_runs_again_after_a_failure(void **state) {
    fixture *f = *state;
    build_two_layers(f);
    run_on(f, SHAPE(2), FLOATS(2, 3));
    device.fails_to_run = true;
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_BACKEND_ERROR,
                 "layer 'first' (neg of float32[2]): backend 'device': it caught fire");
    assert_null(ulna_session_output(f->session, 0));
    device.fails_to_run = false;
    ulna_model_free(f->model); // the session keeps it
    f->model = NULL;
    expect_floats(run_on(f, SHAPE(2), FLOATS(2, 3)), SHAPE(1, 2), FLOATS(4, 9), 0);
}

typedef struct worker {
    pthread_t thread;
    const fixture *f;
    const float *expected;
    bool is_right;
} worker;

static bool gives(ulna_session *session, const float *expected) {
    return !ulna_session_set_input(session, 0, picture, sizeof picture,
                                   SHAPE(1, SIDE, SIDE, CHANNELS), NULL) &&
           !ulna_session_run(session, NULL) &&
           memcmp(ulna_session_output(session, 0)->data, (const void *)expected,
                  CHANNELS * sizeof(float)) == 0;
}

static void *work(void *argument) {
    worker *self = argument;
    self->is_right = true;
    for (int i = 0; i < 4; i++) {
        ulna_model *own = NULL;
        ulna_session *session = NULL;
        self->is_right &= !ulna_optimize(self->f->network, &self->f->options, &own, NULL) &&
                          !ulna_session_create(i % 2 ? own : self->f->model, &session, NULL) &&
                          gives(session, self->expected);
        ulna_session_free(session);
        ulna_model_free(own);
    }
    return NULL;
}

static void threads_share_a_network_and_a_model(void **state) {
    fixture *f = *state;
    build_net(f);
    fixture_optimize(f);
    const float *expected = run_on(f, SHAPE(1, SIDE, SIDE, CHANNELS), picture)->data;
    worker workers[4];
    for (size_t i = 0; i < 4; i++) {
        workers[i] = (worker){.f = f, .expected = expected};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < 4; i++) {
        pthread_join(workers[i].thread, NULL);
        assert_true(workers[i].is_right);
    }
}

// Returns the first failure; all that was made is freed by the fixture.
static ulna_status try_everything(fixture *f) {
    build_net(f);
    f->options.backends = "cpu,ref";
    ULNA_TRY(ulna_optimize(f->network, &f->options, &f->model, &f->error));
    ULNA_TRY(ulna_session_create(f->model, &f->session, &f->error));
    ULNA_TRY(ulna_session_set_input(f->session, 0, picture, 16 * CHANNELS * sizeof(float),
                                    SHAPE(1, 4, 4, CHANNELS), &f->error));
    return ulna_session_run(f->session, &f->error);
}

static void any_failed_allocation_is_a_clean_error(void **state) {
    fixture *f = *state;
    for (size_t n = 1;; n++) {
        fixture_restart(f);
        f->failing = f->allocations + n;
        const ulna_status status = try_everything(f);
        const bool has_failed = f->allocations >= f->failing;
        f->failing = 0;
        if (!has_failed) {
            expect_ok(f, status);
            assert_true(n > 10);
            return;
        }
        if (status != ULNA_OK) { // a thread or a note that is only an economy may be done without
            expect_error(f, status, ULNA_OUT_OF_MEMORY, "memory");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_repeated_run_allocates_nothing),
        FIXTURE_TEST(each_size_matches_a_fresh_session),
        FIXTURE_TEST(plans_are_bounded_and_can_be_trimmed),
        FIXTURE_TEST(memory_is_reused_by_lifetime),
        FIXTURE_TEST(planning_resumes_where_shapes_depend_on_data),
        FIXTURE_TEST(wrong_inputs_are_explained),
        FIXTURE_TEST(a_shape_must_suit_the_number_of_scales),
        FIXTURE_TEST(kernels_use_the_callers_own_pointers),
        FIXTURE_TEST(a_copy_comes_with_its_reason),
        FIXTURE_TEST(a_backends_own_handles_need_no_transfer),
#ifndef _WIN32
        FIXTURE_TEST(descriptors_are_checked_and_swapped_freely),
#endif
        FIXTURE_TEST(a_session_runs_again_after_a_failure),
        FIXTURE_TEST(threads_share_a_network_and_a_model),
        FIXTURE_TEST(any_failed_allocation_is_a_clean_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
