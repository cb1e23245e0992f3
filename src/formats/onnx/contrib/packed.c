#include "formats/onnx/contrib/packed.h"

#include "formats/onnx/mapping.h"

static bool is_bytes(ulna_onnx_node *node, const ulna_tensor *x) {
    if (type_of(x) != ULNA_UINT8) {
        REJECT(node, "packed numbers must be uint8, not %s", ulna_type_name(type_of(x)));
    }
    return ulna_graph_ok(node->network);
}

// Ulna has no 2-bit type, so each number gets four bits.
static const ulna_tensor *widen_two_bits(ulna_onnx_node *node, const ulna_tensor *bytes) {
    if (!has_values(bytes)) {
        return REFUSE(node, "numbers of 2 bits must be constant");
    }
    const ulna_tensor_info info = {ULNA_UINT4, ULNA_SHAPE(count_of(bytes), 4)};
    const ulna_tensor *wide = ulna_graph_new_constant(node->network, NULL, &info);
    const uint8_t *from = bytes->data;
    const size_t count = wide ? 2 * ulna_tensor_count(bytes) : 0;
    for (size_t i = 0; i < count; i++) {
        const unsigned pair = from[i / 2] >> (i % 2 * 4);
        ((uint8_t *)wide->data)[i] = (uint8_t)((pair & 3) | ((pair & 12) << 2));
    }
    return wide;
}

const ulna_tensor *ulna_onnx_unpack(ulna_onnx_node *node, const ulna_tensor *bytes, int32_t bits,
                                    const ulna_tensor *shape) {
    if (!is_bytes(node, bytes)) {
        return NULL;
    }
    if (bits == 2) {
        bytes = widen_two_bits(node, bytes);
    } else if (bits == 4) {
        bytes = ulna_add_bitcast(node->network, NULL, bytes, ULNA_UINT4, NULL);
    }
    return reshape(node, bytes, shape);
}

// Constant ones are unpacked here, not by layers, so that they can be part of a fixed encoding.
const ulna_tensor *ulna_onnx_unpack_zero_points(ulna_onnx_node *node, const ulna_tensor *packed,
                                                int32_t bits, const ulna_shape *shape) {
    if (!packed) {
        return scalar(node, ULNA_UINT8, 1 << (bits - 1));
    }
    const int64_t count = ulna_shape_count(shape);
    if (count < 1 || shape->rank < 1) {
        return REFUSE(node, "with zero points, the scales must be of a known shape");
    }
    const int64_t columns = shape->dims[shape->rank - 1];
    const int64_t per_byte = 8 / bits;
    const int64_t row_bytes = (columns + per_byte - 1) / per_byte;
    if (!has_values(packed)) {
        const ulna_tensor *rows =
            ulna_onnx_unpack(node, packed, bits, INTEGERS(node, -1, row_bytes * per_byte));
        rows = ulna_add_slice_by_size(node->network, NULL, rows, INTEGERS(node, 0, 0),
                                      INTEGERS(node, -1, columns));
        return reshape(node, rows,
                       ulna_add_integers(node->network, shape->dims, (size_t)shape->rank));
    }
    if (!is_bytes(node, packed) || count_of(packed) != count / columns * row_bytes) {
        return REJECT(node, "the zero points do not fit the scales");
    }
    const ulna_tensor *result =
        ulna_graph_new_constant(node->network, NULL, &(ulna_tensor_info){ULNA_UINT8, *shape});
    const uint8_t *from = packed->data;
    for (int64_t i = 0; result && i < count; i++) {
        const int64_t column = i % columns;
        const unsigned byte = from[(i / columns * row_bytes) + (column / per_byte)];
        ((uint8_t *)result->data)[i] =
            (uint8_t)((byte >> (column % per_byte * bits)) & ((1U << bits) - 1));
    }
    return result;
}
