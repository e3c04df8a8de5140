/* The machine as sysfs describes it: NUMA nodes, cores, GPUs and NVMe drives. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/cpuset.h"

#define TOPOLOGY_MAX_NODE_ID 1023
#define PCI_ADDRESS_SIZE 20

struct node {
    int id;
    uint64_t memory_bytes;
    struct cpuset cpus;
    unsigned *distances; /* to each node, in the topology's order */
};

struct pci_device {
    char address[PCI_ADDRESS_SIZE];
    char switch_address[PCI_ADDRESS_SIZE]; /* of the switch nearest the CPU; empty for none */
    char name[32], model[128];             /* drives only; escaped for printing */
    int node;                              /* NUMA node id, or -1 */
    double speed, max_speed;               /* in GT/s; speeds and widths are 0 if unknown */
    unsigned width, max_width;
};

struct pci_devices {
    struct pci_device *items; /* sorted by address */
    size_t count, capacity;
};

struct topology {
    struct node *nodes; /* sorted by id; at least one */
    unsigned node_count;
    uint16_t core_of[CPUSET_MAX]; /* each CPU's lowest SMT sibling */
    struct pci_devices gpus, drives;
};

/* The prefix for "/sys" and "/proc" paths: "", or $FEEDD_SYSFS_ROOT to read a copy. */
const char *topology_root(void);

/* Both return 0 or -ENOMEM. If sysfs has no NUMA nodes, all CPUs are put on node 0. */
int topology_read_nodes(struct topology *topology, const char *root);
int topology_read_devices(struct topology *topology, const char *root);
void topology_cleanup(struct topology *topology);

/* NULL if there is none. */
const struct node *topology_node(const struct topology *topology, int id);
const struct node *topology_node_of_cpu(const struct topology *topology, unsigned cpu);

/* One of `cpus` for each physical core among them. */
struct cpuset topology_one_per_core(const struct topology *topology, const struct cpuset *cpus);

/*
 * The NUMA node of the GPU with this bus id, in CUDA's or the kernel's format. Tries sysfs, then
 * `cuda_node`, then NVML, and sets `*source` to the one that answered. NULL if none does.
 */
const struct node *topology_node_of_gpu(const struct topology *topology, const char *root,
                                        const char *bus_id, int cuda_node, const char **source);

/* Writes a set as the kernel does, "0-3,8", in memory that the caller frees. */
char *cpu_list_format(const struct cpuset *cpus);
