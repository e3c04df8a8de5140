/* Reads NUMA nodes and CPU cores from sysfs. */
#include "host/topology.h"

#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "host/kernel_files.h"

/* What ACPI assumes where a machine gives no distances. */
#define LOCAL_DISTANCE 10
#define REMOTE_DISTANCE 20

const char *topology_root(void)
{
    return secure_getenv("FEEDD_SYSFS_ROOT") ?: "";
}

static int number_after(const char *path, const char *prefix)
{
    unsigned long number = strtoul(strrchr(path, '/') + 1 + strlen(prefix), NULL, 10);
    return (int)MIN(number, INT32_MAX);
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static uint64_t read_memory(const char *directory)
{
    AUTO_FREE char *text = sysfs_text(directory, "meminfo");
    const char *total = text ? strstr(text, "MemTotal:") : NULL;
    return total ? strtoull(total + strlen("MemTotal:"), NULL, 10) * KIB : 0;
}

static int read_node(struct topology *topology, unsigned index, const char *directory)
{
    struct node *node = &topology->nodes[index];
    node->id = number_after(directory, "node");
    node->memory_bytes = read_memory(directory);
    node->cpus = sysfs_cpus(directory, "cpulist");
    if (!(node->distances = calloc(topology->node_count, sizeof(*node->distances))))
        return -ENOMEM;
    AUTO_FREE char *text = sysfs_text(directory, "distance");
    char *next = text;
    for (unsigned i = 0; i < topology->node_count; i++) {
        unsigned distance = next ? (unsigned)strtoul(next, &next, 10) : 0;
        node->distances[i] = distance ?: i == index ? LOCAL_DISTANCE : REMOTE_DISTANCE;
    }
    return 0;
}

static int assume_one_node(struct topology *topology, const char *root)
{
    struct node *node = topology->nodes;
    node->cpus = sysfs_cpus(root, "sys/devices/system/cpu/online");
    if (cpuset_count(&node->cpus) == 0)
        cpuset_add_affinity(&node->cpus, 0);
    node->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (!(node->distances = malloc(sizeof(*node->distances))))
        return -ENOMEM;
    node->distances[0] = LOCAL_DISTANCE;
    return 0;
}

static void read_cores(struct topology *topology, const char *root)
{
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        double lowest = cpu;
        if (topology_node_of_cpu(topology, cpu)) {
            char name[80];
            snprintf(name, sizeof(name),
                     "sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu);
            lowest = sysfs_number(root, name, cpu);
        }
        topology->core_of[cpu] = (uint16_t)(lowest >= 0 && lowest < cpu ? lowest : cpu);
    }
}

int topology_read_nodes(struct topology *topology, const char *root)
{
    AUTO(sysfs_paths) glob_t paths = sysfs_find(root, "sys/devices/system/node/node[0-9]*");
    if (!(topology->nodes = calloc(MAX(paths.gl_pathc, 1), sizeof(*topology->nodes))))
        return -ENOMEM;
    topology->node_count = MAX(paths.gl_pathc, 1);
    int result = 0;
    if (paths.gl_pathc == 0)
        result = assume_one_node(topology, root);
    else
        qsort(paths.gl_pathv, paths.gl_pathc, sizeof(*paths.gl_pathv), by_version);
    for (unsigned i = 0; result == 0 && i < paths.gl_pathc; i++)
        result = read_node(topology, i, paths.gl_pathv[i]);
    read_cores(topology, root);
    return result;
}

void topology_cleanup(struct topology *topology)
{
    for (unsigned i = 0; i < topology->node_count; i++)
        free(topology->nodes[i].distances);
    free(topology->nodes);
    free(topology->gpus.items);
    free(topology->drives.items);
}

const struct node *topology_node(const struct topology *topology, int id)
{
    for (unsigned i = 0; i < topology->node_count; i++) {
        if (topology->nodes[i].id == id)
            return &topology->nodes[i];
    }
    return NULL;
}

const struct node *topology_node_of_cpu(const struct topology *topology, unsigned cpu)
{
    for (unsigned i = 0; i < topology->node_count; i++) {
        if (cpuset_has(&topology->nodes[i].cpus, cpu))
            return &topology->nodes[i];
    }
    return NULL;
}

struct cpuset topology_one_per_core(const struct topology *topology, const struct cpuset *cpus)
{
    struct cpuset chosen = {0}, cores = {0};
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (cpuset_has(cpus, cpu) && !cpuset_has(&cores, topology->core_of[cpu])) {
            cpuset_add(&cores, topology->core_of[cpu]);
            cpuset_add(&chosen, cpu);
        }
    }
    return chosen;
}

char *cpu_list_format(const struct cpuset *cpus)
{
    char text[32 * KIB] = ""; /* room for every other CPU */
    size_t used = 0;
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (!cpuset_has(cpus, cpu))
            continue;
        unsigned first = cpu;
        while (cpuset_has(cpus, cpu + 1))
            cpu++;
        used += snprintf(text + used, sizeof(text) - used, "%s%u", used ? "," : "", first);
        if (cpu > first)
            used += snprintf(text + used, sizeof(text) - used, "-%u", cpu);
    }
    return strdup(text);
}
