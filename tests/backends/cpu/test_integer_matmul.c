// Quantised matrix products on `cpu` give the bits of `ref`.
#include "backends/cpu/quantized.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <string.h>

static const ulna_tensor *add_matmul(trial *t, ulna_type type, int32_t rows, int32_t depth) {
    const int32_t columns = draw_channels(t, 250);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    const ulna_tensor *x = draw_quantized_input(t, type, SHAPE(rows, depth));
    const ulna_tensor *weights = desc.transpose_b
                                     ? draw_quantized_weights(t, SHAPE(columns, depth), 0)
                                     : draw_quantized_weights(t, SHAPE(depth, columns), 1);
    return ulna_add_matmul(t->network, NULL, x, weights, draw_integer_bias(t, columns, 2000),
                           &desc);
}

static const ulna_tensor *fully_connected(trial *t) {
    const int32_t rows = draw_size(t, 20, 17);
    return encode_as_bytes(t, add_matmul(t, draw_byte_type(t), rows, draw_size(t, 300, 1200)));
}

static const ulna_tensor *one_row(trial *t) {
    const int32_t depth = draw_size(t, 300, 1024);
    return encode_as_bytes(t, add_matmul(t, draw_byte_type(t), 1, depth));
}

// Some rounds have more depth than int32 sums hold, or so fine an output that they cannot be scaled
// within int32.
static const ulna_tensor *two_computed_sides(trial *t) {
    const ulna_matmul_desc desc = {draw_flag(t), draw_flag(t)};
    const bool is_deep = t->round % 12 == 5;
    const int64_t depth = is_deep ? 33100 : draw_channels(t, 64);
    const int64_t rows = is_deep ? 2 : draw_size(t, 70, 128);
    const int64_t columns = is_deep ? 3 : draw_channels(t, 128);
    const ulna_shape left =
        ULNA_SHAPE(draw(t, 1, 2), draw_flag(t) ? 3 : 1, desc.transpose_a ? depth : rows,
                   desc.transpose_a ? rows : depth);
    const ulna_shape right = ULNA_SHAPE(draw_flag(t) ? 3 : 1, desc.transpose_b ? columns : depth,
                                        desc.transpose_b ? depth : columns);
    const ulna_tensor *a = draw_quantized_input(t, draw_byte_type(t), &left);
    const ulna_tensor *b = t->round % 4 == 3
                               ? draw_quantized_weights(t, &right, desc.transpose_b ? 1 : 2)
                               : draw_quantized_input(t, draw_byte_type(t), &right);
    return draw_encoding(t, ulna_add_matmul(t->network, NULL, a, b, NULL, &desc), draw_byte_type(t),
                         t->round % 12 == 8 ? 1e-7F : 8 * (float)depth);
}

// Inputs of 255 against weights whose pairs and fours add up to just around what 16 bits can take.
static const ulna_tensor *nothing_saturates(trial *t) {
    enum { ROWS = 9, DEPTH = 64, COLUMNS = 40 };
    const int8_t levels[] = {32, 33, 64, 65, 127, -32, -33, -64, -65, -128};
    const int8_t level = levels[t->round % sizeof levels];
    int8_t weights[COLUMNS * DEPTH];
    for (size_t i = 0; i < sizeof weights; i++) {
        weights[i] = (int8_t)(t->round < sizeof levels || !draw(t, 0, 7) ? level : level / 4);
    }
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, 0, ROWS, DEPTH));
    memset(t->inputs[0].data, 255, t->inputs[0].size);
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, COLUMNS, DEPTH), weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 17000});
}

// Weights at the ends of their range, and inputs as after a ReLU, from sparse to saturated. The
// output is fine enough to show one saturated sum.
static const ulna_tensor *after_relu(trial *t) {
    const int32_t rows = draw_size(t, 30, 200);
    const int32_t depth = 31 + draw_size(t, 150, 256);
    const int32_t columns = 32 + draw_channels(t, 128);
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, 0, rows, depth));
    const int32_t rarities[] = {200, 30, 12, 3, 0};
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        const int32_t large = draw_flag(t) ? draw(t, 127, 130) : draw(t, 0, 255);
        ((uint8_t *)t->inputs[0].data)[i] =
            (uint8_t)(draw(t, 0, rarities[t->round % 5]) ? draw(t, 0, 40) : large);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    int8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (int8_t)((i / 8) % 2 ? INT8_MIN : draw(t, 120, 127));
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 1500});
}

// The same for inputs around a zero point.
static const ulna_tensor *around_the_zero_point(trial *t) {
    const int32_t rows = draw_size(t, 30, 200);
    const int32_t depth = 23 + draw_size(t, 150, 256);
    const int32_t columns = 128 + draw_channels(t, 64);
    const int32_t centre = t->round % 6 ? draw(t, 17, 254) : UINT8_MAX;
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, centre, rows, depth));
    const int32_t rarities[] = {200, 30, 12, 3, 0};
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        const int32_t far = draw_flag(t) ? draw(t, 62, 66) : draw(t, 0, 255);
        const int32_t distance = draw(t, 0, rarities[t->round % 5]) ? draw(t, 0, 20) : far;
        ((uint8_t *)t->inputs[0].data)[i] =
            (uint8_t)ulna_clamp_int(centre + (draw_flag(t) ? distance : -distance), 0, UINT8_MAX);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    uint8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (uint8_t)(draw(t, 0, 3) ? UINT8_MAX : draw(t, 0, UINT8_MAX));
    }
    const ulna_tensor *w = fixture_constant(
        t->f, QUANTIZED(ULNA_UINT8, 1, draw(t, 100, UINT8_MAX), columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT8, &(ulna_quantization){.scale = 700});
}

