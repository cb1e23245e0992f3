// Tells AddressSanitizer which bytes of an allocation are not to be touched, or it would miss
// overruns that stay within it.
#ifndef ULNA_BASE_POISON_H
#define ULNA_BASE_POISON_H

#if defined(ULNA_SANITIZE_ADDRESS)
#include <sanitizer/asan_interface.h>
#define ULNA_POISON(start, size) ASAN_POISON_MEMORY_REGION(start, size)
#define ULNA_UNPOISON(start, size) ASAN_UNPOISON_MEMORY_REGION(start, size)
#define ULNA_GUARD_BYTES 16 // to leave between the pieces of an allocation
#else
#define ULNA_POISON(start, size) ((void)0)
#define ULNA_UNPOISON(start, size) ((void)0)
#define ULNA_GUARD_BYTES 0
#endif

#endif
