// Float16 layers on processors with half-precision arithmetic, against `ref`, which computes in
// double and rounds each layer's result.
#include "backends/cpu/quantized.h"

#include "base/half.h"
#include "os/processor.h"

#include <math.h>
#include <string.h>

// Half a unit in the last place is 0.0005 of a value. A sum of 128 products rounds that often.
#define ONE_ROUNDING 0.001F
#define MANY_ROUNDINGS 0.006F

static const ulna_tensor *draw_halves(trial *t, const ulna_shape *shape) {
    t->needs_fp16 = true;
    t->tolerance = ONE_ROUNDING;
    return draw_input(t, &(ulna_tensor_info){ULNA_FLOAT16, *shape});
}

static const ulna_tensor *draw_image(trial *t, int64_t channels) {
    const int64_t batch = draw_size(t, 2, 1);
    const int64_t height = 9 + draw_size(t, 3, 3);
    return draw_halves(t, SHAPE(batch, height, 9 + draw_size(t, 8, 8), channels));
}

// Of about unit norm, so that sums are as large as the bounds of the clamps that follow.
static const ulna_tensor *draw_weights(trial *t, const ulna_shape *shape, int64_t outputs) {
    const size_t count = (size_t)ulna_shape_count(shape);
    const float scale = sqrtf(3 * (float)outputs / (float)count);
    uint16_t *halves = test_malloc(count * sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        halves[i] = ulna_float_to_float16(scale * random_float(&t->seed));
    }
    const ulna_tensor *weights =
        fixture_constant(t->f, &(ulna_tensor_info){ULNA_FLOAT16, *shape}, halves);
    test_free(halves);
    return weights;
}

static const ulna_tensor *draw_bias(trial *t, int64_t count) {
    return draw(t, 0, 3) ? draw_constant(t, INFO(ULNA_FLOAT16, count)) : NULL;
}

// A batch of 1 on either side of the addition is repeated.
static const ulna_tensor *draw_epilogue(trial *t, const ulna_tensor *y) {
    const ulna_unary_desc functions[] = {
        {ULNA_RELU}, {ULNA_CLAMP, -1.3F, 1.7F}, {ULNA_HARD_SWISH}, {ULNA_SILU}};
    if (draw_flag(t)) {
        ulna_shape shape = y->shape;
        // With open sizes, a residual that is fused may turn out to broadcast.
        const int64_t batch = y->typical_shape.dims[0];
        shape.dims[0] = t->hides_batch && draw_flag(t) ? (batch == 1 ? 3 : 1) : batch;
        y = ulna_add_binary(t->network, NULL, ULNA_ADD, draw_halves(t, &shape), y);
    }
    t->steps = 1;
    t->tolerance = MANY_ROUNDINGS;
    return draw_flag(t) ? y : ulna_add_unary(t->network, NULL, y, &functions[draw(t, 0, 3)]);
}

static const ulna_tensor *convolve(trial *t, int32_t groups, int64_t inputs, int64_t outputs) {
    t->hides_batch = t->round % 3 == 0;
    const int64_t taps = t->round % 4 == 3 ? draw(t, 1, 5) : 1 + (2 * (int64_t)(t->round % 4));
    const int64_t height = draw(t, 1, 3);
    const ulna_conv_desc desc = {.window = draw_sliding_window(t, 2), .groups = groups};
    const ulna_tensor *x = draw_image(t, groups * inputs);
    const ulna_tensor *weights =
        draw_weights(t, SHAPE(groups * outputs, height, taps, inputs), groups * outputs);
    return draw_epilogue(
        t, ulna_add_conv(t->network, NULL, x, weights, draw_bias(t, groups * outputs), &desc));
}

static const ulna_tensor *convolution(trial *t) {
    const int32_t groups = draw(t, 0, 3) ? 1 : 2;
    const int64_t inputs = draw_size(t, 12, 16);
    return convolve(t, groups, inputs, draw_size(t, 36, 24));
}

