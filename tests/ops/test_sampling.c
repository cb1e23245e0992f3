// The tables hold ONNX Runtime's results. The other values are worked by hand.
#include "support/counting.h"

static const float doubling[] = {1, 2, 4, 8, 16};

static void expect_near(fixture *f, const ulna_tensor *y, const ulna_shape *shape,
                        const float *expected) {
    expect_floats(fixture_run(f, y), shape, expected, 1e-5F);
    fixture_restart(f);
}

static void arm_nn_resize(void **state) {
    fixture *f = *state;
    ulna_resize_desc desc = {{2, {1, 2}}, ULNA_SAMPLE_LINEAR, ULNA_ALIGN_CORNERS};
    const ulna_tensor *y = ulna_add_resize(f->network, NULL, counting(f, SHAPE(1, 2, 2, 1)),
                                           INTEGERS(f, 3, 3), NULL, NULL, &desc);
    expect_near(f, y, SHAPE(1, 3, 3, 1), FLOATS(0, 0.5F, 1, 1, 1.5F, 2, 2, 2.5F, 3));
    desc = (ulna_resize_desc){{2, {2, 3}}, ULNA_SAMPLE_LINEAR, ULNA_HALF_PIXEL};
    y = ulna_add_resize(f->network, NULL, counting(f, SHAPE(1, 2, 2, 2)), INTEGERS(f, 1, 4), NULL,
                        NULL, &desc);
    expect_near(f, y, SHAPE(1, 2, 1, 4), FLOATS(1, 1.25F, 1.75F, 2, 5, 5.25F, 5.75F, 6));
    desc = (ulna_resize_desc){{2, {1, 2}}, .by_size_ratio = true};
    y = ulna_add_resize(f->network, NULL, counting(f, SHAPE(1, 2, 2, 2)), INTEGERS(f, 1, 3), NULL,
                        NULL, &desc);
    expect_near(f, y, SHAPE(1, 1, 3, 2), FLOATS(0, 1, 0, 1, 2, 3));
}

static void each_convention_at_a_ratio_that_is_not_whole(void **state) {
    fixture *f = *state;
    const ulna_interpolation linear = ULNA_SAMPLE_LINEAR;
    const ulna_interpolation cubic = ULNA_SAMPLE_CUBIC;
    const struct {
        ulna_resize_desc desc;
        float scale, expected[10];
    } cases[] = {
        {{{0}, linear, ULNA_ASYMMETRIC}, 1.5F, {1, 1.66667F, 2.66667F, 4, 6.66667F, 10.66667F, 16}},
        {{{0}, linear, ULNA_HALF_PIXEL},
         1.5F,
         {1, 1.5F, 2.33333F, 3.66667F, 6, 9.33333F, 14.66667F}},
        {{{0}, linear, ULNA_HALF_PIXEL_SYMMETRIC},
         1.5F,
         {1, 1.66667F, 2.66667F, 4, 6.66667F, 10.66667F, 16}},
        {{{0}, linear, ULNA_ALIGN_CORNERS}, 0.7F, {1, 4, 16}},
        {{{0}, linear, ULNA_PYTORCH_HALF_PIXEL}, 0.3F, {1}},
        {{.coordinates = ULNA_ASYMMETRIC}, 1.5F, {1, 1, 2, 4, 4, 8, 16}},
        {{.coordinates = ULNA_HALF_PIXEL}, 1.5F, {1, 1, 2, 2, 4, 8, 8}},
        {{.coordinates = ULNA_ALIGN_CORNERS}, 1.5F, {1, 1, 2, 4, 4, 8, 16}},
        {{.coordinates = ULNA_SHIFTED}, 1.5F, {1, 2, 2, 4, 8, 8, 16}},
        {{.rounding = ULNA_NEAREST_CEIL}, 1.5F, {1, 2, 4, 4, 8, 16, 16}},
        {{.rounding = ULNA_NEAREST_HALF_DOWN}, 2, {1, 1, 2, 2, 4, 4, 8, 8, 16, 16}},
        {{.rounding = ULNA_NEAREST_HALF_UP}, 2, {1, 2, 2, 4, 4, 8, 8, 16, 16, 16}},
        {{{0}, cubic, ULNA_HALF_PIXEL, .cubic_a = -0.75F},
         1.5F,
         {0.913195F, 1.3125F, 2.3044F, 3.3831F, 5.4375F, 9.49537F, 14.9213F}},
        {{{0}, cubic, ULNA_HALF_PIXEL, .exclude_outside = true, .cubic_a = -0.5F},
         1.5F,
         {0.934211F, 1.35294F, 2.25231F, 3.53935F, 5.625F, 9.27231F, 15.1335F}},
        {{{0}, linear, ULNA_HALF_PIXEL, .antialias = true}, 0.4F, {2.24F, 10.16F}},
        {{{0}, cubic, ULNA_HALF_PIXEL, .antialias = true, .cubic_a = -0.75F},
         0.4F,
         {1.4075F, 10.466F}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 5), doubling);
        const ulna_tensor *scales = fixture_constant(f, INFO(ULNA_FLOAT32, 1), &cases[i].scale);
        expect_near(f, ulna_add_resize(f->network, NULL, x, NULL, scales, NULL, &cases[i].desc),
                    SHAPE((int64_t)(5 * cases[i].scale)), cases[i].expected);
    }
}

