// Element-wise layers on `cpu` in float64, plain integers and bool; casts, conversions and
// matrix products.
#include "backends/cpu/numbers.h"

#include "semantics/quantized.h"

static const ulna_type numbers[] = {ULNA_INT8,   ULNA_UINT8, ULNA_INT16,   ULNA_UINT16,  ULNA_INT32,
                                    ULNA_UINT32, ULNA_INT64, ULNA_FLOAT32, ULNA_FLOAT64, ULNA_BOOL};
enum { PLAIN_TYPES = ULNA_UINT64 };

static ulna_shape draw_shape(trial *t) {
    return *SHAPE(draw(t, 1, 3), draw_size(t, 9, 500), draw_channels(t, 40));
}

static ulna_shape draw_part(trial *t, ulna_shape shape) {
    const bool is_one_number = draw(t, 0, 4) == 0;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = !is_one_number && draw(t, 0, 3) ? shape.dims[axis] : 1;
    }
    return shape;
}

static const ulna_tensor *draw_any(trial *t, ulna_type type, ulna_shape shape) {
    const ulna_tensor *x = draw_flag(t) ? draw_whole(t, type, shape, -9, 70)
                                        : draw_input(t, &(ulna_tensor_info){type, shape});
    add_special_values(t, x);
    return x;
}

// The least integer and -1 meet at the first element, and no divisor is 0.
static const ulna_tensor *binary(trial *t) {
    const ulna_type type = numbers[t->round % ULNA_COUNT_OF(numbers)];
    ulna_binary_function function =
        (ulna_binary_function)(1 + (t->round / ULNA_COUNT_OF(numbers) % 24));
    const bool is_float = ulna_type_is_float(type);
    if (is_float ? function >= ULNA_AND : function == ULNA_ATAN2) {
        function = ULNA_FLOOR_MOD;
    }
    const ulna_shape shape = draw_shape(t);
    const ulna_tensor *operands[2];
    for (size_t side = 0; side < 2; side++) {
        operands[side] = draw_any(t, type, draw_part(t, shape));
        const bool divides = function >= ULNA_DIV && function <= ULNA_TRUNC_MOD;
        const size_t size = ulna_type_bits(type) / 8;
        for (size_t i = 0; !is_float && (side ? divides : function == ULNA_POW) &&
                           i < ulna_tensor_count(operands[side]);
             i++) {
            uint8_t *low_byte = (uint8_t *)last_input(t) + (i * size);
            *low_byte += *low_byte == 0;
        }
        if (!is_float && function != ULNA_POW && draw_flag(t)) {
            set_number(type, last_input(t), 0, side ? -1 : (double)ulna_type_range(type).min);
        }
    }
    t->tolerance = type == ULNA_FLOAT32 ? 1e-6F : 0;
    t->is_relative = true;
    return ulna_add_binary(t->network, NULL, function, operands[0], operands[1]);
}

static const ulna_tensor *power_of_another_type(trial *t) {
    const ulna_tensor *x = draw_whole(t, numbers[4 + (t->round % 5)], draw_shape(t), 1, 20);
    const int32_t exponent = draw(t, 1, 4);
    const ulna_tensor *power = draw_whole(t, draw_flag(t) ? ULNA_INT64 : ULNA_FLOAT64,
                                          (ulna_shape){0}, exponent, exponent);
    return ulna_add_binary(t->network, NULL, ULNA_POW, x, power);
}

static const ulna_tensor *unary_of_integers(trial *t) {
    static const ulna_unary_desc functions[] = {{ULNA_ABS},
                                                {ULNA_NEG},
                                                {ULNA_SIGN},
                                                {ULNA_SQUARE},
                                                {ULNA_RELU},
                                                {ULNA_NOT},
                                                {ULNA_CLAMP, -3.5F, 40}};
    const ulna_type type = numbers[t->round % 7];
    const size_t choice = t->round / 7 % (ULNA_COUNT_OF(functions) - (type == ULNA_INT64));
    return ulna_add_unary(t->network, NULL, draw_any(t, type, draw_shape(t)), &functions[choice]);
}

