#include "support/forging.h"

#include "formats/ulna/layout.h"

#include <string.h>

static bool lies_within(ulna_bytes file, uint64_t offset, uint64_t size) {
    return offset <= file.size && size <= file.size - offset;
}

static uint64_t checksum_of(ulna_bytes file, uint64_t offset, uint64_t size) {
    return lies_within(file, offset, size)
               ? ulna_checksum((ulna_bytes){(const char *)file.data + offset, (size_t)size})
               : 0;
}

void forge_checksums(unsigned char *file, size_t size) {
    const ulna_bytes all = {file, size};
    ulna_saved_header header;
    if (size < sizeof header) {
        return;
    }
    memcpy(&header, file, sizeof header);
    ulna_saved_entry entry;
    uint64_t at = header.table_offset;
    for (uint64_t i = 0; i < header.entry_count && lies_within(all, at, sizeof entry); i++) {
        memcpy(&entry, file + at, sizeof entry);
        entry.checksum = checksum_of(all, entry.offset, entry.size);
        memcpy(file + at, &entry, sizeof entry);
        at += sizeof entry;
    }
    header.graph_checksum = checksum_of(all, sizeof header, header.graph_size);
    header.data_checksum = checksum_of(all, header.data_offset, header.data_size);
    header.table_checksum = checksum_of(all, header.table_offset, size - header.table_offset);
    header.header_checksum = ulna_header_checksum(&header);
    memcpy(file, &header, sizeof header);
}
