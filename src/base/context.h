// The part of a runtime that every level needs: the caller's options, with defaults filled in.
#ifndef ULNA_BASE_CONTEXT_H
#define ULNA_BASE_CONTEXT_H

#include <stdatomic.h>
#include <ulna/runtime.h>

// The first member of a runtime. Networks and models each count as one of its owners.
typedef struct ulna_context {
    ulna_runtime_options options;
    atomic_size_t owners;
    void (*destroy)(ulna_runtime *runtime);
} ulna_context;

static inline ulna_context *ulna_runtime_context(ulna_runtime *runtime) {
    return (ulna_context *)runtime;
}

static inline const ulna_allocator *ulna_runtime_allocator(ulna_runtime *runtime) {
    return &ulna_runtime_context(runtime)->options.allocator;
}

static inline const ulna_runtime_options *ulna_runtime_limits(ulna_runtime *runtime) {
    return &ulna_runtime_context(runtime)->options;
}

// Undone by ulna_runtime_free().
static inline ulna_runtime *ulna_runtime_retain(ulna_runtime *runtime) {
    atomic_fetch_add_explicit(&ulna_runtime_context(runtime)->owners, 1, memory_order_relaxed);
    return runtime;
}

// The backends that this build has, ending with NULL.
extern const ulna_backend *const ulna_builtin_backends[];

#endif
