#include "client/lib/slots.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "client/lib/boundary.h"
#include "common/cpuset.h"
#include "common/dtype.h"
#include "common/nodemask.h"
#include "common/util.h"

/* Allocates a ring's pages, on the NUMA node that the engine chose. */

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

/* Returns 0, or -1 with errno set. `placement` is a preference, and may be NULL. */
static int ring_memory_allocate(int fd, size_t size, const Wire__RingPlacement *placement)
{
    if (!placement || prefer_node(fd, size, placement->node))
        return allocate(fd, size);
    return allocate_from_node(fd, size, placement);
}

/* The mapping, and who holds its slots. */

static bool fits(const Wire__Layout *layout, uint64_t offset, uint64_t rows, uint64_t row_size)
{
    return offset <= layout->slot_size && row_size <= (layout->slot_size - offset) / rows;
}

static bool field_is_sound(const Wire__Layout *layout, const Wire__Field *field, uint32_t rows)
{
    const Wire__Normalization *deferred = field->deferred;
    if (deferred &&
        (!dtype_size(deferred->dtype) || deferred->n_gain != 3 || deferred->n_bias != 3))
        return false;
    return dtype_size(field->dtype) && field->n_shape <= RING_MAX_DIMS &&
           field->n_strides == field->n_shape &&
           fits(layout, field->offset, rows, field->row_size) &&
           fits(layout, field->count_offset, 1, sizeof(uint64_t)) &&
           (!field->trimmed || field->n_shape > 0) &&
           (!field->ragged ||
            (2 * field->n_shape <= RING_MAX_DIMS &&
             fits(layout, field->extents_offset, rows, sizeof(struct ring_extent))));
}

static int check_layout(const Wire__Layout *layout, uint32_t rows, struct error *error)
{
    if (layout->ring_version != RING_VERSION)
        return fail(error, EPROTO, "the daemon's rings are of version %u, and this library's of %u",
                    layout->ring_version, RING_VERSION);
    bool sound =
        layout->slots >= 2 && layout->slots <= RING_MAX_SLOTS &&
        layout->first_slot >= sizeof(struct ring) && layout->first_slot <= GIB &&
        layout->slot_size <= SIZE_MAX / 2 / RING_MAX_SLOTS &&
        fits(layout, layout->ids_offset, rows, sizeof(int64_t)) &&
        fits(layout, 0, 1, layout->payload_size) &&
        (!layout->device_bytes || layout->device_bytes >= layout->slots * layout->payload_size) &&
        fits(layout, layout->valid_offset, rows, 1) &&
        fits(layout, layout->report_offset, 1, layout->report_capacity);
    for (size_t i = 0; sound && i < layout->n_fields; i++)
        sound = field_is_sound(layout, layout->fields[i], rows);
    return sound ? 0 : fail(error, EPROTO, "the daemon described a ring that cannot be used");
}

