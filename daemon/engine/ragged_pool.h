/*
 * Where the ragged rows of one slot go: into a pool that they share, or once that is full, into the
 * slot's part of the stream's spill file, from which the client copies them.
 */
#pragma once

#include <stddef.h>

#include "common/error.h"
#include "proto/ring.h"

struct ragged_pool {
    uint8_t *memory;
    uint64_t capacity;
    int spill_fd;
    uint64_t spill_start;
    _Atomic uint64_t used, spilled;
};

/* Any thread. */
int ragged_pool_add(struct ragged_pool *pool, const uint8_t *bytes, size_t size,
                    struct ring_extent *extent, struct error *error);

/* Before each batch. */
void ragged_pool_reset(struct ragged_pool *pool);
