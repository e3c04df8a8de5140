#include "host/topology_nvml.h"

#include <pthread.h>
#include <stdbool.h>

#include "common/dynamic.h"
#include "common/util.h"
#include "host/topology.h"

#define AFFINITY_SCOPE_NODE 0
#define WORD_BITS (8 * sizeof(unsigned long))

/* Declared here, since NVML's header is not among CUDA's. Each returns 0 for success. */
static struct {
    int (*init)(void);
    int (*find_device)(const char *bus_id, void **device);
    /* nvmlDeviceGetNumaNodeId would give the node of the GPU's own memory instead. */
    int (*memory_affinity)(void *device, unsigned words, unsigned long *nodes, unsigned scope);
    bool usable;
} nvml;

static void load(void)
{
    const struct dynamic_symbol symbols[] = {
        {"nvmlInit_v2", &nvml.init},
        {"nvmlDeviceGetHandleByPciBusId_v2", &nvml.find_device},
        {"nvmlDeviceGetMemoryAffinity", &nvml.memory_affinity},
    };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    nvml.usable =
        library && !dynamic_bind(library, symbols, ARRAY_SIZE(symbols)) && nvml.init() == 0;
}

int nvml_node_of_gpu(const char *address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    void *device;
    unsigned long nodes[(TOPOLOGY_MAX_NODE_ID + 1) / WORD_BITS] = {0};
    if (!nvml.usable || nvml.find_device(address, &device) != 0 ||
        nvml.memory_affinity(device, ARRAY_SIZE(nodes), nodes, AFFINITY_SCOPE_NODE) != 0)
        return -1;
    int found = -1, count = 0;
    for (int id = 0; id <= TOPOLOGY_MAX_NODE_ID; id++) {
        if (nodes[id / WORD_BITS] >> id % WORD_BITS & 1) {
            found = id;
            count++;
        }
    }
    return count == 1 ? found : -1;
}
