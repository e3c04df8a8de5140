/* Finds what limits a stream, and then why: one rule for each cause. */
#include "client/feedctl/doctor/explain.h"
#include "client/feedctl/doctor/explain_object_store.h"
#include "client/feedctl/doctor/explain_recording.h"
#include "common/util.h"

/* The first and the last step of a window are each partly outside it. */
#define FEWEST_STEPS 3

/* A stream with too few steps is stuck after this long, and a whole window, without a sample. */
#define STUCK_SECONDS 2

/* A smaller share of a trainer's time is within the noise of most runs. */
#define NOTABLE_SHARE 0.05

/* Work is counted when a batch ends, so a stage that is always busy can measure below 100%. */
#define SATURATED 0.8

/* What explains this much of something is its main cause. */
#define MOST 0.5

/* While rows wait for storage, a stream has a read in flight. */
#define BUSY_STORAGE_READS 1

/* A quota that is merely touched costs a few percent. */
#define THROTTLED 0.2

/* Workers that compete only with trainers and readers get more than this share of a CPU. */
#define FAIR_CPU_SHARE 0.7
#define STARVED_CPU_SHARE 0.4

/* How many times longer than the others a wait or a sample must be, to be more than chance. */
#define OUTLIER_FACTOR 4

/* If more samples than this are slow, they are the dataset's ordinary cost. */
#define RARE 0.25

/* Bytes a second: a quarter of eight DDR4-3200 channels, since we count only a lower bound. */
#define HEAVY_MEMORY_TRAFFIC 50e9

/* Bytes a second: one core's share of a full memory bus. Below it, a worker is compute-bound. */
#define HEAVY_WORKER_TRAFFIC 2e9

/* Bytes moved in one request's latency by an SSD or network (small) and a hard disk (large). */
#define SMALL_READ (64.0 * KIB)
#define LARGE_READ (1.0 * MIB)

/* The most reads that an engine keeps in flight for a stream. */
#define DEEPEST_QUEUE 128

enum limit {
    UNSEEN = 1 << 0,
    GPU = 1 << 1,
    MODEL = 1 << 2,
    TRAINER = 1 << 3, /* the trainer's own work on batches */
    COPY = 1 << 4,
    WORKERS = 1 << 5,
    STORAGE = 1 << 6,
    NO_STAGE = 1 << 7, /* the trainer waits, but no stage is busy */
    STUCK = 1 << 8,

    /* For a loader that PyTorch runs, these replace all from TRAINER on. */
    DATASET = 1 << 9,
    STUCK_DATASET = 1 << 10,

    /* While requests to an object store are under way, these replace STORAGE and STUCK. */
    OBJECT_STORE = 1 << 11,
    STUCK_STORE = 1 << 12,

    SAMPLES = WORKERS | STORAGE | NO_STAGE,
    WAITS = COPY | SAMPLES | OBJECT_STORE,
    ANY_STORE = OBJECT_STORE | STUCK_STORE,
};

static bool waits_are_rare(const struct figures *f)
{
    return f->wait_p50_seconds < RARE * figures_idle_wait_seconds(f) / f->steps;
}

/*
 * Uploads are not timed. They are the bottleneck if most steps wait although the host's queue is
 * nearly full.
 */
static bool copy_is_saturated(const struct figures *f)
{
    if (f->uploads)
        return f->mean_ready_batches >= SATURATED * MAX(f->prefetch - 1, 1) && !waits_are_rare(f);
    return f->copy_seconds > SATURATED * f->seconds;
}

/* A request's time is counted only when it ends, so one that is slow shows only as in flight. */
static bool is_fetching(const struct figures *f)
{
    return f->fetch_seconds + f->backoff_seconds > MOST * f->seconds || f->fetches_in_flight > 0;
}

