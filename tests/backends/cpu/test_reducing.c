// Float32 layers on `cpu` that combine many elements: pooling, reductions and normalising.
#include "backends/cpu/harness.h"

#include <math.h>

static const ulna_tensor *floats(trial *t, ulna_shape shape) {
    return draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, shape});
}

// In some rounds it has a NaN.
static const ulna_tensor *draw_image(trial *t, int32_t least) {
    const int32_t height = least + draw_size(t, 7, 56);
    const int32_t width = least + draw_size(t, 9, 56);
    const ulna_tensor *x = floats(t, *SHAPE(t->large ? 1 : 2, height, width, draw_channels(t, 64)));
    if (t->round % 5 == 4) {
        ((float *)t->inputs[0].data)[draw(t, 0, (int32_t)ulna_tensor_count(x) - 1)] = NAN;
    }
    return x;
}

static const ulna_tensor *pool(trial *t) {
    ulna_pool_desc desc = {t->round % 2 ? ULNA_POOL_AVERAGE : ULNA_POOL_MAX,
                           .window.padding = (ulna_padding)draw(t, 0, 2)};
    const int32_t rank = t->round % 7 == 6 ? 1 : 2;
    desc.ceil_mode = draw_flag(t);
    desc.count_padding = draw_flag(t);
    for (int32_t axis = 0; axis < rank; axis++) {
        desc.size[axis] = t->large ? 3 : draw(t, 1, 4);
        desc.window.strides[axis] = t->large ? 2 : draw(t, 1, 3);
        desc.window.pads_before[axis] = desc.window.padding ? 0 : draw(t, 0, 2);
        desc.window.pads_after[axis] = desc.window.padding ? 0 : draw(t, 0, 2);
    }
    const ulna_tensor *x =
        rank == 1 ? floats(t, *SHAPE(2, 9, draw_channels(t, 64))) : draw_image(t, 3);
    return ulna_add_pool(t->network, NULL, x, &desc);
}

static const ulna_tensor *global_pool(trial *t) {
    const ulna_pool_desc desc = {t->round % 2 ? ULNA_POOL_MAX : ULNA_POOL_AVERAGE, .global = true};
    return ulna_add_pool(t->network, NULL, draw_image(t, 0), &desc);
}

static const ulna_tensor *reduce(trial *t) {
    const int64_t axes[] = {0, 1, -2, 3};
    const int32_t first = draw(t, 0, 3);
    const ulna_tensor *list =
        ulna_add_integers(t->network, axes + first, (size_t)draw(t, 1, 4 - first));
    const ulna_reduce_desc desc = {(ulna_reduction)(ULNA_REDUCE_SUM + (t->round % 4)),
                                   draw_flag(t)};
    t->tolerance = 1e-4F; // a lone sum may nearly cancel
    return ulna_add_reduce(t->network, NULL, draw_image(t, 0), list, &desc);
}

static const ulna_tensor *arg_reduce(trial *t) {
    const ulna_type type = t->round % 3 ? ULNA_INT8 : ULNA_UINT8;
    const ulna_tensor *x =
        draw_flag(t) ? draw_image(t, 0) : draw_input(t, INFO(type, 2, 90, 70, 3));
    const ulna_arg_reduce_desc desc = {t->round % 2 ? ULNA_REDUCE_MIN : ULNA_REDUCE_MAX,
                                       draw(t, -4, 3), .last = t->round / 2 % 2,
                                       .index_type = t->round / 4 % 2 ? ULNA_INT32 : ULNA_INT64};
    return ulna_add_arg_reduce(t->network, NULL, x, &desc);
}

static const ulna_tensor *softmax(trial *t) {
    const ulna_softmax_desc desc = {t->round % 3 ? -1 : draw(t, 0, 2), t->round % 4 ? 1 : 70,
                                    t->round % 2};
    const ulna_tensor *x = draw_image(t, 0);
    ((float *)t->inputs[0].data)[1] = -INFINITY;
    return ulna_add_softmax(t->network, NULL, x, &desc);
}

