/*
 * The shared page in which a trainer counts for a loader that PyTorch runs. Only the trainer
 * writes. The engine reads it for status replies, and trusts nothing in it.
 */
#pragma once

#include "proto/tally.h"

#define MONITOR_CALL_SITES 16

enum monitor_counter {
    MONITOR_IMAGES,
    MONITOR_RECORDED_IMAGES,
    MONITOR_REAL_IMAGES,
    MONITOR_SAMPLES_WITHOUT_DAEMON,
    MONITOR_BYTES_READ,
    MONITOR_DECODE_NS,
    MONITOR_TRANSFORM_NS,
    MONITOR_COUNTERS
};

struct monitor_call_site {
    _Atomic uint64_t images; /* 0 until the rest is written */
    uint64_t line;
    char call[64], file[176];
};

struct monitor_page {
    struct tally tally;
    _Atomic uint64_t waiting_since_ns; /* 0 unless the trainer is waiting now */
    _Atomic uint64_t counters[MONITOR_COUNTERS];
    struct monitor_call_site call_sites[MONITOR_CALL_SITES];
};

/*
 * `images` as a share of all that a loader could have recorded: the images that it saw, or one for
 * each sample if it saw fewer.
 */
double recording_share(double images, double images_seen, double samples);

/* What those are shares of: "images" or "samples". */
const char *recording_unit(double images_seen, double samples);

/* As recording_share(), for a stream that has a `recording`. */
double stream_recording_share(const Wire__StreamStatus *stream, uint64_t images);

/* Lists the call sites that made any image real, the busiest first. Returns their number. */
size_t recording_rank_sites(const Wire__Recording *recording,
                            const Wire__CallSite *ranked[MONITOR_CALL_SITES]);
