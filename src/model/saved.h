// What the reader of a .ulna file hands on to the optimiser.
#ifndef ULNA_MODEL_SAVED_H
#define ULNA_MODEL_SAVED_H

#include "graph/graph.h"

#include <ulna/backend.h>

// A row of a file's table of packed weights, as stored. The reader has checked its range.
typedef struct ulna_saved_entry {
    ulna_hash key;
    uint64_t offset, size, packed_inputs;
    char kernel[64];
    uint64_t checksum; // of the packed bytes
} ulna_saved_entry;
ULNA_FIRST_MEMBER(ulna_saved_entry, key);

ulna_saved_entry ulna_saved_entry_of(ulna_hash key, const ulna_prepared *prepared, uint64_t offset);

// The reader annotates its network's family with this.
typedef struct ulna_saved {
    ulna_bytes file;
    ulna_bytes table;           // of ulna_saved_entry, perhaps unaligned
    const char *packed_for;     // in words; NULL if it has no packed weights, usable or not
    ulna_bytes unchecked;       // the constants' data, while its checksum is still to be compared
    uint64_t expected_checksum; // of that
    uint64_t unpacked_digest;
    bool is_specialized; // simplifying has relied on the inputs' known dimensions
} ulna_saved;

// All zeros for a network from anywhere else.
ulna_saved ulna_saved_of(const ulna_network *network);

// Compares the file's constants with their checksum. Reading leaves that out, since only optimising
// tells whether they are needed.
ulna_status ulna_check_saved_constants(const ulna_network *network, const ulna_saved *saved,
                                       ulna_error *error);

#endif
