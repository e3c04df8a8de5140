/* One stream, and the figures that follow from its window. */
#pragma once

#include "client/feedctl/top/pace.h"

struct stream_key {
    uint32_t engine_pid;
    uint64_t id;
};

struct row {
    struct stream_key key;            /* first, so that rows compare as keys */
    const Wire__StreamStatus *now;    /* for its state: slots, alerts, slowest samples */
    const Wire__StreamStatus *window; /* for its rates and times */
    struct pace pace;
};

/* 0 for a stream that is idle or opening. */
double row_stall_ratio(const struct row *row);
bool row_is_critical(const struct row *row);

/* The rate at which the trainer consumes samples. */
double row_samples_per_second(const struct row *row);

enum stage {
    STAGE_READ,
    STAGE_DECODE,
    STAGE_TRANSFORM,
    STAGE_COLLATE,
    STAGE_COPY,
    STAGES
};

const char *stage_name(enum stage stage);
double stage_seconds(const Wire__StreamStatus *stream, enum stage stage);
double stage_share(const Wire__StreamStatus *stream, enum stage stage);
enum stage longest_stage(const Wire__StreamStatus *stream);

/* The stream's name, or else the last part of its dataset's path. */
const char *stream_title(const Wire__StreamStatus *stream);
