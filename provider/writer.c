// Protobuf's wire format.
#include "provider/writer.h"

#include <stdlib.h>
#include <string.h>

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

// A message's length comes first, and is known last. It gets this many bytes of 7 bits, since a
// varint may have leading zeros.
enum { LENGTH_BYTES = 5 };

void write_raw(writer *to, const void *data, size_t size) {
    if (!to->has_failed && size > to->capacity - to->size) {
        const size_t capacity = (2 * to->capacity) + size;
        uint8_t *grown = capacity > to->capacity ? realloc(to->data, capacity) : NULL;
        to->has_failed = !grown;
        if (grown) {
            to->data = grown;
            to->capacity = capacity;
        }
    }
    if (!to->has_failed && size) {
        memcpy(to->data + to->size, data, size);
        to->size += size;
    }
}

void write_span(writer *to, const writer *from, span part) {
    write_raw(to, from->data + part.start, part.end - part.start);
}

static void write_varint(writer *to, uint64_t value) {
    uint8_t bytes[10];
    size_t count = 0;
    for (; value > 0x7f; value >>= 7) {
        bytes[count++] = (uint8_t)(value | 0x80);
    }
    bytes[count++] = (uint8_t)value;
    write_raw(to, bytes, count);
}

static void write_key(writer *to, field number, unsigned wire_type) {
    write_varint(to, ((unsigned)number << 3) | wire_type);
}

void write_integer(writer *to, field number, int64_t value) {
    write_key(to, number, WIRE_VARINT);
    write_varint(to, (uint64_t)value);
}

void write_float(writer *to, field number, float value) {
    write_key(to, number, WIRE_FIXED32);
    write_raw(to, &value, sizeof value);
}

void write_bytes(writer *to, field number, ulna_bytes bytes) {
    write_key(to, number, WIRE_BYTES);
    write_varint(to, bytes.size);
    write_raw(to, bytes.data, bytes.size);
}

void write_text(writer *to, field number, const char *text) {
    write_bytes(to, number, (ulna_bytes){text, strlen(text)});
}

size_t begin_message(writer *to, field number) {
    write_key(to, number, WIRE_BYTES);
    write_raw(to, (const uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return to->size;
}

void end_message(writer *to, size_t start) {
    uint64_t length = to->size - start;
    for (size_t left = LENGTH_BYTES; left && !to->has_failed; left--, length >>= 7) {
        to->data[start - left] = (uint8_t)((length & 0x7f) | (left > 1 ? 0x80 : 0));
    }
    to->has_failed |= length != 0;
}
