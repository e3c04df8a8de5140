#include "client/feedctl/doctor/explain.h"

#include <math.h>

#include "common/util.h"

static double percent_of_time(const struct figures *f, double seconds)
{
    return PERCENT * share_of(seconds, figures_total_seconds(f));
}

void explain_too_few_steps(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    if (f->opening) {
        add_evidence(finding, "The loader is still opening.");
        add_remedy(finding, "Ask again once it gives batches.");
        return;
    }
    add_evidence(finding, "The trainer took %.0f batches in %.1f s.", f->steps, f->seconds);
    if (f->steps > 0)
        add_evidence(finding, "Input cost it %.2f s of that.", figures_lost_seconds(f));
    add_remedy(finding, "If this loader is in use, watch for longer with --seconds.");
}

void explain_stuck(const struct subject *subject, struct finding *finding)
{
    add_evidence(finding, "The daemon owes it samples, and has finished none for %.1f s.",
                 subject->figures.no_progress_seconds);
    add_remedy(finding, "See whether the dataset's storage answers, as with ls and dmesg. The "
                        "loader raises an error once it has waited for its timeout=.");
}

void explain_cpu_ahead(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    if (isnan(f->gpu_idle_share))
        add_evidence(finding, "For %.0f%% of its time the trainer waited while its GPU had work.",
                     percent_of_time(f, f->gpu_busy_wait_seconds));
    else
        add_evidence(finding,
                     "The trainer spends %.0f%% of its time on input, but NVML finds no GPU idle "
                     "for more than %.0f%% of the time.",
                     percent_of_time(f, f->wait_seconds + f->client_seconds),
                     PERCENT * f->gpu_idle_share);
    add_remedy(finding, "Leave the loader as it is: the GPU sets the pace.");
}

void explain_model(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    if (f->prefetch > 0)
        add_evidence(finding,
                     "A step takes %.1f ms, and finds %.1f of %.0f batches ready on average.",
                     MS * f->step_seconds / f->steps, f->mean_ready_batches, f->prefetch);
    else
        add_evidence(finding, "A step takes %.1f ms, and making its batch %.1f ms.",
                     MS * f->step_seconds / f->steps, MS * f->wait_seconds / f->steps);
    add_remedy(finding, "Leave the loader as it is, and profile the step, as with torch.profiler.");
}

void explain_python(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The trainer itself spends %.1f ms taking and finishing each batch, %.0f%% of its "
                 "time, and waits %.1f ms for the daemon.",
                 MS * f->client_seconds / f->steps, percent_of_time(f, f->client_seconds),
                 MS * figures_idle_wait_seconds(f) / f->steps);
    add_remedy(finding,
               "Replace Python callables in transform= with steps that the daemon has, or put them "
               "last: all that follows one runs in Python too. Raise num_workers=, whose processes "
               "run them. Drop a custom collate_fn, and "
               "speed up a custom sampler. If there is none of these, hold fewer batches at once "
               "or raise prefetch=, so that none is copied out.");
}

void explain_quota(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The engine's cgroup was throttled for %.2f CPU seconds each second. The engine "
                 "got %.2f CPUs for %.0f workers.",
                 f->throttled_share, f->engine_busy_cpus, f->engine_workers);
    add_remedy(finding, "Raise the cgroup's CPU quota: docker --cpus, the pod's CPU limit, or "
                        "systemd's CPUQuota=.");
}

void explain_epoch_gaps(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The first batch of a pass took %.0f ms, %.0f times in %.0f steps. That is %.0f%% "
                 "of the waiting.",
                 MS * share_of(f->epoch_gap_seconds, f->epoch_gaps), f->epoch_gaps, f->steps,
                 PERCENT * MIN(share_of(f->epoch_gap_seconds, figures_idle_wait_seconds(f)), 1));
    add_remedy(
        finding,
        "Use feedd.Loader with shuffle=True in place of a sampler, and let each epoch follow "
        "the last: it then prefetches across them. Or make passes longer with epoch_size=.");
}

