#include "client/feedctl/tune/sweep.h"

#include "client/feedctl/tune/trainer.h"

static void show_run(const char *title, size_t number, size_t total, const struct trial *trial)
{
    char setting[SETTING_TEXT_SIZE];
    fprintf(stderr, "feedctl: %s, run %zu of %zu: %s: ", title, number, total,
            setting_describe(&trial->setting, setting));
    if (trial->refusal.code)
        fputs("refused\n", stderr);
    else
        fprintf(stderr, "%.0f samples/s\n", trial->score.rates[trial->score.runs - 1]);
}

int run_in_turns(struct bench *bench, const char *title, struct trial *trials, size_t count,
                 struct error *error)
{
    size_t total = count * bench->plan->runs;
    for (size_t turn = 0; turn < total; turn++) {
        struct trial *trial = &trials[turn % count];
        if (trial->refusal.code)
            continue;
        if (interrupt_check(error) < 0 || bench_run(bench, trial, error) < 0)
            return error->code;
        show_run(title, turn + 1, total, trial);
    }
    return 0;
}

static bool are_equal(const struct setting *a, const struct setting *b)
{
    return a->workers == b->workers && a->prefetch == b->prefetch &&
           a->pins_workers == b->pins_workers && a->memory == b->memory;
}

static void enter(struct stage *stage, struct setting setting)
{
    stage->trials[stage->count++].setting = setting;
}

/*
 * Each stage measures the previous choice again, since the machine may have drifted. So scale its
 * new rate by `lead`, rather than reuse the previous best rate.
 */
static double rate_to_match(const struct sweep *sweep, const struct stage *stage,
                            const struct limits *limits)
{
    for (size_t i = 0; sweep->chosen && sweep->fits && i < stage->count; i++) {
        struct outcome outcome = score_outcome(&stage->trials[i].score);
        if (are_equal(&stage->trials[i].setting, &sweep->chosen->setting) &&
            !limits_broken(limits, &outcome))
            return outcome.rate * sweep->lead;
    }
    return 0;
}

static int decide(struct sweep *sweep, struct stage *stage, struct bench *bench,
                  struct error *error)
{
    if (sweep->chosen && stage->count == 1)
        stage->trials[0] = *sweep->chosen;
    else if (run_in_turns(bench, stage->name, stage->trials, stage->count, error) < 0)
        return error->code;

    struct outcome outcomes[MAX_LADDER];
    for (size_t i = 0; i < stage->count; i++)
        outcomes[i] = score_outcome(&stage->trials[i].score);
    struct limits limits = bench->plan->limits;
    limits.min_gain = stage == &sweep->stages[STAGE_WORKERS] ? limits.min_gain : 0;
    struct choice choice =
        choose(&limits, outcomes, stage->count, rate_to_match(sweep, stage, &limits));
    sweep->chosen = stage->chosen = &stage->trials[choice.index];
    if (sweep->chosen->refusal.code) {
        *error = sweep->chosen->refusal;
        return error->code;
    }
    stage->best_rate = choice.best_rate;
    sweep->lead = choice.best_rate / outcomes[choice.index].rate;
    sweep->fits = choice.fits;
    return 0;
}

static int vary_workers(struct sweep *sweep, struct bench *bench, struct setting setting,
                        struct error *error)
{
    struct stage *stage = &sweep->stages[STAGE_WORKERS];
    stage->name = "workers";
    for (size_t i = 0; i < bench->plan->workers.count; i++) {
        setting.workers = bench->plan->workers.values[i];
        enter(stage, setting);
    }
    return decide(sweep, stage, bench, error);
}

static int vary_pinning(struct sweep *sweep, struct bench *bench, struct error *error)
{
    struct stage *stage = &sweep->stages[STAGE_PINNING];
    stage->name = "pinning";
    struct setting setting = sweep->chosen->setting;
    /* Batches on the GPU stay there: to move them would change the trainer's code. */
    enum batch_memory most = setting.memory, least = most == MEMORY_PINNED ? MEMORY_PAGEABLE : most;
    for (setting.memory = least; setting.memory <= most; setting.memory++) {
        setting.pins_workers = false;
        enter(stage, setting);
        setting.pins_workers = true;
        if (setting.workers < usable_cpu_count())
            enter(stage, setting);
    }
    return decide(sweep, stage, bench, error);
}

static int vary_prefetch(struct sweep *sweep, struct bench *bench, struct error *error)
{
    struct stage *stage = &sweep->stages[STAGE_PREFETCH];
    stage->name = "prefetch";
    struct setting setting = sweep->chosen->setting;
    for (size_t i = 0; i < bench->plan->prefetch.count; i++) {
        setting.prefetch = bench->plan->prefetch.values[i];
        enter(stage, setting);
    }
    return decide(sweep, stage, bench, error);
}

static int examine_choice(struct sweep *sweep, struct bench *bench, struct error *error)
{
    sweep->cold = (struct trial){.setting = sweep->chosen->setting, .kind = RUN_COLD};
    sweep->flat_out = (struct trial){.setting = sweep->chosen->setting, .kind = RUN_FLAT_OUT};
    if (bench->plan->measures_cold && run_in_turns(bench, "cold", &sweep->cold, 1, error) < 0)
        return error->code;
    return bench->plan->limits.step_seconds > 0
               ? run_in_turns(bench, "flat out", &sweep->flat_out, 1, error)
               : 0;
}

/* The first value in the ladder that is at least the spec's prefetch, or else the largest. */
static unsigned first_prefetch(const struct bench *bench)
{
    const struct ladder *ladder = &bench->plan->prefetch;
    size_t at = 0;
    while (at + 1 < ladder->count && ladder->values[at] < bench->spec->options.prefetch)
        at++;
    return ladder->values[at];
}

int sweep_run(struct sweep *sweep, struct bench *bench, struct error *error)
{
    const struct tune_plan *plan = bench->plan;
    struct setting first = {
        .workers = plan->workers.values[plan->workers.count - 1],
        .prefetch = first_prefetch(bench),
        .memory = bench->uploaders[0] ? memory_of_spec(bench->spec) : MEMORY_PAGEABLE,
    };
    size_t settings = plan->workers.count + plan->prefetch.count + 2 /* for pinning */ +
                      plan->measures_cold + (plan->limits.step_seconds > 0);
    fprintf(stderr, "feedctl: about %zu runs of %.3g s each; warming the caches first\n",
            settings * plan->runs, plan->warm_up_seconds + plan->seconds);
    if (bench_prime(bench, &first, error) < 0 || vary_workers(sweep, bench, first, error) < 0 ||
        vary_pinning(sweep, bench, error) < 0 || vary_prefetch(sweep, bench, error) < 0)
        return error->code;
    return examine_choice(sweep, bench, error);
}
