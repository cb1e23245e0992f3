// What /proc and /sys say of the processors. `root` is put before those: "" but in tests.
#ifndef ULNA_OS_LINUX_CORES_H
#define ULNA_OS_LINUX_CORES_H

#include "os/thread_count.h"

typedef struct ulna_processors {
    size_t count;
    uint16_t numbers[ULNA_MAX_THREADS];
} ulna_processors;

// Sibling threads count once, and little cores beside big ones not at all.
size_t ulna_count_fast_cores(const char *root, const ulna_processors *allowed);

// `count`, or the fewer processors' worth of time that the process's cgroups allow.
size_t ulna_within_cpu_quotas(const char *root, size_t count);

#endif
