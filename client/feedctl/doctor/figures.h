/*
 * The numbers that doctor's verdict on one stream rests on. They hold no names or paths, so
 * --public keeps them all.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "client/feedctl/share.h"
#include "common/error.h"

#define CHANNELS 3

/* Counts and times cover the measurement window. Flags are 0 or 1. */
struct figures {
    double job, process; /* numbered within one window */
    double rank, ranks;

    double seconds, steps, wait_seconds, gpu_busy_wait_seconds, client_seconds, step_seconds;
    double wait_p50_seconds, wait_p99_seconds, longest_wait_seconds, mean_ready_batches;
    double epoch_gaps, epoch_gap_seconds;
    double opening, no_progress_seconds;

    double samples, cached_read_seconds, decode_seconds, transform_seconds, collate_seconds;
    double slow_samples, slow_seconds;
    double reads, bytes_read, read_seconds, storage_reads, storage_bytes, storage_seconds;
    double bytes_copied, copy_seconds;

    double batch_size, batch_bytes, prefetch, dataset_bytes;
    double direct_io, staged, caches_pixels, uploads, augments;
    double gain[CHANNELS], bias[CHANNELS]; /* NAN without an image */

    /* The workers that may serve this stream. The busy counts are averages. */
    double workers, busy_workers, workers_on_other_jobs;
    double memory_bytes_per_second; /* moved by all streams of this NUMA node */
    double remote_page_share, has_remote_workers;

    /* Figures of the stream's engine and machine. NAN if unknown. */
    double engine_workers, engine_busy_workers, engine_busy_cpus;
    double usable_cpus, cpu_quota, throttled_share;
    double usable_bytes, disk_bytes_per_second, refaulted_bytes_per_second;
    double busiest_cpu_share, steal_share, gpu_idle_share;

    /* NAN unless PyTorch runs the loader. */
    double num_workers, persistent_workers;
    double images, recorded_images, real_images, samples_without_daemon;

    /* NAN unless it reads an object store. Requests count for all streams of the same source. */
    double fetches, fetched_bytes, fetch_seconds, first_byte_seconds, fetches_in_flight;
    double retried_fetches, throttled_fetches, backoff_seconds;
    double unkept_bytes, shuffle_block;
};

/* Zeroes, and NAN for whatever may be unknown. */
void figures_init(struct figures *figures);

json_t *figures_json(const struct figures *figures);
int figures_from_json(const json_t *json, struct figures *figures, struct error *error);

/* An integer if it is whole, and null if it is not finite. */
json_t *figure_json(double value);

/* Whether PyTorch runs the loader, and the daemon makes only its recorded images. */
bool figures_are_of_recording(const struct figures *f);

/* `images` as a share of such a loader's samples. */
double figures_recording_share(const struct figures *f, double images);

/* The trainer's total time: waiting, handling batches and computing. */
double figures_total_seconds(const struct figures *f);

/* The trainer's waiting time while its GPU was not known to be busy. */
double figures_idle_wait_seconds(const struct figures *f);

/* Time lost to input: idle waits plus the trainer's own work on batches. */
double figures_lost_seconds(const struct figures *f);
double figures_stall_ratio(const struct figures *f);

double figures_worker_seconds(const struct figures *f);

/* A lower bound on memory traffic: file bytes and batch bytes, each written and read once. */
double figures_memory_bytes(const struct figures *f);

double figures_reads_in_flight(const struct figures *f);

/* CPU time that the engine got, as a share of what its busy workers wanted. May be NAN. */
double figures_cpu_share(const struct figures *f);
