// Writes protobuf's wire format into memory, with the field numbers of onnx.proto.
#ifndef ULNA_PROVIDER_WRITER_H
#define ULNA_PROVIDER_WRITER_H

#include <ulna/layer.h>

typedef enum field {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,

    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,

    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TYPE = 20, // whose value is one less than the field that it stands for

    TENSOR_DIM = 1,
    TENSOR_ELEMENT = 2,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_IS_EXTERNAL = 14,

    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,

    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
} field;

// Starts as zeros; free `data`. Once memory has run out, nothing more is written.
typedef struct writer {
    uint8_t *data;
    size_t size, capacity;
    bool has_failed;
} writer;

// From `start` up to `end`.
typedef struct span {
    size_t start, end;
} span;

void write_raw(writer *to, const void *data, size_t size);
void write_span(writer *to, const writer *from, span part);

void write_integer(writer *to, field number, int64_t value);
void write_float(writer *to, field number, float value);
void write_bytes(writer *to, field number, ulna_bytes bytes);
void write_text(writer *to, field number, const char *text);

// What is written between the two is a message within the present one.
size_t begin_message(writer *to, field number);
void end_message(writer *to, size_t start);

#endif
