/* The memory that workers share for large images. Claims are served in order of arrival. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

struct budget {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t limit, used;
    uint64_t next_ticket, now_serving;
};

#define BUDGET_INIT {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

void budget_set_limit(struct budget *budget, size_t limit);

/* A claim above the limit waits until no other is held. Hold one claim at a time. */
void budget_acquire(struct budget *budget, size_t bytes);
void budget_release(struct budget *budget, size_t bytes);
