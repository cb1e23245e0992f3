// A model and a session with several signatures: what they share, and running out of memory.
#include "graph/signatures.h"
#include "support/fixture.h"

#include <stdio.h>
#include <string.h>

enum { WIDTH = 64, PREFILL = 4 };

static const char saved_path[] = ULNA_BUILD_FOLDER "/tests/signatures.ulna";

// The state `total` grows by the sum of the rows of x, which go through a matrix that doubles. A
// pair of ports collects those rows.
static void add_step(ulna_network *network, int64_t rows) {
    static float twice[WIDTH][WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        twice[i][i] = 2;
    }
    const ulna_tensor *x = ulna_add_input(network, 0, "x", INFO(ULNA_FLOAT32, 1, rows, WIDTH));
    const ulna_tensor *total = ulna_add_state(network, "total", INFO(ULNA_FLOAT32, 1, WIDTH), NULL);
    const ulna_tensor *weights =
        ulna_add_constant(network, NULL, INFO(ULNA_FLOAT32, WIDTH, WIDTH), twice, sizeof twice);
    const ulna_tensor *y = ulna_add_matmul(network, NULL, x, weights, NULL, NULL);
    const ulna_tensor *axes = ulna_add_integers(network, ARRAY(int64_t, 1), 1);
    const ulna_tensor *sum =
        ulna_add_reduce(network, NULL, y, axes, &(ulna_reduce_desc){ULNA_REDUCE_SUM});
    const ulna_tensor *next = ulna_add_binary(network, NULL, ULNA_ADD, total, sum);
    ulna_update_state(network, total, next);
    ulna_add_output(network, 0, "total", next);
    const ulna_tensor *rows_so_far[] = {
        ulna_add_input(network, 1, "past", INFO(ULNA_FLOAT32, 1, ULNA_UNKNOWN, WIDTH)), y};
    ulna_add_output(network, 1, "present", ulna_add_concat(network, NULL, rows_so_far, 2, 1));
}

static void build(fixture *f) {
    add_step(ulna_add_signature(f->network, "prefill")->network, PREFILL);
    ulna_add_failed_signature(f->network, "train", ULNA_UNSUPPORTED, "it is beyond us");
    add_step(ulna_add_signature(f->network, "decode")->network, 1);
    f->options.backends = NULL;
    f->options.states = "auto";
}

// Feeds ones.
static ulna_status step(fixture *f, const char *name, float *total) {
    float ones[PREFILL * WIDTH];
    for (size_t i = 0; i < PREFILL * WIDTH; i++) {
        ones[i] = 1;
    }
    const ulna_model *signature = NULL;
    ulna_session *part = NULL;
    ULNA_TRY(ulna_model_signature(f->model, name, &signature, &f->error));
    ULNA_TRY(ulna_session_signature(f->session, name, &part, &f->error));
    const size_t size = ulna_tensor_bytes(ulna_model_input(signature, 0)->tensor);
    ULNA_TRY(ulna_session_set_input(part, 0, ones, size, NULL, &f->error));
    ULNA_TRY(ulna_session_run(part, &f->error));
    *total = *(const float *)ulna_session_output(part, 0)->data;
    return ULNA_OK;
}

static void expect_total(fixture *f, const char *name, float expected) {
    float total = 0;
    expect_ok(f, step(f, name, &total));
    assert_true(total == expected);
}

static void signatures_share_state_and_weights(void **state) {
    fixture *f = *state;
    build(f);
    fixture_optimize(f);
    assert_string_equal(ulna_model_signature_name(f->model, 2), "decode");
    assert_null(ulna_model_signature_name(f->model, 3));
    assert_in_range(ulna_model_report(f->model)->weight_bytes, 4 * WIDTH * WIDTH,
                    5 * WIDTH * WIDTH);
    expect_total(f, NULL, 8);
    expect_total(f, "decode", 10);
    expect_error(f, step(f, "train", NULL), ULNA_UNSUPPORTED, "signature 'train': it is beyond us");
    expect_total(f, "prefill", 18);
    expect_total(f, "decode", 20);
    expect_total(f, "prefill", 28);
    expect_total(f, "decode", 30);
    assert_int_equal(ulna_session_state(f->session, 1)->shape.dims[1], (3 * PREFILL) + 3);
}

static void runs_within_the_room_of_a_cache_allocate_nothing(void **state) {
    fixture *f = *state;
    static const float zeros[100 * WIDTH];
    build(f);
    fixture_optimize(f);
    const ulna_shape room = ULNA_SHAPE(1, 100, WIDTH);
    expect_ok(f, ulna_session_set_state(f->session, 1, zeros, sizeof zeros, &room, &f->error));
    expect_ok(f, ulna_session_reset(f->session, &f->error));
    size_t allocations = 0;
    for (int round = 0; round < 6; round++) {
        allocations = round == 3 ? f->allocations : allocations;
        expect_total(f, "prefill", (float)((10 * round) + 8));
        expect_total(f, "decode", (float)((10 * round) + 10));
    }
    assert_int_equal(f->allocations, allocations);
}

