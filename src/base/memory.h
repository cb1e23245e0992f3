// Allocation through the caller's allocator, and arenas, which replace most ownership.
#ifndef ULNA_BASE_MEMORY_H
#define ULNA_BASE_MEMORY_H

#include "os/allocator.h"

#define ULNA_CACHE_LINE 64
#define ULNA_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Aligned to a cache line. A size of 0 still gives a pointer, so NULL always means failure.
void *ulna_allocate(const ulna_allocator *allocator, size_t size);
void *ulna_allocate_zeroed(const ulna_allocator *allocator, size_t count, size_t size);
void ulna_release(const ulna_allocator *allocator, void *pointer); // takes NULL

static inline ulna_status ulna_out_of_memory(ulna_error *error) {
    return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
}

// Returns that from the calling function, unless `condition` says that it got its memory.
#define ULNA_NEED_MEMORY(condition, error)                                                         \
    ULNA_TRY((condition) ? ULNA_OK : ulna_out_of_memory(error))

// Reads a struct that the caller may know as shorter or longer than we do. NULL gives all zeros.
// It fails if the caller set a field that this version does not have.
ulna_status ulna_read_struct(void *ours, size_t our_size, const void *theirs, size_t their_size,
                             ulna_error *error);

// Many small allocations that are freed together. `(ulna_arena){.allocator = ...}` is an empty one.
typedef struct ulna_arena_chunk ulna_arena_chunk;
typedef struct ulna_arena {
    const ulna_allocator *allocator;
    ulna_arena_chunk *first, *current;
} ulna_arena;

// Zeroed, and aligned for any scalar. NULL if there is no memory or the size overflows.
void *ulna_arena_allocate(ulna_arena *arena, size_t count, size_t size);
void *ulna_arena_allocate_aligned(ulna_arena *arena, size_t size, size_t alignment);
#define ULNA_NEW(arena, type, count) ((type *)ulna_arena_allocate((arena), (count), sizeof(type)))

// The copy is followed by a zero byte, so that this also makes a string of a slice of text.
void *ulna_arena_copy(ulna_arena *arena, const void *data, size_t size);
char *ulna_arena_text(ulna_arena *arena, const char *text); // NULL gives ""
ULNA_PRINTF(2, 3) char *ulna_arena_format(ulna_arena *arena, const char *format, ...);

// Forgets the contents but keeps the chunks, so that filling it again allocates nothing.
void ulna_arena_reset(ulna_arena *arena);
void ulna_arena_free(ulna_arena *arena);

// A list of pointers that grows in an arena.
typedef struct ulna_list {
    void **items;
    size_t count, capacity;
} ulna_list;

bool ulna_list_append(ulna_list *list, ulna_arena *arena, const void *item);

static inline void *ulna_list_at(const ulna_list *list, size_t index) {
    return index < list->count ? list->items[index] : NULL;
}

#endif
