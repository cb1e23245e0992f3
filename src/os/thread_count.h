// How many threads this process can keep busy.
#ifndef ULNA_OS_THREAD_COUNT_H
#define ULNA_OS_THREAD_COUNT_H

#include <ulna/status.h>

#define ULNA_MAX_THREADS 1024

// ULNA_THREADS if it is set and not 0; else the processors in the CPU set, or fewer under a cgroup
// quota. It fails only if the variable is not a count.
ulna_status ulna_default_thread_count(size_t *count, ulna_error *error);

// `count`, or the fewer processors' worth of time that the process's cgroups allow. `root` is put
// before /proc and /sys: "" but in tests.
size_t ulna_within_cpu_quotas(const char *root, size_t count);

#endif