static void what_is_done_to_one_part_is_done_to_the_session(void **state) {
    fixture *f = *state;
    build(f);
    fixture_optimize(f);
    ulna_session *decode = NULL;
    ulna_session *first = NULL;
    expect_ok(f, ulna_session_signature(f->session, "decode", &decode, &f->error));
    expect_ok(f, ulna_session_signature(decode, NULL, &first, &f->error));
    assert_ptr_equal(first, f->session);
    expect_total(f, "decode", 2);
    ulna_session_cancel(f->session);
    expect_error(f, step(f, "decode", NULL), ULNA_CANCELLED, "cancelled");
    ulna_session_cancel(decode);
    expect_error(f, step(f, "prefill", NULL), ULNA_CANCELLED, "cancelled");
    ulna_session_set_time_limit(f->session, 1);
    expect_error(f, step(f, "decode", NULL), ULNA_TIMED_OUT, "time limit");
    ulna_session_set_time_limit(decode, 0);
    expect_total(f, "prefill", 10);
    ulna_session_free(decode); // which is not the caller's to free
    ulna_session_trim(f->session);
    expect_total(f, "decode", 12);
    expect_ok(f, ulna_session_reset(decode, &f->error));
    expect_total(f, "prefill", 8);
}

#ifndef _WIN32 // where descriptors are refused
static void a_buffer_serves_every_part(void **state) {
    fixture *f = *state;
    build(f);
    fixture_optimize(f);
    FILE *file = tmpfile();
    const float ones[PREFILL * WIDTH] = {1};
    assert_int_equal(fwrite(ones, sizeof ones, 1, file), 1);
    assert_int_equal(fflush(file), 0);
    ulna_session *parts[2] = {f->session};
    ulna_buffer *buffer = NULL;
    expect_ok(f, ulna_session_signature(f->session, "decode", &parts[1], &f->error));
    expect_ok(f, ulna_buffer_from_fd(parts[1], fileno(file), 0, sizeof ones, &buffer, &f->error));
    for (size_t i = 0; i < 2; i++) {
        expect_ok(f, ulna_session_bind_input_buffer(parts[i], 0, buffer, NULL, &f->error));
        expect_ok(f, ulna_session_run(parts[i], &f->error));
    }
    assert_true(*(const float *)ulna_session_output(parts[1], 0)->data == 4);
    ulna_buffer_free(buffer);
    for (size_t i = 0; i < 2; i++) {
        expect_error(f, ulna_session_run(parts[i], &f->error), ULNA_INVALID_ARGUMENT, "'x'");
    }
    (void)fclose(file);
}
#endif

static void a_session_of_a_later_signature_keeps_the_whole_model(void **state) {
    fixture *f = *state;
    build(f);
    fixture_optimize(f);
    const ulna_model *decode = NULL;
    ulna_session_free(f->session);
    expect_ok(f, ulna_model_signature(f->model, "decode", &decode, &f->error));
    expect_ok(f, ulna_session_create(decode, &f->session, &f->error));
    ulna_model_free(f->model);
    expect_total(f, "prefill", 8);
    expect_total(f, "decode", 10);
    f->model = NULL;
}

typedef ulna_status making(fixture *f);

static ulna_status optimize(fixture *f) {
    return ulna_optimize(f->network, &f->options, &f->model, &f->error);
}

static ulna_status compile_and_load(fixture *f) {
    ULNA_TRY(ulna_compile(f->network, &f->options, saved_path, &f->error));
    return ulna_model_load(f->runtime, saved_path, &f->options, &f->model, &f->error);
}

// A run that fails is tried again, and must find the state as it was.
static void fail_each_allocation(fixture *f, making *make) {
    const size_t live = f->live;
    for (size_t n = 1; f->allocations >= f->failing; n++) {
        f->failing = f->allocations + n;
        ulna_status status = make(f);
        status = status ? status : ulna_session_create(f->model, &f->session, &f->error);
        if (status != ULNA_OUT_OF_MEMORY) {
            expect_ok(f, status);
        }
        for (size_t i = 0; status == ULNA_OK && i < 3; i++) {
            const char *name = i == 1 ? "prefill" : "decode";
            float total = 0;
            if (step(f, name, &total) != ULNA_OK) {
                assert_int_equal(f->error.status, ULNA_OUT_OF_MEMORY);
                expect_ok(f, step(f, name, &total));
            }
            assert_true(total == FLOATS(2, 10, 12)[i]);
        }
        ulna_session_free(f->session);
        ulna_model_free(f->model);
        f->session = NULL;
        f->model = NULL;
        assert_int_equal(f->live, live);
    }
    f->failing = 0;
}

static void any_allocation_may_fail(void **state) {
    fixture *f = *state;
    build(f);
    expect_ok(f, optimize(f)); // opens the backends
    ulna_model_free(f->model);
    f->model = NULL;
    fail_each_allocation(f, optimize);
    fail_each_allocation(f, compile_and_load);
    (void)remove(saved_path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(signatures_share_state_and_weights),
        FIXTURE_TEST(runs_within_the_room_of_a_cache_allocate_nothing),
#ifndef _WIN32
        FIXTURE_TEST(a_buffer_serves_every_part),
#endif
        FIXTURE_TEST(what_is_done_to_one_part_is_done_to_the_session),
        FIXTURE_TEST(a_session_of_a_later_signature_keeps_the_whole_model),
        FIXTURE_TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
