// Resize, GridSample and RoI align on `cpu`.
#include "backends/cpu/harness.h"

#include <math.h>

// Channels first, channels last, and volumes and signals in each layout.
static const ulna_axes axis_lists[] = {{2, {2, 3}}, {2, {1, 2}}, {3, {1, 2, 3}}, {3, {0, 1, 2}},
                                       {1, {3}},    {1, {2}},    {1, {1}},       {2, {0, 3}}};

static const ulna_tensor *draw_picture(trial *t, ulna_type type, bool is_quantized) {
    ulna_tensor_info info = {type, *SHAPE(draw(t, 1, 3), draw_size(t, 9, 8), draw_size(t, 20, 40),
                                          draw_channels(t, 40))};
    if (is_quantized) {
        info.quantization = draw_quantization(t, type, 1);
    }
    t->tolerance = 0;
    return draw_input(t, &info);
}

static const ulna_tensor *resize(trial *t, const ulna_tensor *x, ulna_resize_desc desc) {
    desc.axes = axis_lists[t->large ? 0 : draw(t, 0, 7)];
    int64_t sizes[3];
    float region[6];
    const int32_t count = desc.axes.count;
    for (int32_t i = 0; i < count; i++) {
        const int64_t own = x->shape.dims[desc.axes.values[i]];
        sizes[i] = draw(t, 0, 2) ? draw_size(t, 24, 70) : own * draw(t, 1, own > 20 ? 2 : 4);
        region[i] = 0.2F + random_float(&t->seed);
        region[count + i] = 0.8F + random_float(&t->seed);
    }
    return ulna_add_resize(t->network, NULL, x, ulna_add_integers(t->network, sizes, (size_t)count),
                           NULL,
                           desc.coordinates == ULNA_CROP
                               ? fixture_constant(t->f, INFO(ULNA_FLOAT32, 2 * count), region)
                               : NULL,
                           &desc);
}

static ulna_resize_desc draw_filter(trial *t) {
    ulna_resize_desc desc = {.cubic_a = -0.75F};
    desc.interpolation = draw_flag(t) ? ULNA_SAMPLE_CUBIC : ULNA_SAMPLE_LINEAR;
    desc.coordinates = (ulna_coordinates)draw(t, 0, ULNA_CROP);
    desc.antialias = draw_flag(t);
    desc.exclude_outside = draw_flag(t);
    return desc;
}

static const ulna_tensor *resize_nearest(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT32, ULNA_UINT8, ULNA_INT16, ULNA_INT64};
    const ulna_resize_desc desc = {.coordinates = (ulna_coordinates)(t->round % ULNA_CROP),
                                   .rounding = (ulna_nearest_rounding)draw(t, 0, 3)};
    return resize(t, draw_picture(t, types[t->round % 4], false), desc);
}

// An infinity reaches just the outputs that it does on `ref`.
static const ulna_tensor *resize_floats(trial *t) {
    const ulna_tensor *x = draw_picture(t, ULNA_FLOAT32, false);
    ulna_resize_desc desc = draw_filter(t);
    desc.outside_value = 3;
    if (t->round % 3 == 0) {
        ((float *)t->inputs[0].data)[ulna_tensor_count(x) / 2] = INFINITY;
    }
    return resize(t, x, desc);
}

static const ulna_tensor *resize_bytes(trial *t) {
    const bool is_quantized = t->round / 2 % 2;
    const ulna_tensor *x = draw_picture(t, t->round % 2 ? ULNA_INT8 : ULNA_UINT8, is_quantized);
    const ulna_tensor *y = resize(t, x, draw_filter(t));
    const ulna_quantization other = draw_quantization(t, ULNA_INT8, 1);
    return is_quantized ? ulna_encode_as(t->network, y, ULNA_INT8, &other) : y;
}

