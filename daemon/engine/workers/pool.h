/* One NUMA node's workers, in worker groups. It belongs to the thread that runs the event loop. */
#pragma once

#include "base/control.h"
#include "engine/workers/worker_group.h"

struct pool {
    struct scheduler *scheduler;
    unsigned number; /* by which the scheduler knows it */
    struct budget large_images;
    size_t most_for_large_images; /* the cap on that budget's size */
    const struct reader_backend *backend;
    struct worker_group *groups[MAX_WORKERS / GROUP_MAX_WORKERS];
    unsigned group_count, workers;
};

void pool_init(struct pool *pool, struct scheduler *scheduler, unsigned number,
               const struct reader_backend *backend);

/* Waits for the rows that have been claimed. */
void pool_cleanup(struct pool *pool);

/* Adds workers until there are `workers`. On failure, those that did start stay. */
int pool_grow(struct pool *pool, unsigned workers, struct error *error);

/* Parks workers until `workers` are left. Does not wait. */
void pool_shrink(struct pool *pool, unsigned workers);

void pool_confine(struct pool *pool, const struct cpuset *cpus);
