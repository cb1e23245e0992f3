// LiteRT's kernels do not all use the scales that a file gives their tensors. Ulna's layers do, so
// tensors are relabelled to what the kernel takes them to be. Converters seldom leave that to do.
#include "formats/tflite/reader.h"

#include <math.h>
#include <string.h>

// These take all their integers to be encoded as the output is.
static const char *const sharing[] = {"AVERAGE_POOL_2D",
                                      "DYNAMIC_UPDATE_SLICE",
                                      "MATRIX_SET_DIAG",
                                      "MAXIMUM",
                                      "MAX_POOL_2D",
                                      "MINIMUM",
                                      "ONE_HOT",
                                      "PAD",
                                      "PADV2",
                                      "RESIZE_BILINEAR",
                                      "RESIZE_NEAREST_NEIGHBOR",
                                      "SELECT",
                                      "SELECT_V2",
                                      "SPARSE_TO_DENSE",
                                      NULL};

// These work on the stored integers.
static const char *const unscaled[] = {"BITWISE_XOR", "FLOOR_DIV",   "FLOOR_MOD",  "MATRIX_DIAG",
                                       "NEG",         "RIGHT_SHIFT", "SCATTER_ND", "SIGN",
                                       "WHERE",       NULL};

// These take a missing scale for 0, which leaves nothing of the result.
static const char *const scaled[] = {"CONV_2D",
                                     "DEPTHWISE_CONV_2D",
                                     "DEQUANTIZE",
                                     "DIV",
                                     "ELU",
                                     "EXP",
                                     "FULLY_CONNECTED",
                                     "GELU",
                                     "HARD_SWISH",
                                     "L2_NORMALIZATION",
                                     "LEAKY_RELU",
                                     "LOG",
                                     "LOGISTIC",
                                     "LOG_SOFTMAX",
                                     "MEAN",
                                     "PRELU",
                                     "QUANTIZE",
                                     "RELU",
                                     "RELU6",
                                     "RELU_0_TO_1",
                                     "RELU_N1_TO_1",
                                     "RSQRT",
                                     "SOFTMAX",
                                     "SQRT",
                                     "SUM",
                                     "TANH",
                                     "TRANSPOSE_CONV",
                                     NULL};

// So do these, unless no tensor has a scale.
static const char *const scaled_or_not[] = {"ADD", "MUL", "REDUCE_PROD", "SUB", NULL};

// Only these use, or pass on, the scale of an int32 or int64. A bias is left to its mapping.
static const char *const widely_scaled[] = {"ASSIGN_VARIABLE",
                                            "BIDIRECTIONAL_SEQUENCE_LSTM",
                                            "CONV_2D",
                                            "DEPTHWISE_CONV_2D",
                                            "DEQUANTIZE",
                                            "FULLY_CONNECTED",
                                            "IF",
                                            "LSTM",
                                            "QUANTIZE",
                                            "READ_VARIABLE",
                                            "STABLEHLO_COMPOSITE",
                                            "SVDF",
                                            "TRANSPOSE_CONV",
                                            "UNIDIRECTIONAL_SEQUENCE_LSTM",
                                            "WHILE",
                                            NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(*names, name) != 0) {
        names++;
    }
    return *names != NULL;
}

static bool is_narrow(ulna_type type) {
    return ulna_type_is_integer(type) && ulna_type_bits(type) <= 16;
}

static void need_scales(ulna_tflite_op *op, bool takes_plain) {
    const ulna_tensor_info *y = &op->declared[0];
    bool has_any = ulna_tflite_is_scaled(&y->quantization);
    bool lacks_any = is_narrow(y->type) && !has_any;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] && is_narrow(op->inputs[i]->type)) {
            has_any |= ulna_is_quantized(op->inputs[i]);
            lacks_any |= !ulna_is_quantized(op->inputs[i]);
        }
    }
    if (lacks_any && (has_any || !takes_plain)) {
        REFUSE(op, "each of its 8- and 16-bit tensors needs a scale");
    }
}

