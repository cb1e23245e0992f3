// The experimental operators that ONNX dropped at opset 10. ONNX Runtime still runs them, and older
// converters of Caffe, Core ML and Keras models wrote them.
#include "formats/onnx/mapping.h"

// The variant is a unary function of an alpha and a beta.
static const ulna_tensor *map_parametric(ulna_onnx_node *node) {
    const ulna_unary_desc desc = {
        (ulna_unary_function)node->variant, ulna_onnx_float(node, "alpha", 1),
        ulna_onnx_float(node, "beta", node->variant == ULNA_LINEAR ? 0 : 1)};
    return ulna_add_unary(node->network, NULL, node->inputs[0], &desc);
}

static const ulna_tensor *map_parametric_softplus(ulna_onnx_node *node) {
    const ulna_tensor *x =
        with_number(node, ULNA_MUL, node->inputs[0], ulna_onnx_float(node, "beta", 1));
    return with_number(node, ULNA_MUL, unary(node, ULNA_SOFTPLUS, x),
                       ulna_onnx_float(node, "alpha", 1));
}

static const ulna_tensor *map_scale(ulna_onnx_node *node) {
    return with_number(node, ULNA_MUL, node->inputs[0], ulna_onnx_float(node, "scale", 1));
}

static const ulna_tensor *map_image_scaler(ulna_onnx_node *node) {
    const ulna_tensor *y = with_rank(node, map_scale(node), 4);
    const ulna_tensor *bias = ulna_onnx_constant(node, "bias");
    if (!bias || !count_of(bias)) {
        return y;
    }
    return binary(node, ULNA_ADD, y, along_axis(node, cast(node, bias, type_of(y)), 1, 4));
}

// `scale` is the height and width to keep, in place of the borders at the bottom and right.
static const ulna_tensor *map_crop(ulna_onnx_node *node) {
    enum { LEFT, TOP, RIGHT, BOTTOM, SIDES };
    int32_t border[SIDES] = {0};
    int32_t size[2] = {0};
    const size_t sizes = ulna_onnx_ints(node, "scale", size, 2);
    if (ulna_onnx_ints(node, "border", border, SIDES) != SIDES || sizes == 1) {
        return REJECT(node, "it needs four values in 'border', and two in any 'scale'");
    }
    if ((border[LEFT] | border[TOP] | border[RIGHT] | border[BOTTOM] | size[0] | size[1]) < 0) {
        return REJECT(node, "'border' and 'scale' cannot be negative");
    }
    const int64_t bottom = border[BOTTOM] ? -border[BOTTOM] : TO_END;
    const int64_t right = border[RIGHT] ? -border[RIGHT] : TO_END;
    const ulna_tensor *ends =
        sizes ? INTEGERS(node, (int64_t)border[TOP] + size[0], (int64_t)border[LEFT] + size[1])
              : INTEGERS(node, bottom, right);
    return slice(node, with_rank(node, node->inputs[0], 4),
                 INTEGERS(node, border[TOP], border[LEFT]), ends, INTEGERS(node, 2, 3));
}

static const ulna_tensor *map_dynamic_slice(ulna_onnx_node *node) {
    return slice(node, node->inputs[0], node->inputs[1], node->inputs[2], node->inputs[3]);
}

const ulna_onnx_mapping ulna_onnx_retired[] = {
    {"Affine", map_parametric, 1, 1, ULNA_LINEAR},
    {"Crop", map_crop, 1, 1},
    {"DynamicSlice", map_dynamic_slice, 3, 4},
    {"ImageScaler", map_image_scaler, 1, 1},
    {"ParametricSoftplus", map_parametric_softplus, 1, 1},
    {"Scale", map_scale, 1, 1},
    {"ScaledTanh", map_parametric, 1, 1, ULNA_SCALED_TANH},
    {0},
};
