// What transformers lean on: attention that reads in place, norms of rows, GELU, and weight-only
// quantisation. On an NVIDIA GPU, with OCL_ICD_VENDORS set, the same sizes reach the matrix units.
#include "harness.h"

#include <math.h>
#include <string.h>

#define CLOSE 1e-5F

static void expect_launches_like_ref(fixture *f, const ulna_tensor *y, size_t launches) {
    watched->counts[SPY_LAUNCH] = 0;
    fixture_run(f, y);
    assert_int_equal(watched->counts[SPY_LAUNCH], launches);
    expect_outputs_of_ref(f, NULL, CLOSE);
    fixture_restart(f);
}

static const ulna_tensor *attend(fixture *f, const ulna_tensor *const *parts) {
    const ulna_attention_desc desc = {2, 2};
    return ulna_add_attention(f->network, NULL, parts[0], parts[1], parts[2], NULL, NULL, &desc);
}

static const ulna_tensor *pick(fixture *f, const ulna_tensor *x, int32_t axis, int64_t index) {
    const ulna_tensor *scalar = fixture_constant(f, &(ulna_tensor_info){ULNA_INT64}, &index);
    return ulna_add_gather(f->network, NULL, x, scalar, &(ulna_gather_desc){axis});
}

static void attention_reads_its_operands_where_they_lie(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[3];
    const ulna_tensor *x = random_input(f, FLOAT(2, 19, 3, 16));
    for (int64_t i = 0; i < 3; i++) {
        parts[i] = pick(f, x, 2, 1 - i);
    }
    expect_launches_like_ref(f, attend(f, parts), 1);

    x = random_input(f, FLOAT(19, 1, 3, 16)); // the sequence first
    for (int64_t i = 0; i < 3; i++) {
        parts[i] =
            ulna_add_reshape(f->network, NULL, pick(f, x, 2, i), INTEGERS(f, 1, 19, 16), NULL);
    }
    expect_launches_like_ref(f, attend(f, parts), 1);

    x = random_input(f, FLOAT(2, 19, 56));
    ulna_add_split(f->network, NULL, x, INTEGERS(f, 16, 16, 24), 2, parts, 3);
    expect_launches_like_ref(f, attend(f, parts), 1);

    x = random_input(f, FLOAT(2, 19, 50)); // at starts that no vector is aligned to
    for (int64_t i = 0; i < 3; i++) {
        parts[i] = ulna_add_slice(f->network, NULL, x, INTEGERS(f, 17 * i),
                                  INTEGERS(f, (17 * i) + 16), INTEGERS(f, 2), NULL);
    }
    expect_launches_like_ref(f, attend(f, parts), 1);
}

// As PyTorch's MultiheadAttention is exported.
static void heads_of_a_batch_of_one_are_not_transposed(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[3];
    for (size_t i = 0; i < 3; i++) {
        const ulna_tensor *x = random_input(f, FLOAT(19, 2, 8));
        x = ulna_add_transpose(f->network, NULL, x, INTEGERS(f, 1, 0, 2));
        parts[i] = ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 1, 2, 19, 8), NULL);
    }
    expect_launches_like_ref(
        f, ulna_add_transpose(f->network, NULL, attend(f, parts), INTEGERS(f, 0, 2, 1, 3)), 1);
}

static void a_hidden_key_and_its_value_may_be_anything(void **state) {
    fixture *f = *state;
    enum { KEYS = 70, DEPTH = 16, HIDDEN = 41 };
    bool sees[KEYS];
    memset(sees, true, sizeof sees);
    sees[HIDDEN] = false;
    float *numbers = random_elements(FLOAT(1, 1, KEYS, DEPTH));
    numbers[HIDDEN * DEPTH] = NAN;
    numbers[(HIDDEN * DEPTH) + 9] = INFINITY;
    const ulna_tensor *q = random_input(f, FLOAT(1, 2, 67, DEPTH));
    const ulna_tensor *k = fixture_input(f, FLOAT(1, 1, KEYS, DEPTH), numbers);
    const ulna_tensor *mask = fixture_input(f, INFO(ULNA_BOOL, KEYS), sees);
    const ulna_attention_desc desc = {.causal = true};
    expect_like_ref(f, ulna_add_attention(f->network, NULL, q, k, k, mask, NULL, &desc), CLOSE);
}

static void rows_of_any_length_are_normalised(void **state) {
    fixture *f = *state;
    const int64_t lengths[] = {8, 96, 1032};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        const ulna_normalize_desc norm = {
            i % 2 ? ULNA_NORM_RMS : ULNA_NORM_MEAN_VARIANCE, {1, {-1}}, 1e-5F};
        float *values = random_elements(FLOAT(3, lengths[i]));
        for (int64_t j = 0; j < lengths[i]; j++) {
            values[j] += 1e4F;
        }
        const ulna_tensor *x = fixture_input(f, FLOAT(3, lengths[i]), values);
        const ulna_tensor *scale = i ? random_constant(f, FLOAT(lengths[i])) : NULL;
        expect_like_ref(f, ulna_add_normalize(f->network, NULL, x, scale, scale, &norm), CLOSE);
    }
}

