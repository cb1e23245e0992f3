#include "graph/fields.h"

#include <inttypes.h>
#include <string.h>

static void *place(const ulna_field *field, const void *desc) {
    return (char *)desc + field->offset;
}

static bool is_int32(ulna_field_kind kind) {
    return kind == ULNA_FIELD_INT32 || kind == ULNA_FIELD_ENUM || kind == ULNA_FIELD_TYPE ||
           kind == ULNA_FIELD_LAYOUT;
}

// NULL if the field has no such value.
static const char *value_name(const ulna_field *field, int32_t value) {
    static const char *const layouts[] = {"channels_last", "channels_first"};
    if (field->kind == ULNA_FIELD_TYPE) {
        return ulna_type_bits((ulna_type)value) ? ulna_type_name((ulna_type)value) : NULL;
    }
    if (field->kind == ULNA_FIELD_LAYOUT) {
        return (size_t)value < ULNA_COUNT_OF(layouts) ? layouts[value] : NULL;
    }
    return (size_t)value < field->name_count ? field->names[value] : NULL;
}

static ulna_status settle_integers(const ulna_field *field, int32_t *values, ulna_error *error) {
    for (size_t i = 0; i < field->size / sizeof *values; i++) {
        values[i] = values[i] ? values[i] : field->zero_means;
        if (field->kind != ULNA_FIELD_INT32 && !value_name(field, values[i])) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "%d is not a valid %s", values[i],
                             field->name);
        }
    }
    return ULNA_OK;
}

static ulna_status settle_field(const ulna_field *field, void *value, ulna_arena *arena,
                                ulna_error *error) {
    if (is_int32(field->kind)) {
        return settle_integers(field, value, error);
    }
    if (field->kind == ULNA_FIELD_AXES) {
        ulna_axes *axes = value;
        if (axes->count < 0 || axes->count > ULNA_MAX_RANK) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "%s lists %d axes", field->name,
                             axes->count);
        }
        for (int32_t i = axes->count; i < ULNA_MAX_RANK; i++) {
            axes->values[i] = 0;
        }
    } else if (field->kind == ULNA_FIELD_TEXT) {
        const char **text = value;
        *text = ulna_arena_text(arena, *text);
        return *text ? ULNA_OK : ulna_out_of_memory(error);
    } else if (field->kind == ULNA_FIELD_BYTES) {
        ulna_bytes *bytes = value;
        bytes->size = bytes->data ? bytes->size : 0;
        bytes->data = ulna_arena_copy(arena, bytes->data, bytes->size);
        return bytes->data ? ULNA_OK : ulna_out_of_memory(error);
    }
    return ULNA_OK;
}

ulna_status ulna_settle_desc(const ulna_op_def *def, void *desc, ulna_arena *arena,
                             ulna_error *error) {
    ULNA_EACH_FIELD(field, def) {
        ULNA_TRY(settle_field(field, place(field, desc), arena, error));
    }
    return ULNA_OK;
}

void *ulna_desc_field(const ulna_op_def *def, const void *desc, ulna_field_kind kind,
                      size_t index) {
    ULNA_EACH_FIELD(field, def) {
        if (field->kind == kind && index-- == 0) {
            return place(field, desc);
        }
    }
    return NULL;
}

ulna_bytes ulna_field_content(const ulna_field *field, const void *desc) {
    const void *value = place(field, desc);
    if (field->kind == ULNA_FIELD_TEXT) {
        const char *text = *(const char *const *)value;
        return (ulna_bytes){text, strlen(text)};
    }
    if (field->kind == ULNA_FIELD_BYTES) {
        return *(const ulna_bytes *)value;
    }
    return (ulna_bytes){value, field->kind == ULNA_FIELD_BODY ? 0 : field->size};
}

bool ulna_same_desc(const ulna_op_def *def, const void *a, const void *b) {
    ULNA_EACH_FIELD(field, def) {
        const ulna_bytes one = ulna_field_content(field, a);
        const ulna_bytes other = ulna_field_content(field, b);
        if (one.size != other.size || memcmp(one.data, other.data, one.size) != 0) {
            return false;
        }
    }
    return true;
}

void ulna_hash_desc(ulna_hash *hash, const ulna_op_def *def, const void *desc) {
    ULNA_EACH_FIELD(field, def) {
        const ulna_bytes bytes = ulna_field_content(field, desc);
        ulna_hash_bytes(hash, bytes.data, bytes.size);
    }
}

// Counts what it cannot hold, as snprintf does.
typedef struct line {
    char *text;
    size_t size, length;
} line;

ULNA_PRINTF(2, 3) static void put(line *out, const char *format, ...) {
    const bool has_room = out->length < out->size;
    va_list arguments;
    va_start(arguments, format);
    out->length += (size_t)vsnprintf(has_room ? out->text + out->length : NULL,
                                     has_room ? out->size - out->length : 0, format, arguments);
    va_end(arguments);
}

// Prints one element, and returns its size.
static size_t put_element(line *out, const ulna_field *field, const void *value) {
    switch (field->kind) {
    case ULNA_FIELD_BOOL:
        put(out, *(const bool *)value ? "true" : "false");
        return sizeof(bool);
    case ULNA_FIELD_INT32:
        put(out, "%" PRId32, *(const int32_t *)value);
        return sizeof(int32_t);
    case ULNA_FIELD_INT64:
        put(out, "%" PRId64, *(const int64_t *)value);
        return sizeof(int64_t);
    case ULNA_FIELD_FLOAT:
        put(out, "%g", (double)*(const float *)value);
        return sizeof(float);
    case ULNA_FIELD_AXES:
        for (int32_t i = 0; i < ((const ulna_axes *)value)->count; i++) {
            put(out, i ? ",%" PRId32 : "%" PRId32, ((const ulna_axes *)value)->values[i]);
        }
        return sizeof(ulna_axes);
    case ULNA_FIELD_TEXT:
        put(out, "%s", *(const char *const *)value);
        return sizeof(const char *);
    case ULNA_FIELD_BYTES:
        put(out, "%zuB", ((const ulna_bytes *)value)->size);
        return sizeof(ulna_bytes);
    default:
        put(out, "%s", value_name(field, *(const int32_t *)value));
        return sizeof(int32_t);
    }
}

size_t ulna_describe_desc(const ulna_op_def *def, const void *desc, char *text, size_t size) {
    line out = {text, size, 0};
    if (size) {
        text[0] = '\0';
    }
    ULNA_EACH_FIELD(field, def) {
        if (field->kind == ULNA_FIELD_BODY || field->kind == ULNA_FIELD_LAYOUT) {
            continue;
        }
        const char *dot = strrchr(field->name, '.');
        put(&out, "%s%s=", out.length ? " " : "", dot ? dot + 1 : field->name);
        for (size_t done = 0; done < field->size;) {
            put(&out, "%s", done ? "," : "");
            done += put_element(&out, field, (const char *)place(field, desc) + done);
        }
    }
    return out.length;
}
