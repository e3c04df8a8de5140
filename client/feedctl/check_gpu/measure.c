#include <stdio.h>
#include <string.h>

#include "client/feedctl/check_gpu/checks.h"
#include "common/util.h"

#define COPIES 20
#define STEPS 20
#define MIN_STEP_NS (20 * NS_PER_MS)

static int time_copies(const struct rig *rig, const void *host, double *bytes_per_second,
                       struct error *error)
{
    CUdeviceptr target = 0;
    CUresult result = driver.cuMemAlloc(&target, RIG_BATCH_BYTES);
    uint64_t began = 0;
    for (int copy = -1; copy < COPIES && result == CUDA_SUCCESS; copy++) {
        began = copy == 0 ? now_ns() : began; /* the first is a warm-up */
        result = driver.cuMemcpyHtoDAsync(target, host, RIG_BATCH_BYTES, rig->stream)
                     ?: driver.cuStreamSynchronize(rig->stream);
    }
    *bytes_per_second = (double)(COPIES * RIG_BATCH_BYTES) * NS_PER_S / (double)(now_ns() - began);
    if (target)
        driver.cuMemFree(target);
    return driver_check(result, "time a copy", error);
}

static int time_plain_copies(const struct rig *rig, double *bytes_per_second, struct error *error)
{
    AUTO(pinned) struct pinned source = {0};
    if (pinned_init(&source, RIG_BATCH_BYTES, error) < 0)
        return error->code;
    return time_copies(rig, source.bytes, bytes_per_second, error);
}

/* An upload is asynchronous, so time the same copy from the pinned ring separately. */
static int time_ring_copies(const struct rig *rig, double *bytes_per_second, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    AUTO(feedd_batch) struct feedd_batch *batch = NULL;
    if (rig_open(rig, RIG_PINNED, &loader, error) < 0 || rig_next(loader, &batch, error) < 0)
        return error->code;
    return time_copies(rig, feedd_batch_field(batch, 0)->data, bytes_per_second, error);
}

/* The mean time of a step that takes a batch, if there is a loader, and computes. */
static int time_steps(const struct rig *rig, struct feedd_loader *loader, uint64_t compute_ns,
                      double *seconds, struct error *error)
{
    uint64_t began = now_ns();
    for (int step = 0; step < STEPS; step++) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        if ((loader && rig_next(loader, &batch, error) < 0) ||
            (compute_ns && rig_compute(rig, compute_ns, error) < 0))
            return error->code;
        feedd_batch_release_on(TAKE(batch), rig->stream);
        if (rig_synchronise(rig, error) < 0)
            return error->code;
    }
    *seconds = (double)(now_ns() - began) / NS_PER_S / STEPS;
    return 0;
}

static int measure_overlap(const struct rig *rig, struct feedd_loader *loader,
                           struct figures *figures, struct error *error)
{
    double production = 0, warm_up, alone = 0, fed = 0;
    if (time_steps(rig, loader, 0, &production, error) < 0)
        return error->code;
    /* Long enough for the daemon to keep up, so that the copy alone could show. */
    uint64_t compute_ns = MAX(MIN_STEP_NS, (uint64_t)(2 * production * NS_PER_S));
    if (time_steps(rig, NULL, compute_ns, &alone, error) < 0 ||
        time_steps(rig, loader, compute_ns, &warm_up, error) < 0 ||
        time_steps(rig, loader, compute_ns, &fed, error) < 0)
        return error->code;
    double copy = (double)RIG_BATCH_BYTES / figures->plain_bytes_per_second;
    figures->overlap = MAX(0, MIN(1, 1 - (fed - alone) / copy));
    return 0;
}

int measure_path(const struct rig *rig, enum rig_target path, struct figures *figures,
                 struct error *error)
{
    if (time_plain_copies(rig, &figures->plain_bytes_per_second, error) < 0 ||
        (path == RIG_UPLOAD && time_ring_copies(rig, &figures->bytes_per_second, error) < 0))
        return error->code;

    int64_t free_before = free_device_bytes();
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (rig_open(rig, path, &loader, error) < 0 || measure_overlap(rig, loader, figures, error) < 0)
        return error->code;
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(loader, &stats);
    figures->context_bytes = free_before - free_device_bytes() - (int64_t)stats.device_bytes;
    if (path == RIG_IPC)
        figures->bytes_per_second = (double)stats.bytes_copied / stats.copy_seconds;
    return 0;
}

int measure_gds(const struct rig *rig, struct gds_figures *figures, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (rig_open(rig, RIG_GDS, &loader, error) < 0)
        return error->code;
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(loader, &stats);
    double step_seconds;
    if (strcmp(stats.gds, "off") != 0 && time_steps(rig, loader, 0, &step_seconds, error) < 0)
        return error->code;
    /* Read the stats again, since cuFile may refuse a file only when it is read. */
    feedd_loader_stats(loader, &stats);
    snprintf(figures->mode, sizeof(figures->mode), "%s", stats.gds);
    snprintf(figures->reason, sizeof(figures->reason), "%s", stats.gds_reason);
    bool is_on = strcmp(stats.gds, "off") != 0;
    figures->bytes_per_second = is_on ? (double)stats.bytes_read_gds / stats.read_seconds : 0;
    return 0;
}
