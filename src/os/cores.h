// The processors that the system lets this process use.
#ifndef ULNA_OS_CORES_H
#define ULNA_OS_CORES_H

#include <stddef.h>

// Every one, or fewer under a quota of processor time. At least 1.
size_t ulna_processor_count(void);

// Likewise, but sibling threads count once, and little cores beside big ones not at all.
size_t ulna_fast_core_count(void);

#endif
