#include "base/workers.h"

#include "base/sizes.h"
#include "os/clock.h"
#include "os/float_mode.h"
#include "os/thread.h"

#define POLLS_BETWEEN_YIELDS 256
#define RENEWING (-1) // no process's number

typedef struct worker {
    alignas(ULNA_CACHE_LINE) ulna_worker_slot *_Atomic slot; // or NULL
    ulna_workers *all;
    ulna_thread thread;
} worker;

typedef struct sleepers {
    ulna_condition condition;
    atomic_size_t count;
} sleepers;

struct ulna_workers {
    ulna_workers_options options;
    _Atomic int64_t process; // to which the threads and the locks belong

    ulna_mutex assigning; // guards these, and the pools' lists and flags
    ulna_pool_base *pools;
    size_t started, most; // workers
    size_t assigned;      // the first so many have slots

    alignas(ULNA_CACHE_LINE) ulna_mutex sleeping;
    sleepers with_slots, without_slots, callers;
    atomic_bool stopping;

    worker list[];
};

// ---- Waiting

typedef bool readiness(void *subject);

static void wake(ulna_workers *all, sleepers *those) {
    if (atomic_load(&those->count)) {
        ulna_mutex_lock(&all->sleeping);
        ulna_mutex_unlock(&all->sleeping);
        ulna_condition_broadcast(&those->condition);
    }
}

// It may return early.
static void sleep_until(ulna_workers *all, sleepers *those, readiness *is_ready, void *subject) {
    ulna_mutex_lock(&all->sleeping);
    atomic_fetch_add(&those->count, 1);
    if (!is_ready(subject)) {
        ulna_condition_wait(&those->condition, &all->sleeping);
    }
    atomic_fetch_sub(&those->count, 1);
    ulna_mutex_unlock(&all->sleeping);
}

static void spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// Yielding now and then lets a thread with work have this core, if there are too few.
static inline bool spin_until(const ulna_workers *all, readiness *is_ready, void *subject) {
    uint64_t deadline = 0;
    while (all->options.spin_us) {
        for (size_t poll = 0; poll < POLLS_BETWEEN_YIELDS; poll++) {
            if (is_ready(subject)) {
                return true;
            }
            spin_pause();
        }
        const uint64_t now = ulna_nanoseconds();
        deadline = deadline ? deadline : now + ((uint64_t)all->options.spin_us * 1000);
        if (now >= deadline) {
            break;
        }
        ulna_thread_yield();
    }
    return false;
}

static bool is_zero(void *count) {
    return atomic_load((_Atomic uint64_t *)count) == 0;
}

void ulna_wait_for_zero(ulna_workers *workers, _Atomic uint64_t *count) {
    while (!is_zero((void *)count) && !spin_until(workers, is_zero, (void *)count)) {
        sleep_until(workers, &workers->callers, is_zero, (void *)count);
    }
}

void ulna_wake_callers(ulna_workers *workers) {
    wake(workers, &workers->callers);
}

void ulna_wake_workers(ulna_workers *workers) {
    wake(workers, &workers->with_slots);
}

// ---- A worker's life

static bool has_slot(void *subject) {
    worker *self = subject;
    return atomic_load(&self->slot) || atomic_load(&self->all->stopping);
}

static bool has_tasks_or_no_slot(void *subject) {
    worker *self = subject;
    ulna_worker_slot *slot = atomic_load(&self->slot);
    return !slot || atomic_load(&slot->tasks) || atomic_load(&self->all->stopping);
}

static void *run_worker(void *argument) {
    worker *self = argument;
    ulna_workers *all = self->all;
    if (all->options.on_thread_start) {
        const size_t number = 1 + ((size_t)(self - all->list) % (all->options.threads - 1));
        all->options.on_thread_start(all->options.user, number);
    }
    uint64_t float_mode = ULNA_FLUSHING_FLOAT_MODE;
    ulna_swap_float_mode(float_mode);
    while (!atomic_load(&all->stopping)) {
        ulna_worker_slot *slot = atomic_load(&self->slot);
        if (!slot) {
            sleep_until(all, &all->without_slots, has_slot, self);
            continue;
        }
        if (atomic_load(&slot->tasks) && !atomic_exchange(&slot->is_taken, true)) {
            slot->pool->serve(slot, &float_mode);
            atomic_store_explicit(&slot->is_taken, false, memory_order_release);
        }
        if (!spin_until(all, has_tasks_or_no_slot, self)) {
            sleep_until(all, &all->with_slots, has_tasks_or_no_slot, self);
        }
    }
    return NULL;
}

// ---- Assigning workers to slots

// After a fork the locks may be held by threads that are gone, so everything is made anew.
static void renew(ulna_workers *all) {
    ulna_mutex_init(&all->assigning);
    ulna_mutex_init(&all->sleeping);
    sleepers *const queues[] = {&all->with_slots, &all->without_slots, &all->callers};
    for (size_t i = 0; i < ULNA_COUNT_OF(queues); i++) {
        ulna_condition_init(&queues[i]->condition);
        atomic_store(&queues[i]->count, 0);
    }
    atomic_store(&all->stopping, false);
    all->started = all->assigned = 0;
    all->most = all->options.cores - 1;
    for (ulna_pool_base *pool = all->pools; pool; pool = pool->next) {
        pool->is_running = false;
        for (size_t i = 0; i < pool->slot_count; i++) {
            atomic_store(&pool->slots[i].is_taken, false);
        }
    }
}