static const ulna_tensor *depthwise(trial *t) {
    return convolve(t, draw_size(t, 40, 64), 1, 1);
}

static const ulna_tensor *product(trial *t) {
    t->hides_batch = t->round % 3 == 0;
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    const int64_t depth = draw_size(t, 300, 2000);
    const int64_t columns = 4 + draw_size(t, 40, 40);
    const ulna_tensor *x = draw_halves(t, SHAPE(draw_size(t, 22, 8), depth));
    const ulna_tensor *weights =
        draw_weights(t, desc.transpose_b ? SHAPE(columns, depth) : SHAPE(depth, columns), columns);
    return draw_epilogue(
        t, ulna_add_matmul(t->network, NULL, x, weights, draw_bias(t, columns), &desc));
}

static const ulna_tensor *elementwise(trial *t) {
    const ulna_binary_function functions[] = {ULNA_ADD, ULNA_MUL, ULNA_MAX, ULNA_PRELU};
    const ulna_tensor *a = draw_image(t, draw_channels(t, 48));
    if (t->round % 5 == 4) {
        return ulna_add_unary(t->network, NULL, a, &(ulna_unary_desc){ULNA_SIGMOID});
    }
    ulna_shape shape = a->shape;
    for (int axis = 0; axis < 4; axis++) {
        shape.dims[axis] = draw_flag(t) ? shape.dims[axis] : 1;
    }
    const ulna_tensor *b = draw_halves(t, &shape);
    const bool swaps = t->round % 5 < 3 && draw_flag(t);
    return ulna_add_binary(t->network, NULL, functions[t->round % 5], swaps ? b : a, swaps ? a : b);
}

static const ulna_tensor *pool(trial *t) {
    const ulna_tensor *x = draw_image(t, draw_channels(t, 48));
    if (t->round % 3 == 2) {
        return ulna_add_reduce(t->network, NULL, x, INTEGERS(t->f, 1, 2),
                               &(ulna_reduce_desc){ULNA_REDUCE_MEAN});
    }
    ulna_pool_desc desc = {t->round % 3 ? ULNA_POOL_MAX : ULNA_POOL_AVERAGE, .size = {3, 2},
                           .window = draw_sliding_window(t, 2)};
    desc.window.dilations[0] = desc.window.dilations[1] = 1;
    ((uint16_t *)t->inputs[0].data)[0] = ulna_float_to_float16(NAN);
    return ulna_add_pool(t->network, NULL, x, &desc);
}

// With the option, a float32 network is converted once at each end, and nowhere between.
static void the_precision_option_narrows_a_whole_network(void **state) {
    if (!ulna_cpu_features(ULNA_CPU_NEON_FP16)) {
        skip();
    }
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 1, 2, 2), FLOATS(1, 2, 3, -4));
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1, 2), FLOATS(2, 0.5F));
    x = ulna_add_conv(f->network, NULL, x, weights, NULL, &(ulna_conv_desc){0});
    x = ulna_add_pool(f->network, NULL, x, &(ulna_pool_desc){ULNA_POOL_AVERAGE, .global = true});
    f->options = (ulna_model_options){.backends = "cpu", .precision = ULNA_PRECISION_FP16};
    expect_floats(fixture_run(f, x), SHAPE(1, 1, 1, 1), FLOATS(3.5F), 0);
    const ulna_report *report = ulna_model_report(f->model);
    const char *const kernels[] = {"convert.", "gemm_f16.", "pool_f16.", "convert."};
    assert_int_equal(report->placement_count, 4);
    for (size_t i = 0; i < 4; i++) {
        assert_non_null(strstr(report->placements[i]->kernel, kernels[i]));
    }
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {KERNEL_CASE(convolution),
                                 {"depthwise", depthwise, 32},
                                 KERNEL_CASE(product),
                                 KERNEL_CASE(elementwise),
                                 KERNEL_CASE(pool)};
    const struct CMUnitTest tests[] = {FIXTURE_TEST(the_precision_option_narrows_a_whole_network)};
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases) ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