// Small weights, and inputs that are parallel to them, so that 8 or 16 products add up to just
// around what 16 bits can take. A few weights are large enough to saturate in pairs.
static const ulna_tensor *parallel_to_the_weights(trial *t) {
    const int32_t rows = draw_size(t, 40, 200);
    const int32_t depth = 15 + draw_size(t, 150, 256);
    const int32_t columns = draw_channels(t, 64);
    const int32_t level = draw(t, t->round % 4 == 2 ? 38 : 20, 40);
    const int32_t centre = t->round % 3 ? draw(t, 110, 140) : 0;
    const ulna_tensor *x = draw_input(t, QUANTIZED(ULNA_UINT8, 1, centre, rows, depth));
    for (int32_t row = 0; row < rows; row++) {
        const int32_t distance = ((t->round % 4 == 2 ? 4096 : 2048) / level) + ((row / 4 % 5) - 3);
        const int32_t sign = centre && draw_flag(t) ? -1 : 1;
        memset((uint8_t *)t->inputs[0].data + ((size_t)row * (size_t)depth),
               centre + (sign * (t->round % 2 ? distance / 2 : distance)), (size_t)depth);
    }
    const size_t count = (size_t)depth * (size_t)columns;
    int8_t *weights = test_malloc(count);
    for (size_t i = 0; i < count; i++) {
        weights[i] = (int8_t)(i / (size_t)depth % 2 ? level : -level);
    }
    if (t->round % 2) {
        memset(weights + 4, -80, 2);
    }
    const ulna_tensor *w =
        fixture_constant(t->f, QUANTIZED(ULNA_INT8, 1, 0, columns, depth), weights);
    test_free(weights);
    const ulna_tensor *y = ulna_add_fully_connected(t->network, NULL, x, w, NULL);
    return ulna_encode_as(t->network, y, ULNA_INT32, &(ulna_quantization){.scale = 1});
}

static const ulna_tensor *wide_matmul(trial *t) {
    const ulna_type type = draw_flag(t) ? ULNA_INT16 : draw_byte_type(t);
    const int32_t rows = draw_size(t, 12, 9);
    return encode_as_any_type(
        t, add_matmul(t, type, rows, t->round % 8 == 1 ? 40000 : draw_size(t, 700, 600)));
}

static const ulna_tensor *plain_integers(trial *t) {
    const int32_t depth = draw_size(t, 100, 256);
    const int32_t columns = draw_channels(t, 160);
    const ulna_tensor *x = draw_input(t, INFO(draw_byte_type(t), 11, depth));
    const ulna_tensor *weights = draw_constant(t, INFO(draw_byte_type(t), depth, columns));
    return ulna_add_matmul(t->network, NULL, x, weights, draw_integer_bias(t, columns, 1 << 29),
                           &(ulna_matmul_desc){0});
}

static const ulna_tensor *dynamic_quantization(trial *t) {
    const int32_t depth = draw_size(t, 200, 384);
    const int32_t columns = draw_channels(t, 300);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, 2, draw_size(t, 12, 16), depth));
    const ulna_tensor *weights = draw_quantized_weights(t, SHAPE(depth, columns), 1);
    const ulna_tensor *bias = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, columns)) : NULL;
    t->tolerance = 0;
    return ulna_add_matmul(t->network, NULL, x, weights, bias,
                           &(ulna_matmul_desc){.quantize_a = true});
}

// Enough weights to stay bytes in memory, and so spread out that they cannot be paired.
static const ulna_tensor *many_weights(trial *t) {
    enum { MOST_COLUMNS = 540 };
    const int32_t depth = draw(t, 512, 600);
    const int32_t columns = draw(t, 512, MOST_COLUMNS);
    const ulna_type type = draw_byte_type(t);
    float scales[MOST_COLUMNS];
    int32_t zero_points[MOST_COLUMNS];
    for (int32_t i = 0; i < columns; i++) {
        const ulna_quantization one = draw_quantization(t, type, 0.001F);
        scales[i] = one.scale;
        zero_points[i] = one.zero_point;
    }
    const ulna_tensor_info info = {
        type, ULNA_SHAPE(columns, depth), {0, 0, (size_t)columns, scales, zero_points}};
    const int64_t rows[] = {1, 7, 8, 23};
    const ulna_tensor *x =
        draw_quantized_input(t, draw_byte_type(t), SHAPE(rows[t->round % 4], depth));
    return encode_as_bytes(
        t, ulna_add_fully_connected(t->network, NULL, x, draw_constant(t, &info), NULL));
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        KERNEL_CASE(fully_connected),
        KERNEL_CASE(one_row),
        KERNEL_CASE(two_computed_sides),
        KERNEL_CASE(nothing_saturates),
        KERNEL_CASE(after_relu),
        KERNEL_CASE(around_the_zero_point),
        KERNEL_CASE(parallel_to_the_weights),
        KERNEL_CASE(wide_matmul),
        KERNEL_CASE(plain_integers),
        KERNEL_CASE(dynamic_quantization),
        {"many_weights", many_weights, 4},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
