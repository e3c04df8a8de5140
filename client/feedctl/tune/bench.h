/* Single runs: a spec under one setting, on a new daemon each time. */
#pragma once

#include <jansson.h>

#include "client/feedctl/own_daemon.h"
#include "client/feedctl/tune/choice.h"
#include "client/feedctl/tune/plan.h"
#include "client/feedctl/tune/trainer.h"
#include "proto/histogram.h"

/* All that the runs of one setting have measured. Starts zeroed. */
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

/* A score with no runs gives `was_refused`. */
struct outcome score_outcome(const struct score *score);

double score_wait_quantile(const struct score *score, double share);
double score_stall_ratio(const struct score *score);
double score_busy_cpus(const struct score *score);
double score_disk_share(const struct score *score); /* of the bytes read */

/* JSON's null if there were no runs. */
json_t *score_json(const struct score *score);

enum run_kind {
    RUN_WARM,
    RUN_COLD,    /* as a first epoch: nothing from the page cache, or from any of feedd's */
    RUN_FLAT_OUT /* warm, with no step time */
};

/* One setting, run in one way. The caller sets `setting` and `kind`, and zeroes the rest. */
struct trial {
    struct setting setting;
    enum run_kind kind;
    struct score score;
    struct error refusal; /* code 0, unless the daemon refused the setting */
};

/* The caller sets `spec` and `plan`, and zeroes the rest. */
struct bench {
    const struct spec *spec;
    const struct tune_plan *plan;

    size_t live_streams; /* open on the node's regular daemon at the start */
    struct own_daemon daemon;
    struct uploader *uploaders[MAX_RANKS]; /* NULL without a GPU */

    /* Set by bench_prime(). */
    uint64_t primed_steps;
    bool is_all_primed;
    struct strings warnings;
    Wire__Message *status; /* the daemon's, with the stream open */
};

/* Makes the scratch folder, prepares any GPUs, and lowers our priority if other jobs run. */
int bench_open(struct bench *bench, struct error *error);
void bench_cleanup(struct bench *bench);

/* Reads the data of the warm runs ahead, so that the first run is as warm as the last. */
int bench_prime(struct bench *bench, const struct setting *setting, struct error *error);

int bench_start_daemon(struct bench *bench, const struct setting *setting, enum run_kind kind,
                       struct error *error);

/* Adds one run to the trial's score. A refused setting returns 0, with `refusal` set. */
int bench_run(struct bench *bench, struct trial *trial, struct error *error);

/* The stream's status as bench_prime() recorded it. */
const Wire__StreamStatus *bench_stream(const struct bench *bench);
