// Products with weights of 4 or 8 bits that are scaled by block, whose float32 input stays as it is
// or is rounded a span at a time.
#include "backends/cpu/harness.h"
#include "base/half.h"
#include "semantics/quantized.h"

#include <string.h>

typedef struct product {
    int32_t rows, depth, columns, block_size;
    ulna_type type;
    ulna_matmul_desc desc;
    enum { DRAWN, EACH_ITS_OWN, MIDDLE } zero_points;
} product;

static product draw_product(trial *t) {
    static const ulna_type types[] = {ULNA_UINT4, ULNA_INT8, ULNA_INT4, ULNA_UINT8};
    static const int32_t block_sizes[] = {32, 16, 128, 48, 256, 64, 0};
    product p = {.type = types[t->round % 4], .block_size = block_sizes[t->round % 7]};
    p.rows = t->round % 3 ? draw_size(t, 11, 150) : 1;
    p.depth = draw_flag(t) ? 32 * draw_size(t, 18, 12) : draw_size(t, 600, 400);
    p.columns = draw_channels(t, 100);
    p.desc = (ulna_matmul_desc){.transpose_b = draw(t, 0, 3), .quantize_rows = true};
    return p;
}

// Of either sign, and exact in one of the three types that they may be packed as.
static float draw_scale(trial *t) {
    const float scale = random_float(&t->seed) / 64;
    const float forms[] = {scale, ulna_float16_to_float(ulna_float_to_float16(scale)),
                           ulna_bfloat16_to_float(ulna_float_to_bfloat16(scale))};
    return forms[t->round / 3 % 3];
}

static const ulna_tensor *draw_weights(trial *t, const product *p) {
    const ulna_range range = ulna_type_range(p->type);
    const int32_t depth_axis = p->desc.transpose_b;
    const int32_t blocks = p->block_size ? (p->depth + p->block_size - 1) / p->block_size : 1;
    const size_t count = (size_t)blocks * (size_t)p->columns;
    float *scales = test_malloc(count * sizeof *scales);
    int32_t *zero_points = test_malloc(count * sizeof *zero_points);
    for (size_t i = 0; i < count; i++) {
        scales[i] = draw_scale(t);
        zero_points[i] = draw(t, (int32_t)range.min, (int32_t)range.max);
    }
    ulna_tensor_info info = {p->type, ULNA_SHAPE(p->columns, p->columns)};
    info.shape.dims[depth_axis] = p->depth;
    const bool has_own = p->zero_points == DRAWN ? draw_flag(t) : p->zero_points == EACH_ITS_OWN;
    const int32_t middle = (int32_t)(range.min + range.max + 1) / 2;
    info.quantization =
        (ulna_quantization){.zero_point = p->zero_points == DRAWN ? zero_points[0] : middle,
                            .count = count,
                            .scales = scales,
                            .zero_points = has_own ? zero_points : NULL,
                            .axis = p->block_size ? depth_axis : !depth_axis,
                            .block_size = p->block_size};
    const ulna_tensor *weights = draw_constant(t, &info);
    test_free(scales);
    test_free(zero_points);
    return weights;
}

// Stretches of it have sizes far apart, and some are all zeros.
static const ulna_tensor *draw_rows(trial *t, const product *p) {
    const ulna_tensor *x =
        draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, ULNA_SHAPE(1, p->rows, p->depth)});
    float *values = t->inputs[0].data;
    float size = 1;
    for (size_t i = 0; i < ulna_tensor_count(x); i++) {
        size = i % 40 == 39 ? (float)(draw(t, 0, 5) * draw(t, 1, 9)) / 8 : size;
        values[i] *= size;
    }
    return x;
}

static const ulna_tensor *multiply(trial *t, const product *p, const ulna_tensor *x) {
    const ulna_tensor *weights = draw_weights(t, p);
    const ulna_tensor_info bias = {ULNA_FLOAT32, ULNA_SHAPE(p->columns)};
    return ulna_add_matmul(t->network, NULL, x, weights,
                           draw_flag(t) ? draw_constant(t, &bias) : NULL, &p->desc);
}

static const ulna_tensor *rounded_input(trial *t) {
    const product p = draw_product(t);
    const ulna_tensor *y = multiply(t, &p, draw_rows(t, &p));
    t->steps = 1;
    if (draw_flag(t)) {
        y = ulna_add_binary(t->network, NULL, ULNA_ADD, y,
                            draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, y->shape}));
        y = ulna_add_unary(t->network, NULL, y, &(ulna_unary_desc){ULNA_CLAMP, -3, 50});
    }
    return y;
}

static const ulna_tensor *float_input(trial *t) {
    product p = draw_product(t);
    p.desc.quantize_rows = false;
    p.block_size += t->round % 5 ? 0 : 3;
    return multiply(t, &p, draw_rows(t, &p));
}

