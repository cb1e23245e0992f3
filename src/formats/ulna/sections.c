// Finding the parts of a .ulna file of any version, and holding them to their checksums.
#include "base/sizes.h"
#include "formats/ulna/layout.h"

#include <string.h>

static ulna_status need(bool condition, const char *fault, ulna_error *error) {
    return condition ? ULNA_OK
                     : ULNA_FAIL(error, ULNA_INVALID_MODEL, "the file is damaged: %s", fault);
}

static bool lies_within(uint64_t offset, uint64_t size, ulna_bytes file) {
    return offset <= file.size && size <= file.size - offset;
}

static ulna_bytes part_of(ulna_bytes file, uint64_t offset, uint64_t size) {
    return (ulna_bytes){(const char *)file.data + offset, (size_t)size};
}

static bool matches(ulna_bytes bytes, uint64_t checksum) {
    return ulna_checksum(bytes) == checksum;
}

static size_t header_size(const ulna_saved_header *header) {
    return header->version == 1 ? offsetof(ulna_saved_header, data_size) : sizeof *header;
}

static ulna_status read_header(ulna_bytes file, ulna_saved_header *header, ulna_error *error) {
    *header = (ulna_saved_header){0};
    memcpy(header, file.data, ulna_min_size(file.size, sizeof *header));
    if (file.size < header_size(header)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the file is cut off within its header");
    }
    if (header->version < 1 || header->version > ULNA_SAVED_VERSION) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "the file has format version %u, but Ulna %s reads 1 to %d",
                         header->version, ulna_version(), ULNA_SAVED_VERSION);
    }
    ULNA_TRY(need(header->version == 1 || ulna_header_checksum(header) == header->header_checksum,
                  "its header does not match its checksum", error));
    if (header->flags > ULNA_SAVED_ALL_FLAGS) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "the file has flags 0x%x, not all of which Ulna %s knows", header->flags,
                         ulna_version());
    }
    if (header->file_size != file.size) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "the file is cut off or damaged: it has %zu bytes, not %llu", file.size,
                         (unsigned long long)header->file_size);
    }
    if (header->version == 1) {
        header->data_size = header->file_size - header->data_offset;
    }
    return ULNA_OK;
}

static ulna_status find_table(const ulna_saved_header *header, ulna_saved *saved,
                              ulna_error *error) {
    static const char outside[] = "its packed weights lie past its end";
    const ulna_bytes file = saved->file;
    const char *start = file.data;
    const uint64_t size = header->entry_count * sizeof(ulna_saved_entry);
    ULNA_TRY(need(header->entry_count < file.size && lies_within(header->table_offset, size, file),
                  outside, error));
    ULNA_TRY(need(matches(part_of(file, header->table_offset, file.size - header->table_offset),
                          header->table_checksum),
                  "its table of packed weights does not match its checksum", error));
    ULNA_TRY(need(header->note_offset < file.size && !start[file.size - 1], outside, error));
    for (size_t i = 0; i < header->entry_count; i++) {
        ulna_saved_entry entry;
        memcpy(&entry, start + header->table_offset + (i * sizeof entry), sizeof entry);
        ULNA_TRY(
            need(lies_within(entry.offset, entry.size, file) && entry.offset % ULNA_CACHE_LINE == 0,
                 outside, error));
    }
    saved->table = part_of(file, header->table_offset, size);
    saved->unpacked_digest = header->unpacked_digest;
    saved->packed_for = start + header->note_offset;
    return ULNA_OK;
}

ulna_status ulna_find_sections(ulna_bytes file, ulna_sections *sections, ulna_error *error) {
    ulna_saved_header header;
    ULNA_TRY(read_header(file, &header, error));
    ULNA_TRY(need(lies_within(header_size(&header), header.graph_size, file) &&
                      lies_within(header.data_offset, header.data_size, file),
                  "its graph lies past its end", error));
    *sections = (ulna_sections){
        .flags = header.flags,
        .graph = part_of(file, header_size(&header), header.graph_size),
        .data = part_of(file, header.data_offset, header.data_size),
        .saved = {.file = file, .is_specialized = header.flags & ULNA_SAVED_SPECIALIZED},
    };
    // Its packed weights are never used: nothing would tell damage, or that they are out of date.
    if (header.version == 1) {
        sections->saved.packed_for = header.entry_count ? "format version 1" : NULL;
        return ULNA_OK;
    }
    ULNA_TRY(need(matches(sections->graph, header.graph_checksum),
                  "its graph does not match its checksum", error));
    sections->saved.unchecked = sections->data;
    sections->saved.expected_checksum = header.data_checksum;
    return header.entry_count ? find_table(&header, &sections->saved, error) : ULNA_OK;
}
