// Layers on `cpu` that work along axes, in every plain type: reductions, searches, running totals
// and pooling.
#include "backends/cpu/numbers.h"

static const ulna_type numbers[] = {ULNA_FLOAT32, ULNA_FLOAT64, ULNA_INT32,  ULNA_INT64, ULNA_INT8,
                                    ULNA_UINT8,   ULNA_INT16,   ULNA_UINT32, ULNA_BOOL};

// Mostly small sizes. One may be long enough for several chunks or tiles.
static ulna_shape draw_shape(trial *t, int32_t rank) {
    ulna_shape shape = {rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        shape.dims[axis] = draw(t, 0, 3) ? draw(t, 1, 4) : draw(t, 5, 11);
    }
    const int32_t axis = draw(t, 0, rank - 1);
    shape.dims[axis] = 1;
    const int32_t most = t->large || draw(t, 0, 4) == 0 ? 70000 : 1500;
    shape.dims[axis] = 1 + (draw(t, most / 2, most) / ulna_shape_count(&shape));
    return shape;
}

static const ulna_tensor *draw_any(trial *t, ulna_type type, ulna_shape shape) {
    const ulna_tensor *x = draw_flag(t) ? draw_whole(t, type, shape, -2, 3)
                                        : draw_input(t, &(ulna_tensor_info){type, shape});
    if (draw_flag(t)) {
        add_special_values(t, x);
    }
    return x;
}

static const ulna_tensor *draw_axes(trial *t, int32_t rank) {
    int64_t axes[ULNA_MAX_RANK];
    size_t count = 0;
    for (int32_t axis = 0; axis < rank; axis++) {
        axes[count] = draw_flag(t) ? axis : axis - rank;
        count += draw_flag(t);
    }
    return ulna_add_integers(t->network, axes, count ? count : 1);
}

static const ulna_tensor *reduce(trial *t) {
    const ulna_type type = numbers[t->round % ULNA_COUNT_OF(numbers)];
    ulna_reduce_desc desc = {(ulna_reduction)(1 + (t->round / ULNA_COUNT_OF(numbers) % 5)),
                             draw_flag(t)};
    if (type == ULNA_BOOL) {
        desc.function = draw_flag(t) ? ULNA_REDUCE_ANY : ULNA_REDUCE_ALL;
    }
    ulna_shape shape = draw_shape(t, draw(t, 1, 5));
    shape.dims[draw(t, 0, shape.rank - 1)] *= t->round % 13 != 12;
    // A float product stays in range, and an integer one is not 0.
    const ulna_tensor *x = desc.function == ULNA_REDUCE_PRODUCT ? draw_whole(t, type, shape, 1, 1)
                                                                : draw_any(t, type, shape);
    for (size_t i = 0; desc.function == ULNA_REDUCE_PRODUCT && i < ulna_tensor_count(x); i++) {
        set_number(type, last_input(t), i,
                   ulna_type_is_float(type) ? 1 + (draw(t, -9, 9) / 999.0)
                                            : 1 + (2 * draw(t, 0, 9)));
    }
    t->tolerance = type == ULNA_FLOAT64 ? 1e-11F : 1e-4F; // a lone sum may nearly cancel
    return ulna_add_reduce(t->network, NULL, x, draw_axes(t, shape.rank), &desc);
}

// Equal terms all round the same way as they join a long sum.
static const ulna_tensor *long_sum(trial *t) {
    const ulna_tensor *x =
        draw_input(t, INFO(ULNA_FLOAT32, t->round ? 500000 : 1000000, 1 + (int64_t)t->round));
    for (size_t i = 0, count = ulna_tensor_count(x); i < count; i++) {
        set_number(x->type, last_input(t), i, 0.1);
    }
    t->tolerance = 5e-5F;
    return ulna_add_reduce(t->network, NULL, x, INTEGERS(t->f, 0),
                           &(ulna_reduce_desc){ULNA_REDUCE_SUM});
}

static const ulna_tensor *quantized_reduce(trial *t) {
    const ulna_type type = numbers[4 + (t->round % 3)];
    const ulna_tensor_info info = {type, draw_shape(t, 4), draw_quantization(t, type, 0.1F)};
    const ulna_reduce_desc desc = {(ulna_reduction)(1 + (t->round % 4))};
    return ulna_add_reduce(t->network, NULL, draw_input(t, &info), draw_axes(t, 4), &desc);
}

