// Handing out offsets in one block as tensors are made and die: best fit over a list of gaps.
#ifndef ULNA_RUNTIME_OFFSETS_H
#define ULNA_RUNTIME_OFFSETS_H

#include "base/memory.h"

typedef struct ulna_gap {
    size_t start, end;
    struct ulna_gap *next;
} ulna_gap;

// All zeros is an empty block.
typedef struct ulna_offsets {
    ulna_gap *gaps;            // in order, and none touching
    size_t size;               // that the block needs; SIZE_MAX if that overflows
    struct ulna_offsets *next; // a further block, for memory whose buffers can only be so large
} ulna_offsets;

// Whether taking `size` bytes would leave the block no larger than `limit`.
bool ulna_offsets_have_room(const ulna_offsets *offsets, size_t size, size_t limit);

size_t ulna_offsets_take(ulna_offsets *offsets, size_t size);

// If the arena has no room to note the gap, it is not used again.
void ulna_offsets_give_back(ulna_offsets *offsets, ulna_arena *arena, size_t start, size_t size);

#endif
