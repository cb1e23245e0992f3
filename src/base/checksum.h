// The checksum of stored bytes: XXH64 with a seed of 0. It is part of the .ulna format, so unlike
// base/hash.h it can never change. It notices accidents, not forgery.
#ifndef ULNA_BASE_CHECKSUM_H
#define ULNA_BASE_CHECKSUM_H

#include <ulna/layer.h>

uint64_t ulna_checksum(ulna_bytes bytes);

// One pass over memory for both. The checksum is that of the copy, whatever happens to the source.
uint64_t ulna_copy_with_checksum(void *to, ulna_bytes from);

#endif
