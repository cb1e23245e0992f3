#include "formats/onnx/contrib/kv_cache.h"

#include "formats/onnx/encoding.h"
#include "formats/onnx/mapping.h"

enum { NIBBLE_ZERO_POINT = 8 };

const ulna_tensor *ulna_onnx_positions_from(ulna_onnx_node *node, const ulna_tensor *starts,
                                            const ulna_tensor *x) {
    return binary(node, ULNA_ADD, along_axis(node, starts, 0, 2),
                  count_to(node, length_of(node, x, 1)));
}

const ulna_tensor *ulna_onnx_grow_cache(ulna_onnx_node *node, const ulna_tensor *cache,
                                        const ulna_tensor *count) {
    return ulna_add_pad(node->network, NULL, cache, JOIN(node, INTEGERS(node, 0), count), NULL,
                        INTEGERS(node, 2), ULNA_PAD_CONSTANT);
}

const ulna_tensor *ulna_onnx_cache_places(ulna_onnx_node *node, const ulna_tensor *batch,
                                          int32_t heads, const ulna_tensor *rows) {
    const ulna_tensor *item = along_axis(node, count_to(node, batch), 0, 4);
    const ulna_tensor *head = along_axis(node, count_to(node, integer(node, heads)), 2, 4);
    const ulna_tensor *row = UNSQUEEZE(node, rows, 2, 3);
    const ulna_tensor *sum = binary(node, ULNA_MUL, item, INTEGERS(node, 1, 0, 0));
    sum = binary(node, ULNA_ADD, sum, binary(node, ULNA_MUL, head, INTEGERS(node, 0, 1, 0)));
    return binary(node, ULNA_ADD, sum, binary(node, ULNA_MUL, row, INTEGERS(node, 0, 0, 1)));
}

const ulna_tensor *ulna_onnx_write_cache(ulna_onnx_node *node, const ulna_tensor *cache,
                                         const ulna_tensor *x, const ulna_tensor *places) {
    const ulna_tensor *shape = JOIN(node, dims_of(node, x, 0, 2), length_list(node, cache, 1),
                                    length_list(node, cache, 3));
    return ulna_add_scatter_nd(node->network, NULL, cache, places, reshape(node, x, shape),
                               ULNA_SCATTER_UPDATE);
}

const ulna_tensor *ulna_onnx_to_cache_type(ulna_onnx_node *node, const ulna_tensor *x,
                                           const ulna_tensor *scale, ulna_type type) {
    if (!scale) {
        return x;
    }
    const ulna_tensor *scaled =
        binary(node, ULNA_DIV, cast(node, x, ULNA_FLOAT32), as_list(node, scale));
    ulna_onnx_encoding unscaled = {scalar(node, ULNA_FLOAT32, 1)};
    if (type == ULNA_INT8) {
        return ulna_onnx_quantize(node, scaled, &unscaled, type);
    }
    unscaled.zero_point = integer(node, NIBBLE_ZERO_POINT);
    const ulna_tensor *bytes = with_number(node, ULNA_DIV, length_list(node, x, 2), 2);
    const ulna_tensor *pairs =
        reshape(node, scaled, JOIN(node, dims_of(node, x, 0, 2), bytes, INTEGERS(node, 2)));
    return ulna_add_bitcast(node->network, NULL,
                            ulna_onnx_quantize(node, pairs, &unscaled, ULNA_UINT4), type, NULL);
}

const ulna_tensor *ulna_onnx_from_cache_type(ulna_onnx_node *node, const ulna_tensor *cache,
                                             const ulna_tensor *scale, int32_t heads) {
    if (!scale) {
        return cache;
    }
    ulna_onnx_encoding unscaled = {scalar(node, ULNA_FLOAT32, 1)};
    if (type_of(cache) == ULNA_UINT8) {
        const ulna_tensor *depth = with_number(node, ULNA_MUL, length_list(node, cache, 3), 2);
        const ulna_tensor *shape = JOIN(node, dims_of(node, cache, 0, 3), depth);
        cache =
            reshape(node, ulna_add_bitcast(node->network, NULL, cache, ULNA_UINT4, NULL), shape);
        unscaled.zero_point = integer(node, NIBBLE_ZERO_POINT);
    }
    const ulna_tensor *rows = with_number(node, ULNA_MIN, extent_of(node, scale, 0, TO_END), heads);
    scale = reshape(node, scale, JOIN(node, rows, INTEGERS(node, 1, -1)));
    return binary(node, ULNA_MUL, ulna_onnx_dequantize(node, cache, &unscaled, ULNA_FLOAT32),
                  scale);
}
