/* A pool for each NUMA node, and the streams placed on them. For the event loop's thread. */
#pragma once

#include "engine/workers/affinity.h"
#include "engine/workers/placement.h"
#include "engine/workers/pool.h"

/* Where one stream is. Starts zeroed. */
struct place {
    const struct node *node; /* NULL until it is admitted */
    const struct node *home; /* whose workers serve it; NULL until the pools are arranged */
    char reason[96];
    const struct cpuset *client_cpus;
    struct turn *turn;
    LIST_ENTRY(place) link;

    /* Storage that outgoing messages point into. */
    Wire__RingPlacement ring;
    Wire__StreamPlacement status;
    struct page_census pages;
};

/* A node's pool, and storage that outgoing messages point into. */
struct site {
    struct pool pool;
    size_t streams;            /* that were admitted to this node */
    unsigned directed_workers; /* the pool's size when the streams were last directed */
    Wire__PoolStatus status;
    char *cpu_list;
    uint32_t *node_cpus;
};

struct pools {
    struct topology topology;
    bool several; /* over one node has CPUs; if not, nothing is pinned or bound */
    struct scheduler scheduler;
    struct site *sites; /* in the topology's order, as are the next two */
    struct share *shares;
    Wire__PoolStatus **statuses;
    LIST_HEAD(, place) places; /* newest first */
};

int pools_new(const struct reader_backend *backend, struct pools **created, struct error *error);

/* Waits for the rows that have been claimed. */
void pools_free(struct pools *pools);
DEFINE_AUTO(pools)

/* Chooses the stream's node. Borrows `client_cpus` and `turn`. Arrange the pools next. */
void pools_admit(struct pools *pools, struct place *place, const Wire__Open *request,
                 const struct cpuset *client_cpus, struct turn *turn);
void pools_dismiss(struct pools *pools, struct place *place);

/*
 * Divides `workers` among the nodes of the calling thread's CPUs, and assigns each stream to a
 * pool. On failure, the workers that did start serve all streams.
 */
int pools_arrange(struct pools *pools, unsigned workers, struct error *error);

unsigned pools_workers(const struct pools *pools);

/* For Opened. NULL if the ring may be anywhere. */
Wire__RingPlacement *pools_place_ring(const struct pools *pools, struct place *place);

/* `status` borrows from the pools. Call stream_describe() before pools_describe_stream(). */
void pools_describe(struct pools *pools, Wire__EngineStatus *status);
void pools_describe_stream(const struct pools *pools, struct place *place,
                           Wire__StreamStatus *status);
