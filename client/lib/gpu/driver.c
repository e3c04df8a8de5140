#include "client/lib/gpu/driver.h"

#include <pthread.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/gpu/gpu.h"
#include "common/util.h"

#define RECORD_CONTEXT_VERSION 12050

struct driver driver;

static struct error load_error;
static unsigned loading_process;

int driver_check(CUresult result, const char *action, struct error *error)
{
    if (result == CUDA_SUCCESS)
        return 0;
    const char *name = NULL, *words = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &words);
    return fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : ENODEV,
                "cannot %s: %s (%s, %d)", action, words ? words : "unknown error",
                name ? name : "CUDA", result);
}

static int bind_and_initialise(struct error *error)
{
#define SYMBOL(name) {DYNAMIC_NAME(name), &driver.name},
    static const struct dynamic_symbol symbols[] = {DRIVER_FUNCTIONS(SYMBOL)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return fail(error, EINVAL, "there is no NVIDIA driver here (%s)", dlerror());
    const char *missing = dynamic_bind(library, symbols, ARRAY_SIZE(symbols));
    if (missing)
        return fail(error, EINVAL, "the NVIDIA driver is too old: it lacks %s", missing);
    if (driver_check(driver.cuInit(0), "find a GPU", error) < 0)
        return error->code = -EINVAL;

    int version = 0;
    if (driver.cuDriverGetVersion(&version) == CUDA_SUCCESS && version >= RECORD_CONTEXT_VERSION)
        *(void **)&driver.record_context = dlsym(library, "cuCtxRecordEvent");
    return 0;
}

static void load_once(void)
{
    loading_process = process_generation();
    bind_and_initialise(&load_error);
}

int driver_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_error.code) {
        *error = load_error;
        return error->code;
    }
    if (loading_process != process_generation())
        return fail(error, EINVAL,
                    "CUDA does not work in a child that was forked after its parent used it (start "
                    "processes with spawn)");
    return 0;
}

struct driver_scope driver_enter(CUcontext context)
{
    struct driver_scope scope = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if ((scope.result = driver.cuThreadExchangeStreamCaptureMode(&scope.mode)) != CUDA_SUCCESS)
        return scope;
    scope.result = driver.cuCtxPushCurrent(context);
    scope.steps_taken = scope.result == CUDA_SUCCESS ? 2 : 1;
    return scope;
}

void driver_scope_cleanup(struct driver_scope *scope)
{
    CUcontext popped;
    if (scope->steps_taken > 1)
        driver.cuCtxPopCurrent(&popped);
    if (scope->steps_taken > 0)
        driver.cuThreadExchangeStreamCaptureMode(&scope->mode);
}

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
