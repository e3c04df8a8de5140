#include "field/ragged_pool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/io.h"
#include "common/util.h"

/* The share changes in steps of this size, so that few rows wait for the supervisor. */
#define SHARE_STEP MIB

#define ROW_ALIGNMENT 64 /* JAX copies what is less aligned */

bool spill_budget_plan(struct spill_budget *budget, bool may_shrink, uint64_t *bytes)
{
    pthread_mutex_lock(&budget->lock);
    bool must_ask = false;
    if (!budget->awaits_answer) {
        uint64_t kept = may_shrink ? budget->peak : budget->granted;
        budget->requested = align_up(MAX(kept, budget->used + budget->wanted), SHARE_STEP);
        must_ask = budget->awaits_answer = budget->requested != budget->granted;
        budget->granted = MIN(budget->granted, budget->requested);
        budget->peak = may_shrink ? budget->used : budget->peak;
        budget->wanted = 0;
    }
    *bytes = MAX(budget->requested, budget->granted);
    pthread_mutex_unlock(&budget->lock);
    return must_ask;
}

void spill_budget_answer(struct spill_budget *budget, const struct error *refusal)
{
    pthread_mutex_lock(&budget->lock);
    if (refusal) {
        budget->refusal = *refusal;
        budget->refusals++;
    } else {
        budget->granted = budget->requested;
    }
    budget->awaits_answer = false;
    budget->wanted = 0; /* the rows that still lack room say so again */
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

void spill_budget_close(struct spill_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    budget->is_closed = true;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

static int charge(struct spill_budget *budget, size_t size, struct error *error)
{
    pthread_mutex_lock(&budget->lock);
    unsigned refusals = budget->refusals;
    while (budget->used + size > budget->granted && budget->refusals == refusals &&
           !budget->is_closed) {
        budget->wanted = MAX(budget->wanted, size);
        eventfd_write(budget->wake_fd, 1);
        pthread_cond_wait(&budget->changed, &budget->lock);
    }
    int result = 0;
    if (budget->is_closed) {
        result = fail(error, ECANCELED, "the daemon closed the stream");
    } else if (budget->used + size > budget->granted) {
        /* Other batches may have the room, so the client asks for this one again, alone. */
        result =
            fail(error, EBUSY, "a row of %zu bytes does not fit: %s", size, budget->refusal.text);
    } else {
        budget->used += size;
        budget->peak = MAX(budget->peak, budget->used);
    }
    pthread_mutex_unlock(&budget->lock);
    return result;
}

/* Reserves `size` bytes. A row that does not fit reserves nothing, so a smaller one still can. */
static bool reserve(struct ragged_pool *pool, size_t size, size_t alignment, uint64_t *offset)
{
    uint64_t used = atomic_load(&pool->used);
    do {
        *offset = align_up(used, alignment);
        if (*offset + size > pool->capacity)
            return false;
    } while (!atomic_compare_exchange_weak(&pool->used, &used, *offset + size));
    return true;
}

/* Reserves `size` bytes of the slot's span in the spill file, and sets their place in the file. */
static int reserve_spill(struct ragged_pool *pool, size_t size, uint64_t *offset, uint64_t *start,
                         struct error *error)
{
    size = align_up(size, ROW_ALIGNMENT);
    if (pool->budget && charge(pool->budget, size, error) < 0)
        return error->code;
    *offset = atomic_fetch_add(&pool->spilled, size);
    if (*offset + size > RING_SPILL_SPAN)
        return fail(error, EINVAL, "a batch's rows would take over %zu GiB: lower batch_size",
                    (size_t)(RING_SPILL_SPAN / GIB));
    *start = pool->spill_start + *offset;
    *offset |= RING_SPILLED;
    return 0;
}

static int fail_no_room(size_t size, struct error *error)
{
    return fail(error, ENOMEM, "cannot make room for a row of %zu bytes: %m", size);
}

int ragged_pool_add(struct ragged_pool *pool, const uint8_t *bytes, size_t size, uint64_t *offset,
                    struct error *error)
{
    if (reserve(pool, size, 1, offset)) {
        memcpy(pool->memory + *offset, bytes, size);
        return 0;
    }
    uint64_t start = 0;
    if (reserve_spill(pool, size, offset, &start, error) < 0)
        return error->code;
    return pwrite_all(pool->spill_fd, bytes, size, start) < 0 ? fail_no_room(size, error) : 0;
}

int ragged_pool_place(struct ragged_pool *pool, size_t size, uint64_t *offset,
                      struct row_memory *memory, struct error *error)
{
    if (reserve(pool, size, ROW_ALIGNMENT, offset)) {
        memory->data = pool->memory + *offset;
        return 0;
    }
    uint64_t start = 0;
    if (reserve_spill(pool, size, offset, &start, error) < 0)
        return error->code;
    /* Allocate first, so that a shortage is an error and not a SIGBUS. */
    if (fallocate(pool->spill_fd, 0, (off_t)start, (off_t)size) < 0)
        return fail_no_room(size, error);
    size_t lead = start % (size_t)getpagesize();
    uint8_t *mapping = mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                            pool->spill_fd, (off_t)(start - lead));
    if (mapping == MAP_FAILED)
        return fail_no_room(size, error);
    *memory = (struct row_memory){mapping + lead, mapping, lead + size};
    return 0;
}

void row_memory_cleanup(struct row_memory *memory)
{
    if (memory->mapping)
        munmap(memory->mapping, memory->mapped_bytes);
}

void ragged_pool_reset(struct ragged_pool *pool)
{
    pool->used = 0;
    ragged_pool_free_spill(pool, NULL);
}

void ragged_pool_free_spill(struct ragged_pool *pool, bool (*is_unused)(struct ragged_pool *pool))
{
    struct spill_budget *budget = pool->budget;
    if (!budget || pool->spilled == 0)
        return;
    pthread_mutex_lock(&budget->lock);
    if (!is_unused || is_unused(pool)) {
        budget->used -= atomic_exchange(&pool->spilled, 0);
        fallocate(pool->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)pool->spill_start, RING_SPILL_SPAN);
        pthread_cond_broadcast(&budget->changed);
    }
    pthread_mutex_unlock(&budget->lock);
}
