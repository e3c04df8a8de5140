/* Decides a stream's NUMA node, and how many workers each node gets. No side effects. */
#pragma once

#include "host/topology.h"
#include "proto/channel.h"

/* One node's part of the workers. An array of these is in the topology's order. */
struct share {
    struct cpuset cpus; /* those that the engine may use */
    bool has_streams;
    unsigned workers;
};

/* Returns the GPU's node, or else the client's, and writes a printable `reason`. */
const struct node *placement_choose_node(const struct topology *topology, const char *root,
                                         const Wire__Open *request, char *reason, size_t size);

/* The nearest node with memory, CPUs or workers: `node` itself if it qualifies or none does. */
const struct node *placement_nearest_memory(const struct topology *topology,
                                            const struct node *node);
const struct node *placement_nearest_cpus(const struct topology *topology,
                                          const struct share *shares, const struct node *node);
const struct node *placement_nearest_workers(const struct topology *topology,
                                             const struct share *shares, const struct node *node);

/* Starts the shares afresh, each with its node's part of `allowed`. */
void placement_divide_cpus(const struct topology *topology, const struct cpuset *allowed,
                           struct share *shares);

/* Physical cores come before SMT siblings, and within each, nodes with streams come first. */
void placement_divide_workers(const struct topology *topology, unsigned workers,
                              struct share *shares);

/* The CPUs for a share's workers: one for each core if that is enough, else all of them. */
struct cpuset placement_worker_cpus(const struct topology *topology, const struct share *share);

/* Whether a client on `client_cpus` may use other nodes' workers, since `home` has too few. */
bool placement_may_borrow(const struct topology *topology, const struct share *shares,
                          const struct node *home, const struct cpuset *client_cpus);
