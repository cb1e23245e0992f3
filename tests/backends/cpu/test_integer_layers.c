// The quantised layers without weights give the bits of `ref` on `cpu`.
#include "backends/cpu/quantized.h"

#include <math.h>

static ulna_shape draw_image(trial *t, int32_t least) {
    ulna_shape shape = {4, {draw(t, 1, 2)}};
    shape.dims[1] = least + draw_size(t, 7, 24);
    shape.dims[2] = least + draw_size(t, 12, 24);
    shape.dims[3] = draw_channels(t, 72);
    return shape;
}

static const ulna_tensor *draw_bytes(trial *t, int32_t least) {
    const ulna_shape shape = draw_image(t, least);
    return draw_quantized_input(t, draw_byte_type(t), &shape);
}

// One round in four has int16.
static ulna_type draw_type(trial *t) {
    return t->round % 4 == 3 ? ULNA_INT16 : draw_byte_type(t);
}

static const ulna_tensor *draw_any_width(trial *t, int32_t least) {
    const ulna_shape shape = draw_image(t, least);
    return draw_quantized_input(t, draw_type(t), &shape);
}

static const ulna_tensor *to_bytes(trial *t, const ulna_tensor *y, float range) {
    return draw_encoding(t, y, draw_byte_type(t), range);
}

static const ulna_tensor *perhaps_clamp(trial *t, const ulna_tensor *x) {
    const ulna_unary_desc clamp = {ULNA_CLAMP, -1, 1};
    return draw_flag(t) ? ulna_add_unary(t->network, NULL, x, &clamp) : x;
}

static const ulna_tensor *arithmetic(trial *t) {
    const ulna_type type = draw_type(t);
    const ulna_shape whole = draw_image(t, 0);
    const ulna_tensor *operands[2];
    for (int i = 0; i < 2; i++) {
        ulna_shape shape = whole;
        for (int axis = 0; !t->large && axis < 4; axis++) {
            shape.dims[axis] = draw(t, 0, 3) ? shape.dims[axis] : 1;
        }
        operands[i] = i && type != ULNA_INT16 && !draw(t, 0, 4)
                          ? draw_constant(t, QUANTIZED(type, 0.02F, 5, whole.dims[3]))
                          : draw_quantized_input(t, type, &shape);
    }
    const ulna_binary_function function = (ulna_binary_function)draw(t, ULNA_ADD, ULNA_MUL);
    const ulna_tensor *y = ulna_add_binary(t->network, NULL, function, operands[0], operands[1]);
    return perhaps_clamp(t, draw_encoding(t, y, draw_type(t), 10));
}

static const ulna_tensor *one_table(trial *t) {
    t->steps = 1;
    const ulna_tensor *x = draw_bytes(t, 0);
    const ulna_tensor *y = ulna_add_unary(t->network, NULL, x, &(ulna_unary_desc){ULNA_TANH});
    y = draw_encoding(t, y, x->type, 3);
    if (draw_flag(t)) {
        y = ulna_add_binary(t->network, NULL, ULNA_MUL, x, y);
    }
    if (draw_flag(t)) {
        const ulna_tensor *constant = draw_constant(t, QUANTIZED(x->type, 0.01F, 3, 1));
        y = ulna_add_binary(t->network, NULL, ULNA_SUB, constant, y);
    }
    return to_bytes(t, ulna_add_op(t->network, ULNA_OP_CONVERT, NULL, NULL, 0, &y, 1), 5);
}

// GELU as a QDQ file has it, with its halving in either branch.
static const ulna_tensor *table_through_floats(trial *t) {
    ulna_network *network = t->network;
    const ulna_tensor *x = draw_bytes(t, 0);
    const ulna_tensor *half = draw_constant(t, QUANTIZED(x->type, 0.01F, 3, 1));
    const ulna_tensor *y = ulna_add_convert(network, NULL, x, ULNA_FLOAT32, NULL);
    y = ulna_add_binary(network, NULL, ULNA_DIV, y, ulna_add_float(network, 1.4142F));
    y = ulna_add_unary(network, NULL, y, &(ulna_unary_desc){ULNA_ERF});
    y = ulna_add_convert(network, NULL, y, x->type, &(ulna_quantization){1.0F / 127, 3});
    t->steps = 1;
    if (t->round % 2) {
        x = ulna_add_binary(network, NULL, ULNA_MUL, x, half);
        return ulna_add_binary(network, NULL, ULNA_MUL, x, y);
    }
    y = ulna_add_binary(network, NULL, ULNA_MUL, x, y);
    return ulna_add_binary(network, NULL, ULNA_MUL, y, half);
}

