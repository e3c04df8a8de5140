#include "engine/cpus.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"

void cpus_confine_process(const struct cpuset *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread > 0)
            sched_setaffinity(thread, sizeof(*cpus), cpus->parts);
    }
    closedir(threads);
}

static void file_cleanup(FILE **file)
{
    if (*file)
        fclose(*file);
}

static FILE *open_in(const char *directory, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, name);
    return path ? fopen(path, "re") : NULL;
}

/* The number at `index` on a file's first line. 0 if there is none, as for "max". */
static long long read_number(const char *directory, const char *name, unsigned index)
{
    AUTO(file) FILE *file = open_in(directory, name);
    char line[64], *next = line;
    if (!file || !fgets(line, sizeof(line), file))
        return 0;
    long long number = 0;
    for (unsigned i = 0; i <= index; i++)
        number = strtoll(next, &next, 10);
    return number;
}

static unsigned quota_of(const char *directory)
{
    long long quota = read_number(directory, "cpu.max", 0);
    long long period = read_number(directory, "cpu.max", 1);
    if (quota <= 0) {
        quota = read_number(directory, "cpu.cfs_quota_us", 0);
        period = read_number(directory, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (unsigned)MIN(div_round_up(quota, period), UINT_MAX)
                                   : UINT_MAX;
}

/*
 * A container may see its own cgroup at the mount point while its path names one further down.
 * Trying every ancestor, there or not, covers that too.
 */
static unsigned tightest_quota(const char *mount, char *cgroup)
{
    unsigned tightest = UINT_MAX;
    for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        AUTO_FREE char *directory = text_format("%s%s", mount, cgroup);
        unsigned quota = directory ? quota_of(directory) : UINT_MAX;
        tightest = MIN(tightest, quota);
    }
    return tightest;
}

static bool lists_cpu(char *controllers)
{
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    }
    return false;
}

unsigned cpus_quota(const char *root)
{
    AUTO(file) FILE *cgroups = open_in(root, "proc/self/cgroup");
    unsigned tightest = UINT_MAX;
    char line[PATH_MAX];
    while (cgroups && fgets(line, sizeof(line), cgroups)) {
        /* "number:controllers:path". Version 2 names no controllers. */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !lists_cpu(controllers)))
            continue;
        /* Version 1 has a link of this name, however the mount orders its controllers. */
        AUTO_FREE char *mount = text_format("%s/sys/fs/cgroup%s", root, *controllers ? "/cpu" : "");
        unsigned quota = mount ? tightest_quota(mount, strsep(&rest, "\n")) : UINT_MAX;
        tightest = MIN(tightest, quota);
    }
    return tightest;
}
