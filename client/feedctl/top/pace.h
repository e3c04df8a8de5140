/*
 * One stream's recent history. A trainer's time is counted in whole steps, so a window with fewer
 * than PACE_STEPS steps is extended further back.
 */
#pragma once

#include "proto/channel.h"

#define PACE_STEPS 4
#define PACE_TREND 12
#define PACE_IDLE (-1.0) /* in the trend */

/* Starts zeroed. */
struct pace {
    Wire__StreamStatus *marks[PACE_STEPS + 1]; /* snapshots that had new steps, newest first */
    double trend[PACE_TREND];                  /* stall ratios, the newest last */
    unsigned trend_length;
    bool has_stopped;
};

/* Records a running stream's status. Returns its window for the caller to free, or NULL. */
Wire__StreamStatus *pace_advance(struct pace *pace, const Wire__StreamStatus *stream);

void pace_cleanup(struct pace *pace);

/* Whether the trainer took a batch or waited for one in this window. */
bool trainer_is_active(const Wire__Trainer *trainer);

/* The trainer's total time: waiting, handling batches and computing. */
double trainer_seconds(const Wire__Trainer *trainer);
