// The allocator of a runtime whose caller gives none.
#ifndef ULNA_OS_ALLOCATOR_H
#define ULNA_OS_ALLOCATOR_H

#include <ulna/runtime.h>

extern const ulna_allocator ulna_default_allocator;

#endif
