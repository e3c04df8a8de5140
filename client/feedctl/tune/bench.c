#include "client/feedctl/tune/bench.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "client/feedctl/share.h"
#include "common/util.h"
#include "host/cgroup.h"

/* Scores. */

static void score_add_step(struct score *score, double seconds, double wait_seconds)
{
    score->steps++;
    score->seconds += seconds;
    score->wait_seconds += wait_seconds;
    score->wait_counts[histogram_bucket((uint64_t)(wait_seconds * NS_PER_S))]++;
    score->longest_wait_seconds = MAX(score->longest_wait_seconds, wait_seconds);
}

static int compare_rates(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double score_wait_quantile(const struct score *score, double share)
{
    return MIN(histogram_quantile_seconds(score->wait_counts, HISTOGRAM_BUCKETS, share),
               score->longest_wait_seconds);
}

struct outcome score_outcome(const struct score *score)
{
    if (score->runs == 0)
        return (struct outcome){.was_refused = true};
    double sorted[MAX_RUNS];
    memcpy(sorted, score->rates, sizeof(sorted));
    qsort(sorted, score->runs, sizeof(*sorted), compare_rates);
    /* The lower median, so that one lucky run of two does not count. */
    double rate = sorted[(score->runs - 1) / 2];
    return (struct outcome){
        .rate = rate,
        .spread = share_of(sorted[score->runs - 1] - sorted[0], rate),
        .wait_p99_seconds = score_wait_quantile(score, 0.99),
        .headroom = 1 - score->memory_pressure,
        .swapped_bytes = (double)score->swapped_bytes,
    };
}

double score_stall_ratio(const struct score *score)
{
    return share_of(score->wait_seconds, score->seconds);
}

double score_busy_cpus(const struct score *score)
{
    return share_of(score->cpu_seconds, score->engine_seconds);
}

double score_disk_share(const struct score *score)
{
    return MIN(1, share_of((double)score->disk_bytes_read, (double)score->bytes_read));
}

json_t *score_json(const struct score *score)
{
    if (score->runs == 0)
        return json_null();
    struct outcome outcome = score_outcome(score);
    json_t *rates = json_array();
    for (unsigned run = 0; run < score->runs; run++)
        json_array_append_new(rates, json_real(score->rates[run]));
    return json_pack(
        "{s:f, s:o, s:f, s:I, s:f, s:f, s:f, s:f, s:o, s:f, s:f, s:I, s:f, s:I, s:i, s:i}",
        "samples_per_second", outcome.rate, "runs", rates, "spread", outcome.spread, "steps",
        (json_int_t)score->steps, "wait_p50_seconds", score_wait_quantile(score, 0.5),
        "wait_p99_seconds", outcome.wait_p99_seconds, "longest_wait_seconds",
        score->longest_wait_seconds, "stall_ratio", score_stall_ratio(score), "epoch_gap_seconds",
        score->has_epoch_gap ? json_real(score->epoch_gap_seconds) : json_null(), "busy_cpus",
        score_busy_cpus(score), "disk_share", score_disk_share(score), "memory_bytes",
        (json_int_t)score->memory_bytes, "headroom", outcome.headroom, "swapped_bytes",
        (json_int_t)score->swapped_bytes, "workers", score->workers, "usable_cpus",
        score->usable_cpus);
}

/* Runs. */

#define MIN_STEPS 3
#define NICE_STEP 10

/* The only query that tune sends to the node's regular daemon. */
static size_t count_live_streams(void)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    if (query_status(NULL, &reply, &(struct error){0}) < 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < reply->status->n_engines; i++)
        count += reply->status->engines[i]->n_streams;
    return count;
}

