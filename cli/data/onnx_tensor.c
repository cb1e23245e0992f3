#include "data/onnx_tensor.h"

#include <string.h>

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };
enum {
    DIMS = 1,
    DATA_TYPE = 2,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    DATA_LOCATION = 14,
    LAST_FIELD = 16,
};

static const ulna_type types[] = {
    [1] = ULNA_FLOAT32,    [2] = ULNA_UINT8,     [3] = ULNA_INT8,    [4] = ULNA_UINT16,
    [5] = ULNA_INT16,      [6] = ULNA_INT32,     [7] = ULNA_INT64,   [9] = ULNA_BOOL,
    [10] = ULNA_FLOAT16,   [11] = ULNA_FLOAT64,  [12] = ULNA_UINT32, [13] = ULNA_UINT64,
    [14] = ULNA_COMPLEX64, [16] = ULNA_BFLOAT16, [21] = ULNA_UINT4,  [22] = ULNA_INT4,
};

typedef struct cursor {
    const uint8_t *at, *end;
    bool is_damaged;
} cursor;

// A repeated field may be packed or not: either way its content is its elements in a row.
typedef struct field {
    uint64_t number;
    cursor content;
} field;

static uint64_t take_varint(cursor *from) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
        value |= (uint64_t)(*from->at & 127) << shift;
        if (*from->at++ < 128) {
            return value;
        }
    }
    from->is_damaged = true;
    return 0;
}

static bool has_more(const cursor *from) {
    return from->at < from->end && !from->is_damaged;
}

static bool take_field(cursor *from, field *next) {
    if (!has_more(from)) {
        return false;
    }
    const uint64_t tag = take_varint(from);
    const uint64_t wire = tag & 7;
    uint64_t size = wire == FIXED_64 ? 8 : 4;
    if (wire == DELIMITED) {
        size = take_varint(from);
    } else if (wire == VARINT) {
        cursor ahead = *from;
        (void)take_varint(&ahead);
        from->is_damaged |= ahead.is_damaged;
        size = (uint64_t)(ahead.at - from->at);
    }
    next->number = tag >> 3;
    from->is_damaged |= (wire > DELIMITED && wire != FIXED_32) || next->number == 0 ||
                        next->number > LAST_FIELD || size > (uint64_t)(from->end - from->at);
    if (from->is_damaged) {
        return false;
    }
    next->content = (cursor){from->at, from->at + size, false};
    from->at += size;
    return true;
}

static cursor start_of(const file_content *file) {
    return (cursor){(const uint8_t *)file->bytes, (const uint8_t *)file->bytes + file->size, false};
}

typedef struct header {
    ulna_shape shape;
    uint64_t type;
    bool is_external;
    bool is_damaged;
} header;

static header read_header(const file_content *file) {
    header found = {0};
    cursor from = start_of(file);
    for (field next; take_field(&from, &next);) {
        while (next.number == DIMS && has_more(&next.content) && !from.is_damaged) {
            const uint64_t size = take_varint(&next.content);
            from.is_damaged = size > INT64_MAX || found.shape.rank == ULNA_MAX_RANK;
            if (!from.is_damaged) {
                found.shape.dims[found.shape.rank++] = (int64_t)size;
            }
        }
        if (next.number == DATA_TYPE) {
            found.type = take_varint(&next.content);
        } else if (next.number == DATA_LOCATION) {
            found.is_external = take_varint(&next.content) != 0;
        }
        from.is_damaged |= next.content.is_damaged;
    }
    found.is_damaged = from.is_damaged || found.type == 0;
    return found;
}

bool is_onnx_tensor(const file_content *file) {
    // Writers put the fields in order, and a scalar has no dimensions.
    const int first = file->bytes[0] >> 3;
    return (first == DIMS || first == DATA_TYPE) && !read_header(file).is_damaged;
}

// Returns how many bytes of elements there are, and writes them if they fit `room`.
static size_t copy_elements(const file_content *file, size_t element_size, char *to, size_t room) {
    size_t filled = 0;
    cursor from = start_of(file);
    for (field next; take_field(&from, &next);) {
        const size_t size = (size_t)(next.content.end - next.content.at);
        if (next.number == RAW_DATA || next.number == FLOAT_DATA || next.number == DOUBLE_DATA) {
            if (filled + size <= room) {
                memcpy(to + filled, next.content.at, size);
            }
            filled += size;
        }
        const bool has_varints =
            next.number == INT32_DATA || next.number == INT64_DATA || next.number == UINT64_DATA;
        for (; has_varints && has_more(&next.content) && filled <= room; filled += element_size) {
            const uint64_t bits = take_varint(&next.content);
            if (filled + element_size <= room) {
                memcpy(to + filled, &bits, element_size);
            }
        }
        if (next.content.is_damaged) {
            return SIZE_MAX;
        }
    }
    return filled;
}

ulna_status onnx_tensor_parse(const file_content *file, uint64_t max_bytes, array *values,
                              ulna_error *error) {
    const header found = read_header(file);
    if (found.is_damaged) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is damaged, cut off, or not one ONNX tensor of up to %d dimensions",
                         file->path, ULNA_MAX_RANK);
    }
    if (found.type >= sizeof types / sizeof *types || !types[found.type]) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' holds ONNX type %llu, which no model takes", file->path,
                         (unsigned long long)found.type);
    }
    if (found.is_external) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "'%s' keeps its elements in another file; save them inside it",
                         file->path);
    }
    *values = (array){types[found.type], found.shape};
    if (!(array_unchecked_bytes(values) <= (double)max_bytes)) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "'%s' holds %s%s, past the limit of %llu bytes (max_array_bytes)",
                         file->path, ulna_type_name(values->type),
                         ulna_shape_text(&values->shape).text, (unsigned long long)max_bytes);
    }
    ULNA_TRY(array_allocate(values, error));
    const size_t bytes = array_bytes(values);
    if (copy_elements(file, (ulna_type_bits(values->type) + 7) / 8, values->data, bytes) != bytes) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is damaged or cut off: its elements are not those of %s%s",
                         file->path, ulna_type_name(values->type),
                         ulna_shape_text(&values->shape).text);
    }
    return ULNA_OK;
}
