#include "host/nvml_use.h"

#include <stdio.h>

#include "common/dynamic.h"
#include "common/util.h"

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
    static void *library;
    library = library ?: dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    return library && !dynamic_bind(library, symbols, ARRAY_SIZE(symbols)) && nvml.init() == 0;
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