static enum limit find_limit(const struct figures *f)
{
    enum limit stuck = figures_are_of_recording(f) ? STUCK_DATASET
                       : is_fetching(f)            ? STUCK_STORE
                                                   : STUCK;
    if (f->steps < FEWEST_STEPS)
        return f->no_progress_seconds > MAX(f->seconds, STUCK_SECONDS) ? stuck : UNSEEN;
    if (figures_stall_ratio(f) <= NOTABLE_SHARE)
        return f->gpu_busy_wait_seconds > NOTABLE_SHARE * figures_total_seconds(f) ? GPU : MODEL;
    if (figures_lost_seconds(f) <= NOTABLE_SHARE * f->seconds) /* as in a short evaluation */
        return UNSEEN;
    if (f->gpu_idle_share <= NOTABLE_SHARE)
        return GPU;
    if (figures_are_of_recording(f))
        return DATASET;
    if (f->client_seconds > figures_idle_wait_seconds(f))
        return TRAINER;
    if (copy_is_saturated(f))
        return COPY;
    if (f->busy_workers > SATURATED * f->workers)
        return WORKERS;
    if (is_fetching(f) && figures_reads_in_flight(f) >= MOST * BUSY_STORAGE_READS)
        return OBJECT_STORE;
    if (figures_reads_in_flight(f) >= BUSY_STORAGE_READS)
        return STORAGE;
    /* A worker that is starved of CPU also waits to be woken, which does not count as busy. */
    bool is_starved = figures_cpu_share(f) < STARVED_CPU_SHARE && f->busiest_cpu_share > SATURATED;
    return f->busy_workers > (is_starved ? MOST / 2 : MOST) * f->workers ? WORKERS : NO_STAGE;
}

static bool is_throttled(const struct figures *f)
{
    return f->throttled_share > THROTTLED;
}

static bool waits_between_epochs(const struct figures *f)
{
    double waits = figures_idle_wait_seconds(f), other_steps = f->steps - f->epoch_gaps;
    return other_steps >= f->epoch_gaps && f->epoch_gap_seconds > MOST * waits &&
           share_of(f->epoch_gap_seconds, f->epoch_gaps) >
               OUTLIER_FACTOR * share_of(waits - f->epoch_gap_seconds, other_steps);
}

/* The engine compares a sample with earlier ones, so a general slowdown marks all as slow. */
static bool slow_samples_stand_out(const struct figures *f, double slow_seconds, double all_seconds)
{
    double usual = share_of(all_seconds - slow_seconds, f->samples - f->slow_samples);
    return f->slow_samples < RARE * f->samples &&
           share_of(slow_seconds, f->slow_samples) > OUTLIER_FACTOR * usual;
}

/* Among many workers or reads, slow samples can add up to the waits and not be their cause. */
static bool waits_for_slow_samples(const struct figures *f)
{
    /* slow_seconds is CPU time. Convert it to elapsed time, like the stages and waits. */
    double cpu_share = figures_cpu_share(f);
    double slow = cpu_share > 0 && cpu_share < 1 ? f->slow_seconds / cpu_share : f->slow_seconds;
    double all = f->read_seconds + f->decode_seconds + f->transform_seconds;
    double waits = figures_idle_wait_seconds(f);
    bool cost_most = slow > MOST * all && slow > RARE * waits;
    bool hold_up_queue = slow > MOST * waits && (waits_are_rare(f) || find_limit(f) == NO_STAGE);
    return slow_samples_stand_out(f, slow, all) && (cost_most || hold_up_queue);
}

static bool is_remote(const struct figures *f)
{
    return f->has_remote_workers || f->remote_page_share > MOST;
}

/* Workers that get little CPU time while no CPU is full are blocked, not contended. */
static bool is_contended(const struct figures *f)
{
    return figures_cpu_share(f) < FAIR_CPU_SHARE && f->busiest_cpu_share > SATURATED &&
           !is_throttled(f);
}

static bool would_keep_up_alone(const struct figures *f)
{
    double total = figures_total_seconds(f);
    return figures_cpu_share(f) * SATURATED * total < total - figures_idle_wait_seconds(f);
}

static bool is_slow_by_contention(const struct figures *f)
{
    return is_contended(f) && would_keep_up_alone(f);
}

static bool is_slower_by_contention(const struct figures *f)
{
    return is_contended(f) && !would_keep_up_alone(f);
}

static bool serves_other_jobs(const struct figures *f)
{
    return f->workers_on_other_jobs > MOST * f->busy_workers;
}

static bool moves_much_memory(const struct figures *f)
{
    return f->memory_bytes_per_second > HEAVY_MEMORY_TRAFFIC &&
           figures_memory_bytes(f) > HEAVY_WORKER_TRAFFIC * figures_worker_seconds(f);
}

