// Threads, mutexes and condition variables. Only this folder looks inside their types.
#ifndef ULNA_OS_THREAD_H
#define ULNA_OS_THREAD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32

// Spelt out, since the macros of <windows.h> must not reach the rest of the library.
typedef struct ulna_mutex {
    void *state;
} ulna_mutex;

typedef struct ulna_condition {
    void *state;
} ulna_condition;

typedef struct ulna_thread {
    uintptr_t handle;
    void *(*function)(void *);
    void *argument;
} ulna_thread;

#else

#include <pthread.h>

typedef pthread_mutex_t ulna_mutex;
typedef pthread_cond_t ulna_condition;
typedef pthread_t ulna_thread;

#endif

// Neither `init` can fail, and a forked child may call them on what it inherited.
void ulna_mutex_init(ulna_mutex *mutex);
void ulna_mutex_destroy(ulna_mutex *mutex);
void ulna_mutex_lock(ulna_mutex *mutex);
void ulna_mutex_unlock(ulna_mutex *mutex);

void ulna_condition_init(ulna_condition *condition);
void ulna_condition_destroy(ulna_condition *condition);
void ulna_condition_wait(ulna_condition *condition, ulna_mutex *held); // may return early
void ulna_condition_broadcast(ulna_condition *condition);

// The new thread leaves the program's signals to the program's own threads. `thread` must stay
// where it is until it is joined.
bool ulna_thread_start(ulna_thread *thread, void *(*function)(void *), void *argument);
void ulna_thread_join(ulna_thread thread);
void ulna_thread_yield(void);

// Never 0. It changes in a forked child, which has none of its parent's other threads.
int64_t ulna_process_id(void);

#endif