int bench_open(struct bench *bench, struct error *error)
{
    /* Yield to live jobs. The daemons that we start inherit this priority. */
    if ((bench->live_streams = count_live_streams()))
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICE_STEP);
    enum batch_memory memory = memory_of_spec(bench->spec);
    for (unsigned rank = 0; memory != MEMORY_PAGEABLE && rank < bench->plan->ranks; rank++) {
        int ordinal = trainer_gpu(&bench->spec->options, rank, bench->plan->ranks);
        if (uploader_new(ordinal, &bench->uploaders[rank], error) == 0)
            continue;
        /* As for a loader, pin_memory does nothing where there is no GPU. */
        if (memory == MEMORY_DEVICE || rank > 0)
            return error->code;
        break;
    }
    return own_daemon_prepare(&bench->daemon, "feedd-tune", error);
}

void bench_cleanup(struct bench *bench)
{
    own_daemon_cleanup(&bench->daemon);
    for (unsigned rank = 0; rank < MAX_RANKS; rank++)
        uploader_free(bench->uploaders[rank]);
    strings_cleanup(&bench->warnings);
    wire_message_cleanup(&bench->status);
}

int bench_start_daemon(struct bench *bench, const struct setting *setting, enum run_kind kind,
                       struct error *error)
{
    struct cpuset cpus;
    if (setting->pins_workers && setting_cpus(setting, &cpus, error) < 0)
        return error->code;
    /* Direct reads bypass the page cache, so a cold run evicts no other job's pages. */
    const char *cold = "direct_io = always\nseek_tables = no\nstaging = no";
    /* The default budget would include memory that live jobs already use. */
    uint64_t ring_kib = cgroup_available_memory("") / 4 * 3 / KIB;
    char settings[192];
    snprintf(settings, sizeof(settings), "workers = %u\n%s\n[node]\nmemory = %" PRIu64 "K",
             setting->workers, kind == RUN_COLD ? cold : "", ring_kib);
    return own_daemon_start(&bench->daemon, settings, setting->pins_workers ? &cpus : NULL, error);
}

static int open_trainer(struct bench *bench, const struct setting *setting, enum run_kind kind,
                        struct trainer *trainer, struct error *error)
{
    trainer->ranks = bench->plan->ranks;
    trainer->uploaders = bench->uploaders[0] ? bench->uploaders : NULL;
    struct feedd_options options = trainer_options(bench->spec, setting);
    options.cache = kind == RUN_COLD ? FEEDD_CACHE_NONE : options.cache;
    return trainer_open(trainer, bench->spec, options, error);
}

/* Queries the status. Fails unless it shows exactly one engine, with a stream open. */
static int ask(const struct bench *bench, Wire__Message **reply, struct error *error)
{
    if (query_status(bench->daemon.directory, reply, error) < 0)
        return error->code;
    const Wire__Status *status = (*reply)->status;
    const Wire__EngineStatus *engine = status->n_engines == 1 ? status->engines[0] : NULL;
    if (!status->node || !engine || !engine->usage || !engine->n_streams ||
        !engine->streams[0]->setup)
        return fail(error, ECONNRESET, "the engine died or stopped answering during a run");
    return 0;
}

const Wire__StreamStatus *bench_stream(const struct bench *bench)
{
    return bench->status->status->engines[0]->streams[0];
}

static uint64_t deepest_prefetch(const struct bench *bench)
{
    const struct ladder *ladder = &bench->plan->prefetch;
    return MAX(ladder->values[ladder->count - 1], bench->spec->options.prefetch);
}

static int read_ahead_of_runs(struct bench *bench, struct trainer *trainer, struct error *error)
{
    const struct feedd_options *options = &bench->spec->options;
    uint64_t length = feedd_loader_length(trainer->loaders[0], 0);
    bool epoch_has_all = options->epoch_size == 0 && options->repeats == 1;
    /* Prime enough steps that most count, when a run has to loop over them. */
    uint64_t least = 4 * (deepest_prefetch(bench) + 1);
    double seconds = 0, enough = 2 * (bench->plan->warm_up_seconds + bench->plan->seconds);
    while (!bench->is_all_primed && (seconds < enough || bench->primed_steps < least)) {
        struct training_step step;
        if (trainer_step(trainer, &step, error) < 0)
            return error->code;
        seconds += MAX(step.seconds, bench->plan->limits.step_seconds);
        bench->is_all_primed = ++bench->primed_steps == length && epoch_has_all;
    }
    return 0;
}