static double longest_stage(const struct figures *f)
{
    return MAX(MAX(f->cached_read_seconds, f->decode_seconds),
               MAX(f->transform_seconds, f->collate_seconds));
}

static bool mostly_decodes(const struct figures *f)
{
    return f->decode_seconds == longest_stage(f);
}

static bool mostly_transforms(const struct figures *f)
{
    return f->transform_seconds == longest_stage(f);
}

static bool mostly_mixes(const struct figures *f)
{
    return f->collate_seconds == longest_stage(f);
}

static bool mostly_copies_files(const struct figures *f)
{
    return f->cached_read_seconds == longest_stage(f);
}

/* Refaults are the whole machine's, so the engine must also be reading as much from a disk. */
static bool thrashes(const struct figures *f)
{
    double enough = MOST * share_of(f->storage_bytes, f->seconds);
    return !f->direct_io && f->refaulted_bytes_per_second > enough &&
           f->disk_bytes_per_second > enough;
}

/*
 * The engine adds concurrent reads for as long as throughput rises. If it stopped well below its
 * limit, the storage is saturated: by bandwidth, unless the reads are small.
 */
static bool lacks_bandwidth(const struct figures *f)
{
    double size = share_of(f->storage_bytes, f->storage_reads);
    double rows_waiting = share_of(f->read_seconds - f->cached_read_seconds, f->seconds);
    bool is_full = rows_waiting < MOST * MIN(DEEPEST_QUEUE, f->prefetch * f->batch_size);
    return size >= (is_full ? SMALL_READ : LARGE_READ);
}

static bool waits_for_requests(const struct figures *f)
{
    return !lacks_bandwidth(f);
}

/* The causes in an object store. */

/* Whether that many of the retries, with their share of the pauses, cost more than noise. */
static bool retries_matter(const struct figures *f, double retries)
{
    double paused = f->backoff_seconds * share_of(retries, f->retried_fetches);
    return retries > NOTABLE_SHARE * f->fetches ||
           paused > RARE * MAX(f->fetch_seconds, f->seconds);
}

static bool store_throttles(const struct figures *f)
{
    return retries_matter(f, f->throttled_fetches);
}

static bool store_fails(const struct figures *f)
{
    return retries_matter(f, f->retried_fetches - f->throttled_fetches);
}

static bool cache_is_small(const struct figures *f)
{
    return f->unkept_bytes > NOTABLE_SHARE * f->bytes_read;
}

static bool awaits_first_bytes(const struct figures *f)
{
    return f->first_byte_seconds >= MOST * f->fetch_seconds;
}

static bool awaits_bodies(const struct figures *f)
{
    return !awaits_first_bytes(f);
}

/* The causes for a loader that PyTorch runs. */

static bool has_no_workers(const struct figures *f)
{
    return f->num_workers == 0;
}

/* When the trainer asks, the batch that it took last is still being made again. */
static bool queue_is_full(const struct figures *f)
{
    return f->num_workers > 0 && f->mean_ready_batches >= SATURATED * MAX(f->prefetch - 1, 1);
}

/* One slow batch also fills the queue behind it, but then most steps do not wait. */
static bool is_slow_to_receive(const struct figures *f)
{
    return queue_is_full(f) && !waits_are_rare(f);
}

static bool workers_fall_behind(const struct figures *f)
{
    return f->num_workers > 0 && !is_slow_to_receive(f) && !waits_between_epochs(f);
}

static bool lacks_renderer(const struct figures *f)
{
    return f->samples_without_daemon > NOTABLE_SHARE * f->samples;
}

static bool most_images_are_real(const struct figures *f)
{
    return figures_recording_share(f, f->real_images) > MOST;
}

static bool some_images_are_real(const struct figures *f)
{
    return figures_recording_share(f, f->real_images) > NOTABLE_SHARE && !most_images_are_real(f);
}

