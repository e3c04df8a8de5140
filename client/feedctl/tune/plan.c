#include "client/feedctl/tune/plan.h"

#include <math.h>
#include <string.h>

#include "client/feedctl/tune/document.h"
#include "common/cleanup.h"
#include "common/util.h"
#include "host/cgroup.h"
#include "host/topology.h"

/* Settings. */

static const char *const memory_names[] = {"pageable", "pinned", "device", NULL};

enum batch_memory memory_of_spec(const struct spec *spec)
{
    if (spec->options.device_type == FEEDD_DEVICE_CUDA)
        return MEMORY_DEVICE;
    return spec->options.pin_memory ? MEMORY_PINNED : MEMORY_PAGEABLE;
}

unsigned usable_cpu_count(void)
{
    struct cpuset usable = {0};
    cpuset_add_affinity(&usable, 0);
    return MAX(1, cpuset_count(&usable));
}

/* Takes `wanted` CPUs, evenly spaced and ending with the last, since CPU 0 is the busiest. */
static void take_evenly(struct cpuset *taken, const struct cpuset *from, unsigned wanted)
{
    unsigned count = cpuset_count(from), credit = 0;
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (cpuset_has(from, cpu) && (credit += MIN(wanted, count)) >= count) {
            credit -= count;
            cpuset_add(taken, cpu);
        }
    }
}

int setting_cpus(const struct setting *setting, struct cpuset *cpus, struct error *error)
{
    AUTO(topology) struct topology topology = {0};
    if (topology_read_nodes(&topology, topology_root()) < 0)
        return fail_no_memory(error);
    struct cpuset usable = {0}, siblings;
    cpuset_add_affinity(&usable, 0);
    struct cpuset cores = topology_one_per_core(&topology, &usable);
    CPU_XOR_S(sizeof(siblings), siblings.parts, usable.parts, cores.parts);
    *cpus = (struct cpuset){0};
    take_evenly(cpus, &cores, setting->workers);
    take_evenly(cpus, &siblings, setting->workers - cpuset_count(cpus));
    return 0;
}

char *setting_cpu_list(const struct setting *setting)
{
    struct cpuset cpus;
    struct error error;
    bool is_known = setting->pins_workers && setting_cpus(setting, &cpus, &error) == 0;
    return is_known ? cpu_list_format(&cpus) : NULL;
}

char *setting_describe(const struct setting *setting, char text[SETTING_TEXT_SIZE])
{
    static const char *const batches[] = {"", ", pinned batches", ", batches on the GPU"};
    snprintf(text, SETTING_TEXT_SIZE, "%u %sworker%s, prefetch %u%s", setting->workers,
             setting->pins_workers ? "pinned " : "", setting->workers == 1 ? "" : "s",
             setting->prefetch, batches[setting->memory]);
    return text;
}

json_t *setting_json(const struct setting *setting)
{
    AUTO_FREE char *cpus = setting_cpu_list(setting);
    return json_pack("{s:i, s:b, s:s?, s:i, s:s}", "workers", setting->workers, "pin_workers",
                     setting->pins_workers, "cpus", cpus, "prefetch", setting->prefetch,
                     "batch_memory", memory_names[setting->memory]);
}

int setting_parse(const json_t *json, struct setting *setting, struct error *error)
{
    unsigned memory;
    if (document_count(json, "workers", 1, MAX_WORKERS, &setting->workers, error) < 0 ||
        document_count(json, "prefetch", 1, MAX_PREFETCH, &setting->prefetch, error) < 0 ||
        document_choice(json, "batch_memory", memory_names, &memory, error) < 0)
        return error->code;
    const json_t *pins = json_object_get(json, "pin_workers");
    setting->pins_workers = json_is_true(pins);
    setting->memory = memory;
    return json_is_boolean(pins) ? 0 : document_refuse(json, "pin_workers", "true or false", error);
}

/* What to measure, for how long, and against which limits. */

