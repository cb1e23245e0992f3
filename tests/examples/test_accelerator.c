// The sample accelerator on a camera's ring of buffers. Expected values are worked by hand.
#include "support/fixture.h"
#include "support/nameless_file.h"

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

enum { PIXELS = 64, RING = 4, FRAME_AT = 128, RESULT_AT = 5120, FILE_SIZE = 8192 };

// y = max(2 * x - 50, 0), as a convolution and a ReLU.
static void load(fixture *f, bool shared_memory) {
    const ulna_option option = {"npu.shared_memory", ULNA_OPTION_FLAG, {.flag = shared_memory}};
    expect_ok(f, ulna_runtime_load_plugin(
                     f->runtime, ULNA_BUILD_FOLDER "/examples/accelerator/npu" ULNA_PLUGIN_SUFFIX,
                     &f->error));
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT8, 1, 0, 1, 8, 8, 1), NULL);
    x = ulna_add_conv(f->network, NULL, x,
                      fixture_constant(f, QUANTIZED(ULNA_INT8, 1, 0, 1, 1, 1, 1), ARRAY(int8_t, 2)),
                      fixture_constant(f, INFO(ULNA_INT32, 1), ARRAY(int32_t, -50)), NULL);
    fixture_output(f, ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_RELU}));
    f->options = (ulna_model_options){"npu", &option, 1};
    fixture_optimize(f);
    f->options.backend_options = NULL;
}

#ifndef _WIN32 // where descriptors are refused
typedef struct slot {
    int8_t *bytes;
    ulna_buffer *frame, *result;
} slot;

static slot open_slot(fixture *f) {
    const int fd = open_nameless_file();
    assert_int_equal(ftruncate(fd, FILE_SIZE), 0);
    slot opened = {mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)};
    assert_ptr_not_equal(opened.bytes, MAP_FAILED);
    expect_ok(f, ulna_buffer_from_fd(f->session, fd, FRAME_AT, PIXELS, &opened.frame, &f->error));
    expect_ok(f, ulna_buffer_from_fd(f->session, fd, RESULT_AT, PIXELS, &opened.result, &f->error));
    close(fd);
    return opened;
}

static void run_frame(fixture *f, const slot *next, int number) {
    for (int i = 0; i < PIXELS; i++) {
        next->bytes[FRAME_AT + i] = (int8_t)(i + number);
    }
    expect_ok(f, ulna_session_bind_input_buffer(f->session, 0, next->frame, NULL, &f->error));
    expect_ok(f, ulna_session_bind_output_buffer(f->session, 0, next->result, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    for (int i = 0; i < PIXELS; i++) {
        assert_int_equal(next->bytes[RESULT_AT + i], i + number > 25 ? (2 * (i + number)) - 50 : 0);
    }
}

static void run_ring(fixture *f, uint64_t copies) {
    slot ring[RING];
    for (int i = 0; i < RING; i++) {
        ring[i] = open_slot(f);
    }
    run_frame(f, &ring[0], 0);
    const size_t allocations = f->allocations;
    for (int number = 1; number < 3 * RING; number++) {
        run_frame(f, &ring[number % RING], number);
        assert_int_equal(ulna_session_statistics(f->session)->copies, copies);
    }
    assert_int_equal(f->allocations, allocations);
    assert_int_equal(ulna_session_statistics(f->session)->plans, 1);
    for (int i = 0; i < RING; i++) {
        munmap(ring[i].bytes, FILE_SIZE);
    }
}

static void a_ring_of_buffers_needs_no_copy_plan_or_allocation(void **state) {
    fixture *f = *state;
    load(f, true);
    run_ring(f, 0);
    assert_null(ulna_session_input_copy_reason(f->session, 0));
    assert_null(ulna_session_output_copy_reason(f->session, 0));
}

static void a_device_that_cannot_import_gets_copies(void **state) {
    fixture *f = *state;
    load(f, false);
    run_ring(f, 2);
    assert_non_null(ulna_session_input_copy_reason(f->session, 0));
}
#endif

static void fail_each_allocation(fixture *f) {
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t spared = 0; status != ULNA_OK; spared++) {
        ulna_model *model = NULL;
        const size_t live = f->live;
        assert_int_equal(status, ULNA_OUT_OF_MEMORY);
        f->failing = f->allocations + spared + 1;
        status = ulna_optimize(f->network, &f->options, &model, &f->error);
        ulna_model_free(model);
        assert_int_equal(f->live, live);
    }
}

static void a_failed_allocation_leaks_nothing(void **state) {
    fixture *f = *state;
    load(f, true);
    f->options.backend_option_count = 0;
    fail_each_allocation(f);
}

static void load_strict(fixture *f) {
    expect_ok(f, ulna_runtime_load_plugin(
                     f->runtime, ULNA_BUILD_FOLDER "/tests/plugins/strict" ULNA_PLUGIN_SUFFIX,
                     &f->error));
}

static void a_plain_byte_pads_as_it_is_beside_an_int8_device(void **state) {
    fixture *f = *state;
    load_strict(f);
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_UINT8, 0.5F, 9, 1), ARRAY(uint8_t, 20));
    const ulna_tensor *pads = ulna_add_integers(f->network, (const int64_t[]){1, 0}, 2);
    const ulna_tensor *value = fixture_constant(f, INFO(ULNA_UINT8, 1), ARRAY(uint8_t, 200));
    fixture_output(f, ulna_add_pad(f->network, NULL, x, pads, value, NULL, ULNA_PAD_CONSTANT));
    f->options.backends = "strict,ref";
    const uint8_t expected[] = {200, 20};
    assert_memory_equal(fixture_run(f, NULL)->data, expected, sizeof expected);
}

static void nor_does_one_while_a_network_is_adapted(void **state) {
    fixture *f = *state;
    load_strict(f);
    const ulna_tensor *x = ulna_add_input(f->network, ULNA_AUTO_ID, "x",
                                          QUANTIZED(ULNA_UINT8, 1, 9, ULNA_UNKNOWN, 8, 8, 1));
    const ulna_tensor *weights =
        fixture_constant(f, QUANTIZED(ULNA_UINT8, 1, 7, 1, 1, 1, 1), ARRAY(uint8_t, 2));
    x = ulna_add_conv(f->network, NULL, x, weights, NULL, NULL);
    fixture_output(f, ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_TANH}));
    const ulna_option option = {"strict.static_shapes", ULNA_OPTION_FLAG, {.flag = true}};
    f->options = (ulna_model_options){"strict,ref", &option, 1};
    fixture_optimize(f);
    fail_each_allocation(f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        FIXTURE_TEST(a_ring_of_buffers_needs_no_copy_plan_or_allocation),
        FIXTURE_TEST(a_device_that_cannot_import_gets_copies),
#endif
        FIXTURE_TEST(a_failed_allocation_leaks_nothing),
        FIXTURE_TEST(nor_does_one_while_a_network_is_adapted),
        FIXTURE_TEST(a_plain_byte_pads_as_it_is_beside_an_int8_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
