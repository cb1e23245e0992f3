// Denormal numbers are kept where they matter, whatever mode the caller is in. That is slow, so the
// layers of ordinary networks must be left to flush them.
#include "base/errors.h"
#include "os/float_mode.h"
#include "support/counting.h"

static const ulna_tensor *dense(fixture *f) {
    static const float values[15] = {1, 2, 3};
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2, 5), values);
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 5, 3), values);
    return ulna_add_matmul(f->network, NULL, x, weights, NULL, NULL);
}

static const ulna_tensor *apply(fixture *f, ulna_unary_function function, const ulna_tensor *x) {
    return ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){function});
}

static const ulna_tensor *norm(fixture *f, ulna_norm kind, float epsilon) {
    const ulna_normalize_desc desc = {kind, {1, {-1}}, epsilon};
    return ulna_add_normalize(f->network, NULL, dense(f), NULL, NULL, &desc);
}

// `kinds` are those of the layers that keep denormals, each followed by a space.
static void expect_kept(fixture *f, const ulna_tensor *y, const char *kinds) {
    fixture_output(f, y);
    fixture_optimize(f);
    const ulna_report *report = ulna_model_report(f->model);
    ulna_error kept = {0};
    for (size_t i = 0; i < report->placement_count; i++) {
        if (report->placements[i]->layer->keeps_denormals) {
            ulna_error_append(&kept, "%s ", report->placements[i]->kind);
        }
    }
    assert_string_equal(kept.message, kinds);
    fixture_restart(f);
}

static void only_a_norm_without_epsilon_keeps_them(void **state) {
    fixture *f = *state;
    expect_kept(f, norm(f, ULNA_NORM_MEAN_VARIANCE, 1e-12F), "");
    expect_kept(f, norm(f, ULNA_NORM_L2, 1e-12F), "");
    expect_kept(f, norm(f, ULNA_NORM_L2, 1e-20F), "l2_norm ");
    expect_kept(f, norm(f, ULNA_NORM_L1, 0), "l1_norm ");
}

static void the_layers_before_a_square_flush_them(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = dense(f);
    const ulna_tensor *length = apply(f, ULNA_SQRT, apply(f, ULNA_SQUARE, x));
    expect_kept(f, ulna_add_binary(f->network, NULL, ULNA_DIV, x, length), "square sqrt div ");
}

static void a_root_with_an_epsilon_flushes_them(void **state) {
    fixture *f = *state;
    const ulna_tensor *sum =
        ulna_add_binary(f->network, NULL, ULNA_ADD, apply(f, ULNA_SQUARE, dense(f)),
                        ulna_add_float(f->network, 1e-9F));
    expect_kept(f, apply(f, ULNA_SQRT, sum), "");
}

static void a_denormal_scale_keeps_them(void **state) {
    fixture *f = *state;
    static const float values[] = {0x1p-140F, -0x3p-140F};
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), values);
    const ulna_quantization tiny = {0x1p-140F};
    expect_kept(f, ulna_add_convert(f->network, NULL, x, ULNA_INT8, &tiny), "convert ");
    x = fixture_input(f, INFO(ULNA_FLOAT32, 2), values);
    const ulna_quantization by_channel = {.count = 2, .scales = FLOATS(1, 0x1p-140F)};
    expect_kept(f, ulna_add_convert(f->network, NULL, x, ULNA_INT8, &by_channel), "convert ");
}

// One logarithm is folded, and `ref` takes the other in the run. Each is -140 ln 2.
static void the_callers_float_mode_changes_no_result(void **state) {
    fixture *f = *state;
    static const float tiny[] = {0x1p-140F};
    const ulna_tensor *folded =
        apply(f, ULNA_LOG, fixture_constant(f, INFO(ULNA_FLOAT32, 1), tiny));
    const ulna_tensor *computed = apply(f, ULNA_LOG, fixture_input(f, INFO(ULNA_FLOAT32, 1), tiny));
    const ulna_tensor *both =
        ulna_add_concat(f->network, NULL, (const ulna_tensor *[]){folded, computed}, 2, 0);
    const uint64_t usual = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    const ulna_tensor *y = fixture_run(f, both);
    const uint64_t after = ulna_swap_float_mode(usual);
    assert_int_equal(after & ULNA_FLUSHING_FLOAT_MODE, ULNA_FLUSHING_FLOAT_MODE);
    expect_floats(y, SHAPE(2), FLOATS(-97.040605F, -97.040605F), 1e-6F);
}

static void a_caller_that_flushes_can_use_a_denormal_scale(void **state) {
    fixture *f = *state;
    static const uint8_t stored[] = {2};
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_UINT8, 0x1p-140F, 1, 1), stored);
    const ulna_tensor *logarithm =
        apply(f, ULNA_LOG, ulna_add_convert(f->network, NULL, x, ULNA_FLOAT32, NULL));
    const uint64_t usual = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    const ulna_tensor *y = fixture_run(f, logarithm);
    ulna_swap_float_mode(usual);
    expect_floats(y, SHAPE(1), FLOATS(-97.040605F), 1e-6F);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(only_a_norm_without_epsilon_keeps_them),
        FIXTURE_TEST(the_layers_before_a_square_flush_them),
        FIXTURE_TEST(a_root_with_an_epsilon_flushes_them),
        FIXTURE_TEST(a_denormal_scale_keeps_them),
        FIXTURE_TEST(the_callers_float_mode_changes_no_result),
        FIXTURE_TEST(a_caller_that_flushes_can_use_a_denormal_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
