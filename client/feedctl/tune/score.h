/* All that the runs of one setting have measured. */
#pragma once

#include <jansson.h>

#include "client/feedctl/tune/choice.h"
#include "proto/histogram.h"

#define MAX_RUNS 25

/* Starts zeroed. */
struct score {
    unsigned runs;
    double rates[MAX_RUNS];
    /* Of the steady state, over all runs. */
    uint64_t steps, wait_counts[HISTOGRAM_BUCKETS];
    double seconds, wait_seconds, longest_wait_seconds;
    /* The worst of any run. */
    bool has_epoch_gap;
    double epoch_gap_seconds, memory_pressure; /* the share of usable memory that was taken */
    uint64_t memory_bytes, swapped_bytes;
    unsigned workers, usable_cpus; /* as the engine reports them */
    /* The engine's totals over all runs, with their warm-ups. */
    double engine_seconds, cpu_seconds;
    uint64_t bytes_read, disk_bytes_read;
    double foreign_cpu_seconds; /* used by other processes on our CPUs */
};

void score_add_step(struct score *score, double seconds, double wait_seconds);

/* A score with no runs gives `was_refused`. */
struct outcome score_outcome(const struct score *score);

double score_wait_quantile(const struct score *score, double share);
double score_stall_ratio(const struct score *score);
double score_busy_cpus(const struct score *score);
double score_disk_share(const struct score *score); /* of the bytes read */

/* JSON's null if there were no runs. */
json_t *score_json(const struct score *score);
