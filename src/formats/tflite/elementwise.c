// TFLite's operators that work on each element alone.
#include "formats/tflite/mapping.h"

#include <math.h>

static void map_unary(ulna_tflite_op *op) {
    op->outputs[0] = unary(op, op->variant, op->inputs[0]);
}

static void map_activation(ulna_tflite_op *op) {
    op->outputs[0] = activate(op, op->inputs[0], fused_clamp(op, op->variant));
}

static void map_relu_0_to_1(ulna_tflite_op *op) {
    op->outputs[0] = activate(op, op->inputs[0], (ulna_unary_desc){ULNA_CLAMP, 0, 1});
}

static void map_elu(ulna_tflite_op *op) {
    op->outputs[0] = activate(op, op->inputs[0], (ulna_unary_desc){ULNA_ELU, 1});
}

static void map_leaky_relu(ulna_tflite_op *op) {
    const float alpha = ulna_flat_float(op->options, 0);
    op->outputs[0] = activate(op, op->inputs[0], (ulna_unary_desc){ULNA_LEAKY_RELU, alpha});
}

static void map_gelu(ulna_tflite_op *op) {
    op->variant = ulna_flat_byte(op->options, 0, false) ? ULNA_GELU_TANH : ULNA_GELU;
    map_unary(op);
}

static void map_binary(ulna_tflite_op *op) {
    op->outputs[0] = binary(op, op->variant, op->inputs[0], op->inputs[1]);
}

static void map_arithmetic(ulna_tflite_op *op) {
    map_binary(op);
    ulna_tflite_activate(op, op->outputs[0], 0);
}

// With 16-bit activations the slopes have 8 bits.
static void map_prelu(ulna_tflite_op *op) {
    const ulna_tensor *slopes = op->inputs[1];
    if (op->inputs[0]->type == ULNA_INT16 && slopes->type == ULNA_INT8) {
        op->inputs[1] =
            ulna_add_convert(op->network, NULL, slopes, ULNA_INT16, &slopes->quantization);
    }
    map_binary(op);
}

static void map_add_n(ulna_tflite_op *op) {
    const ulna_tensor *sum = op->inputs[0];
    for (size_t i = 1; i < op->input_count; i++) {
        sum = binary(op, ULNA_ADD, sum, op->inputs[i]);
    }
    op->outputs[0] = op->input_count > 1 ? sum : ulna_add_identity(op->network, NULL, sum);
}

static void map_select_v2(ulna_tflite_op *op) {
    op->outputs[0] = where(op, op->inputs[0], op->inputs[1], op->inputs[2]);
}

// A list of conditions picks along the first axis, where broadcasting would take the last.
static void map_select(ulna_tflite_op *op) {
    const int32_t rank = op->inputs[1]->typical_shape.rank;
    if (op->inputs[0]->typical_shape.rank == 1 && rank > 1) {
        op->inputs[0] = along_axis(op, op->inputs[0], 0, rank);
    }
    map_select_v2(op);
}

static void map_cast(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_cast(op->network, NULL, op->inputs[0], op->declared[0].type);
}

static void map_convert(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_convert(op->network, NULL, op->inputs[0], op->declared[0].type,
                                      &op->declared[0].quantization);
}

// Rounds to one of 2^bits levels over a range that is moved so that zero is among them.
static void map_fake_quant(ulna_tflite_op *op) {
    enum { MIN, MAX, BITS, NARROW_RANGE };
    const float min = ulna_flat_float(op->options, MIN);
    const float max = ulna_flat_float(op->options, MAX);
    const int32_t bits = ulna_flat_int(op->options, BITS, 0);
    if (bits < 2 || bits > 16 || !(min < max)) {
        REJECT(op, "it needs 2 to 16 bits and a minimum below its maximum");
        return;
    }
    const float highest =
        (float)((1 << bits) - (ulna_flat_byte(op->options, NARROW_RANGE, 0) ? 2 : 1));
    const float scale = (max - min) / highest;
    const float zero = roundf(fminf(fmaxf(-min / scale, 0), highest));
    const float low = -zero * scale;
    const ulna_unary_desc stages[] = {
        {ULNA_CLAMP, low, (highest - zero) * scale},
        {ULNA_LINEAR, 1, -low},
        {ULNA_LINEAR, 1 / scale, 0.5F},
        {ULNA_FLOOR},
        {ULNA_LINEAR, scale, low},
    };
    op->outputs[0] = op->inputs[0];
    for (size_t i = 0; i < ULNA_COUNT_OF(stages); i++) {
        op->outputs[0] = activate(op, op->outputs[0], stages[i]);
    }
}

