/*
 * Buffers for direct reads, in huge pages. The kernel pins one of those at once, and the drive gets
 * one piece of memory to fill in place of dozens. The last one given back is the next to go out.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/shared_bytes.h"

#define BUFFER_SIZES 7 /* 32 KiB to 2 MiB */

struct buffers {
    pthread_mutex_t lock; /* guards `spare` and `lent` */
    struct buffer *spare[BUFFER_SIZES];
    size_t lent;
    struct slab *slabs;
    unsigned slab_count;
};

#define BUFFERS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}

/* These are for one thread, though any may release a buffer. Aligned; NULL if memory is short. */
struct shared_bytes *buffers_take(struct buffers *buffers, size_t size);

/* Gives the memory back to the system, unless some is in use. */
void buffers_trim(struct buffers *buffers);
