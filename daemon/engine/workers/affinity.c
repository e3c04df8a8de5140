#include "engine/workers/affinity.h"

#include <dirent.h>
#include <numaif.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/nodemask.h"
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

void pages_prefer(int node)
{
    struct nodemask mask = nodemask_of((unsigned)node);
    if (node < 0 || set_mempolicy(MPOL_PREFERRED, mask.words, NODEMASK_SYSCALL_BITS) < 0)
        set_mempolicy(MPOL_DEFAULT, NULL, 0);
}

static void count_page(struct page_census *census, uint32_t node)
{
    size_t i = 0;
    while (i < census->node_count && census->nodes[i] != node)
        i++;
    census->node_count = MAX(census->node_count, i + 1);
    census->nodes[i] = node;
    census->counts[i]++;
}

void pages_count(const void *base, size_t size, struct page_census *census)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE), pages = size / page_size;
    size_t samples = MIN(pages, PAGE_SAMPLES);
    void *addresses[PAGE_SAMPLES];
    int nodes[PAGE_SAMPLES];
    for (size_t i = 0; i < samples; i++)
        addresses[i] = (char *)base + i * pages / samples * page_size;
    *census = (struct page_census){0};
    /* With no destinations, this only asks. */
    if (move_pages(0, samples, addresses, NULL, nodes, 0) < 0)
        return;
    for (size_t i = 0; i < samples; i++) {
        if (nodes[i] >= 0)
            count_page(census, (uint32_t)nodes[i]);
    }
}
