// Reads the limits that Linux puts on this process. A file that is missing sets no limit.
#include "base/processors.h"

#include "base/sizes.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

// The two numbers that begin the file; 0 for any that is not there.
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char text[PATH_MAX + 64];
    (void)snprintf(text, sizeof text, "/sys/fs/cgroup%s/%s", folder, name);
    numbers[0] = numbers[1] = 0;
    FILE *file = fopen(text, "re");
    if (!file) {
        return;
    }
    if (fgets(text, sizeof text, file)) {
        char *rest = NULL;
        numbers[0] = strtoll(text, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
}

static size_t within_quota(size_t count, long long quota, long long period) {
    if (quota <= 0 || period <= 0) {
        return count;
    }
    return ulna_min_size(count, ulna_divide_up((size_t)quota, (size_t)period));
}

// Version 2: the process's group and each one above it may have a quota.
static size_t within_unified_quotas(size_t count) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) {
        return count;
    }
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "0::", 3) != 0) {
            continue;
        }
        char *group = line + 3;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            long long limit[2];
            *end = '\0';
            read_numbers(group, "cpu.max", limit);
            count = within_quota(count, limit[0], limit[1]);
        }
    }
    (void)fclose(file);
    return count;
}

// Version 1, where a container sees its own group as the root.
static size_t within_legacy_quota(size_t count) {
    long long quota[2];
    long long period[2];
    read_numbers("/cpu", "cpu.cfs_quota_us", quota);
    read_numbers("/cpu", "cpu.cfs_period_us", period);
    return within_quota(count, quota[0], period[0]);
}

ulna_status ulna_default_thread_count(size_t *count, ulna_error *error) {
    const char *text = getenv("ULNA_THREADS");
    if (text) {
        char *rest = NULL;
        const long wanted = strtol(text, &rest, 10);
        if (rest[strspn(rest, " \t\r\n")] || wanted < 0 || wanted > ULNA_MAX_THREADS) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "ULNA_THREADS is '%s', but must be a number from 0 to %d", text,
                             ULNA_MAX_THREADS);
        }
        if (wanted) {
            *count = (size_t)wanted;
            return ULNA_OK;
        }
    }
    cpu_set_t sets[8]; // room for as many processors as Linux can have
    const int allowed =
        sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
    *count = within_legacy_quota(within_unified_quotas(ulna_min_size(allowed, ULNA_MAX_THREADS)));
    return ULNA_OK;
}
