// Single layers that compute.
#include "conform/maker.h"

static const ulna_tensor *unary(maker *m) {
    ulna_unary_desc desc = {ULNA_ABS + m->variant};
    const ulna_unary_function f = desc.function;
    const bool has_two = f == ULNA_CLAMP || f == ULNA_LINEAR || f == ULNA_HARD_SIGMOID ||
                         f == ULNA_SCALED_TANH || f == ULNA_SELU;
    if (has_two || f == ULNA_LEAKY_RELU || f == ULNA_THRESHOLDED_RELU || f == ULNA_ELU) {
        desc.alpha = pick_real(m, -1, 0.5F);
        desc.beta = has_two ? pick_real(m, 0.5F, 1.5F) : 0;
    }
    const ulna_tensor *y = ulna_add_unary(m->network, NULL, input(m, some_shape(m, 0, 4)), &desc);
    return coin(m) ? rescaled(m, y) : y;
}

// A shape that broadcasts to this one.
static ulna_shape part_of(maker *m, const ulna_shape *shape) {
    ulna_shape part = {.rank = coin(m) ? shape->rank : pick(m, 0, shape->rank)};
    for (int32_t axis = 0; axis < part.rank; axis++) {
        part.dims[axis] = pick(m, 0, 3) ? shape->dims[axis + shape->rank - part.rank] : 1;
    }
    return part;
}

static const ulna_tensor *binary(maker *m) {
    const ulna_shape shape = some_shape(m, 0, 5);
    const ulna_tensor *pair[] = {input(m, coin(m) ? shape : part_of(m, &shape)), NULL};
    pair[1] = operand(m, part_of(m, &shape));
    const bool swaps = coin(m);
    return rescaled(
        m, ulna_add_binary(m->network, NULL, ULNA_ADD + m->variant, pair[swaps], pair[!swaps]));
}

static const ulna_tensor *choice(maker *m) {
    const ulna_shape shape = some_shape(m, 0, 4);
    const ulna_tensor *condition =
        plain_input(m, ULNA_BOOL, part_of(m, &shape), (value_range){0, 1});
    const ulna_tensor *a = input(m, shape);
    return ulna_add_select(m->network, NULL, condition, a, input_like(m, a, part_of(m, &shape)));
}

static const ulna_tensor *cast(maker *m) {
    return ulna_add_cast(m->network, NULL, input(m, some_shape(m, 0, 3)),
                         ULNA_FLOAT32 + m->variant);
}

static const ulna_tensor *convert(maker *m) {
    const ulna_type type = ULNA_FLOAT32 + m->variant;
    const ulna_quantization quantization = {pick_real(m, 0.01F, 0.03F), pick(m, 0, 100)};
    return ulna_add_convert(m->network, NULL, input(m, some_shape(m, 0, 3)), type,
                            ulna_type_is_integer(type) ? &quantization : NULL);
}

// Mostly of two spatial axes.
static ulna_shape image_shape(maker *m, int64_t channels) {
    const int32_t spatial = pick(m, 0, 3) ? 2 : pick(m, 1, 3);
    ulna_shape shape = {spatial + 2, {pick(m, 1, 2)}};
    for (int32_t axis = 1; axis <= spatial; axis++) {
        shape.dims[axis] = spatial < 3 ? open_size(m, 3, 12) : pick(m, 3, 5);
    }
    shape.dims[spatial + 1] = channels;
    return shape;
}

static ulna_window window_over(maker *m, const ulna_shape *image) {
    ulna_window window = some_window(m);
    for (int32_t axis = image->rank - 2; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        window.strides[axis] = window.dilations[axis] = 0;
        window.pads_before[axis] = window.pads_after[axis] = 0;
    }
    return window;
}

typedef struct filtering {
    const ulna_tensor *x, *weights, *bias;
    ulna_window window;
    int32_t groups;
} filtering;

