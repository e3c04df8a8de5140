/* The CUDA driver, loaded at run time so that it works beside any framework's CUDA, or none. */
#pragma once

#include <cuda.h>

#include "common/dynamic.h"
#include "common/error.h"

#define DRIVER_FUNCTIONS(X)       \
    X(cuCtxGetDevice)             \
    X(cuCtxPopCurrent)            \
    X(cuCtxPushCurrent)           \
    X(cuCtxGetCurrent)            \
    X(cuCtxSynchronize)           \
    X(cuDeviceGet)                \
    X(cuDeviceGetAttribute)       \
    X(cuDeviceGetCount)           \
    X(cuDeviceGetName)            \
    X(cuDeviceGetPCIBusId)        \
    X(cuDeviceGetUuid)            \
    X(cuDevicePrimaryCtxGetState) \
    X(cuDevicePrimaryCtxRelease)  \
    X(cuDevicePrimaryCtxRetain)   \
    X(cuDeviceTotalMem)           \
    X(cuDriverGetVersion)         \
    X(cuEventCreate)              \
    X(cuEventDestroy)             \
    X(cuEventQuery)               \
    X(cuEventRecord)              \
    X(cuEventSynchronize)         \
    X(cuGetErrorName)             \
    X(cuGetErrorString)           \
    X(cuInit)                     \
    X(cuIpcGetMemHandle)          \
    X(cuLaunchKernel)             \
    X(cuMemAlloc)                 \
    X(cuMemAllocHost)             \
    X(cuMemFree)                  \
    X(cuMemFreeHost)              \
    X(cuMemGetInfo)               \
    X(cuMemHostRegister)          \
    X(cuMemHostUnregister)        \
    X(cuMemcpyDtoDAsync)          \
    X(cuMemcpyDtoH)               \
    X(cuMemcpyDtoHAsync)          \
    X(cuMemcpyHtoD)               \
    X(cuMemcpyHtoDAsync)          \
    X(cuModuleGetFunction)        \
    X(cuModuleLoadData)           \
    X(cuModuleUnload)             \
    X(cuStreamCreate)             \
    X(cuStreamDestroy)            \
    X(cuStreamIsCapturing)        \
    X(cuStreamQuery)              \
    X(cuStreamSynchronize)        \
    X(cuThreadExchangeStreamCaptureMode)

/* Valid once driver_load() has succeeded. */
extern struct driver {
    DRIVER_FUNCTIONS(DYNAMIC_MEMBER)
    CUresult (*record_context)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
} driver;

/* Fails with -EINVAL where there is no driver or no GPU. */
int driver_load(struct error *error);

/* 0, or -ENOMEM or -ENODEV with a text such as "cannot <action>: <CUDA's words>". */
int driver_check(CUresult result, const char *action, struct error *error);

/*
 * While in scope, makes a context current and relaxes this thread's capture mode, so that our calls
 * are allowed during a graph capture. None of them touches a stream that is being captured.
 */
struct driver_scope {
    CUresult result;
    CUstreamCaptureMode mode;
    int steps_taken;
};

struct driver_scope driver_enter(CUcontext context);
void driver_scope_cleanup(struct driver_scope *scope);

/* Device addresses cross the public API as pointers, as in DLPack. */
static inline void *device_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}