void explain_slow_samples(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    double slow_ms = MS * share_of(f->slow_seconds, f->slow_samples);
    add_evidence(finding,
                 "%.0f of %.0f samples took %.0f ms each and %.2f s in all, while the trainer "
                 "waited %.2f s.",
                 f->slow_samples, f->samples, slow_ms, f->slow_seconds,
                 figures_idle_wait_seconds(f));
    for (size_t i = 0; i < NAMED_SAMPLES; i++) {
        const struct named_sample *sample = &subject->names.slowest[i];
        /* The list holds the slowest samples even if they are not slow. */
        if (*sample->name && (i == 0 || MS * sample->seconds > slow_ms / 2))
            add_evidence(finding, "'%s' took %.0f ms.", sample->name, MS * sample->seconds);
    }
    add_remedy(finding,
               "Shrink, re-encode or remove those samples, or raise prefetch= from %.0f until the "
               "queue outlasts one.",
               f->prefetch);
}

void explain_numa(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    if (f->has_remote_workers) {
        add_evidence(finding, "The node of its GPU or trainer has no workers, so another's do.");
        add_remedy(finding, "Give the daemon CPUs on that node: widen its cpuset or the trainer's "
                            "affinity, or raise workers.");
    }
    if (f->remote_page_share > 0) {
        add_evidence(finding, "%.0f%% of its batches' pages are not on the node meant for them.",
                     PERCENT * f->remote_page_share);
        add_remedy(finding, "Free memory on that node, drop any numactl --membind or cpuset.mems "
                            "that excludes it, and open the loader again.");
    }
    add_remedy(finding, "feedctl topo shows where each is.");
}

static void suggest_smaller_batches(struct finding *finding)
{
    add_remedy(finding, "Move uint8 and not floats, with device=\"cuda\" and "
                        "normalize_on_device=True.");
}

void explain_copy(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    if (f->uploads)
        add_evidence(finding,
                     "The trainer waits although %.1f of %.0f batches are ready on the host. It "
                     "uploads %.3g GB/s, in batches of %.3g MB.",
                     f->mean_ready_batches, f->prefetch,
                     share_of(f->steps * f->batch_bytes, f->seconds) / GB, f->batch_bytes / MB);
    else
        add_evidence(finding, "Copies run %.0f%% of the time at %.3g GB/s, in batches of %.3g MB.",
                     PERCENT * MIN(share_of(f->copy_seconds, f->seconds), 1),
                     share_of(f->bytes_copied, f->copy_seconds) / GB, f->batch_bytes / MB);
    suggest_smaller_batches(finding);
    add_remedy(finding, "feedctl check-gpu times the link, and feedctl topo flags a narrow one.");
}

void explain_contention(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding, "%.1f workers had work, and the engine got %.2f CPUs.",
                 f->engine_busy_workers, f->engine_busy_cpus);
    if (PERCENT * f->steal_share >= 1)
        add_evidence(finding, "The hypervisor took %.0f%% of the machine's time.",
                     PERCENT * f->steal_share);
    add_remedy(finding, "Move or stop the other busy processes, or give the daemon CPUs of its own "
                        "with taskset or a cpuset. If they are the trainers' own threads, set "
                        "OMP_NUM_THREADS=1. More workers would not help.");
}

static void suggest_more_workers(const struct figures *f, struct finding *finding)
{
    bool has_quota = f->cpu_quota > 0 && f->cpu_quota < f->usable_cpus;
    double cpus = has_quota ? f->cpu_quota : f->usable_cpus;
    if (f->engine_workers < cpus)
        add_remedy(finding,
                   "Raise workers from %.0f towards the %.0f CPUs that the daemon may use "
                   "(feedd --workers, or feedd.conf).",
                   f->engine_workers, cpus);
    else if (has_quota)
        add_remedy(finding, "Raise the cgroup's quota of %.0f CPUs, which caps the workers.", cpus);
    else
        add_remedy(finding, "Give the job or the daemon more CPUs.");
}

void explain_other_jobs(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding, "Of %.0f workers, %.1f are busy, and %.1f of those for other jobs.",
                 f->workers, f->busy_workers, f->workers_on_other_jobs);
    suggest_more_workers(f, finding);
    add_remedy(finding, "Jobs on the same data can share their work through cache=\"decoded\".");
}

void explain_memory(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "%.1f of %.0f workers are busy, and the streams of their NUMA node move at least "
                 "%.0f GB/s through memory. That is counted from sizes, not by the hardware.",
                 f->busy_workers, f->workers, f->memory_bytes_per_second / GB);
    suggest_smaller_batches(finding);
    add_remedy(finding, "Spread the ranks over all NUMA nodes. More workers would gain little.");
}

