// Reads the limits that Linux puts on this process. A file that is missing sets no limit.
#include "os/thread_count.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

// A group of the process's, in the hierarchy at `mount`.
typedef struct cgroup {
    const char *root;
    const char *mount; // under /sys/fs/cgroup
    char *path;
    bool is_unified; // version 2
} cgroup;

// The two numbers that begin the group's file; 0 for any that is not there.
static void read_numbers(const cgroup *group, const char *name, long long numbers[2]) {
    char text[PATH_MAX + 64];
    (void)snprintf(text, sizeof text, "%s/sys/fs/cgroup/%s%s/%s", group->root, group->mount,
                   group->path, name);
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

// In microseconds. The period is 0 if there is no such group, and the time below 1 without a quota.
typedef struct cpu_quota {
    long long time, period;
} cpu_quota;

static cpu_quota read_quota(const cgroup *group) {
    long long first[2];
    long long second[2];
    if (group->is_unified) {
        read_numbers(group, "cpu.max", first);
        return (cpu_quota){first[0], first[1]};
    }
    read_numbers(group, "cpu.cfs_quota_us", first);
    read_numbers(group, "cpu.cfs_period_us", second);
    return (cpu_quota){first[0], second[0]};
}

// A container of version 1 is told the host's path, but has its own group mounted as the top.
static char *path_as_mounted(cgroup group) {
    char *whole = group.path;
    while (group.path && *group.path && read_quota(&group).period <= 0) {
        group.path = strchr(group.path + 1, '/');
    }
    return group.path ? group.path : whole;
}

// The group and each one above it may have a quota.
static size_t within_group(cgroup group, size_t count) {
    group.path = group.is_unified ? group.path : path_as_mounted(group);
    for (char *end = strchr(group.path, '\0'); end; end = strrchr(group.path, '/')) {
        *end = '\0';
        const cpu_quota quota = read_quota(&group);
        if (quota.time > 0 && quota.period > 0) {
            const uint64_t processors = (uint64_t)((quota.time - 1) / quota.period) + 1;
            count = processors < count ? (size_t)processors : count;
        }
    }
    return count;
}

static bool lists_cpu(const char *controllers) {
    char list[256];
    (void)snprintf(list, sizeof list, ",%s,", controllers);
    return strstr(list, ",cpu,") != NULL;
}

// A line is "number:controllers:path", and version 2 lists no controllers.
static size_t within_line(const char *root, char *line, size_t count) {
    char *rest = line;
    line[strcspn(line, "\n")] = '\0';
    strsep(&rest, ":");
    const char *controllers = strsep(&rest, ":");
    if (!rest || (*controllers && !lists_cpu(controllers))) {
        return count;
    }
    if (!*controllers) {
        return within_group((cgroup){root, "", rest, .is_unified = true}, count);
    }
    // The folder is named for all its controllers, and most systems link "cpu" to it.
    const bool is_so_named = read_quota(&(cgroup){root, controllers, (char[]){""}}).period > 0;
    return within_group((cgroup){root, is_so_named ? controllers : "cpu", rest}, count);
}

size_t ulna_within_cpu_quotas(const char *root, size_t count) {
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) {
        return within_group((cgroup){root, "cpu", (char[]){""}}, count);
    }
    while (fgets(line, sizeof line, file)) {
        count = within_line(root, line, count);
    }
    (void)fclose(file);
    return count;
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
    *count = ulna_within_cpu_quotas("", allowed < ULNA_MAX_THREADS ? allowed : ULNA_MAX_THREADS);
    return ULNA_OK;
}
