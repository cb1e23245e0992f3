#include "formats/flatbuffer.h"

#include "base/half.h"
#include "base/sizes.h"

#include <string.h>

#define VISITS_PER_BYTE 16
#define LEAST_ALLOWANCE ((size_t)16 << 20)
#define OFFSET_SIZE 4
#define SLOT_SIZE 2
#define VTABLE_HEADER 4

ulna_bytes ulna_flat_span(ulna_flat_file *file, uint64_t offset, uint64_t size) {
    if (!file->bytes.data || offset > file->bytes.size || size > file->bytes.size - offset) {
        file->is_damaged = true;
        return (ulna_bytes){0};
    }
    return (ulna_bytes){(const uint8_t *)file->bytes.data + offset, (size_t)size};
}

bool ulna_flat_spend(ulna_flat_file *file, size_t size) {
    file->is_damaged |= size > file->allowance;
    file->allowance -= ulna_min_size(size, file->allowance);
    return !file->is_damaged;
}

ulna_status ulna_flat_status(const ulna_flat_file *file, const char *format, ulna_error *error) {
    if (file->allowance == 0) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "the %s file refers to its own parts too many times over", format);
    }
    if (file->is_damaged) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "the %s file is cut off or damaged: it refers to data that is not "
                         "within its %zu bytes",
                         format, file->bytes.size);
    }
    return ULNA_OK;
}

// A little-endian number of 1, 2, 4 or 8 bytes.
static uint64_t load(ulna_flat_file *file, uint64_t position, size_t size) {
    const ulna_bytes bytes = ulna_flat_span(file, position, size);
    uint64_t value = 0;
    if (bytes.size == sizeof(uint64_t)) { // constant sizes make one load each
        memcpy(&value, bytes.data, sizeof(uint64_t));
    } else if (bytes.size == sizeof(uint32_t)) {
        memcpy(&value, bytes.data, sizeof(uint32_t));
    } else if (bytes.size) {
        const uint8_t *byte = bytes.data;
        value = byte[0] | (bytes.size > 1 ? (uint64_t)byte[1] << 8 : 0);
    }
    return value;
}

static uint64_t follow(ulna_flat_file *file, uint64_t position) {
    return position + load(file, position, OFFSET_SIZE);
}

static ulna_flat_table table_from(ulna_flat_file *file, uint64_t position) {
    const uint64_t start = follow(file, position);
    const uint64_t vtable = start - (uint64_t)(int32_t)load(file, start, OFFSET_SIZE);
    const size_t size = ulna_flat_span(file, vtable, load(file, vtable, SLOT_SIZE)).size;
    file->is_damaged |= size < VTABLE_HEADER;
    if (file->is_damaged) {
        return (ulna_flat_table){file};
    }
    return (ulna_flat_table){file, (size_t)start, (size_t)vtable + VTABLE_HEADER,
                             (size - VTABLE_HEADER) / SLOT_SIZE};
}

ulna_flat_table ulna_flat_open(ulna_flat_file *file, ulna_bytes bytes) {
    const size_t allowance = ulna_size_mul(bytes.size, VISITS_PER_BYTE);
    *file = (ulna_flat_file){bytes, ulna_max_size(allowance, LEAST_ALLOWANCE), false};
    return table_from(file, 0);
}

void ulna_flat_allow(ulna_flat_file *file, size_t size) {
    file->allowance = ulna_size_add(file->allowance, ulna_size_mul(size, VISITS_PER_BYTE));
}

// 0 if the field is absent.
static uint64_t locate(ulna_flat_table table, size_t field) {
    if (field >= table.field_count) {
        return 0;
    }
    const uint64_t offset = load(table.file, table.slots + (field * SLOT_SIZE), SLOT_SIZE);
    return offset ? table.start + offset : 0;
}

size_t ulna_flat_next_field(ulna_flat_table table, size_t first) {
    for (size_t field = first; field < table.field_count && ulna_flat_spend(table.file, SLOT_SIZE);
         field++) {
        if (locate(table, field)) {
            return field;
        }
    }
    return SIZE_MAX;
}

static uint64_t scalar(ulna_flat_table table, size_t field, size_t size, uint64_t fallback) {
    const uint64_t position = locate(table, field);
    return position ? load(table.file, position, size) : fallback;
}

int ulna_flat_byte(ulna_flat_table table, size_t field, int fallback) {
    return (int)scalar(table, field, 1, (uint64_t)fallback);
}

int32_t ulna_flat_int(ulna_flat_table table, size_t field, int32_t fallback) {
    return (int32_t)scalar(table, field, sizeof(int32_t), (uint64_t)fallback);
}

uint64_t ulna_flat_ulong(ulna_flat_table table, size_t field) {
    return scalar(table, field, sizeof(uint64_t), 0);
}

float ulna_flat_float_or(ulna_flat_table table, size_t field, float fallback) {
    return ulna_bits_float(
        (uint32_t)scalar(table, field, sizeof(float), ulna_float_bits(fallback)));
}

ulna_flat_table ulna_flat_child(ulna_flat_table table, size_t field) {
    const uint64_t position = locate(table, field);
    return position ? table_from(table.file, position) : (ulna_flat_table){table.file};
}

static ulna_flat_vector find_vector(ulna_flat_table table, size_t field, size_t element_size) {
    ulna_flat_vector vector = {table.file, 0, 0, element_size};
    const uint64_t position = locate(table, field);
    if (position) {
        const uint64_t header = follow(table.file, position);
        const uint64_t size = load(table.file, header, OFFSET_SIZE) * element_size;
        vector.count = ulna_flat_span(table.file, header + OFFSET_SIZE, size).size / element_size;
        vector.start = (size_t)header + OFFSET_SIZE;
    }
    return vector;
}

ulna_flat_vector ulna_flat_list(ulna_flat_table table, size_t field, size_t element_size) {
    ulna_flat_vector vector = find_vector(table, field, element_size);
    if (vector.count && !ulna_flat_spend(table.file, vector.count * element_size)) {
        vector.count = 0;
    }
    return vector;
}

ulna_bytes ulna_flat_bytes(ulna_flat_table table, size_t field) {
    const ulna_flat_vector vector = find_vector(table, field, 1);
    return vector.count ? ulna_flat_span(table.file, vector.start, vector.count) : (ulna_bytes){0};
}

const char *ulna_flat_text(ulna_flat_table table, size_t field) {
    const ulna_flat_vector vector = ulna_flat_list(table, field, 1);
    if (vector.count == 0) {
        return "";
    }
    const char *text = ulna_flat_span(table.file, vector.start, vector.count + 1).data;
    table.file->is_damaged |= !text || text[vector.count] != '\0';
    return text && !table.file->is_damaged ? text : "";
}

// Past the file's end, and so damage to read, if the index is past the vector's.
static uint64_t element(ulna_flat_vector vector, size_t index) {
    return index < vector.count ? vector.start + (index * vector.element_size)
                                : vector.file->bytes.size;
}

int64_t ulna_flat_int_at(ulna_flat_vector vector, size_t index) {
    const uint64_t bits = load(vector.file, element(vector, index), vector.element_size);
    return vector.element_size == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;
}

float ulna_flat_float_at(ulna_flat_vector vector, size_t index) {
    return ulna_bits_float((uint32_t)ulna_flat_int_at(vector, index));
}

ulna_flat_table ulna_flat_table_at(ulna_flat_vector vector, size_t index) {
    return table_from(vector.file, element(vector, index));
}