// Equal weights all round the same way as they join a long sum.
static const ulna_tensor *long_softmax(trial *t) {
    const ulna_tensor *x = floats(t, t->round % 2 ? *SHAPE(100000, 2) : *SHAPE(200000, 1));
    for (size_t i = 0; i < ulna_tensor_count(x); i++) {
        ((float *)t->inputs[0].data)[i] = i < 2 ? 0 : -0.3F;
    }
    t->tolerance = 5e-5F;
    return ulna_add_softmax(t->network, NULL, x, &(ulna_softmax_desc){0, 1});
}

static const ulna_tensor *normalize(trial *t) {
    const ulna_tensor *x = t->large ? floats(t, *SHAPE(1, 1, 128, 384)) : draw_image(t, 0);
    const ulna_axes axes = t->round % 4 == 3 ? (ulna_axes){2, {3, -2}} : (ulna_axes){1, {-1}};
    const int64_t *dims = x->shape.dims;
    const ulna_shape row = axes.count == 2 ? *SHAPE(dims[2], dims[3]) : *SHAPE(1, dims[3]);
    const ulna_normalize_desc desc = {(ulna_norm)(ULNA_NORM_MEAN_VARIANCE + ((t->round + 1) % 3)),
                                      axes, 0.01F};
    const ulna_tensor *scale = draw(t, 0, 2) ? floats(t, row) : NULL;
    return ulna_add_normalize(t->network, NULL, x, scale, draw(t, 0, 2) ? floats(t, row) : NULL,
                              &desc);
}

// Any norm over any axes, of values that are far from 0, with a scale and a bias that broadcast.
static const ulna_tensor *normalize_any(trial *t) {
    ulna_shape shape = *SHAPE(draw(t, 1, 3), draw(t, 1, 5), draw(t, 1, 5), draw_channels(t, 64));
    shape.dims[t->round % 4] = t->large || t->round % 11 == 0 ? 5000 : draw(t, 2, 150);
    ulna_normalize_desc desc = {(ulna_norm)draw(t, ULNA_NORM_MEAN_VARIANCE, ULNA_NORM_L1),
                                .epsilon = 0.01F};
    for (int32_t axis = 0, chosen = draw(t, 1, 15); axis < 4; axis++) {
        desc.axes.values[desc.axes.count] = axis - (draw_flag(t) ? 4 : 0);
        desc.axes.count += chosen >> axis & 1;
    }
    const ulna_tensor *operands[3] = {floats(t, shape)};
    for (size_t i = 0; i < ulna_tensor_count(operands[0]); i++) {
        ((float *)t->inputs[0].data)[i] += 5;
    }
    for (size_t i = 1; i < 3; i++) {
        ulna_shape part = shape;
        for (int32_t axis = 0; axis < 4; axis++) {
            part.dims[axis] = draw(t, 0, 2) ? 1 : part.dims[axis];
        }
        operands[i] = draw(t, 0, 2) ? floats(t, part) : NULL;
    }
    return ulna_add_normalize(t->network, NULL, operands[0], operands[1], operands[2], &desc);
}

static const ulna_tensor *group_norm(trial *t) {
    const ulna_group_norm_desc desc = {.groups = draw(t, 0, 3), .epsilon = 0.01F};
    const int32_t channels = draw_channels(t, 32) * (desc.groups ? desc.groups : 1);
    const ulna_tensor *operands[3] = {floats(t, *SHAPE(2, draw_size(t, 300, 3000), channels))};
    for (size_t i = 1; i < 3; i++) {
        operands[i] = draw(t, 0, 2) ? floats(t, *SHAPE(draw_flag(t) ? channels : 1)) : NULL;
    }
    return ulna_add_group_norm(t->network, NULL, operands[0], operands[1], operands[2], &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"pool", pool, 48},
        KERNEL_CASE(global_pool),
        KERNEL_CASE(reduce),
        KERNEL_CASE(arg_reduce),
        KERNEL_CASE(softmax),
        KERNEL_CASE(normalize),
        {"normalize_any", normalize_any, 48},
        KERNEL_CASE(group_norm),
        {"long_softmax", long_softmax, 2},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
