#include "base/workers.h"

#include "base/sizes.h"
#include "os/clock.h"
#include "os/float_mode.h"
#include "os/thread.h"

#define POLLS_BETWEEN_YIELDS 256
#define RENEWING (-1) // no process's number

typedef struct worker {
    alignas(ULNA_CACHE_LINE) ulna_seat *_Atomic seat; // or NULL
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

    ulna_mutex dealing; // guards these, and the teams' lists and flags
    ulna_team *teams;
    size_t started, most; // workers
    size_t dealt;         // the first so many have seats

    alignas(ULNA_CACHE_LINE) ulna_mutex sleeping;
    sleepers seated, unseated, callers;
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
    wake(workers, &workers->seated);
}

// ---- A worker's life

static bool has_seat(void *subject) {
    worker *self = subject;
    return atomic_load(&self->seat) || atomic_load(&self->all->stopping);
}

static bool has_tasks_or_no_seat(void *subject) {
    worker *self = subject;
    ulna_seat *seat = atomic_load(&self->seat);
    return !seat || atomic_load(&seat->tasks) || atomic_load(&self->all->stopping);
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
        ulna_seat *seat = atomic_load(&self->seat);
        if (!seat) {
            sleep_until(all, &all->unseated, has_seat, self);
            continue;
        }
        if (atomic_load(&seat->tasks) && !atomic_exchange(&seat->is_taken, true)) {
            seat->team->serve(seat, &float_mode);
            atomic_store_explicit(&seat->is_taken, false, memory_order_release);
        }
        if (!spin_until(all, has_tasks_or_no_seat, self)) {
            sleep_until(all, &all->seated, has_tasks_or_no_seat, self);
        }
    }
    return NULL;
}

// ---- Dealing

// After a fork the locks may be held by threads that are gone, so everything is made anew.
static void renew(ulna_workers *all) {
    ulna_mutex_init(&all->dealing);
    ulna_mutex_init(&all->sleeping);
    sleepers *const kinds[] = {&all->seated, &all->unseated, &all->callers};
    for (size_t i = 0; i < ULNA_COUNT_OF(kinds); i++) {
        ulna_condition_init(&kinds[i]->condition);
        atomic_store(&kinds[i]->count, 0);
    }
    atomic_store(&all->stopping, false);
    all->started = all->dealt = 0;
    all->most = all->options.cores - 1;
    for (ulna_team *team = all->teams; team; team = team->next) {
        team->is_running = false;
        for (size_t i = 0; i < team->seat_count; i++) {
            atomic_store(&team->seats[i].is_taken, false);
        }
    }
}

static void lock_dealing(ulna_workers *all) {
    const int64_t process = ulna_process_id();
    for (int64_t owner = 0; (owner = atomic_load(&all->process)) != process;) {
        if (owner != RENEWING && atomic_compare_exchange_strong(&all->process, &owner, RENEWING)) {
            renew(all);
            atomic_store(&all->process, process);
        }
    }
    ulna_mutex_lock(&all->dealing);
}

static void seat_worker(worker *one, ulna_seat *seat) {
    if (atomic_load(&one->seat) != seat) { // a store would take the line from a spinning thread
        atomic_store(&one->seat, seat);
    }
}

// Workers are seated in order, so this one has started or is the next to.
static bool seat_or_start(ulna_workers *all, size_t index, ulna_seat *seat) {
    if (index >= all->most) {
        return false;
    }
    worker *one = &all->list[index];
    seat_worker(one, seat);
    if (index == all->started) {
        one->all = all;
        const bool starts = ulna_thread_start(&one->thread, run_worker, one);
        all->started += starts;
        all->most = starts ? all->most : index;
    }
    return index < all->started;
}

// The cores that callers leave are shared equally. With no caller, workers stay where they are.
static void deal(ulna_workers *all) {
    size_t callers = 0;
    for (const ulna_team *team = all->teams; team; team = team->next) {
        callers += team->is_running;
    }
    size_t dealt = 0;
    size_t place = callers;
    for (ulna_team *team = all->teams; team && place; team = team->next) {
        if (team->is_running) {
            const size_t share = (all->options.cores + --place) / callers;
            size_t seated = 1;
            while (seated < ulna_min_size(share, team->seat_count) &&
                   seat_or_start(all, dealt, &team->seats[seated])) {
                seated++;
                dealt++;
            }
            atomic_store(&team->seated, seated);
        }
    }
    for (size_t i = dealt; callers && i < all->started; i++) {
        seat_worker(&all->list[i], NULL);
    }
    if (dealt > all->dealt) {
        wake(all, &all->unseated);
    }
    all->dealt = callers ? dealt : all->dealt;
}

void ulna_team_set_running(ulna_team *team, bool is_running) {
    lock_dealing(team->workers);
    team->is_running = is_running;
    deal(team->workers);
    ulna_mutex_unlock(&team->workers->dealing);
}

// ---- Opening and closing

static ulna_team *new_team(ulna_workers *all, size_t size, ulna_service *serve) {
    const size_t start = ulna_round_up(size, alignof(ulna_seat));
    const size_t count = all->options.threads;
    char *bytes =
        ulna_allocate_zeroed(all->options.allocator, 1, start + (count * sizeof(ulna_seat)));
    ulna_team *team = (ulna_team *)bytes;
    if (team) {
        *team = (ulna_team){all, (ulna_seat *)(bytes + start), count, .serve = serve,
                            .next = all->teams};
        for (size_t i = 0; i < count; i++) {
            team->seats[i].team = team;
        }
        all->teams = team;
    }
    return team;
}

ulna_team *ulna_team_open(ulna_workers *workers, size_t size, ulna_service *serve) {
    lock_dealing(workers);
    ulna_team *team = workers->teams;
    while (team && team->is_open) {
        team = team->next;
    }
    team = team ? team : new_team(workers, size, serve);
    if (team) {
        team->is_open = true;
    }
    ulna_mutex_unlock(&workers->dealing);
    return team;
}

static void stop(ulna_workers *all) {
    atomic_store(&all->stopping, true);
    wake(all, &all->seated);
    wake(all, &all->unseated);
    for (; all->started; all->started--) {
        ulna_thread_join(all->list[all->started - 1].thread);
    }
    atomic_store(&all->stopping, false);
    all->dealt = 0;
    all->most = all->options.cores - 1;
    while (all->teams) {
        ulna_team *team = all->teams;
        all->teams = team->next;
        ulna_release(all->options.allocator, team);
    }
}

void ulna_team_close(ulna_team *team) {
    ulna_workers *all = team->workers;
    lock_dealing(all);
    team->is_open = false;
    const ulna_team *open = all->teams;
    while (open && !open->is_open) {
        open = open->next;
    }
    if (!open) {
        stop(all);
    }
    ulna_mutex_unlock(&all->dealing);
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
        ulna_condition_destroy(&workers->seated.condition);
        ulna_condition_destroy(&workers->unseated.condition);
        ulna_condition_destroy(&workers->callers.condition);
        ulna_mutex_destroy(&workers->sleeping);
        ulna_mutex_destroy(&workers->dealing);
    }
    ulna_release(workers->options.allocator, workers);
}
