#include "engine/workers/pools.h"

#include "common/util.h"
#include "host/cgroup.h"

static unsigned index_of(const struct pools *pools, const struct node *node)
{
    return (unsigned)(node - pools->topology.nodes);
}

static int init_site(struct pools *pools, unsigned index, const struct reader_backend *backend)
{
    struct site *site = &pools->sites[index];
    const struct cpuset *cpus = &pools->topology.nodes[index].cpus;
    pool_init(&site->pool, &pools->scheduler, index, backend);
    if (!(site->node_cpus = calloc(cpuset_count(cpus) + 1, sizeof(*site->node_cpus))))
        return -ENOMEM;
    for (unsigned cpu = 0, count = 0; cpu < CPUSET_MAX; cpu++) {
        if (cpuset_has(cpus, cpu))
            site->node_cpus[count++] = cpu;
    }
    return 0;
}

int pools_new(const struct reader_backend *backend, struct pools **created, struct error *error)
{
    AUTO(pools) struct pools *pools = calloc(1, sizeof(*pools));
    if (!pools || topology_read_nodes(&pools->topology, topology_root()) < 0)
        return fail_no_memory(error);
    scheduler_init(&pools->scheduler);
    unsigned count = pools->topology.node_count, with_cpus = 0;
    pools->sites = calloc(count, sizeof(*pools->sites));
    pools->shares = calloc(count, sizeof(*pools->shares));
    pools->statuses = calloc(count, sizeof(void *));
    if (!pools->sites || !pools->shares || !pools->statuses)
        return fail_no_memory(error);
    size_t large_images = cgroup_usable_memory("") / 4;
    for (unsigned i = 0; i < count; i++) {
        if (init_site(pools, i, backend) < 0)
            return fail_no_memory(error);
        pools->sites[i].pool.most_for_large_images = large_images / count;
        with_cpus += cpuset_count(&pools->topology.nodes[i].cpus) > 0;
    }
    pools->several = with_cpus > 1;
    *created = TAKE(pools);
    return 0;
}

void pools_free(struct pools *pools)
{
    if (!pools)
        return;
    for (unsigned i = 0; pools->sites && i < pools->topology.node_count; i++) {
        pool_cleanup(&pools->sites[i].pool);
        free(pools->sites[i].cpu_list);
        free(pools->sites[i].node_cpus);
    }
    free(pools->sites);
    free(pools->shares);
    free(pools->statuses);
    topology_cleanup(&pools->topology);
    free(pools);
}

void pools_admit(struct pools *pools, struct place *place, const Wire__Open *request,
                 const struct cpuset *client_cpus, struct turn *turn)
{
    place->node = placement_choose_node(&pools->topology, topology_root(), request, place->reason,
                                        sizeof(place->reason));
    pools->sites[index_of(pools, place->node)].streams++;
    place->client_cpus = client_cpus;
    place->turn = turn;
    LIST_INSERT_HEAD(&pools->places, place, link);
}

void pools_dismiss(struct pools *pools, struct place *place)
{
    if (!place->node)
        return;
    pools->sites[index_of(pools, TAKE(place->node))].streams--;
    LIST_REMOVE(place, link);
}

unsigned pools_workers(const struct pools *pools)
{
    unsigned workers = 0;
    for (unsigned i = 0; i < pools->topology.node_count; i++)
        workers += pools->sites[i].pool.workers;
    return workers;
}

static void divide(struct pools *pools, const struct cpuset *allowed, unsigned workers)
{
    const struct topology *topology = &pools->topology;
    placement_divide_cpus(topology, allowed, pools->shares);
    for (unsigned i = 0; i < topology->node_count; i++) {
        const struct node *node =
            placement_nearest_cpus(topology, pools->shares, &topology->nodes[i]);
        pools->shares[index_of(pools, node)].has_streams |= pools->sites[i].streams > 0;
    }
    placement_divide_workers(topology, MIN(workers, MAX_WORKERS), pools->shares);
}

/* Adds workers to a pool. They inherit this thread's CPUs and memory policy, so set those first. */
static int grow(struct pools *pools, unsigned index, const struct cpuset *allowed,
                struct error *error)
{
    struct pool *pool = &pools->sites[index].pool;
    const struct share *share = &pools->shares[index];
    if (!pools->several || pool->workers >= share->workers)
        return pool_grow(pool, share->workers, error);
    sched_setaffinity(0, sizeof(share->cpus), share->cpus.parts);
    pages_prefer(placement_nearest_memory(&pools->topology, &pools->topology.nodes[index])->id);
    int result = pool_grow(pool, share->workers, error);
    pages_prefer(-1);
    sched_setaffinity(0, sizeof(*allowed), allowed->parts);
    return result;
}

