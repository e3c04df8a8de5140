/* The settings that tune varies, and the plan: which to measure, how long, within which limits. */
#pragma once

#include "client/feedctl/feedctl.h"
#include "client/feedctl/tune/choice.h"
#include "client/feedctl/tune/spec.h"
#include "common/cpuset.h"
#include "proto/channel.h"

#define SETTING_TEXT_SIZE 96

/* Where batches arrive. From the host, a trainer with a GPU copies them itself. */
enum batch_memory {
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE
};

struct setting {
    unsigned workers, prefetch;
    bool pins_workers; /* the daemon has only as many CPUs as workers */
    enum batch_memory memory;
};

enum batch_memory memory_of_spec(const struct spec *spec);

/* The number of CPUs that this process may use. */
unsigned usable_cpu_count(void);

/* The CPUs for pinned workers: whole cores first, and spread over the machine. */
int setting_cpus(const struct setting *setting, struct cpuset *cpus, struct error *error);

/* setting_cpus() as in "0-3,8", for the caller to free. NULL without pinning or memory. */
char *setting_cpu_list(const struct setting *setting);

/* Such as "4 pinned workers, prefetch 3". Returns `text`. */
char *setting_describe(const struct setting *setting, char text[SETTING_TEXT_SIZE]);

json_t *setting_json(const struct setting *setting);
int setting_parse(const json_t *json, struct setting *setting, struct error *error);

#define MAX_LADDER 16
#define MAX_RUNS 25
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
