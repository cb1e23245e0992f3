// The .npy format: a magic string, a version, a Python dictionary and then the elements.
#include "data/npy.h"

#include "memory.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

enum { MAGIC_SIZE = sizeof NPY_MAGIC - 1, TYPE_TOTAL = ULNA_COMPLEX64 + 1 };

static const char *const type_codes[TYPE_TOTAL] = {
    [ULNA_FLOAT16] = "f2",   [ULNA_FLOAT32] = "f4", [ULNA_FLOAT64] = "f8", [ULNA_BOOL] = "b1",
    [ULNA_INT8] = "i1",      [ULNA_UINT8] = "u1",   [ULNA_INT16] = "i2",   [ULNA_UINT16] = "u2",
    [ULNA_INT32] = "i4",     [ULNA_UINT32] = "u4",  [ULNA_INT64] = "i8",   [ULNA_UINT64] = "u8",
    [ULNA_COMPLEX64] = "c8",
};

typedef struct storage_order {
    bool swapped;
    bool column_major;
} storage_order;

// The text after a key and its colon, or "" if the dictionary lacks it.
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool parse_type(const char *text, array *values, storage_order *order) {
    const size_t marks = strspn(text, "<>|=");
    order->swapped = (*text == '<' || *text == '>') && *text != HOST_ORDER;
    for (int type = 0; type < TYPE_TOTAL; type++) {
        if (type_codes[type] && strcspn(text + marks, "'\"") == 2 &&
            strncmp(text + marks, type_codes[type], 2) == 0) {
            values->type = (ulna_type)type;
            return true;
        }
    }
    return false;
}

static bool parse_shape(const char *text, ulna_shape *shape) {
    if (*text != '(') {
        return false;
    }
    for (text += 1 + strspn(text + 1, " "); *text != ')'; text += strspn(text, "L, ")) {
        const size_t digits = count_digits(text);
        if (digits == 0 || digits > 18 || shape->rank == ULNA_MAX_RANK) {
            return false;
        }
        shape->dims[shape->rank++] = strtoll(text, NULL, 10);
        text += digits;
    }
    return true;
}

static ulna_status parse_header(const char *path, const char *header, array *values,
                                storage_order *order, ulna_error *error) {
    const char *type = value_of(header, "descr");
    const char *fortran = value_of(header, "fortran_order");
    order->column_major = *fortran == 'T';
    if (!*type || (*fortran != 'T' && *fortran != 'F') ||
        !parse_shape(value_of(header, "shape"), &values->shape)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' has a damaged .npy header, or more than %d dimensions", path,
                         ULNA_MAX_RANK);
    }
    if (!parse_type(type, values, order)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' holds NumPy type '%.*s', which no model takes; save an array of "
                         "plain numbers, such as float32",
                         path, *type == '[' ? 40 : (int)strcspn(type, "'\""), type);
    }
    return ULNA_OK;
}

static void copy_elements(const char *from, storage_order order, array *values) {
    const size_t size = ulna_type_bits(values->type) / 8;
    const size_t count = array_count(values);
    if (!order.swapped && !order.column_major) {
        memcpy(values->data, from, count * size);
        return;
    }
    const size_t flip = order.swapped ? (values->type == ULNA_COMPLEX64 ? 3 : size - 1) : 0;
    for (size_t index = 0; index < count; index++) {
        size_t source = order.column_major ? 0 : index;
        size_t rest = index;
        for (int32_t axis = values->shape.rank - 1; order.column_major && axis >= 0; axis--) {
            const size_t length = (size_t)values->shape.dims[axis];
            source = (source * length) + (rest % length);
            rest /= length;
        }
        for (size_t byte = 0; byte < size; byte++) {
            ((char *)values->data)[(index * size) + byte] = from[(source * size) + (byte ^ flip)];
        }
    }
}

// Finds the header's text, which ends where the elements start.
static ulna_status find_header(const file_content *file, size_t *start, size_t *end,
                               ulna_error *error) {
    const uint8_t *bytes = (const uint8_t *)file->bytes;
    if (!file_starts_with(file, NPY_MAGIC)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is not a .npy file", file->path);
    }
    const int version = bytes[MAGIC_SIZE];
    if (version > 3) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "'%s' is a .npy file of version %d; 1 to 3 are known", file->path,
                         version);
    }
    const size_t width = version == 1 ? 2 : 4;
    *start = MAGIC_SIZE + 2 + width;
    size_t length = 0;
    for (size_t i = 1; i <= width && *start <= file->size; i++) {
        length = (length << 8) | bytes[*start - i];
    }
    if (*start > file->size || length > file->size - *start) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is cut off within its header", file->path);
    }
    *end = *start + length;
    return ULNA_OK;
}

ulna_status npy_parse(const file_content *file, array *values, ulna_error *error) {
    *values = (array){0};
    size_t start = 0;
    size_t end = 0;
    ULNA_TRY(find_header(file, &start, &end, error));
    char *header = allocate(end - start + 1);
    memcpy(header, file->bytes + start, end - start);
    storage_order order = {0};
    const ulna_status status = parse_header(file->path, header, values, &order, error);
    free(header);
    ULNA_TRY(status);

    const double needed = array_unchecked_bytes(values);
    if (needed != (double)(file->size - end)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_DATA, "'%s' %s: %s%s takes %.0f bytes, and it has %zu", file->path,
            needed > (double)(file->size - end) ? "is cut off" : "holds more than one array",
            ulna_type_name(values->type), ulna_shape_text(&values->shape).text, needed,
            file->size - end);
    }
    ULNA_TRY(array_allocate(values, error));
    copy_elements(file->bytes + end, order, values);
    return ULNA_OK;
}

static void write_plain(FILE *stream, const array *values) {
    enum { PREFIX_SIZE = MAGIC_SIZE + 4, ALIGNMENT = 64 };
    const ulna_shape_label sizes = ulna_shape_text(&values->shape);
    char *header = format_text("{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                               HOST_ORDER, type_codes[values->type], (int)strlen(sizes.text) - 2,
                               sizes.text + 1, values->shape.rank == 1 ? "," : "");
    const int length =
        ((int)(PREFIX_SIZE + strlen(header) + ALIGNMENT) / ALIGNMENT * ALIGNMENT) - PREFIX_SIZE;
    (void)fprintf(stream, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, length & 255, length >> 8,
                  length - 1, header);
    free(header);
    if (array_bytes(values) > 0) {
        (void)fwrite(values->data, 1, array_bytes(values), stream);
    }
}

ulna_status npy_write(FILE *stream, const array *values, ulna_error *error) {
    if (type_codes[values->type]) {
        write_plain(stream, values);
        return ULNA_OK;
    }
    const ulna_type bytes = values->type == ULNA_INT4 ? ULNA_INT8 : ULNA_UINT8;
    array wide = {values->type == ULNA_BFLOAT16 ? ULNA_FLOAT32 : bytes, values->shape};
    ULNA_TRY(array_allocate(&wide, error));
    for (size_t i = 0, count = array_count(values); i < count; i++) {
        array_store(&wide, i, array_stored(values, i));
    }
    write_plain(stream, &wide);
    free(wide.data);
    return ULNA_OK;
}
