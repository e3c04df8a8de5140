/*
 * Shares rows out among worker groups, a chunk at a time. Any thread.
 *
 * The stream whose queue will empty soonest goes first. By that rule alone, a trainer with no
 * compute would starve the rest, so streams with nearly empty queues share the workers' time
 * evenly.
 */
#pragma once

#include "engine/stream.h"

/* Someone who claims rows, and sleeps when there are none. */
struct claimant {
    void (*wake)(struct claimant *claimant); /* must not block or call the scheduler */
    bool (*refuses)(const struct claimant *claimant, const struct stream *stream); /* or NULL */
    unsigned pool;
    bool asleep;
    SLIST_ENTRY(claimant) link;
};

/* A stream, as the scheduler knows it. */
struct turn {
    struct stream *stream;
    unsigned pool;   /* whose claimants serve it */
    bool may_borrow; /* may use other pools' idle claimants when it is behind */
    _Atomic uint64_t borrowed_rows;
    uint64_t lead_ns; /* worker time beyond that of the least served nearly dry stream */
    TAILQ_ENTRY(turn) link;
};

struct scheduler {
    pthread_mutex_t lock;
    TAILQ_HEAD(, turn) turns;
    SLIST_HEAD(, claimant) sleepers;
};

void scheduler_init(struct scheduler *scheduler);

void scheduler_add(struct scheduler *scheduler, struct turn *turn);

/* Assigns the stream to a pool, which must have workers. May precede scheduler_add(). */
void scheduler_direct(struct scheduler *scheduler, struct turn *turn, unsigned pool,
                      bool may_borrow);

/* After this, no one claims from the stream. */
void scheduler_remove(struct scheduler *scheduler, struct turn *turn);

/* Claims rows. Returns false if there are none, and wakes the claimant when there may be. */
bool scheduler_claim(struct scheduler *scheduler, struct claimant *claimant, uint32_t max_rows,
                     struct claim *claim);

/* Wakes a claimant for a stream that may have new requests. */
void scheduler_notify(struct scheduler *scheduler, const struct turn *turn);

/* The claimant is never woken again. A wake-up that it just got passes to another in its pool. */
void scheduler_forget(struct scheduler *scheduler, struct claimant *claimant);