static filtering some_filtering(maker *m) {
    enum { POINTWISE, DENSE, DEPTHWISE, GROUPED, FORMS };
    const int32_t form = m->variant % FORMS;
    const int32_t groups = form <= DENSE ? 1 : pick(m, 2, form == DEPTHWISE ? 40 : 3);
    const int32_t inputs = form == DEPTHWISE ? 1 : pick(m, 1, 20);
    const int32_t outputs =
        form == DEPTHWISE ? 1 + !pick(m, 0, 3) : pick(m, 1, form == GROUPED ? 9 : 40);
    const ulna_shape image = image_shape(m, groups * inputs);
    const bool is_square = coin(m);
    ulna_shape taps = {image.rank, {groups * outputs}};
    for (int32_t axis = 1; axis < taps.rank - 1; axis++) {
        taps.dims[axis] = form == POINTWISE ? 1 : (is_square ? 3 : pick(m, 1, 5));
    }
    taps.dims[taps.rank - 1] = inputs;
    filtering made = {input(m, image), .groups = groups};
    made.weights = weights(m, taps, 0);
    made.bias = bias(m, taps.dims[0]);
    made.window = coin(m) ? window_over(m, &image) : (ulna_window){.padding = ULNA_PADDING_SAME};
    return made;
}

static const ulna_tensor *conv(maker *m) {
    const filtering f = some_filtering(m);
    const ulna_conv_desc desc = {.window = f.window, .groups = f.groups};
    return rescaled(m, ulna_add_conv(m->network, NULL, f.x, f.weights, f.bias, &desc));
}

static const ulna_tensor *conv_transpose(maker *m) {
    const filtering f = some_filtering(m);
    ulna_conv_transpose_desc desc = {.window = f.window, .groups = f.groups};
    desc.output_padding[0] = f.window.strides[0] > 1 && !f.window.padding && coin(m);
    return rescaled(m,
                    ulna_add_conv_transpose(m->network, NULL, f.x, f.weights, f.bias, NULL, &desc));
}

static const ulna_tensor *matmul(maker *m) {
    const ulna_matmul_desc desc = {!pick(m, 0, 3), coin(m),
                                   m->encoding->weights == ULNA_INT8 &&
                                       !m->encoding->is_quantized && coin(m)};
    const int64_t rows = coin(m) ? open_size(m, 1, 30) : 1;
    const int64_t depth = pick(m, 1, 70);
    const int64_t columns = pick(m, 1, 70);
    const int64_t batch = pick(m, 1, 3);
    const ulna_tensor *a =
        input(m, desc.transpose_a ? SHAPE(batch, depth, rows) : SHAPE(batch, rows, depth));
    const ulna_shape right = desc.transpose_b ? SHAPE(columns, depth) : SHAPE(depth, columns);
    const ulna_tensor *b = m->variant % 3
                               ? weights(m, right, !desc.transpose_b)
                               : input(m, SHAPE(coin(m) ? batch : 1, right.dims[0], right.dims[1]));
    return rescaled(m, ulna_add_matmul(m->network, NULL, a, b, bias(m, columns), &desc));
}

static ulna_pool_desc some_pooling(maker *m, const ulna_shape *image, ulna_pool_function function) {
    ulna_pool_desc desc = {function, .global = !pick(m, 0, 3),
                           .p = function == ULNA_POOL_LP ? 3 : 0};
    if (!desc.global) {
        desc.window = window_over(m, image);
        desc.ceil_mode = !desc.window.padding && coin(m);
        desc.count_padding = function != ULNA_POOL_MAX && coin(m);
        for (int32_t axis = 0; axis < image->rank - 2; axis++) {
            desc.size[axis] = pick(m, 1, 3);
        }
    }
    return desc;
}

static const ulna_tensor *pool(maker *m) {
    const ulna_shape image = image_shape(m, pick(m, 1, 40));
    const ulna_pool_desc desc = some_pooling(m, &image, ULNA_POOL_MAX + (m->variant % 4));
    const ulna_tensor *y = ulna_add_pool(m->network, NULL, input(m, image), &desc);
    return coin(m) ? rescaled(m, y) : y;
}

static const ulna_tensor *max_pool_indices(maker *m) {
    const ulna_shape image = image_shape(m, pick(m, 1, 9));
    const ulna_pool_desc desc = some_pooling(m, &image, ULNA_POOL_MAX);
    return ulna_add_max_pool_indices(m->network, NULL, input(m, image), &desc);
}

static const ulna_tensor *softmax(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const int32_t axis = coin(m) ? -1 : some_axis(m, &shape);
    const ulna_softmax_desc desc = {axis, coin(m) ? 1 : pick_real(m, -1, 3), m->variant % 2};
    return rescaled(m, ulna_add_softmax(m->network, NULL, input(m, shape), &desc));
}