// Each function, element by element, over tiny, middling and large values.
static const ulna_tensor *functions_of(trial *t, ulna_type type, ulna_unary_function function,
                                       size_t turn) {
    static const double sizes[] = {1, 3, 1e-9, 80, 1e5, 1e30};
    const ulna_tensor *x = draw_input(t, INFO(type, draw(t, 100, 200)));
    const bool is_positive = (function == ULNA_LOG || function == ULNA_ACOSH) && turn % 2;
    for (size_t i = 0; i < ulna_tensor_count(x); i++) {
        const double value =
            (draw(t, -99999, 99999) / 99999.0) * sizes[turn % ULNA_COUNT_OF(sizes)];
        set_number(type, last_input(t), i, is_positive ? fabs(value) : value);
    }
    if (turn % 3 == 2) {
        add_special_values(t, x);
    }
    const bool has_both =
        function == ULNA_CLAMP || function == ULNA_LINEAR || function == ULNA_SELU;
    t->is_relative = true;
    return ulna_add_unary(t->network, NULL, x,
                          &(ulna_unary_desc){function, has_both ? 0.3F : 0, has_both ? 0.6F : 0});
}

static const ulna_tensor *unary_float64(trial *t) {
    const ulna_unary_function function = (ulna_unary_function)(1 + (t->round % ULNA_SELU));
    t->tolerance = 2e-15F;
    return functions_of(t, ULNA_FLOAT64, function == ULNA_NOT ? ULNA_LOG : function,
                        t->round / ULNA_SELU);
}

static const ulna_tensor *trigonometry(trial *t) {
    t->tolerance = 1e-6F;
    return functions_of(t, ULNA_FLOAT32, (ulna_unary_function)(ULNA_TAN + (t->round % 10)),
                        t->round / 10);
}

// Floats are whole or not, and within each integer type's range or outside it.
static const ulna_tensor *cast(trial *t) {
    const ulna_type from = (ulna_type)(1 + (t->round % PLAIN_TYPES));
    const ulna_type to = (ulna_type)(1 + (t->round / PLAIN_TYPES % PLAIN_TYPES));
    const ulna_tensor *x = draw_input(t, INFO(from, draw(t, 600, 700)));
    for (size_t i = 0; (from == ULNA_FLOAT32 || from == ULNA_FLOAT64) && i < 600; i++) {
        set_number(from, last_input(t), i, ldexp(draw(t, -8, 8) / 8.0, draw(t, 0, 66)));
    }
    add_special_values(t, x);
    t->tolerance = 0;
    return from == to ? x : ulna_add_cast(t->network, NULL, x, to);
}

// Whole batches are within the range of int32, and others have one number at either side of an end.
static const ulna_tensor *cast_near_int32(trial *t) {
    static const ulna_type wide[] = {ULNA_FLOAT32, ULNA_FLOAT64, ULNA_INT64};
    static const double ends[] = {0x1p31 - 128, 0x1p31 - 1, 0x1p31, 0x1p32 + 5};
    enum { SPACING = 150, COUNT = 2 * SPACING * ULNA_COUNT_OF(ends) };
    const ulna_type from = wide[t->round % 3];
    const ulna_type to = numbers[t->round / 3 % 9];
    const ulna_tensor *x = draw_input(t, INFO(from, COUNT));
    for (size_t i = 0; i < COUNT; i++) {
        const size_t end = i / SPACING;
        const double usual = ldexp(draw(t, -999, 999), draw(t, -4, 20));
        const double extreme = end % 2 ? -1 - ends[end / 2] : ends[end / 2];
        set_number(from, last_input(t), i, i % SPACING ? usual : extreme);
    }
    t->tolerance = 0;
    return from == to ? x : ulna_add_cast(t->network, NULL, x, to);
}

