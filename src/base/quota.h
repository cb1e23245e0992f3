// A quota: an allocator that refuses to hold more than a limit. Each network has one, which its
// model takes over, and so has each session.
#ifndef ULNA_BASE_QUOTA_H
#define ULNA_BASE_QUOTA_H

#include <ulna/runtime.h>

typedef struct ulna_quota ulna_quota;

// `name` is the limit's, for messages. NULL if there is no memory.
ulna_quota *ulna_quota_open(const ulna_allocator *source, uint64_t limit, const char *name);

// One more user, who must close it too.
ulna_quota *ulna_quota_share(ulna_quota *quota);

// It lasts until all that came from it has been released too, which any thread may do.
void ulna_quota_close(ulna_quota *quota);

const ulna_allocator *ulna_quota_allocator(const ulna_quota *quota);

// For memory that comes from elsewhere, such as a device.
bool ulna_quota_charge(ulna_quota *quota, size_t size);
void ulna_quota_refund(ulna_quota *quota, size_t size);

// To those who allocate, a refusal looks like any lack of memory. This turns such a failure into
// ULNA_LIMIT_EXCEEDED, and passes on any other status.
ulna_status ulna_quota_explain(const ulna_quota *quota, ulna_status status, ulna_error *error);

// Refusals so far are no longer the cause of anything.
void ulna_quota_forget(ulna_quota *quota);

#endif