#define DEFAULT_SECONDS 3
#define STEPS_PER_RUN 40 /* so that three runs have a 99th percentile */
#define MAX_SWAP_BYTES 1e15

/* False if it is full. */
static bool ladder_add(struct ladder *ladder, unsigned value)
{
    size_t at = 0;
    while (at < ladder->count && ladder->values[at] < value)
        at++;
    if (at < ladder->count && ladder->values[at] == value)
        return true;
    if (ladder->count == MAX_LADDER)
        return false;
    memmove(&ladder->values[at + 1], &ladder->values[at], (ladder->count++ - at) * sizeof(value));
    ladder->values[at] = value;
    return true;
}

/* 1, 2, 4, 8, 12, 16, 24... up to the CPUs. On a large machine, 1 and 2 are dropped. */
static struct ladder default_workers(void)
{
    unsigned most = MIN(MIN(usable_cpu_count(), cgroup_cpu_quota("")), MAX_WORKERS);
    struct ladder ladder = {{most}, 1};
    for (unsigned workers = most > 32 ? 4 : 1; workers < most; workers *= 2) {
        ladder_add(&ladder, workers);
        if (workers >= 8 && workers * 3 / 2 < most)
            ladder_add(&ladder, workers * 3 / 2);
    }
    return ladder;
}

struct tune_plan tune_plan_default(const struct spec *spec)
{
    struct tune_plan plan = {
        .limits = DEFAULT_LIMITS,
        .ranks = spec->local_ranks,
        .runs = 3,
        .warm_up_seconds = 1,
        .workers = default_workers(),
        .prefetch = {{2, 4, 8}, 3},
        .measures_cold = true,
    };
    ladder_add(&plan.prefetch, spec->options.prefetch);
    return plan;
}

/* The suffixes that a decimal number may have. */
struct units {
    const char *wanted;
    double plain, most; /* what a bare 1 stands for, and the largest result */
    struct {
        const char *name;
        double worth;
    } suffixes[2];
};

static const struct units times = {
    "a time of up to an hour, such as 0.25 or 250ms", 1, MAX_SECONDS, {{"s", 1}, {"ms", 1e-3}}};
static const struct units shares = {"a percentage from 0 to 100", 0.01, 1, {{"%", 0.01}}};
static const struct units gains = {"a percentage", 0.01, 1e6, {{"%", 0.01}}};
static const struct units sizes = {
    "MiB, or a size such as 64M or 1G", MIB, MAX_SWAP_BYTES, {{"M", MIB}, {"G", GIB}}};

static int take_amount(const char *flag, const char *text, const struct units *units,
                       double *amount, struct error *error)
{
    if (!text)
        return 0;
    char *end;
    double number = strtod(text, &end), worth = *end ? NAN : units->plain;
    for (size_t i = 0; i < ARRAY_SIZE(units->suffixes) && units->suffixes[i].name; i++) {
        if (strcmp(end, units->suffixes[i].name) == 0)
            worth = units->suffixes[i].worth;
    }
    if (end == text || end != text + strspn(text, "0123456789.") ||
        !(number * worth <= units->most))
        return fail(error, EINVAL, "%s takes %s, not %s", flag, units->wanted, text);
    *amount = number * worth;
    return 0;
}

static bool parse_ladder(const char *text, unsigned most, struct ladder *ladder)
{
    *ladder = (struct ladder){0};
    for (char *end;; text = end + 1) {
        unsigned long value = strtoul(text, &end, 10);
        if (value < 1 || value > most || !ladder_add(ladder, (unsigned)value))
            return false;
        if (*end != ',')
            return !*end;
    }
}

static int take_ladder(const char *flag, const char *text, unsigned most, struct ladder *ladder,
                       struct error *error)
{
    if (text && !parse_ladder(text, most, ladder))
        return fail(error, EINVAL, "%s takes up to %d numbers from 1 to %u, as in 2,4,8, not %s",
                    flag, MAX_LADDER, most, text);
    return 0;
}

