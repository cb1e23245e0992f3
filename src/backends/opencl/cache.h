// The folder of compiled programs and tuning results: one file for each, named by its key.
// A key covers all that the bytes depend on, so a stale file is simply never asked for.
#ifndef ULNA_OPENCL_CACHE_H
#define ULNA_OPENCL_CACHE_H

#include "backends/opencl/contexts.h"
#include "base/blob.h"

// The file's blob, with its contents in `bytes`; NULL if it is missing or damaged.
ulna_blob *ulna_opencl_cache_load(const opencl_model *model, ulna_hash key, ulna_bytes *bytes);

// A failure only costs time at the next start, so none is reported.
void ulna_opencl_cache_store(const opencl_model *model, ulna_hash key, ulna_bytes bytes);

#endif