static const ulna_tensor *normalize(maker *m) {
    const ulna_shape shape = some_shape(m, 2, 4);
    const ulna_axes axes = coin(m) ? (ulna_axes){1, {-1}} : (ulna_axes){pick(m, 1, 2), {-2, -1}};
    const ulna_normalize_desc desc = {ULNA_NORM_MEAN_VARIANCE + m->variant, axes, 1e-2F};
    const ulna_shape row = SHAPE(shape.dims[shape.rank - 1]);
    const ulna_tensor *x = input(m, shape);
    const ulna_tensor *scale = coin(m) ? operand(m, row) : NULL;
    const ulna_tensor *shift = coin(m) ? operand(m, row) : NULL;
    return rescaled(m, ulna_add_normalize(m->network, NULL, x, scale, shift, &desc));
}

static const ulna_tensor *group_norm(maker *m) {
    const ulna_group_norm_desc desc = {.groups = pick(m, 0, 3), .epsilon = 1e-2F};
    const int64_t channels = 6 * pick(m, 1, 6);
    const ulna_tensor *x = input(m, image_shape(m, channels));
    const ulna_tensor *scale = coin(m) ? operand(m, SHAPE(channels)) : NULL;
    return rescaled(
        m, ulna_add_group_norm(m->network, NULL, x, scale, operand(m, SHAPE(channels)), &desc));
}

static const ulna_tensor *local_response_norm(maker *m) {
    const ulna_axes axes = m->variant ? (ulna_axes){2, {1, 2}} : (ulna_axes){1, {-1}};
    const ulna_local_response_norm_desc desc = {axes, pick(m, 1, 5), 1, 0.3F, 0.75F};
    return rescaled(
        m, ulna_add_local_response_norm(m->network, NULL, input(m, some_shape(m, 4, 4)), &desc));
}

static const ulna_tensor *reduce(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const ulna_reduce_desc desc = {ULNA_REDUCE_SUM + (m->variant % ULNA_REDUCE_ALL), coin(m)};
    const int64_t axes[] = {some_axis(m, &shape), some_axis(m, &shape)};
    const size_t count = (size_t)pick(m, desc.function == ULNA_REDUCE_PRODUCT,
                                      desc.function == ULNA_REDUCE_PRODUCT ? 1 : 2);
    const ulna_tensor *list = count ? ulna_add_integers(m->network, axes, count) : NULL;
    return rescaled(m, ulna_add_reduce(m->network, NULL, input(m, shape), list, &desc));
}

static const ulna_tensor *arg_reduce(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const ulna_arg_reduce_desc desc = {ULNA_REDUCE_MIN + (m->variant % 2), some_axis(m, &shape),
                                       coin(m), coin(m), coin(m) ? ULNA_INT32 : ULNA_INT64};
    return ulna_add_arg_reduce(m->network, NULL, input(m, shape), &desc);
}

static const ulna_tensor *cumulate(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 3);
    const ulna_cumulate_desc desc = {m->variant ? ULNA_REDUCE_PRODUCT : ULNA_REDUCE_SUM, coin(m),
                                     coin(m)};
    const int64_t axis = some_axis(m, &shape);
    return ulna_add_cumulate(m->network, NULL, input(m, shape), LIST(m, axis), &desc);
}

static const ulna_tensor *top_k(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 3);
    const ulna_top_k_desc desc = {-1, coin(m), coin(m) ? ULNA_INT32 : ULNA_INT64};
    const int64_t k = pick(m, 1, (int32_t)shape.dims[shape.rank - 1]);
    const ulna_tensor *outputs[2];
    ulna_add_top_k(m->network, NULL, input(m, shape), LIST(m, k), &desc, outputs);
    return all_outputs(m, outputs, 2);
}

static const ulna_tensor *resize(maker *m) {
    ulna_resize_desc desc = {{2, {1, 2}},
                             m->variant % 3,
                             pick(m, ULNA_ASYMMETRIC, ULNA_CROP),
                             pick(m, ULNA_NEAREST_FLOOR, ULNA_NEAREST_BY_SCALE),
                             .cubic_a = -0.75F};
    desc.by_size_ratio = coin(m);
    desc.antialias = desc.interpolation != ULNA_SAMPLE_NEAREST && !pick(m, 0, 3);
    desc.exclude_outside = !pick(m, 0, 3);
    const ulna_tensor *x =
        input(m, SHAPE(pick(m, 1, 2), open_size(m, 1, 9), pick(m, 1, 9), pick(m, 1, 35)));
    const int64_t sizes[] = {pick(m, 1, 14), pick(m, 1, 14)};
    const ulna_tensor *y =
        coin(m) ? ulna_add_resize(m->network, NULL, x, ulna_add_integers(m->network, sizes, 2),
                                  NULL, NULL, &desc)
                : ulna_add_resize(m->network, NULL, x, NULL,
                                  plain_input(m, ULNA_FLOAT32, SHAPE(2), (value_range){1, 3}), NULL,
                                  &desc);
    return pick(m, 0, 3) ? y : rescaled(m, y);
}

