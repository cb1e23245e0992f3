// The kernels' paths and values that the conformance run's small, ordinary tensors do not reach.
#include "harness.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <string.h>

#define CLOSE 1e-5F
#define BYTE(...) QUANTIZED(ULNA_INT8, 0.03F, -7, __VA_ARGS__)

static const ulna_tensor *reduce(fixture *f, const ulna_tensor *x, ulna_reduction function,
                                 const ulna_tensor *axes) {
    return ulna_add_reduce(f->network, NULL, x, axes, &(ulna_reduce_desc){function});
}

static const ulna_tensor *rescaled(fixture *f, const ulna_tensor *y, float scale, int32_t zero) {
    return ulna_encode_as(f->network, y, y->type, &(ulna_quantization){scale, zero});
}

static void any_count_of_channels_convolves(void **state) {
    fixture *f = *state;
    for (int64_t channels = 1; channels <= 5; channels++) {
        const ulna_tensor *x = random_input(f, FLOAT(1, 5, 3, channels));
        fixture_output(f, add_conv(f, x, 6 - channels, 1));
        expect_like_ref(f, add_conv(f, x, channels, (int32_t)channels), CLOSE);
    }
}

static void any_count_of_channels_broadcasts_on_either_side(void **state) {
    fixture *f = *state;
    for (int64_t channels = 1; channels <= 5; channels++) {
        const ulna_tensor *column = random_input(f, FLOAT(1, 10, 1));
        const ulna_tensor *whole = random_input(f, FLOAT(1, 10, channels));
        fixture_output(f, ulna_add_binary(f->network, NULL, ULNA_SUB, column, whole));
        expect_like_ref(f, ulna_add_binary(f->network, NULL, ULNA_SUB, whole, column), 0);
    }
}

static void float16_layers_sum_in_float32(void **state) {
    fixture *f = *state;
    const ulna_tensor_info *info = FLOAT(1, 12, 12, 3);
    float *values = random_elements(info);
    for (int i = 0; i < 12 * 12 * 3; i++) {
        values[i] = rintf(1000 + (300 * values[i])); // whose sums and squares overflow a half
    }
    const ulna_tensor *x = fixture_input(f, info, values);
    const ulna_local_response_norm_desc across = {{1, {-1}}, 3, 1, 1e-4F, 0.75F};
    fixture_output(f, ulna_add_local_response_norm(f->network, NULL, x, &across));
    fixture_output(f, ulna_add_group_norm(f->network, NULL, x, NULL, NULL,
                                          &(ulna_group_norm_desc){.epsilon = 1e-5F}));
    f->options.precision = ULNA_PRECISION_FP16;
    expect_like_ref(f, reduce(f, x, ULNA_REDUCE_MEAN, INTEGERS(f, 1, 2)), 1e-3F);
}

static void saturating_functions_stay_in_range(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, FLOAT(6), FLOATS(-6e4F, -100, -12, 12, 100, 6e4F));
    const ulna_unary_function functions[] = {ULNA_TANH, ULNA_GELU_TANH, ULNA_MISH};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        fixture_output(f, add_unary(f, functions[i], x));
    }
    f->options.precision = ULNA_PRECISION_FP16;
    expect_like_ref(f, NULL, 1e-3F);
}

static void a_finite_result_stays_finite_at_the_ends_of_the_range(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, FLOAT(4), FLOATS(0, 1, -90, 3e38F));
    const ulna_tensor *guarded = ulna_add_binary(
        f->network, NULL, ULNA_ADD, add_unary(f, ULNA_RELU, x), ulna_add_float(f->network, 1e-38F));
    fixture_output(f, add_unary(f, ULNA_LOG, guarded));
    fixture_output(f, add_unary(f, ULNA_LOG, add_unary(f, ULNA_SIGMOID, x)));
    fixture_output(f, add_unary(f, ULNA_HARD_SWISH, x));
    fixture_run(f, NULL);
    expect_floats(ulna_session_output(f->session, 0), SHAPE(4),
                  FLOATS(-87.49823F, 0, -87.49823F, 88.59685F), CLOSE);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(4),
                  FLOATS(-0.693147F, -0.313262F, -90, 0), CLOSE);
    expect_floats(ulna_session_output(f->session, 2), SHAPE(4), FLOATS(0, 2 / 3.0F, 0, 3e38F),
                  CLOSE);
}

