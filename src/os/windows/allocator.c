#include "os/allocator.h"

#include <malloc.h>

// Large pages are left alone: they need a privilege that users do not have.
static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    return _aligned_malloc(size, alignment);
}

static void release(void *user, void *pointer) {
    (void)user;
    _aligned_free(pointer);
}

const ulna_allocator ulna_default_allocator = {allocate, release, NULL};