static int take_count(const char *flag, const char *text, unsigned most, unsigned *count,
                      struct error *error)
{
    struct ladder ladder = {{*count}, 1};
    if (text && (!parse_ladder(text, most, &ladder) || strchr(text, ',')))
        return fail(error, EINVAL, "%s takes a number from 1 to %u, not %s", flag, most, text);
    *count = ladder.values[0];
    return 0;
}

int tune_plan_complete(struct tune_plan *plan, const struct command *command, struct error *error)
{
    const struct tune_flags *flags = &command->tune;
    struct limits *limits = &plan->limits;
    if (take_amount("--step-time", flags->step_time, &times, &limits->step_seconds, error) < 0 ||
        take_amount("--warm-up", flags->warm_up, &times, &plan->warm_up_seconds, error) < 0 ||
        take_amount("--tolerance", flags->tolerance, &shares, &limits->tolerance, error) < 0 ||
        take_amount("--wait-budget", flags->wait_budget, &gains, &limits->wait_budget, error) < 0 ||
        take_amount("--headroom", flags->headroom, &shares, &limits->headroom, error) < 0 ||
        take_amount("--max-swap", flags->max_swap, &sizes, &limits->max_swap_bytes, error) < 0 ||
        take_amount("--min-gain", flags->min_gain, &gains, &limits->min_gain, error) < 0 ||
        take_ladder("--workers", flags->workers, MAX_WORKERS, &plan->workers, error) < 0 ||
        take_ladder("--prefetch", flags->prefetch, MAX_PREFETCH, &plan->prefetch, error) < 0 ||
        take_count("--ranks", flags->ranks, MAX_RANKS, &plan->ranks, error) < 0 ||
        take_count("--runs", flags->runs, MAX_RUNS, &plan->runs, error) < 0)
        return error->code;
    if (command->given & TAKES_SECONDS && (command->seconds == 0 || command->seconds > MAX_SECONDS))
        return fail(error, EINVAL, "--seconds takes more than 0 and up to %d", MAX_SECONDS);
    double usual = MIN(MAX(DEFAULT_SECONDS, STEPS_PER_RUN * limits->step_seconds), MAX_SECONDS);
    plan->seconds = command->seconds ?: plan->seconds ?: usual;
    plan->measures_cold &= !flags->warm_only;
    return 0;
}

json_t *tune_plan_json(const struct tune_plan *plan)
{
    const struct limits *limits = &plan->limits;
    return json_pack("{s:i, s:i, s:f, s:f, s:f, s:f, s:f, s:f, s:f}", "ranks", plan->ranks, "runs",
                     plan->runs, "warm_up_seconds", plan->warm_up_seconds, "seconds", plan->seconds,
                     "tolerance", limits->tolerance, "wait_budget", limits->wait_budget, "headroom",
                     limits->headroom, "max_swap_bytes", limits->max_swap_bytes, "min_gain",
                     limits->min_gain);
}

int tune_plan_parse(const json_t *json, struct tune_plan *plan, struct error *error)
{
    struct limits *limits = &plan->limits;
    const struct {
        const char *key;
        const struct units *units;
        double *value;
    } numbers[] = {
        {"warm_up_seconds", &times, &plan->warm_up_seconds},
        {"seconds", &times, &plan->seconds},
        {"tolerance", &shares, &limits->tolerance},
        {"wait_budget", &gains, &limits->wait_budget},
        {"headroom", &shares, &limits->headroom},
        {"max_swap_bytes", &sizes, &limits->max_swap_bytes},
        {"min_gain", &gains, &limits->min_gain},
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if (document_number(json, numbers[i].key, 0, numbers[i].units->most, numbers[i].value,
                            error) < 0)
            return error->code;
    }
    return document_count(json, "ranks", 1, MAX_RANKS, &plan->ranks, error)
               ?: document_count(json, "runs", 1, MAX_RUNS, &plan->runs, error);
}
