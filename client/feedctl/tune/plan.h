/* What to measure, for how long, and against which limits. */
#pragma once

#include "client/feedctl/feedctl.h"
#include "client/feedctl/tune/choice.h"
#include "client/feedctl/tune/spec.h"

#define MAX_LADDER 16
#define MAX_SECONDS 3600

/* The values to try for one setting, in ascending order. */
struct ladder {
    unsigned values[MAX_LADDER];
    size_t count;
};

struct tune_plan {
    struct limits limits;
    unsigned ranks, runs;
    double warm_up_seconds;
    double seconds; /* of each run; 0 to leave that to tune_plan_complete() */
    struct ladder workers, prefetch;
    bool measures_cold;
};

struct tune_plan tune_plan_default(const struct spec *spec);

/* Applies the command line's flags to the plan, and fills in what depends on them. */
int tune_plan_complete(struct tune_plan *plan, const struct command *command, struct error *error);

/* The plan as a baseline stores it for --compare: no ladders, step time or measures_cold. */
json_t *tune_plan_json(const struct tune_plan *plan);
int tune_plan_parse(const json_t *json, struct tune_plan *plan, struct error *error);
