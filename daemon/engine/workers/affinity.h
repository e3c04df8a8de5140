/* Ties threads to CPUs and pages to NUMA nodes, as far as a container allows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/cpuset.h"

#define PAGE_SAMPLES 128

struct page_census {
    uint32_t nodes[PAGE_SAMPLES], counts[PAGE_SAMPLES];
    size_t node_count; /* 0 if the kernel will not say */
};

/* Moves every thread of this process. CPUs that its cpuset forbids are ignored. */
void cpus_confine_process(const struct cpuset *cpus);

/* Prefers `node` for the calling thread's new pages. -1 restores the default policy. */
void pages_prefer(int node);

/* Samples a mapping evenly, and counts the pages that this process has touched. */
void pages_count(const void *base, size_t size, struct page_census *census);
