/* Starts a thread with a small stack, since the daemon may run hundreds. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "common/util.h"

/* Under 2 MiB: a larger stack may get a transparent huge page, on its creator's NUMA node. */
#define THREAD_STACK_SIZE MIB

/* Returns 0 or a positive errno, as pthread_create() does. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int errnum = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return errnum;
}

/* The same, detached and with all signals blocked, which leaves them to the event loop. */
static inline int thread_start_masked(void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int errnum = thread_start(&thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return errnum ?: pthread_detach(thread);
}

/* Counts detached threads, so that the process can wait for them before it exits. */
struct thread_count {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned count;
};

#define THREAD_COUNT_INIT {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0}

static inline void thread_count_add(struct thread_count *threads, int change)
{
    pthread_mutex_lock(&threads->lock);
    threads->count += change;
    pthread_cond_broadcast(&threads->changed);
    pthread_mutex_unlock(&threads->lock);
}

static inline void thread_count_wait(struct thread_count *threads)
{
    pthread_mutex_lock(&threads->lock);
    while (threads->count > 0)
        pthread_cond_wait(&threads->changed, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}
