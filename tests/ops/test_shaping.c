// Expected values are worked by hand.
#include "support/counting.h"

#define N ULNA_UNKNOWN

static void arm_nn_reshape(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_reshape(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 3, -1, 1), NULL);
    expect_moved(f, y, SHAPE(3, 2, 1), FLOATS(0, 1, 2, 3, 4, 5));
    const ulna_tensor *shape = fixture_input(f, INFO(ULNA_INT32, 2), ARRAY(int32_t, -1, 2));
    y = ulna_add_reshape(f->network, NULL, counting(f, SHAPE(4)), shape, NULL);
    expect_inferred(f, y, "[?,?]");
    expect_moved(f, y, SHAPE(2, 2), FLOATS(0, 1, 2, 3));
}

static void reshape_refuses_what_cannot_fit(void **state) {
    fixture *f = *state;
    ulna_add_reshape(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 4, -1), NULL);
    expect_refused(f, "[2,3] cannot become [4,-1]");
    ulna_add_reshape(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, -1, -1), NULL);
    expect_refused(f, "only one entry");
    ulna_add_reshape(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 0, 3), NULL);
    expect_refused(f, "numbers of elements differ");
    ulna_add_reshape(f->network, NULL, counting(f, SHAPE(N)), INTEGERS(f, INT64_MAX, 4), NULL);
    expect_refused(f, "past the limit");
}

static void copied_dimensions_cancel_out(void **state) {
    fixture *f = *state;
    const ulna_reshape_desc copies = {.zero_copies = true};
    const ulna_tensor *x = counting(f, SHAPE(N, N, 384));
    expect_inferred(f, ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 0, 0, -1, 32), &copies),
                    "[?,?,12,32]");
    x = counting(f, SHAPE(0, 3, 4));
    expect_inferred(f, ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 0, -1), &copies),
                    "[0,12]");
    expect_inferred(f, ulna_add_reshape(f->network, NULL, x, INTEGERS(f, -1, 6), NULL), "[0,6]");
    expect_inferred(f, ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 3, 4, 0), NULL),
                    "[3,4,0]");
}

static void reshape_carries_scales_or_refuses(void **state) {
    fixture *f = *state;
    const ulna_tensor_info info = {
        ULNA_INT8, ULNA_SHAPE(1, 2, 2), {.count = 2, .scales = FLOATS(1, 10), .axis = 2}};
    const ulna_tensor *x = fixture_constant(f, &info, ARRAY(int8_t, 1, 2, 3, 4));
    const ulna_tensor *y = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 2, 2, 1, 1), NULL);
    expect_moved(f, ulna_add_convert(f->network, NULL, y, ULNA_FLOAT32, NULL), SHAPE(2, 2, 1, 1),
                 FLOATS(1, 20, 3, 40));
    ulna_add_reshape(f->network, NULL, fixture_input(f, &info, NULL), INTEGERS(f, 4), NULL);
    expect_refused(f, "2 scales along axis 2");

    const ulna_tensor_info blocks = {
        ULNA_INT4,
        ULNA_SHAPE(2, 2),
        {.count = 2, .scales = FLOATS(1, 10), .axis = 1, .block_size = 2}};
    x = fixture_constant(f, &blocks, ARRAY(uint8_t, 0x21, 0xF3));
    y = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 4), NULL);
    expect_moved(f, ulna_add_convert(f->network, NULL, y, ULNA_FLOAT32, NULL), SHAPE(4),
                 FLOATS(1, 2, 30, -10));
}

static void squeeze_and_unsqueeze(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = counting(f, SHAPE(1, N, 1, 3));
    expect_inferred(f, ulna_add_squeeze(f->network, NULL, x, INTEGERS(f, -2)), "[1,?,3]");
    expect_inferred(f, ulna_add_squeeze(f->network, NULL, x, NULL), "[...]");
    expect_inferred(f, ulna_add_unsqueeze(f->network, NULL, x, INTEGERS(f, -1, 0)),
                    "[1,1,?,1,3,1]");
    ulna_add_squeeze(f->network, NULL, x, INTEGERS(f, 3));
    expect_refused(f, "not of size 1");
    ulna_add_unsqueeze(f->network, NULL, counting(f, SHAPE(2)), INTEGERS(f, 0, -3));
    expect_refused(f, "listed twice");
    ulna_add_unsqueeze(f->network, NULL, counting(f, SHAPE(1, 1, 1, 1, 1, 1, 1, 1)),
                       INTEGERS(f, 0));
    expect_refused(f, "rank 9");
    x = ulna_add_identity(f->network, NULL, counting(f, SHAPE(1, 2, 1)));
    expect_moved(f, ulna_add_squeeze(f->network, NULL, x, NULL), SHAPE(2), FLOATS(0, 1));
}