// Every product has the greatest size and the same sign, which sums of 16 bits must survive.
static const ulna_tensor *largest_sums(trial *t) {
    enum { ROWS = 5, DEPTH = 64, COLUMNS = 3 };
    const ulna_tensor *x =
        draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, ULNA_SHAPE(ROWS, DEPTH)});
    for (size_t i = 0; i < ulna_tensor_count(x); i++) {
        ((float *)t->inputs[0].data)[i] = i / DEPTH % 2 ? 3.0F : -3.0F;
    }
    static const float scales[COLUMNS] = {1, 0.5F, -2};
    const ulna_tensor_info info = {
        t->round % 2 ? ULNA_UINT4 : ULNA_UINT8,
        ULNA_SHAPE(COLUMNS, DEPTH),
        {.count = COLUMNS, .scales = scales, .axis = 1, .block_size = DEPTH}};
    uint8_t codes[COLUMNS * DEPTH];
    memset(codes, UINT8_MAX, sizeof codes);
    const ulna_tensor *weights = ulna_add_constant(t->network, NULL, &info, codes,
                                                   sizeof codes * ulna_type_bits(info.type) / 8);
    return ulna_add_matmul(t->network, NULL, x, weights, NULL,
                           &(ulna_matmul_desc){.transpose_b = true, .quantize_rows = true});
}

// They spoil their own rows alone.
static const ulna_tensor *values_that_are_not_finite(trial *t) {
    product p = draw_product(t);
    p.rows = 6;
    p.block_size = 32;
    const ulna_tensor *x = draw_rows(t, &p);
    float *values = t->inputs[0].data;
    values[p.depth + draw(t, 0, p.depth - 1)] = NAN;
    values[(4 * p.depth) + draw(t, 0, p.depth - 1)] = -INFINITY;
    return multiply(t, &p, x);
}

// The products that share an input must have zero points alike.
static product draw_sharer(trial *t) {
    product p = draw_product(t);
    p.zero_points = t->round % 2 ? EACH_ITS_OWN : MIDDLE;
    return p;
}

// A wide one has several chunks of columns, and a tall one several blocks of rows.
static const ulna_tensor *gated_products(trial *t) {
    product p = draw_sharer(t);
    p.block_size = p.block_size ? p.block_size : 32;
    if (t->round == 1) {
        p = (product){130, 32, 700, 32, p.type, p.desc, p.zero_points};
    }
    const ulna_tensor *x = draw_rows(t, &p);
    const ulna_tensor *first = multiply(t, &p, x);
    const ulna_tensor *second = multiply(t, &p, x);
    const bool gate_is_first = draw_flag(t);
    const ulna_tensor *gate = ulna_add_unary(t->network, NULL, gate_is_first ? first : second,
                                             &(ulna_unary_desc){ULNA_SILU});
    static const ulna_binary_function joins[] = {ULNA_MUL, ULNA_ADD, ULNA_SUB};
    t->steps = 1;
    return ulna_add_binary(t->network, NULL, joins[draw(t, 0, 2)], gate,
                           gate_is_first ? second : first);
}

// As queries, keys and values are; one of them may be gated, and a fifth product is left out.
static const ulna_tensor *products_of_one_input(trial *t) {
    product p = draw_sharer(t);
    p.block_size = 32;
    const ulna_tensor *x = draw_rows(t, &p);
    const ulna_tensor *parts[5];
    const size_t count = 2 + (size_t)(t->round % 4);
    for (size_t i = 0; i < count; i++) {
        p.columns = draw_channels(t, 70);
        parts[i] = multiply(t, &p, x);
        if (draw_flag(t)) {
            parts[i] = ulna_add_unary(t->network, NULL, parts[i], &(ulna_unary_desc){ULNA_RELU});
        }
        if (i == 0 && count == 3) {
            parts[i] = ulna_add_binary(t->network, NULL, ULNA_MUL, parts[i], multiply(t, &p, x));
        }
    }
    t->steps = count == 5 ? 3 : 2;
    return ulna_add_concat(t->network, NULL, parts, count, -1);
}

// The second's residual comes of the first's result, so it cannot be in their step.
static const ulna_tensor *product_that_waits_for_another(trial *t) {
    product p = draw_sharer(t);
    p.block_size = 32;
    const ulna_tensor *x = draw_rows(t, &p);
    const ulna_tensor *first = multiply(t, &p, x);
    const ulna_tensor *later =
        ulna_add_softmax(t->network, NULL, first, &(ulna_softmax_desc){.axis = -1, .beta = 1});
    return ulna_add_binary(t->network, NULL, ULNA_ADD, multiply(t, &p, x), later);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        {"rounded_input", rounded_input, 56},
        {"float_input", float_input, 28},
        {"largest_sums", largest_sums, 2},
        {"values_that_are_not_finite", values_that_are_not_finite, 4},
        {"gated_products", gated_products, 12},
        {"products_of_one_input", products_of_one_input, 8},
        {"product_that_waits_for_another", product_that_waits_for_another, 2},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
