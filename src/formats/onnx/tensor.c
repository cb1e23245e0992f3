// Element types, declared shapes, and constants in each of the ways that ONNX stores them.
#include "formats/onnx/importer.h"
#include "graph/shapes.h"

#include <string.h>
#include <strings.h>

// By TensorProto.DataType. `field` holds the elements when there is no raw data.
static const struct {
    const char *name;
    ulna_type type;
    uint32_t field;
} elements[] = {
    {"undefined"},
    {"float", ULNA_FLOAT32, TENSOR_FLOATS},
    {"uint8", ULNA_UINT8, TENSOR_INT32S},
    {"int8", ULNA_INT8, TENSOR_INT32S},
    {"uint16", ULNA_UINT16, TENSOR_INT32S},
    {"int16", ULNA_INT16, TENSOR_INT32S},
    {"int32", ULNA_INT32, TENSOR_INT32S},
    {"int64", ULNA_INT64, TENSOR_INT64S},
    {"string"},
    {"bool", ULNA_BOOL, TENSOR_INT32S},
    {"float16", ULNA_FLOAT16, TENSOR_INT32S},
    {"double", ULNA_FLOAT64, TENSOR_DOUBLES},
    {"uint32", ULNA_UINT32, TENSOR_UINT64S},
    {"uint64", ULNA_UINT64, TENSOR_UINT64S},
    {"complex64", ULNA_COMPLEX64, TENSOR_FLOATS},
    {"complex128"},
    {"bfloat16", ULNA_BFLOAT16, TENSOR_INT32S},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", ULNA_UINT4, TENSOR_INT32S},
    {"int4", ULNA_INT4, TENSOR_INT32S},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

ulna_type ulna_onnx_element_type(int64_t code) {
    return (uint64_t)code < ULNA_COUNT_OF(elements) ? elements[code].type : 0;
}

const char *ulna_onnx_element_name(int64_t code) {
    return (uint64_t)code < ULNA_COUNT_OF(elements) ? elements[code].name : "unknown";
}

int64_t ulna_onnx_element_code(const char *name) {
    for (size_t code = 0; code < ULNA_COUNT_OF(elements); code++) {
        if (strcasecmp(name, elements[code].name) == 0) {
            return (int64_t)code;
        }
    }
    return -1;
}

// If the type is a container, held in that field, replaces it by the type of its contents.
static bool enter(ulna_onnx_importer *importer, ulna_proto *type, uint32_t field) {
    const ulna_proto container = ulna_onnx_message(importer, *type, field);
    if (container.bytes.data) {
        *type = ulna_onnx_message(importer, container, CONTAINED_TYPE);
    }
    return container.bytes.data != NULL;
}

ulna_onnx_declaration ulna_onnx_read_type(ulna_onnx_importer *importer, ulna_proto type) {
    ulna_onnx_declaration declared = {0};
    declared.is_optional = enter(importer, &type, TYPE_OPTIONAL);
    declared.is_sequence = enter(importer, &type, TYPE_SEQUENCE);
    const ulna_proto tensor = ulna_onnx_message(importer, type, TYPE_TENSOR);
    ulna_proto dims = ulna_onnx_message(importer, tensor, TENSOR_TYPE_SHAPE);
    declared.element = ulna_proto_integer(tensor, TENSOR_TYPE_ELEMENT, 0);
    declared.info.type = ulna_onnx_element_type(declared.element);
    declared.is_too_deep = ulna_proto_count(dims, SHAPE_DIMS) > ULNA_MAX_RANK;
    ulna_shape *shape = &declared.info.shape;
    if (!dims.bytes.data || declared.is_too_deep) {
        shape->rank = ULNA_UNKNOWN;
        return declared;
    }
    for (ulna_proto dim; ulna_proto_next(&dims, SHAPE_DIMS, &dim); shape->rank++) {
        const int64_t size = ulna_proto_integer(dim, DIM_VALUE, ULNA_UNKNOWN);
        shape->dims[shape->rank] = size < 0 ? ULNA_UNKNOWN : size;
        declared.dim_names[shape->rank] = ulna_proto_child(dim, DIM_NAME);
    }
    return declared;
}

ulna_onnx_declaration ulna_onnx_read_declaration(ulna_onnx_importer *importer, ulna_proto value) {
    return ulna_onnx_read_type(importer, ulna_onnx_message(importer, value, VALUE_TYPE));
}

static ulna_status read_shape(ulna_proto_numbers dims, ulna_shape *shape, ulna_error *error) {
    for (uint64_t dim = 0; ulna_proto_next_number(&dims, &dim);) {
        if (shape->rank == ULNA_MAX_RANK) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "its rank is above %d", ULNA_MAX_RANK);
        }
        if (dim > INT64_MAX) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "it has a negative dimension");
        }
        shape->dims[shape->rank++] = (int64_t)dim;
    }
    return ulna_check_shape(shape, error);
}