// Three channels are padded to four, and a work-item's tile spans several pixels and columns.
static void infinity_and_nan_reach_only_the_outputs_that_read_them(void **state) {
    fixture *f = *state;
    float *values = random_elements(FLOAT(1, 7, 7, 3));
    values[0] = INFINITY;
    values[(7 * 7 * 3) - 1] = NAN;
    const ulna_tensor *x = fixture_input(f, FLOAT(1, 7, 7, 3), values);
    fixture_output(f, add_conv(f, x, 3, 3));
    fixture_output(f, add_conv(f, x, 6, 3));
    expect_like_ref(f, add_conv(f, x, 5, 1), CLOSE);
}

// The kernel multiplies a weight by 0 where a tap falls between two inputs.
static void a_transposed_convolution_with_an_infinite_weight_is_passed_on(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, FLOAT(1, 2, 1), FLOATS(1, 2));
    const ulna_tensor *w = fixture_constant(f, FLOAT(1, 2, 1), FLOATS(INFINITY, 3));
    const ulna_conv_transpose_desc desc = {.window.strides = {2}};
    f->options.backends = "opencl,ref";
    f->options.no_simplify = true;
    const ulna_tensor *y =
        fixture_run(f, ulna_add_conv_transpose(f->network, NULL, x, w, NULL, NULL, &desc));
    expect_floats(y, SHAPE(1, 4, 1), FLOATS(INFINITY, 3, INFINITY, 6), 0);
    assert_non_null(
        strstr(ulna_model_report(f->model)->placements[0]->refusals[0]->reason, "not finite"));
}

static const ulna_tensor *attend(fixture *f, int64_t key_count, const ulna_tensor *mask,
                                 const ulna_tensor *offset) {
    const ulna_tensor *queries = random_input(f, FLOAT(2, 3, 2 * 4));
    const ulna_tensor *keys = random_input(f, FLOAT(2, 1, key_count, 4));
    const ulna_tensor *values = random_input(f, FLOAT(2, key_count, 68)); // past one slice
    const ulna_attention_desc desc = {2, 1, .causal = offset != NULL};
    return ulna_add_attention(f->network, NULL, queries, keys, values, mask, offset, &desc);
}

static void any_input_of_attention_stretches_the_others(void **state) {
    fixture *f = *state;
    for (int whole = 0; whole < 4; whole++) {
        const ulna_tensor *q = random_input(f, whole == 0 ? FLOAT(2, 3, 6, 4) : FLOAT(1, 1, 1, 4));
        const ulna_tensor *k = random_input(f, whole == 1 ? FLOAT(2, 3, 5, 4) : FLOAT(1, 1, 1, 4));
        const ulna_tensor *v = random_input(f, whole == 2 ? FLOAT(2, 3, 5, 4) : FLOAT(1, 1, 5, 4));
        const ulna_tensor *mask = random_input(f, whole == 3 ? FLOAT(2, 3, 6, 5) : FLOAT(5));
        const ulna_attention_desc desc = {.broadcasts = 1};
        expect_like_ref(f, ulna_add_attention(f->network, NULL, q, k, v, mask, NULL, &desc), CLOSE);
    }
}

// 757 is prime, and none of the limits but 1 is a power of two.
static void groups_keep_to_the_limit_of_each_kernel(void **state) {
    fixture *f = *state;
    const size_t limits[] = {1, 24, 200};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        watched->largest_group = limits[i];
        const ulna_tensor *x = random_input(f, FLOAT(1, 757));
        const ulna_tensor *image = random_input(f, FLOAT(1, 5, 4, 17));
        const ulna_tensor *matrix = random_input(f, FLOAT(17, 35));
        const ulna_normalize_desc norm = {ULNA_NORM_MEAN_VARIANCE, {1, {-1}}, 1e-5F};
        fixture_output(f, add_softmax(f, x, -1));
        fixture_output(f, ulna_add_normalize(f->network, NULL, x, NULL, NULL, &norm));
        fixture_output(f, add_unary(f, ULNA_RELU, x));
        fixture_output(f, reduce(f, image, ULNA_REDUCE_MEAN, INTEGERS(f, 1, 2)));
        fixture_output(f, ulna_add_transpose(f->network, NULL, matrix, NULL));
        fixture_output(f, attend(f, 19, NULL, NULL));
        expect_like_ref(f, add_conv(f, image, 4, 1), CLOSE);
    }
}