void ulna_tflite_settle_scales(ulna_tflite_op *op, const char *name, ulna_tensor_info *results) {
    // Only for uint8 does CONCATENATION convert, and only for int16 does it take other scales.
    const bool joins = strcmp(name, "CONCATENATION") == 0;
    if (is_among(name, scaled)) {
        need_scales(op, false);
    } else if (is_among(name, scaled_or_not) || (joins && results->type == ULNA_UINT8)) {
        // MUL has a kernel for plain int16, but none for plain bytes.
        need_scales(op, strcmp(name, "MUL") != 0 || ulna_type_bits(results->type) > 8);
    }
    if (is_among(name, widely_scaled)) {
        return;
    }
    const bool is_unscaled = is_among(name, unscaled);
    for (size_t i = 0; i < op->output_count; i++) {
        if (is_unscaled || !is_narrow(results[i].type)) {
            results[i].quantization = (ulna_quantization){0};
        }
    }
    if (strcmp(name, "SOFTMAX") == 0 && results->type == ULNA_UINT8) {
        results->quantization.zero_point = 0;
    }
    const bool shares = is_among(name, sharing) || (joins && results->type == ULNA_INT16);
    for (size_t i = 0; i < op->input_count; i++) {
        const ulna_tensor *x = op->inputs[i];
        if (x && (is_unscaled || !is_narrow(x->type))) {
            op->inputs[i] = relabel(op, x, NULL);
        } else if (x && shares && x->type == results->type) {
            op->inputs[i] = relabel(op, x, &results->quantization);
        }
    }
}

// ---- Weights and biases

const ulna_tensor *ulna_tflite_hybrid_weights(ulna_tflite_op *op, const ulna_tensor *weights) {
    if (weights && weights->type == ULNA_UINT8 && weights->quantization.scale != 0 &&
        weights->quantization.zero_point == 0 && ulna_type_is_float(op->declared[0].type)) {
        return ulna_add_bitcast(op->network, NULL, weights, ULNA_INT8, &weights->quantization);
    }
    return weights;
}

const ulna_tensor *ulna_tflite_by_channel(ulna_tflite_op *op, const ulna_tensor *weights,
                                          int32_t axis) {
    if (!weights || !weights->quantization.count || weights->quantization.block_size) {
        return weights;
    }
    ulna_quantization used = weights->quantization;
    used.axis = axis;
    if (weights->type != ULNA_UINT8) {
        used.zero_point = 0;
        used.zero_points = NULL;
    }
    return relabel(op, weights, &used);
}

const ulna_tensor *ulna_tflite_filter(ulna_tflite_op *op, int32_t axis) {
    const ulna_tensor *weights = op->inputs[1];
    const bool is_hybrid = ulna_type_is_float(op->declared[0].type);
    if (weights->type != ULNA_UINT8 || is_hybrid) {
        ulna_quantization symmetric = weights->quantization;
        symmetric.zero_point = 0;
        symmetric.zero_points = NULL;
        weights = relabel(op, weights, &symmetric);
    }
    return ulna_tflite_by_channel(op, ulna_tflite_hybrid_weights(op, weights), axis);
}

static double scale_at(const ulna_quantization *quantization, size_t channel) {
    return quantization->count ? quantization->scales[channel % quantization->count]
                               : quantization->scale;
}

const ulna_tensor *ulna_tflite_bias(ulna_tflite_op *op, const ulna_tensor *bias,
                                    const ulna_tensor *x) {
    if (!bias || !ulna_is_quantized(bias) || !ulna_is_quantized(x)) {
        return bias;
    }
    const ulna_quantization *own = &bias->quantization;
    const ulna_quantization *weights = &op->inputs[1]->quantization;
    bool agrees = own->zero_point == 0 && !own->zero_points;
    for (size_t i = 0; agrees && (i == 0 || i < own->count || i < weights->count); i++) {
        const double unit = x->quantization.scale * scale_at(weights, i);
        agrees = fabs(scale_at(own, i) - unit) <= 5e-7 * unit; // a few float32 roundings
    }
    return agrees ? bias : relabel(op, bias, NULL);
}
