#include "client/feedctl/window.h"

#include <string.h>

#include "client/feedctl/feedctl.h"
#include "common/util.h"
#include "proto/tally.h"

#define GPU_READING_NS (500 * NS_PER_MS)

#define SUBTRACT(member) SUBTRACT_TOTAL(now, then, member)

static void subtract_recording(Wire__Recording *now, const Wire__Recording *then)
{
    SUBTRACT(images);
    SUBTRACT(recorded_images);
    SUBTRACT(real_images);
    SUBTRACT(samples_without_daemon);
    for (size_t i = 0; i < MIN(now->n_call_sites, then->n_call_sites); i++)
        SUBTRACT(call_sites[i]->images);
}

static void subtract_remote(Wire__Remote *now, const Wire__Remote *then)
{
    SUBTRACT(unkept_bytes);
    if (!now->traffic || !then->traffic)
        return;
    SUBTRACT(traffic->requests);
    SUBTRACT(traffic->bytes);
    SUBTRACT(traffic->retries);
    SUBTRACT(traffic->throttled);
    SUBTRACT(traffic->races);
    SUBTRACT(traffic->first_byte_seconds);
    SUBTRACT(traffic->seconds);
    SUBTRACT(traffic->backoff_seconds);
}

static void subtract_stream(Wire__StreamStatus *now, const Wire__StreamStatus *then)
{
    SUBTRACT(seconds);
    SUBTRACT(samples);
    SUBTRACT(skipped);
    SUBTRACT(cache_hits);
    SUBTRACT(reads);
    SUBTRACT(bytes_read);
    SUBTRACT(bytes_read_staged);
    SUBTRACT(bytes_read_gds);
    SUBTRACT(storage_reads);
    SUBTRACT(storage_bytes);
    SUBTRACT(storage_seconds);
    SUBTRACT(read_seconds);
    SUBTRACT(cached_read_seconds);
    SUBTRACT(decode_seconds);
    SUBTRACT(transform_seconds);
    SUBTRACT(collate_seconds);
    SUBTRACT(slow_samples);
    SUBTRACT(slow_seconds);
    SUBTRACT(bytes_copied);
    SUBTRACT(copy_seconds);
    if (now->placement && then->placement)
        SUBTRACT(placement->borrowed_rows);
    if (now->recording && then->recording)
        subtract_recording(now->recording, then->recording);
    if (now->remote && then->remote)
        subtract_remote(now->remote, then->remote);
    if (now->trainer && then->trainer)
        trainer_subtract(now->trainer, then->trainer);
    now->samples_per_second = now->seconds > 0 ? (double)now->samples / now->seconds : 0;
}

static void subtract_usage(Wire__EngineUsage *now, const Wire__EngineUsage *then)
{
    SUBTRACT(seconds);
    SUBTRACT(cpu_seconds);
    SUBTRACT(throttled_seconds);
    SUBTRACT(major_faults);
    SUBTRACT(disk_bytes_read);
}

static void subtract_engine(Wire__EngineStatus *now, const Wire__EngineStatus *then)
{
    /* Without an earlier answer, lifetime totals would be taken for the window's. */
    now->answering = now->answering && then->answering;
    while (!now->answering && now->n_streams > 0)
        window_free_stream(now->streams[--now->n_streams]);
    if (now->usage && then->usage)
        subtract_usage(now->usage, then->usage);
    for (size_t i = 0; i < now->n_streams; i++) {
        for (size_t j = 0; j < then->n_streams; j++) {
            if (now->streams[i]->id == then->streams[j]->id)
                subtract_stream(now->streams[i], then->streams[j]);
        }
    }
}

static void subtract_cpu(Wire__Cpu *now, const Wire__Cpu *then)
{
    SUBTRACT(seconds);
    SUBTRACT(busy_seconds);
    SUBTRACT(iowait_seconds);
    SUBTRACT(steal_seconds);
}

static void subtract_disk(Wire__Disk *now, const Wire__Disk *then)
{
    SUBTRACT(reads);
    SUBTRACT(bytes_read);
    SUBTRACT(read_seconds);
    SUBTRACT(busy_seconds);
}