static void long_lines_are_reduced_in_chunks(void **state) {
    fixture *f = *state;
    const ulna_pool_desc global = {ULNA_POOL_AVERAGE, .global = true};
    const ulna_tensor *bytes = random_input(f, BYTE(1, 47, 45, 4));
    fixture_output(f, rescaled(f, ulna_add_pool(f->network, NULL, bytes, &global), 1e-3F, -90));
    fixture_run(f,
                reduce(f, random_input(f, FLOAT(3, 2, 701)), ULNA_REDUCE_MEAN, INTEGERS(f, 0, 2)));
    assert_int_equal(watched->counts[SPY_LAUNCH], 4);
    expect_outputs_of_ref(f, NULL, CLOSE);
}

static void a_large_mean_costs_a_norm_no_precision(void **state) {
    fixture *f = *state;
    float *values = random_elements(FLOAT(2, 300));
    for (int i = 0; i < 2 * 300; i++) {
        values[i] += 1e4F;
    }
    const ulna_tensor *x = fixture_input(f, FLOAT(2, 300), values);
    const ulna_tensor *scale = random_constant(f, FLOAT(2, 1));
    const ulna_tensor *bias = random_input(f, FLOAT(2, 300));
    const ulna_normalize_desc norm = {ULNA_NORM_MEAN_VARIANCE, {1, {-1}}};
    expect_like_ref(f, ulna_add_normalize(f->network, NULL, x, scale, bias, &norm), CLOSE);
}

static void quantised_softmax_has_the_bits_of_ref(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, BYTE(150, 9));
    fixture_output(f, rescaled(f, add_softmax(f, x, 1), 1 / 256.0F, -128));
    expect_like_ref(f, rescaled(f, add_softmax(f, x, 0), 1.7e-4F, -100), 0);
}

static void nan_and_ties_are_treated_as_in_ref(void **state) {
    fixture *f = *state;
    const float values[] = {1, NAN, 3,     NAN, 2,   2,   0,   3,   -0.0F, 0,   -1,  -0.0F,
                            0, -2,  -0.0F, -2,  NAN, NAN, NAN, NAN, NAN,   NAN, NAN, NAN};
    const ulna_tensor *x = fixture_input(f, FLOAT(3, 8, 1), values);
    for (int form = 0; form < 4; form++) {
        const ulna_arg_reduce_desc desc = {ULNA_REDUCE_MIN + (form % 2), 1, .last = form / 2};
        fixture_output(f, ulna_add_arg_reduce(f->network, NULL, x, &desc));
    }
    const ulna_pool_desc pairs = {ULNA_POOL_MAX, .size = {2}, .window.pads_before = {2}};
    fixture_output(f, ulna_add_pool(f->network, NULL, x, &pairs));
    expect_like_ref(f, reduce(f, x, ULNA_REDUCE_MAX, INTEGERS(f, 1)), 0);
}

static void a_query_that_sees_no_key_gives_zeros(void **state) {
    fixture *f = *state;
    const ulna_tensor *offsets =
        fixture_input(f, INFO(ULNA_INT64, 2), ARRAY(int64_t, -2, INT64_MAX));
    const ulna_tensor *mask = fixture_input(f, FLOAT(3, 1), FLOATS(0, -INFINITY, 1));
    const ulna_tensor *y = fixture_run(f, attend(f, 21, mask, offsets));
    assert_true(((const float *)y->data)[0] == 0);
    expect_outputs_of_ref(f, NULL, CLOSE);
}

static void transposing_tiles_cover_ragged_sides(void **state) {
    fixture *f = *state;
    const ulna_tensor *floats = random_input(f, FLOAT(2, 33, 2, 18));
    const ulna_tensor *bytes = random_input(f, BYTE(16, 45, 2)); // which move in pairs
    fixture_output(f, ulna_add_transpose(f->network, NULL, floats, INTEGERS(f, 3, 0, 2, 1)));
    expect_like_ref(f, ulna_add_transpose(f->network, NULL, bytes, INTEGERS(f, 1, 0, 2)), 0);
}

static void a_crop_is_filled_outside_the_input(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, BYTE(1, 3, 4, 3, 4));
    const ulna_tensor *region =
        fixture_constant(f, FLOAT(6), FLOATS(-0.3F, 0.2F, 0, 0.9F, 1.4F, 1));
    for (int linear = 0; linear < 2; linear++) {
        const ulna_resize_desc desc = {{3, {1, 2, 3}}, linear, ULNA_CROP, .outside_value = 1.5F};
        fixture_output(
            f, ulna_add_resize(f->network, NULL, x, INTEGERS(f, 5, 6, 2), NULL, region, &desc));
    }
    expect_like_ref(f, NULL, 0);
}

