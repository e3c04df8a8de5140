/* Which setting to pick, and whether an accepted one still holds. Pure functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Shares are fractions of 1. */
struct limits {
    double step_seconds; /* 0 for none, and then waits have no limit */
    double tolerance;    /* below the best throughput */
    double wait_budget;  /* of the step, for the p99 wait */
    double headroom;     /* of usable memory, which must stay available */
    double max_swap_bytes;
    double min_gain; /* from one setting to the next; 0 for no such rule */
};

#define DEFAULT_LIMITS {.tolerance = 0.02, .wait_budget = 0.1, .headroom = 0.25}

/* The summary of one setting's runs. */
struct outcome {
    bool was_refused; /* by the daemon, so that there are no figures */
    double rate;      /* median samples a second, for each rank */
    double spread;    /* (fastest run - slowest run) / rate */
    double wait_p99_seconds, headroom, swapped_bytes;
};

enum {
    BREAKS_WAIT = 1 << 0,
    BREAKS_HEADROOM = 1 << 1,
    BREAKS_SWAP = 1 << 2,
    BREAKS_BUDGET = 1 << 3, /* it was refused */
};

/* BREAKS_ bits: 0 if it fits. */
unsigned limits_broken(const struct limits *limits, const struct outcome *outcome);

/* Describes the broken limits, as in "the daemon refused it". Returns `text`. */
char *limits_explain(const struct limits *limits, const struct outcome *outcome, char *text,
                     size_t size);

struct choice {
    size_t index;     /* if nothing fits, of the one that comes nearest */
    double best_rate; /* the rate that the choice was compared with */
    bool fits;
};

/*
 * Picks the smallest setting that fits the limits and is within the tolerance of the best rate.
 * `outcomes` has one or more, smallest setting first. `rate_to_match` is the best rate of earlier
 * stages, or 0; it keeps each stage from losing the tolerance again.
 */
struct choice choose(const struct limits *limits, const struct outcome *outcomes, size_t count,
                     double rate_to_match);

/* The lowest rate that still counts as `accepted`'s, given how much its own repeats differed. */
double lowest_equal_rate(const struct limits *limits, const struct outcome *accepted);