static int create_in_dev_shm(size_t size, const Wire__RingPlacement *placement)
{
    AUTO_CLOSE int fd = open("/dev/shm", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    struct statfs space;
    /* Half of what is free at most: NCCL and others need room there too. */
    if (fd < 0 || fstatfs(fd, &space) < 0 || space.f_type != TMPFS_MAGIC ||
        size / (size_t)space.f_bsize > space.f_bavail / 2 ||
        ring_memory_allocate(fd, size, placement) < 0)
        return -1;
    return take_fd(&fd);
}

static int create_memory(size_t size, const Wire__RingPlacement *placement, struct error *error)
{
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && size / machine.mem_unit > machine.totalram)
        return fail(error, EINVAL,
                    "the batches would take %zu MiB, more than this machine has: lower batch_size "
                    "or prefetch",
                    size / MIB);
    AUTO_CLOSE int fd = create_in_dev_shm(size, placement);
    if (fd >= 0)
        return take_fd(&fd);
    fd = memfd_create("feedd-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ring_memory_allocate(fd, size, placement) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return fail(error, ENOMEM, "cannot allocate %zu MiB for batches: %m", size / MIB);
    return take_fd(&fd);
}

int slots_new(const Wire__Layout *layout, uint32_t batch_size, struct slots **created, int *ring_fd,
              struct error *error)
{
    if (check_layout(layout, batch_size, error) < 0)
        return error->code;
    size_t size = layout->first_slot + layout->slots * layout->slot_size;
    AUTO_CLOSE int fd = create_memory(size, layout->placement, error);
    if (fd < 0)
        return fd;
    AUTO_FREE struct slots *slots = malloc(sizeof(*slots));
    if (!slots)
        return fail_no_memory(error);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return fail(error, ENOMEM, "cannot map %zu MiB for batches: %m", size / MIB);
    *slots = (struct slots){.references = 1,
                            .process = process_generation(),
                            .ring = base,
                            .size = size,
                            .spill_fd = -1,
                            .layout = wire_copy(&layout->base)};
    if (!slots->layout) {
        munmap(base, size);
        return fail_no_memory(error);
    }
    *ring_fd = take_fd(&fd);
    *created = TAKE(slots);
    return 0;
}

void slots_retain(struct slots *slots)
{
    atomic_fetch_add(&slots->references, 1);
}

/*
 * Rings of closed loaders that could not be freed yet: the engine has their device slots open, or
 * waiting for their last users might have broken a graph capture. Other loaders free them later.
 * The list has no lock, which a fork could leave taken.
 */
static _Atomic(struct slots *) leftovers;

static void leftovers_add(struct slots *slots)
{
    slots->references = 1;
    slots->next_leftover = leftovers;
    while (!atomic_compare_exchange_weak(&leftovers, &slots->next_leftover, slots))
        continue;
}

void slots_release(struct slots *slots)
{
    if (atomic_fetch_sub(&slots->references, 1) > 1)
        return;
    if (slots->handoff && !slots->handoff->ops->try_free(slots->handoff)) {
        leftovers_add(slots);
        return;
    }
    munmap(slots->ring, slots->size);
    wire__layout__free_unpacked(slots->layout, NULL);
    free(slots);
}

static void try_to_free(struct slots *slots, void *stream)
{
    uint64_t busy;
    struct error ignored;
    if (slots->process == process_generation())
        slots->handoff->ops->busy_slots(slots->handoff, stream, &busy, &ignored);
    slots_release(slots);
}

void leftovers_sweep(const struct handoff *live, void *stream)
{
    if (!live || !leftovers)
        return;
    for (struct slots *slots = atomic_exchange(&leftovers, NULL), *next; slots; slots = next) {
        next = slots->next_leftover;
        if (slots->handoff->ordinal == live->ordinal)
            try_to_free(slots, stream);
        else
            leftovers_add(slots);
    }
}

uint8_t *slots_memory(const struct slots *slots, unsigned slot)
{
    return (uint8_t *)slots->ring + slots->layout->first_slot + slot * slots->layout->slot_size;
}

uint8_t *slots_device_memory(const struct slots *slots, unsigned slot)
{
    uint8_t *base = slots->handoff ? slots->handoff->device_slots : NULL;
    return base ? base + slot * slots->layout->payload_size : NULL;
}

/* Skips pinned rings: their pages would not be freed, and a GPU may still be reading them. */
static void discard(struct slots *slots, unsigned slot)
{
    if (!slots->handoff)
        madvise(slots_memory(slots, slot), slots->layout->slot_size, MADV_REMOVE);
}

/* Frees the spill file's pages, which a forked child would keep. Batches have their own copies. */
static void close_spill(struct slots *slots)
{
    if (slots->spill_fd >= 0 && slots->process == process_generation())
        fallocate(slots->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(slots->layout->slots * RING_SPILL_SPAN));
    close_fd(&slots->spill_fd);
}

void slots_close(struct slots *slots)
{
    if (!slots)
        return;
    /* Frees unheld slots at once, or a loop's last batch or a forked child would pin the ring. */
    slots->closed = true;
    close_spill(slots);
    for (unsigned slot = 0; slot < slots->layout->slots; slot++) {
        if (slots->process == process_generation() && !(slots->held & slot_bit(slot)))
            discard(slots, slot);
    }
    slots_release(slots);
}

void slots_hold(struct slots *slots, unsigned slot)
{
    ring_mark(slots->ring, slot, RING_SLOT_HELD);
    slots->held |= slot_bit(slot);
}

void slots_let_go(struct slots *slots, unsigned slot, struct last_use use)
{
    if (slots->process != process_generation())
        return;
    /* Fence first, so that whoever sees the slot free also sees its fence. */
    if (slots->handoff)
        slots->handoff->ops->release(slots->handoff, slot, use);
    ring_mark(slots->ring, slot, RING_SLOT_FREE);
    slots->held &= ~slot_bit(slot);
    /* The loader may have filled and given out this slot again, and then closed. */
    if (slots->closed && !(slots->held & slot_bit(slot)))
        discard(slots, slot);
}
