// A runtime from the inside: its backends, and the services that it offers them.
#ifndef ULNA_MODEL_REGISTRY_H
#define ULNA_MODEL_REGISTRY_H

#include "base/memory.h"
#include "graph/context.h"
#include "os/thread.h"

#include <ulna/backend.h>

typedef struct ulna_registered {
    ulna_backend table; // as long as ours, however short the backend's own is
    void *library;      // of a plug-in
    ulna_mutex lock;    // held to open it, and to run if it takes one run at a time
    bool is_built_in;
    bool is_open;
    void *context;
} ulna_registered;

struct ulna_runtime {
    ulna_context context;
    ulna_host host;
    ulna_arena arena;
    ulna_list backends;
};

ULNA_FIRST_MEMBER(ulna_runtime, context);
ULNA_FIRST_MEMBER(ulna_registered, table);

// Closes its backends and frees it, once it has no owner left.
void ulna_destroy_runtime(ulna_runtime *runtime);

// If there is none of that name, the error lists those that there are.
ulna_status ulna_find_backend(const ulna_runtime *runtime, ulna_bytes name,
                              ulna_registered **backend, ulna_error *error);

// Opens its context for this runtime, unless that is open.
ulna_status ulna_open_backend(ulna_runtime *runtime, ulna_registered *backend, ulna_error *error);

#endif
