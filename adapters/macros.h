// The two macros that every adapter needs.
#ifndef ULNA_ADAPTERS_MACROS_H
#define ULNA_ADAPTERS_MACROS_H

#include <ulna/ulna.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define OUT_OF_MEMORY(error) ULNA_FAIL((error), ULNA_OUT_OF_MEMORY, "out of memory")

#endif
