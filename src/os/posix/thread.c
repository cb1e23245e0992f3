#include "os/thread.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

void ulna_mutex_init(ulna_mutex *mutex) {
    *mutex = (ulna_mutex)PTHREAD_MUTEX_INITIALIZER;
}

void ulna_mutex_destroy(ulna_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void ulna_mutex_lock(ulna_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void ulna_mutex_unlock(ulna_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void ulna_condition_init(ulna_condition *condition) {
    *condition = (ulna_condition)PTHREAD_COND_INITIALIZER;
}

void ulna_condition_destroy(ulna_condition *condition) {
    pthread_cond_destroy(condition);
}

void ulna_condition_wait(ulna_condition *condition, ulna_mutex *held) {
    pthread_cond_wait(condition, held);
}

void ulna_condition_broadcast(ulna_condition *condition) {
    pthread_cond_broadcast(condition);
}

// A thread inherits its creator's signal mask. Faults and profiling stay unblocked.
bool ulna_thread_start(ulna_thread *thread, void *(*function)(void *), void *argument) {
    const int unblocked[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof unblocked / sizeof *unblocked; i++) {
        sigdelset(&blocked, unblocked[i]);
    }
    sigset_t callers;
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    const bool is_started = pthread_create(thread, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return is_started;
}

void ulna_thread_join(ulna_thread thread) {
    pthread_join(thread, NULL);
}

void ulna_thread_yield(void) {
    sched_yield();
}

int64_t ulna_process_id(void) {
    return getpid();
}
