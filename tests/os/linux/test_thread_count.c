// The default thread count: its variable, the CPU set, and quotas in a made-up /proc and /sys.
#include "os/file.h"
#include "os/linux/cores.h"
#include "support/fixture.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char root[32];

static int make_root(void **state) {
    (void)state;
    strcpy(root, "/tmp/ulna-cgroups-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *folder, const char *name, const char *text) {
    char path[256];
    (void)snprintf(path, sizeof path, "%s%s", root, folder);
    assert_int_equal(ulna_make_folder(path, NULL), ULNA_OK);
    (void)snprintf(path, sizeof path, "%s%s/%s", root, folder, name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    (void)fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void put_legacy(const char *folder, const char *quota) {
    put(folder, "cpu.cfs_quota_us", quota);
    put(folder, "cpu.cfs_period_us", "100000\n");
}

static size_t allowed_in(const char *groups) {
    put("/proc/self", "cgroup", groups);
    return ulna_within_cpu_quotas(root, 64);
}

static void the_tightest_legacy_quota_above_the_process_counts(void **state) {
    (void)state;
    put_legacy("/sys/fs/cgroup/cpu", "-1\n");
    put_legacy("/sys/fs/cgroup/cpu/slurm", "250000\n");
    put_legacy("/sys/fs/cgroup/cpu/slurm/job", "-1\n");
    put_legacy("/sys/fs/cgroup/cpu/slurm/job/a:b", "200000\n");
    put_legacy("/sys/fs/cgroup/cpu/job", "100000\n");
    assert_int_equal(allowed_in("5:cpuset:/job\n4:cpu,cpuacct:/slurm/job\n0::/\n"), 3);
    assert_int_equal(allowed_in("4:cpuacct,cpu:/slurm/job/a:b\n"), 2);
    assert_int_equal(allowed_in("5:cpuacct:/job\n4:cpu:/\n"), 64);
}

static void a_container_has_its_own_group_at_the_top(void **state) {
    (void)state;
    put_legacy("/sys/fs/cgroup/cpu,cpuacct", "400000\n");
    put_legacy("/sys/fs/cgroup/cpu,cpuacct/worker", "200000\n");
    assert_int_equal(allowed_in("4:cpu,cpuacct:/docker/1f\n"), 4);
    assert_int_equal(allowed_in("4:cpu,cpuacct:/docker/1f/worker\n"), 2);
}

static void unified_quotas_nest_too(void **state) {
    (void)state;
    assert_int_equal(ulna_within_cpu_quotas(root, 64), 64);
    put("/sys/fs/cgroup/a", "cpu.max", "150000 100000\n");
    put("/sys/fs/cgroup/a/b", "cpu.max", "max 100000\n");
    assert_int_equal(allowed_in("0::/a/b\n"), 2);
    assert_int_equal(allowed_in("0::/c\n"), 64);
}

#define ROOTED_TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

static void the_default_count_obeys_the_variable_and_the_cpu_set(void **state) {
    (void)state;
    size_t count = 0;
    ulna_error error;
    setenv("ULNA_THREADS", "5", 1);
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_OK);
    assert_int_equal(count, 5);
    setenv("ULNA_THREADS", "two", 1);
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_INVALID_ARGUMENT);
    assert_non_null(strstr(error.message, "ULNA_THREADS is 'two'"));

    setenv("ULNA_THREADS", "", 1);
    cpu_set_t all;
    cpu_set_t one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_OK);
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(count, 1);
}

static size_t fast_cores(size_t count, const char *const *siblings, const char *const *capacities) {
    ulna_processors allowed = {count};
    for (size_t i = 0; i < count; i++) {
        char folder[64];
        allowed.numbers[i] = (uint16_t)i;
        (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu", i);
        if (capacities) {
            put(folder, "cpu_capacity", capacities[i]);
        }
        (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu/topology", i);
        if (siblings) {
            put(folder, "thread_siblings_list", siblings[i]);
        }
    }
    return ulna_count_fast_cores(root, &allowed);
}

static void sibling_threads_count_once_and_little_cores_not_at_all(void **state) {
    (void)state;
    const char *const apart[] = {"0\n", "1\n", "2\n", "3\n", "4\n"};
    assert_int_equal(fast_cores(5, NULL, NULL), 5);
    assert_int_equal(fast_cores(4, (const char *[]){"0,2\n", "1,3\n", "0,2\n", "1,3\n"}, NULL), 2);
    assert_int_equal(fast_cores(4, (const char *[]){"0-1\n", "0-1\n", "2\n", "3\n"}, NULL), 3);
    assert_int_equal(fast_cores(5, apart, (const char *[]){"414", "414", "870", "870", "1024"}), 3);
    assert_int_equal(fast_cores(2, NULL, NULL), 2); // the little ones alone
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_count_obeys_the_variable_and_the_cpu_set),
        ROOTED_TEST(the_tightest_legacy_quota_above_the_process_counts),
        ROOTED_TEST(a_container_has_its_own_group_at_the_top),
        ROOTED_TEST(unified_quotas_nest_too),
        ROOTED_TEST(sibling_threads_count_once_and_little_cores_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
