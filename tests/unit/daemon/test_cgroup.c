#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"
#include "host/cgroup.h"
#include "tests/unit/daemon/scratch.h"

#define CGROUP "sys/fs/cgroup/"

static const struct {
    unsigned quota;
    const char *membership;
    const char *files[4][2];
} trees[] = {
    {UINT_MAX, "", {{0}}},
    {UINT_MAX, "nonsense\n\n:\n", {{CGROUP "cpu.max", "100000 100000\n"}}},
    {UINT_MAX, "0::/job\n", {{CGROUP "job/cpu.max", "max 100000\n"}}},
    {UINT_MAX, "0::/job\n", {{CGROUP "job/cpu.max", "100000 0\n"}}},
    {3, "0::/job\n", {{CGROUP "job/cpu.max", "250000 100000\n"}}},
    {1, "0::/\n", {{CGROUP "cpu.max", "1000 100000\n"}}},
    /* An ancestor is tighter; a sibling does not count. */
    {2,
     "0::/pod/job\n",
     {{CGROUP "pod/job/cpu.max", "800000 100000\n"},
      {CGROUP "pod/cpu.max", "100000 50000\n"},
      {CGROUP "pod/other/cpu.max", "1000 100000\n"}}},
    /* A container sees its own cgroup at the mount point. */
    {4, "0::/docker/abc\n", {{CGROUP "cpu.max", "400000 100000\n"}}},
    {6,
     "5:memory:/a\n4:cpu,cpuacct:/b\n3:cpuset:/c\n0::/\n",
     {{CGROUP "cpu/b/cpu.cfs_quota_us", "600000\n"},
      {CGROUP "cpu/b/cpu.cfs_period_us", "100000\n"},
      {CGROUP "cpu/c/cpu.cfs_quota_us", "100000\n"},
      {CGROUP "cpu/c/cpu.cfs_period_us", "100000\n"}}},
    {5,
     "4:cpuacct,cpu:/docker/abc\n",
     {{CGROUP "cpu/cpu.cfs_quota_us", "500000\n"}, {CGROUP "cpu/cpu.cfs_period_us", "100000\n"}}},
    {UINT_MAX,
     "4:cpu:/\n",
     {{CGROUP "cpu/cpu.cfs_quota_us", "-1\n"}, {CGROUP "cpu/cpu.cfs_period_us", "100000\n"}}},
};

START_TEST(the_tightest_quota_is_found)
{
    scratch_write("proc/self/cgroup", trees[_i].membership, strlen(trees[_i].membership));
    for (size_t i = 0; i < ARRAY_SIZE(trees[_i].files) && trees[_i].files[i][0]; i++)
        scratch_write(trees[_i].files[i][0], trees[_i].files[i][1], strlen(trees[_i].files[i][1]));
    ck_assert_uint_eq(cgroup_cpu_quota(scratch_directory()), trees[_i].quota);
}

START_TEST(without_procfs_there_is_no_quota)
{
    ck_assert_uint_eq(cgroup_cpu_quota(scratch_directory()), UINT_MAX);
}

static void write_text(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

START_TEST(usable_memory_is_the_least_of_the_machine_and_every_limit)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    write_text("proc/self/cgroup", "5:memory:/old\n0::/pod/job\n");
    write_text(CGROUP "memory/old/memory.limit_in_bytes", "9223372036854771712\n");
    write_text(CGROUP "pod/job/memory.max", "max\n");
    ck_assert_uint_eq(cgroup_usable_memory(scratch_directory()), machine);
    write_text(CGROUP "pod/memory.max", "3000000\n");
    ck_assert_uint_eq(cgroup_usable_memory(scratch_directory()), 3000000);
    write_text(CGROUP "pod/job/memory.high", "2000000\n");
    ck_assert_uint_eq(cgroup_usable_memory(scratch_directory()), 2000000);
    write_text(CGROUP "memory/memory.limit_in_bytes", "1000000\n");
    ck_assert_uint_eq(cgroup_usable_memory(scratch_directory()), 1000000);
}

START_TEST(available_memory_counts_the_page_cache_as_free)
{
    write_text("proc/meminfo", "MemFree: 10 kB\nMemAvailable:    5000 kB\n");
    write_text("proc/self/cgroup", "5:memory:/old\n0::/job\n");
    ck_assert_uint_eq(cgroup_available_memory(scratch_directory()), 5000 * KIB);
    write_text(CGROUP "job/memory.max", "9000\n");
    write_text(CGROUP "job/memory.current", "8000\n");
    write_text(CGROUP "job/memory.stat", "file 7000\ninactive_file 2000\nactive_file 500\n");
    ck_assert_uint_eq(cgroup_available_memory(scratch_directory()), 3500);
    write_text(CGROUP "memory/old/memory.limit_in_bytes", "3000\n");
    write_text(CGROUP "memory/old/memory.usage_in_bytes", "2900\n");
    write_text(CGROUP "memory/old/memory.stat", "active_file 1\ntotal_active_file 700\n");
    ck_assert_uint_eq(cgroup_available_memory(scratch_directory()), 800);
}

void add_tests(TCase *tests)
{
    scratch_add_fixture(tests);
    tcase_add_loop_test(tests, the_tightest_quota_is_found, 0, ARRAY_SIZE(trees));
    tcase_add_test(tests, without_procfs_there_is_no_quota);
    tcase_add_test(tests, usable_memory_is_the_least_of_the_machine_and_every_limit);
    tcase_add_test(tests, available_memory_counts_the_page_cache_as_free);
}
