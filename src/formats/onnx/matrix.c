// Matrix products.
#include "formats/onnx/mapping.h"

#include <math.h>

static const ulna_tensor *map_matmul(ulna_onnx_node *node) {
    return ulna_add_matmul(node->network, NULL, node->inputs[0], node->inputs[1], NULL, NULL);
}

static const ulna_tensor *times(ulna_onnx_node *node, const ulna_tensor *x, float factor) {
    if (!ulna_type_is_float(type_of(x)) && factor != truncf(factor)) {
        return REFUSE(node, "integers cannot be scaled by %g", factor);
    }
    return factor == 1 ? x : with_number(node, ULNA_MUL, x, factor);
}

// ONNX Runtime takes a vector for one row, before the opset that gave vectors a meaning.
static const ulna_tensor *as_left_matrix(ulna_onnx_node *node, const ulna_tensor *x) {
    if (rank_of(x) >= 2 || node->opset >= 29) {
        return x;
    }
    const ulna_tensor *sizes = JOIN(node, INTEGERS(node, 1), shape_of(node, x));
    return reshape(node, x, gather(node, sizes, INTEGERS(node, -2, -1), 0));
}

static const ulna_tensor *map_gemm(ulna_onnx_node *node) {
    const ulna_tensor *a = as_left_matrix(node, node->inputs[0]);
    const ulna_tensor *b = with_rank(node, node->inputs[1], 2);
    const ulna_matmul_desc desc = {ulna_onnx_int(node, "transA", 0) && rank_of(a) != 1,
                                   ulna_onnx_int(node, "transB", 0)};
    const float alpha = ulna_onnx_float(node, "alpha", 1);
    const float beta = ulna_onnx_float(node, "beta", 1);
    const ulna_tensor *c = node->inputs[2] && beta != 0 ? times(node, node->inputs[2], beta) : NULL;
    const int64_t columns = dim_of(b, desc.transpose_b ? 0 : 1);
    if (c && c->is_constant && alpha == 1 && columns > 1 && dim_of(c, -1) == columns &&
        count_of(c) == columns) {
        return ulna_add_matmul(node->network, NULL, a, b, as_list(node, c), &desc);
    }
    const ulna_tensor *y =
        times(node, ulna_add_matmul(node->network, NULL, a, b, NULL, &desc), alpha);
    return c ? binary(node, ULNA_ADD, y, c) : y;
}

static const ulna_tensor *map_det(ulna_onnx_node *node) {
    return ulna_add_determinant(node->network, NULL, node->inputs[0]);
}

const ulna_onnx_mapping ulna_onnx_matrix[] = {
    {"Det", map_det, 1, 1},
    {"Gemm", map_gemm, 2, 3},
    {"MatMul", map_matmul, 2, 2},
    {0},
};
