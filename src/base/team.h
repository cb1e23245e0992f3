// A team of threads that share numbered tasks. The caller is its thread 0; the others start when
// they are first needed, and again after a fork. One thread at a time may use a team.
#ifndef ULNA_BASE_TEAM_H
#define ULNA_BASE_TEAM_H

#include <ulna/runtime.h>

typedef struct ulna_team ulna_team;

typedef struct ulna_team_options {
    const ulna_allocator *allocator;
    size_t threads;   // with the caller; if some cannot be started, the rest do their tasks
    uint32_t spin_us; // how long a thread with nothing to do stays awake
    void (*on_thread_start)(void *user, size_t worker); // may be NULL; workers count from 1
    void *user;
} ulna_team_options;

// NULL if there is no memory. No other call allocates.
ulna_team *ulna_team_create(const ulna_team_options *options);
void ulna_team_free(ulna_team *team);

// Between these two, the caller computes as the workers do: it rounds to nearest, traps nothing,
// and takes denormal numbers as zero, unless the team has since been told to keep them.
void ulna_team_enter(ulna_team *team);
void ulna_team_leave(ulna_team *team);
void ulna_team_keep_denormals(ulna_team *team, bool keep);

typedef void ulna_team_work(const void *job, size_t thread, size_t first, size_t end);

// Calls `work` on ranges that cover the tasks from 0 up to `count` once, and returns when all are
// done. Thread t starts on the t-th equal share, then takes over what others have not begun.
void ulna_team_share(ulna_team *team, ulna_team_work *work, const void *job, size_t count);

#endif
