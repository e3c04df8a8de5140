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
    bool has_small_batches; /* for which the engine has raised the depth */
    double timeout_seconds;
    bool unmixed;

    struct feedd_batch *front; /* the next batch: dequeued, but not yet given to the caller */
    struct requested {
        struct step step;
        unsigned slot;
    } queue[RING_MAX_SLOTS];
    unsigned head, count;
    struct place ahead; /* where the next request starts */
    uint64_t in_use;    /* slots that are queued or abandoned */
    uint64_t abandoned; /* slots of cancelled requests, until the engine returns them */
    unsigned retries;   /* of the next batch after a shortage. It is then requested alone. */
    bool owes_doorbell; /* for requests that a sleeping engine would find only when it polls */

    void *consumer_stream;
    bool awaits_gpu;          /* progress depends on the GPU, so it must be polled */
    bool awaits_capture;      /* some slots cannot be fenced until a graph capture ends */
    struct error fatal_error; /* code 0, unless a fatal error has ended the stream */

    uint64_t waiting_since_ns; /* when the wait for `front` began, or 0 */
    bool is_napping;           /* this sleep is for several batches, and so must be short */
    bool has_probed;           /* the doorbell was rung to test for a frozen engine */
    uint64_t doorbells_heard;  /* the engine's count before that probe */
    bool engine_froze;         /* the probe failed, and no batch has come since */
    bool gpu_was_busy;         /* at the last check in this wait */
    struct stopwatch stopwatch;
    uint64_t copied;
};

/* Drops all that was requested, and goes on from `place`. */
void prefetch_restart(struct prefetch *prefetch, struct place place);

/* Like prefetch_restart(), unless `place` already comes next. */
void prefetch_aim(struct prefetch *prefetch, struct place place);

/* Drops all requests and the connection. The next batch reconnects. */
int prefetch_hang_up(struct prefetch *prefetch, struct error *error);

/* Requests more, as far as the depth, the free slots and the plan allow. */
void prefetch_top_up(struct prefetch *prefetch);

/*
 * Sets `front` without waiting, reconnecting if needed. The plan must have a step. Returns 0,
 * -EAGAIN with an error text that names what is awaited, or another negative errno.
 */
int prefetch_try_front(struct prefetch *prefetch, struct error *error);

/* In wait.c. Like prefetch_try_front(), but waits up to `wait_ms` (-1: up to the timeout). */
int prefetch_await_front(struct prefetch *prefetch, int wait_ms, struct error *error);

/* As loader_look_ahead(), for the batches from `from` to the end of its epoch. */
int prefetch_view(struct prefetch *prefetch, struct place from, struct feedd_batch **view,
                  struct error *error);

unsigned prefetch_count_ready(const struct prefetch *prefetch);
