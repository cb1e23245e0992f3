// Worker threads, which the pools of one model's sessions share. A pool has a *seat* for each
// thread that may work for it. Workers are dealt out to the seats of the pools that are running.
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
typedef struct ulna_seat {
    alignas(ULNA_CACHE_LINE) _Atomic uint64_t tasks; // 0 if there are none for it
    atomic_bool is_taken; // a worker that has been dealt another seat may not have left this yet
    struct ulna_team *team;
    alignas(ULNA_CACHE_LINE) char padding;
} ulna_seat;

// Does the seat's tasks. `float_mode` is the one that the thread is in.
typedef void ulna_service(ulna_seat *seat, uint64_t *float_mode);

// The start of a pool. A worker may look at it at any time, so it is kept until the workers end.
typedef struct ulna_team {
    ulna_workers *workers;
    ulna_seat *seats; // the caller's is the first
    size_t seat_count;
    atomic_size_t seated; // how many, from the first, have a thread
    ulna_service *serve;
    bool is_open, is_running;
    struct ulna_team *next;
} ulna_team;

// One that was closed, or else a new one at the start of `size` zeroed bytes; NULL without memory.
ulna_team *ulna_team_open(ulna_workers *workers, size_t size, ulna_service *serve);
void ulna_team_close(ulna_team *team);

// Deals the workers out again.
void ulna_team_set_running(ulna_team *team, bool is_running);

// After seats have been given tasks.
void ulna_wake_workers(ulna_workers *workers);

// A caller waits until the count is 0, and whoever brings it there wakes the callers.
void ulna_wait_for_zero(ulna_workers *workers, _Atomic uint64_t *count);
void ulna_wake_callers(ulna_workers *workers);

#endif
