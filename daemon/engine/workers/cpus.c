#include "engine/workers/cpus.h"

#include <dirent.h>
#include <stdlib.h>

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
