// The cache of what backends prepare: a file for each entry, named by its key. An entry that is
// stale has another key, and one that is damaged counts as missing and is written again.
#ifndef ULNA_OPTIMIZE_CACHE_H
#define ULNA_OPTIMIZE_CACHE_H

#include "base/hash.h"
#include "optimize/optimizer.h"

static inline bool ulna_has_cache(const ulna_optimizer *optimizer) {
    return optimizer->options.cache_folder != NULL;
}

// Of the layers, how they are wired, their constants, and the backend's options and device.
ulna_hash ulna_cache_key(ulna_optimizer *optimizer, const ulna_provider *provider,
                         const char *stage, const ulna_subgraph *subgraph);

// Fills in `prepared`, and returns the blob that holds its bytes; or NULL.
ulna_blob *ulna_cache_load(ulna_optimizer *optimizer, ulna_hash key, ulna_prepared *prepared);

// A failure is a warning.
void ulna_cache_store(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared);

#endif
