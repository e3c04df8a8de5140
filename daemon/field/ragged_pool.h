/*
 * Where the ragged rows of one slot go: into a pool that they share, or once that is full, into the
 * slot's part of the stream's spill file, from which the client copies them.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "common/error.h"
#include "proto/ring.h"

/*
 * A spill file's share of the memory budget. The supervisor grants the share, so a worker that
 * needs more signals `wake_fd` and waits while the event loop asks.
 */
struct spill_budget {
    int wake_fd; /* an eventfd */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    uint64_t used, granted;
    uint64_t peak;      /* of `used`, since the last chance to shrink */
    uint64_t wanted;    /* the longest row that waits for room */
    uint64_t requested; /* the share in the latest request */
    bool awaits_answer, is_closed;
    unsigned refusals;
    struct error refusal; /* the latest */
};

#define SPILL_BUDGET_INIT \
    {.wake_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

/*
 * True if the supervisor must be asked to change the share to `*bytes`. With `may_shrink`, gives up
 * what has not been used since the last such call. Either way, `*bytes` is 0 if there is no share.
 */
bool spill_budget_plan(struct spill_budget *budget, bool may_shrink, uint64_t *bytes);

/* Passes the supervisor's answer to the workers. `refusal` is NULL if the share was granted. */
void spill_budget_answer(struct spill_budget *budget, const struct error *refusal);

/* Fails every row that waits for room, and every later spill. */
void spill_budget_close(struct spill_budget *budget);

struct ragged_pool {
    uint8_t *memory;
    uint64_t capacity;
    int spill_fd;
    uint64_t spill_start;
    struct spill_budget *budget; /* NULL for no limit */
    _Atomic uint64_t used, spilled;
};

/*
 * Any thread. Copies a row in, and sets `offset` for its extent. May wait for the supervisor, and
 * fails with -EBUSY if refused.
 */
int ragged_pool_add(struct ragged_pool *pool, const uint8_t *bytes, size_t size, uint64_t *offset,
                    struct error *error);

/* Memory to write one row into. Starts zeroed. */
struct row_memory {
    uint8_t *data;
    uint8_t *mapping; /* of the spill file's pages around `data`, if the row is spilled */
    size_t mapped_bytes;
};

void row_memory_cleanup(struct row_memory *memory);

/* As ragged_pool_add(), but the caller writes the row, which is aligned as a tensor is. */
int ragged_pool_place(struct ragged_pool *pool, size_t size, uint64_t *offset,
                      struct row_memory *memory, struct error *error);

/* Empties the pool, before each batch. */
void ragged_pool_reset(struct ragged_pool *pool);

/* Any thread. Frees the spilled rows if `is_unused` says so. No row is spilled meanwhile. */
void ragged_pool_free_spill(struct ragged_pool *pool, bool (*is_unused)(struct ragged_pool *pool));
