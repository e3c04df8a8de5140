/* Which node a stream goes to, and how many workers each node gets. These only decide. */
#pragma once

#include "gpu/topology.h"
#include "proto/channel.h"

/* One node's part of the workers. An array of these is in the topology's order. */
struct share {
    struct cpuset cpus; /* those that the engine may use */
    bool has_streams;
    unsigned workers;
};

/* The GPU's node, else the client's. Writes why, in printable text. */
const struct node *placement_choose_node(const struct topology *topology, const char *root,
                                         const Wire__Open *request, char *reason, size_t size);

/* Each gives `node` itself if that will do, and also if no node will. */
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

/* Where a share's workers run: off each other's SMT siblings, while there are cores enough. */
struct cpuset placement_worker_cpus(const struct topology *topology, const struct share *share);

/* Whether the workers of `home` are too few to be all that a client on `client_cpus` gets. */
bool placement_may_borrow(const struct topology *topology, const struct share *shares,
                          const struct node *home, const struct cpuset *client_cpus);
