// Where what backends prepare is kept: in the network's own .ulna file, or in a cache folder with
// a file for each entry. An entry that is stale has another key. One that is damaged fails a .ulna
// file, and in the folder counts as missing and is written again.
#ifndef ULNA_OPTIMIZE_PLACEMENT_CACHE_H
#define ULNA_OPTIMIZE_PLACEMENT_CACHE_H

#include "optimize/optimizer.h"

// An entry is known by its layers, how they are wired, their constants, and the backend's options
// and device.
typedef struct ulna_cache_request {
    const ulna_provider *provider;
    const ulna_subgraph *subgraph;
    bool is_rewrite; // else it is of the prepare stage
} ulna_cache_request;

// Fills an empty entry of the weight store, if it can. The bytes stay in their file only with
// `keep_mapped`.
bool ulna_cache_load(ulna_optimizer *optimizer, const ulna_cache_request *request,
                     ulna_packed *packed);

// A failure to write is a warning.
void ulna_cache_store(ulna_optimizer *optimizer, const ulna_cache_request *request,
                      ulna_packed *packed);

// ---- cache_damage.c: each check fails the optimisation if the network's .ulna file is damaged.

// Damage fails the whole model, whichever signature finds it.
void ulna_fail_as_damaged(ulna_optimizer *optimizer, const char *message);

// Reads all of the file's constants, once. Damage replaces any earlier error, as its likely cause.
void ulna_check_constants(ulna_optimizer *optimizer);

// These two do so only where it is needed, and never with `keep_mapped`.
void ulna_check_before_optimizing(ulna_optimizer *optimizer);
void ulna_check_after_packing(ulna_optimizer *optimizer);

// Of the layers, the small constants, and the large ones that no backend has packed, in all
// signatures.
uint64_t ulna_digest_unpacked(const ulna_optimizer *optimizer);

// ---- cache_key.c

#define ULNA_LARGE_CONSTANT 16384 // bytes

// How a key tells constants apart.
typedef enum ulna_key_basis {
    ULNA_BY_CONTENT,
    ULNA_BY_PLACE,   // in the network's .ulna file, unread; others by their content
    ULNA_BY_ADDRESS, // if they are large; such a key holds only while none of them is freed
} ulna_key_basis;

ulna_hash ulna_cache_key(ulna_optimizer *optimizer, const ulna_cache_request *request,
                         ulna_key_basis basis);

#endif