static const ulna_tensor *resize_between_casts(trial *t) {
    const ulna_type type = draw_flag(t) ? ULNA_INT8 : ULNA_UINT8;
    const ulna_tensor *x =
        ulna_add_cast(t->network, NULL, draw_picture(t, type, false), ULNA_FLOAT32);
    const ulna_tensor *y = resize(t, x, draw_filter(t));
    t->steps = 1;
    if (t->round % 3 == 0) {
        return y;
    }
    const float factor = t->round % 3 == 1 ? 1 + 0x1p-22F : -1.7F;
    y = ulna_add_binary(t->network, NULL, ULNA_MUL, y,
                        fixture_constant(t->f, INFO(ULNA_FLOAT32, 1), &factor));
    return ulna_add_cast(t->network, NULL, y, type);
}

// Some points are far outside, or not numbers.
static const ulna_tensor *grid_sample(trial *t) {
    static const float strange[] = {NAN, INFINITY, -INFINITY, 3e9F, -77.3F, 1, -1, 0};
    const int32_t axes = t->large ? 2 : draw(t, 1, 3);
    ulna_tensor_info image = {ULNA_FLOAT32, {axes + 2, {draw(t, 1, 2)}}};
    ulna_tensor_info points = image;
    for (int32_t axis = 1; axis <= axes; axis++) {
        image.shape.dims[axis] = draw_size(t, 9, 40);
        points.shape.dims[axis] = draw_size(t, 9, 40);
    }
    image.shape.dims[axes + 1] = draw(t, 0, 3) ? draw_channels(t, 16) : 1;
    points.shape.dims[axes + 1] = axes;
    const ulna_tensor *x = draw_input(t, &image);
    const ulna_tensor *grid = draw_input(t, &points);
    float *coordinates = t->inputs[1].data;
    for (size_t i = 0; i < ulna_tensor_count(grid); i++) {
        coordinates[i] = draw(t, 0, 15) ? coordinates[i] * 1.4F : strange[draw(t, 0, 7)];
    }
    const ulna_grid_sample_desc desc = {ULNA_CHANNELS_LAST, (ulna_interpolation)(t->round % 3),
                                        (ulna_grid_padding)(t->round / 3 % 3), t->round / 9 % 2};
    return ulna_add_grid_sample(t->network, NULL, x, grid, &desc);
}

// Some boxes are upside down, and some far larger than the image.
static const ulna_tensor *roi_align(trial *t) {
    const int32_t side = draw_size(t, 20, 40);
    const int32_t count = draw_size(t, 6, 20);
    const ulna_tensor *x =
        draw_input(t, INFO(ULNA_FLOAT32, 2, side, side + 3, draw_channels(t, 80)));
    const ulna_tensor *boxes = draw_input(t, INFO(ULNA_FLOAT32, count, 4));
    const ulna_tensor *batches = draw_input(t, INFO(ULNA_INT64, count));
    float *corners = t->inputs[1].data;
    for (int32_t i = 0; i < 4 * count; i++) {
        corners[i] =
            (corners[i] + (i % 4 < 2 ? 0.5F : 1.5F)) * (float)(draw(t, 0, 9) ? side : 30 * side);
        ((int64_t *)t->inputs[2].data)[i / 4] = draw(t, -2, 1);
    }
    ulna_roi_align_desc desc = {ULNA_CHANNELS_LAST, (ulna_roi_function)(t->round / 3 % 3),
                                .scales = {0.5F, 0.4F}, .half_pixel = t->round % 2};
    for (size_t i = 0; i < 2; i++) {
        desc.output_size[i] = draw(t, 2, 7);
        desc.samples[i] = draw(t, 0, 3);
    }
    return ulna_add_roi_align(t->network, NULL, x, boxes, batches, &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"resize_nearest", resize_nearest, 40}, {"resize_floats", resize_floats, 80},
        {"resize_bytes", resize_bytes, 40},     KERNEL_CASE(resize_between_casts),
        {"grid_sample", grid_sample, 54},       {"roi_align", roi_align, 27},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
