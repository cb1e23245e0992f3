// The functions of the backend's table that work on layers and steps.
#ifndef ULNA_CPU_STAGES_H
#define ULNA_CPU_STAGES_H

#include "backends/cpu/implementation.h"
#include "base/thread_pool.h"

// What a thread remembers, and the phase that this is from.
typedef struct cpu_thread_slot {
    _Alignas(ULNA_CACHE_LINE) uint64_t phase;
    cpu_thread thread;
} cpu_thread_slot;

typedef struct cpu_session {
    const cpu_model *model;
    ulna_thread_pool *pool;
    uint64_t phases_run;
    char *near_scratch; // for each thread, `near_size` bytes that stay in its core's cache
    size_t near_size;
    cpu_thread_slot slots[]; // for each thread
} cpu_session;

ulna_status ulna_cpu_supports(void *model, const ulna_layer *layer, ulna_error *reason);
ulna_status ulna_cpu_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                             ulna_error *error);
ulna_status ulna_cpu_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                             ulna_error *error);
// Sets the handle to the layer's implementation.
ulna_status ulna_cpu_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error);
ulna_status ulna_cpu_plan(void *session, ulna_step *step, ulna_error *error);
ulna_status ulna_cpu_run(void *session, ulna_run *run, ulna_error *error);

#endif
