/*
 * Counts for a loader that PyTorch runs, so that the daemon can report it as a stream. Only the
 * Python package uses it. No call waits or fails, and a monitor that came through fork() ignores
 * them all. Only one thread at a time may be in any call, on any monitor.
 */
#pragma once

#include "proto/monitor.h"

struct monitor;

struct monitor_options {
    const char *name, *dataset; /* any bytes */
    uint32_t rank, world_size, batch_size, num_workers, prefetch_factor;
    bool persistent_workers;
};

/* NULL if memory is short. */
struct monitor *monitor_new(const struct monitor_options *options);
void monitor_free(struct monitor *monitor);

/* The trainer begins a pass, and waits for it to start. */
void monitor_begin_pass(struct monitor *monitor, uint64_t epoch);

/* For a pass that runs through several epochs. */
void monitor_set_epoch(struct monitor *monitor, uint64_t epoch);

/* The trainer asks for a batch, with `depth` ready. */
void monitor_ask(struct monitor *monitor, uint32_t depth);

/* One of these ends each wait. A wait that gave no batch counts towards the next batch's. */
void monitor_deliver(struct monitor *monitor, uint32_t rows);
void monitor_give_up(struct monitor *monitor);

void monitor_count(struct monitor *monitor, const uint64_t amounts[MONITOR_COUNTERS]);

/* Names the call that made some images real. Only the first MONITOR_CALL_SITES are kept. */
void monitor_blame(struct monitor *monitor, const char *call, const char *file, uint32_t line,
                   uint64_t images);