static const ulna_tensor *grid_sample(maker *m) {
    const ulna_grid_sample_desc desc = {0, m->variant,
                                        pick(m, ULNA_GRID_ZEROS, ULNA_GRID_REFLECTION), coin(m)};
    const ulna_tensor *x = input(m, SHAPE(2, pick(m, 1, 6), pick(m, 1, 6), pick(m, 1, 20)));
    const ulna_shape points = SHAPE(2, open_size(m, 1, 4), 3, 2);
    return ulna_add_grid_sample(
        m->network, NULL, x, plain_input(m, ULNA_FLOAT32, points, (value_range){-1.3, 1.3}), &desc);
}

static const ulna_tensor *roi_align(maker *m) {
    const ulna_roi_align_desc desc = {
        0, m->variant, {pick(m, 1, 3), 2}, {pick(m, 0, 2), pick(m, 0, 2)}, {0.5F, 0.5F}, coin(m)};
    const int64_t count = open_size(m, 1, 4);
    const ulna_tensor *x = input(m, SHAPE(2, 6, 7, pick(m, 1, 20)));
    const ulna_tensor *boxes = plain_input(m, ULNA_FLOAT32, SHAPE(count, 4), (value_range){0, 14});
    return ulna_add_roi_align(m->network, NULL, x, boxes,
                              plain_input(m, ULNA_INT32, SHAPE(count), (value_range){0, 1}), &desc);
}

static const ulna_tensor *determinant(maker *m) {
    const int64_t side = pick(m, 1, 5);
    return ulna_add_determinant(m->network, NULL, input(m, SHAPE(open_size(m, 1, 3), side, side)));
}

static const ulna_tensor *deform_sample(maker *m) {
    ulna_deform_sample_desc desc = {{.padding = ULNA_PADDING_SAME}, .offset_groups = pick(m, 1, 2)};
    desc.taps[0] = pick(m, 1, 3);
    desc.taps[1] = pick(m, 1, 3);
    const int64_t points = (int64_t)desc.offset_groups * desc.taps[0] * desc.taps[1];
    const int64_t height = open_size(m, 1, 6);
    const ulna_tensor *x = input(m, SHAPE(2, height, 5, 2 * pick(m, 1, 9)));
    const ulna_tensor *offsets = input(m, SHAPE(2, height, 5, 2 * points));
    const ulna_tensor *mask = m->variant ? input(m, SHAPE(2, height, 5, points)) : NULL;
    return rescaled(m, ulna_add_deform_sample(m->network, NULL, x, offsets, mask, &desc));
}

const test_case arithmetic_cases[] = {
    {"unary", unary, ULNA_GELU_TANH},
    {"binary", binary, ULNA_SHIFT_RIGHT},
    {"select", choice, 2},
    {"cast", cast, ULNA_UINT64},
    {"convert", convert, ULNA_INT16},
    {"conv", conv, 16, true},
    {"conv_transpose", conv_transpose, 4, true},
    {"matmul", matmul, 9, true},
    {"pool", pool, 8},
    {"max_pool_indices", max_pool_indices, 1},
    {"softmax", softmax, 4},
    {"normalize", normalize, ULNA_NORM_L1},
    {"group_norm", group_norm, 2},
    {"local_response_norm", local_response_norm, 2},
    {"reduce", reduce, 2 * ULNA_REDUCE_ALL},
    {"arg_reduce", arg_reduce, 4},
    {"cumulate", cumulate, 2},
    {"top_k", top_k, 2},
    {"resize", resize, 9},
    {"grid_sample", grid_sample, 3},
    {"roi_align", roi_align, 3},
    {"determinant", determinant, 1},
    {"deform_sample", deform_sample, 2},
    {0},
};