// Within two units of the last place of half-way between two steps.
static const ulna_tensor *quantize_near_ties(trial *t) {
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, 256, 5));
    const ulna_quantization quantization =
        draw_quantization(t, ULNA_UINT8, ldexpf(1, draw(t, -70, 70)));
    float *value = t->inputs[0].data;
    for (int32_t step = -quantization.zero_point; step < 256 - quantization.zero_point; step++) {
        const float tie = ((float)step + 0.5F) * quantization.scale;
        float near = nextafterf(nextafterf(tie, -INFINITY), -INFINITY);
        for (int i = 0; i < 5; i++) {
            *value++ = near;
            near = nextafterf(near, INFINITY);
        }
    }
    return ulna_add_convert(t->network, NULL, x, ULNA_UINT8, &quantization);
}

static const ulna_tensor *int16_clamp(trial *t) {
    const ulna_shape shape = draw_image(t, 0);
    const ulna_unary_desc desc =
        draw_flag(t) ? (ulna_unary_desc){ULNA_RELU} : (ulna_unary_desc){ULNA_CLAMP, -0.7F, 1};
    return ulna_add_unary(t->network, NULL, draw_quantized_input(t, ULNA_INT16, &shape), &desc);
}

static const ulna_tensor *quantize(trial *t) {
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, draw_image(t, 2)});
    const float odd[] = {NAN, INFINITY, -INFINITY, 1e30F, 0.5F / 128, 1.5F / 128, -2.5F / 128};
    for (size_t i = 0; i < sizeof odd / sizeof *odd; i++) {
        ((float *)t->inputs[0].data)[i] = odd[i];
    }
    const ulna_type type = draw_byte_type(t);
    ulna_quantization quantization = draw_quantization(t, type, 0.01F);
    quantization.scale = draw_flag(t) ? quantization.scale : 1.0F / 128;
    return ulna_add_convert(t->network, NULL, x, type, &quantization);
}

static const ulna_tensor *cast_or_convert(trial *t, const ulna_tensor *x, ulna_type type,
                                          bool converts) {
    const ulna_quantization quantization = {0.37F, draw(t, -9, 9)};
    t->tolerance = 0;
    return converts ? ulna_add_convert(t->network, NULL, x, type,
                                       type == ULNA_INT16 ? &quantization : NULL)
                    : ulna_add_cast(t->network, NULL, x, type);
}

// The last two are conversions.
static const ulna_type cast_types[] = {ULNA_BOOL,    ULNA_UINT8,   ULNA_INT8,
                                       ULNA_INT16,   ULNA_INT32,   ULNA_INT64,
                                       ULNA_FLOAT16, ULNA_FLOAT16, ULNA_INT16};

static const ulna_tensor *from_float32(trial *t) {
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, draw_image(t, 3)});
    const float odd[] = {NAN, INFINITY, -INFINITY, 0x1p31F, -0x1p31F, 0x1p63F, 65519, 65520, -0.0F};
    float *values = t->inputs[0].data;
    for (size_t i = 0; i < t->inputs[0].size / sizeof *values; i++) {
        values[i] = draw(t, 0, 7) ? ldexpf(values[i], draw(t, -26, 40)) : odd[draw(t, 0, 8)];
    }
    return cast_or_convert(t, x, cast_types[t->round % 9], t->round % 9 >= 7);
}

static const ulna_tensor *to_float32(trial *t) {
    ulna_tensor_info info = {cast_types[t->round % 9], draw_image(t, 0)};
    info.quantization = t->round % 9 == 8 ? (ulna_quantization){0.37F, 5} : info.quantization;
    return cast_or_convert(t, draw_input(t, &info), ULNA_FLOAT32, t->round % 9 >= 7);
}

static const ulna_tensor *dequantize(trial *t) {
    t->tolerance = 0;
    return ulna_add_convert(t->network, NULL, draw_bytes(t, 0), ULNA_FLOAT32, NULL);
}

static const ulna_tensor *pool(trial *t) {
    ulna_pool_desc desc = {draw_flag(t) ? ULNA_POOL_MAX : ULNA_POOL_AVERAGE,
                           .global = !draw(t, 0, 4)};
    if (!desc.global) {
        desc.window = draw_sliding_window(t, 2);
        for (int axis = 0; axis < 2; axis++) {
            desc.size[axis] = draw(t, 1, 4);
            desc.window.dilations[axis] = 1;
        }
        desc.ceil_mode = desc.window.padding == ULNA_PADDING_EXPLICIT && draw_flag(t);
        desc.count_padding = desc.function == ULNA_POOL_AVERAGE && draw_flag(t);
    }
    const ulna_tensor *y = ulna_add_pool(t->network, NULL, draw_any_width(t, 3), &desc);
    t->steps = y->type == ULNA_INT16 ? 0 : 1;
    return perhaps_clamp(
        t, desc.function == ULNA_POOL_AVERAGE ? draw_encoding(t, y, draw_type(t), 4) : y);
}

