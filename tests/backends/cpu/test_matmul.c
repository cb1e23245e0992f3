// Float32 matrix products on `cpu`, with their epilogues, and with weights that stay narrow.
#include "backends/cpu/floats.h"
#include "base/memory.h"

static const ulna_tensor *fully_connected(trial *t) {
    const int32_t depth = draw_channels(t, 200);
    const int32_t columns = draw_channels(t, 200);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    const ulna_tensor *a =
        draw_floats(t, false, *SHAPE(draw(t, 1, 2), draw_size(t, 19, 60), depth));
    const ulna_tensor *b =
        draw_floats(t, true, desc.transpose_b ? *SHAPE(columns, depth) : *SHAPE(depth, columns));
    return draw_epilogue(
        t, ulna_add_matmul(t->network, NULL, a, b, draw_float_bias(t, columns), &desc));
}

// Wide enough for several sets of panels, and some that are left over.
static const ulna_tensor *lone_row(trial *t) {
    const int32_t depth = draw(t, 1, 40);
    const int32_t columns = draw(t, 100, 900);
    const ulna_tensor *a = draw_floats(t, false, *SHAPE(1, depth));
    const ulna_tensor *b = draw_floats(t, true, *SHAPE(depth, columns));
    return draw_epilogue(
        t, ulna_add_matmul(t->network, NULL, a, b, draw_float_bias(t, columns), NULL));
}

// Up to two leading axes, each of 1 or as in `batch`.
static ulna_shape draw_operand(trial *t, const int64_t *batch, int64_t free, int64_t depth,
                               bool depth_first) {
    ulna_shape shape = {0};
    for (int32_t axis = draw(t, 0, 2); axis < 2; axis++) {
        shape.dims[shape.rank++] = draw(t, 0, 2) ? batch[axis] : 1;
    }
    shape.dims[shape.rank++] = depth_first ? depth : free;
    shape.dims[shape.rank++] = depth_first ? free : depth;
    return shape;
}

static const ulna_tensor *batched(trial *t) {
    const int64_t batch[] = {2, 3};
    const int32_t depth = draw_channels(t, 48);
    const int32_t columns = draw_channels(t, 80);
    const ulna_matmul_desc desc = {t->round % 2, t->round / 2 % 2};
    ulna_shape a = draw_operand(t, batch, draw_size(t, 20, 50), depth, desc.transpose_a);
    ulna_shape b = draw_operand(t, batch, columns, depth, !desc.transpose_b);
    a = t->round == 4 ? *SHAPE(depth) : a;
    b = t->round == 8 ? *SHAPE(depth) : b;
    const bool is_narrow = t->round % 5 == 0;
    const ulna_tensor *bias = b.rank > 1 && draw_flag(t)
                                  ? draw_floats(t, is_narrow || draw_flag(t), *SHAPE(columns))
                                  : NULL;
    const ulna_tensor *left = draw_floats(t, false, a);
    const ulna_tensor *right = is_narrow
                                   ? draw_constant(t, &(ulna_tensor_info){ULNA_INT8, b, {0.01F}})
                                   : draw_floats(t, draw(t, 0, 3) == 0, b);
    return ulna_add_matmul(t->network, NULL, left, right, bias, &desc);
}

// Only the run shows that the rows are too few to be worth packing a computed right side for.
static const ulna_tensor *few_rows_of_an_open_batch(trial *t) {
    const int32_t depth = draw_channels(t, 200);
    const int32_t columns = draw_channels(t, 200);
    t->hides_rows = true;
    const ulna_tensor *a = draw_floats(t, false, *SHAPE(draw(t, 1, 3), 1, depth));
    const ulna_tensor *b = draw_floats(t, false, *SHAPE(1, depth, columns));
    return ulna_add_matmul(t->network, NULL, a, b, draw_float_bias(t, columns), NULL);
}

// Large enough to be streamed, and at times wider than one pass of that.
static const ulna_tensor *few_rows_by_a_large_matrix(trial *t) {
    const int32_t columns = t->round % 2 ? draw(t, 2050, 2200) : draw(t, 300, 500);
    const int32_t depth = draw(t, 1, 9) + (135000 / columns);
    const int32_t rows = 1 + (int32_t)(t->round / 2 % 2);
    const ulna_matmul_desc desc = {.transpose_a = draw_flag(t)};
    const ulna_tensor *a =
        draw_floats(t, false, desc.transpose_a ? *SHAPE(depth, rows) : *SHAPE(rows, depth));
    const ulna_tensor *b = draw_floats(t, false, *SHAPE(depth, columns));
    return ulna_add_matmul(t->network, NULL, a, b, draw_float_bias(t, columns), &desc);
}

static const ulna_tensor *narrow_weights(trial *t) {
    const ulna_type types[] = {ULNA_INT8,  ULNA_UINT8,   ULNA_INT4,
                               ULNA_UINT4, ULNA_FLOAT16, ULNA_BFLOAT16};
    const int32_t depth = draw_size(t, 100, 512);
    const int32_t columns = draw_channels(t, 512);
    const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
    ulna_tensor_info info = {types[t->round % 6], {2, {depth, depth}}};
    info.shape.dims[!desc.transpose_b] = columns;
    const int32_t block = draw_flag(t) ? draw(t, 7, 32) : 0;
    const size_t count = (size_t)columns * (size_t)(block ? (depth + block - 1) / block : 1);
    float *scales = test_malloc(count * sizeof *scales);
    int32_t *zero_points = test_malloc(count * sizeof *zero_points);
    for (size_t i = 0; !ulna_type_is_float(info.type) && i < count; i++) {
        const ulna_quantization one = draw_quantization(t, info.type, 0.01F);
        scales[i] = one.scale;
        zero_points[i] = one.zero_point;
        info.quantization = (ulna_quantization){
            0, 0, count, scales, zero_points, desc.transpose_b == (block > 0), block};
    }
    const ulna_tensor *weights = draw_constant(t, &info);
    test_free(scales);
    test_free(zero_points);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, t->large ? 1 : draw(t, 1, 9), depth));
    const ulna_tensor *bias = draw_flag(t) ? draw_constant(t, INFO(ULNA_FLOAT32, columns)) : NULL;
    return ulna_add_matmul(t->network, NULL, x, weights, bias, &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        KERNEL_CASE(fully_connected),
        KERNEL_CASE(lone_row),
        KERNEL_CASE(batched),
        {"few_rows_of_an_open_batch", few_rows_of_an_open_batch, 8},
        {"few_rows_by_a_large_matrix", few_rows_by_a_large_matrix, 4},
        {"narrow_weights", narrow_weights, 48},
    };
    return run_kernel_cases(argc, argv, cases, ULNA_COUNT_OF(cases));
}
