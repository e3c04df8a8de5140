#include "engine/ragged_pool.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

/* A row that does not fit leaves the room to smaller ones. */
static bool reserve(_Atomic uint64_t *used, uint64_t capacity, size_t size, uint64_t *offset)
{
    *offset = atomic_load(used);
    do {
        if (size > capacity - *offset)
            return false;
    } while (!atomic_compare_exchange_weak(used, offset, *offset + size));
    return true;
}

static int spill(struct ragged_pool *pool, const uint8_t *bytes, size_t size, uint64_t *offset,
                 struct error *error)
{
    if (!reserve(&pool->spilled, RING_SPILL_SPAN, size, offset))
        return fail(error, EINVAL,
                    "a batch's text and bytes would take over %zu GiB: lower batch_size",
                    (size_t)(RING_SPILL_SPAN / GIB));
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(pool->spill_fd, bytes + done, size - done,
                                 (off_t)(pool->spill_start + *offset + done));
        if (written < 0 && errno != EINTR)
            return fail(error, ENOMEM, "cannot make room for a row of %zu bytes: %m", size);
        done += (size_t)MAX(written, 0);
    }
    *offset |= RING_SPILLED;
    return 0;
}

int ragged_pool_add(struct ragged_pool *pool, const uint8_t *bytes, size_t size,
                    struct ring_extent *extent, struct error *error)
{
    extent->shape[0] = (int64_t)size;
    if (!reserve(&pool->used, pool->capacity, size, &extent->offset))
        return spill(pool, bytes, size, &extent->offset, error);
    memcpy(pool->memory + extent->offset, bytes, size);
    return 0;
}

void ragged_pool_reset(struct ragged_pool *pool)
{
    pool->used = 0;
    if (atomic_exchange(&pool->spilled, 0))
        fallocate(pool->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)pool->spill_start, RING_SPILL_SPAN);
}
