// Work stealing, with no barrier. Each slot has a range of tasks in one atomic word, from which
// anyone may claim, and the caller waits only for the tasks that were claimed. So a thread that is
// asleep, has lost its core or has gone to another pool holds nobody up.
#include "base/thread_pool.h"

#include "base/sizes.h"
#include "os/float_mode.h"

#define MAX_TASKS UINT32_MAX // in one batch: a range is `first` in the low half, `end` in the high

struct ulna_thread_pool {
    ulna_pool_base base;
    bool has_workers; // since it was entered
    uint64_t mode_outside, callers_mode;

    // A worker may read these only while it holds a claim.
    alignas(ULNA_CACHE_LINE) ulna_parallel_work *work;
    const void *job;
    uint64_t float_mode;
    size_t offset;

    atomic_size_t batch_threads;

    alignas(ULNA_CACHE_LINE) _Atomic uint64_t unfinished;
};

static uint64_t make_range(uint64_t first, uint64_t end) {
    return first == end ? 0 : first | (end << 32);
}

static void follow_float_mode(const ulna_thread_pool *pool, uint64_t *float_mode) {
    if (*float_mode != pool->float_mode) {
        *float_mode = pool->float_mode;
        ulna_swap_float_mode(pool->float_mode);
    }
}

// Does the tasks of one range by halves: its owner from the front, and others from the back.
static size_t drain(ulna_thread_pool *pool, size_t thread, size_t owner, uint64_t *float_mode) {
    _Atomic uint64_t *word = &pool->base.slots[owner].tasks;
    size_t done = 0;
    for (uint64_t range = atomic_load(word); range;) {
        const size_t first = (uint32_t)range;
        const size_t end = range >> 32;
        const size_t count = ulna_divide_up(end - first, 2);
        const bool own = thread == owner;
        const uint64_t rest = own ? make_range(first + count, end) : make_range(first, end - count);
        if (atomic_compare_exchange_weak(word, &range, rest)) {
            const size_t start = pool->offset + (own ? first : end - count);
            follow_float_mode(pool, float_mode);
            pool->work(pool->job, thread, start, start + count);
            done += count;
            range = atomic_load(word);
        }
    }
    return done;
}

// Each thread reports what it has done before it looks further, so the search ends with the batch.
static void work_and_steal(ulna_worker_slot *slot, uint64_t *float_mode) {
    ulna_thread_pool *pool = (ulna_thread_pool *)slot->pool;
    const size_t thread = (size_t)(slot - pool->base.slots);
    const size_t threads = ulna_max_size(atomic_load(&pool->batch_threads), thread + 1);
    for (size_t i = 0; i < threads && (!i || atomic_load(&pool->unfinished)); i++) {
        const size_t done = drain(pool, thread, (thread + i) % threads, float_mode);
        if (done && atomic_fetch_sub(&pool->unfinished, done) == done) {
            ulna_wake_callers(pool->base.workers);
        }
    }
}

ulna_thread_pool *ulna_thread_pool_open(ulna_workers *workers) {
    return (ulna_thread_pool *)ulna_workers_open_pool(workers, sizeof(ulna_thread_pool),
                                                      work_and_steal);
}

void ulna_thread_pool_close(ulna_thread_pool *pool) {
    ulna_workers_close_pool(&pool->base);
}

void ulna_thread_pool_enter(ulna_thread_pool *pool) {
    pool->float_mode = pool->callers_mode = ULNA_FLUSHING_FLOAT_MODE;
    pool->mode_outside = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
}

void ulna_thread_pool_leave(ulna_thread_pool *pool) {
    ulna_swap_float_mode(pool->mode_outside);
    if (pool->has_workers) {
        pool->has_workers = false;
        ulna_workers_set_running(&pool->base, false);
    }
}

void ulna_thread_pool_keep_denormals(ulna_thread_pool *pool, bool keep) {
    pool->float_mode = keep ? ULNA_IEEE_FLOAT_MODE : ULNA_FLUSHING_FLOAT_MODE;
    follow_float_mode(pool, &pool->callers_mode);
}

// Each slot's cache line has to be taken from a core that spins on it. With one fence for all,
// those transfers overlap.
static void run_batch(ulna_thread_pool *pool, uint64_t count, uint64_t threads) {
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    atomic_store_explicit(&pool->batch_threads, threads, memory_order_relaxed);
    for (uint64_t i = threads; i-- > 0;) {
        const uint64_t first = ((count * i) + threads - 1) / threads;
        const uint64_t end = ((count * (i + 1)) + threads - 1) / threads;
        atomic_store_explicit(&pool->base.slots[i].tasks, make_range(first, end),
                              memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);
    ulna_wake_workers(pool->base.workers);
    work_and_steal(pool->base.slots, &pool->callers_mode);
    ulna_wait_for_zero(pool->base.workers, &pool->unfinished);
}

void ulna_parallel_for(ulna_thread_pool *pool, ulna_parallel_work *work, const void *job,
                       size_t count, size_t threads) {
    if (!pool->has_workers && pool->base.slot_count > 1) {
        pool->has_workers = true;
        ulna_workers_set_running(&pool->base, true);
    }
    threads = ulna_min_size(threads, pool->has_workers ? atomic_load(&pool->base.filled) : 1);
    if (threads <= 1) {
        work(job, 0, 0, count);
        return;
    }
    pool->work = work;
    pool->job = job;
    for (pool->offset = 0; count > 0;) {
        const size_t batch = ulna_min_size(count, MAX_TASKS);
        run_batch(pool, batch, threads);
        pool->offset += batch;
        count -= batch;
    }
}
