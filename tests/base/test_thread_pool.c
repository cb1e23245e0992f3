// The thread pool: every task once, whatever befalls its threads.
#include "base/memory.h"
#include "base/thread_pool.h"
#include "support/fixture.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

enum { MOST_TASKS = 100 };

static void count_visits(const void *job, size_t thread, size_t first, size_t end) {
    (void)thread;
    for (size_t task = first; task < end; task++) {
        ((uint8_t *)job)[task]++;
    }
}

static bool does_each_task_once(ulna_thread_pool *pool) {
    bool once = true;
    ulna_thread_pool_enter(pool);
    for (size_t count = 0; count <= MOST_TASKS; count++) {
        uint8_t visits[MOST_TASKS] = {0};
        ulna_parallel_for(pool, count_visits, visits, count, SIZE_MAX);
        for (size_t task = 0; task < MOST_TASKS; task++) {
            once &= visits[task] == (task < count);
        }
    }
    ulna_thread_pool_leave(pool);
    return once;
}

static ulna_workers *workers;

// With workers of its own, and as many cores as threads unless the options say otherwise.
static ulna_thread_pool *make_pool(ulna_workers_options options) {
    options.allocator = &ulna_default_allocator;
    options.cores = options.cores ? options.cores : options.threads;
    workers = ulna_workers_create(&options);
    assert_non_null(workers);
    ulna_thread_pool *pool = ulna_thread_pool_open(workers);
    assert_non_null(pool);
    return pool;
}

static void free_pool(ulna_thread_pool *pool) {
    ulna_thread_pool_close(pool);
    ulna_workers_free(workers);
}

static void note_each_thread(const void *job, size_t thread, size_t first, size_t end) {
    for (size_t task = first; task < end; task++) {
        ((size_t *)job)[task] = thread;
    }
}

static void no_more_threads_take_part_than_are_asked_for(void **state) {
    (void)state;
    ulna_thread_pool *pool = make_pool((ulna_workers_options){.threads = 6});
    ulna_thread_pool_enter(pool);
    for (size_t most = 1; most <= 6; most++) {
        size_t threads[MOST_TASKS];
        memset(threads, 0xFF, sizeof threads);
        ulna_parallel_for(pool, note_each_thread, threads, MOST_TASKS, most);
        for (size_t task = 0; task < MOST_TASKS; task++) {
            assert_in_range(threads[task], 0, most - 1);
        }
    }
    ulna_thread_pool_leave(pool);
    free_pool(pool);
}

static void tasks_are_done_once_by_any_number_of_threads(void **state) {
    (void)state;
    for (size_t threads = 1; threads <= 8; threads++) {
        ulna_thread_pool *pool =
            make_pool((ulna_workers_options){NULL, threads, 0, threads % 2 ? 50 : 0});
        assert_true(does_each_task_once(pool));
        free_pool(pool);
    }
}

static void note_start(void *user, size_t worker) {
    atomic_fetch_add((atomic_size_t *)user, (size_t)1 << (4 * worker));
}

static void workers_start_once_and_only_when_needed(void **state) {
    (void)state;
    atomic_size_t starts = 0;
    free_pool(make_pool((ulna_workers_options){NULL, 3, 0, 0, note_start, &starts}));
    for (size_t threads = 1; threads <= 3; threads += 2) {
        assert_int_equal(starts, 0);
        ulna_thread_pool *pool =
            make_pool((ulna_workers_options){NULL, threads, 0, 0, note_start, &starts});
        assert_true(does_each_task_once(pool));
        free_pool(pool);
    }
    assert_int_equal(starts, 0x110);
}

enum { CALLERS = 6, MOST_THREADS = 3 };

// Two threads in one slot would share its scratch memory.
static void check_slot_is_own(const void *job, size_t thread, size_t first, size_t end) {
    atomic_int *in_slot = (atomic_int *)job;
    if (thread >= MOST_THREADS || atomic_fetch_add(&in_slot[thread], 1)) {
        abort();
    }
    atomic_fetch_add(&in_slot[MOST_THREADS], (int)(end - first));
    sched_yield();
    atomic_fetch_sub(&in_slot[thread], 1);
}

static void *call_again_and_again(void *is_right) {
    for (int round = 0; round < 40; round++) {
        atomic_int counts[MOST_THREADS + 1] = {0};
        ulna_thread_pool *pool = ulna_thread_pool_open(workers);
        ulna_thread_pool_enter(pool);
        for (int batch = 0; batch <= round % 4; batch++) {
            ulna_parallel_for(pool, check_slot_is_own, counts, 7, SIZE_MAX);
        }
        ulna_thread_pool_leave(pool);
        ulna_thread_pool_close(pool);
        *(bool *)is_right &= counts[MOST_THREADS] == 7 * (1 + (round % 4));
    }
    return NULL;
}

static void callers_share_as_many_workers_as_there_are_cores(void **state) {
    (void)state;
    atomic_size_t starts = 0;
    ulna_thread_pool *idle =
        make_pool((ulna_workers_options){NULL, MOST_THREADS, 5, 20, note_start, &starts});
    pthread_t callers[CALLERS];
    bool right[CALLERS];
    for (size_t i = 0; i < CALLERS; i++) {
        right[i] = true;
        assert_int_equal(pthread_create(&callers[i], NULL, call_again_and_again, &right[i]), 0);
    }
    for (size_t i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
        assert_true(right[i]);
    }
    free_pool(idle);
    assert_true(starts == 0x110 || starts == 0x120); // two callers leave three cores
}

