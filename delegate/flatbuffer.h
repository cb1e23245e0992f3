// Writes FlatBuffers from front to back: a parent first, and then each child, to which a slot of
// the parent is made to point. Only Ulna's reader sees the result, so nothing is aligned, and every
// scalar field takes four bytes. Once memory runs out, later calls do nothing.
#ifndef ULNA_DELEGATE_FLATBUFFER_H
#define ULNA_DELEGATE_FLATBUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Starts as zeros. The caller frees `bytes`.
typedef struct flat_writer {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;
} flat_writer;

// The position of four bytes that hold a scalar, or the offset of a child.
typedef size_t flat_slot;

typedef struct flat_table {
    flat_writer *writer;
    size_t vtable, start;
} flat_table;

// Gives the slot of the root table.
flat_slot flat_begin(flat_writer *writer, const char identifier[4]);

// Its fields are absent until they are set.
flat_table flat_add_table(flat_writer *writer, flat_slot parent, size_t field_count);

// Makes the field present.
flat_slot flat_field(flat_table table, size_t field);

void flat_set(flat_table table, size_t field, int32_t value);

// Eight bytes, for which the next field must exist and stay absent.
void flat_set_wide(flat_table table, size_t field, uint64_t value);

// A field that is a vector of `count` elements of `size` bytes. With no `elements` they are zeros.
// Gives the position of the first.
size_t flat_set_vector(flat_table table, size_t field, const void *elements, size_t count,
                       size_t size);

void flat_set_text(flat_table table, size_t field, const char *text);

// A field that is a table.
flat_table flat_set_table(flat_table table, size_t field, size_t field_count);

// A field that is a vector of tables. Gives the first one's slot, after which the others follow.
flat_slot flat_set_tables(flat_table table, size_t field, size_t count);

static inline flat_slot flat_slot_at(flat_slot first, size_t index) {
    return first + (index * sizeof(uint32_t));
}

// Points a slot at a table that lies behind it.
void flat_link(flat_slot parent, flat_table child);

void flat_overwrite(flat_writer *writer, size_t position, const void *bytes, size_t size);

#endif
