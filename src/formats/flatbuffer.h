// Reads the FlatBuffers wire format in place, at any alignment. Whatever lies outside the file
// reads as absent and marks the file as damaged, so that callers check once.
#ifndef ULNA_FORMATS_FLATBUFFER_H
#define ULNA_FORMATS_FLATBUFFER_H

#include <ulna/layer.h>

typedef struct ulna_flat_file {
    ulna_bytes bytes;
    // Offsets can point at one vector any number of times. Each visit is paid for from this, which
    // keeps the work of reading in proportion to the file's size.
    size_t allowance;
    bool is_damaged;
} ulna_flat_file;

// An absent table has no fields.
typedef struct ulna_flat_table {
    ulna_flat_file *file;
    size_t start; // 0 if absent
    size_t slots; // where the offsets of its fields are
    size_t field_count;
} ulna_flat_table;

// An absent vector is empty.
typedef struct ulna_flat_vector {
    ulna_flat_file *file;
    size_t start, count, element_size;
} ulna_flat_vector;

ulna_flat_table ulna_flat_open(ulna_flat_file *file, ulna_bytes bytes);

// Adds to the allowance, for that many bytes that belong to the file but lie outside it.
void ulna_flat_allow(ulna_flat_file *file, size_t size);

// Takes from the allowance. Returns whether the file is still sound.
bool ulna_flat_spend(ulna_flat_file *file, size_t size);

// Once reading is over, says if the file was damaged or used up its allowance. That replaces any
// other error, as its likely cause. `format` names the format in the message.
ulna_status ulna_flat_status(const ulna_flat_file *file, const char *format, ulna_error *error);

// A part of the file by its position.
ulna_bytes ulna_flat_span(ulna_flat_file *file, uint64_t offset, uint64_t size);

// Fields are numbered from 0 in the schema's order, where a union takes two: its type, its table.
int ulna_flat_byte(ulna_flat_table table, size_t field, int fallback); // also a bool or byte enum
int32_t ulna_flat_int(ulna_flat_table table, size_t field, int32_t fallback);
uint64_t ulna_flat_ulong(ulna_flat_table table, size_t field);
float ulna_flat_float_or(ulna_flat_table table, size_t field, float fallback);
const char *ulna_flat_text(ulna_flat_table table, size_t field); // "" if absent
ulna_bytes ulna_flat_bytes(ulna_flat_table table, size_t field); // costs no allowance
ulna_flat_table ulna_flat_child(ulna_flat_table table, size_t field);
ulna_flat_vector ulna_flat_list(ulna_flat_table table, size_t field, size_t element_size);

// The first field from `first` on that the table has; SIZE_MAX if there is none.
size_t ulna_flat_next_field(ulna_flat_table table, size_t first);

static inline float ulna_flat_float(ulna_flat_table table, size_t field) {
    return ulna_flat_float_or(table, field, 0);
}

static inline ulna_flat_vector ulna_flat_tables(ulna_flat_table table, size_t field) {
    return ulna_flat_list(table, field, sizeof(uint32_t));
}

static inline ulna_flat_vector ulna_flat_ints(ulna_flat_table table, size_t field) {
    return ulna_flat_list(table, field, sizeof(int32_t));
}

// An index past the end is damage. Integers of 4 and 8 bytes are signed, and narrower ones are not.
int64_t ulna_flat_int_at(ulna_flat_vector vector, size_t index);
float ulna_flat_float_at(ulna_flat_vector vector, size_t index);
ulna_flat_table ulna_flat_table_at(ulna_flat_vector vector, size_t index);

#endif