int bench_prime(struct bench *bench, const struct setting *setting, struct error *error)
{
    AUTO(trainer) struct trainer trainer = {0};
    if (bench_start_daemon(bench, setting, RUN_FLAT_OUT, error) < 0 ||
        open_trainer(bench, setting, RUN_FLAT_OUT, &trainer, error) < 0)
        return error->code;
    const char *warning;
    for (size_t i = 0; (warning = feedd_loader_warning(trainer.loaders[0], i)); i++) {
        if (strings_add(&bench->warnings, strdup(warning)) < 0)
            return fail_no_memory(error);
    }
    return read_ahead_of_runs(bench, &trainer, error) ?: ask(bench, &bench->status, error);
}

/* A new daemon's cache in memory is empty. */
static int fill_cache(const struct bench *bench, struct trainer *trainer, struct error *error)
{
    for (uint64_t i = 0; i < bench->primed_steps; i++) {
        if (trainer_step(trainer, &(struct training_step){0}, error) < 0)
            return error->code;
    }
    return trainer_seek(trainer, 0, error);
}

/*
 * The next step of the steady state. A warm run keeps to the samples that were primed, and so may
 * have to go back to the first. The steps that fill the queue after that do not count.
 */
static int steady_step(const struct bench *bench, const struct setting *setting, enum run_kind kind,
                       struct trainer *trainer, struct training_step *step, struct error *error)
{
    if (kind != RUN_COLD && !bench->is_all_primed &&
        trainer->steps_since_seek + setting->prefetch >= bench->primed_steps &&
        trainer_seek(trainer, 0, error) < 0)
        return error->code;
    do {
        if (trainer_step(trainer, step, error) < 0)
            return error->code;
    } while (trainer->steps_since_seek <= setting->prefetch);
    return 0;
}

static int time_steady_state(const struct bench *bench, const struct setting *setting,
                             enum run_kind kind, struct trainer *trainer, struct score *score,
                             struct error *error)
{
    struct training_step step = {0};
    double seconds = 0, rows = 0;
    while (seconds < bench->plan->warm_up_seconds) {
        if (steady_step(bench, setting, kind, trainer, &step, error) < 0)
            return error->code;
        seconds += step.seconds;
    }
    seconds = 0;
    for (uint64_t steps = 0; steps < MIN_STEPS || seconds < bench->plan->seconds; steps++) {
        if (steady_step(bench, setting, kind, trainer, &step, error) < 0)
            return error->code;
        score_add_step(score, step.seconds, step.wait_seconds);
        seconds += step.seconds;
        rows += step.rows;
    }
    score->rates[score->runs] = rows / seconds;
    return 0;
}

/* Starts a full queue's length before the epoch's end, so the queue is in its steady state. */
static int time_epoch_boundary(const struct setting *setting, struct trainer *trainer,
                               struct score *score, struct error *error)
{
    uint64_t length = feedd_loader_length(trainer->loaders[0], 0);
    if (trainer_seek(trainer, length - MIN(length, setting->prefetch + 2), error) < 0)
        return error->code;
    struct training_step step = {0};
    while (!step.began_epoch) {
        if (trainer_step(trainer, &step, error) < 0)
            return error->code;
    }
    score->has_epoch_gap = true;
    score->epoch_gap_seconds = MAX(score->epoch_gap_seconds, step.wait_seconds);
    return 0;
}

static uint64_t bytes_read_by(const Wire__EngineStatus *engine)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < engine->n_streams; i++)
        bytes += engine->streams[i]->bytes_read;
    return bytes;
}

