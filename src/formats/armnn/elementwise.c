// Arm NN's layers that work on each element alone, and its constants.
#include "formats/armnn/mapping.h"

#define BELOW_HALF 0x1.FFFFFEp-2 // adding a whole half would round this very number up

// The layer's output says how its bytes are read, where that differs from the constant's own info.
static void map_constant(ulna_armnn_op *op) {
    const ulna_flat_table constant = ulna_flat_child(op->table, 1);
    ulna_tensor_info info = ulna_armnn_info(op, ulna_flat_child(constant, 0));
    if (info.type == op->declared->type &&
        ulna_shape_count(&info.shape) == ulna_shape_count(&op->declared->shape)) {
        info = *op->declared;
    }
    op->outputs[0] = ulna_armnn_data(op, constant, &info);
}

// CpuRef takes plain integers as floats.
static void apply(ulna_armnn_op *op, ulna_unary_desc desc) {
    const ulna_tensor *x = op->inputs[0];
    const bool is_exact =
        desc.function == ULNA_NOT || desc.function == ULNA_ABS || desc.function == ULNA_NEG;
    op->outputs[0] = activate(op, is_exact || ulna_is_real(x) ? x : as_float32(op, x), desc);
}

static void map_activation(ulna_armnn_op *op) {
    enum { FUNCTION, A, B };
    static const uint8_t functions[] = {
        ULNA_SIGMOID,  ULNA_SCALED_TANH, ULNA_LINEAR, ULNA_RELU, ULNA_CLAMP,
        ULNA_SOFTPLUS, ULNA_LEAKY_RELU,  ULNA_ABS,    ULNA_SQRT, ULNA_SQUARE,
        ULNA_ELU,      ULNA_HARD_SWISH,  ULNA_GELU};
    const ulna_unary_function function = CHOOSE(op, FUNCTION, "activationFunction", functions);
    const float a = float_option(op, A);
    const float b = float_option(op, B);
    ulna_unary_desc desc = {function};
    if (function == ULNA_SCALED_TANH && a == 1 && b == 1) {
        desc.function = ULNA_TANH;
    } else if (function == ULNA_SCALED_TANH || function == ULNA_LINEAR) {
        desc = (ulna_unary_desc){function, a, b};
    } else if (function == ULNA_CLAMP) {
        desc = (ulna_unary_desc){function, b, a};
    } else if (function == ULNA_LEAKY_RELU || function == ULNA_ELU) {
        desc.alpha = a;
    }
    apply(op, desc);
}

// With no variant, the descriptor has the function.
static void map_unary(ulna_armnn_op *op) {
    static const uint8_t functions[] = {ULNA_ABS, ULNA_RSQRT, ULNA_SQRT, ULNA_EXP, ULNA_NEG,
                                        ULNA_NOT, ULNA_LOG,   ULNA_SIN,  ULNA_CEIL};
    apply(op, (ulna_unary_desc){op->variant ? op->variant : CHOOSE(op, 0, "operation", functions)});
}

// Arithmetic on int32 is on the stored numbers, whatever their scales are.
static void combine(ulna_armnn_op *op, ulna_binary_function function) {
    const ulna_tensor *a = op->inputs[0];
    const ulna_tensor *b = op->inputs[1];
    op->outputs[0] = a->type == ULNA_INT32
                         ? binary(op, function, relabel(op, a, NULL), relabel(op, b, NULL))
                         : binary(op, function, a, b);
}

static void map_binary(ulna_armnn_op *op) {
    static const uint8_t functions[] = {
        ULNA_ADD, ULNA_DIV, ULNA_MAX, ULNA_MIN, ULNA_MUL, ULNA_SUB, ULNA_SQUARED_DIFFERENCE,
        ULNA_POW};
    combine(op, op->variant ? op->variant : CHOOSE(op, 0, "operation", functions));
}

static void map_comparison(ulna_armnn_op *op) {
    static const uint8_t functions[] = {ULNA_EQUAL, ULNA_GREATER,    ULNA_GREATER_EQUAL,
                                        ULNA_LESS,  ULNA_LESS_EQUAL, ULNA_NOT_EQUAL};
    combine(op, CHOOSE(op, 0, "operation", functions));
}

static void map_logical(ulna_armnn_op *op) {
    static const uint8_t functions[] = {ULNA_AND, ULNA_OR};
    combine(op, CHOOSE(op, 0, "operation", functions));
}

// Encoding the output does the work.
static void map_convert(ulna_armnn_op *op) {
    op->outputs[0] = ulna_add_identity(op->network, NULL, op->inputs[0]);
}

// Of the stored numbers. To 8 or 16 bits it saturates, and rounds halves away from zero.
static void map_cast(ulna_armnn_op *op) {
    const ulna_type type = op->declared->type;
    const ulna_tensor *x = relabel(op, op->inputs[0], NULL);
    if (ulna_type_is_integer(type) && ulna_type_bits(type) <= 16) {
        x = cast(op, x, ULNA_FLOAT32);
        const ulna_tensor *half = with_number(op, ULNA_MUL, unary(op, ULNA_SIGN, x), BELOW_HALF);
        x = binary(op, ULNA_ADD, x, half);
    }
    op->outputs[0] = ulna_add_cast(op->network, NULL, x, type);
}

const ulna_armnn_mapping ulna_armnn_elementwise[] = {
    {5, "Constant", map_constant, 2, 0, 0, 0, 1, .copies_bytes = true},
    {1, "Activation", map_activation, 2, 3, 1, 1, 1},
    {55, "ElementwiseUnary", map_unary, 2, 1, 1, 1, 1},
    {47, "Abs", map_unary, 1, 0, 1, 1, 1, ULNA_ABS},
    {23, "Rsqrt", map_unary, 1, 0, 1, 1, 1, ULNA_RSQRT},
    {24, "Floor", map_unary, 1, 0, 1, 1, 1, ULNA_FLOOR},
    {70, "ElementwiseBinary", map_binary, 2, 1, 2, 2, 1},
    {2, "Addition", map_binary, 1, 0, 2, 2, 1, ULNA_ADD},
    {27, "Subtraction", map_binary, 1, 0, 2, 2, 1, ULNA_SUB},
    {10, "Multiplication", map_binary, 1, 0, 2, 2, 1, ULNA_MUL},
    {17, "Division", map_binary, 1, 0, 2, 2, 1, ULNA_DIV},
    {18, "Minimum", map_binary, 1, 0, 2, 2, 1, ULNA_MIN},
    {20, "Maximum", map_binary, 1, 0, 2, 2, 1, ULNA_MAX},
    {43, "Prelu", map_binary, 1, 0, 2, 2, 1, ULNA_PRELU},
    {19, "Equal", map_binary, 1, 0, 2, 2, 1, ULNA_EQUAL},
    {25, "Greater", map_binary, 1, 0, 2, 2, 1, ULNA_GREATER},
    {53, "Comparison", map_comparison, 2, 1, 2, 2, 1},
    {60, "LogicalBinary", map_logical, 2, 1, 2, 2, 1},
    {37, "Quantize", map_convert, 1, 0, 1, 1, 1},
    {38, "Dequantize", map_convert, 1, 0, 1, 1, 1},
    {62, "Cast", map_cast, 1, 0, 1, 1, 1, .copies_bytes = true},
    {0},
};