const ulna_tflite_mapping ulna_tflite_elementwise[] = {
    {"ADD", map_arithmetic, 2, 1, ULNA_ADD},
    {"SUB", map_arithmetic, 2, 1, ULNA_SUB},
    {"MUL", map_arithmetic, 2, 1, ULNA_MUL},
    {"DIV", map_arithmetic, 2, 1, ULNA_DIV},
    {"ADD_N", map_add_n, 1, 1},
    {"ATAN2", map_binary, 2, 1, ULNA_ATAN2},
    {"BITWISE_XOR", map_binary, 2, 1, ULNA_XOR},
    {"EQUAL", map_binary, 2, 1, ULNA_EQUAL},
    {"FLOOR_DIV", map_binary, 2, 1, ULNA_FLOOR_DIV},
    {"FLOOR_MOD", map_binary, 2, 1, ULNA_FLOOR_MOD},
    {"GREATER", map_binary, 2, 1, ULNA_GREATER},
    {"GREATER_EQUAL", map_binary, 2, 1, ULNA_GREATER_EQUAL},
    {"LESS", map_binary, 2, 1, ULNA_LESS},
    {"LESS_EQUAL", map_binary, 2, 1, ULNA_LESS_EQUAL},
    {"LOGICAL_AND", map_binary, 2, 1, ULNA_AND},
    {"LOGICAL_OR", map_binary, 2, 1, ULNA_OR},
    {"MAXIMUM", map_binary, 2, 1, ULNA_MAX},
    {"MINIMUM", map_binary, 2, 1, ULNA_MIN},
    {"NOT_EQUAL", map_binary, 2, 1, ULNA_NOT_EQUAL},
    {"POW", map_binary, 2, 1, ULNA_POW},
    {"PRELU", map_prelu, 2, 1, ULNA_PRELU},
    {"RIGHT_SHIFT", map_binary, 2, 1, ULNA_SHIFT_RIGHT},
    {"SQUARED_DIFFERENCE", map_binary, 2, 1, ULNA_SQUARED_DIFFERENCE},
    {"ABS", map_unary, 1, 1, ULNA_ABS},
    {"CEIL", map_unary, 1, 1, ULNA_CEIL},
    {"COS", map_unary, 1, 1, ULNA_COS},
    {"EXP", map_unary, 1, 1, ULNA_EXP},
    {"FLOOR", map_unary, 1, 1, ULNA_FLOOR},
    {"HARD_SWISH", map_unary, 1, 1, ULNA_HARD_SWISH},
    {"LOG", map_unary, 1, 1, ULNA_LOG},
    {"LOGICAL_NOT", map_unary, 1, 1, ULNA_NOT},
    {"LOGISTIC", map_unary, 1, 1, ULNA_SIGMOID},
    {"NEG", map_unary, 1, 1, ULNA_NEG},
    {"ROUND", map_unary, 1, 1, ULNA_ROUND},
    {"RSQRT", map_unary, 1, 1, ULNA_RSQRT},
    {"SIGN", map_unary, 1, 1, ULNA_SIGN},
    {"SIN", map_unary, 1, 1, ULNA_SIN},
    {"SQRT", map_unary, 1, 1, ULNA_SQRT},
    {"SQUARE", map_unary, 1, 1, ULNA_SQUARE},
    {"TANH", map_unary, 1, 1, ULNA_TANH},
    {"RELU", map_activation, 1, 1, FUSED_RELU},
    {"RELU6", map_activation, 1, 1, FUSED_RELU6},
    {"RELU_N1_TO_1", map_activation, 1, 1, FUSED_RELU1},
    {"RELU_0_TO_1", map_relu_0_to_1, 1, 1},
    {"ELU", map_elu, 1, 1},
    {"GELU", map_gelu, 1, 1},
    {"LEAKY_RELU", map_leaky_relu, 1, 1},
    {"SELECT", map_select, 3, 1},
    {"SELECT_V2", map_select_v2, 3, 1},
    {"CAST", map_cast, 1, 1},
    {"QUANTIZE", map_convert, 1, 1},
    {"DEQUANTIZE", map_convert, 1, 1},
    {"FAKE_QUANT", map_fake_quant, 1, 1},
    {0},
};
