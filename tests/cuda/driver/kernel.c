/* Every module holds one kernel, feedd_spin(uint64_t nanoseconds), whatever its image says. */
#include <string.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/stream.h"

struct module {
    struct object object;
    struct object *spin;
};

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (!image)
        return violation(CUDA_ERROR_INVALID_VALUE, "there is no image");
    struct module *loaded = object_new(KIND_MODULE, sizeof(*loaded));
    if (!loaded)
        return CUDA_ERROR_OUT_OF_MEMORY;
    loaded->spin = object_new(KIND_FUNCTION, sizeof(*loaded->spin));
    if (!loaded->spin) {
        object_free(&loaded->object);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *module = loaded->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct module *module = object_require(KIND_MODULE, hmod, context_current());
    if (!module)
        return CUDA_ERROR_INVALID_HANDLE;
    object_free(module->spin);
    object_free(&module->object);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    const struct module *module = object_require(KIND_MODULE, hmod, context_current());
    if (!module)
        return CUDA_ERROR_INVALID_HANDLE;
    if (strcmp(name, "feedd_spin") != 0)
        return CUDA_ERROR_NOT_FOUND;
    *hfunc = module->spin->handle;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER(NEEDS_CONTEXT);
    if (!object_require(KIND_FUNCTION, f, context_current()))
        return CUDA_ERROR_INVALID_HANDLE;
    uint64_t threads = (uint64_t)blockDimX * blockDimY * blockDimZ;
    if (!gridDimX || !gridDimY || !gridDimZ || !threads || threads > 1024 ||
        sharedMemBytes > 48 * KIB)
        return violation(CUDA_ERROR_INVALID_VALUE, "the launch is empty or too large");
    if (!kernelParams || !kernelParams[0] || extra)
        return violation(CUDA_ERROR_INVALID_VALUE, "the duration must be in kernelParams");

    struct stream *stream;
    TRY(stream_for_work(hStream, &stream));
    struct work work = {0};
    memcpy(&work.duration_ns, kernelParams[0], sizeof(work.duration_ns));
    return stream_submit(stream, work, NULL);
}
