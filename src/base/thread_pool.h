// A thread pool, which runs numbered tasks. The caller is its thread 0, and the others are lent to
// it while it is entered. One thread at a time may use a pool.
#ifndef ULNA_BASE_THREAD_POOL_H
#define ULNA_BASE_THREAD_POOL_H

#include "base/workers.h"

typedef struct ulna_thread_pool ulna_thread_pool;

// NULL if there is no memory. No other call allocates.
ulna_thread_pool *ulna_thread_pool_open(ulna_workers *workers);
void ulna_thread_pool_close(ulna_thread_pool *pool);

// Between these two, the caller computes as the workers do: it rounds to nearest, traps nothing,
// and takes denormal numbers as zero, unless the pool has since been told to keep them.
void ulna_thread_pool_enter(ulna_thread_pool *pool);
void ulna_thread_pool_leave(ulna_thread_pool *pool);
void ulna_thread_pool_keep_denormals(ulna_thread_pool *pool, bool keep);

typedef void ulna_parallel_work(const void *job, size_t thread, size_t first, size_t end);

// Calls `work` on ranges that cover the tasks from 0 up to `count` once, and returns when all are
// done. The tasks are cut into at most `threads` equal shares. Thread t starts on the t-th, then
// takes over what others have not begun. So may a thread that is late from an earlier call, so
// `thread` is bounded by the pool's size, and not by `threads`.
void ulna_parallel_for(ulna_thread_pool *pool, ulna_parallel_work *work, const void *job,
                       size_t count, size_t threads);

#endif
