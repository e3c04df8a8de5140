#include "client/lib/gpu/clones.h"

#include <stdlib.h>

#include "client/lib/gpu/fences.h"

struct dropped_clone {
    struct dropped_clone *next;
    CUdeviceptr memory;
};

int clone_new(const uint8_t *source, size_t size, CUstream stream, uint8_t **copy,
              struct error *error)
{
    CUdeviceptr memory = 0;
    if (driver_check(driver.cuMemAlloc(&memory, size), "allocate device memory for one more batch",
                     error) < 0)
        return error->code;
    CUresult result = driver.cuMemcpyDtoDAsync(memory, (CUdeviceptr)source, size, stream);
    result = result ?: driver.cuStreamSynchronize(stream);
    if (driver_check(result, "copy a batch on the GPU", error) < 0) {
        driver.cuStreamSynchronize(stream);
        driver.cuMemFree(memory);
        return error->code;
    }
    *copy = device_pointer(memory);
    return 0;
}

static void push(struct clones *clones, struct dropped_clone *clone)
{
    clone->next = clones->dropped;
    while (!atomic_compare_exchange_weak(&clones->dropped, &clone->next, clone))
        continue;
}

void clones_release(struct clones *clones, uint8_t *copy, struct last_use use)
{
    if (use.kind == USE_NONE || (use.kind == USE_ON_STREAM && !stream_is_capturing(use.stream) &&
                                 driver.cuStreamSynchronize(use.stream) == CUDA_SUCCESS)) {
        driver.cuMemFree((CUdeviceptr)copy);
        return;
    }
    struct dropped_clone *clone = malloc(sizeof(*clone));
    if (clone) {
        clone->memory = (CUdeviceptr)copy;
        push(clones, clone);
    }
}

void clones_sweep(struct clones *clones)
{
    struct dropped_clone *clone = atomic_exchange(&clones->dropped, NULL);
    bool idle = driver.cuCtxSynchronize() == CUDA_SUCCESS;
    for (struct dropped_clone *next; clone; clone = next) {
        next = clone->next;
        if (idle) {
            driver.cuMemFree(clone->memory);
            free(clone);
        } else {
            push(clones, clone);
        }
    }
}
