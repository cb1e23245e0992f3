#include "formats/onnx/protobuf.h"

#include "base/half.h"

typedef struct record {
    ulna_wire_type type;
    uint64_t number;
    ulna_proto child;
} record;

static bool give_up(ulna_proto *rest) {
    *rest->damaged = true;
    rest->bytes.size = 0;
    return false;
}

static bool take_bytes(ulna_proto *rest, uint64_t size, ulna_proto *taken) {
    if (size > rest->bytes.size) {
        return give_up(rest);
    }
    *taken = (ulna_proto){{rest->bytes.data, (size_t)size}, rest->damaged};
    rest->bytes = (ulna_bytes){(const uint8_t *)rest->bytes.data + size, rest->bytes.size - size};
    return true;
}

// Varints carry 7 bits in a byte and fixed-width numbers 8, the lowest first.
static bool take_any_number(ulna_proto *rest, ulna_wire_type type, uint64_t *number) {
    const uint8_t *bytes = rest->bytes.data;
    const bool is_varint = type == ULNA_WIRE_VARINT;
    const size_t fixed_size = type == ULNA_WIRE_FIXED32 ? 4 : 8;
    *number = 0;
    for (size_t i = 0; i < rest->bytes.size && i < 10; i++) {
        *number |=
            is_varint ? (uint64_t)(bytes[i] & 0x7F) << (7 * i) : (uint64_t)bytes[i] << (8 * i);
        if (is_varint ? bytes[i] < 0x80 : i + 1 == fixed_size) {
            rest->bytes = (ulna_bytes){bytes + i + 1, rest->bytes.size - i - 1};
            return true;
        }
    }
    return give_up(rest);
}

// Tags, lengths and the numbers of long lists, such as a forest's, are mostly of one byte.
static inline __attribute__((always_inline)) bool take_number(ulna_proto *rest, ulna_wire_type type,
                                                              uint64_t *number) {
    const uint8_t *bytes = rest->bytes.data;
    if (type != ULNA_WIRE_VARINT || !rest->bytes.size || *bytes >= 0x80) {
        return take_any_number(rest, type, number);
    }
    *number = *bytes;
    rest->bytes = (ulna_bytes){bytes + 1, rest->bytes.size - 1};
    return true;
}

static bool take_payload(ulna_proto *rest, record *found) {
    switch (found->type) {
    case ULNA_WIRE_BYTES:
        return take_number(rest, ULNA_WIRE_VARINT, &found->number) &&
               take_bytes(rest, found->number, &found->child);
    case ULNA_WIRE_VARINT:
    case ULNA_WIRE_FIXED32:
    case ULNA_WIRE_FIXED64:
        return take_number(rest, found->type, &found->number);
    default:
        return give_up(rest);
    }
}

// ONNX does not pack an attribute's list, so a forest has millions of records with one tag in a
// row. This passes over those that are floats or short varints, and gives their number.
static size_t skip_numbers(ulna_proto *rest, uint64_t tag) {
    const bool is_float = (tag & 7) == ULNA_WIRE_FIXED32;
    if (tag >= 0x80 || (!is_float && (tag & 7) != ULNA_WIRE_VARINT)) {
        return 0;
    }
    const uint8_t *at = rest->bytes.data;
    size_t left = rest->bytes.size;
    size_t count = 0;
    for (; left >= 5 && at[0] == tag && (is_float || (at[1] & at[2]) < 0x80); count++) {
        const size_t size = is_float ? 5 : 2 + (size_t)(at[1] >> 7);
        at += size;
        left -= size;
    }
    rest->bytes = (ulna_bytes){at, left};
    return count;
}

static bool find_record(ulna_proto *rest, uint32_t field, record *found) {
    uint64_t tag = 0;
    while (rest->bytes.size && take_number(rest, ULNA_WIRE_VARINT, &tag)) {
        record next = {.type = (ulna_wire_type)(tag & 7)};
        if (tag >> 3 == 0 || !take_payload(rest, &next)) {
            return give_up(rest);
        }
        if (tag >> 3 == field) {
            *found = next;
            return true;
        }
        skip_numbers(rest, tag);
    }
    return false;
}

static record last_record(ulna_proto message, uint32_t field, record fallback) {
    record found = fallback;
    while (find_record(&message, field, &found)) {
        if (found.type != fallback.type) {
            give_up(&message);
            return fallback;
        }
    }
    return found;
}

ulna_proto ulna_proto_child(ulna_proto message, uint32_t field) {
    const record absent = {ULNA_WIRE_BYTES, 0, {{NULL, 0}, message.damaged}};
    return last_record(message, field, absent).child;
}

int64_t ulna_proto_integer(ulna_proto message, uint32_t field, int64_t fallback) {
    const record absent = {ULNA_WIRE_VARINT, (uint64_t)fallback};
    return (int64_t)last_record(message, field, absent).number;
}

float ulna_proto_float(ulna_proto message, uint32_t field) {
    const record absent = {ULNA_WIRE_FIXED32, 0};
    return ulna_bits_float((uint32_t)last_record(message, field, absent).number);
}

bool ulna_proto_next(ulna_proto *rest, uint32_t field, ulna_proto *child) {
    record found;
    if (!find_record(rest, field, &found)) {
        return false;
    }
    if (found.type != ULNA_WIRE_BYTES) {
        return give_up(rest);
    }
    *child = found.child;
    return true;
}

size_t ulna_proto_count(ulna_proto message, uint32_t field) {
    size_t count = 0;
    for (ulna_proto child; ulna_proto_next(&message, field, &child);) {
        count++;
    }
    return count;
}

bool ulna_proto_next_number(ulna_proto_numbers *numbers, uint64_t *value) {
    while (numbers->packed.bytes.size == 0) {
        record found;
        if (!find_record(&numbers->rest, numbers->field, &found)) {
            return false;
        }
        if (found.type != ULNA_WIRE_BYTES) {
            *value = found.number;
            return found.type == numbers->type || give_up(&numbers->rest);
        }
        numbers->packed = found.child;
    }
    return take_number(&numbers->packed, numbers->type, value);
}

size_t ulna_proto_count_numbers(ulna_proto_numbers numbers) {
    size_t count = 0;
    for (uint64_t value = 0; ulna_proto_next_number(&numbers, &value);) {
        count += 1 + skip_numbers(&numbers.rest, ((uint64_t)numbers.field << 3) | numbers.type);
    }
    return count;
}

bool ulna_proto_equals(ulna_proto string, const char *text) {
    const size_t size = string.bytes.size;
    return size == strlen(text) && (size == 0 || memcmp(string.bytes.data, text, size) == 0);
}
