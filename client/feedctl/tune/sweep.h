/* Workers, then pinning, then prefetch: each stage varies the choice of the one before. */
#pragma once

#include "client/feedctl/tune/bench.h"

enum {
    STAGE_WORKERS,
    STAGE_PINNING,
    STAGE_PREFETCH,
    STAGES
};

struct stage {
    const char *name;
    struct trial trials[MAX_LADDER]; /* from the smallest; the last stage's choice is among them */
    size_t count;
    const struct trial *chosen;
    double best_rate; /* the rate that `chosen` was compared with */
};

/* Starts zeroed. */
struct sweep {
    struct stage stages[STAGES];
    const struct trial *chosen; /* if nothing fits, the one that comes nearest */
    double lead;                /* best rate / chosen rate */
    bool fits;
    struct trial cold, flat_out; /* of the chosen setting; they have no runs if not measured */
};

/* Primes the bench first. Shows progress on standard error. */
int sweep_run(struct sweep *sweep, struct bench *bench, struct error *error);

/* Runs each trial plan->runs times, round-robin, so that machine drift affects all alike. */
int run_in_turns(struct bench *bench, const char *title, struct trial *trials, size_t count,
                 struct error *error);