static void padding_takes_any_value_and_an_empty_input(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, BYTE(3, 2, 4));
    const ulna_tensor *empty = random_input(f, BYTE(2, 0, 4));
    const ulna_tensor *value = random_input(f, BYTE(1));
    const ulna_tensor *pads = INTEGERS(f, 7, -1, 0, 1, 2, 0);
    const ulna_tensor *one = ulna_add_float(f->network, 1);
    const ulna_tensor *vast = random_input(f, BYTE(0, (int64_t)1 << 32));
    const ulna_tensor *crop = INTEGERS(f, 1, 4 - ((int64_t)1 << 32), 0, 0);
    fixture_output(f, ulna_add_pad(f->network, NULL, vast, crop, one, NULL, ULNA_PAD_CONSTANT));
    fixture_output(f, ulna_add_pad(f->network, NULL, x, pads, NULL, NULL, ULNA_PAD_REFLECT));
    fixture_output(f, ulna_add_pad(f->network, NULL, x, pads, value, NULL, ULNA_PAD_CONSTANT));
    expect_like_ref(f, ulna_add_pad(f->network, NULL, empty, pads, one, NULL, ULNA_PAD_CONSTANT),
                    0);
}

static void a_pooling_window_may_overhang(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, FLOAT(2, 2, 5, 4));
    ulna_pool_desc desc = {.size = {3, 2}, .window.strides = {2, 2}, .may_overhang = true};
    desc.function = ULNA_POOL_MAX;
    fixture_output(f, ulna_add_pool(f->network, NULL, x, &desc));
    desc.function = ULNA_POOL_AVERAGE;
    expect_like_ref(f, ulna_add_pool(f->network, NULL, x, &desc), CLOSE);
}

static void an_empty_image_convolves_to_its_bias(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, FLOAT(2, 0, 3, 4));
    const ulna_tensor *dense = random_constant(f, FLOAT(4, 3, 3, 4));
    const ulna_tensor *single = random_constant(f, FLOAT(4, 3, 3, 1));
    const ulna_tensor *bias = random_constant(f, FLOAT(4));
    ulna_conv_desc desc = {.window = {.pads_before = {2, 1}, .pads_after = {2, 1}}};
    fixture_output(f, ulna_add_conv(f->network, NULL, x, dense, bias, &desc));
    desc.groups = 4;
    fixture_output(f, ulna_add_conv(f->network, NULL, x, single, bias, &desc));
    expect_like_ref(f, ulna_add_conv_transpose(f->network, NULL, x, dense, bias, NULL, NULL), 0);
}

static void an_empty_axis_or_a_scalar_is_reduced(void **state) {
    fixture *f = *state;
    const ulna_tensor *empty = random_input(f, FLOAT(2, 0));
    const ulna_tensor *one = random_input(f, &(ulna_tensor_info){ULNA_FLOAT32});
    const ulna_reduce_desc mean = {ULNA_REDUCE_MEAN};
    const ulna_arg_reduce_desc largest = {ULNA_REDUCE_MAX, -1};
    fixture_output(f, ulna_add_reduce(f->network, NULL, empty, INTEGERS(f, -1), &mean));
    fixture_output(f, ulna_add_reduce(f->network, NULL, one, INTEGERS(f, -1), &mean));
    expect_like_ref(f, ulna_add_arg_reduce(f->network, NULL, one, &largest), 0);
}

static void many_parts_are_joined_and_cut(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[9];
    for (int64_t i = 0; i < 9; i++) {
        parts[i] = (i % 3 ? random_input : random_constant)(f, FLOAT(2, i % 4, 2));
    }
    const ulna_tensor *whole = ulna_add_concat(f->network, NULL, parts, 9, 1);
    ulna_add_split(f->network, NULL, whole, INTEGERS(f, 5, 0, 7), 1, parts, 3);
    fixture_output(f, parts[0]);
    expect_like_ref(f, parts[2], 0);
}

static void an_index_outside_its_axis_fails_the_run(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, BYTE(3, 2, 5));
    const ulna_tensor *indexes = fixture_input(f, INFO(ULNA_INT64, 3), ARRAY(int64_t, -3, 2, 0));
    fixture_run(f, ulna_add_gather(f->network, NULL, x, indexes, NULL));
    expect_outputs_of_ref(f, NULL, 0);
    const int64_t outside[] = {-4, 3, INT64_MIN, ((int64_t)1 << 32) + 1};
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++) {
        f->feeds[1] = ARRAY(int64_t, 0, outside[i], 0);
        feed(f, f->session, NULL);
        expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA, "out of range");
    }
}