static const ulna_tensor *arg_reduce(trial *t) {
    const ulna_tensor *x =
        draw_any(t, numbers[t->round % ULNA_COUNT_OF(numbers)], draw_shape(t, draw(t, 1, 3)));
    const ulna_arg_reduce_desc desc = {draw_flag(t) ? ULNA_REDUCE_MIN : ULNA_REDUCE_MAX,
                                       draw(t, 0, x->shape.rank - 1), .last = draw_flag(t),
                                       .index_type = draw_flag(t) ? ULNA_INT32 : ULNA_INT64};
    return ulna_add_arg_reduce(t->network, NULL, x, &desc);
}

static const ulna_tensor *top_k(trial *t) {
    const ulna_tensor *x = draw_any(t, numbers[t->round % 8], draw_shape(t, draw(t, 1, 3)));
    const ulna_top_k_desc desc = {draw(t, 0, x->shape.rank - 1), draw_flag(t),
                                  draw_flag(t) ? ULNA_INT32 : ULNA_INT64};
    const int32_t length = (int32_t)x->shape.dims[desc.axis];
    const ulna_tensor *outputs[2];
    ulna_add_top_k(t->network, NULL, x,
                   INTEGERS(t->f, draw(t, t->round > 0, length > 70 && draw_flag(t) ? 70 : length)),
                   &desc, outputs);
    fixture_output(t->f, outputs[1]);
    t->tolerance = 0;
    return outputs[0];
}

static const ulna_tensor *cumulate(trial *t) {
    const ulna_cumulate_desc desc = {draw(t, 0, 2) ? ULNA_REDUCE_SUM : ULNA_REDUCE_PRODUCT,
                                     draw_flag(t), draw_flag(t)};
    const ulna_tensor *x = draw_any(t, numbers[t->round % 4], draw_shape(t, draw(t, 1, 3)));
    t->tolerance = 1e-30F; // but for denormal products, it gives the bits of `ref`
    return ulna_add_cumulate(t->network, NULL, x, INTEGERS(t->f, draw(t, -x->shape.rank, 0)),
                             &desc);
}

static ulna_pool_desc draw_pooling(trial *t, ulna_type type, int32_t rank) {
    ulna_pool_desc desc = {
        ulna_type_is_float(type) ? (ulna_pool_function)draw(t, 1, 4) : ULNA_POOL_MAX,
        draw_flag(t) ? ULNA_CHANNELS_FIRST : ULNA_CHANNELS_LAST, .global = draw(t, 0, 4) == 0};
    desc.p = desc.function == ULNA_POOL_LP ? (float)draw(t, 1, 6) / 2 : 0;
    for (int32_t axis = 0; !desc.global && axis < rank; axis++) {
        desc.ceil_mode = draw_flag(t);
        desc.count_padding = draw_flag(t);
        desc.size[axis] = draw(t, 1, 3);
        desc.window.strides[axis] = draw(t, 0, 7) ? draw(t, 1, 3) : 5;
        desc.window.dilations[axis] = draw(t, 0, 2) ? 1 : 2;
        desc.window.pads_before[axis] = draw(t, 0, 3);
        desc.window.pads_after[axis] = draw(t, 0, 3);
    }
    return desc;
}

static const ulna_tensor *pool(trial *t) {
    const ulna_type type = numbers[t->round % 2 ? 0 : (t->round / 2 % 3 ? 4 + draw(t, 0, 2) : 1)];
    const int32_t rank = draw(t, 1, 3);
    const ulna_pool_desc desc = draw_pooling(t, type, rank);
    const bool is_first = desc.layout == ULNA_CHANNELS_FIRST;
    ulna_tensor_info info = {type, {rank + 2, {draw(t, 1, 2)}}};
    info.shape.dims[is_first ? 1 : rank + 1] = draw(t, 0, 2) ? draw(t, 1, 4) : draw(t, 5, 20);
    const int32_t long_axis = draw(t, 0, rank - 1);
    for (int32_t axis = 0; axis < rank; axis++) {
        const int32_t most = t->large || rank == 1 ? 900 : 90;
        info.shape.dims[1 + is_first + axis] = draw(t, 5, axis == long_axis ? most : 8);
    }
    if (ulna_type_bits(type) == 8 && draw_flag(t)) {
        info.quantization = draw_quantization(t, type, 0.1F);
    }
    const ulna_tensor *x = draw_input(t, &info);
    if (draw_flag(t)) {
        add_special_values(t, x);
    }
    t->tolerance = type == ULNA_FLOAT64 ? 1e-12F : 1e-5F;
    return ulna_add_pool(t->network, NULL, x, &desc);
}

