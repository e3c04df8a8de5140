/* The ranks of one job, side by side. */
#pragma once

#include <stdbool.h>

#include "proto/channel.h"

/*
 * Synchronous ranks wait for the slowest, which lengthens their own steps. So the straggler is the
 * rank that loses most time to input, and the skew is its loss minus the smallest loss.
 */
struct job_skew {
    const Wire__StreamStatus *slowest;
    uint32_t uid;
    unsigned ranks;      /* on this node */
    double skew_seconds; /* for each step */
};

/* Whether they are ranks of one job, on the same data. */
bool streams_are_peers(const Wire__StreamStatus *a, const Wire__StreamStatus *b);

/* The mean seconds that a step loses to input. */
double stall_per_step(const Wire__Trainer *trainer);

/*
 * Returns the jobs that have several ranks here, for the caller to free. NULL if memory is short.
 */
struct job_skew *jobs_compare(const Wire__Status *status, size_t *count);
