#include "host/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"
#include "host/kernel_files.h"

#define MOUNT "/sys/fs/cgroup"
#define UNLIMITED UINT64_MAX

typedef uint64_t (*limit_reader)(const char *directory);

/* The number at `index` on a file's first line. 0 if there is none, as for "max". */
static long long read_number(const char *directory, const char *name, unsigned index)
{
    AUTO(file) FILE *file = procfs_open(directory, name);
    char line[64], *next = line;
    if (!file || !fgets(line, sizeof(line), file))
        return 0;
    long long number = 0;
    for (unsigned i = 0; i <= index; i++)
        number = strtoll(next, &next, 10);
    return number;
}

static uint64_t read_cpu_quota(const char *directory)
{
    long long quota = read_number(directory, "cpu.max", 0);
    long long period = read_number(directory, "cpu.max", 1);
    if (quota <= 0) {
        quota = read_number(directory, "cpu.cfs_quota_us", 0);
        period = read_number(directory, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? div_round_up(quota, period) : UNLIMITED;
}

static uint64_t read_memory_limit(const char *directory)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    uint64_t tightest = UNLIMITED;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        long long limit = read_number(directory, names[i], 0);
        tightest = limit > 0 ? MIN(tightest, (uint64_t)limit) : tightest;
    }
    return tightest;
}

/* The number after `key` at the start of a line. UNLIMITED if there is none. */
static uint64_t read_keyed(const char *directory, const char *name, const char *key)
{
    uint64_t number = UNLIMITED;
    procfs_read_keys(directory, name, &(struct procfs_key){key, &number}, 1);
    return number;
}

static uint64_t read_memory_left(const char *directory)
{
    uint64_t limit = read_memory_limit(directory);
    if (limit == UNLIMITED)
        return UNLIMITED;
    uint64_t used = (uint64_t)read_number(directory, "memory.current", 0);
    const char *const *caches = (const char *const[]){"active_file ", "inactive_file "};
    static const char *const old_caches[] = {"total_active_file ", "total_inactive_file "};
    if (used == 0) {
        used = (uint64_t)read_number(directory, "memory.usage_in_bytes", 0);
        caches = old_caches;
    }
    for (size_t i = 0; i < ARRAY_SIZE(old_caches); i++) {
        uint64_t cached = read_keyed(directory, "memory.stat", caches[i]);
        used -= cached == UNLIMITED ? 0 : MIN(used, cached);
    }
    return limit - MIN(limit, used);
}

static uint64_t read_memory_used(const char *directory)
{
    long long used = read_number(directory, "memory.current", 0)
                         ?: read_number(directory, "memory.usage_in_bytes", 0);
    return used > 0 ? (uint64_t)used : UNLIMITED;
}

/* Returns UNLIMITED minus the time, so that taking the minimum finds the longest time. */
static uint64_t read_throttling(const char *directory)
{
    uint64_t us = read_keyed(directory, "cpu.stat", "throttled_usec ");
    uint64_t ns =
        us == UNLIMITED ? read_keyed(directory, "cpu.stat", "throttled_time ") : us * 1000;
    return ns == UNLIMITED ? UNLIMITED : UNLIMITED - ns;
}

/* Whether a comma-separated list has `controller`. cgroup v2's list is empty, and matches "". */
static bool has_controller(char *controllers, const char *controller)
{
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), controller) == 0)
            return true;
    }
    return false;
}

/* The cgroup's path below its mount, in `line`. NULL if there is no such hierarchy. */
static char *find_cgroup(const char *root, const char *controller, char line[PATH_MAX])
{
    AUTO(file) FILE *cgroups = procfs_open(root, "proc/self/cgroup");
    while (cgroups && fgets(line, PATH_MAX, cgroups)) {
        /* "number:controllers:path" */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && has_controller(controllers, controller))
            return strsep(&rest, "\n");
    }
    return NULL;
}

/*
 * The lowest limit of the cgroup and its ancestors. Missing folders are skipped, since a container
 * may have its own cgroup at the mount point although its path names one further down.
 */
static uint64_t tightest_in(const char *root, const char *controller, limit_reader read_limit)
{
    char line[PATH_MAX], *cgroup = find_cgroup(root, controller, line);
    uint64_t tightest = UNLIMITED;
    for (char *end = cgroup ? cgroup + strlen(cgroup) : NULL; end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        /* cgroup v1 has a link named for each controller, even where several share a mount. */
        AUTO_FREE char *directory = text_format("%s" MOUNT "/%s%s", root, controller, cgroup);
        uint64_t limit = directory ? read_limit(directory) : UNLIMITED;
        tightest = MIN(tightest, limit);
    }
    return tightest;
}

static uint64_t tightest_limit(const char *root, const char *controller, limit_reader read_limit,
                               uint64_t most)
{
    uint64_t old = tightest_in(root, controller, read_limit);
    uint64_t unified = tightest_in(root, "", read_limit);
    return MIN(MIN(old, unified), most);
}

unsigned cgroup_cpu_quota(const char *root)
{
    return (unsigned)tightest_limit(root, "cpu", read_cpu_quota, UINT_MAX);
}

uint64_t cgroup_usable_memory(const char *root)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return tightest_limit(root, "memory", read_memory_limit, machine);
}

uint64_t cgroup_available_memory(const char *root)
{
    uint64_t kib = read_keyed(root, "proc/meminfo", "MemAvailable:");
    uint64_t machine = kib == UNLIMITED ? cgroup_usable_memory(root) : kib * KIB;
    return tightest_limit(root, "memory", read_memory_left, machine);
}

uint64_t cgroup_used_memory(const char *root)
{
    /* An ancestor's usage includes its children's, so the minimum is the nearest cgroup's. */
    uint64_t used = tightest_limit(root, "memory", read_memory_used, UNLIMITED);
    return used == UNLIMITED ? 0 : used;
}

uint64_t cgroup_throttled_ns(const char *root)
{
    return UNLIMITED - tightest_limit(root, "cpu", read_throttling, UNLIMITED);
}

char *cgroup_directory(const char *root)
{
    char line[PATH_MAX];
    const char *cgroup = find_cgroup(root, "", line);
    return cgroup ? text_format("%s" MOUNT "%s", root, cgroup) : NULL;
}

int cgroup_write(const char *directory, const char *name, const char *text, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, name);
    if (!path)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return fail(error, errno, "cannot write %s to %s: %m", text, path);
    return 0;
}