static void lock_assigning(ulna_workers *all) {
    const int64_t process = ulna_process_id();
    for (int64_t owner = 0; (owner = atomic_load(&all->process)) != process;) {
        if (owner != RENEWING && atomic_compare_exchange_strong(&all->process, &owner, RENEWING)) {
            renew(all);
            atomic_store(&all->process, process);
        }
    }
    ulna_mutex_lock(&all->assigning);
}

static void assign_slot(worker *one, ulna_worker_slot *slot) {
    if (atomic_load(&one->slot) != slot) { // a store would take the line from a spinning thread
        atomic_store(&one->slot, slot);
    }
}

// Workers are assigned in order, so this one has started or is the next to.
static bool assign_or_start(ulna_workers *all, size_t index, ulna_worker_slot *slot) {
    if (index >= all->most) {
        return false;
    }
    worker *one = &all->list[index];
    assign_slot(one, slot);
    if (index == all->started) {
        one->all = all;
        const bool starts = ulna_thread_start(&one->thread, run_worker, one);
        all->started += starts;
        all->most = starts ? all->most : index;
    }
    return index < all->started;
}

// The cores that callers leave are shared equally. With no caller, workers stay where they are.
static void share_workers(ulna_workers *all) {
    size_t callers = 0;
    for (const ulna_pool_base *pool = all->pools; pool; pool = pool->next) {
        callers += pool->is_running;
    }
    size_t assigned = 0;
    size_t left = callers;
    for (ulna_pool_base *pool = all->pools; pool && left; pool = pool->next) {
        if (pool->is_running) {
            left--;
            const size_t share =
                (all->options.cores + left) / callers; // the first get any odd ones
            size_t filled = 1;
            while (filled < ulna_min_size(share, pool->slot_count) &&
                   assign_or_start(all, assigned, &pool->slots[filled])) {
                filled++;
                assigned++;
            }
            atomic_store(&pool->filled, filled);
        }
    }
    for (size_t i = assigned; callers && i < all->started; i++) {
        assign_slot(&all->list[i], NULL);
    }
    if (assigned > all->assigned) {
        wake(all, &all->without_slots);
    }
    all->assigned = callers ? assigned : all->assigned;
}

void ulna_workers_set_running(ulna_pool_base *pool, bool is_running) {
    lock_assigning(pool->workers);
    pool->is_running = is_running;
    share_workers(pool->workers);
    ulna_mutex_unlock(&pool->workers->assigning);
}

// ---- Opening and closing

static ulna_pool_base *new_pool(ulna_workers *all, size_t size, ulna_slot_function *serve) {
    const size_t start = ulna_round_up(size, alignof(ulna_worker_slot));
    const size_t count = all->options.threads;
    char *bytes =
        ulna_allocate_zeroed(all->options.allocator, 1, start + (count * sizeof(ulna_worker_slot)));
    ulna_pool_base *pool = (ulna_pool_base *)bytes;
    if (pool) {
        *pool = (ulna_pool_base){.workers = all,
                                 .slots = (ulna_worker_slot *)(bytes + start),
                                 .slot_count = count,
                                 .serve = serve,
                                 .next = all->pools};
        for (size_t i = 0; i < count; i++) {
            pool->slots[i].pool = pool;
        }
        all->pools = pool;
    }
    return pool;
}

ulna_pool_base *ulna_workers_open_pool(ulna_workers *workers, size_t size,
                                       ulna_slot_function *serve) {
    lock_assigning(workers);
    ulna_pool_base *pool = workers->pools;
    while (pool && pool->is_open) {
        pool = pool->next;
    }
    pool = pool ? pool : new_pool(workers, size, serve);
    if (pool) {
        pool->is_open = true;
    }
    ulna_mutex_unlock(&workers->assigning);
    return pool;
}

static void stop(ulna_workers *all) {
    atomic_store(&all->stopping, true);
    wake(all, &all->with_slots);
    wake(all, &all->without_slots);
    for (; all->started; all->started--) {
        ulna_thread_join(all->list[all->started - 1].thread);
    }
    atomic_store(&all->stopping, false);
    all->assigned = 0;
    all->most = all->options.cores - 1;
    while (all->pools) {
        ulna_pool_base *pool = all->pools;
        all->pools = pool->next;
        ulna_release(all->options.allocator, pool);
    }
}

void ulna_workers_close_pool(ulna_pool_base *pool) {
    ulna_workers *all = pool->workers;
    lock_assigning(all);
    pool->is_open = false;
    const ulna_pool_base *open = all->pools;
    while (open && !open->is_open) {
        open = open->next;
    }
    if (!open) {
        stop(all);
    }
    ulna_mutex_unlock(&all->assigning);
}

ulna_workers *ulna_workers_create(const ulna_workers_options *options) {
    const size_t size = sizeof(ulna_workers) + ((options->cores - 1) * sizeof(worker));
    ulna_workers *all = ulna_allocate_zeroed(options->allocator, 1, size);
    if (all) {
        all->options = *options;
        all->process = ulna_process_id();
        renew(all);
    }
    return all;
}

void ulna_workers_free(ulna_workers *workers) {
    if (atomic_load(&workers->process) == ulna_process_id()) {
        ulna_condition_destroy(&workers->with_slots.condition);
        ulna_condition_destroy(&workers->without_slots.condition);
        ulna_condition_destroy(&workers->callers.condition);
        ulna_mutex_destroy(&workers->sleeping);
        ulna_mutex_destroy(&workers->assigning);
    }
    ulna_release(workers->options.allocator, workers);
}
