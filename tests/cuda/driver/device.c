/* Questions about devices. None needs a context. */
#include <stdio.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/context.h"
#include "tests/cuda/driver/settings.h"

CUresult cuDriverGetVersion(int *driverVersion)
{
    ENTER(NEEDS_NOTHING);
    *driverVersion = settings.driver_version;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    *count = settings.visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    *uuid = settings.visible[dev].uuid;
    return CUDA_SUCCESS;
}

#ifndef cuDeviceGetUuid /* CUDA 12 has both */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    return cuDeviceGetUuid_v2(uuid, dev);
}
#endif

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    snprintf(name, len, "Simulated GPU %d", settings.visible[dev].index);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    snprintf(pciBusId, len, "%s", settings.visible[dev].bus_id);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    *bytes = settings.memory_bytes;
    return CUDA_SUCCESS;
}

static CUresult answer_since(int version, int answer, int *out)
{
    if (settings.driver_version < version)
        return CUDA_ERROR_INVALID_VALUE;
    *out = answer;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(dev));
    switch ((int)attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        *pi = settings.exclusive ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
        return CUDA_SUCCESS;
    case ATTRIBUTE_HOST_NUMA_ID:
        return answer_since(12020, settings.visible[dev].numa_node, pi);
    case ATTRIBUTE_MPS_ENABLED:
        return answer_since(12030, settings.mps, pi);
    default:
        return violation(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attrib);
    }
}
