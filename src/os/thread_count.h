// How many threads this process can keep busy.
#ifndef ULNA_OS_THREAD_COUNT_H
#define ULNA_OS_THREAD_COUNT_H

#include <ulna/status.h>

#define ULNA_MAX_THREADS 1024

// The processors in the CPU set, or fewer under a cgroup quota.
size_t ulna_processor_count(void);

// ULNA_THREADS if it is set and not 0; else the fast cores in the CPU set, or fewer under a quota.
// It fails only if the variable is not a count.
ulna_status ulna_default_thread_count(size_t *count, ulna_error *error);

typedef struct ulna_processors {
    size_t count;
    uint16_t numbers[ULNA_MAX_THREADS];
} ulna_processors;

// Sibling threads count once, and little cores beside big ones not at all. `root` is as below.
size_t ulna_count_fast_cores(const char *root, const ulna_processors *allowed);

// `count`, or the fewer processors' worth of time that the process's cgroups allow. `root` is put
// before /proc and /sys: "" but in tests.
size_t ulna_within_cpu_quotas(const char *root, size_t count);

#endif
