// Operations on each element alone.
#include "formats/nnapi/mapping.h"

static void map_unary(ulna_nnapi_op *op) {
    const ulna_unary_desc desc = {(ulna_unary_function)op->variant, next_float(op)};
    op->outputs[0] = ulna_add_unary(op->network, NULL, op->inputs[0], &desc);
}

static void map_relu(ulna_nnapi_op *op) {
    op->outputs[0] = activate(op, op->inputs[0], fused_clamp(op, op->variant));
}

// It rounds down, and a division by zero gives zero.
static const ulna_tensor *divide_integers(ulna_nnapi_op *op) {
    const ulna_tensor *is_valid = with_number(op, ULNA_NOT_EQUAL, op->inputs[1], 0);
    const ulna_tensor *divisor = keep_where(op, is_valid, op->inputs[1], 1);
    return keep_where(op, is_valid, binary(op, ULNA_FLOOR_DIV, op->inputs[0], divisor), 0);
}

static void map_binary(ulna_nnapi_op *op) {
    const ulna_binary_function function = (ulna_binary_function)op->variant;
    const ulna_unary_desc activation = fused_clamp(op, next_int(op));
    const bool is_integer = op->inputs[0]->type == ULNA_INT32;
    if (is_integer && activation.function) {
        REFUSE(op, "NNAPI allows no activation on int32");
    }
    const ulna_tensor *y = is_integer && function == ULNA_DIV
                               ? divide_integers(op)
                               : binary(op, function, op->inputs[0], op->inputs[1]);
    ulna_nnapi_activate(op, y, activation);
}

static void map_select(ulna_nnapi_op *op) {
    const ulna_tensor *a = ulna_nnapi_like_output(op, op->inputs[1]);
    const ulna_tensor *b = ulna_nnapi_like_output(op, op->inputs[2]);
    op->outputs[0] = where(op, op->inputs[0], a, b);
}

static void map_convert(ulna_nnapi_op *op) {
    op->outputs[0] = ulna_nnapi_like_output(op, op->inputs[0]);
}

// It ignores scales, and stops at the range of uint8.
static void map_cast(ulna_nnapi_op *op) {
    const ulna_tensor_info *wanted = op->declared;
    const ulna_tensor *y = op->inputs[0];
    if (y->type == ULNA_INT32 && wanted->type == ULNA_UINT8) {
        y = activate(op, y, (ulna_unary_desc){ULNA_CLAMP, 0, UINT8_MAX});
    }
    if (op->inputs[0]->type != wanted->type) {
        y = ulna_add_cast(op->network, NULL, y, wanted->type);
    }
    op->outputs[0] = ulna_add_bitcast(op->network, NULL, y, wanted->type, &wanted->quantization);
}

enum { SCALED = QUANTS | (1 << NN_QUANT8_SYMM) | (1 << NN_QUANT8_PER_CHANNEL) };

const ulna_nnapi_mapping ulna_nnapi_elementwise[] = {
    {0, "ADD", map_binary, "TTi>T", NUMBERS, 4, ULNA_ADD},
    {6, "DEQUANTIZE", map_convert, "T>D", SCALED, 4},
    {8, "FLOOR", map_unary, "T>T", FLOATS, 4, ULNA_FLOOR},
    {14, "LOGISTIC", map_unary, "T>T", REALS, 4, ULNA_SIGMOID},
    {18, "MUL", map_binary, "TTi>T", NUMBERS, 4, ULNA_MUL},
    {19, "RELU", map_relu, "T>T", REALS, 4, FUSED_RELU},
    {20, "RELU1", map_relu, "T>T", REALS, 4, FUSED_RELU1},
    {21, "RELU6", map_relu, "T>T", REALS, 4, FUSED_RELU6},
    {28, "TANH", map_unary, "T>T", REALS, 4, ULNA_TANH},
    {30, "DIV", map_binary, "TTi>T", FLOATS | INTS, 4, ULNA_DIV},
    {36, "SUB", map_binary, "TTi>T", NUMBERS, 4, ULNA_SUB},
    {38, "ABS", map_unary, "T>T", FLOATS | INTS, 0, ULNA_ABS},
    {45, "CAST", map_cast, "T>T K>K", TENSORS},
    {48, "EQUAL", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_EQUAL},
    {49, "EXP", map_unary, "T>T", FLOATS, 0, ULNA_EXP},
    {53, "GREATER", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_GREATER},
    {54, "GREATER_EQUAL", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_GREATER_EQUAL},
    {58, "LESS", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_LESS},
    {59, "LESS_EQUAL", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_LESS_EQUAL},
    {60, "LOG", map_unary, "T>T", FLOATS, 0, ULNA_LOG},
    {61, "LOGICAL_AND", map_binary, "TT>T", BOOLS, 0, ULNA_AND},
    {62, "LOGICAL_NOT", map_unary, "T>T", BOOLS, 0, ULNA_NOT},
    {63, "LOGICAL_OR", map_binary, "TT>T", BOOLS, 0, ULNA_OR},
    {65, "MAXIMUM", map_binary, "TT>T", NUMBERS, 0, ULNA_MAX},
    {66, "MINIMUM", map_binary, "TT>T", NUMBERS, 0, ULNA_MIN},
    {67, "NEG", map_unary, "T>T", FLOATS | INTS, 0, ULNA_NEG},
    {68, "NOT_EQUAL", map_binary, "TT>B", NUMBERS | BOOLS, 0, ULNA_NOT_EQUAL},
    {70, "POW", map_binary, "TT>T", FLOATS, 0, ULNA_POW},
    {71, "PRELU", map_binary, "TT>T", REALS, 0, ULNA_PRELU},
    {72, "QUANTIZE", map_convert, "D>T", QUANTS},
    {83, "RSQRT", map_unary, "T>T", REALS, 0, ULNA_RSQRT},
    {84, "SELECT", map_select, "BTT>T", NUMBERS},
    {85, "SIN", map_unary, "T>T", FLOATS, 0, ULNA_SIN},
    {88, "SQRT", map_unary, "T>T", FLOATS, 0, ULNA_SQRT},
    {98, "ELU", map_unary, "TF>T", FLOATS, 0, ULNA_ELU},
    {99, "HARD_SWISH", map_unary, "T>T", REALS, 0, ULNA_HARD_SWISH},
    {0},
};
