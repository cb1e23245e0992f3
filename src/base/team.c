// There is no barrier. Each thread has a range of tasks in one atomic word, from which anyone may
// claim, and the caller waits only for the tasks that were claimed. So a thread that is asleep, or
// has lost its core, holds nobody up.
#include "base/team.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <unistd.h>

#define MAX_TASKS UINT32_MAX // in one round: a range is `first` in the low half, `end` in the high
#define POLLS_BETWEEN_YIELDS 256

// Two cache lines apart, since processors fetch lines in pairs.
typedef struct member {
    alignas(ULNA_CACHE_LINE) _Atomic uint64_t range;
    ulna_team *team;
    pthread_t thread;
    uint64_t float_mode; // that its thread is in
    alignas(ULNA_CACHE_LINE) char padding;
} member;

struct ulna_team {
    ulna_team_options options;
    pid_t process;  // that started the workers, or 0
    size_t running; // threads, with the caller
    uint64_t callers_mode;
    pthread_mutex_t lock;
    pthread_cond_t wake_workers, wake_caller;
    atomic_size_t sleeping_workers, sleeping_callers;
    atomic_bool stopping;

    // A thread may read these only while it holds a claim.
    alignas(ULNA_CACHE_LINE) ulna_team_work *work;
    const void *job;
    uint64_t float_mode;
    size_t offset;
    atomic_size_t unfinished;

    member members[];
};

static uint64_t make_range(uint64_t first, uint64_t end) {
    return first | (end << 32);
}

static bool is_empty(uint64_t range) {
    return (uint32_t)range == range >> 32;
}

static void follow_float_mode(ulna_team *team, size_t thread) {
    if (team->members[thread].float_mode != team->float_mode) {
        team->members[thread].float_mode = team->float_mode;
        ulna_swap_float_mode(team->float_mode);
    }
}

// Does the tasks of one range by halves: its owner from the front, and others from the back.
static size_t drain(ulna_team *team, size_t thread, size_t owner) {
    _Atomic uint64_t *word = &team->members[owner].range;
    size_t done = 0;
    for (uint64_t range = atomic_load(word); !is_empty(range);) {
        const size_t first = (uint32_t)range;
        const size_t end = range >> 32;
        const size_t count = ulna_divide_up(end - first, 2);
        const bool own = thread == owner;
        const uint64_t rest = own ? make_range(first + count, end) : make_range(first, end - count);
        if (atomic_compare_exchange_weak(word, &range, rest)) {
            const size_t start = team->offset + (own ? first : end - count);
            follow_float_mode(team, thread);
            team->work(team->job, thread, start, start + count);
            done += count;
            range = atomic_load(word);
        }
    }
    return done;
}

static void wake(ulna_team *team, pthread_cond_t *condition, const atomic_size_t *sleepers) {
    if (atomic_load(sleepers)) {
        pthread_mutex_lock(&team->lock);
        pthread_mutex_unlock(&team->lock);
        pthread_cond_broadcast(condition);
    }
}

static void take_part(ulna_team *team, size_t thread) {
    const size_t threads = team->options.threads;
    size_t done = 0;
    for (size_t i = 0; i < threads; i++) {
        done += drain(team, thread, (thread + i) % threads);
    }
    if (done && atomic_fetch_sub(&team->unfinished, done) == done) {
        wake(team, &team->wake_caller, &team->sleeping_callers);
    }
}

