#include "base/memory.h"

#include "base/poison.h"
#include "base/sizes.h"

#include <stdalign.h>
#include <string.h>

#ifdef ULNA_FUZZING // each piece of an arena is an allocation, so that any of them can be failed
enum { FIRST_CHUNK = 0, LARGEST_CHUNK = 0 };
#else
enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 256 * 1024 };
#endif

struct ulna_arena_chunk {
    ulna_arena_chunk *next;
    size_t size, used;
    alignas(ULNA_CACHE_LINE) unsigned char bytes[];
};

void *ulna_allocate(const ulna_allocator *allocator, size_t size) {
    if (size > PTRDIFF_MAX) {
        return NULL;
    }
    return allocator->allocate(allocator->user, size ? size : 1, ULNA_CACHE_LINE);
}

void *ulna_allocate_zeroed(const ulna_allocator *allocator, size_t count, size_t size) {
    const size_t total = ulna_size_mul(count, size);
    void *pointer = ulna_allocate(allocator, total);
    return pointer ? memset(pointer, 0, total) : NULL;
}

void ulna_release(const ulna_allocator *allocator, void *pointer) {
    if (pointer) {
        allocator->release(allocator->user, pointer);
    }
}

ulna_status ulna_read_struct(void *ours, size_t our_size, const void *theirs, size_t their_size,
                             ulna_error *error) {
    memset(ours, 0, our_size);
    if (!theirs) {
        return ULNA_OK;
    }
    for (size_t i = our_size; i < their_size; i++) {
        if (((const unsigned char *)theirs)[i]) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                             "a struct sets a field that Ulna %s lacks; use a newer library",
                             ulna_version());
        }
    }
    memcpy(ours, theirs, ulna_min_size(our_size, their_size));
    return ULNA_OK;
}

static void *take(ulna_arena_chunk *chunk, size_t size, size_t alignment) {
    const size_t start = ulna_round_up(chunk->used, alignment);
    if (ulna_size_add(start, size) > chunk->size) {
        return NULL;
    }
    chunk->used = start + size + ULNA_GUARD_BYTES;
    ULNA_UNPOISON(chunk->bytes + start, size);
    return memset(chunk->bytes + start, 0, size);
}

void *ulna_arena_allocate_aligned(ulna_arena *arena, size_t size, size_t alignment) {
    while (arena->current) {
        void *pointer = take(arena->current, size, alignment);
        if (pointer) {
            return pointer;
        }
        if (!arena->current->next) {
            break;
        }
        arena->current = arena->current->next;
    }
    const size_t grown = arena->current ? 2 * arena->current->size : FIRST_CHUNK;
    const size_t capacity = ulna_max_size(size, ulna_min_size(grown, LARGEST_CHUNK));
    ulna_arena_chunk *chunk =
        ulna_allocate(arena->allocator, ulna_size_add(sizeof *chunk, capacity));
    if (!chunk) {
        return NULL;
    }
    *chunk = (ulna_arena_chunk){.size = capacity};
    ULNA_POISON(chunk->bytes, capacity);
    *(arena->current ? &arena->current->next : &arena->first) = chunk;
    arena->current = chunk;
    return take(chunk, size, alignment);
}

void *ulna_arena_allocate(ulna_arena *arena, size_t count, size_t size) {
    return ulna_arena_allocate_aligned(arena, ulna_size_mul(count, size), alignof(max_align_t));
}

void *ulna_arena_copy(ulna_arena *arena, const void *data, size_t size) {
    void *copy = ulna_arena_allocate(arena, 1, ulna_size_add(size, 1));
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *ulna_arena_text(ulna_arena *arena, const char *text) {
    return ulna_arena_copy(arena, text, text ? strlen(text) : 0);
}

char *ulna_arena_format(ulna_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : ULNA_NEW(arena, char, (size_t)length + 1);
    if (text) {
        va_start(arguments, format);
        (void)vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

void ulna_arena_reset(ulna_arena *arena) {
    const ulna_arena_chunk *unused = arena->current ? arena->current->next : NULL;
    for (ulna_arena_chunk *chunk = arena->first; chunk != unused; chunk = chunk->next) {
        chunk->used = 0;
        ULNA_POISON(chunk->bytes, chunk->size);
    }
    arena->current = arena->first;
}

void ulna_arena_free(ulna_arena *arena) {
    while (arena->first) {
        ulna_arena_chunk *chunk = arena->first;
        arena->first = chunk->next;
        ULNA_UNPOISON(chunk->bytes, chunk->size);
        ulna_release(arena->allocator, chunk);
    }
    arena->current = NULL;
}

bool ulna_list_append(ulna_list *list, ulna_arena *arena, const void *item) {
    if (list->count == list->capacity) {
        const size_t capacity = list->capacity ? 2 * list->capacity : 4;
        void **items = ULNA_NEW(arena, void *, capacity);
        if (!items) {
            return false;
        }
        if (list->count) {
            memcpy(items, list->items, list->count * sizeof *items);
        }
        *list = (ulna_list){items, list->count, capacity};
    }
    list->items[list->count++] = (void *)item;
    return true;
}
