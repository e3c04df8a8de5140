#include "client/lib/ring_memory.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/cpuset.h"
#include "common/nodemask.h"
#include "common/util.h"

/* A signal undoes a whole fallocate, so a large one might never finish under a profiler. */
#define ALLOCATION_STEP (8 * MIB)

static int allocate(int fd, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t step = MIN(size - done, ALLOCATION_STEP);
        if (fallocate(fd, 0, (off_t)done, (off_t)step) == 0)
            done += step;
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

/* The policy stays with the file. It is a preference, so a full node spills to the next. */
static bool prefer_node(int fd, size_t size, unsigned node)
{
    void *base = mmap(NULL, size, PROT_NONE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return false;
    struct nodemask mask = nodemask_of(node);
    long result =
        syscall(SYS_mbind, base, size, (long)MPOL_PREFERRED, mask.words, NODEMASK_SYSCALL_BITS, 0L);
    munmap(base, size);
    return result == 0;
}

/* First touch: without a policy, pages come from the node of the CPU that asks for them. */
static int allocate_from_node(int fd, size_t size, const Wire__RingPlacement *placement)
{
    struct cpuset own = {0}, there = {0};
    cpuset_add_affinity(&own, 0);
    for (size_t i = 0; i < placement->n_cpus; i++)
        cpuset_add(&there, placement->cpus[i]);
    struct cpuset both;
    CPU_AND_S(sizeof(both), both.parts, own.parts, there.parts);
    const struct cpuset *visited = cpuset_count(&both) > 0 ? &both : &there;
    bool moved = cpuset_count(&both) < cpuset_count(&own) &&
                 sched_setaffinity(0, sizeof(*visited), visited->parts) == 0;
    int result = allocate(fd, size), errnum = errno;
    if (moved)
        sched_setaffinity(0, sizeof(own), own.parts);
    errno = errnum;
    return result;
}

int ring_memory_allocate(int fd, size_t size, const Wire__RingPlacement *placement)
{
    if (!placement || prefer_node(fd, size, placement->node))
        return allocate(fd, size);
    return allocate_from_node(fd, size, placement);
}
