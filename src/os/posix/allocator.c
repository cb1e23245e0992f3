#include "os/allocator.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 * 1024 * 1024 };

// Huge pages spare large allocations most of their page faults and TLB misses. Only whole ones are
// asked for, so they cost no memory.
static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
#ifdef MADV_HUGEPAGE
    const size_t huge = size - (size % HUGE_PAGE);
#else
    const size_t huge = 0;
#endif
    const size_t least_alignment = huge ? HUGE_PAGE : sizeof(void *);
    void *pointer = NULL;
    if (posix_memalign(&pointer, alignment > least_alignment ? alignment : least_alignment, size)) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (huge) {
        madvise(pointer, huge, MADV_HUGEPAGE);
    }
#endif
    return pointer;
}

static void release(void *user, void *pointer) {
    (void)user;
    free(pointer);
}

const ulna_allocator ulna_default_allocator = {allocate, release, NULL};
