// The microkernels for AMX and for bfloat16, on layers that are large enough to choose them.
#include "backends/cpu/quantized.h"
#include "base/half.h"
#include "base/memory.h"

#include <math.h>

// ---- Shapes

// Rows and columns end anywhere in a square of tiles, and the depth anywhere in a chunk. A single
// row gets the same microkernel if the network does not show it.
typedef struct product {
    int64_t rows, depth, columns;
    bool is_by_column;
} product;

static product draw_product(trial *t) {
    t->hides_rows = t->round % 4 == 1;
    return (product){t->round % 4 == 1 ? 1 : draw(t, 33, 66),
                     t->round % 4 ? draw(t, 260, 330) : 320, draw(t, 33, 70), draw_flag(t)};
}

static ulna_shape weights_of(product p) {
    return p.is_by_column ? *SHAPE(p.columns, p.depth) : *SHAPE(p.depth, p.columns);
}

typedef struct convolution {
    ulna_shape input, weights;
    ulna_conv_desc desc;
} convolution;

// In turn: a picture's first layer, groups, and any window on many channels.
static convolution draw_convolution(trial *t) {
    const int64_t groups = t->round % 3 == 1 ? 2 : 1;
    const int64_t taps = t->round % 3 ? 3 : 7;
    const int64_t channels = t->round % 3 ? draw(t, 22, 35) : 3;
    convolution c = {*SHAPE(2, taps + 10, taps + 8, groups * channels),
                     *SHAPE(groups * ((taps == 7 ? 64 : 32) + draw(t, 1, 8)), taps, taps, channels),
                     {.window = {{2, 2}, .padding = ULNA_PADDING_SAME}, .groups = (int32_t)groups}};
    c.desc.window.dilations[1] = t->round % 6 == 2 ? 2 : 1;
    return c;
}

// ---- 8 bits

static const ulna_tensor *multiply_bytes(trial *t, const ulna_tensor *x, product p) {
    const ulna_shape shape = weights_of(p);
    const ulna_tensor *weights = draw_quantized_weights(t, &shape, !p.is_by_column);
    t->microkernel = "q8_tiles";
    return ulna_add_matmul(t->network, NULL, x, weights, draw_integer_bias(t, p.columns, 2000),
                           &(ulna_matmul_desc){.transpose_b = p.is_by_column});
}

static const ulna_tensor *byte_products(trial *t) {
    const product p = draw_product(t);
    const ulna_tensor *y =
        multiply_bytes(t, draw_quantized_input(t, draw_byte_type(t), SHAPE(p.rows, p.depth)), p);
    y = draw_encoding(t, y, t->round % 4 == 3 ? ULNA_INT16 : draw_byte_type(t), 12);
    if (t->round % 4 == 2) {
        const ulna_tensor *residual = draw_quantized_input(t, y->type, &y->shape);
        y = draw_encoding(t, ulna_add_binary(t->network, NULL, ULNA_ADD, y, residual), y->type, 12);
    }
    return y;
}

static const ulna_tensor *byte_convolutions(trial *t) {
    const convolution c = draw_convolution(t);
    const ulna_tensor *x = draw_quantized_input(t, draw_byte_type(t), &c.input);
    const ulna_tensor *y =
        ulna_add_conv(t->network, NULL, x, draw_quantized_weights(t, &c.weights, 0),
                      draw_integer_bias(t, c.weights.dims[0], 2000), &c.desc);
    t->microkernel = "q8_tiles";
    return draw_encoding(t, y, t->round == 5 ? ULNA_INT16 : draw_byte_type(t), 12);
}

static const ulna_tensor *computed_bytes(trial *t) {
    const product p = draw_product(t);
    const ulna_shape shape = weights_of(p);
    t->hides_rows = false; // as its microkernel is chosen for any number
    const ulna_tensor *a = draw_quantized_input(t, draw_byte_type(t), SHAPE(p.rows, p.depth));
    const ulna_tensor *b = draw_quantized_input(t, draw_byte_type(t), &shape);
    const ulna_matmul_desc desc = {.transpose_b = p.is_by_column};
    t->microkernel = "q8_tiles";
    return draw_encoding(t, ulna_add_matmul(t->network, NULL, a, b, NULL, &desc), ULNA_INT8, 400);
}

static const ulna_tensor *dynamic_bytes(trial *t) {
    const product p = draw_product(t);
    const ulna_shape shape = weights_of(p);
    const ulna_matmul_desc desc = {
        .transpose_b = p.is_by_column, .quantize_a = t->round < 2, .quantize_rows = t->round >= 2};
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, p.rows, p.depth));
    t->microkernel = "q8_tiles";
    return ulna_add_matmul(t->network, NULL, x, draw_quantized_weights(t, &shape, !p.is_by_column),
                           draw_constant(t, INFO(ULNA_FLOAT32, p.columns)), &desc);
}

