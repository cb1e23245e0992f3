#include "formats/onnx/encoding.h"

#include <math.h>

static bool is_single(const ulna_tensor *values) {
    return count_of(values) == 1;
}

bool ulna_onnx_is_fixed(const ulna_onnx_encoding *encoding, const ulna_tensor *x) {
    const ulna_tensor *scale = encoding->scale;
    const ulna_tensor *zero_point = encoding->zero_point;
    if (!has_values(scale) || count_of(scale) < 1 ||
        (zero_point && !(has_values(zero_point) && ulna_type_is_integer(zero_point->type)))) {
        return false;
    }
    if (zero_point && !is_single(zero_point) && count_of(zero_point) != count_of(scale)) {
        return false;
    }
    for (size_t i = 0; i < ulna_tensor_count(scale); i++) {
        if (!isfinite((float)ulna_load_real(scale, i))) {
            return false;
        }
    }
    if (is_single(scale)) {
        return (float)ulna_load_real(scale, 0) > 0;
    }
    return rank_of(x) > 0 && rank_of(scale) == (encoding->block_size ? rank_of(x) : 1);
}

static const float *scales_of(ulna_onnx_node *node, const ulna_tensor *scale, ulna_arena *arena) {
    if (scale->type == ULNA_FLOAT32) {
        return scale->data;
    }
    const size_t count = ulna_tensor_count(scale);
    float *scales = ulna_graph_check(node->network, ULNA_NEW(arena, float, count));
    for (size_t i = 0; scales && i < count; i++) {
        scales[i] = (float)ulna_load_real(scale, i);
    }
    return scales;
}

// Its arrays may be in `arena`. Those of all a model's blocks would be a third of its size.
static ulna_quantization quantization_of(ulna_onnx_node *node, const ulna_onnx_encoding *encoding,
                                         const ulna_tensor *x, ulna_arena *arena) {
    const ulna_tensor *zero_point = encoding->zero_point;
    ulna_quantization result = {0};
    if (!ulna_graph_ok(node->network)) {
        return result;
    }
    result.zero_point = is_single(zero_point) ? (int32_t)ulna_load_integer(zero_point, 0) : 0;
    if (is_single(encoding->scale)) {
        result.scale = (float)ulna_load_real(encoding->scale, 0);
        return result;
    }
    result.count = ulna_tensor_count(encoding->scale);
    result.axis = need_axis(node, encoding->axis, rank_of(x));
    result.block_size = encoding->block_size;
    int32_t *zero_points =
        count_of(zero_point) > 1
            ? ulna_graph_check(node->network, ULNA_NEW(arena, int32_t, result.count))
            : NULL;
    bool is_uniform = true;
    for (size_t i = 0; zero_points && i < result.count; i++) {
        zero_points[i] = (int32_t)ulna_load_integer(zero_point, i);
        is_uniform = is_uniform && zero_points[i] == zero_points[0];
    }
    result.scales = scales_of(node, encoding->scale, arena);
    result.zero_points = is_uniform ? NULL : zero_points;
    result.zero_point = zero_points && is_uniform ? zero_points[0] : result.zero_point;
    return result;
}

const ulna_tensor *ulna_onnx_label(ulna_onnx_node *node, const ulna_tensor *x,
                                   const ulna_onnx_encoding *encoding) {
    ulna_arena arena = {.allocator = node->scratch->allocator};
    const ulna_tensor wanted = {.type = type_of(x),
                                .quantization = quantization_of(node, encoding, x, &arena)};
    const ulna_node *unlabelled = ulna_producer_if(x, ULNA_OP_BITCAST);
    const bool had_label = unlabelled && unlabelled->network == node->network &&
                           ulna_graph_ok(node->network) &&
                           ulna_same_encoding(unlabelled->layer.inputs[0], &wanted);
    x = had_label ? unlabelled->layer.inputs[0]
                  : ulna_add_bitcast(node->network, NULL, x, wanted.type, &wanted.quantization);
    ulna_arena_free(&arena);
    return x;
}

const ulna_tensor *ulna_onnx_round_to(ulna_onnx_node *node, const ulna_tensor *y,
                                      const ulna_onnx_encoding *encoding, ulna_type type) {
    const ulna_quantization quantization = quantization_of(node, encoding, y, node->scratch);
    y = ulna_encode_as(node->network, y, type, &quantization);
    return ulna_add_bitcast(node->network, NULL, y, type, NULL);
}

const ulna_tensor *ulna_onnx_spread(ulna_onnx_node *node, const ulna_tensor *values,
                                    const ulna_onnx_encoding *encoding, const ulna_tensor *x) {
    if (is_single(values) || rank_of(values) == 0) {
        return as_scalar(node, values);
    }
    if (encoding->block_size) {
        const ulna_tensor *indexes = count_to(node, length_of(node, x, encoding->axis));
        return gather(node, values, with_number(node, ULNA_DIV, indexes, encoding->block_size),
                      encoding->axis);
    }
    return need_rank(node, values) > 1
               ? values
               : along_axis(node, values, encoding->axis, need_rank(node, x));
}

const ulna_tensor *ulna_onnx_dequantize(ulna_onnx_node *node, const ulna_tensor *x,
                                        const ulna_onnx_encoding *encoding, ulna_type type) {
    if (ulna_onnx_is_fixed(encoding, x)) {
        return ulna_add_convert(node->network, NULL, ulna_onnx_label(node, x, encoding), type,
                                NULL);
    }
    const ulna_tensor *q = cast(node, x, ULNA_FLOAT32);
    if (encoding->zero_point) {
        const ulna_tensor *zero_point = cast(node, encoding->zero_point, ULNA_FLOAT32);
        q = binary(node, ULNA_SUB, q, ulna_onnx_spread(node, zero_point, encoding, x));
    }
    const ulna_tensor *scale =
        ulna_onnx_spread(node, cast(node, encoding->scale, ULNA_FLOAT32), encoding, x);
    return cast(node, binary(node, ULNA_MUL, q, scale), type);
}

const ulna_tensor *ulna_onnx_quantize(ulna_onnx_node *node, const ulna_tensor *x,
                                      const ulna_onnx_encoding *encoding, ulna_type type) {
    if (!ulna_type_is_integer(type)) {
        return REJECT(node, "it cannot quantise to %s", ulna_type_name(type));
    }
    x = at_least_float32(node, x); // as ONNX Runtime divides
    if (type_of(x) == ULNA_FLOAT32 && ulna_onnx_is_fixed(encoding, x)) {
        const ulna_tensor *y = ulna_add_op(node->network, ULNA_OP_CONVERT, NULL, NULL, 0, &x, 1);
        return ulna_onnx_round_to(node, y, encoding, type);
    }
    const ulna_tensor *scale =
        ulna_onnx_spread(node, cast(node, encoding->scale, type_of(x)), encoding, x);
    const ulna_tensor *q = unary(node, ULNA_ROUND, binary(node, ULNA_DIV, x, scale));
    if (encoding->zero_point) {
        const ulna_tensor *zero_point = cast(node, encoding->zero_point, type_of(q));
        q = binary(node, ULNA_ADD, q, ulna_onnx_spread(node, zero_point, encoding, x));
    }
    return cast(node, q, type); // which saturates
}
