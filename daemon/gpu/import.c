#include "gpu/import.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/import_private.h"
#include "gpu/runtime.h"

static_assert(sizeof(cudaIpcMemHandle_t) == GPU_HANDLE_SIZE, "handles cross the wire as bytes");

/* Matches by UUID, since CUDA_VISIBLE_DEVICES gives each process its own ordinals. */
static int find_gpu(const uint8_t *uuid, int *ordinal, struct error *error)
{
    int count = 0;
    if (runtime_check(runtime.cudaGetDeviceCount(&count), "find the GPUs", error) < 0)
        return error->code;
    for (*ordinal = 0; *ordinal < count && *ordinal < MAX_GPUS; ++*ordinal) {
        struct cudaDeviceProp properties;
        if (runtime_check(runtime.cudaGetDeviceProperties(&properties, *ordinal), "identify a GPU",
                          error) < 0)
            return error->code;
        if (memcmp(properties.uuid.bytes, uuid, GPU_UUID_SIZE) == 0)
            return 0;
    }
    return fail(error, ENODEV, "the engine does not see this GPU, as happens under MIG");
}

static int use_gpu(struct import *import, int ordinal, struct error *error)
{
    /* On a GPU in exclusive mode, the daemon's context would lock the trainers out. */
    int mode = cudaComputeModeProhibited;
    if (runtime_check(runtime.cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, ordinal),
                      "read the GPU's compute mode", error) < 0)
        return error->code;
    if (mode != cudaComputeModeDefault)
        return fail(error, ENODEV, "the GPU is in exclusive mode");

    if (context_enter(ordinal, error) < 0)
        return error->code;
    import->ordinal = ordinal;
    return 0;
}

static int open_resources(struct import *import, const struct import_request *request,
                          struct error *error)
{
    int ordinal = 0;
    if (runtime_load(error) < 0 || find_gpu(request->uuid, &ordinal, error) < 0 ||
        use_gpu(import, ordinal, error) < 0)
        return error->code;

    cudaIpcMemHandle_t handle;
    memcpy(&handle, request->handle, sizeof(handle));
    void *memory = NULL;
    if (runtime_check(runtime.cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess),
                      "open the trainer's device memory", error) < 0)
        return error->code;
    import->device_memory = memory;
    if (runtime_check(runtime.cudaHostRegister(request->host, request->host_size, 0),
                      "pin the batches' memory", error) < 0)
        return error->code;
    import->pinned = request->host;

    /* Without BlockingSync, waiting for a copy would spin a core. */
    unsigned flags = cudaEventBlockingSync | cudaEventDisableTiming;
    cudaError_t result = runtime.cudaStreamCreateWithFlags(&import->stream, cudaStreamNonBlocking);
    result = result ?: runtime.cudaEventCreateWithFlags(&import->event, flags);
    return runtime_check(result, "create a CUDA stream", error);
}

int import_open(const struct import_request *request, struct import **opened, struct error *error)
{
    struct import *import = calloc(1, sizeof(*import));
    if (!import)
        return fail_no_memory(error);
    import->ordinal = -1;
    if (open_resources(import, request, error) == 0) {
        *opened = import;
        return 0;
    }
    struct error closing;
    if (import_close(import, &closing) < 0 && error->code != -ENOTRECOVERABLE)
        *error = closing;
    return error->code;
}

int import_await_copies(const struct import *import, cudaError_t queued, const char *action,
                        struct error *error)
{
    cudaError_t result = queued ?: runtime.cudaEventRecord(import->event, import->stream);
    result = result ?: runtime.cudaEventSynchronize(import->event);
    /* After a failure a copy may still be running, and the client is about to get its slot. */
    if (result != cudaSuccess)
        runtime.cudaStreamSynchronize(import->stream);
    return runtime_check(result, action, error);
}

int import_copy(struct import *import, uint64_t device_offset, const void *host, size_t size,
                struct error *error)
{
    void *target = (uint8_t *)import->device_memory + device_offset;
    cudaError_t queued =
        runtime.cudaMemcpyAsync(target, host, size, cudaMemcpyHostToDevice, import->stream);
    return import_await_copies(import, queued, "copy a batch to the GPU", error);
}

int import_close(struct import *import, struct error *error)
{
    if (import->event)
        runtime.cudaEventDestroy(import->event);
    if (import->stream)
        runtime.cudaStreamDestroy(import->stream);
    cudaError_t unpinned =
        import->pinned ? runtime.cudaHostUnregister(import->pinned) : cudaSuccess;
    cudaError_t closed =
        import->device_memory ? runtime.cudaIpcCloseMemHandle(import->device_memory) : cudaSuccess;
    bool context_gone = import->ordinal >= 0 && context_leave(import->ordinal);
    free(import);
    /* The client's memory is then released only when this process exits. */
    if (!context_gone &&
        runtime_check(closed ?: unpinned, "let go of a trainer's memory", error) < 0)
        return error->code = -ENOTRECOVERABLE;
    return 0;
}