// A worker waits for tasks of its own, and the caller for all tasks to be done.
static bool is_ready(ulna_team *team, size_t thread) {
    if (thread == 0) {
        return atomic_load(&team->unfinished) == 0;
    }
    return !is_empty(atomic_load(&team->members[thread].range)) || atomic_load(&team->stopping);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// Yielding now and then lets a thread with work have this core, if there are too few.
static bool spin_until_ready(ulna_team *team, size_t thread) {
    uint64_t deadline = 0;
    while (team->options.spin_us) {
        for (size_t poll = 0; poll < POLLS_BETWEEN_YIELDS; poll++) {
            if (is_ready(team, thread)) {
                return true;
            }
            relax();
        }
        const uint64_t now = ulna_nanoseconds();
        deadline = deadline ? deadline : now + ((uint64_t)team->options.spin_us * 1000);
        if (now >= deadline) {
            break;
        }
        sched_yield();
    }
    return false;
}

// It may return early.
static void wait_until_ready(ulna_team *team, size_t thread) {
    if (spin_until_ready(team, thread)) {
        return;
    }
    atomic_size_t *sleepers = thread ? &team->sleeping_workers : &team->sleeping_callers;
    pthread_mutex_lock(&team->lock);
    atomic_fetch_add(sleepers, 1);
    if (!is_ready(team, thread)) {
        pthread_cond_wait(thread ? &team->wake_workers : &team->wake_caller, &team->lock);
    }
    atomic_fetch_sub(sleepers, 1);
    pthread_mutex_unlock(&team->lock);
}

static void *serve(void *argument) {
    const member *self = argument;
    ulna_team *team = self->team;
    const size_t thread = (size_t)(self - team->members);
    if (team->options.on_thread_start) {
        team->options.on_thread_start(team->options.user, thread);
    }
    team->members[thread].float_mode = ULNA_FLUSHING_FLOAT_MODE;
    ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    while (!atomic_load(&team->stopping)) {
        take_part(team, thread);
        wait_until_ready(team, thread);
    }
    return NULL;
}

// After a fork the lock may be held by a thread that is gone, so everything is made anew.
static void start_workers(ulna_team *team) {
    team->process = getpid();
    team->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    team->wake_workers = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    team->wake_caller = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    atomic_store(&team->sleeping_workers, 0);

    // Workers leave the program's signals to the program's threads.
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < ULNA_COUNT_OF(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    for (team->running = 1; team->running < team->options.threads; team->running++) {
        member *worker = &team->members[team->running];
        worker->team = team;
        if (pthread_create(&worker->thread, NULL, serve, worker) != 0) {
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

ulna_team *ulna_team_create(const ulna_team_options *options) {
    const size_t size = sizeof(ulna_team) + (options->threads * sizeof(member));
    ulna_team *team = ulna_allocate_zeroed(options->allocator, 1, size);
    if (team) {
        team->options = *options;
    }
    return team;
}

void ulna_team_free(ulna_team *team) {
    if (team->process == getpid()) {
        atomic_store(&team->stopping, true);
        wake(team, &team->wake_workers, &team->sleeping_workers);
        for (size_t i = 1; i < team->running; i++) {
            pthread_join(team->members[i].thread, NULL);
        }
        pthread_cond_destroy(&team->wake_caller);
        pthread_cond_destroy(&team->wake_workers);
        pthread_mutex_destroy(&team->lock);
    }
    ulna_release(team->options.allocator, team);
}

void ulna_team_enter(ulna_team *team) {
    team->float_mode = team->members[0].float_mode = ULNA_FLUSHING_FLOAT_MODE;
    team->callers_mode = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    if (team->process && team->process != getpid()) {
        team->process = 0;
    }
}

void ulna_team_leave(ulna_team *team) {
    ulna_swap_float_mode(team->callers_mode);
}

void ulna_team_keep_denormals(ulna_team *team, bool keep) {
    team->float_mode = keep ? ULNA_IEEE_FLOAT_MODE : ULNA_FLUSHING_FLOAT_MODE;
    follow_float_mode(team, 0);
}

static void share_round(ulna_team *team, uint64_t count) {
    const uint64_t threads = team->running;
    atomic_store_explicit(&team->unfinished, count, memory_order_relaxed);
    for (uint64_t i = threads; i-- > 0;) {
        const uint64_t first = ((count * i) + threads - 1) / threads;
        const uint64_t end = ((count * (i + 1)) + threads - 1) / threads;
        atomic_store(&team->members[i].range, make_range(first, end));
    }
    wake(team, &team->wake_workers, &team->sleeping_workers);
    take_part(team, 0);
    while (!is_ready(team, 0)) {
        wait_until_ready(team, 0);
    }
}

void ulna_team_share(ulna_team *team, ulna_team_work *work, const void *job, size_t count) {
    if (team->options.threads == 1) {
        work(job, 0, 0, count);
        return;
    }
    if (!team->process) {
        start_workers(team);
    }
    team->work = work;
    team->job = job;
    for (team->offset = 0; count > 0;) {
        const size_t round = ulna_min_size(count, MAX_TASKS);
        share_round(team, round);
        team->offset += round;
        count -= round;
    }
}