static void describe_stage(const struct figures *f, const char *stage, double seconds,
                           struct finding *finding)
{
    add_evidence(finding,
                 "%.1f of %.0f workers are busy. %s takes %.0f us a sample, %.0f%% of their time "
                 "on this stream.",
                 MIN(f->busy_workers, f->workers), f->workers, stage,
                 US * share_of(seconds, f->samples),
                 PERCENT * share_of(seconds, figures_worker_seconds(f)));
    suggest_more_workers(f, finding);
}

void explain_decoding(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_stage(f, "Decoding", f->decode_seconds, finding);
    if (isnan(f->gain[0]))
        add_remedy(finding, "Or store the data uncompressed, as it is delivered.");
    else if (f->caches_pixels)
        add_remedy(finding, "Or, once its first epoch is over, raise memory_cache until the cache "
                            "holds every image.");
    else
        add_remedy(finding, "Or pass cache=\"decoded\" if the pixels fit in memory, or store "
                            "smaller images, as baseline JPEG.");
}

void explain_transforms(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_stage(f, "Transforming", f->transform_seconds, finding);
    add_remedy(finding, "Or crop and resize before the costly steps. cache=\"decoded\" keeps the "
                        "result of those before the first random one.");
}

void explain_mixing(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_stage(f, "Mixing or joining batches", f->collate_seconds, finding);
    add_remedy(finding, "One worker does a whole batch, so raise prefetch= too; or drop "
                        "batch_transform= and mix on the GPU.");
}

void explain_cached_reads(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_stage(f, "Copying from the page cache, or into staged files,", f->cached_read_seconds,
                   finding);
    add_remedy(finding, "Or pass cache=\"encoded\", or pack small files into WebDataset shards.");
}

void explain_thrash(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The engine reads %.0f MB/s from disk, and the machine reads %.0f MB/s that the "
                 "page cache had only just let go. The dataset has %.3g GB, and the engine may use "
                 "%.3g GB.",
                 f->disk_bytes_per_second / MB, f->refaulted_bytes_per_second / MB,
                 f->dataset_bytes / GB, f->usable_bytes / GB);
    add_remedy(finding,
               "Raise the memory limit, or free memory. Else pass cache=\"encoded\", which "
               "keeps what it admits, and set direct_io = always in feedd.conf.");
}

static void describe_storage(const struct figures *f, struct finding *finding)
{
    add_evidence(finding,
                 "Storage gives %.1f MB/s, in %.0f reads a second of %.1f kB. Each takes %.1f ms, "
                 "with %.0f in flight. %.1f of %.0f workers are busy.",
                 share_of(f->storage_bytes, f->seconds) / MB,
                 share_of(f->storage_reads, f->seconds),
                 share_of(f->storage_bytes, f->storage_reads) / KB,
                 MS * share_of(f->storage_seconds, f->storage_reads), figures_reads_in_flight(f),
                 f->busy_workers, f->workers);
    if (!isnan(f->fetches))
        add_remedy(finding,
                   "This is the local copy of the objects: put cache_dir on a faster disk.");
    else if (f->staged)
        add_remedy(finding, "Staging speeds up later epochs if cache_size holds the data, and "
                            "feedctl cache warm does it beforehand.");
    else
        add_remedy(finding, "If this is shared storage, have it staged: staging=True, and "
                            "cache_dir on a local disk.");
    add_remedy(finding, "Pass cache=\"encoded\" if the files fit in memory.");
}

void explain_bandwidth(const struct subject *subject, struct finding *finding)
{
    describe_storage(&subject->figures, finding);
    add_remedy(finding, "Else store fewer bytes for each sample, or use faster storage.");
}

void explain_latency(const struct subject *subject, struct finding *finding)
{
    describe_storage(&subject->figures, finding);
    add_remedy(finding, "Else pack small files into WebDataset shards, and read those in runs with "
                        "shuffle_block=16. If batches are small, raise prefetch=.");
}

void explain_late(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "Only %.1f of %.0f workers are busy, and %.1f reads are in flight. A step finds "
                 "%.1f of %.0f batches ready on average.",
                 f->busy_workers, f->workers, figures_reads_in_flight(f), f->mean_ready_batches,
                 f->prefetch);
    add_remedy(finding, "Raise prefetch=, above all if the loop takes several batches at once. If "
                        "the waits stay, look at them with feedctl trace.");
}