/* The first matching rule is the verdict, so causes are listed before their symptoms. */
static const struct rule {
    const char *id, *title;
    enum limit limits;
    bool (*holds)(const struct figures *f); /* NULL for always */
    void (*explain)(const struct subject *subject, struct finding *finding);
} rules[] = {
    {"too_few_steps", "too little to judge", UNSEEN, NULL, explain_too_few_steps},
    {"stuck", "a read or a decoder is stuck", STUCK, NULL, explain_stuck},
    {"cpu_ahead_of_gpu", "the CPU only runs ahead of a busy GPU", GPU, NULL, explain_cpu_ahead},
    {"model", "input keeps up: look at the model", MODEL, NULL, explain_model},
    {"trainer_python", "Python code in the trainer", TRAINER, NULL, explain_python},
    {"cpu_quota", "a CPU quota", WAITS, is_throttled, explain_quota},
    {"epoch_gaps", "gaps between epochs", WAITS, waits_between_epochs, explain_epoch_gaps},
    {"slow_samples", "rare slow samples", SAMPLES, waits_for_slow_samples, explain_slow_samples},
    {"remote_numa", "remote NUMA memory", COPY | WORKERS, is_remote, explain_numa},
    {"host_to_device", "the copy to the GPU", COPY, NULL, explain_copy},
    {"cpu_contention", "contention for CPUs", WORKERS, is_slow_by_contention, explain_contention},
    {"other_jobs", "other jobs take the workers", WORKERS, serves_other_jobs, explain_other_jobs},
    {"memory_bandwidth", "host memory bandwidth", WORKERS, moves_much_memory, explain_memory},
    {"decoding", "decoding", WORKERS, mostly_decodes, explain_decoding},
    {"transforms", "transforms", WORKERS, mostly_transforms, explain_transforms},
    {"mixing", "work on whole batches", WORKERS, mostly_mixes, explain_mixing},
    {"cached_reads", "copying cached files", WORKERS, mostly_copies_files, explain_cached_reads},
    {"cpu_contention", "contention for CPUs", WORKERS, is_slower_by_contention, explain_contention},
    {"page_cache_thrash", "page-cache thrash", STORAGE, thrashes, explain_thrash},
    {"storage_bandwidth", "storage bandwidth", STORAGE, lacks_bandwidth, explain_bandwidth},
    {"small_file_latency", "small-file latency", STORAGE, waits_for_requests, explain_latency},
    {"late_batches", "batches come late, though no stage is full", NO_STAGE, NULL, explain_late},

    {"throttling", "the store throttles", ANY_STORE, store_throttles, explain_store_throttling},
    {"failing_requests", "requests fail", ANY_STORE, store_fails, explain_store_errors},
    {"stuck", "the object store does not answer", STUCK_STORE, NULL, explain_stuck_store},
    {"small_cache", "a small disk cache", OBJECT_STORE, cache_is_small, explain_small_cache},
    {"network_latency", "network latency", OBJECT_STORE, awaits_first_bytes,
     explain_network_latency},
    {"network_bandwidth", "network bandwidth", OBJECT_STORE, awaits_bodies,
     explain_network_bandwidth},

    {"stuck", "the Dataset is stuck", STUCK_DATASET, NULL, explain_stuck_dataset},
    {"epoch_gaps", "gaps between epochs", DATASET, waits_between_epochs, explain_worker_starts},
    {"no_workers", "the trainer runs the Dataset", DATASET, has_no_workers, explain_no_workers},
    {"receiving", "receiving batches", DATASET, is_slow_to_receive, explain_receiving},
    {"no_renderer", "workers without the daemon", DATASET, lacks_renderer, explain_no_renderer},
    {"real_images", "a call needs the pixels", DATASET, most_images_are_real, explain_real_images},
    {"slow_dataset", "the workers fall behind", DATASET, workers_fall_behind, explain_slow_dataset},
    {"real_images", "a call needs the pixels", DATASET, some_images_are_real, explain_real_images},
};

void judge_stream(struct subject *subject)
{
    enum limit limit = find_limit(&subject->figures);
    subject->is_stuck = limit & (STUCK | STUCK_DATASET | STUCK_STORE);
    subject->state = limit == UNSEEN ? TOO_LITTLE_SEEN : limit & (GPU | MODEL) ? FED : STARVED;
    for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
        bool is_needless = rule->limits == NO_STAGE && subject->finding_count > 0;
        if (!(rule->limits & limit) || is_needless || subject->finding_count == MAX_FINDINGS ||
            (rule->holds && !rule->holds(&subject->figures)))
            continue;
        struct finding *finding = &subject->findings[subject->finding_count++];
        *finding = (struct finding){.id = rule->id, .title = rule->title};
        rule->explain(subject, finding);
    }
}
