#include "host/usage.h"

#include <limits.h>
#include <sys/resource.h>

#include "common/cpuset.h"
#include "common/util.h"
#include "host/cgroup.h"
#include "host/kernel_files.h"

#define BLOCK_SIZE 512

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* Uses getrusage(): an engine that has forbidden tracing cannot read /proc/self/io. */
static void describe_work(Wire__EngineUsage *usage)
{
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    usage->cpu_seconds = seconds_of(own.ru_utime) + seconds_of(own.ru_stime);
    usage->major_faults = (uint64_t)own.ru_majflt;
    usage->disk_bytes_read = (uint64_t)own.ru_inblock * BLOCK_SIZE;
}

/* Avoids ru_maxrss, which survives exec and so may be the supervisor's peak. */
static void describe_memory(const char *root, Wire__EngineUsage *usage)
{
    uint64_t resident = 0, peak = 0;
    const struct procfs_key keys[] = {{"VmRSS:", &resident}, {"VmHWM:", &peak}};
    procfs_read_keys(root, "proc/self/status", keys, ARRAY_SIZE(keys));
    usage->resident_bytes = resident * KIB;
    usage->peak_resident_bytes = peak * KIB;
    usage->cgroup_bytes = cgroup_used_memory(root);
    usage->usable_bytes = cgroup_usable_memory(root);
    usage->available_bytes = cgroup_available_memory(root);
}

Wire__EngineUsage usage_describe(const char *root, uint64_t started_ns)
{
    Wire__EngineUsage usage = WIRE__ENGINE_USAGE__INIT;
    usage.seconds = (double)(now_ns() - started_ns) / NS_PER_S;
    describe_work(&usage);
    describe_memory(root, &usage);
    struct cpuset cpus = {0};
    cpuset_add_affinity(&cpus, 0);
    usage.usable_cpus = cpuset_count(&cpus);
    unsigned quota = cgroup_cpu_quota(root);
    usage.cpu_quota = quota == UINT_MAX ? 0 : quota;
    usage.throttled_seconds = (double)cgroup_throttled_ns(root) / NS_PER_S;
    return usage;
}
