// Ending a run from outside. Python's signal handlers only run when the main thread holds the GIL,
// so a long run on that thread takes it now and then.
#include "core.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <time.h>
#endif

// Taking the GIL from a busy thread costs up to its switch interval, 5 ms.
enum { MILLISECONDS_BETWEEN_LOOKS = 100 };

static unsigned long main_thread;

PyObject *set_main_thread(PyObject *module, PyObject *ident) {
    (void)module;
    main_thread = PyLong_AsUnsignedLong(ident);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static uint64_t milliseconds(void) {
#ifdef _WIN32
    return GetTickCount64();
#else
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW_APPROX, &now);
#else
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#endif
    return ((uint64_t)now.tv_sec * 1000) + ((uint64_t)now.tv_nsec / 1000000);
#endif
}

static bool has_handler_raised(stopper *stop) {
    const uint64_t now = milliseconds();
    if (now < stop->next_look) {
        return false;
    }
    const bool is_first = !stop->next_look;
    stop->next_look = now + MILLISECONDS_BETWEEN_LOOKS;
    if (is_first) {
        return false;
    }
    PyEval_RestoreThread(stop->thread);
    const bool has_raised = PyErr_CheckSignals() != 0;
    stop->thread = PyEval_SaveThread();
    return has_raised;
}

static bool should_stop(void *user) {
    stopper *stop = user;
    return (stop->handles_signals && has_handler_raised(stop)) ||
           atomic_load_explicit(&stop->is_cancelled, memory_order_relaxed);
}

ulna_status run_until_stopped(ulna_session *session, stopper *stop) {
    stop->handles_signals = PyThread_get_thread_ident() == main_thread;
    stop->next_look = 0;
    ulna_session_set_stop_check(session, should_stop, stop);
    ulna_error error;
    stop->thread = PyEval_SaveThread();
    const ulna_status status = ulna_session_run(session, &error);
    PyEval_RestoreThread(stop->thread);
    // To other threads the run lasts until here, so their cancels were for it.
    atomic_store_explicit(&stop->is_cancelled, false, memory_order_relaxed);
    if (status != ULNA_OK && !PyErr_Occurred()) {
        raise_error(&error);
    }
    return status;
}