static const ulna_tensor *dense(fixture *f, const ulna_tensor *x, int64_t outputs) {
    const ulna_tensor *w = random_constant(f, FLOAT(outputs, 1, 1, x->shape.dims[3]));
    return ulna_add_conv(f->network, NULL, x, w, random_constant(f, FLOAT(outputs)), NULL);
}

// In the last form one gate serves two images, so the scaling runs apart.
static void squeezed_channels_excite_an_image_in_one_launch(void **state) {
    fixture *f = *state;
    for (int form = 0; form < 3; form++) {
        watched->largest_group = form == 1 ? 4 : 0;
        watched->counts[SPY_LAUNCH] = 0;
        const ulna_tensor *x = random_input(f, FLOAT(2, 11, 13, 132));
        const ulna_tensor *pooled = random_input(f, FLOAT(form == 2 ? 1 : 2, 1, 1, 132));
        const ulna_tensor *hidden = add_unary(f, ULNA_SILU, dense(f, pooled, 5));
        const ulna_tensor *gate = add_unary(f, ULNA_SIGMOID, dense(f, hidden, 132));
        fixture_run(f, ulna_add_binary(f->network, NULL, ULNA_MUL, x, gate));
        assert_int_equal(watched->counts[SPY_LAUNCH], form == 2 ? 2 : 1);
        expect_outputs_of_ref(f, NULL, CLOSE);
        fixture_restart(f);
    }
}

static void windows_slide_through_a_volume(void **state) {
    fixture *f = *state;
    const ulna_window window = {.strides = {2, 1, 2}, .dilations = {1, 2}, .pads_before = {1, 2}};
    const ulna_tensor *x = random_input(f, FLOAT(2, 4, 3, 5, 4));
    const ulna_tensor *w = random_constant(f, FLOAT(4, 3, 2, 2, 4));
    const ulna_pool_desc average = {ULNA_POOL_AVERAGE, .size = {3, 2, 2}, .window = window};
    fixture_output(f, ulna_add_pool(f->network, NULL, x, &average));
    fixture_output(
        f, ulna_add_conv(f->network, NULL, x, w, NULL, &(ulna_conv_desc){.window = window}));
    const ulna_conv_transpose_desc desc = {.window = window};
    expect_like_ref(f, ulna_add_conv_transpose(f->network, NULL, x, w, NULL, NULL, &desc), CLOSE);
}

static void a_grid_may_point_anywhere(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = random_input(f, FLOAT(1, 3, 4, 4));
    const ulna_tensor *grid = fixture_input(
        f, FLOAT(1, 1, 5, 2), FLOATS(0.3F, -0.9F, 1.2F, -7.5F, NAN, 0, INFINITY, 0.5F, -1, 3e9F));
    for (int form = 0; form < 6; form++) {
        const ulna_grid_sample_desc desc = {
            .interpolation = ULNA_SAMPLE_LINEAR, .padding = form / 2, .align_corners = form % 2};
        fixture_output(f, ulna_add_grid_sample(f->network, NULL, x, grid, &desc));
    }
    expect_like_ref(f, NULL, CLOSE);
}

// The device is posed in a runtime of its own, since a runtime asks about it only once.
static void a_mobile_gpu_keeps_to_small_tiles(void **state) {
    (void)state;
    void *own = NULL;
    assert_int_equal(fixture_setup(&own), 0);
    start_opencl_test(&own);
    fixture *f = own;
    watched->posed_query = CL_DEVICE_NAME;
    watched->posed_answer = "Mali-G610";
    watched->posed_size = sizeof "Mali-G610";
    f->options.backend_options = &(ulna_option){"opencl.tuning", .value.text = "full"};
    f->options.backend_option_count = 1;
    watched->quickest_finish = 1;
    fixture_output(f, ulna_add_transpose(f->network, NULL, random_input(f, FLOAT(17, 35)), NULL));
    expect_like_ref(f, add_conv(f, random_input(f, FLOAT(1, 5, 3, 4)), 4, 4), CLOSE);
    // Tuning waits for each of the three tiles of up to four pixels, and a first run for each
    // layer.
    assert_int_equal(watched->counts[SPY_FINISH], 3 + 2);
    fixture_teardown(&own);
}

