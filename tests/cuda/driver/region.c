#include "tests/cuda/driver/region.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/queue.h"

/* Room to align a device address, to move it off another, and for an overrun to hit nothing. */
#define SLACK_BYTES (3 * BLOCK_BYTES)

static LIST_HEAD(, region) regions;

static void *map(size_t size, int protection, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void *bytes = mmap(NULL, size, protection, flags, fd, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static void give_back(const struct region *region)
{
    if (region->bytes && region->kind != REGION_HOST_REGISTERED)
        munmap(region->bytes, region->size);
    if (region->reservation)
        munmap(region->reservation, region->size + SLACK_BYTES);
    if (region_is_on_device(region))
        ledger_release(region->claim, region->kind == REGION_IMPORTED ? ROLE_IMPORTER : ROLE_OWNER);
}

static CUresult insert(const struct region *fields)
{
    struct region *region = malloc(sizeof(*region));
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *region = *fields;
    region->context = context_current();
    LIST_INSERT_HEAD(&regions, region, link);
    return CUDA_SUCCESS;
}

CUresult region_add_host(enum region_kind kind, void *bytes, size_t size, unsigned flags)
{
    return insert(&(struct region){.kind = kind,
                                   .address = (uintptr_t)bytes,
                                   .size = size,
                                   .bytes = bytes,
                                   .host_flags = flags});
}

CUresult region_add_device(enum region_kind kind, struct claim claim, int fd, size_t size,
                           uint64_t other_address, CUdeviceptr *address)
{
    struct region region = {.kind = kind, .size = size, .claim = claim, .opens = 1};
    region.bytes = map(size, PROT_READ | PROT_WRITE, fd);
    region.reservation = map(size + SLACK_BYTES, PROT_NONE, -1);
    region.address = align_up((uintptr_t)region.reservation, BLOCK_BYTES);
    if (region.address == other_address)
        region.address += BLOCK_BYTES;
    if (!region.bytes || !region.reservation || insert(&region)) {
        give_back(&region);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = region.address;
    return CUDA_SUCCESS;
}

struct region *region_overlapping(uint64_t address, size_t size)
{
    struct region *region;
    LIST_FOREACH (region, &regions, link)
        if (address - region->address < region->size || region->address - address < size)
            return region;
    return NULL;
}

struct region *region_claiming(struct claim claim)
{
    struct region *region;
    LIST_FOREACH (region, &regions, link)
        if (region_is_on_device(region) && region->claim.index == claim.index &&
            region->claim.nonce == claim.nonce)
            return region;
    return NULL;
}

bool region_is_usable(const struct region *region)
{
    return region->context == context_current() || region->kind == REGION_HOST_ALLOCATED ||
           (region->host_flags & CU_MEMHOSTREGISTER_PORTABLE);
}

struct region *region_require(enum region_kind kind, uint64_t address)
{
    static const char *const NAMES[] = {"allocated device", "imported", "allocated host",
                                        "registered"};
    struct region *region = region_overlapping(address, 1);
    if (!region || region->kind != kind || region->address != address)
        return violation(NULL, "%p is not the start of %s memory", as_pointer(address),
                         NAMES[kind]);
    if (!region_is_usable(region))
        return violation(NULL, "%p belongs to another context", as_pointer(address));
    return region;
}

static CUresult check_unused(const struct region *region)
{
    void *address = as_pointer(region->address);
    if (queue_uses(region))
        return violation(CUDA_ERROR_ILLEGAL_STATE, "queued work still uses %p", address);
    if (region->kind == REGION_ALLOCATED && ledger_is_imported(region->claim))
        return violation(CUDA_ERROR_ILLEGAL_STATE, "an importer still has %p open", address);
    return CUDA_SUCCESS;
}

static void region_free(struct region *region)
{
    LIST_REMOVE(region, link);
    give_back(region);
    free(region);
}

CUresult region_release(struct region *region)
{
    TRY(check_unused(region));
    region_free(region);
    return CUDA_SUCCESS;
}

CUresult regions_release_all(const struct context *context)
{
    struct region *region, *next;
    LIST_FOREACH (region, &regions, link)
        if (region->context == context)
            TRY(check_unused(region));
    for (region = LIST_FIRST(&regions); region; region = next) {
        next = LIST_NEXT(region, link);
        if (region->context == context)
            region_free(region);
    }
    return CUDA_SUCCESS;
}

bool is_mapped(const void *bytes, size_t size)
{
    size_t offset = (uintptr_t)bytes % getpagesize();
    return msync((char *)bytes - offset, offset + size, MS_ASYNC) == 0;
}
