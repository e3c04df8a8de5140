#include "client/lib/gpu/fences.h"

#include "common/util.h"

bool stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static CUresult retain_context(struct fences *fences, int ordinal)
{
    CUcontext context = NULL;
    CUresult result = driver.cuDevicePrimaryCtxRetain(&context, ordinal);
    if (result == CUDA_SUCCESS)
        fences->gpus[ordinal].context = context;
    return result;
}

int fences_init(struct fences *fences, int home, bool watch_every_gpu, struct error *error)
{
    pthread_mutex_init(&fences->lock, NULL);
    if (home >= FENCES_MAX_GPUS)
        return fail(error, EINVAL, "feedd can use the first %d visible GPUs only", FENCES_MAX_GPUS);
    fences->home = home;
    fences->watch_every_gpu = watch_every_gpu;
    return driver_check(retain_context(fences, home), "use the GPU", error);
}

/* The GPU's context must be current. */
static CUresult make_event(struct gpu_fences *gpu, unsigned slot)
{
    if (gpu->events[slot])
        return CUDA_SUCCESS;
    return driver.cuEventCreate(&gpu->events[slot],
                                CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
}

static bool fence_stream(struct gpu_fences *gpu, unsigned slot, CUstream stream)
{
    AUTO(driver_scope) struct driver_scope scope = driver_enter(gpu->context);
    if (scope.result || stream_is_capturing(stream) || make_event(gpu, slot) ||
        driver.cuEventRecord(gpu->events[slot], stream))
        return false;
    gpu->pending |= UINT64_C(1) << slot;
    return true;
}

void fences_release(struct fences *fences, unsigned slot, struct last_use use)
{
    if (use.kind == USE_NONE)
        return;
    pthread_mutex_lock(&fences->lock);
    /* Defer the context-wide fence: a garbage collector may call this during a graph capture. */
    if (use.kind == USE_ANYWHERE || !fence_stream(&fences->gpus[fences->home], slot, use.stream))
        fences->unfenced |= UINT64_C(1) << slot;
    pthread_mutex_unlock(&fences->lock);
}

static CUresult fence_context(struct gpu_fences *gpu, uint64_t slots)
{
    AUTO(driver_scope) struct driver_scope scope = driver_enter(gpu->context);
    CUresult result = scope.result;
    if (!driver.record_context)
        return result ?: driver.cuCtxSynchronize();
    for (; slots && result == CUDA_SUCCESS; slots &= slots - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(slots);
        result = make_event(gpu, slot) ?: driver.record_context(gpu->context, gpu->events[slot]);
        gpu->pending |= (uint64_t)(result == CUDA_SUCCESS) << slot;
    }
    return result;
}

/* Retains only contexts that are already active, since a new one would take GPU memory. */
static CUresult find_active_gpus(struct fences *fences)
{
    int count = 0;
    CUresult result = driver.cuDeviceGetCount(&count);
    for (int ordinal = 0; result == CUDA_SUCCESS && ordinal < MIN(count, FENCES_MAX_GPUS);
         ordinal++) {
        unsigned flags;
        int active = 0;
        if (!fences->gpus[ordinal].context)
            result = driver.cuDevicePrimaryCtxGetState(ordinal, &flags, &active);
        if (result == CUDA_SUCCESS && active)
            result = retain_context(fences, ordinal);
    }
    return result;
}

static CUresult fence_all_work(struct fences *fences)
{
    CUresult result = fences->watch_every_gpu ? find_active_gpus(fences) : CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && i < FENCES_MAX_GPUS; i++) {
        if (fences->gpus[i].context)
            result = fence_context(&fences->gpus[i], fences->unfenced);
    }
    if (result == CUDA_SUCCESS)
        fences->unfenced = 0;
    return result;
}

static CUresult settle(struct gpu_fences *gpu, CUresult (*test)(CUevent event))
{
    if (!gpu->pending)
        return CUDA_SUCCESS;
    AUTO(driver_scope) struct driver_scope scope = driver_enter(gpu->context);
    for (uint64_t left = gpu->pending; left; left &= left - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(left);
        CUresult result = scope.result ?: test(gpu->events[slot]);
        if (result == CUDA_SUCCESS)
            gpu->pending &= ~(UINT64_C(1) << slot);
        else if (result != CUDA_ERROR_NOT_READY)
            return result;
    }
    return CUDA_SUCCESS;
}

static CUresult fence_unless_capturing(struct fences *fences, CUstream stream)
{
    AUTO(driver_scope) struct driver_scope scope = driver_enter(fences_context(fences));
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = scope.result ?: driver.cuStreamIsCapturing(stream, &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_SUCCESS;
    return result ?: fence_all_work(fences);
}

int fences_poll(struct fences *fences, CUstream stream, uint64_t *busy, struct error *error)
{
    pthread_mutex_lock(&fences->lock);
    CUresult result = fences->unfenced ? fence_unless_capturing(fences, stream) : CUDA_SUCCESS;
    bool put_off = fences->unfenced != 0;
    *busy = fences->unfenced;
    for (size_t i = 0; i < FENCES_MAX_GPUS; i++) {
        result = result ?: settle(&fences->gpus[i], driver.cuEventQuery);
        *busy |= fences->gpus[i].pending;
    }
    pthread_mutex_unlock(&fences->lock);
    /* CUDA has no way to ask whether any stream is being captured, short of breaking it. */
    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        return fail(error, EINVAL,
                    "waiting for the GPU to be done with a batch broke a CUDA graph capture on "
                    "another stream: leave this loader alone during a capture, or put its batches "
                    "on the GPU in place of pinning them");
    return driver_check(result, "tell whether the GPU is done with a batch", error) ?: put_off;
}

void fences_drain(struct fences *fences)
{
    for (size_t i = 0; i < FENCES_MAX_GPUS; i++) {
        struct gpu_fences *gpu = &fences->gpus[i];
        if (!gpu->context || settle(gpu, driver.cuEventSynchronize) == CUDA_SUCCESS)
            continue;
        AUTO(driver_scope) struct driver_scope scope = driver_enter(gpu->context);
        if (scope.result == CUDA_SUCCESS)
            driver.cuCtxSynchronize();
    }
}

static void destroy_events(struct gpu_fences *gpu)
{
    AUTO(driver_scope) struct driver_scope scope = driver_enter(gpu->context);
    for (size_t slot = 0; scope.result == CUDA_SUCCESS && slot < RING_MAX_SLOTS; slot++) {
        if (gpu->events[slot])
            driver.cuEventDestroy(gpu->events[slot]);
    }
}

void fences_cleanup(struct fences *fences)
{
    for (int ordinal = 0; ordinal < FENCES_MAX_GPUS; ordinal++) {
        if (fences->gpus[ordinal].context) {
            destroy_events(&fences->gpus[ordinal]);
            driver.cuDevicePrimaryCtxRelease(ordinal);
        }
    }
}
