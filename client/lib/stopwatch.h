/* Divides the trainer's time among waiting, taking batches and its own steps. */
#pragma once

#include "client/lib/link.h"

/* Starts zeroed, but for `link`. */
struct stopwatch {
    struct link *link;
    struct tally tally;  /* unlike the ring's tally, it survives a recovery */
    uint64_t counted_ns; /* time is counted up to here; 0 between passes */
    bool is_asking, is_waiting;
    struct delivery next;
    bool has_shown_epoch;
    uint64_t shown_epoch; /* stands for the batches' own */
};

/* The trainer asks for a batch, with `depth` ready. Repeats for the same batch do nothing. */
void stopwatch_ask(struct stopwatch *watch, unsigned depth);

/* The batch is not ready. Each later call counts the time since the last as a wait. */
void stopwatch_wait(struct stopwatch *watch, bool gpu_is_busy);

/* One of these three ends each stopwatch_ask(). */
void stopwatch_deliver(struct stopwatch *watch, uint64_t epoch, uint32_t rows);
void stopwatch_end_pass(struct stopwatch *watch);
void stopwatch_give_up(struct stopwatch *watch);

/* Counts the time since the delivery as client time, and starts the trainer's step. */
void stopwatch_begin_step(struct stopwatch *watch);