static void note_thread(const void *job, size_t thread, size_t first, size_t end) {
    (void)first;
    (void)end;
    atomic_fetch_and((atomic_uint *)job, ~(1U << thread));
    sched_yield();
}

// It returns only once that many threads have taken part.
static void expect_threads(ulna_thread_pool *pool, size_t threads) {
    for (atomic_uint missing = (1U << threads) - 1; missing;) {
        ulna_parallel_for(pool, note_thread, &missing, MOST_TASKS, SIZE_MAX);
    }
    assert_int_equal(((ulna_pool_base *)pool)->filled, threads);
}

static void workers_go_to_whoever_is_running(void **state) {
    (void)state;
    ulna_thread_pool *first = make_pool((ulna_workers_options){NULL, 4});
    ulna_thread_pool *second = ulna_thread_pool_open(workers);
    ulna_thread_pool_enter(first);
    expect_threads(first, 4);
    ulna_thread_pool_enter(second);
    expect_threads(second, 2);
    expect_threads(first, 2);
    ulna_thread_pool_leave(second);
    expect_threads(first, 4);
    ulna_thread_pool_leave(first);
    ulna_thread_pool_close(second);
    free_pool(first);
}

static void wait_at_gate(void *gate, size_t worker) {
    (void)worker;
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
}

static void a_worker_that_never_comes_holds_nobody_up(void **state) {
    (void)state;
    static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&gate);
    ulna_thread_pool *pool = make_pool((ulna_workers_options){NULL, 2, 0, 0, wait_at_gate, &gate});
    assert_true(does_each_task_once(pool));
    pthread_mutex_unlock(&gate);
    free_pool(pool);
}

// Emulators and ThreadSanitizer cannot start a thread after a fork.
#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define HAS_REAL_THREADS

static void the_caller_does_it_all_if_no_thread_can_start(void **state) {
    (void)state;
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    pthread_setattr_default_np(&impossible);
    atomic_size_t starts = 0;
    ulna_thread_pool *pool = make_pool((ulna_workers_options){NULL, 3, 0, 0, note_start, &starts});
    const bool once = does_each_task_once(pool);
    free_pool(pool);
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&impossible);
    pthread_attr_destroy(&usual);
    assert_true(once);
    assert_int_equal(starts, 0);
}

#ifndef _WIN32
static void a_forked_child_gets_workers_of_its_own(void **state) {
    (void)state;
    atomic_size_t starts = 0;
    ulna_thread_pool *pool = make_pool((ulna_workers_options){NULL, 2, 0, 0, note_start, &starts});
    assert_true(does_each_task_once(pool));
    while (!starts) {
        sched_yield();
    }
    for (int works = 0; works < 2; works++) {
        const pid_t child = fork();
        if (child == 0) {
            const bool once = !works || does_each_task_once(pool);
            free_pool(pool);
            _exit(once && starts == (works ? 0x20 : 0x10) ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    free_pool(pool);
}
#endif

#endif

static bool keeps_denormals(void) {
    volatile float tiny = 0x1p-126F;
    volatile float half = tiny / 2;
    return half != 0;
}

static void check_mode(const void *job, size_t thread, size_t first, size_t end) {
    (void)thread;
    volatile float one = 1;
    memset((bool *)job + first, !keeps_denormals() && one + 0x1p-30F == 1, end - first);
    sched_yield();
}

static void tasks_have_one_float_mode_and_the_caller_keeps_its_own(void **state) {
    (void)state;
    bool right[MOST_TASKS] = {0};
    ulna_thread_pool *pool = make_pool((ulna_workers_options){NULL, 3, 0, 50});
    (void)fesetround(FE_UPWARD);
    ulna_thread_pool_enter(pool);
    ulna_parallel_for(pool, check_mode, right, MOST_TASKS, SIZE_MAX);
    ulna_thread_pool_leave(pool);
    const int rounding = fegetround();
    const bool kept = keeps_denormals();
    (void)fesetround(FE_TONEAREST);
    free_pool(pool);
    assert_int_equal(rounding, FE_UPWARD);
    assert_true(kept);
    assert_null(memchr(right, false, sizeof right));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_more_threads_take_part_than_are_asked_for),
        cmocka_unit_test(tasks_are_done_once_by_any_number_of_threads),
        cmocka_unit_test(workers_start_once_and_only_when_needed),
        cmocka_unit_test(callers_share_as_many_workers_as_there_are_cores),
        cmocka_unit_test(workers_go_to_whoever_is_running),
        cmocka_unit_test(a_worker_that_never_comes_holds_nobody_up),
        cmocka_unit_test(tasks_have_one_float_mode_and_the_caller_keeps_its_own),
#ifdef HAS_REAL_THREADS
        cmocka_unit_test(the_caller_does_it_all_if_no_thread_can_start),
#ifndef _WIN32
        cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
#endif
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