static const ulna_tensor *selection(trial *t) {
    const ulna_type type = numbers[t->round % ULNA_COUNT_OF(numbers)];
    const ulna_shape shape = draw_shape(t);
    const ulna_tensor *condition = draw_whole(t, ULNA_BOOL, draw_part(t, shape), 0, 2);
    const ulna_tensor *a = draw_any(t, type, draw_part(t, shape));
    return ulna_add_select(t->network, NULL, condition, a, draw_any(t, type, draw_part(t, shape)));
}

// Its links read and write elements of every size, and constants of odd sizes.
static const ulna_tensor *mixed_chain(trial *t) {
    ulna_network *network = t->network;
    const ulna_shape shape = draw_shape(t);
    const ulna_type type = numbers[t->round % 9];
    const ulna_tensor *x = draw_whole(t, ULNA_INT8, shape, -9, 9);
    const ulna_tensor *bound =
        draw_constant(t, &(ulna_tensor_info){ULNA_INT8, draw_part(t, shape)});
    const ulna_tensor *is_less = ulna_add_binary(network, NULL, ULNA_LESS, x, bound);
    const ulna_tensor *wide = ulna_add_cast(
        network, NULL, ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_ABS}), type);
    const ulna_tensor *other = draw_constant(t, &(ulna_tensor_info){type, draw_part(t, shape)});
    const ulna_tensor *sum = ulna_add_binary(network, NULL, ULNA_ADD, wide, other);
    const ulna_tensor *mask = ulna_add_unary(network, NULL, is_less, &(ulna_unary_desc){ULNA_NOT});
    t->steps = 1;
    return ulna_add_cast(network, NULL, ulna_add_select(network, NULL, mask, sum, wide),
                         ULNA_INT64);
}

// Scales for the whole tensor, along an axis, or for blocks. They last until the next call.
static ulna_quantization draw_scales(trial *t, ulna_type type, const ulna_shape *shape) {
    static float scales[3 * 600 * 90];
    static int32_t zero_points[ULNA_COUNT_OF(scales)];
    ulna_quantization q = draw_quantization(t, type, 0.02F);
    if (draw(t, 0, 3) == 0) {
        return q;
    }
    q = (ulna_quantization){.scales = scales,
                            .zero_points = type != ULNA_INT32 && draw_flag(t) ? zero_points : NULL,
                            .axis = draw(t, 0, 2),
                            .block_size = draw_flag(t) ? 1 << draw(t, 1, 5) : 0};
    const size_t length = (size_t)shape->dims[q.axis];
    q.count = q.block_size ? (size_t)ulna_shape_count(shape) / length *
                                 ulna_divide_up(length, (size_t)q.block_size)
                           : length;
    for (size_t i = 0; i < q.count; i++) {
        const ulna_quantization own = draw_quantization(t, type, 0.02F);
        scales[i] = own.scale;
        zero_points[i] = own.zero_point;
    }
    return q;
}

static const ulna_tensor *convert(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT32, ULNA_FLOAT16, ULNA_INT8,  ULNA_UINT8,
                                      ULNA_INT4,    ULNA_UINT4,   ULNA_INT16, ULNA_INT32};
    ulna_tensor_info from = {types[t->round % 8], draw_shape(t)};
    const ulna_type to = types[(t->round + (t->round / 8) + 2) % 7];
    if (!ulna_type_is_float(from.type)) {
        from.quantization = draw_scales(t, from.type, &from.shape);
    }
    const ulna_tensor *x = draw_input(t, &from);
    add_special_values(t, x);
    const ulna_quantization q = draw_scales(t, to, &from.shape);
    t->tolerance = 0;
    return ulna_add_convert(t->network, NULL, x, to, ulna_type_is_float(to) ? NULL : &q);
}

