#include <string.h>

#include "client/lib/gpu/driver.h"
#include "client/lib/gpu/gpu.h"

/* By number, since older headers lack them. Older drivers refuse them. */
#define ATTRIBUTE_MPS_ENABLED 133
#define ATTRIBUTE_HOST_NUMA_ID 134

static int attribute_or(CUdevice device, int attribute, int fallback)
{
    int value;
    return driver.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value
                                                                                  : fallback;
}

static const char *find_ipc_obstacle(CUdevice device)
{
    if (attribute_or(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, -1) != CU_COMPUTEMODE_DEFAULT)
        return "the GPU is in exclusive mode";
    if (attribute_or(device, ATTRIBUTE_MPS_ENABLED, 0))
        return "the GPU is shared through MPS, where the engine's death could harm its other users";
    return NULL;
}

static int resolve_ordinal(int *ordinal, struct error *error)
{
    int count = 0;
    if (driver_check(driver.cuDeviceGetCount(&count), "count the GPUs", error) < 0)
        return error->code;
    if (*ordinal == -1) {
        CUcontext context = NULL;
        CUdevice current = 0;
        CUresult result = driver.cuCtxGetCurrent(&context);
        if (result == CUDA_SUCCESS && context)
            result = driver.cuCtxGetDevice(&current);
        if (driver_check(result, "find the current GPU", error) < 0)
            return error->code;
        *ordinal = current;
    }
    if (*ordinal < 0 || *ordinal >= count)
        return fail(error, EINVAL, "there is no cuda:%d, as this process sees %d GPUs", *ordinal,
                    count);
    return 0;
}

int gpu_identify(int ordinal, struct gpu_identity *gpu, struct error *error)
{
    if (driver_load(error) < 0 || resolve_ordinal(&ordinal, error) < 0)
        return error->code;
    *gpu = (struct gpu_identity){.ordinal = ordinal};
    CUdevice device = 0;
    CUuuid uuid = {0};
    size_t total = 0;
    CUresult result = driver.cuDeviceGet(&device, ordinal);
    result = result ?: driver.cuDeviceGetUuid(&uuid, device);
    result = result ?: driver.cuDeviceGetName(gpu->name, sizeof(gpu->name), device);
    result = result ?: driver.cuDeviceGetPCIBusId(gpu->pci_bus_id, sizeof(gpu->pci_bus_id), device);
    result = result ?: driver.cuDeviceTotalMem(&total, device);
    if (driver_check(result, "identify the GPU", error) < 0)
        return error->code;
    memcpy(gpu->uuid, uuid.bytes, sizeof(gpu->uuid));
    gpu->total_bytes = total;
    gpu->numa_node = attribute_or(device, ATTRIBUTE_HOST_NUMA_ID, -1);
    gpu->ipc_obstacle = find_ipc_obstacle(device);
    return 0;
}
