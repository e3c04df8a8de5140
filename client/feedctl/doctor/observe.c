/* Extracts each stream's figures and names from a window of daemon status. */
#include <string.h>

#include "client/feedctl/doctor/report.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/monitor.h"

static void observe_trainer(const Wire__Trainer *trainer, struct figures *f)
{
    f->steps = (double)trainer->steps;
    f->wait_seconds = trainer->wait_seconds;
    f->gpu_busy_wait_seconds = trainer->gpu_busy_wait_seconds;
    f->client_seconds = trainer->client_seconds;
    f->step_seconds = trainer->step_seconds;
    f->wait_p50_seconds = trainer_wait_quantile(trainer, 0.5);
    f->wait_p99_seconds = trainer_wait_quantile(trainer, 0.99);
    f->longest_wait_seconds = trainer->longest_wait_seconds;
    f->mean_ready_batches = trainer_mean_depth(trainer);
    f->epoch_gaps = (double)trainer->epoch_gaps;
    f->epoch_gap_seconds = trainer->epoch_gap_seconds;
}

static void observe_work(const Wire__StreamStatus *stream, struct figures *f)
{
    f->seconds = stream->seconds;
    f->opening = stream->opening;
    f->no_progress_seconds = stream->no_progress_seconds;
    f->samples = (double)stream->samples;
    f->cached_read_seconds = stream->cached_read_seconds;
    f->decode_seconds = stream->decode_seconds;
    f->transform_seconds = stream->transform_seconds;
    f->collate_seconds = stream->collate_seconds;
    f->slow_samples = (double)stream->slow_samples;
    f->slow_seconds = stream->slow_seconds;
    f->reads = (double)stream->reads;
    f->bytes_read = (double)stream->bytes_read;
    f->read_seconds = stream->read_seconds;
    f->storage_reads = (double)stream->storage_reads;
    f->storage_bytes = (double)stream->storage_bytes;
    f->storage_seconds = stream->storage_seconds;
    f->bytes_copied = (double)stream->bytes_copied;
    f->copy_seconds = stream->copy_seconds;
}

static void observe_setup(const Wire__StreamStatus *stream, struct figures *f)
{
    f->rank = stream->job_rank;
    f->ranks = stream->job_size;
    f->batch_size = stream->batch_size;
    f->direct_io = stream->direct_io;
    f->uploads = strcmp(stream->handoff, "upload") == 0;
    const Wire__StreamSetup *setup = stream->setup;
    if (!setup)
        return;
    f->batch_bytes = (double)setup->batch_bytes;
    f->prefetch = setup->prefetch;
    f->dataset_bytes = (double)setup->dataset_bytes;
    f->staged = setup->staged;
    f->caches_pixels = strcmp(setup->cache, "decoded") == 0;
    f->augments = setup->augments;
    for (size_t i = 0; i < MIN(MIN(setup->n_gain, setup->n_bias), CHANNELS); i++) {
        f->gain[i] = setup->gain[i];
        f->bias[i] = setup->bias[i];
    }
}

static void observe_recording(const Wire__Recording *recording, struct figures *f)
{
    f->num_workers = recording->num_workers;
    f->persistent_workers = recording->persistent_workers;
    f->images = (double)recording->images;
    f->recorded_images = (double)recording->recorded_images;
    f->real_images = (double)recording->real_images;
    f->samples_without_daemon = (double)recording->samples_without_daemon;
}

/* Ranks share what each one fetches, so a rank may be waiting for another's request. */
static void observe_object_store(const Wire__EngineStatus *engine, const Wire__StreamStatus *stream,
                                 struct figures *f)
{
    f->unkept_bytes = (double)stream->remote->unkept_bytes;
    f->shuffle_block = stream->setup ? stream->setup->shuffle_block : 0;
    f->fetches = f->fetched_bytes = f->fetch_seconds = f->first_byte_seconds = 0;
    f->fetches_in_flight = f->retried_fetches = f->throttled_fetches = f->backoff_seconds = 0;
    for (size_t i = 0; i < engine->n_streams; i++) {
        const Wire__StreamStatus *other = engine->streams[i];
        if (!other->remote || !other->remote->traffic || strcmp(other->source, stream->source) != 0)
            continue;
        const Wire__Traffic *traffic = other->remote->traffic;
        f->fetches += (double)traffic->requests;
        f->fetched_bytes += (double)traffic->bytes;
        f->fetch_seconds += traffic->seconds;
        f->first_byte_seconds += traffic->first_byte_seconds;
        f->fetches_in_flight += other->remote->in_flight;
        f->retried_fetches += (double)traffic->retries;
        f->throttled_fetches += (double)traffic->throttled;
        f->backoff_seconds += traffic->backoff_seconds;
    }
}

