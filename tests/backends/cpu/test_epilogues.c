// Every type of product takes the same epilogues: each pairing must run as one step, and give what
// `ref` gives for the separate layers.
#include "backends/cpu/quantized.h"

typedef enum operand { FUNCTION, ONE_CONSTANT, COLUMNS, RESIDUAL } operand;

typedef struct post_op {
    operand operand;
    int function; // unary without an operand, else binary
    bool operand_is_first;
} post_op;

static const struct {
    size_t count;
    post_op ops[4];
} epilogues[] = {
    {1, {{FUNCTION, ULNA_RELU}}},
    {1, {{FUNCTION, ULNA_GELU}}},
    {1, {{FUNCTION, ULNA_SIGMOID}}},
    {1, {{RESIDUAL, ULNA_ADD}}},
    {1, {{RESIDUAL, ULNA_MUL, true}}},
    {1, {{RESIDUAL, ULNA_SUB, true}}},
    {1, {{COLUMNS, ULNA_PRELU}}},
    {2, {{RESIDUAL, ULNA_ADD, true}, {FUNCTION, ULNA_RELU}}},
    {2, {{FUNCTION, ULNA_HARD_SWISH}, {RESIDUAL, ULNA_ADD}}},
    {2, {{FUNCTION, ULNA_TANH}, {ONE_CONSTANT, ULNA_MUL}}},
    {4, {{FUNCTION, ULNA_RELU}, {COLUMNS, ULNA_MUL}, {COLUMNS, ULNA_ADD}, {RESIDUAL, ULNA_ADD}}},
};

// Each epilogue comes twice.
#define ROUNDS (2 * sizeof epilogues / sizeof *epilogues)

// Of the type of `x`.
static const ulna_tensor *draw_operand(trial *t, const ulna_tensor *x, operand kind) {
    const int64_t columns = kind == ONE_CONSTANT ? 1 : x->shape.dims[1];
    ulna_tensor_info info = {x->type, kind == RESIDUAL ? x->shape : *SHAPE(columns)};
    if (ulna_is_quantized(x)) {
        info.quantization = draw_quantization(t, x->type, 1.0F / 128);
    }
    return kind == RESIDUAL ? draw_input(t, &info) : draw_constant(t, &info);
}

static const ulna_tensor *encode(trial *t, const ulna_tensor *y) {
    return ulna_type_is_float(y->type) ? y : draw_encoding(t, y, y->type, 6);
}

static const ulna_tensor *add_epilogue(trial *t, const ulna_tensor *x) {
    const size_t chosen = t->round % (sizeof epilogues / sizeof *epilogues);
    x = encode(t, x);
    for (size_t i = 0; i < epilogues[chosen].count; i++) {
        const post_op op = epilogues[chosen].ops[i];
        if (op.operand == FUNCTION) {
            x = ulna_add_unary(t->network, NULL, x, &(ulna_unary_desc){op.function});
        } else {
            const ulna_tensor *other = draw_operand(t, x, op.operand);
            x = ulna_add_binary(t->network, NULL, op.function, op.operand_is_first ? other : x,
                                op.operand_is_first ? x : other);
        }
        x = encode(t, x);
    }
    t->steps = 1;
    return x;
}

typedef struct sizes {
    int64_t rows, depth, columns;
} sizes;

static sizes draw_sizes(trial *t) {
    const int64_t rows = 1 + draw_size(t, 20, 100);
    const int64_t depth = draw_size(t, 70, 128);
    return (sizes){rows, depth, 1 + draw_channels(t, 200)};
}

static const ulna_tensor *product(trial *t, const ulna_tensor *x, const ulna_tensor *weights,
                                  bool quantizes) {
    const ulna_matmul_desc desc = {.quantize_a = quantizes};
    return add_epilogue(t, ulna_add_matmul(t->network, NULL, x, weights, NULL, &desc));
}

static const ulna_tensor *float_product(trial *t, ulna_type input, ulna_type weights) {
    const sizes s = draw_sizes(t);
    ulna_tensor_info info = {weights, *SHAPE(s.depth, s.columns)};
    if (!ulna_type_is_float(weights)) {
        info.quantization = draw_quantization(t, weights, 1.0F / 16);
    }
    const ulna_tensor *x = draw_input(t, INFO(input, s.rows, s.depth));
    t->tolerance = input == ULNA_FLOAT16 ? 0.01F : 1e-4F;
    t->needs_fp16 = input == ULNA_FLOAT16;
    return product(t, x, draw_constant(t, &info), false);
}

static const ulna_tensor *float32(trial *t) {
    return float_product(t, ULNA_FLOAT32, ULNA_FLOAT32);
}

static const ulna_tensor *four_bit_weights(trial *t) {
    return float_product(t, ULNA_FLOAT32, ULNA_INT4);
}

static const ulna_tensor *bfloat16_weights(trial *t) {
    return float_product(t, ULNA_FLOAT32, ULNA_BFLOAT16);
}

static const ulna_tensor *float16_weights(trial *t) {
    return float_product(t, ULNA_FLOAT32, ULNA_FLOAT16);
}

static const ulna_tensor *float16(trial *t) {
    return float_product(t, ULNA_FLOAT16, ULNA_FLOAT16);
}

static const ulna_tensor *dynamic(trial *t) {
    const sizes s = draw_sizes(t);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, s.rows, s.depth));
    return product(t, x, draw_quantized_weights(t, SHAPE(s.depth, s.columns), 1), true);
}

static const ulna_tensor *eight_bits(trial *t) {
    const sizes s = draw_sizes(t);
    const ulna_tensor *x = draw_quantized_input(t, draw_byte_type(t), SHAPE(s.rows, s.depth));
    return product(t, x, draw_quantized_weights(t, SHAPE(s.depth, s.columns), 1), false);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        {"float32", float32, ROUNDS},
        {"eight_bits", eight_bits, ROUNDS},
        {"four_bit_weights", four_bit_weights, ROUNDS},
        {"bfloat16_weights", bfloat16_weights, ROUNDS},
        {"float16_weights", float16_weights, ROUNDS},
        {"dynamic", dynamic, ROUNDS},
        {"float16", float16, ROUNDS},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