static void a_region_may_leave_the_input(void **state) {
    fixture *f = *state;
    const ulna_resize_desc desc = {{0}, ULNA_SAMPLE_LINEAR, ULNA_CROP, .outside_value = -1};
    const ulna_tensor *region = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(0.5F, 1.5F));
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 5), doubling);
    expect_near(f, ulna_add_resize(f->network, NULL, x, INTEGERS(f, 4), NULL, region, &desc),
                SHAPE(4), FLOATS(4, 10.66667F, -1, -1));
}

static void resize_infers_sizes_or_refuses(void **state) {
    fixture *f = *state;
    ulna_resize_desc desc = {{2, {1, 2}}, .aspect = ULNA_ASPECT_NOT_LARGER};
    const ulna_tensor *x = counting(f, SHAPE(ULNA_UNKNOWN, 4, 6));
    expect_inferred(f, ulna_add_resize(f->network, NULL, x, INTEGERS(f, 10, 10), NULL, NULL, &desc),
                    "[?,7,10]");
    desc.aspect = ULNA_ASPECT_NOT_SMALLER;
    expect_inferred(f, ulna_add_resize(f->network, NULL, x, INTEGERS(f, 10, 10), NULL, NULL, &desc),
                    "[?,10,15]");
    ulna_add_resize(f->network, NULL, x, NULL, NULL, NULL, &desc);
    expect_refused(f, "either sizes or scales");
    ulna_add_resize(f->network, NULL, counting(f, SHAPE(0)), INTEGERS(f, 2), NULL, NULL, NULL);
    expect_refused(f, "cannot become 2");
    ulna_add_resize(f->network, NULL, counting(f, SHAPE(2)), NULL,
                    fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(NAN)), NULL, NULL);
    expect_refused(f, "cannot scale");
}

static void quantised_resize_rounds_ties_to_even(void **state) {
    fixture *f = *state;
    const ulna_resize_desc desc = {{0}, ULNA_SAMPLE_LINEAR, ULNA_ALIGN_CORNERS};
    const ulna_tensor *x =
        fixture_input(f, QUANTIZED(ULNA_INT8, 0.1F, 1, 3), ARRAY(int8_t, 1, 2, 7));
    const ulna_tensor *y = ulna_add_resize(f->network, NULL, x, INTEGERS(f, 5), NULL, NULL, &desc);
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(5), ARRAY(int8_t, 1, 1, 2, 5, 7));
}

