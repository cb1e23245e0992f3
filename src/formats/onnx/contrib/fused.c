// Convolutions, products and norms that ONNX Runtime has fused with their neighbours. They are
// taken apart again, and each backend fuses what suits it.
#include "formats/onnx/contrib/reuse.h"
#include "formats/onnx/elementwise.h"

#include <string.h>

enum { MOST_PARAMETERS = 2 };

typedef struct activation {
    const char *name;
    ulna_unary_function function;
    const char *parameters[MOST_PARAMETERS]; // as FusedGemm names its alpha and beta
} activation;

static const activation activations[] = {
    {"Clip", ULNA_CLAMP, {"activation_min", "activation_max"}},
    {"Elu", ULNA_ELU, {"activation_alpha"}},
    {"HardSigmoid", ULNA_HARD_SIGMOID, {"activation_alpha", "activation_beta"}},
    {"HardSwish", ULNA_HARD_SWISH},
    {"LeakyRelu", ULNA_LEAKY_RELU, {"activation_alpha"}},
    {"Relu", ULNA_RELU},
    {"ScaledTanh", ULNA_SCALED_TANH, {"activation_alpha", "activation_beta"}},
    {"Selu", ULNA_SELU, {"activation_alpha", "activation_gamma"}},
    {"Sigmoid", ULNA_SIGMOID},
    {"Silu", ULNA_SILU},
    {"Softplus", ULNA_SOFTPLUS},
    {"Softsign", ULNA_SOFTSIGN},
    {"Tanh", ULNA_TANH},
    {"ThresholdedRelu", ULNA_THRESHOLDED_RELU, {"activation_alpha"}},
};

// NULL for an empty name. An unknown one is refused.
static const activation *find_activation(ulna_onnx_node *node, const char *name) {
    for (size_t i = 0; i < ULNA_COUNT_OF(activations); i++) {
        if (strcmp(activations[i].name, name) == 0) {
            return &activations[i];
        }
    }
    if (name[0]) {
        REFUSE(node, "the activation '%s' is not supported", name);
    }
    return NULL;
}

static const ulna_tensor *map_fused_conv(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_tensor *y = MAP_AS(node, "Conv", inputs[0], inputs[1], inputs[2]);
    y = inputs[3] ? binary(node, ULNA_ADD, y, inputs[3]) : y;
    const activation *known = find_activation(node, ulna_onnx_string(node, "activation", ""));
    float values[MOST_PARAMETERS] = {0};
    const size_t count = ulna_onnx_floats(node, "activation_params", values, MOST_PARAMETERS);
    if (!known) {
        return y;
    }
    const size_t wanted = known->parameters[1] ? 2 : known->parameters[0] != NULL;
    if (!wanted) { // any that the node has are unused
        return unary(node, known->function, y);
    }
    if (count != wanted) {
        return REJECT(node, "%s takes %zu activation_params, not %zu", known->name, wanted, count);
    }
    const ulna_unary_desc desc = {known->function, values[0], values[1]};
    return ulna_add_unary(node->network, NULL, y, &desc);
}

// 0 for a NULL name.
static float need_float(ulna_onnx_node *node, const char *name) {
    if (name && !ulna_onnx_has(node, name)) {
        REJECT(node, "the attribute '%s' is missing", name);
    }
    return name ? ulna_onnx_float(node, name, 0) : 0;
}

static const ulna_tensor *map_fused_gemm(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_tensor *y =
        MAP_AS(node, "Gemm", with_rank(node, inputs[0], 2), inputs[1], inputs[2]);
    const char *name = ulna_onnx_string(node, "activation", "");
    if (strcmp(name, "ParametricSoftplus") == 0) {
        y = with_number(node, ULNA_MUL, y, need_float(node, "activation_beta"));
        y = unary(node, ULNA_SOFTPLUS, y);
        return with_number(node, ULNA_MUL, y, need_float(node, "activation_alpha"));
    }
    if (strcmp(name, "Celu") == 0) {
        return ulna_onnx_celu(node, y, need_float(node, "activation_alpha"));
    }
    const activation *known = find_activation(node, name);
    if (!known) {
        return y;
    }
    const ulna_unary_desc desc = {known->function, need_float(node, known->parameters[0]),
                                  need_float(node, known->parameters[1])};
    return ulna_add_unary(node->network, NULL, y, &desc);
}