// Its transposes are no steps of their own.
static const ulna_tensor *pool_of_planes(trial *t) {
    const ulna_type type = t->round % 2 ? ULNA_UINT8 : ULNA_FLOAT32;
    ulna_tensor_info info = {type, ULNA_SHAPE(2, 9, draw_size(t, 9, 80) + 3, draw(t, 32, 70))};
    ulna_pool_desc desc = {ULNA_POOL_AVERAGE, ULNA_CHANNELS_FIRST, .global = true};
    if (type == ULNA_UINT8) {
        info.quantization = draw_quantization(t, type, 0.1F);
    }
    if (t->round % 4 > 1) {
        desc = (ulna_pool_desc){ULNA_POOL_MAX, ULNA_CHANNELS_FIRST, {3, 3}, {{2, 2}}};
        t->steps = 1;
    }
    return ulna_add_pool(t->network, NULL, draw_input(t, &info), &desc);
}

static const ulna_tensor *norm_of_planes(trial *t) {
    const int32_t channels = 1 + draw_channels(t, 20);
    ulna_shape shape = ULNA_SHAPE(2, channels, draw(t, 32, 70), draw(t, 2, 9));
    shape.rank = draw(t, 3, 4);
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, shape});
    const ulna_tensor *scale = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, channels)) : NULL;
    const ulna_tensor *bias = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, channels)) : NULL;
    const ulna_group_norm_desc desc = {ULNA_CHANNELS_FIRST, draw_flag(t) ? channels : 0, 0.01F};
    t->steps = 1;
    return ulna_add_group_norm(t->network, NULL, x, scale, bias, &desc);
}

static const ulna_tensor *max_pool_indices(trial *t) {
    const int32_t rank = draw(t, 1, 2);
    ulna_pool_desc desc = draw_pooling(t, ULNA_INT8, rank);
    desc.layout = ULNA_CHANNELS_LAST;
    ulna_shape shape = ULNA_SHAPE(2, 5 + draw_size(t, 9, 40), 5 + draw_size(t, 9, 40));
    shape.dims[rank + 1] = draw_channels(t, 32);
    shape.rank = rank + 2;
    return ulna_add_max_pool_indices(t->network, NULL, draw_any(t, ULNA_FLOAT32, shape), &desc);
}

static const ulna_tensor *local_response_norm(trial *t) {
    static const float powers[] = {0.75F, 0.5F, 0.6F};
    const ulna_tensor *x = draw_any(t, ULNA_FLOAT32, draw_shape(t, 3));
    const ulna_local_response_norm_desc desc = {
        {1, {draw(t, -1, 2)}}, draw(t, 1, 9), 2, 0.3F, powers[t->round % 3]};
    return ulna_add_local_response_norm(t->network, NULL, x, &desc);
}

static const ulna_tensor *rows_of_float64(trial *t) {
    const ulna_shape shape = ULNA_SHAPE(draw_size(t, 9, 300), 1 + draw_channels(t, 100));
    const ulna_tensor *x = draw_any(t, ULNA_FLOAT64, shape);
    t->tolerance = 1e-13F;
    if (t->round % 3 == 0) {
        const ulna_softmax_desc desc = {-1, (float)draw(t, 1, 9) * (t->round % 2 ? 1.0F : -1.0F),
                                        draw_flag(t)};
        return ulna_add_softmax(t->network, NULL, x, &desc);
    }
    const ulna_tensor_info row = {ULNA_FLOAT64, ULNA_SHAPE(shape.dims[1])};
    const ulna_tensor *scale = draw_flag(t) ? draw_constant(t, &row) : NULL;
    const ulna_normalize_desc desc = {(ulna_norm)draw(t, 1, 4), {1, {1}}, 0.01F};
    return ulna_add_normalize(t->network, NULL, x, scale, draw_flag(t) ? draw_input(t, &row) : NULL,
                              &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"reduce", reduce, 135},
        {"long_sum", long_sum, 2},
        KERNEL_CASE(quantized_reduce),
        {"arg_reduce", arg_reduce, 72},
        {"top_k", top_k, 48},
        {"cumulate", cumulate, 48},
        {"pool", pool, 120},
        {"pool_of_planes", pool_of_planes, 8},
        KERNEL_CASE(norm_of_planes),
        KERNEL_CASE(max_pool_indices),
        KERNEL_CASE(local_response_norm),
        {"rows_of_float64", rows_of_float64, 36},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
