/* What top shows: the daemon's last answers, worked into a row for each stream. */
#pragma once

#include "proto/channel.h"
#include "proto/jobs.h"

#define PACE_STEPS 4
#define PACE_TREND 12
#define PACE_IDLE (-1.0) /* in the trend */

/* One stream's recent history. Starts zeroed. */
struct pace {
    Wire__StreamStatus *marks[PACE_STEPS + 1]; /* snapshots that had new steps, newest first */
    double trend[PACE_TREND];                  /* stall ratios, the newest last */
    unsigned trend_length;
    bool has_stopped;
};

/* Whether the trainer took a batch or waited for one in this window. */
bool trainer_is_active(const Wire__Trainer *trainer);

/* The trainer's total time: waiting, handling batches and computing. */
double trainer_seconds(const Wire__Trainer *trainer);

struct stream_key {
    uint32_t engine_pid;
    uint64_t id;
};

/* One stream, and its window. */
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

/* The stream's name, or else its Dataset's, or the last part of its dataset's path. */
const char *stream_title(const Wire__StreamStatus *stream);

/* Starts zeroed. */
struct view {
    Wire__Message *answer;
    Wire__Status *window;
    double seconds;   /* since the answer before; 0 if there was none */
    struct row *rows; /* the worst first */
    size_t row_count;
    struct job_skew *jobs; /* the most skewed first */
    size_t job_count;

    size_t selected, first_shown;
    bool follows_stream; /* if not, the worst is selected */
};

/* Takes ownership of `answer`, a Status. On failure the view is empty. */
int view_update(struct view *view, Wire__Message *answer, struct error *error);

/* Frees the view's contents and zeroes it. */
void view_cleanup(struct view *view);

/* Moves the selection, as far as there are rows. */
void view_move(struct view *view, long rows);
