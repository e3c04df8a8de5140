/* An NVML that knows one GPU: $NVML_GPU, near the nodes in the bit mask $NVML_NODES. */
#include <stdlib.h>
#include <string.h>

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device);
int nvmlDeviceGetMemoryAffinity(void *device, unsigned words, unsigned long *nodes, unsigned scope);

static int initialized;

int nvmlInit_v2(void)
{
    initialized = 1;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    *device = &initialized;
    return !initialized || strcmp(bus_id, getenv("NVML_GPU") ?: "") != 0;
}

int nvmlDeviceGetMemoryAffinity(void *device, unsigned words, unsigned long *nodes, unsigned scope)
{
    memset(nodes, 0, words * sizeof(*nodes));
    nodes[0] = strtoul(getenv("NVML_NODES") ?: "0", NULL, 0);
    return device != &initialized || scope != 0;
}