static void confine(struct pools *pools, unsigned index, const struct cpuset *allowed)
{
    struct site *site = &pools->sites[index];
    const struct share *share = &pools->shares[index];
    struct cpuset cpus = *allowed;
    if (pools->several && cpuset_count(&share->cpus) > 0)
        cpus = placement_worker_cpus(&pools->topology, share);
    if (pools->several)
        pool_confine(&site->pool, &cpus);
    free(site->cpu_list);
    site->cpu_list = cpu_list_format(&cpus);
}

static void direct(struct pools *pools, struct place *place)
{
    const struct topology *topology = &pools->topology;
    place->home = placement_nearest_workers(topology, pools->shares, place->node);
    scheduler_direct(
        &pools->scheduler, place->turn, index_of(pools, place->home),
        placement_may_borrow(topology, pools->shares, place->home, place->client_cpus));
}

/* Directs the new streams, and the others too if a pool has changed its size. */
static void direct_streams(struct pools *pools)
{
    bool resized = false;
    for (struct site *site = pools->sites; site < pools->sites + pools->topology.node_count;
         site++) {
        resized |= site->directed_workers != site->pool.workers;
        site->directed_workers = site->pool.workers;
    }
    for (struct place *place = LIST_FIRST(&pools->places); place && (resized || !place->home);
         place = LIST_NEXT(place, link))
        direct(pools, place);
}

int pools_arrange(struct pools *pools, unsigned workers, struct error *error)
{
    struct cpuset allowed = {0};
    cpuset_add_affinity(&allowed, 0);
    divide(pools, &allowed, workers);
    int result = 0;
    for (unsigned i = 0; result == 0 && i < pools->topology.node_count; i++)
        result = grow(pools, i, &allowed, error);
    for (unsigned i = 0; i < pools->topology.node_count; i++) {
        /* Shrink a pool only after the other pools have grown. */
        if (result == 0 && pools->several)
            pool_shrink(&pools->sites[i].pool, pools->shares[i].workers);
        pools->shares[i].workers = pools->sites[i].pool.workers;
        confine(pools, i, &allowed);
    }
    direct_streams(pools);
    return result;
}

Wire__RingPlacement *pools_place_ring(const struct pools *pools, struct place *place)
{
    if (!pools->several)
        return NULL;
    const struct node *node = placement_nearest_memory(&pools->topology, place->node);
    wire__ring_placement__init(&place->ring);
    place->ring.node = (uint32_t)node->id;
    place->ring.n_cpus = cpuset_count(&node->cpus);
    place->ring.cpus = pools->sites[index_of(pools, node)].node_cpus;
    return &place->ring;
}

void pools_describe(struct pools *pools, Wire__EngineStatus *status)
{
    status->workers = pools_workers(pools);
    status->pools = pools->statuses;
    for (unsigned i = 0; i < pools->topology.node_count; i++) {
        struct site *site = &pools->sites[i];
        wire__pool_status__init(&site->status);
        site->status.node = (uint32_t)pools->topology.nodes[i].id;
        site->status.workers = site->pool.workers;
        site->status.cpus = site->cpu_list ?: "";
        if (site->pool.workers > 0)
            status->pools[status->n_pools++] = &site->status;
    }
}

void pools_describe_stream(const struct pools *pools, struct place *place,
                           Wire__StreamStatus *status)
{
    if (!place->home)
        return;
    Wire__StreamPlacement *placement = status->placement = &place->status;
    wire__stream_placement__init(placement);
    placement->node = (uint32_t)place->node->id;
    placement->reason = place->reason;
    placement->workers_node = (uint32_t)place->home->id;
    placement->ring_node = (uint32_t)placement_nearest_memory(&pools->topology, place->node)->id;
    placement->may_borrow = place->turn->may_borrow;
    placement->borrowed_rows = place->turn->borrowed_rows;
    if (!place->turn->stream)
        return;
    pages_count(stream_ring(place->turn->stream), status->ring_bytes, &place->pages);
    placement->n_page_nodes = placement->n_page_counts = place->pages.node_count;
    placement->page_nodes = place->pages.nodes;
    placement->page_counts = place->pages.counts;
}
