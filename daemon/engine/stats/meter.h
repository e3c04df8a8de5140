/* What a stream's batches have cost, for its client and for operators. Any thread. */
#pragma once

#include "engine/pipeline.h"
#include "engine/stats/outliers.h"
#include "engine/stats/rate.h"
#include "proto/ring.h"

#define METER_RECENT_BATCHES 128

struct finished_batch {
    uint64_t requested_ns, begun_ns, filled_ns, ready_ns;
    uint64_t epoch, position;
    uint32_t slot, rows, skipped;
    uint64_t bytes_copied, bytes_read_gds, copy_ns;
    struct work work;
};

struct meter {
    uint64_t began_ns;
    struct outliers outliers;

    pthread_mutex_t lock; /* guards the rest */
    struct work totals;
    uint64_t batches, skipped, bytes_copied, bytes_read_gds, copy_ns;
    struct rate rate;
    struct finished_batch recent[METER_RECENT_BATCHES];
};

/* `meter` starts zeroed. */
void meter_init(struct meter *meter);

/* Adds a finished batch to the totals, and updates the client's counters in `ring`. */
void meter_add(struct meter *meter, const struct finished_batch *batch, struct ring *ring);

/* Storage for the parts of a status that meter_describe() fills in. Starts zeroed. */
struct meter_report {
    struct trainer_report trainer;
    struct outliers_report outliers;
    struct stream_trace *trace;
};

void meter_report_cleanup(struct meter_report *report);

/* Fills in `status`. With `trace_since_ns`, adds the steps and batches since, if memory allows. */
void meter_describe(struct meter *meter, const struct pipeline *pipeline, const struct ring *ring,
                    uint64_t trace_since_ns, struct meter_report *report,
                    Wire__StreamStatus *status);

/* A stream's options and data, for status replies. */
struct setup_report {
    Wire__StreamSetup message;
    double gain[IMAGE_CHANNELS], bias[IMAGE_CHANNELS];
};

Wire__StreamSetup *setup_describe(const struct pipeline *pipeline, struct setup_report *report);
