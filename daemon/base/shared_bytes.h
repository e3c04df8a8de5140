/* A reference-counted buffer, shared between threads. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/util.h"

struct shared_bytes {
    atomic_uint users;
    uint8_t *bytes;
    void (*dispose)(struct shared_bytes *shared); /* NULL for free() */
};

/*
 * Starts with one user. NULL if out of memory. Aligns by hand, since aligned_alloc() fragments the
 * heap and keeps freed buffers from being reused.
 */
static inline struct shared_bytes *shared_bytes_new(size_t size, size_t alignment)
{
    struct shared_bytes *shared = malloc(sizeof(*shared) + alignment + size);
    if (!shared)
        return NULL;
    uint8_t *start = (uint8_t *)(shared + 1);
    atomic_init(&shared->users, 1);
    shared->bytes = start + -(uintptr_t)start % alignment;
    shared->dispose = NULL;
    return shared;
}

static inline struct shared_bytes *shared_bytes_retain(struct shared_bytes *shared)
{
    atomic_fetch_add_explicit(&shared->users, 1, memory_order_relaxed);
    return shared;
}

static inline void shared_bytes_release(struct shared_bytes *shared)
{
    if (!shared || atomic_fetch_sub(&shared->users, 1) > 1)
        return;
    if (shared->dispose)
        shared->dispose(shared);
    else
        free(shared);
}
