/* A stream's slowest samples. Any thread. */
#pragma once

#include <pthread.h>

#include "engine/stats/work.h"
#include "proto/channel.h"
#include "source/source.h"

#define OUTLIERS_KEPT 5

struct outliers {
    _Atomic uint64_t usual_ns; /* a sample's mean cost; 0 before the first batch */

    /* Until floor_until_ns, only a cost above floor_ns enters the list. */
    _Atomic uint64_t floor_ns, floor_until_ns;
    pthread_mutex_t lock;
    struct outlier {
        uint64_t id, cost_ns, read_ns, time_ns;
    } list[OUTLIERS_KEPT];
};

#define OUTLIERS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}

/* Call in the worker that has just finished the sample. Counts it in `work` if it was slow. */
void outliers_consider(struct outliers *outliers, uint64_t id, struct work *work,
                       const struct cpu_mark *mark, uint64_t now);

/* One thread at a time. */
void outliers_note_batch(struct outliers *outliers, const struct work *work);

/* Storage for the parts of a status that outliers_describe() fills in. */
struct outliers_report {
    Wire__SlowSample samples[OUTLIERS_KEPT], *pointers[OUTLIERS_KEPT];
    char names[OUTLIERS_KEPT][1024];
};

void outliers_describe(struct outliers *outliers, const struct source *source,
                       struct outliers_report *report, Wire__StreamStatus *status);
