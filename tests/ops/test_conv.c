// Convolutions, plain and transposed. Expected values are worked by hand.
#include "support/fixture.h"

#include <string.h>

static const float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static const float ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
static const float tens[] = {1, 10, 100, 1000};

// The input is 1, 2, 3 and so on.
static const ulna_tensor *add_ramp(fixture *f, const ulna_shape *shape) {
    fixture_restart(f);
    return fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, ramp);
}

static const ulna_tensor *add_conv(fixture *f, const ulna_shape *input, const ulna_shape *shape,
                                   const float *weights, ulna_conv_desc desc) {
    const ulna_tensor *x = add_ramp(f, input);
    return ulna_add_conv(f->network, NULL, x,
                         fixture_constant(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, weights),
                         NULL, &desc);
}

static void arm_nn_convolution2d(void **state) {
    fixture *f = *state;
    const ulna_shape *image = SHAPE(1, 3, 3, 1);
    const ulna_shape *filter = SHAPE(1, 2, 2, 1);
    const ulna_tensor *y = add_conv(f, image, filter, tens, (ulna_conv_desc){0});
    assert_int_equal(ulna_layer_macs(y->producer), 16);
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 2, 1), FLOATS(5421, 6532, 8754, 9865), 0);
    y = add_conv(f, image, filter, tens, (ulna_conv_desc){.window.dilations = {2, 1}});
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 2, 1), FLOATS(8721, 9832), 0);
    y = add_conv(f, image, filter, tens,
                 (ulna_conv_desc){
                     .window = {.strides = {2, 2}, .pads_before = {1, 0}, .pads_after = {0, 1}}});
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 2, 1), FLOATS(2100, 300, 8754, 906), 0);
}

static void same_padding_puts_an_odd_pad_on_the_chosen_side(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = add_conv(f, SHAPE(1, 3, 1), SHAPE(1, 2, 1), tens,
                                    (ulna_conv_desc){.window.padding = ULNA_PADDING_SAME});
    expect_floats(fixture_run(f, y), SHAPE(1, 3, 1), FLOATS(21, 32, 3), 0);
    y = add_conv(f, SHAPE(1, 3, 1), SHAPE(1, 2, 1), tens,
                 (ulna_conv_desc){.window.padding = ULNA_PADDING_SAME_LOWER});
    expect_floats(fixture_run(f, y), SHAPE(1, 3, 1), FLOATS(10, 21, 32), 0);
}

static void channels_first_moves_the_weights_too(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = add_ramp(f, SHAPE(1, 2, 1, 3));
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2, 1, 2), FLOATS(1, 10, 100, 1000, 1, 0, 0, 0));
    const ulna_tensor *bias = fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(0.5F, -1));
    const ulna_tensor *y =
        ulna_add_conv(f->network, NULL, x, weights, bias, &(ulna_conv_desc){ULNA_CHANNELS_FIRST});
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 1, 2), FLOATS(5421.5F, 6532.5F, 0, 1), 0);
}

static void arm_nn_depthwise_convolution2d(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        add_conv(f, SHAPE(2, 1, 1, 2), SHAPE(4, 1, 1, 1), tens, (ulna_conv_desc){.groups = 2});
    expect_floats(fixture_run(f, y), SHAPE(2, 1, 1, 4), FLOATS(1, 10, 200, 2000, 3, 30, 400, 4000),
                  0);
    y = add_conv(f, SHAPE(1, 2, 1, 2), SHAPE(2, 1, 1, 2), tens,
                 (ulna_conv_desc){ULNA_CHANNELS_FIRST, .groups = 2});
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 1, 1), FLOATS(21, 4300), 0);
}

static void groups_take_adjacent_channels(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        add_conv(f, SHAPE(1, 1, 4), SHAPE(2, 1, 2), tens, (ulna_conv_desc){.groups = 2});
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 2), FLOATS(21, 4300), 0);
}

static void arm_nn_convolution3d(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = add_conv(f, SHAPE(1, 3, 2, 2, 1), SHAPE(1, 2, 1, 2, 1), tens,
                                    (ulna_conv_desc){.window.dilations = {2, 1, 1}});
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 2, 1, 1), FLOATS(10921, 13143), 0);
    y = add_conv(f, SHAPE(1, 2, 1, 1, 2), SHAPE(1, 2, 1, 1, 2), tens,
                 (ulna_conv_desc){ULNA_CHANNELS_FIRST, .window.pads_after = {0, 0, 1}});
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 1, 1, 2), FLOATS(4321, 402), 0);
}

static void quantised_padding_is_the_zero_point(void **state) {
    fixture *f = *state;
    int8_t zeros[4];
    memset(zeros, -128, sizeof zeros);
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT8, 0.5F, -128, 1, 2, 2, 1), zeros);
    const ulna_tensor *weights =
        fixture_constant(f, QUANTIZED(ULNA_INT8, 2, 0, 1, 2, 2, 1), ARRAY(int8_t, 1, 2, 3, 4));
    const ulna_tensor *bias = fixture_constant(f, INFO(ULNA_INT32, 1), ARRAY(int32_t, 3));
    const ulna_tensor *y = ulna_add_conv(f->network, NULL, x, weights, bias,
                                         &(ulna_conv_desc){.window.padding = ULNA_PADDING_SAME});
    expect_bytes(fixture_run(f, y), ULNA_INT8, SHAPE(1, 2, 2, 1),
                 ARRAY(int8_t, -122, -122, -122, -122));
}