bool ulna_onnx_read_shape(ulna_network *network, const char *name, ulna_proto_numbers dims,
                          ulna_shape *shape) {
    ulna_error error;
    if (read_shape(dims, shape, &error) != ULNA_OK) {
        ulna_graph_fail(network, error.status, "tensor '%s': %s", name, error.message);
        return false;
    }
    return true;
}

static size_t size_of(const ulna_tensor_info *info) {
    return ulna_tensor_bytes(&(ulna_tensor){.type = info->type, .shape = info->shape});
}

const ulna_tensor *ulna_onnx_read_numbers(ulna_network *network, const char *name,
                                          const ulna_tensor_info *info,
                                          ulna_proto_numbers numbers) {
    const size_t size = size_of(info);
    const size_t bits = info->type == ULNA_COMPLEX64 ? 32 : ulna_type_bits(info->type);
    const size_t width = bits > 15 ? bits / 8 : 1;
    const size_t count = ulna_proto_count_numbers(numbers);
    if (count != size / width) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "tensor '%s' has %zu values, but its shape %s needs %zu", name, count,
                        ulna_shape_text(&info->shape).text, size / width);
        return NULL;
    }
    const ulna_tensor *constant = ulna_graph_new_constant(network, name, info);
    uint64_t value = 0;
    for (size_t i = 0; constant && ulna_proto_next_number(&numbers, &value); i++) {
        memcpy((uint8_t *)constant->data + (i * width), &value, width);
    }
    return constant;
}

static ulna_proto_numbers typed_field(ulna_proto tensor, int64_t code) {
    ulna_proto_numbers numbers = {tensor, elements[code].field, ULNA_WIRE_VARINT};
    if (numbers.field == TENSOR_FLOATS) {
        numbers.type = ULNA_WIRE_FIXED32;
    } else if (numbers.field == TENSOR_DOUBLES) {
        numbers.type = ULNA_WIRE_FIXED64;
    }
    return numbers;
}

const ulna_tensor *ulna_onnx_read_tensor(ulna_onnx_scope *scope, ulna_proto tensor) {
    ulna_network *network = scope->network;
    const char *name = ulna_onnx_text(scope->importer, ulna_proto_child(tensor, TENSOR_NAME));
    const int64_t code = ulna_proto_integer(tensor, TENSOR_TYPE, 0);
    ulna_tensor_info info = {ulna_onnx_element_type(code)};
    if (!info.type) {
        ulna_graph_fail(network, code ? ULNA_UNSUPPORTED : ULNA_INVALID_MODEL,
                        "tensor '%s' is of the type %s, which is not supported", name,
                        ulna_onnx_element_name(code));
        return NULL;
    }
    const ulna_proto_numbers dims = {tensor, TENSOR_DIMS, ULNA_WIRE_VARINT};
    if (!ulna_onnx_read_shape(network, name, dims, &info.shape)) {
        return NULL;
    }
    const size_t size = size_of(&info);
    const ulna_bytes bytes = ulna_proto_integer(tensor, TENSOR_IS_EXTERNAL, 0)
                                 ? ulna_onnx_external_data(scope->importer, tensor, name, size)
                                 : ulna_proto_child(tensor, TENSOR_RAW_DATA).bytes;
    if (!bytes.size) {
        return ulna_onnx_read_numbers(network, name, &info, typed_field(tensor, code));
    }
    if (bytes.size != size) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "tensor '%s' has %zu bytes, but %s %s needs %zu", name, bytes.size,
                        ulna_type_name(info.type), ulna_shape_text(&info.shape).text, size);
        return NULL;
    }
    return ulna_borrow_constant(network, name, &info, bytes.data, size);
}