// Floats round to the nearest integer, ties to even, and stop at the type's range.
static const ulna_tensor *convert_plain(trial *t) {
    static const ulna_type sources[] = {ULNA_FLOAT32, ULNA_FLOAT16, ULNA_UINT8, ULNA_INT16};
    static const ulna_type targets[] = {ULNA_INT8,   ULNA_UINT8,  ULNA_INT16,
                                        ULNA_UINT16, ULNA_INT32,  ULNA_UINT32,
                                        ULNA_INT64,  ULNA_UINT64, ULNA_FLOAT32};
    const ulna_type from = sources[t->round % ULNA_COUNT_OF(sources)];
    const ulna_type to = targets[t->round % ULNA_COUNT_OF(targets)];
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){from, draw_shape(t)});
    for (size_t i = 0; from == ULNA_FLOAT32 && i < ulna_tensor_count(x); i++) {
        set_number(from, last_input(t), i, ldexp(draw(t, -600, 600), i % 4 ? -2 : draw(t, 0, 60)));
    }
    add_special_values(t, x);
    t->tolerance = 0;
    return ulna_add_convert(t->network, NULL, x, to, NULL);
}

static const ulna_tensor *range(trial *t) {
    const ulna_type type = numbers[(t->round % 3 ? 6 : 4) + (t->round % 2 * 2)];
    const int32_t step = draw_flag(t) ? draw(t, 1, 3) : -draw(t, 1, 3);
    const int32_t end = step * draw_size(t, 700, 50000);
    const ulna_tensor *start = draw_whole(t, type, (ulna_shape){0}, -5, 5);
    const ulna_tensor *limit = draw_whole(t, type, (ulna_shape){0}, end, end);
    t->tolerance = 0;
    return ulna_add_range(t->network, NULL, start, limit,
                          draw_whole(t, type, (ulna_shape){0}, step, step));
}

// Matrices under up to two axes that broadcast.
static ulna_shape draw_matrices(trial *t, int64_t free, int64_t depth, bool starts_with_depth) {
    ulna_shape shape = {draw(t, 0, 2)};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = draw_flag(t) ? 2 : 1;
    }
    shape.dims[shape.rank++] = starts_with_depth ? depth : free;
    shape.dims[shape.rank++] = starts_with_depth ? free : depth;
    return shape;
}

static const ulna_tensor *matmul(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT64, ULNA_INT32, ULNA_INT64, ULNA_FLOAT32};
    const ulna_type type = types[t->round % 4];
    const bool is_one_row = type == ULNA_FLOAT32;
    const int32_t depth = draw(t, t->round != 4, 30);
    const int32_t columns = is_one_row ? 128 : draw_channels(t, 70);
    ulna_matmul_desc desc = {draw_flag(t), !is_one_row && draw_flag(t)};
    ulna_shape a =
        draw_matrices(t, is_one_row ? 1 : draw_size(t, 20, 200), depth, desc.transpose_a);
    ulna_shape b = draw_matrices(t, columns, depth, !desc.transpose_b);
    if (t->round % 7 >= 5) {
        *(t->round % 7 == 5 ? &a : &b) = *SHAPE(depth);
        desc = (ulna_matmul_desc){desc.transpose_a && a.rank > 1, desc.transpose_b && b.rank > 1};
    }
    const ulna_tensor *left = draw_input(t, &(ulna_tensor_info){type, a});
    const ulna_tensor *right = draw_input(t, &(ulna_tensor_info){type, b});
    const ulna_tensor *bias =
        b.rank > 1 && draw_flag(t) ? draw_input(t, INFO(type, columns)) : NULL;
    t->tolerance = type == ULNA_FLOAT64 ? 1e-13F : 1e-5F;
    return ulna_add_matmul(t->network, NULL, left, right, bias, &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"binary", binary, 24 * ULNA_COUNT_OF(numbers)},
        KERNEL_CASE(power_of_another_type),
        {"unary_of_integers", unary_of_integers, 49},
        {"unary_float64", unary_float64, (size_t)6 * ULNA_SELU},
        {"trigonometry", trigonometry, 60},
        {"cast", cast, (size_t)PLAIN_TYPES * PLAIN_TYPES},
        KERNEL_CASE(selection),
        {"cast_near_int32", cast_near_int32, 27},
        KERNEL_CASE(mixed_chain),
        {"convert", convert, 112},
        {"convert_plain", convert_plain, 36},
        {"range", range, 12},
        {"matmul", matmul, 84},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
