// The layout of a .ulna file, which docs/ulna-files.md specifies. Like the other formats, it is
// little-endian, as is every machine that Ulna runs on.
#ifndef ULNA_FORMATS_ULNA_LAYOUT_H
#define ULNA_FORMATS_ULNA_LAYOUT_H

#include "base/checksum.h"
#include "model/saved.h"

#define ULNA_SAVED_MAGIC "\x89ULNA\r\n\x1a"
#define ULNA_SAVED_VERSION 2

enum {
    ULNA_SAVED_SPECIALIZED = 1,
    ULNA_SAVED_EXPANDED_DIMS = 2,
    ULNA_SAVED_SIGNATURES = 4,
    ULNA_SAVED_ALL_FLAGS = 7,
};

typedef struct ulna_saved_header {
    char magic[8];
    uint32_t version, flags;
    uint64_t file_size;
    uint64_t graph_size;  // the graph follows the header
    uint64_t data_offset; // constants' offsets count from here
    uint64_t table_offset, entry_count;
    uint64_t note_offset; // of a string that ends with the file's last byte; 0 if there is none
    // Since version 2:
    uint64_t data_size;
    uint64_t graph_checksum, data_checksum;
    uint64_t table_checksum;  // with the note
    uint64_t unpacked_digest; // see optimize/placement/cache_damage.c
    uint64_t header_checksum; // of all before it
} ulna_saved_header;

_Static_assert(sizeof(ulna_saved_header) == 112 && sizeof(ulna_saved_entry) == 112, "no padding");

static inline uint64_t ulna_header_checksum(const ulna_saved_header *header) {
    return ulna_checksum((ulna_bytes){header, offsetof(ulna_saved_header, header_checksum)});
}

// How a layer names a tensor. Higher numbers count through the tensors of its network so far.
enum { ULNA_SAVED_NO_TENSOR, ULNA_SAVED_NEW_CONSTANT, ULNA_SAVED_FIRST_TENSOR };

// A tensor's notes. All but the last say that a part of its record follows.
enum {
    ULNA_SAVED_INFO = 1,
    ULNA_SAVED_DECLARED = 2,
    ULNA_SAVED_HINTED = 4,
    ULNA_SAVED_DIM_NAMES = 8,
    ULNA_SAVED_INCIDENTAL = 16, // its producer `is_incidental`
    ULNA_SAVED_ALL_NOTES = 31
};

typedef struct ulna_sections {
    uint32_t flags;
    ulna_bytes graph, data;
    ulna_saved saved;
} ulna_sections;

// All of them lie within the file. Weights, packed or not, are left to be checked by their readers.
ulna_status ulna_find_sections(ulna_bytes file, ulna_sections *sections, ulna_error *error);

// A whole file, with nothing packed. It fails if the network's own files are changed or damaged.
ulna_status ulna_encode_network(const ulna_network *network, const ulna_saved *source,
                                ulna_blob **encoded, ulna_error *error);

#endif
