// How many threads a runtime has if its caller does not say.
#ifndef ULNA_OS_THREAD_COUNT_H
#define ULNA_OS_THREAD_COUNT_H

#include <ulna/status.h>

#define ULNA_MAX_THREADS 1024

// ULNA_THREADS if it is set and not 0, or else ulna_fast_core_count(). It fails only if the
// variable is not a count.
ulna_status ulna_default_thread_count(size_t *count, ulna_error *error);

#endif
