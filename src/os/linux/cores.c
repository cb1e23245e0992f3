// Reads the limits that Linux puts on this process. A file that is missing sets no limit.
#include "os/linux/cores.h"

#include "os/cores.h"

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

// The two numbers that begin the file; both are -1 if there is no such file.
static void read_file(const char *path, long long numbers[2]) {
    char text[64];
    numbers[0] = numbers[1] = -1;
    FILE *file = fopen(path, "re");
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

static void read_numbers(const cgroup *group, const char *name, long long numbers[2]) {
    char path[PATH_MAX + 64];
    (void)snprintf(path, sizeof path, "%s/sys/fs/cgroup/%s%s/%s", group->root, group->mount,
                   group->path, name);
    read_file(path, numbers);
}

// In microseconds. `period` is below 1 if there is no such group, and `time` if it has no quota.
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

// ---- Processors

static long long processor_fact(const char *root, size_t processor, const char *name) {
    char path[PATH_MAX];
    long long numbers[2];
    (void)snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%zu/%s", root, processor, name);
    read_file(path, numbers);
    return numbers[0];
}

// A thread begins with half of its share. On a core that is less than half as fast, that outlasts
// the whole of the others' shares.
size_t ulna_count_fast_cores(const char *root, const ulna_processors *allowed) {
    long long cores[ULNA_MAX_THREADS]; // by their first processors
    long long capacities[ULNA_MAX_THREADS];
    long long fastest = 0;
    size_t count = 0;
    for (size_t i = 0; i < allowed->count; i++) {
        const size_t number = allowed->numbers[i];
        cores[count] = processor_fact(root, number, "topology/thread_siblings_list");
        size_t same = 0;
        while (cores[same] != cores[count]) {
            same++;
        }
        if (same == count || cores[count] < 0) {
            capacities[count] = processor_fact(root, number, "cpu_capacity");
            fastest = capacities[count] > fastest ? capacities[count] : fastest;
            count++;
        }
    }
    size_t fast = 0;
    for (size_t i = 0; i < count; i++) {
        fast += capacities[i] < 0 || 2 * capacities[i] >= fastest;
    }
    return fast;
}

static void find_allowed(ulna_processors *allowed) {
    cpu_set_t sets[8]; // room for as many processors as Linux can have
    const size_t count =
        sched_getaffinity(0, sizeof sets, sets) ? 0 : CPU_COUNT_S(sizeof sets, sets);
    allowed->count = 0;
    for (uint16_t number = 0; allowed->count < count && allowed->count < ULNA_MAX_THREADS;
         number++) {
        if (CPU_ISSET_S(number, sizeof sets, sets)) {
            allowed->numbers[allowed->count++] = number;
        }
    }
}

size_t ulna_processor_count(void) {
    ulna_processors allowed;
    find_allowed(&allowed);
    return ulna_within_cpu_quotas("", allowed.count ? allowed.count : 1);
}

size_t ulna_fast_core_count(void) {
    ulna_processors allowed;
    find_allowed(&allowed);
    // The two processors of a small virtual machine are both used, whatever it says that they are.
    const size_t cores = allowed.count > 2 ? ulna_count_fast_cores("", &allowed) : allowed.count;
    return ulna_within_cpu_quotas("", cores ? cores : 1);
}