// If the attribute is set, the first axis goes to just before the last.
static const ulna_tensor *batches_first(ulna_onnx_node *node, const ulna_tensor *x,
                                        const char *attribute) {
    if (!ulna_onnx_int(node, attribute, 0)) {
        return x;
    }
    const int32_t rank = need_rank(node, x);
    if (rank < 3) {
        return REJECT(node, "%s needs an operand of rank 3 or more", attribute);
    }
    int32_t order[ULNA_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < rank - 2; axis++) {
        order[axis] = axis + 1;
    }
    order[rank - 1] = rank - 1;
    return transpose(node, x, integer_list(node, order, (size_t)rank));
}

static const ulna_tensor *map_fused_matmul(ulna_onnx_node *node) {
    const ulna_tensor *a = batches_first(node, node->inputs[0], "transBatchA");
    const ulna_tensor *b = batches_first(node, node->inputs[1], "transBatchB");
    const ulna_matmul_desc desc = {ulna_onnx_int(node, "transA", 0),
                                   ulna_onnx_int(node, "transB", 0)};
    const float alpha = ulna_onnx_float(node, "alpha", 1);
    const ulna_tensor *y = ulna_add_matmul(node->network, NULL, a, b, NULL, &desc);
    return alpha == 1 ? y : with_number(node, ULNA_MUL, y, alpha);
}

static const ulna_tensor *map_causal_conv(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    if (ulna_onnx_int(node, "ndim", 1) != 1 || ulna_onnx_int(node, "state_window", 0) ||
        ulna_onnx_int(node, "channels_last", 0)) {
        return REFUSE(node, "ndim above 1, state_window and channels_last are not supported");
    }
    return MAP_AS(node, "CausalConvWithState", inputs[0], inputs[1], inputs[2], inputs[3]);
}

// Each run of the last axis that is as long as the scale is normalised by itself.
static const ulna_tensor *map_gated_rms_norm(ulna_onnx_node *node) {
    enum { SILU, SWISH, SIGMOID };
    static const char *const gates[] = {"silu", "swish", "sigmoid", NULL};
    const bool by_sigmoid = ulna_onnx_choice(node, "activation", gates) == SIGMOID;
    const ulna_normalize_desc desc = {
        ULNA_NORM_RMS, {1, {-1}}, ulna_onnx_float(node, "epsilon", 1e-5F)};
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *scale = node->inputs[1];
    const ulna_tensor *rows =
        reshape(node, x, JOIN(node, INTEGERS(node, -1), shape_of(node, scale)));
    const ulna_tensor *y = ulna_add_normalize(node->network, NULL, rows, scale, NULL, &desc);
    const ulna_tensor *gate = unary(node, by_sigmoid ? ULNA_SIGMOID : ULNA_SILU, node->inputs[2]);
    return binary(node, ULNA_MUL, reshape(node, y, shape_of(node, x)), gate);
}

static const ulna_tensor *map_gated_add(ulna_onnx_node *node) {
    const ulna_tensor *gated = binary(node, ULNA_MUL, node->inputs[1], node->inputs[2]);
    return binary(node, ULNA_ADD, node->inputs[0], gated);
}

const ulna_onnx_mapping ulna_onnx_fused[] = {
    {"com.microsoft:CausalConvWithState", map_causal_conv, 2, 4},
    {"com.microsoft:FusedConv", map_fused_conv, 2, 4},
    {"com.microsoft:FusedGemm", map_fused_gemm, 2, 3},
    {"com.microsoft:FusedMatMul", map_fused_matmul, 2, 2},
    {"com.microsoft:GatedAdd", map_gated_add, 3, 3},
    {"com.microsoft:GatedRMSNorm", map_gated_rms_norm, 3, 3},
    {"com.microsoft:TransposeMatMul", map_fused_matmul, 2, 2},
    {0},
};