static void a_float_input_takes_weights_quantised_by_channel(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = add_ramp(f, SHAPE(1, 1, 1, 2));
    const ulna_tensor_info info = {
        ULNA_INT8, ULNA_SHAPE(2, 1, 1, 2), {.count = 2, .scales = FLOATS(0.5F, 100)}};
    const ulna_tensor *y =
        ulna_add_conv(f->network, NULL, x, fixture_constant(f, &info, ARRAY(int8_t, 1, 2, 3, -4)),
                      NULL, &(ulna_conv_desc){0});
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 1, 2), FLOATS(2.5F, -500), 0);
}

// Of a ramp with the taps 1, 10 and 100, along the width. A `size` of 0 is left out.
static const ulna_tensor *run_transposed(fixture *f, int64_t width, int64_t size,
                                         ulna_conv_transpose_desc desc) {
    const ulna_tensor *x = add_ramp(f, SHAPE(1, 1, width, 1));
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 3, 1), tens);
    return fixture_run(f, ulna_add_conv_transpose(f->network, NULL, x, weights, NULL,
                                                  size ? INTEGERS(f, 1, size) : NULL, &desc));
}

static void arm_nn_transpose_convolution2d(void **state) {
    ulna_conv_transpose_desc desc = {.window.strides = {1, 2}};
    expect_floats(run_transposed(*state, 2, 0, desc), SHAPE(1, 1, 5, 1),
                  FLOATS(1, 10, 102, 20, 200), 0);
    expect_floats(run_transposed(*state, 3, 8, desc), SHAPE(1, 1, 8, 1),
                  FLOATS(1, 10, 102, 20, 203, 30, 300, 0), 0);
    desc.window.padding = ULNA_PADDING_SAME;
    expect_floats(run_transposed(*state, 2, 0, desc), SHAPE(1, 1, 4, 1), FLOATS(1, 10, 102, 20), 0);
    expect_floats(run_transposed(*state, 2, 3, desc), SHAPE(1, 1, 3, 1), FLOATS(10, 102, 20), 0);
    desc = (ulna_conv_transpose_desc){
        .window = {.dilations = {1, 2}, .pads_before = {0, 1}, .pads_after = {0, 2}},
        .output_padding = {0, 1}};
    expect_floats(run_transposed(*state, 2, 0, desc), SHAPE(1, 1, 4, 1), FLOATS(2, 10, 20, 100), 0);
}

static void transposed_same_keeps_the_size_at_stride_one(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = add_ramp(f, SHAPE(1, 1, 2, 2));
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 3, 3), ones);
    const ulna_conv_transpose_desc desc = {ULNA_CHANNELS_FIRST,
                                           .window.padding = ULNA_PADDING_SAME};
    expect_floats(
        fixture_run(f, ulna_add_conv_transpose(f->network, NULL, x, weights, NULL, NULL, &desc)),
        SHAPE(1, 1, 2, 2), FLOATS(10, 10, 10, 10), 0);
}

static void unknown_sizes_stay_unknown(void **state) {
    const ulna_tensor *y = add_conv(*state, SHAPE(ULNA_UNKNOWN, ULNA_UNKNOWN, 5, 1),
                                    SHAPE(2, 1, 2, 1), tens, (ulna_conv_desc){0});
    assert_true(ulna_shape_equal(&y->shape, SHAPE(ULNA_UNKNOWN, ULNA_UNKNOWN, 4, 2)));
}

static void refuses_windows_and_groups_that_do_not_fit(void **state) {
    const struct {
        ulna_conv_desc desc;
        const char *message;
    } cases[] = {
        {{.groups = 2}, "the input has 1 channels"},
        {{.window.strides = {-1}}, "must be positive"},
        {{.window.strides = {1, 2}}, "spatial axis 1"},
        {{.window.pads_after = {-1}}, "cannot be negative"},
        {{.window.dilations = {SIZE_MAX > UINT32_MAX ? INT32_MAX : 1 << 26}}, "the window spans"},
        {{.window = {.padding = ULNA_PADDING_SAME, .pads_before = {1}}}, "together with"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        add_conv(*state, SHAPE(1, 3, 1), SHAPE(2, 2, 1), tens, cases[i].desc);
        expect_refused(*state, cases[i].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_convolution2d),
        FIXTURE_TEST(same_padding_puts_an_odd_pad_on_the_chosen_side),
        FIXTURE_TEST(channels_first_moves_the_weights_too),
        FIXTURE_TEST(arm_nn_depthwise_convolution2d),
        FIXTURE_TEST(groups_take_adjacent_channels),
        FIXTURE_TEST(arm_nn_convolution3d),
        FIXTURE_TEST(quantised_padding_is_the_zero_point),
        FIXTURE_TEST(a_float_input_takes_weights_quantised_by_channel),
        FIXTURE_TEST(arm_nn_transpose_convolution2d),
        FIXTURE_TEST(transposed_same_keeps_the_size_at_stride_one),
        FIXTURE_TEST(unknown_sizes_stay_unknown),
        FIXTURE_TEST(refuses_windows_and_groups_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
