/*
 * A trainer's time statistics. libfeedd keeps one tally in the loader, and one in the ring for the
 * engine to read. Only the loader's thread writes, and a reader may see a step half counted.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "proto/feedd.pb-c.h"
#include "proto/histogram.h"

#define TALLY_DEPTHS 64
#define TALLY_RECENT_STEPS 128

/* Above this share of its time, a trainer's stalls are critical. */
#define CRITICAL_STALL_RATIO 0.15

enum tally_time {
    TALLY_WAIT,
    TALLY_GPU_BUSY_WAIT, /* a part of TALLY_WAIT */
    TALLY_CLIENT,
    TALLY_STEP,
    TALLY_TIMES
};

struct tally {
    _Atomic uint64_t ns[TALLY_TIMES];
    _Atomic uint64_t steps, samples, epoch, longest_wait_ns;
    _Atomic uint64_t epoch_gaps, epoch_gap_ns, longest_epoch_gap_ns;
    _Atomic uint64_t depth_counts[TALLY_DEPTHS];
    _Atomic uint64_t wait_counts[HISTOGRAM_BUCKETS];
    struct tallied_step {
        _Atomic uint64_t asked_ns, given_ns, wait_ns, depth;
    } recent[TALLY_RECENT_STEPS];
};

/* One batch, given to the trainer. */
struct delivery {
    uint64_t asked_ns, given_ns;
    uint64_t stall_ns; /* of waiting, with no GPU known to be busy */
    uint64_t epoch;
    uint32_t rows, depth;
    bool follows_a_pass;
};

void tally_add_time(struct tally *tally, enum tally_time kind, uint64_t ns);
void tally_add_delivery(struct tally *tally, const struct delivery *delivery);

/* A Trainer message, with what it borrows. */
struct trainer_report {
    Wire__Trainer message;
    uint64_t depth_counts[TALLY_DEPTHS], wait_counts[HISTOGRAM_BUCKETS];
};

Wire__Trainer *tally_report(const struct tally *tally, struct trainer_report *report);

/* Copies up to TALLY_RECENT_STEPS steps delivered after `since_ns`. Returns their number. */
size_t tally_trace(const struct tally *tally, uint64_t since_ns, Wire__StepTrace *steps);

/* The share of the trainer's time that was lost to input. 0 if no time is counted. */
double trainer_stall_ratio(const Wire__Trainer *trainer);
double trainer_wait_quantile(const Wire__Trainer *trainer, double share);

/* The batches that a step found ready, on average. */
double trainer_mean_depth(const Wire__Trainer *trainer);

/* Saturates at 0, since a client writes some totals and could make them go backwards. */
#define SUBTRACT_TOTAL(now, then, member) ((now)->member -= MIN((now)->member, (then)->member))

/* Subtracts `then` from `now`, which then covers only the time between them. */
void trainer_subtract(Wire__Trainer *now, const Wire__Trainer *then);
