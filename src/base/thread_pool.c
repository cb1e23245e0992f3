// Work stealing, with no barrier. Each thread has a range of tasks in one atomic word, from which
// anyone may claim, and the caller waits only for the tasks that were claimed. So a thread that is
// asleep, or has lost its core, holds nobody up.
#include "base/thread_pool.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "os/clock.h"
#include "os/float_mode.h"
#include "os/thread.h"

#include <stdalign.h>
#include <stdatomic.h>

#define MAX_TASKS UINT32_MAX // in one batch: a range is `first` in the low half, `end` in the high
#define POLLS_BETWEEN_YIELDS 256

// Two cache lines apart, since processors fetch lines in pairs.
typedef struct thread_state {
    alignas(ULNA_CACHE_LINE) _Atomic uint64_t range;
    ulna_thread_pool *pool;
    ulna_thread thread;
    uint64_t float_mode; // that its thread is in
    alignas(ULNA_CACHE_LINE) char padding;
} thread_state;

struct ulna_thread_pool {
    ulna_thread_pool_options options;
    int64_t process; // that started the workers, or 0
    size_t running;  // threads, with the caller
    uint64_t callers_mode;
    ulna_mutex lock;
    ulna_condition wake_workers, wake_caller;
    atomic_size_t sleeping_workers, sleeping_callers;
    atomic_bool stopping;

    // A thread may read these only while it holds a claim.
    alignas(ULNA_CACHE_LINE) ulna_parallel_work *work;
    const void *job;
    uint64_t float_mode;
    size_t offset;
    atomic_size_t unfinished;

    thread_state states[];
};

static uint64_t make_range(uint64_t first, uint64_t end) {
    return first | (end << 32);
}

static bool is_empty(uint64_t range) {
    return (uint32_t)range == range >> 32;
}

static void follow_float_mode(ulna_thread_pool *pool, size_t thread) {
    if (pool->states[thread].float_mode != pool->float_mode) {
        pool->states[thread].float_mode = pool->float_mode;
        ulna_swap_float_mode(pool->float_mode);
    }
}

// Does the tasks of one range by halves: its owner from the front, and others from the back.
static size_t drain(ulna_thread_pool *pool, size_t thread, size_t owner) {
    _Atomic uint64_t *word = &pool->states[owner].range;
    size_t done = 0;
    for (uint64_t range = atomic_load(word); !is_empty(range);) {
        const size_t first = (uint32_t)range;
        const size_t end = range >> 32;
        const size_t count = ulna_divide_up(end - first, 2);
        const bool own = thread == owner;
        const uint64_t rest = own ? make_range(first + count, end) : make_range(first, end - count);
        if (atomic_compare_exchange_weak(word, &range, rest)) {
            const size_t start = pool->offset + (own ? first : end - count);
            follow_float_mode(pool, thread);
            pool->work(pool->job, thread, start, start + count);
            done += count;
            range = atomic_load(word);
        }
    }
    return done;
}

static void wake(ulna_thread_pool *pool, ulna_condition *condition, const atomic_size_t *sleepers) {
    if (atomic_load(sleepers)) {
        ulna_mutex_lock(&pool->lock);
        ulna_mutex_unlock(&pool->lock);
        ulna_condition_broadcast(condition);
    }
}

static void work_and_steal(ulna_thread_pool *pool, size_t thread) {
    const size_t threads = pool->options.threads;
    size_t done = 0;
    for (size_t i = 0; i < threads; i++) {
        done += drain(pool, thread, (thread + i) % threads);
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done) {
        wake(pool, &pool->wake_caller, &pool->sleeping_callers);
    }
}

// A worker waits for tasks of its own, and the caller for all tasks to be done.
static bool is_ready(ulna_thread_pool *pool, size_t thread) {
    if (thread == 0) {
        return atomic_load(&pool->unfinished) == 0;
    }
    return !is_empty(atomic_load(&pool->states[thread].range)) || atomic_load(&pool->stopping);
}

static void spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// Yielding now and then lets a thread with work have this core, if there are too few.
static bool spin_until_ready(ulna_thread_pool *pool, size_t thread) {
    uint64_t deadline = 0;
    while (pool->options.spin_us) {
        for (size_t poll = 0; poll < POLLS_BETWEEN_YIELDS; poll++) {
            if (is_ready(pool, thread)) {
                return true;
            }
            spin_pause();
        }
        const uint64_t now = ulna_nanoseconds();
        deadline = deadline ? deadline : now + ((uint64_t)pool->options.spin_us * 1000);
        if (now >= deadline) {
            break;
        }
        ulna_thread_yield();
    }
    return false;
}

