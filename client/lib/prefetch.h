/* Keeps the engine working on the steps that come next, and gives their batches in order. */
#pragma once

#include "client/lib/batch.h"
#include "client/lib/plan.h"
#include "client/lib/recovery.h"
#include "client/lib/stopwatch.h"

struct prefetch {
    struct link *link;
    struct recovery *recovery;
    const struct plan *plan;
    unsigned depth;
    double timeout_seconds;
    bool unmixed;

    struct feedd_batch *front; /* out of the queue, but not yet the caller's */
    struct requested {
        struct step step;
        unsigned slot;
    } queue[RING_MAX_SLOTS];
    unsigned head, count;
    struct place ahead; /* where the next request starts */
    uint64_t in_use;    /* slots that are queued or abandoned */
    uint64_t abandoned; /* of an old generation, until the engine gives them back */

    void *consumer_stream;
    bool awaits_gpu;     /* only polling will tell when more can happen */
    bool awaits_capture; /* some slots cannot be fenced until a graph capture ends */
    struct error ruin;   /* its code is 0 unless something has ended the stream for good */

    uint64_t waiting_since_ns; /* 0 unless the front batch has been asked for in vain */
    bool has_probed;           /* rung the bell to learn whether the engine is frozen */
    uint64_t bells_heard;      /* before that */
    bool engine_froze;         /* and no batch has come since */
    bool gpu_was_busy;         /* with the trainer's work, at the last look in this wait */
    struct stopwatch stopwatch;
    uint64_t copied;
};

/* Drops all that was requested, and goes on from `place`. */
void prefetch_restart(struct prefetch *prefetch, struct place place);

/* The same, unless `place` is what comes next anyway. */
void prefetch_aim(struct prefetch *prefetch, struct place place);

/* Drops all that was requested, and the connection. The next batch is asked of a new one. */
int prefetch_hang_up(struct prefetch *prefetch, struct error *error);

/* Requests more, as far as the depth, the free slots and the plan allow. */
void prefetch_top_up(struct prefetch *prefetch);

/*
 * Sets `front` if it can, and brings the link up if it must. The plan must have a step. Fails with
 * -EAGAIN, and what is awaited as the text, where it would have to wait.
 */
int prefetch_try_front(struct prefetch *prefetch, struct error *error);

/* In wait.c. Tries until `wait_ms`, which may be -1, or the timeout is up. */
int prefetch_await_front(struct prefetch *prefetch, int wait_ms, struct error *error);

unsigned prefetch_count_ready(const struct prefetch *prefetch);