/* Total CPU time that other processes have used on the CPUs that we may use. */
static double others_cpu_seconds(const Wire__Node *node)
{
    struct cpuset ours = {0};
    cpuset_add_affinity(&ours, 0);
    double seconds = -(double)clock() / CLOCKS_PER_SEC;
    for (size_t i = 0; i < node->n_cpus; i++) {
        if (cpuset_has(&ours, node->cpus[i]->id))
            seconds += node->cpus[i]->busy_seconds;
    }
    return seconds;
}

static int add_usage(struct score *score, const Wire__Status *before, const Wire__Status *after,
                     struct error *error)
{
    if (before->engines[0]->pid != after->engines[0]->pid)
        return fail(error, ECONNRESET, "the engine died during a run: %s", after->last_failure);
    const Wire__EngineUsage *was = before->engines[0]->usage, *is = after->engines[0]->usage;
    double pressure = 1 - (double)is->available_bytes / (double)MAX(is->usable_bytes, 1);
    score->memory_pressure = MAX(score->memory_pressure, pressure);
    score->memory_bytes = MAX(score->memory_bytes, is->peak_resident_bytes);
    score->workers = after->engines[0]->workers;
    score->usable_cpus = is->usable_cpus;
    score->engine_seconds += is->seconds - was->seconds;
    score->cpu_seconds += is->cpu_seconds - was->cpu_seconds;
    score->foreign_cpu_seconds -= is->cpu_seconds - was->cpu_seconds;
    score->disk_bytes_read += is->disk_bytes_read - was->disk_bytes_read;
    score->bytes_read += bytes_read_by(after->engines[0]) - bytes_read_by(before->engines[0]);
    return 0;
}

/* `idle` is the node before the rings were allocated, which is when swapping would start. */
static int measure(struct bench *bench, struct trial *trial, struct trainer *trainer,
                   const Wire__Node *idle, struct error *error)
{
    const struct feedd_options *options = &bench->spec->options;
    struct score *score = &trial->score;
    AUTO(wire_message) Wire__Message *before = NULL;
    AUTO(wire_message) Wire__Message *after = NULL;
    if ((options->cache && trial->kind != RUN_COLD && fill_cache(bench, trainer, error) < 0) ||
        ask(bench, &before, error) < 0)
        return error->code;
    double others_before = others_cpu_seconds(before->status->node);
    trainer->step_seconds = trial->kind == RUN_FLAT_OUT ? 0 : bench->plan->limits.step_seconds;
    if (time_steady_state(bench, &trial->setting, trial->kind, trainer, score, error) < 0 ||
        ask(bench, &after, error) < 0 || add_usage(score, before->status, after->status, error) < 0)
        return error->code;
    const Wire__Node *node = after->status->node;
    score->foreign_cpu_seconds += others_cpu_seconds(node) - others_before;
    if (idle)
        score->swapped_bytes =
            MAX(score->swapped_bytes, node->swapped_out_bytes - idle->swapped_out_bytes);
    score->runs++;
    return options->epoch_size == FEEDD_ENDLESS
               ? 0
               : time_epoch_boundary(&trial->setting, trainer, score, error);
}

int bench_run(struct bench *bench, struct trial *trial, struct error *error)
{
    AUTO(wire_message) Wire__Message *idle = NULL;
    AUTO(trainer) struct trainer trainer = {0};
    if (bench_start_daemon(bench, &trial->setting, trial->kind, error) < 0 ||
        query_status(bench->daemon.directory, &idle, error) < 0)
        return error->code;
    int result = open_trainer(bench, &trial->setting, trial->kind, &trainer, error);
    /* The spec opened during priming, so the setting is at fault. */
    if (result == -EINVAL || result == -ENOMEM) {
        trial->refusal = *error;
        trial->score = (struct score){0};
        return 0;
    }
    return result ?: measure(bench, trial, &trainer, idle->status->node, error);
}