static const ulna_tensor *reduce(trial *t) {
    const ulna_reduction functions[] = {ULNA_REDUCE_SUM, ULNA_REDUCE_MEAN, ULNA_REDUCE_MAX};
    const ulna_reduce_desc desc = {functions[t->round % 3], draw_flag(t)};
    const int64_t first = draw(t, 0, 2);
    const ulna_tensor *axes =
        draw_flag(t) ? INTEGERS(t->f, first, first - 3) : INTEGERS(t->f, first + 1);
    const ulna_tensor *y = ulna_add_reduce(t->network, NULL, draw_any_width(t, 1), axes, &desc);
    return desc.function == ULNA_REDUCE_MAX
               ? y
               : draw_encoding(t, y, draw_type(t), desc.function == ULNA_REDUCE_SUM ? 60 : 4);
}

// So many that their sum leaves int32.
static const ulna_tensor *long_int16_mean(trial *t) {
    const ulna_tensor *x = draw_quantized_input(t, ULNA_INT16, SHAPE(70000, 2));
    for (size_t i = 0; i < 70000; i++) {
        ((int16_t *)t->inputs[0].data)[2 * i] = INT16_MIN;
    }
    return ulna_add_reduce(t->network, NULL, x, INTEGERS(t->f, 0),
                           &(ulna_reduce_desc){ULNA_REDUCE_MEAN});
}

static const ulna_tensor *draw_lines(trial *t) {
    const int32_t lines = draw_size(t, 40, 40);
    return draw_quantized_input(t, draw_byte_type(t), SHAPE(lines, draw_channels(t, 1001)));
}

static const ulna_tensor *softmax(trial *t) {
    const ulna_softmax_desc desc = {t->round % 3 ? -1 : draw(t, 0, 2), (float)draw(t, 1, 4)};
    const ulna_tensor *x = desc.axis < 0 ? draw_lines(t) : draw_bytes(t, 0);
    const ulna_tensor *y = ulna_add_softmax(t->network, NULL, x, &desc);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){1.0F / 256, -128});
}

static const ulna_tensor *arg_reduce(trial *t) {
    const ulna_arg_reduce_desc desc = {t->round % 2 ? ULNA_REDUCE_MIN : ULNA_REDUCE_MAX, 1, false,
                                       t->round % 4 > 1, t->round % 3 ? ULNA_INT32 : ULNA_INT64};
    const ulna_tensor *x =
        t->round % 5 ? draw_lines(t) : draw_quantized_input(t, ULNA_INT8, SHAPE(2, 70000));
    return ulna_add_arg_reduce(t->network, NULL, x, &desc);
}

static const ulna_tensor *resize(trial *t) {
    const ulna_resize_desc desc = {
        {2, {1, 2}},
        ULNA_SAMPLE_LINEAR,
        (ulna_coordinates)draw(t, ULNA_ASYMMETRIC, ULNA_PYTORCH_HALF_PIXEL),
        .by_size_ratio = t->round % 2};
    const int64_t height = draw_size(t, 20, 40);
    const ulna_tensor *sizes = INTEGERS(t->f, height, 1 + draw_size(t, 30, 40));
    const ulna_tensor *y =
        ulna_add_resize(t->network, NULL, draw_bytes(t, 0), sizes, NULL, NULL, &desc);
    return draw_flag(t) ? y : to_bytes(t, y, 5);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        {"arithmetic", arithmetic, 60},
        KERNEL_CASE(one_table),
        {"table_through_floats", table_through_floats, 8},
        KERNEL_CASE(quantize_near_ties),
        {"int16_clamp", int16_clamp, 6},
        KERNEL_CASE(quantize),
        KERNEL_CASE(dequantize),
        {"from_float32", from_float32, 18},
        {"to_float32", to_float32, 18},
        {"pool", pool, 60},
        KERNEL_CASE(reduce),
        {"long_int16_mean", long_int16_mean, 1},
        KERNEL_CASE(softmax),
        KERNEL_CASE(arg_reduce),
        KERNEL_CASE(resize),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof cases[0]);
}
