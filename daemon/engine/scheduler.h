/*
 * Shares rows out among worker groups, a chunk at a time. Any thread.
 *
 * The stream that will run dry soonest goes first. By that rule alone, one whose trainer takes
 * whatever comes would starve the rest, so streams that are nearly dry share the workers' time
 * evenly instead.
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
    bool may_borrow; /* those of other pools, when they are idle and it is behind */
    _Atomic uint64_t borrowed_rows;
    uint64_t lead_ns; /* of workers' time, over the nearly dry stream that has had least */
    TAILQ_ENTRY(turn) link;
};

struct scheduler {
    pthread_mutex_t lock;
    TAILQ_HEAD(, turn) turns;
    SLIST_HEAD(, claimant) sleepers;
};

void scheduler_init(struct scheduler *scheduler);

void scheduler_add(struct scheduler *scheduler, struct turn *turn);

/* Before or after it is added. The pool must have workers. */
void scheduler_direct(struct scheduler *scheduler, struct turn *turn, unsigned pool,
                      bool may_borrow);

/* After this, no one claims from the stream. */
void scheduler_remove(struct scheduler *scheduler, struct turn *turn);

/* If there are no rows, the claimant is woken when there may be. */
bool scheduler_claim(struct scheduler *scheduler, struct claimant *claimant, uint32_t max_rows,
                     struct claim *claim);

/* A client has rung. */
void scheduler_notify(struct scheduler *scheduler, const struct turn *turn);

/* After this, the claimant is not woken. If it just was, another of its pool is instead. */
void scheduler_forget(struct scheduler *scheduler, struct claimant *claimant);
