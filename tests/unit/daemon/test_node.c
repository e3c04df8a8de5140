#include <string.h>
#include <unistd.h>

#include "common/util.h"
#include "host/node.h"
#include "host/usage.h"
#include "tests/unit/daemon/scratch.h"

#define CGROUP "sys/fs/cgroup/"
#define assert_near(value, expected) ck_assert_double_eq_tol(value, expected, 1e-9)

static void write_text(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

static uint64_t pages(uint64_t count)
{
    return count * (uint64_t)sysconf(_SC_PAGESIZE);
}

START_TEST(each_online_cpu_is_described_and_a_guest_is_counted_once)
{
    write_text("proc/stat", "cpu  9999 9999 9999 9999 9999 9999 9999 9999 9999 9999\n"
                            "cpu0 1000 200 30 50000 700 4 6 90 800 100\n"
                            "cpu12 100 0 50 850\n"
                            "intr 1 2 3\nprocs_running 6\nprocs_blocked 2\n");
    Wire__Node *node = node_describe(scratch_directory());
    ck_assert_uint_eq(node->n_cpus, 2);
    assert_near(node->cpus[0]->seconds, 520.3);
    assert_near(node->cpus[0]->busy_seconds, 12.4);
    assert_near(node->cpus[0]->iowait_seconds, 7);
    assert_near(node->cpus[0]->steal_seconds, 0.9);
    ck_assert_uint_eq(node->cpus[1]->id, 12);
    assert_near(node->cpus[1]->seconds, 10);
    ck_assert_uint_eq(node->runnable, 5);
    node_free(node);
}

START_TEST(pressure_is_the_time_in_which_some_thread_waited)
{
    write_text("proc/pressure/cpu", "some avg10=35.07 avg60=22.65 avg300=42.73 total=585320119\n");
    write_text("proc/pressure/memory", "some avg10=0.00 avg60=0.00 avg300=0.00 total=2000000\n"
                                       "full avg10=0.00 avg60=0.00 avg300=0.00 total=1000000\n");
    write_text("proc/pressure/io", "some avg10=0.00 avg60=0.00 avg300=0.00 total=500\n");
    Wire__Node *node = node_describe(scratch_directory());
    assert_near(node->pressure->cpu_seconds, 585.320119);
    assert_near(node->pressure->memory_seconds, 2);
    assert_near(node->pressure->io_seconds, 0.0005);
    node_free(node);
}

START_TEST(only_whole_disks_that_have_been_read_are_listed)
{
    write_text("proc/diskstats",
               "   7       0 loop0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"
               " 259       0 nvme0n1 1885989 98575 357992962 4031328 89688 288897 71873928 373701 "
               "0 170372 4427801 83973 4 43454712 22131 5252 640\n"
               " 259       1 nvme0n1p1 100 0 800 50 0 0 0 0 0 40 50 0 0 0 0 0 0\n"
               " 253       0 zram0 100 0 800 50 0 0 0 0 0 40 50 0 0 0 0 0 0\n"
               " 104       0 cciss/c0d0 100 0 800 50 0 0 0 0 0 40 50\n"
               "   8       0 sda 100 0\n");
    const char *const disks[] = {"sys/block/loop0/size", "sys/block/nvme0n1/size",
                                 "sys/block/zram0/size", "sys/block/cciss!c0d0/size",
                                 "sys/block/sda/size"};
    for (size_t i = 0; i < ARRAY_SIZE(disks); i++)
        write_text(disks[i], "8\n");
    Wire__Node *node = node_describe(scratch_directory());
    ck_assert_uint_eq(node->n_disks, 2);
    ck_assert_str_eq(node->disks[0]->name, "nvme0n1");
    ck_assert_uint_eq(node->disks[0]->reads, 1885989);
    ck_assert_uint_eq(node->disks[0]->bytes_read, 357992962ULL * 512);
    assert_near(node->disks[0]->read_seconds, 4031.328);
    assert_near(node->disks[0]->busy_seconds, 170.372);
    ck_assert_str_eq(node->disks[1]->name, "cciss/c0d0");
    node_free(node);
}

START_TEST(memory_and_swap_are_in_bytes)
{
    write_text("proc/meminfo", "MemTotal:     8000 kB\nMemFree: 10 kB\nMemAvailable:  5000 kB\n"
                               "SwapCached: 1 kB\nSwapTotal: 4096 kB\nSwapFree: 4000 kB\n");
    write_text("proc/vmstat", "workingset_refault_anon 1\nworkingset_refault_file 20\n"
                              "pswpin 3\npswpout 4\npgfault 999\npgmajfault 56\n");
    Wire__Node *node = node_describe(scratch_directory());
    ck_assert_uint_eq(node->memory_bytes, 8000 * KIB);
    ck_assert_uint_eq(node->available_bytes, 5000 * KIB);
    ck_assert_uint_eq(node->swap_used_bytes, 96 * KIB);
    ck_assert_uint_eq(node->swapped_in_bytes, pages(3));
    ck_assert_uint_eq(node->swapped_out_bytes, pages(4));
    ck_assert_uint_eq(node->major_faults, 56);
    ck_assert_uint_eq(node->refaulted_bytes, pages(20));
    node_free(node);

    write_text("proc/vmstat", "workingset_refault 7\nworkingset_activate 1\n");
    ck_assert_uint_eq(node_memory_read(scratch_directory()).refaulted_bytes, pages(7));
}

START_TEST(without_procfs_all_is_empty)
{
    Wire__Node *node = node_describe(scratch_directory());
    ck_assert_uint_eq(node->n_cpus + node->n_disks + node->runnable + node->memory_bytes, 0);
    ck_assert_ptr_null(node->pressure);
    node_free(node);
    Wire__EngineUsage usage = usage_describe(scratch_directory(), now_ns());
    ck_assert_uint_eq(usage.cpu_quota + usage.cgroup_bytes + usage.resident_bytes, 0);
    assert_near(usage.throttled_seconds, 0);
}

START_TEST(usage_under_cgroup_v2)
{
    write_text("proc/self/status", "VmPeak:\t 9000 kB\nVmHWM:\t  300 kB\nVmRSS:\t  200 kB\n");
    write_text("proc/self/cgroup", "0::/pod/job\n");
    write_text(CGROUP "pod/cpu.max", "150000 100000\n");
    write_text(CGROUP "pod/cpu.stat", "usage_usec 9\nnr_throttled 3\nthrottled_usec 2500000\n");
    write_text(CGROUP "pod/job/cpu.stat", "throttled_usec 0\n");
    write_text(CGROUP "pod/memory.max", "9000\n");
    write_text(CGROUP "pod/memory.current", "8000\n");
    write_text(CGROUP "pod/job/memory.current", "6000\n");
    Wire__EngineUsage usage = usage_describe(scratch_directory(), now_ns());
    ck_assert_uint_eq(usage.resident_bytes, 200 * KIB);
    ck_assert_uint_eq(usage.peak_resident_bytes, 300 * KIB);
    ck_assert_uint_eq(usage.cpu_quota, 2);
    assert_near(usage.throttled_seconds, 2.5);
    ck_assert_uint_eq(usage.cgroup_bytes, 6000);
    ck_assert_uint_eq(usage.usable_bytes, 9000);
    ck_assert_uint_eq(usage.available_bytes, 1000);
}

START_TEST(usage_under_cgroup_v1_in_a_container)
{
    write_text("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n0::/\n");
    write_text(CGROUP "cpu/cpu.stat", "nr_throttled 3\nthrottled_time 1500000000\n");
    write_text(CGROUP "memory/memory.usage_in_bytes", "2900\n");
    Wire__EngineUsage usage = usage_describe(scratch_directory(), now_ns());
    assert_near(usage.throttled_seconds, 1.5);
    ck_assert_uint_eq(usage.cgroup_bytes, 2900);
}

void add_tests(TCase *tests)
{
    scratch_add_fixture(tests);
    tcase_add_test(tests, each_online_cpu_is_described_and_a_guest_is_counted_once);
    tcase_add_test(tests, pressure_is_the_time_in_which_some_thread_waited);
    tcase_add_test(tests, only_whole_disks_that_have_been_read_are_listed);
    tcase_add_test(tests, memory_and_swap_are_in_bytes);
    tcase_add_test(tests, without_procfs_all_is_empty);
    tcase_add_test(tests, usage_under_cgroup_v2);
    tcase_add_test(tests, usage_under_cgroup_v1_in_a_container);
}
