#include "base/quota.h"

#include "base/memory.h"
#include "base/poison.h"
#include "base/sizes.h"

#include <inttypes.h>
#include <stdatomic.h>

struct ulna_quota {
    ulna_allocator own, source;
    uint64_t limit;
    const char *name;
    atomic_size_t held;    // bytes, and one more for each who has it open
    atomic_size_t refused; // the size of the last request that it turned down, or 0
};

// Just before each allocation, since `release` is not told a size.
typedef struct header {
    void *start;
    size_t size;
} header;

bool ulna_quota_charge(ulna_quota *quota, size_t size) {
    const size_t total = ulna_size_add(atomic_load(&quota->held), size);
    if (total > PTRDIFF_MAX || total - 1 > quota->limit) {
        atomic_store(&quota->refused, size);
        return false;
    }
    atomic_fetch_add(&quota->held, size);
    return true;
}

void ulna_quota_refund(ulna_quota *quota, size_t size) {
    if (atomic_fetch_sub(&quota->held, size) == size) {
        const ulna_allocator source = quota->source;
        ulna_release(&source, quota);
    }
}

static void *allocate(void *user, size_t size, size_t alignment) {
    ulna_quota *quota = user;
    alignment = ulna_max_size(alignment, sizeof(header));
    size = ulna_size_add(size, alignment);
    if (!ulna_quota_charge(quota, size)) {
        return NULL;
    }
    char *start = quota->source.allocate(quota->source.user, size, alignment);
    if (!start) {
        ulna_quota_refund(quota, size);
        return NULL;
    }
    ((header *)(start + alignment))[-1] = (header){start, size};
    ULNA_POISON(start, alignment);
    return start + alignment;
}

static void release(void *user, void *pointer) {
    ulna_quota *quota = user;
    ULNA_UNPOISON((header *)pointer - 1, sizeof(header));
    const header stored = ((header *)pointer)[-1];
    ULNA_UNPOISON(stored.start, stored.size);
    ulna_release(&quota->source, stored.start);
    ulna_quota_refund(quota, stored.size);
}

ulna_quota *ulna_quota_open(const ulna_allocator *source, uint64_t limit, const char *name) {
    ulna_quota *quota = ulna_allocate(source, sizeof *quota);
    if (quota) {
        *quota = (ulna_quota){{allocate, release, quota}, *source, limit, name, .held = 1};
    }
    return quota;
}

ulna_quota *ulna_quota_share(ulna_quota *quota) {
    atomic_fetch_add(&quota->held, 1);
    return quota;
}

void ulna_quota_close(ulna_quota *quota) {
    if (quota) {
        ulna_quota_refund(quota, 1);
    }
}

const ulna_allocator *ulna_quota_allocator(const ulna_quota *quota) {
    return &quota->own;
}

ulna_status ulna_quota_explain(const ulna_quota *quota, ulna_status status, ulna_error *error) {
    const size_t refused = status == ULNA_OUT_OF_MEMORY ? atomic_load(&quota->refused) : 0;
    if (!refused) {
        return status;
    }
    return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                     "another %zu bytes would be past the limit of %" PRIu64 " (%s)", refused,
                     quota->limit, quota->name);
}

void ulna_quota_forget(ulna_quota *quota) {
    atomic_store_explicit(&quota->refused, 0, memory_order_relaxed);
}
