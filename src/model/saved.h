// What the optimiser needs of .ulna files. `formats` defines the functions.
#ifndef ULNA_MODEL_SAVED_H
#define ULNA_MODEL_SAVED_H

#include "base/hash.h"
#include "graph/graph.h"

#include <ulna/backend.h>

// A row of a file's table of packed weights, as stored. The reader has checked its range.
typedef struct ulna_saved_entry {
    ulna_hash key;
    uint64_t offset, size, packed_inputs;
    char kernel[64];
} ulna_saved_entry;

// The same on its way into a file.
typedef struct ulna_packed {
    ulna_hash key;
    ulna_prepared prepared;
    ulna_blob *blob;
} ulna_packed;

// A whole file, with nothing packed.
ulna_status ulna_encode_network(const ulna_network *network, ulna_blob **encoded,
                                ulna_error *error);

// Writes that, followed by a list of ulna_packed.
ulna_status ulna_write_saved(const char *path, const ulna_blob *encoded, const ulna_list *entries,
                             const char *packed_for, ulna_error *error);

#endif
