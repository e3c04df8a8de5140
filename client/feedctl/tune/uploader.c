#include "client/feedctl/tune/uploader.h"

#include "client/feedctl/library.h"
#include "client/lib/internal.h"

struct uploader {
    int ordinal;
    CUcontext context;
    CUstream stream;
    CUdeviceptr target;
    size_t capacity;
};

static CUresult prepare(struct uploader *uploader)
{
    CUresult result = driver.cuDevicePrimaryCtxRetain(&uploader->context, uploader->ordinal);
    if (result != CUDA_SUCCESS)
        return result;
    AUTO(driver_scope) struct driver_scope scope = driver_enter(uploader->context);
    return scope.result ?: driver.cuStreamCreate(&uploader->stream, CU_STREAM_NON_BLOCKING);
}

int uploader_new(int ordinal, struct uploader **made, struct error *error)
{
    struct gpu_identity gpu;
    if (gpu_identify(ordinal, &gpu, error) < 0)
        return error->code;
    struct uploader *uploader = calloc(1, sizeof(*uploader));
    if (!uploader)
        return fail_no_memory(error);
    uploader->ordinal = gpu.ordinal;
    if (driver_check(prepare(uploader), "prepare the GPU", error) < 0) {
        uploader_free(uploader);
        return error->code;
    }
    *made = uploader;
    return 0;
}

void uploader_free(struct uploader *uploader)
{
    if (uploader && uploader->stream) {
        AUTO(driver_scope) struct driver_scope scope = driver_enter(uploader->context);
        if (uploader->target)
            driver.cuMemFree(uploader->target);
        driver.cuStreamDestroy(uploader->stream);
    }
    if (uploader && uploader->context)
        driver.cuDevicePrimaryCtxRelease(uploader->ordinal);
    free(uploader);
}

static CUresult copy_tensor(struct uploader *uploader, const struct feedd_tensor *tensor)
{
    size_t size = tensor_size(tensor);
    if (size > uploader->capacity) {
        if (uploader->target)
            driver.cuMemFree(uploader->target);
        uploader->target = uploader->capacity = 0;
        CUresult result = driver.cuMemAlloc(&uploader->target, size);
        if (result != CUDA_SUCCESS)
            return result;
        uploader->capacity = size;
    }
    return size ? driver.cuMemcpyHtoD(uploader->target, tensor->data, size) : CUDA_SUCCESS;
}

int uploader_copy(struct uploader *uploader, const struct feedd_loader *loader,
                  const struct feedd_batch *batch, struct error *error)
{
    AUTO(driver_scope) struct driver_scope scope = driver_enter(uploader->context);
    CUresult result = scope.result;
    for (size_t field = 0; !result && feedd_loader_field_name(loader, field); field++) {
        const struct feedd_tensor *tensor = feedd_batch_field(batch, field);
        result = tensor ? copy_tensor(uploader, tensor) : CUDA_SUCCESS;
    }
    return driver_check(result, "copy a batch to the GPU", error);
}

void *uploader_stream(const struct uploader *uploader)
{
    return uploader->stream;
}
