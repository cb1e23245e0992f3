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
    uint64_t checksum; // of the packed bytes
} ulna_saved_entry;

// The same on its way into a file.
typedef struct ulna_packed {
    ulna_hash key;
    ulna_prepared prepared;
    ulna_blob *blob;
} ulna_packed;

// Compares the constants of a network from a .ulna file with their checksum. Reading leaves that
// out, since only optimising tells whether they are needed.
ulna_status ulna_check_saved_constants(const ulna_network *network, ulna_error *error);

// A whole file, with nothing packed. It fails if the network's own files are changed or damaged.
ulna_status ulna_encode_network(const ulna_network *network, ulna_blob **encoded,
                                ulna_error *error);

// What backends made of a network.
typedef struct ulna_packing {
    ulna_list entries; // of ulna_packed
    const char *packed_for;
    uint64_t unpacked_digest;
} ulna_packing;

// Writes an encoded network, followed by that.
ulna_status ulna_write_saved(const char *path, const ulna_blob *encoded,
                             const ulna_packing *packing, ulna_error *error);

#endif
