// Sparse constants, which become dense as they are read.
#include "formats/onnx/importer.h"
#include "ops/elements.h"

#include <string.h>

// An entry's place among the elements, or -1. It is one index, or one for each axis.
static int64_t place_of(const ulna_tensor *indices, size_t entry, const ulna_shape *shape) {
    if (indices->shape.rank == 1) {
        const int64_t place = ulna_load_integer(indices, entry);
        return place < ulna_shape_count(shape) ? place : -1;
    }
    int64_t place = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t index =
            ulna_load_integer(indices, (entry * (size_t)shape->rank) + (size_t)axis);
        if (index < 0 || index >= shape->dims[axis]) {
            return -1;
        }
        place = (place * shape->dims[axis]) + index;
    }
    return place;
}

static bool fit_together(const ulna_tensor *values, const ulna_tensor *indices, int32_t rank) {
    const ulna_shape *given = &indices->shape;
    return ulna_type_bits(values->type) >= 8 && ulna_type_is_integer(indices->type) &&
           (given->rank == 1 || (given->rank == 2 && given->dims[1] == rank)) &&
           given->dims[0] == ulna_shape_count(&values->shape);
}

const ulna_tensor *ulna_onnx_read_sparse(ulna_onnx_scope *scope, ulna_proto sparse) {
    ulna_network *network = scope->network;
    const ulna_tensor *values =
        ulna_onnx_read_tensor(scope, ulna_onnx_message(scope->importer, sparse, SPARSE_VALUES));
    const ulna_tensor *indices =
        ulna_onnx_read_tensor(scope, ulna_onnx_message(scope->importer, sparse, SPARSE_INDICES));
    if (!values || !indices) {
        return NULL;
    }
    ulna_tensor_info info = {values->type};
    if (!ulna_onnx_read_shape(network, values->name,
                              (ulna_proto_numbers){sparse, SPARSE_DIMS, ULNA_WIRE_VARINT},
                              &info.shape)) {
        return NULL;
    }
    bool is_valid = fit_together(values, indices, info.shape.rank);
    const ulna_tensor *dense =
        is_valid ? ulna_graph_new_constant(network, values->name, &info) : NULL;
    const size_t width = ulna_type_bits(values->type) / 8;
    for (size_t i = 0; dense && is_valid && i < ulna_tensor_count(values); i++) {
        const int64_t place = place_of(indices, i, &info.shape);
        is_valid = place >= 0;
        if (is_valid) {
            memcpy((char *)dense->data + ((size_t)place * width),
                   (const char *)values->data + (i * width), width);
        }
    }
    if (!is_valid) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "sparse tensor '%s' has indices that do not fit its values or its shape",
                        values->name);
    }
    return is_valid ? dense : NULL;
}