static void grid_sample_in_each_mode(void **state) {
    fixture *f = *state;
    // By interpolation, then padding, then without and with aligned corners.
    const float expected[18][3] = {
        {4, 0, 0},
        {4, 0, 0},
        {4, 2, 3},
        {4, 2, 3},
        {4, 2, 4},
        {4, 1, 4},
        {2.65F, 0, 0},
        {2.5F, 1.16F, 0},
        {2.65F, 2.3F, 3},
        {2.5F, 2.9F, 3},
        {2.65F, 1.9F, 4.15F},
        {2.5F, 2.3F, 3.65F},
        {3.22767F, -0.259335F, 0},
        {2.98275F, 1.36132F, -0.173792F},
        {2.61709F, 2.246F, 3.072F},
        {2.44675F, 2.909F, 3.24384F},
        {2.61709F, 1.93F, 4.56897F},
        {2.5075F, 2.216F, 3.96725F},
    };
    for (int i = 0; i < 18; i++) {
        const ulna_grid_sample_desc desc = {ULNA_CHANNELS_FIRST, i / 6, i / 2 % 3, i % 2};
        const ulna_tensor *grid = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 3, 2),
                                                   FLOATS(-0.3F, 0.2F, 1.6F, -0.4F, -2.1F, 1.3F));
        expect_near(
            f, ulna_add_grid_sample(f->network, NULL, counting(f, SHAPE(1, 1, 2, 3)), grid, &desc),
            SHAPE(1, 1, 1, 3), expected[i]);
    }
    const ulna_tensor *wild = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 1), FLOATS(NAN, INFINITY));
    expect_near(f, ulna_add_grid_sample(f->network, NULL, counting(f, SHAPE(1, 2, 1)), wild, NULL),
                SHAPE(1, 2, 1), FLOATS(0, 0));
}

static const ulna_tensor *region(fixture *f, const float *box, int64_t batch,
                                 ulna_roi_function function, int32_t samples) {
    const ulna_roi_align_desc desc = {
        ULNA_CHANNELS_FIRST, function,     {2, 2},
        {samples, samples},  {0.5F, 0.5F}, .half_pixel = function == ULNA_ROI_AVERAGE && !samples};
    return ulna_add_roi_align(f->network, NULL, counting(f, SHAPE(1, 1, 4, 4)),
                              fixture_input(f, INFO(ULNA_FLOAT32, 1, 4), box), INTEGERS(f, batch),
                              &desc);
}

static void roi_align_and_pooling(void **state) {
    fixture *f = *state;
    const float box[] = {1, 0.5F, 6, 5};
    const ulna_shape *shape = SHAPE(1, 1, 2, 2);
    expect_near(f, region(f, box, 0, ULNA_ROI_AVERAGE, 0), shape,
                FLOATS(1.875F, 3.125F, 6.375F, 7.625F));
    expect_near(f, region(f, box, 0, ULNA_ROI_AVERAGE, 2), shape,
                FLOATS(4.375F, 5.625F, 8.875F, 10.125F));
    expect_near(f, region(f, box, 0, ULNA_ROI_MAX, 2), shape,
                FLOATS(3.68164F, 5.09766F, 5.71289F, 7.32422F));
    expect_near(f, region(f, box, 0, ULNA_ROI_MAX_POOL, 0), shape, FLOATS(6, 7, 14, 15));
    // Each bin has 1,000 samples a side, and those from -1 to 4 read lines 0, 0, 1, 2, 3 and 3.
    const ulna_tensor *far =
        fixture_run(f, region(f, FLOATS(-1002, -1002, 2998, 2998), 0, ULNA_ROI_AVERAGE, 0));
    expect_floats(far, shape, FLOATS(270e-6F, 0, 0, 0), 1e-9F);
    fixture_restart(f);
    expect_bad_data(f, region(f, box, 1, ULNA_ROI_AVERAGE, 0), "index 1");
    expect_bad_data(f, region(f, FLOATS(0, 0, 1e30F, 1), 0, ULNA_ROI_AVERAGE, 0), "samples a bin");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_resize),
        FIXTURE_TEST(each_convention_at_a_ratio_that_is_not_whole),
        FIXTURE_TEST(a_region_may_leave_the_input),
        FIXTURE_TEST(resize_infers_sizes_or_refuses),
        FIXTURE_TEST(quantised_resize_rounds_ties_to_even),
        FIXTURE_TEST(grid_sample_in_each_mode),
        FIXTURE_TEST(roi_align_and_pooling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
