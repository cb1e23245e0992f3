// Writing a .ulna file: the encoded network, then what backends have packed for it.
#include "base/file.h"
#include "base/sizes.h"
#include "formats/ulna/layout.h"

#include <string.h>
#include <ulna/formats.h>

static ulna_status write_parts(const char *path, const ulna_blob *encoded,
                               const ulna_packing *packing, ulna_arena *arena, ulna_error *error) {
    static const char padding[ULNA_CACHE_LINE];
    const ulna_list *entries = &packing->entries;
    const size_t rows_size = entries->count * sizeof(ulna_saved_entry);
    const size_t note_size = strlen(packing->packed_for) + 1;
    ulna_saved_entry *table = ulna_arena_allocate(arena, 1, rows_size + note_size);
    ulna_bytes *parts = ULNA_NEW(arena, ulna_bytes, 3 + (2 * entries->count));
    if (!table || !parts) {
        return ulna_out_of_memory(error);
    }
    ulna_saved_header header = *(const ulna_saved_header *)encoded->data;
    size_t count = 0;
    parts[count++] = (ulna_bytes){&header, sizeof header};
    parts[count++] =
        (ulna_bytes){(const char *)encoded->data + sizeof header, encoded->size - sizeof header};
    for (size_t i = 0; i < entries->count; i++) {
        const ulna_packed *packed = entries->items[i];
        const ulna_bytes bytes = packed->prepared.bytes;
        const size_t padded = ulna_round_up(bytes.size, ULNA_CACHE_LINE);
        table[i] =
            (ulna_saved_entry){packed->key, header.file_size, bytes.size,
                               packed->prepared.packed_inputs, .checksum = ulna_checksum(bytes)};
        memcpy(table[i].kernel, packed->prepared.kernel, sizeof table[i].kernel);
        parts[count++] = bytes;
        parts[count++] = (ulna_bytes){padding, padded - bytes.size};
        header.file_size += padded;
    }
    if (entries->count) {
        memcpy(table + entries->count, packing->packed_for, note_size);
        parts[count] = (ulna_bytes){table, rows_size + note_size};
        header.table_checksum = ulna_checksum(parts[count++]);
        header.table_offset = header.file_size;
        header.entry_count = entries->count;
        header.note_offset = header.table_offset + rows_size;
        header.file_size = header.note_offset + note_size;
        header.unpacked_digest = packing->unpacked_digest;
        header.header_checksum = ulna_header_checksum(&header);
    }
    return ulna_write_file(path, parts, count, true, error);
}

ulna_status ulna_write_saved(const char *path, const ulna_blob *encoded,
                             const ulna_packing *packing, ulna_error *error) {
    ulna_arena arena = {.allocator = &encoded->allocator};
    const ulna_status status = write_parts(path, encoded, packing, &arena, error);
    ulna_arena_free(&arena);
    return status;
}

ulna_status ulna_network_save(const ulna_network *network, const char *path, ulna_error *error) {
    ULNA_TRY(ulna_network_status(network, error));
    ulna_blob *encoded = NULL;
    ulna_status status = ulna_encode_network(network, &encoded, error);
    if (status == ULNA_OK) {
        status = ulna_write_saved(path, encoded, &(ulna_packing){.packed_for = ""}, error);
    }
    ulna_blob_release(encoded);
    return status;
}
