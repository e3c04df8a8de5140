#include "host/nvml.h"

#include <pthread.h>
#include <stdio.h>

#include "common/dynamic.h"
#include "common/util.h"

#define AFFINITY_SCOPE_NODE 0
#define WORD_BITS (8 * sizeof(unsigned long))

/* Declared here, since NVML's header is not among CUDA's. */
struct nvml_pci_info {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml_utilization {
    unsigned kernels_percent, memory_percent;
};

/* Each returns 0 for success. */
static struct {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count_devices)(unsigned *count);
    int (*get_device)(unsigned index, void **device);
    int (*get_pci_info)(void *device, struct nvml_pci_info *info);
    int (*get_utilization)(void *device, struct nvml_utilization *utilization);
} nvml;

static bool bind_symbols(const struct dynamic_symbol *symbols, size_t count)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    return library && !dynamic_bind(library, symbols, count);
}

bool nvml_use_open(void)
{
    const struct dynamic_symbol symbols[] = {
        {"nvmlInit_v2", &nvml.init},
        {"nvmlShutdown", &nvml.shutdown},
        {"nvmlDeviceGetCount_v2", &nvml.count_devices},
        {"nvmlDeviceGetHandleByIndex_v2", &nvml.get_device},
        {"nvmlDeviceGetPciInfo_v3", &nvml.get_pci_info},
        {"nvmlDeviceGetUtilizationRates", &nvml.get_utilization},
    };
    return bind_symbols(symbols, ARRAY_SIZE(symbols)) && nvml.init() == 0;
}

void nvml_use_close(void)
{
    nvml.shutdown();
}

static bool sample_device(unsigned index, struct gpu_sample *sample)
{
    void *device;
    struct nvml_pci_info pci;
    struct nvml_utilization use;
    if (nvml.get_device(index, &device) != 0 || nvml.get_pci_info(device, &pci) != 0 ||
        nvml.get_utilization(device, &use) != 0)
        return false;
    snprintf(sample->address, sizeof(sample->address), "%04x:%02x:%02x.0", pci.domain,
             pci.bus & 0xff, pci.device & 0x1f);
    sample->idle_share = (100 - MIN(use.kernels_percent, 100)) / 100.0;
    return true;
}

void nvml_use_sample(struct gpu_samples *samples)
{
    unsigned devices = 0;
    samples->count = 0;
    if (nvml.count_devices(&devices) != 0)
        return;
    for (unsigned index = 0; index < MIN(devices, MAX_SAMPLED_GPUS); index++)
        samples->count += sample_device(index, &samples->items[samples->count]);
}

/* Bound apart from `nvml`, since another thread uses these, and never shuts NVML down. */
static struct {
    int (*init)(void);
    int (*find_device)(const char *bus_id, void **device);
    /* nvmlDeviceGetNumaNodeId would give the node of the GPU's own memory instead. */
    int (*memory_affinity)(void *device, unsigned words, unsigned long *nodes, unsigned scope);
    bool usable;
} locator;

static void load_locator(void)
{
    const struct dynamic_symbol symbols[] = {
        {"nvmlInit_v2", &locator.init},
        {"nvmlDeviceGetHandleByPciBusId_v2", &locator.find_device},
        {"nvmlDeviceGetMemoryAffinity", &locator.memory_affinity},
    };
    locator.usable = bind_symbols(symbols, ARRAY_SIZE(symbols)) && locator.init() == 0;
}

int nvml_node_of_gpu(const char *address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locator);
    void *device;
    unsigned long nodes[(TOPOLOGY_MAX_NODE_ID + 1) / WORD_BITS] = {0};
    if (!locator.usable || locator.find_device(address, &device) != 0 ||
        locator.memory_affinity(device, ARRAY_SIZE(nodes), nodes, AFFINITY_SCOPE_NODE) != 0)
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