static void subtract_node(Wire__Node *now, const Wire__Node *then)
{
    SUBTRACT(seconds);
    SUBTRACT(swapped_in_bytes);
    SUBTRACT(swapped_out_bytes);
    SUBTRACT(major_faults);
    SUBTRACT(refaulted_bytes);
    if (now->pressure && then->pressure) {
        SUBTRACT(pressure->cpu_seconds);
        SUBTRACT(pressure->memory_seconds);
        SUBTRACT(pressure->io_seconds);
    }
    for (size_t i = 0; i < now->n_cpus; i++) {
        for (size_t j = 0; j < then->n_cpus; j++) {
            if (now->cpus[i]->id == then->cpus[j]->id)
                subtract_cpu(now->cpus[i], then->cpus[j]);
        }
    }
    for (size_t i = 0; i < now->n_disks; i++) {
        for (size_t j = 0; j < then->n_disks; j++) {
            if (strcmp(now->disks[i]->name, then->disks[j]->name) == 0)
                subtract_disk(now->disks[i], then->disks[j]);
        }
    }
}

Wire__Status *window_between(const Wire__Status *earlier, const Wire__Status *later)
{
    Wire__Status *window = wire_copy(&later->base);
    if (window && window->node && earlier->node)
        subtract_node(window->node, earlier->node);
    for (size_t i = 0; window && i < window->n_engines; i++) {
        for (size_t j = 0; j < earlier->n_engines; j++) {
            if (window->engines[i]->pid == earlier->engines[j]->pid)
                subtract_engine(window->engines[i], earlier->engines[j]);
        }
    }
    return window;
}

void window_free(Wire__Status *window)
{
    if (window)
        wire__status__free_unpacked(window, NULL);
}

Wire__StreamStatus *window_of_stream(const Wire__StreamStatus *earlier,
                                     const Wire__StreamStatus *later)
{
    Wire__StreamStatus *window = wire_copy(&later->base);
    if (window && earlier)
        subtract_stream(window, earlier);
    return window;
}

void window_free_stream(Wire__StreamStatus *window)
{
    if (window)
        wire__stream_status__free_unpacked(window, NULL);
}

static void sleep_for(uint64_t ns)
{
    struct timespec pause = timespec_of(ns);
    while (nanosleep(&pause, &pause) < 0 && errno == EINTR)
        continue;
}

/* Updates each GPU's running mean. `before` holds the mean of `count` earlier readings. */
static void average_gpus(Wire__Node *node, const Wire__Node *before, unsigned count)
{
    for (size_t i = 0; node && before && i < node->n_gpus; i++) {
        double *idle = &node->gpus[i]->idle_share;
        for (size_t j = 0; j < before->n_gpus; j++) {
            if (strcmp(node->gpus[i]->pci_bus_id, before->gpus[j]->pci_bus_id) == 0)
                *idle = (*idle + count * before->gpus[j]->idle_share) / (count + 1);
        }
    }
}

int window_measure(const char *directory, double seconds, Wire__Status **window,
                   struct error *error)
{
    AUTO(wire_message) Wire__Message *earlier = NULL;
    AUTO(wire_message) Wire__Message *later = NULL;
    if (query_status(directory, &earlier, error) < 0)
        return error->code;
    /* A GPU's idle share is a momentary reading, not a counter, so sample it repeatedly. */
    bool has_gpus = earlier->status->node && earlier->status->node->n_gpus > 0;
    uint64_t end_ns = now_ns() + (uint64_t)(seconds * NS_PER_S);
    for (unsigned count = 0; !later || now_ns() < end_ns; count++) {
        uint64_t now = now_ns(), left_ns = end_ns - MIN(now, end_ns);
        sleep_for(has_gpus ? MIN(left_ns, GPU_READING_NS) : left_ns);
        AUTO(wire_message) Wire__Message *before = TAKE(later);
        if (query_status(directory, &later, error) < 0)
            return error->code;
        average_gpus(later->status->node, before ? before->status->node : NULL, count);
    }
    *window = window_between(earlier->status, later->status);
    return *window ? 0 : fail_no_memory(error);
}