// It may return early.
static void wait_until_ready(ulna_thread_pool *pool, size_t thread) {
    if (spin_until_ready(pool, thread)) {
        return;
    }
    atomic_size_t *sleepers = thread ? &pool->sleeping_workers : &pool->sleeping_callers;
    ulna_mutex_lock(&pool->lock);
    atomic_fetch_add(sleepers, 1);
    if (!is_ready(pool, thread)) {
        ulna_condition_wait(thread ? &pool->wake_workers : &pool->wake_caller, &pool->lock);
    }
    atomic_fetch_sub(sleepers, 1);
    ulna_mutex_unlock(&pool->lock);
}

static void *run_worker(void *argument) {
    const thread_state *self = argument;
    ulna_thread_pool *pool = self->pool;
    const size_t thread = (size_t)(self - pool->states);
    if (pool->options.on_thread_start) {
        pool->options.on_thread_start(pool->options.user, thread);
    }
    pool->states[thread].float_mode = ULNA_FLUSHING_FLOAT_MODE;
    ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    while (!atomic_load(&pool->stopping)) {
        work_and_steal(pool, thread);
        wait_until_ready(pool, thread);
    }
    return NULL;
}

// After a fork the lock may be held by a thread that is gone, so everything is made anew.
static void start_workers(ulna_thread_pool *pool) {
    pool->process = ulna_process_id();
    ulna_mutex_init(&pool->lock);
    ulna_condition_init(&pool->wake_workers);
    ulna_condition_init(&pool->wake_caller);
    atomic_store(&pool->sleeping_workers, 0);
    for (pool->running = 1; pool->running < pool->options.threads; pool->running++) {
        thread_state *worker = &pool->states[pool->running];
        worker->pool = pool;
        if (!ulna_thread_start(&worker->thread, run_worker, worker)) {
            break;
        }
    }
}

ulna_thread_pool *ulna_thread_pool_create(const ulna_thread_pool_options *options) {
    const size_t size = sizeof(ulna_thread_pool) + (options->threads * sizeof(thread_state));
    ulna_thread_pool *pool = ulna_allocate_zeroed(options->allocator, 1, size);
    if (pool) {
        pool->options = *options;
    }
    return pool;
}

void ulna_thread_pool_free(ulna_thread_pool *pool) {
    if (pool->process == ulna_process_id()) {
        atomic_store(&pool->stopping, true);
        wake(pool, &pool->wake_workers, &pool->sleeping_workers);
        for (size_t i = 1; i < pool->running; i++) {
            ulna_thread_join(pool->states[i].thread);
        }
        ulna_condition_destroy(&pool->wake_caller);
        ulna_condition_destroy(&pool->wake_workers);
        ulna_mutex_destroy(&pool->lock);
    }
    ulna_release(pool->options.allocator, pool);
}

void ulna_thread_pool_enter(ulna_thread_pool *pool) {
    pool->float_mode = pool->states[0].float_mode = ULNA_FLUSHING_FLOAT_MODE;
    pool->callers_mode = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    if (pool->process && pool->process != ulna_process_id()) {
        pool->process = 0;
    }
}

void ulna_thread_pool_leave(ulna_thread_pool *pool) {
    ulna_swap_float_mode(pool->callers_mode);
}

void ulna_thread_pool_keep_denormals(ulna_thread_pool *pool, bool keep) {
    pool->float_mode = keep ? ULNA_IEEE_FLOAT_MODE : ULNA_FLUSHING_FLOAT_MODE;
    follow_float_mode(pool, 0);
}

static void run_batch(ulna_thread_pool *pool, uint64_t count) {
    const uint64_t threads = pool->running;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (uint64_t i = threads; i-- > 0;) {
        const uint64_t first = ((count * i) + threads - 1) / threads;
        const uint64_t end = ((count * (i + 1)) + threads - 1) / threads;
        atomic_store(&pool->states[i].range, make_range(first, end));
    }
    wake(pool, &pool->wake_workers, &pool->sleeping_workers);
    work_and_steal(pool, 0);
    while (!is_ready(pool, 0)) {
        wait_until_ready(pool, 0);
    }
}

void ulna_parallel_for(ulna_thread_pool *pool, ulna_parallel_work *work, const void *job,
                       size_t count) {
    if (pool->options.threads == 1) {
        work(job, 0, 0, count);
        return;
    }
    if (!pool->process) {
        start_workers(pool);
    }
    pool->work = work;
    pool->job = job;
    for (pool->offset = 0; count > 0;) {
        const size_t batch = ulna_min_size(count, MAX_TASKS);
        run_batch(pool, batch);
        pool->offset += batch;
        count -= batch;
    }
}
