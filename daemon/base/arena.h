/* Carves buffers out of one block. Running the same code with no block measures the size needed. */
#pragma once

#include "common/util.h"

#define ARENA_ALIGNMENT 64

struct arena {
    uint8_t *block; /* NULL to measure only */
    size_t used;
};

static inline void *arena_take(struct arena *arena, size_t count, size_t size)
{
    void *taken = arena->block ? arena->block + arena->used : NULL;
    arena->used += align_up(count * size, ARENA_ALIGNMENT);
    return taken;
}
