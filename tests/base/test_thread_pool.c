// The thread pool: every task once, whatever befalls its threads.
#include "base/memory.h"
#include "base/thread_pool.h"
#include "support/fixture.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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
        ulna_parallel_for(pool, count_visits, visits, count);
        for (size_t task = 0; task < MOST_TASKS; task++) {
            once &= visits[task] == (task < count);
        }
    }
    ulna_thread_pool_leave(pool);
    return once;
}

static ulna_thread_pool *make_pool(ulna_thread_pool_options options) {
    options.allocator = &ulna_default_allocator;
    ulna_thread_pool *pool = ulna_thread_pool_create(&options);
    assert_non_null(pool);
    return pool;
}

static void tasks_are_done_once_by_any_number_of_threads(void **state) {
    (void)state;
    for (size_t threads = 1; threads <= 8; threads++) {
        ulna_thread_pool *pool =
            make_pool((ulna_thread_pool_options){NULL, threads, threads % 2 ? 50 : 0});
        assert_true(does_each_task_once(pool));
        ulna_thread_pool_free(pool);
    }
}

static void note_start(void *user, size_t worker) {
    atomic_fetch_add((atomic_size_t *)user, (size_t)1 << (4 * worker));
}

static void workers_start_once_and_only_when_needed(void **state) {
    (void)state;
    atomic_size_t starts = 0;
    ulna_thread_pool_free(make_pool((ulna_thread_pool_options){NULL, 3, 0, note_start, &starts}));
    for (size_t threads = 1; threads <= 3; threads += 2) {
        assert_int_equal(starts, 0);
        ulna_thread_pool *pool =
            make_pool((ulna_thread_pool_options){NULL, threads, 0, note_start, &starts});
        assert_true(does_each_task_once(pool));
        ulna_thread_pool_free(pool);
    }
    assert_int_equal(starts, 0x110);
}

static void wait_at_gate(void *gate, size_t worker) {
    (void)worker;
    sem_wait(gate);
}

static void a_worker_that_never_comes_holds_nobody_up(void **state) {
    (void)state;
    sem_t gate;
    sem_init(&gate, 0, 0);
    ulna_thread_pool *pool = make_pool((ulna_thread_pool_options){NULL, 2, 0, wait_at_gate, &gate});
    assert_true(does_each_task_once(pool));
    sem_post(&gate);
    ulna_thread_pool_free(pool);
    sem_destroy(&gate);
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
    ulna_thread_pool *pool = make_pool((ulna_thread_pool_options){NULL, 3, 0, note_start, &starts});
    const bool once = does_each_task_once(pool);
    ulna_thread_pool_free(pool);
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&impossible);
    pthread_attr_destroy(&usual);
    assert_true(once);
    assert_int_equal(starts, 0);
}

static void a_forked_child_gets_workers_of_its_own(void **state) {
    (void)state;
    atomic_size_t starts = 0;
    ulna_thread_pool *pool = make_pool((ulna_thread_pool_options){NULL, 2, 0, note_start, &starts});
    assert_true(does_each_task_once(pool));
    while (!starts) {
        sched_yield();
    }
    for (int works = 0; works < 2; works++) {
        const pid_t child = fork();
        if (child == 0) {
            const bool once = !works || does_each_task_once(pool);
            ulna_thread_pool_free(pool);
            _exit(once && starts == (works ? 0x20 : 0x10) ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    ulna_thread_pool_free(pool);
}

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
    ulna_thread_pool *pool = make_pool((ulna_thread_pool_options){NULL, 3, 50});
    (void)fesetround(FE_UPWARD);
    ulna_thread_pool_enter(pool);
    ulna_parallel_for(pool, check_mode, right, MOST_TASKS);
    ulna_thread_pool_leave(pool);
    const int rounding = fegetround();
    const bool kept = keeps_denormals();
    (void)fesetround(FE_TONEAREST);
    ulna_thread_pool_free(pool);
    assert_int_equal(rounding, FE_UPWARD);
    assert_true(kept);
    assert_null(memchr(right, false, sizeof right));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_are_done_once_by_any_number_of_threads),
        cmocka_unit_test(workers_start_once_and_only_when_needed),
        cmocka_unit_test(a_worker_that_never_comes_holds_nobody_up),
        cmocka_unit_test(tasks_have_one_float_mode_and_the_caller_keeps_its_own),
#ifdef HAS_REAL_THREADS
        cmocka_unit_test(the_caller_does_it_all_if_no_thread_can_start),
        cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
