// Worker threads, which the pools of one model's sessions share. A pool has a *slot* for each
// thread that may work for it. Workers are assigned to the slots of the pools that are running.
#ifndef ULNA_BASE_WORKERS_H
#define ULNA_BASE_WORKERS_H

#include "base/memory.h"

#include <stdalign.h>
#include <stdatomic.h>

typedef struct ulna_workers ulna_workers;

typedef struct ulna_workers_options {
    const ulna_allocator *allocator;
    size_t threads;   // the most for one pool, with its caller
    size_t cores;     // the most for all that are running; no fewer than `threads`
    uint32_t spin_us; // how long a thread with nothing to do stays awake
    void (*on_thread_start)(void *user, size_t worker); // may be NULL; from 1 to `threads` - 1
    void *user;
} ulna_workers_options;

// NULL if there is no memory. Threads start when they are first needed, and again after a fork; if
// some cannot, the rest do their work. They end with the last pool.
ulna_workers *ulna_workers_create(const ulna_workers_options *options);
void ulna_workers_free(ulna_workers *workers);

// ---- For pools

// Two cache lines apart, since processors fetch lines in pairs.
typedef struct ulna_worker_slot {
    alignas(ULNA_CACHE_LINE) _Atomic uint64_t tasks; // 0 if there are none for it
    atomic_bool is_taken; // a worker that has been given another slot may not have left this yet
    struct ulna_pool_base *pool;
    alignas(ULNA_CACHE_LINE) char padding;
} ulna_worker_slot;

// Does the slot's tasks. `float_mode` is the one that the thread is in.
typedef void ulna_slot_function(ulna_worker_slot *slot, uint64_t *float_mode);

// The first member of a thread pool. A worker may look at it at any time, so it is kept until the
// workers end.
typedef struct ulna_pool_base {
    ulna_workers *workers;
    ulna_worker_slot *slots; // the caller's is the first
    size_t slot_count;
    atomic_size_t filled; // how many, from the first, have a thread
    ulna_slot_function *serve;
    bool is_open, is_running;
    struct ulna_pool_base *next;
} ulna_pool_base;

// One that was closed, or else a new one at the start of `size` zeroed bytes; NULL without memory.
ulna_pool_base *ulna_workers_open_pool(ulna_workers *workers, size_t size,
                                       ulna_slot_function *serve);
void ulna_workers_close_pool(ulna_pool_base *pool);

// Shares the workers anew among the pools that are running.
void ulna_workers_set_running(ulna_pool_base *pool, bool is_running);

// After slots have been given tasks.
void ulna_wake_workers(ulna_workers *workers);

// A caller waits until the count is 0, and whoever brings it there wakes the callers.
void ulna_wait_for_zero(ulna_workers *workers, _Atomic uint64_t *count);
void ulna_wake_callers(ulna_workers *workers);

#endif