// Each choice has padding of its own, so that no earlier result is recalled for it.
static void run_tuned(fixture *f, int32_t groups, bool in_bytes, size_t choice) {
    enum { CHANNELS = 8, PADDING = 5 };
    const int32_t top = (int32_t)choice / PADDING;
    const int32_t left = (int32_t)choice % PADDING;
    const ulna_conv_desc desc = {
        .window = {.pads_before = {top, left}, .pads_after = {PADDING - top, PADDING - left}},
        .groups = groups};
    fixture_restart(f);
    const ulna_tensor_info element = *(in_bytes ? BYTE(1) : FLOAT(1));
    const ulna_tensor_info image = {element.type, ULNA_SHAPE(1, 2, 2, CHANNELS),
                                    element.quantization};
    const ulna_tensor_info taps = {element.type, ULNA_SHAPE(CHANNELS, 3, 3, CHANNELS / groups),
                                   element.quantization};
    const ulna_tensor *x = random_input(f, &image);
    const ulna_tensor *y =
        ulna_add_conv(f->network, NULL, x, random_constant(f, &taps), NULL, &desc);
    watched->counts[SPY_FINISH] = 0;
    watched->quickest_finish = choice + 1;
    fixture_run(f, in_bytes ? rescaled(f, y, 0.5F, 3) : y);
}

// The spy makes each tile in turn seem the fastest. Tuning waits once for each, and the run once.
static void every_tile_is_right(void **state) {
    fixture *f = *state;
    f->options.backend_options = &(ulna_option){"opencl.tuning", .value.text = "full"};
    f->options.backend_option_count = 1;
    for (int form = 0; form < 4; form++) {
        const void *programs[32];
        size_t count = 1;
        for (size_t choice = 0; choice < count; choice++) {
            run_tuned(f, form % 2 ? 8 : 1, form / 2, choice);
            count = watched->counts[SPY_FINISH] - 1;
            assert_in_range(count, 4, sizeof programs / sizeof *programs);
            expect_outputs_of_ref(f, NULL, CLOSE);
            programs[choice] = watched->last_program;
            for (size_t earlier = 0; earlier < choice; earlier++) {
                assert_ptr_not_equal(programs[earlier], programs[choice]);
            }
        }
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        OPENCL_TEST(any_count_of_channels_convolves),
        OPENCL_TEST(any_count_of_channels_broadcasts_on_either_side),
        OPENCL_TEST(float16_layers_sum_in_float32),
        OPENCL_TEST(saturating_functions_stay_in_range),
        OPENCL_TEST(any_input_of_attention_stretches_the_others),
        OPENCL_TEST(a_finite_result_stays_finite_at_the_ends_of_the_range),
        OPENCL_TEST(infinity_and_nan_reach_only_the_outputs_that_read_them),
        OPENCL_TEST(a_transposed_convolution_with_an_infinite_weight_is_passed_on),
        OPENCL_TEST(groups_keep_to_the_limit_of_each_kernel),
        OPENCL_TEST(long_lines_are_reduced_in_chunks),
        OPENCL_TEST(a_large_mean_costs_a_norm_no_precision),
        OPENCL_TEST(quantised_softmax_has_the_bits_of_ref),
        OPENCL_TEST(nan_and_ties_are_treated_as_in_ref),
        OPENCL_TEST(a_query_that_sees_no_key_gives_zeros),
        OPENCL_TEST(transposing_tiles_cover_ragged_sides),
        OPENCL_TEST(a_crop_is_filled_outside_the_input),
        OPENCL_TEST(padding_takes_any_value_and_an_empty_input),
        OPENCL_TEST(a_pooling_window_may_overhang),
        OPENCL_TEST(an_empty_image_convolves_to_its_bias),
        OPENCL_TEST(an_empty_axis_or_a_scalar_is_reduced),
        OPENCL_TEST(many_parts_are_joined_and_cut),
        OPENCL_TEST(an_index_outside_its_axis_fails_the_run),
        OPENCL_TEST(squeezed_channels_excite_an_image_in_one_launch),
        OPENCL_TEST(windows_slide_through_a_volume),
        OPENCL_TEST(a_grid_may_point_anywhere),
        OPENCL_TEST(a_mobile_gpu_keeps_to_small_tiles),
        OPENCL_TEST(every_tile_is_right),
    };
    return run_opencl_tests(argc, argv, tests, sizeof tests / sizeof *tests);
}
