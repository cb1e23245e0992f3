#include "os/thread.h"

#include <process.h>
#include <windows.h>

_Static_assert(sizeof(ulna_mutex) == sizeof(SRWLOCK), "it stands for one");
_Static_assert(sizeof(ulna_condition) == sizeof(CONDITION_VARIABLE), "it stands for one");

void ulna_mutex_init(ulna_mutex *mutex) {
    InitializeSRWLock((SRWLOCK *)mutex);
}

void ulna_mutex_destroy(ulna_mutex *mutex) {
    (void)mutex;
}

void ulna_mutex_lock(ulna_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void ulna_mutex_unlock(ulna_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void ulna_condition_init(ulna_condition *condition) {
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void ulna_condition_destroy(ulna_condition *condition) {
    (void)condition;
}

void ulna_condition_wait(ulna_condition *condition, ulna_mutex *held) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)held, INFINITE, 0);
}

void ulna_condition_broadcast(ulna_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

static unsigned __stdcall run(void *thread) {
    const ulna_thread *self = thread;
    self->function(self->argument);
    return 0;
}

bool ulna_thread_start(ulna_thread *thread, void *(*function)(void *), void *argument) {
    *thread = (ulna_thread){.function = function, .argument = argument};
    thread->handle = _beginthreadex(NULL, 0, run, thread, 0, NULL);
    return thread->handle != 0;
}

void ulna_thread_join(ulna_thread thread) {
    HANDLE handle = (HANDLE)thread.handle; // NOLINT(performance-no-int-to-ptr)
    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
}

void ulna_thread_yield(void) {
    SwitchToThread();
}

int64_t ulna_process_id(void) {
    return GetCurrentProcessId();
}
