/* Pinned host memory. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/region.h"

#define REGISTER_FLAGS \
    (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY)

CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (!bytesize)
        return violation(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    void *bytes = mmap(NULL, bytesize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (region_add_host(REGION_HOST_ALLOCATED, bytes, bytesize, 0)) {
        munmap(bytes, bytesize);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *pp = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (!p)
        return CUDA_SUCCESS;
    struct region *region = region_require(REGION_HOST_ALLOCATED, (uintptr_t)p);
    return region ? region_release(region) : CUDA_ERROR_INVALID_VALUE;
}

/* Pinning faults every page in, which decides its NUMA node, and needs the right to write. */
static CUresult populate(char *bytes, size_t size, unsigned flags)
{
    int advice = flags & CU_MEMHOSTREGISTER_READ_ONLY ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
    size_t offset = (uintptr_t)bytes % getpagesize();
    bool kernel_can = madvise(bytes - offset, 0, advice) == 0;
    if (!kernel_can || madvise(bytes - offset, offset + size, advice) == 0)
        return CUDA_SUCCESS;
    if (errno == EINVAL)
        return violation(CUDA_ERROR_INVALID_VALUE, "the mapping of %p forbids it", (void *)bytes);
    return CUDA_ERROR_INVALID_VALUE; /* a file that is too short, perhaps by another's doing */
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (Flags & ~REGISTER_FLAGS)
        return violation(CUDA_ERROR_INVALID_VALUE, "flags %#x are not valid", Flags);
    if (!bytesize || !is_mapped(p, bytesize))
        return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p are not mapped", bytesize, p);
    if (region_overlapping((uintptr_t)p, bytesize))
        return violation(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "%p is registered already", p);
    TRY(populate(p, bytesize, Flags));
    return region_add_host(REGION_HOST_REGISTERED, p, bytesize, Flags);
}

CUresult cuMemHostUnregister(void *p)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct region *region = region_require(REGION_HOST_REGISTERED, (uintptr_t)p);
    if (!region)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    bool mapped = is_mapped(p, region->size);
    TRY(region_release(region));
    if (!mapped)
        return violation(CUDA_ERROR_INVALID_VALUE, "%p was unmapped while registered", p);
    return CUDA_SUCCESS;
}

/* The header promises nothing for registered memory: cuPointerGetAttribute() answers for that. */
CUresult cuMemHostGetFlags(unsigned *pFlags, void *p)
{
    ENTER(NEEDS_CONTEXT);
    const struct region *region = region_overlapping((uintptr_t)p, 1);
    if (!region || region->kind != REGION_HOST_ALLOCATED)
        return CUDA_ERROR_INVALID_VALUE;
    *pFlags = region->host_flags;
    return CUDA_SUCCESS;
}