// ---- bfloat16

// Inputs are numbers that bfloat16 holds, so that `ref`, which does not round them, gives the same
// products.
static const ulna_tensor *draw_exact_input(trial *t, const ulna_shape *shape) {
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, *shape});
    float *values = t->inputs[t->input_count - 1].data;
    for (size_t i = 0; i < (size_t)ulna_shape_count(shape); i++) {
        values[i] = ulna_bfloat16_to_float(ulna_float_to_bfloat16(values[i]));
    }
    t->is_bf16 = true;
    t->microkernel = "bf16_";
    return x;
}

static const ulna_tensor *draw_weights(trial *t, ulna_shape shape) {
    return draw_constant(t, &(ulna_tensor_info){ULNA_FLOAT32, shape});
}

// A residual and a clamp go into the store, and a slope for each column follows it.
static const ulna_tensor *add_epilogue(trial *t, const ulna_tensor *y) {
    if (!t->hides_rows && draw_flag(t)) {
        y = ulna_add_binary(t->network, NULL, ULNA_ADD, y, draw_exact_input(t, &y->shape));
        y = ulna_add_unary(t->network, NULL, y, &(ulna_unary_desc){ULNA_CLAMP, -9, 12});
    }
    const ulna_tensor *slopes = draw_weights(t, *SHAPE(y->shape.dims[y->shape.rank - 1]));
    return draw_flag(t) ? ulna_add_binary(t->network, NULL, ULNA_PRELU, y, slopes) : y;
}

static const ulna_tensor *bfloat16_products(trial *t) {
    const product p = draw_product(t);
    const ulna_tensor *x = draw_exact_input(t, SHAPE(p.rows, p.depth));
    const ulna_tensor *bias = draw_flag(t) ? draw_weights(t, *SHAPE(p.columns)) : NULL;
    return add_epilogue(t,
                        ulna_add_matmul(t->network, NULL, x, draw_weights(t, weights_of(p)), bias,
                                        &(ulna_matmul_desc){.transpose_b = p.is_by_column}));
}

static const ulna_tensor *bfloat16_convolutions(trial *t) {
    const convolution c = draw_convolution(t);
    const int64_t *dims = c.input.dims;
    const ulna_tensor *x =
        t->round % 6 == 0
            ? ulna_add_transpose(t->network, NULL,
                                 draw_exact_input(t, SHAPE(dims[0], dims[3], dims[1], dims[2])),
                                 INTEGERS(t->f, 0, 2, 3, 1))
            : draw_exact_input(t, &c.input);
    return add_epilogue(t, ulna_add_conv(t->network, NULL, x, draw_weights(t, c.weights),
                                         draw_weights(t, *SHAPE(c.weights.dims[0])), &c.desc));
}

// Of a convolution and a pool, on an image that crowds a level-2 cache of any size.
static const ulna_tensor *bfloat16_pipeline(trial *t) {
    const ulna_tensor *x = draw_exact_input(t, SHAPE(1, 48, 47, 9));
    const ulna_pool_desc pool = {ULNA_POOL_MAX, .size = {2, 2}, .window.strides = {2, 2}};
    x = ulna_add_conv(t->network, NULL, x, draw_weights(t, *SHAPE(64, 1, 2, 9)), NULL,
                      &(ulna_conv_desc){0});
    t->steps = 1;
    return ulna_add_pool(t->network, NULL, x, &pool);
}

// Each output is one input, rounded to nearest: that loses up to half of the last of 8 bits. An
// infinity or a NaN makes its own row NaN, and no other.
static const ulna_tensor *inputs_are_rounded(trial *t) {
    enum { SIZE = 70 };
    static float identity[SIZE][SIZE];
    const ulna_tensor *x = draw_exact_input(t, SHAPE(SIZE, SIZE));
    float(*values)[SIZE] = t->inputs[0].data;
    draw_elements(t, ULNA_FLOAT32, values, (size_t)SIZE * SIZE);
    for (size_t i = 0; i < SIZE; i++) {
        identity[i][i] = 1;
        values[i][0] = i % 4 ? values[i][0] : (i % 8 ? NAN : -INFINITY);
    }
    t->is_relative = true;
    t->tolerance = 0x1p-8F;
    return ulna_add_fully_connected(
        t->network, NULL, x, fixture_constant(t->f, INFO(ULNA_FLOAT32, SIZE, SIZE), identity),
        NULL);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"byte_products", byte_products, 8},
        {"byte_convolutions", byte_convolutions, 6},
        {"computed_bytes", computed_bytes, 2},
        {"dynamic_bytes", dynamic_bytes, 4},
        {"bfloat16_products", bfloat16_products, 5},
        {"bfloat16_convolutions", bfloat16_convolutions, 4},
        {"bfloat16_pipeline", bfloat16_pipeline, 1},
        {"inputs_are_rounded", inputs_are_rounded, 1},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
