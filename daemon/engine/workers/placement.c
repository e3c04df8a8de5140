#include "engine/workers/placement.h"

#include <stdio.h>

#include "common/util.h"

static const struct node *node_of_client(const struct topology *topology, const Wire__Open *request,
                                         bool *confined)
{
    const struct node *first = NULL, *current = NULL;
    *confined = true;
    for (size_t i = 0; i < MIN(request->n_cpus, CPUSET_MAX); i++) {
        const struct node *node = topology_node_of_cpu(topology, request->cpus[i]);
        first = first ?: node;
        if (node && node != first)
            *confined = false;
        if (request->cpus[i] == request->current_cpu)
            current = node;
    }
    return current ?: first;
}

const struct node *placement_choose_node(const struct topology *topology, const char *root,
                                         const Wire__Open *request, char *reason, size_t size)
{
    const Wire__Gpu *gpu = request->gpu;
    const struct node *node;
    const char *source;
    if (gpu &&
        (node = topology_node_of_gpu(topology, root, gpu->pci_bus_id, gpu->numa_node, &source))) {
        snprintf(reason, size, "its GPU is there, says %s", source);
        return node;
    }
    bool confined;
    node = node_of_client(topology, request, &confined);
    snprintf(reason, size, "%s%s", gpu ? "its GPU's node is unknown, and " : "",
             !node      ? "the client's CPUs are unknown"
             : confined ? "the client runs only there"
                        : "the client was running there");
    return node ?: topology->nodes;
}

typedef bool node_test(const struct node *node, const struct share *share);

static const struct node *nearest(const struct topology *topology, const struct share *shares,
                                  const struct node *from, node_test *will_do)
{
    const struct node *best = NULL;
    for (unsigned i = 0; i < topology->node_count; i++) {
        const struct node *node = &topology->nodes[i];
        if (!will_do(node, shares ? &shares[i] : NULL))
            continue;
        if (node == from)
            return node;
        if (!best || from->distances[i] < from->distances[best - topology->nodes])
            best = node;
    }
    return best ?: from;
}

static bool has_memory(const struct node *node, const struct share *share)
{
    return node->memory_bytes > 0;
}

static bool has_cpus(const struct node *node, const struct share *share)
{
    return share && cpuset_count(&share->cpus) > 0;
}

static bool has_workers(const struct node *node, const struct share *share)
{
    return share && share->workers > 0;
}

const struct node *placement_nearest_memory(const struct topology *topology,
                                            const struct node *node)
{
    return nearest(topology, NULL, node, has_memory);
}

const struct node *placement_nearest_cpus(const struct topology *topology,
                                          const struct share *shares, const struct node *node)
{
    return nearest(topology, shares, node, has_cpus);
}

const struct node *placement_nearest_workers(const struct topology *topology,
                                             const struct share *shares, const struct node *node)
{
    return nearest(topology, shares, node, has_workers);
}

void placement_divide_cpus(const struct topology *topology, const struct cpuset *allowed,
                           struct share *shares)
{
    for (unsigned i = 0; i < topology->node_count; i++)
        shares[i] = (struct share){0};
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (!cpuset_has(allowed, cpu))
            continue;
        /* A CPU that came online after the topology was read goes to the first node. */
        const struct node *node = topology_node_of_cpu(topology, cpu) ?: topology->nodes;
        cpuset_add(&shares[node - topology->nodes].cpus, cpu);
    }
}

struct capacity {
    unsigned cores, cpus;
};

/* The node with the lowest cost gets the next worker. The fraction keeps nodes balanced. */
static double cost_of_next_worker(const struct share *share, struct capacity capacity)
{
    if (share->workers < capacity.cores)
        return !share->has_streams + (double)share->workers / capacity.cores;
    if (share->workers < capacity.cpus)
        return 2 + !share->has_streams + (double)share->workers / capacity.cpus;
    return 4 + (double)share->workers / capacity.cpus;
}

void placement_divide_workers(const struct topology *topology, unsigned workers,
                              struct share *shares)
{
    struct capacity capacities[TOPOLOGY_MAX_NODE_ID + 1];
    unsigned count = MIN(topology->node_count, ARRAY_SIZE(capacities));
    for (unsigned i = 0; i < count; i++) {
        struct cpuset cores = topology_one_per_core(topology, &shares[i].cpus);
        capacities[i] = (struct capacity){cpuset_count(&cores), cpuset_count(&shares[i].cpus)};
    }
    for (; workers > 0; workers--) {
        struct share *best = shares;
        double lowest = -1;
        for (unsigned i = 0; i < count; i++) {
            double cost = capacities[i].cpus ? cost_of_next_worker(&shares[i], capacities[i]) : -1;
            if (cost >= 0 && (lowest < 0 || cost < lowest)) {
                best = &shares[i];
                lowest = cost;
            }
        }
        best->workers++;
    }
}

struct cpuset placement_worker_cpus(const struct topology *topology, const struct share *share)
{
    struct cpuset cores = topology_one_per_core(topology, &share->cpus);
    return share->workers <= cpuset_count(&cores) ? cores : share->cpus;
}

bool placement_may_borrow(const struct topology *topology, const struct share *shares,
                          const struct node *home, const struct cpuset *client_cpus)
{
    unsigned own = shares[home - topology->nodes].workers, total = 0, pools = 0;
    for (unsigned i = 0; i < topology->node_count; i++) {
        total += shares[i].workers;
        pools += shares[i].workers > 0;
    }
    struct cpuset at_home;
    CPU_AND_S(sizeof(at_home), at_home.parts, client_cpus->parts, home->cpus.parts);
    unsigned cpus = cpuset_count(client_cpus);
    bool under_half_of_average = 2 * own * pools < total;
    return own < total && (cpuset_count(&at_home) < cpus || own < cpus || under_half_of_average);
}
