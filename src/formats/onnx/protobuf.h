// The protobuf wire format, read in place. Nothing here reads outside a message: a malformed one
// sets its `damaged` flag, which it shares with its children, and then seems to end.
#ifndef ULNA_FORMATS_ONNX_PROTOBUF_H
#define ULNA_FORMATS_ONNX_PROTOBUF_H

#include <ulna/layer.h>

typedef struct ulna_proto {
    ulna_bytes bytes; // `data` is NULL if the message is absent
    bool *damaged;
} ulna_proto;

typedef enum ulna_wire_type {
    ULNA_WIRE_VARINT = 0,
    ULNA_WIRE_FIXED64 = 1,
    ULNA_WIRE_BYTES = 2,
    ULNA_WIRE_FIXED32 = 5,
} ulna_wire_type;

// The last value of a field, as protobuf has it. Strings are children too.
ulna_proto ulna_proto_child(ulna_proto message, uint32_t field);
int64_t ulna_proto_integer(ulna_proto message, uint32_t field, int64_t fallback);
float ulna_proto_float(ulna_proto message, uint32_t field);

// Takes the next child of a repeated field off the front of `rest`.
bool ulna_proto_next(ulna_proto *rest, uint32_t field, ulna_proto *child);
size_t ulna_proto_count(ulna_proto message, uint32_t field);

// A walk over a repeated number, packed or not: `{message, field, wire type}` starts one.
typedef struct ulna_proto_numbers {
    ulna_proto rest;
    uint32_t field;
    ulna_wire_type type;
    ulna_proto packed;
} ulna_proto_numbers;

// Floats come as their bits.
bool ulna_proto_next_number(ulna_proto_numbers *numbers, uint64_t *value);
size_t ulna_proto_count_numbers(ulna_proto_numbers numbers);

bool ulna_proto_equals(ulna_proto string, const char *text);

#endif
