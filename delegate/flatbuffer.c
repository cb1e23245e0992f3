// Writing FlatBuffers.
#include "flatbuffer.h"

#include <stdlib.h>
#include <string.h>

#define SLOT_SIZE sizeof(uint32_t)
#define VTABLE_HEADER 2 // entries: its own size, and the table's

// Gives the position of that many new zero bytes.
static size_t extend(flat_writer *writer, size_t size) {
    const size_t position = writer->size;
    writer->has_failed |= size > INT32_MAX - position;
    if (!writer->has_failed && position + size > writer->capacity) {
        const size_t capacity = 2 * (position + size);
        uint8_t *bytes = realloc(writer->bytes, capacity);
        writer->has_failed = !bytes;
        writer->bytes = bytes ? bytes : writer->bytes;
        writer->capacity = capacity;
    }
    if (!writer->has_failed && size) {
        memset(writer->bytes + position, 0, size);
        writer->size += size;
    }
    return position;
}

void flat_overwrite(flat_writer *writer, size_t position, const void *bytes, size_t size) {
    if (!writer->has_failed && size) {
        memcpy(writer->bytes + position, bytes, size);
    }
}

static void put_32(flat_writer *writer, size_t position, size_t value) {
    flat_overwrite(writer, position, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void put_vtable_entry(flat_table table, size_t entry, size_t value) {
    flat_overwrite(table.writer, table.vtable + (entry * sizeof(uint16_t)),
                   &(uint16_t){(uint16_t)value}, sizeof(uint16_t));
}

flat_slot flat_begin(flat_writer *writer, const char identifier[4]) {
    const flat_slot root = extend(writer, SLOT_SIZE);
    flat_overwrite(writer, extend(writer, 4), identifier, 4);
    return root;
}

void flat_link(flat_slot parent, flat_table child) {
    put_32(child.writer, parent, child.start - parent);
}

flat_table flat_add_table(flat_writer *writer, flat_slot parent, size_t field_count) {
    const size_t vtable_size = (VTABLE_HEADER + field_count) * sizeof(uint16_t);
    const size_t table_size = (1 + field_count) * SLOT_SIZE;
    const size_t vtable = extend(writer, vtable_size + table_size);
    const flat_table table = {writer, vtable, vtable + vtable_size};
    put_vtable_entry(table, 0, vtable_size);
    put_vtable_entry(table, 1, table_size);
    put_32(writer, table.start, vtable_size);
    flat_link(parent, table);
    return table;
}

flat_slot flat_field(flat_table table, size_t field) {
    const size_t offset = (1 + field) * SLOT_SIZE;
    put_vtable_entry(table, VTABLE_HEADER + field, offset);
    return table.start + offset;
}

void flat_set(flat_table table, size_t field, int32_t value) {
    put_32(table.writer, flat_field(table, field), (uint32_t)value);
}

void flat_set_wide(flat_table table, size_t field, uint64_t value) {
    flat_overwrite(table.writer, flat_field(table, field), &value, sizeof value);
}

size_t flat_set_vector(flat_table table, size_t field, const void *elements, size_t count,
                       size_t size) {
    flat_writer *writer = table.writer;
    const flat_slot slot = flat_field(table, field);
    const size_t header = extend(writer, SLOT_SIZE + (count * size));
    put_32(writer, slot, header - slot);
    put_32(writer, header, count);
    flat_overwrite(writer, header + SLOT_SIZE, elements, elements ? count * size : 0);
    return header + SLOT_SIZE;
}

void flat_set_text(flat_table table, size_t field, const char *text) {
    flat_set_vector(table, field, text, strlen(text), 1);
    extend(table.writer, 1);
}

flat_table flat_set_table(flat_table table, size_t field, size_t field_count) {
    return flat_add_table(table.writer, flat_field(table, field), field_count);
}

flat_slot flat_set_tables(flat_table table, size_t field, size_t count) {
    return flat_set_vector(table, field, NULL, count, SLOT_SIZE);
}
