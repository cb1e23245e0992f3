// The field numbers and enumerations of onnx.proto that the importer reads.
#ifndef ULNA_FORMATS_ONNX_SCHEMA_H
#define ULNA_FORMATS_ONNX_SCHEMA_H

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC_STRING = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSETS = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTIONS = 25,
};

enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };

enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

enum {
    GRAPH_NODES = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZERS = 5,
    GRAPH_DOC_STRING = 10,
    GRAPH_INPUTS = 11,
    GRAPH_OUTPUTS = 12,
    GRAPH_VALUE_INFOS = 13,
    GRAPH_SPARSE_INITIALIZERS = 15,
};

enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUTS = 4,
    FUNCTION_OUTPUTS = 5,
    FUNCTION_NODES = 7,
    FUNCTION_OPSETS = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULTS = 11,
    FUNCTION_OVERLOAD = 13,
};

enum {
    NODE_INPUTS = 1,
    NODE_OUTPUTS = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTES = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
};

enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE = 21 };

// An attribute's type, and the field that holds a value of that type.
typedef enum ulna_onnx_attribute_type {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_SPARSE_TENSOR = 11,
    ATTRIBUTE_TYPE_PROTO = 13,
} ulna_onnx_attribute_type;
#define ATTRIBUTE_FIELD(type) ((type) == ATTRIBUTE_SPARSE_TENSOR ? 22U : (uint32_t)(type) + 1)

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_IS_EXTERNAL = 14,
};

enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

enum { VALUE_NAME = 1, VALUE_TYPE = 2 };

enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_OPTIONAL = 9 };

enum { CONTAINED_TYPE = 1 }; // of a sequence or an optional

enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };

enum { SHAPE_DIMS = 1 };

enum { DIM_VALUE = 1, DIM_NAME = 2 };

#endif