static void observe_placement(const Wire__StreamPlacement *placement, struct figures *f)
{
    double pages = 0, remote = 0;
    for (size_t i = 0; i < MIN(placement->n_page_nodes, placement->n_page_counts); i++) {
        pages += placement->page_counts[i];
        remote += placement->page_nodes[i] == placement->ring_node ? 0 : placement->page_counts[i];
    }
    f->remote_page_share = share_of(remote, pages);
    f->has_remote_workers = placement->workers_node != placement->node;
}

static uint32_t pool_of(const Wire__StreamStatus *stream)
{
    return stream->placement ? stream->placement->workers_node : 0;
}

/* A daemon in a PID namespace of its own sees 0 for every client. */
static bool share_process(const Wire__StreamStatus *a, const Wire__StreamStatus *b)
{
    return a->pid == b->pid &&
           (a->pid != 0 || (a->job_rank == b->job_rank && strcmp(a->job, b->job) == 0));
}

static void observe_workers(const Wire__EngineStatus *engine, const Wire__StreamStatus *stream,
                            struct figures *f)
{
    bool is_confined = stream->placement && !stream->placement->may_borrow;
    f->workers = f->engine_workers = engine->workers;
    for (size_t i = 0; is_confined && i < engine->n_pools; i++) {
        if (engine->pools[i]->node == pool_of(stream))
            f->workers = engine->pools[i]->workers;
    }
    for (size_t i = 0; i < engine->n_streams; i++) {
        const Wire__StreamStatus *other = engine->streams[i];
        if (other->recording) /* its images are made by threads of its own */
            continue;
        bool shares_pool = pool_of(other) == pool_of(stream);
        struct figures theirs = {0};
        observe_work(other, &theirs);
        observe_setup(other, &theirs);
        double busy = share_of(figures_worker_seconds(&theirs), theirs.seconds);
        f->engine_busy_workers += busy;
        if (shares_pool)
            f->memory_bytes_per_second += share_of(figures_memory_bytes(&theirs), theirs.seconds);
        if (is_confined && !shares_pool)
            continue;
        f->busy_workers += busy;
        bool is_own = share_process(other, stream) ||
                      (stream->job_size > 1 && strcmp(other->job, stream->job) == 0);
        f->workers_on_other_jobs += is_own ? 0 : busy;
    }
}

static void observe_usage(const Wire__EngineUsage *usage, struct figures *f)
{
    f->engine_busy_cpus = share_of(usage->cpu_seconds, usage->seconds);
    f->usable_cpus = usage->usable_cpus;
    f->cpu_quota = usage->cpu_quota;
    f->throttled_share = share_of(usage->throttled_seconds, usage->seconds);
    f->usable_bytes = (double)usage->usable_bytes;
    f->disk_bytes_per_second = share_of((double)usage->disk_bytes_read, usage->seconds);
}

static void observe_node(const Wire__Node *node, struct figures *f)
{
    f->refaulted_bytes_per_second = share_of((double)node->refaulted_bytes, node->seconds);
    double busiest = 0, stolen = 0, all = 0;
    for (size_t i = 0; i < node->n_cpus; i++) {
        const Wire__Cpu *cpu = node->cpus[i];
        busiest = MAX(busiest, share_of(cpu->busy_seconds + cpu->steal_seconds, cpu->seconds));
        stolen += cpu->steal_seconds;
        all += cpu->seconds;
    }
    if (all > 0) {
        f->busiest_cpu_share = MIN(busiest, 1);
        f->steal_share = stolen / all;
    }
}