static void bitcast_relabels_bytes(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_UINT8, 2), ARRAY(uint8_t, 8, 14));
    x = ulna_add_bitcast(f->network, NULL, x, ULNA_UINT8, &(ulna_quantization){0.5F, 10});
    expect_moved(f, ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL), SHAPE(2),
                 FLOATS(-1, 2));
    x = ulna_add_bitcast(f->network, NULL, counting(f, SHAPE(2, 2)), ULNA_COMPLEX64, NULL);
    expect_inferred(f, x, "[2]");
    expect_moved(f, ulna_add_bitcast(f->network, NULL, x, ULNA_FLOAT32, NULL), SHAPE(2, 2),
                 FLOATS(0, 1, 2, 3));
    ulna_add_bitcast(f->network, NULL, counting(f, SHAPE(3)), ULNA_COMPLEX64, NULL);
    expect_refused(f, "last axis of 2");
}

static void arm_nn_shape(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_shape(f->network, NULL, counting(f, SHAPE(2, 1, 3)), ULNA_INT32);
    expect_bytes(fixture_run(f, y), ULNA_INT32, SHAPE(3), ARRAY(int32_t, 2, 1, 3));
    ulna_add_shape(f->network, NULL, y, ULNA_FLOAT32);
    expect_refused(f, "int32 or int64");
}

static void arm_nn_rank(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = ulna_add_rank(f->network, NULL, counting(f, SHAPE(2, 1, 3)), 0);
    expect_bytes(fixture_run(f, y), ULNA_INT64, SCALAR, ARRAY(int64_t, 3));
}

static void flatten_by_batch_follows_the_input(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = counting(f, SHAPE(N, 2, 2));
    const ulna_tensor *zero = fixture_constant(f, &(ulna_tensor_info){ULNA_INT64}, &(int64_t){0});
    const ulna_tensor *batch =
        ulna_add_gather(f->network, NULL, ulna_add_shape(f->network, NULL, x, 0), zero, NULL);
    expect_inferred(f, batch, "[]");
    const ulna_tensor *parts[] = {ulna_add_unsqueeze(f->network, NULL, batch, zero),
                                  INTEGERS(f, -1)};
    const ulna_tensor *shape = ulna_add_concat(f->network, NULL, parts, 2, 0);
    fixture_output(f, ulna_add_reshape(f->network, NULL, x, shape, NULL));
    fixture_optimize(f);
    for (int64_t n = 1; n <= 3; n++) {
        expect_ok(f, ulna_session_set_input(f->session, 0, counting_values(), (size_t)n * 16,
                                            SHAPE(n, 2, 2), &f->error));
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_floats(ulna_session_output(f->session, 0), SHAPE(n, 4), counting_values(), 0);
    }
}

static const ulna_tensor *integer_range(fixture *f, int64_t start, int64_t limit, int64_t step) {
    return ulna_add_range(f->network, NULL, INTEGERS(f, start), INTEGERS(f, limit),
                          INTEGERS(f, step));
}

static void range_counts_without_overflow(void **state) {
    fixture *f = *state;
    expect_inferred(f, integer_range(f, 5, 5, 1), "[0]");
    expect_inferred(f, integer_range(f, 10, 3, -3), "[3]");
    expect_bytes(fixture_run(f, integer_range(f, INT64_MIN, INT64_MAX, INT64_MAX)), ULNA_INT64,
                 SHAPE(3), ARRAY(int64_t, INT64_MIN, -1, INT64_MAX - 1));
    integer_range(f, 0, 1, 0);
    expect_refused(f, "step is 0");
    integer_range(f, 0, INT64_MAX, 1);
    expect_refused(f, "elements");
    const ulna_tensor *limit = fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32}, FLOATS(2.1F));
    const ulna_tensor *y = ulna_add_range(f->network, NULL, ulna_add_float(f->network, 1), limit,
                                          ulna_add_float(f->network, 0.5F));
    expect_moved(f, y, SHAPE(3), FLOATS(1, 1.5F, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_reshape),
        FIXTURE_TEST(reshape_refuses_what_cannot_fit),
        FIXTURE_TEST(copied_dimensions_cancel_out),
        FIXTURE_TEST(reshape_carries_scales_or_refuses),
        FIXTURE_TEST(squeeze_and_unsqueeze),
        FIXTURE_TEST(bitcast_relabels_bytes),
        FIXTURE_TEST(arm_nn_shape),
        FIXTURE_TEST(arm_nn_rank),
        FIXTURE_TEST(flatten_by_batch_follows_the_input),
        FIXTURE_TEST(range_counts_without_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