static void gelu_keeps_its_precision_in_the_tail(void **state) {
    fixture *f = *state;
    enum { COUNT = 160 };
    float inputs[COUNT];
    for (int in_halves = 0; in_halves < 2; in_halves++) {
        for (int i = 0; i < COUNT; i++) {
            inputs[i] = (float)((2 * i) - COUNT) / (in_halves ? 32.0F : 16.0F);
        }
        f->options.precision = in_halves ? ULNA_PRECISION_FP16 : ULNA_PRECISION_FP32;
        const ulna_tensor *x = fixture_input(f, FLOAT(COUNT), inputs);
        const float *found = fixture_run(f, add_unary(f, ULNA_GELU, x))->data;
        for (int i = 0; i < COUNT; i++) {
            const double exact = 0.5 * inputs[i] * erfc(-inputs[i] / sqrt(2));
            const double allowed =
                in_halves ? fmax(6e-4 * fabs(exact), 0x1p-24) : 1e-5 * fabs(exact);
            assert_true(fabs(found[i] - exact) <= allowed);
        }
        fixture_restart(f);
    }
}

// Matrix units split each float32 in two, and an infinity must not meet a part that is 0.
static void infinity_goes_through_a_deep_product(void **state) {
    fixture *f = *state;
    enum { DEPTH = 96 };
    float *left = random_elements(FLOAT(9, DEPTH));
    float *right = random_elements(FLOAT(8, DEPTH));
    left[3] = right[3] = INFINITY;
    left[DEPTH + 3] = right[DEPTH + 3] = 0.5F;
    left[(2 * DEPTH) + 70] = NAN;
    right[(2 * DEPTH) + 40] = -INFINITY;
    const ulna_tensor *x = fixture_input(f, FLOAT(9, DEPTH), left);
    const ulna_tensor *w = fixture_constant(f, FLOAT(8, DEPTH), right);
    expect_like_ref(f, ulna_add_fully_connected(f->network, NULL, x, w, NULL), CLOSE);
}

// The last block is short. Rows are open, so the same packed weights serve few and many.
static void quantised_weights_serve_any_number_of_rows(void **state) {
    fixture *f = *state;
    enum { DEPTH = 80, BLOCK = 32, BLOCKS = 3, MOST_COLUMNS = 12 };
    float scales[BLOCKS * MOST_COLUMNS];
    int32_t zero_points[BLOCKS * MOST_COLUMNS];
    for (int i = 0; i < BLOCKS * MOST_COLUMNS; i++) {
        scales[i] = (float)(i + 1) / 2048;
        zero_points[i] = i % 7;
    }
    const int64_t row_counts[] = {1, 6, 21};
    for (int form = 0; form < 6; form++) {
        const bool is_transposed = form % 2;
        const int64_t columns = is_transposed ? MOST_COLUMNS : 7;
        const ulna_shape shape = ULNA_SHAPE(row_counts[form / 2], DEPTH);
        ulna_tensor_info info = *(is_transposed ? FLOAT(columns, DEPTH) : FLOAT(DEPTH, columns));
        info.type = is_transposed ? ULNA_INT4 : ULNA_UINT8;
        info.quantization = (ulna_quantization){.count = (size_t)(BLOCKS * columns),
                                                .scales = scales,
                                                .zero_points = zero_points,
                                                .axis = is_transposed,
                                                .block_size = BLOCK};
        const ulna_tensor *x =
            fixture_input(f, FLOAT(ULNA_UNKNOWN, DEPTH), random_elements(FLOAT(21, DEPTH)));
        fixture_output(f, ulna_add_matmul(f->network, NULL, x, random_constant(f, &info),
                                          random_constant(f, FLOAT(columns)),
                                          &(ulna_matmul_desc){.transpose_b = is_transposed}));
        fixture_optimize(f);
        assert_string_equal(ulna_model_report(f->model)->placements[1]->kernel, "weight_only");
        feed(f, f->session, &shape);
        expect_ok(f, ulna_session_run(f->session, &f->error));
        expect_outputs_of_ref(f, &shape, CLOSE);
        fixture_restart(f);
    }
}

static void a_rotary_position_outside_the_table_fails_the_run(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, FLOAT(2, 3, 2 * 6));
    const ulna_tensor *positions =
        fixture_input(f, INFO(ULNA_INT64, 1, 3), ARRAY(int64_t, 4, 0, 2));
    fixture_run(f, ulna_add_rotary_embedding(f->network, NULL, x, random_constant(f, FLOAT(5, 2)),
                                             random_constant(f, FLOAT(5, 2)), positions,
                                             &(ulna_rotary_embedding_desc){2}));
    expect_outputs_of_ref(f, NULL, CLOSE);
    f->feeds[1] = ARRAY(int64_t, 0, 5, 0);
    feed(f, f->session, NULL);
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA, "out of range");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        OPENCL_TEST(attention_reads_its_operands_where_they_lie),
        OPENCL_TEST(heads_of_a_batch_of_one_are_not_transposed),
        OPENCL_TEST(a_hidden_key_and_its_value_may_be_anything),
        OPENCL_TEST(rows_of_any_length_are_normalised),
        OPENCL_TEST(gelu_keeps_its_precision_in_the_tail),
        OPENCL_TEST(infinity_goes_through_a_deep_product),
        OPENCL_TEST(quantised_weights_serve_any_number_of_rows),
        OPENCL_TEST(a_rotary_position_outside_the_table_fails_the_run),
    };
    return run_opencl_tests(argc, argv, tests, sizeof tests / sizeof *tests);
}
