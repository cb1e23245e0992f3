// A mutex, in each system's own form.
#ifndef ULNA_PROVIDER_MUTEX_H
#define ULNA_PROVIDER_MUTEX_H

#ifdef _WIN32

#include <windows.h>

typedef SRWLOCK mutex;
#define MUTEX_INITIALIZER SRWLOCK_INIT
#define mutex_lock AcquireSRWLockExclusive
#define mutex_unlock ReleaseSRWLockExclusive
#define mutex_destroy(lock) ((void)(lock))

#else

#include <pthread.h>

typedef pthread_mutex_t mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define mutex_lock (void)pthread_mutex_lock
#define mutex_unlock (void)pthread_mutex_unlock
#define mutex_destroy (void)pthread_mutex_destroy

#endif

#endif
