#include "fuzz/protobuf.h"

#include "formats/onnx/protobuf.h"
#include "fuzz/target.h"
#include "fuzz/values.h"
#include "support/fixture.h"

#include <string.h>

enum { ROOM = 1 << 15, LONGEST_VARINT = 10, DEEPEST = 12 };

typedef struct message {
    uint8_t bytes[ROOM];
    size_t size;
} message;

// Offsets in its message. A string's `value` is after its length.
typedef struct field {
    size_t start, after_tag, value, end;
    uint64_t tag;
} field;

static bool read_varint(const message *m, size_t *at, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < m->size && shift < 64; shift += 7) {
        *value |= (uint64_t)(m->bytes[*at] & 127) << shift;
        if (m->bytes[(*at)++] < 128) {
            return true;
        }
    }
    return false;
}

static bool read_field(const message *m, size_t at, field *found) {
    uint64_t number = 0;
    found->start = at;
    if (!read_varint(m, &at, &found->tag) || found->tag < 8) {
        return false;
    }
    const uint64_t type = found->tag & 7;
    found->after_tag = found->value = at;
    if (type == ULNA_WIRE_FIXED32) {
        number = 4;
    } else if ((type != ULNA_WIRE_VARINT && type != ULNA_WIRE_BYTES) ||
               !read_varint(m, &at, &number)) {
        return false;
    }
    found->value = type == ULNA_WIRE_BYTES ? at : found->value;
    number = type == ULNA_WIRE_VARINT ? 0 : number;
    found->end = at + (size_t)number;
    return number <= m->size - at;
}

// The field that holds a random byte, so that larger ones are picked more often.
static bool pick_field(const message *m, uint64_t *seed, field *picked) {
    const size_t wanted = random_below(seed, (uint32_t)m->size);
    field each = {0};
    while (each.end < m->size && read_field(m, each.end, &each)) {
        *picked = each.start <= wanted ? each : *picked;
    }
    return m->size && each.end == m->size;
}

static void splice(message *m, size_t start, size_t end, const void *bytes, size_t size) {
    if (m->size - (end - start) + size <= ROOM) {
        memmove(m->bytes + start + size, m->bytes + end, m->size - end);
        memmove(m->bytes + start, bytes, size);
        m->size = m->size - (end - start) + size;
    }
}

static void splice_varint(message *m, size_t start, size_t end, uint64_t value) {
    uint8_t bytes[LONGEST_VARINT];
    size_t size = 0;
    for (; value > 127; value >>= 7) {
        bytes[size++] = (uint8_t)(value | 128);
    }
    bytes[size++] = (uint8_t)value;
    splice(m, start, end, bytes, size);
}

// It is a name, or the elements of a tensor.
static void change_string(message *text, uint64_t *seed) {
    const size_t width = text->size % 8 || random_below(seed, 2) ? 4 : 8;
    if (!text->size || text->size % width || !random_below(seed, 4)) {
        text->size = LLVMFuzzerMutate(text->bytes, text->size, text->size + 16);
        return;
    }
    const int64_t integer = odd_integer(seed);
    const float real = odd_float(seed);
    const size_t at = random_below(seed, (uint32_t)(text->size / width)) * width;
    const bool is_real = width == sizeof real && random_below(seed, 2);
    memcpy(text->bytes + at, is_real ? (const void *)&real : &integer, width);
}

// Each level of the message has one of these for its work.
static message levels[DEEPEST + 1];

static bool change(message *m, uint64_t *seed) {
    field f = {0};
    if (m == levels + DEEPEST || m->size > ROOM / 2 || !pick_field(m, seed, &f)) {
        return false;
    }
    const uint32_t choice = random_below(seed, m < levels + 2 ? 100 : 16);
    const float real = odd_float(seed);
    if (choice == 0) {
        splice(m, f.start, f.end, "", 0);
    } else if (choice == 1) {
        splice(m, f.end, f.end, m->bytes + f.start, f.end - f.start);
    } else if (choice == 2) {
        splice_varint(m, f.start, f.after_tag, (f.tag & 7) | (8 + (8 * random_below(seed, 16))));
    } else if ((f.tag & 7) == ULNA_WIRE_VARINT) {
        splice_varint(m, f.value, f.end, (uint64_t)odd_integer(seed));
    } else if ((f.tag & 7) == ULNA_WIRE_FIXED32) {
        splice(m, f.value, f.end, &real, sizeof real);
    } else {
        message *inner = m + 1;
        inner->size = f.end - f.value;
        memcpy(inner->bytes, m->bytes + f.value, inner->size);
        if (!change(inner, seed)) {
            change_string(inner, seed);
        }
        splice(m, f.value, f.end, inner->bytes, inner->size);
        splice_varint(m, f.after_tag, f.value, inner->size);
    }
    return true;
}

size_t change_protobuf(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    levels->size = size <= ROOM ? size : 0;
    memcpy(levels->bytes, data, levels->size);
    if (!change(levels, seed) || levels->size > room) {
        return 0;
    }
    memcpy(data, levels->bytes, levels->size);
    return levels->size;
}
