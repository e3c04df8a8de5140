#include "field/ragged_pool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/io.h"
#include "common/util.h"

/* The share changes in steps of this size, so that few rows wait for the supervisor. */
#define SHARE_STEP MIB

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
    if (pool->budget && charge(pool->budget, size, error) < 0)
        return error->code;
    *offset = atomic_fetch_add(&pool->spilled, size);
    if (*offset + size > RING_SPILL_SPAN)
        return fail(error, EINVAL,
                    "a batch's text and bytes would take over %zu GiB: lower batch_size",
                    (size_t)(RING_SPILL_SPAN / GIB));
    if (pwrite_all(pool->spill_fd, bytes, size, pool->spill_start + *offset) < 0)
        return fail(error, ENOMEM, "cannot make room for a row of %zu bytes: %m", size);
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
