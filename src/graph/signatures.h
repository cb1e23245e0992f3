// Signatures: the entry points of one file. Each is a network with a family of its own, so that one
// can fail alone. The first is the network that the caller holds, and it owns the others.
#ifndef ULNA_GRAPH_SIGNATURES_H
#define ULNA_GRAPH_SIGNATURES_H

#include "graph/graph.h"

#define ULNA_MAX_SIGNATURES 256

typedef struct ulna_signature {
    const char *name;
    ulna_network *network; // NULL once it has failed
    ulna_status status;
    const char *reason; // why it failed
} ulna_signature;

static inline size_t ulna_signature_count(const ulna_network *first) {
    return first->family->signatures.count;
}

// NULL past the last.
static inline ulna_signature *ulna_signature_at(const ulna_network *first, size_t index) {
    return ulna_list_at(&first->family->signatures, index);
}

// For a loop over the networks that have not failed, from `first` itself, whether or not the file
// has signatures. Gives the one at `*index` or else a later one, and moves `*index` past it.
ulna_network *ulna_next_signature(ulna_network *first, size_t *index);

// Its position, or SIZE_MAX.
size_t ulna_find_signature(const ulna_network *first, const char *name);

// The first call names `first` itself. Each later one makes an empty network with the same files,
// options and quota. Returns NULL if `first` has failed.
ulna_signature *ulna_add_signature(ulna_network *first, const char *name);

// Adds a later signature that has failed already.
void ulna_add_failed_signature(ulna_network *first, const char *name, ulna_status status,
                               const char *reason);

// If the network of a later signature has failed, frees it and keeps the reason. A lack of memory
// fails `first` too, since it says nothing about the signature.
void ulna_settle_signature(ulna_network *first, ulna_signature *signature);

// ---- network.c

// An empty network that reads the files of `like`, with its options. It counts towards `quota`, or
// if that is NULL towards one of its own.
ulna_status ulna_network_create_like(const ulna_family *like, ulna_quota *quota,
                                     ulna_network **network, ulna_error *error);

#endif
