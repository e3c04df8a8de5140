/* The CUDA runtime, loaded on first use, so that the daemon also runs on machines without CUDA. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "common/dynamic.h"
#include "common/error.h"

#define RUNTIME_FUNCTIONS(X)     \
    X(cudaDeviceGetAttribute)    \
    X(cudaDeviceReset)           \
    X(cudaEventCreateWithFlags)  \
    X(cudaEventDestroy)          \
    X(cudaEventRecord)           \
    X(cudaEventSynchronize)      \
    X(cudaFree)                  \
    X(cudaGetDeviceCount)        \
    X(cudaGetDeviceProperties)   \
    X(cudaGetErrorName)          \
    X(cudaGetErrorString)        \
    X(cudaHostRegister)          \
    X(cudaHostUnregister)        \
    X(cudaIpcCloseMemHandle)     \
    X(cudaIpcOpenMemHandle)      \
    X(cudaMalloc)                \
    X(cudaMemcpyAsync)           \
    X(cudaSetDevice)             \
    X(cudaStreamCreateWithFlags) \
    X(cudaStreamDestroy)         \
    X(cudaStreamSynchronize)

/* Valid once runtime_load() has succeeded. */
extern struct runtime {
    RUNTIME_FUNCTIONS(DYNAMIC_MEMBER)
} runtime;

int runtime_load(struct error *error);

/* Returns 0, or an error code as in import.h with the text "the engine cannot <action>: ...". */
int runtime_check(cudaError_t result, const char *action, struct error *error);

/*
 * Counts the users of each GPU's CUDA context, which takes hundreds of MiB and is freed when
 * unused.
 */

#define MAX_GPUS 64

/* Makes the GPU this thread's current device, and adds a user. Fails as runtime_check() does. */
int context_enter(int ordinal, struct error *error);

/*
 * Removes a user of the GPU, which must be this thread's current device. Returns true if that
 * destroyed the context, and with it all memory opened or pinned there.
 */
bool context_leave(int ordinal);