/* A loader of host batches may feed any GPU, so use the idlest GPU. */
static void observe_gpus(const Wire__Node *node, const Wire__StreamStatus *stream,
                         struct figures *f)
{
    if (stream->device_bytes > 0) /* libfeedd watches the trainer's own CUDA stream */
        return;
    for (size_t i = 0; i < node->n_gpus; i++) {
        double idle = node->gpus[i]->idle_share;
        f->gpu_idle_share = i == 0 ? idle : MAX(f->gpu_idle_share, idle);
    }
}

static void observe_calls(const Wire__Recording *recording, struct names *names)
{
    const Wire__CallSite *sites[MONITOR_CALL_SITES];
    size_t count = recording_rank_sites(recording, sites);
    for (size_t i = 0; i < MIN(count, NAMED_CALLS); i++) {
        struct named_call *call = &names->calls[i];
        text_escape(call->call, sizeof(call->call), sites[i]->call);
        text_escape(call->file, sizeof(call->file), sites[i]->file);
        call->line = sites[i]->line;
        call->images = (double)sites[i]->images;
    }
}

static void observe_names(const Wire__Node *node, const Wire__StreamStatus *stream,
                          struct names *names)
{
    text_escape(names->host, sizeof(names->host), node ? node->hostname : "");
    text_escape(names->job, sizeof(names->job), stream->job);
    text_escape(names->name, sizeof(names->name), stream->name);
    text_escape(names->source, sizeof(names->source), stream->source);
    for (size_t i = 0; i < MIN(stream->n_slowest, NAMED_SAMPLES); i++) {
        struct named_sample *sample = &names->slowest[i];
        text_escape(sample->name, sizeof(sample->name), stream->slowest[i]->name);
        sample->seconds = stream->slowest[i]->seconds;
    }
    if (stream->recording)
        observe_calls(stream->recording, names);
}

/*
 * Identifies the stream's job and process by the index of their last stream, which reveals no name
 * or pid. Searches all the user's engines, since ranks in separate containers have one each.
 */
static void observe_job_and_process(const Wire__Status *window, const Wire__EngineStatus *own,
                                    const Wire__StreamStatus *stream, struct figures *f)
{
    unsigned number = 0;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineStatus *engine = window->engines[i];
        for (size_t j = 0; engine->uid == own->uid && j < engine->n_streams; j++) {
            const Wire__StreamStatus *other = engine->streams[j];
            if (other->job_size == stream->job_size && strcmp(other->job, stream->job) == 0)
                f->job = number + (double)j;
            if (share_process(other, stream) && (stream->pid != 0 || engine == own))
                f->process = number + (double)j;
        }
        number += engine->n_streams;
    }
}

static void observe_stream(const Wire__Status *window, const Wire__EngineStatus *engine,
                           const Wire__StreamStatus *stream, struct figures *f)
{
    observe_job_and_process(window, engine, stream, f);
    observe_work(stream, f);
    observe_setup(stream, f);
    observe_workers(engine, stream, f);
    if (stream->trainer)
        observe_trainer(stream->trainer, f);
    if (stream->recording)
        observe_recording(stream->recording, f);
    if (stream->remote)
        observe_object_store(engine, stream, f);
    if (stream->placement)
        observe_placement(stream->placement, f);
    if (engine->usage)
        observe_usage(engine->usage, f);
    if (window->node) {
        observe_node(window->node, f);
        observe_gpus(window->node, stream, f);
    }
}

int report_observe(struct report *report, const Wire__Status *window, struct error *error)
{
    report->window_count++;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineStatus *engine = window->engines[i];
        report->silent_engines += !engine->answering;
        for (size_t j = 0; j < engine->n_streams; j++) {
            struct subject *subject = report_add_subject(report);
            if (!subject)
                return fail_no_memory(error);
            observe_names(window->node, engine->streams[j], &subject->names);
            observe_stream(window, engine, engine->streams[j], &subject->figures);
        }
    }
    return 0;
}
