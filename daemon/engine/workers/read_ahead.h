/*
 * Limits how far a worker group reads ahead of its workers.
 *
 * Streams share one allowance of rows and bytes. A stream that waits for storage gets extra rows,
 * up to its queue depth. A stream whose storage is slow or stuck is set aside with its own
 * allowance, so that it cannot use up the shared one.
 *
 * The worker group's lock guards this. Only the reading thread may call these, except
 * read_ahead_finish().
 */
#pragma once

#include "engine/workers/job.h"
#include "store/depth.h"

/* Large files have their own lane, so that they cannot hold up ordinary ones. */
enum lane {
    LANE_LARGE,
    LANE_ORDINARY,
    LANES,
};

struct usage {
    int jobs;           /* in any state */
    int buffers[LANES]; /* from the start of a read to the end of processing */
    int64_t bytes[LANES];
};

/* One stream's jobs in one worker group. */
struct share {
    LIST_ENTRY(share) link;
    const struct stream *stream; /* only compared */
    struct usage usage;

    /* Used only by the reading thread, so they need no lock. */
    TAILQ_HEAD(, job) reading; /* oldest first */
    unsigned read_count;
    struct depth depth;
    double leaders_share; /* running share of rows that were not merged into another's read */
    uint64_t row_ns;
    bool has_fixed_depth, uses_storage, last_read_was_slow, is_aside, is_full;
};

struct read_ahead {
    struct job_list planned[LANES];
    struct usage common; /* of the shares that are not set aside */
    unsigned jobs;       /* of all */
    int finishes_to_wake;
    bool has_second_reads; /* that the reading thread has yet to see */
    LIST_HEAD(, share) shares;
    struct share fallback; /* for when memory is short */
};

/* What the reading thread should do next. */
struct admission {
    struct job_list jobs; /* whose reads can start */
    unsigned room;        /* for more rows */
    bool is_held_back;    /* something waits for a worker to finish a job */
    unsigned reads_aside;
};

void read_ahead_init(struct read_ahead *ahead);

/* There must be no jobs. */
void read_ahead_cleanup(struct read_ahead *ahead);

/* Adds new jobs, which must all belong to one batch. */
void read_ahead_plan(struct read_ahead *ahead, struct job *const *jobs, unsigned count);

void read_ahead_admit(struct read_ahead *ahead, unsigned workers, struct admission *admission);

/* A worker is done with a buffer of `bytes`. `again` is the job, if it needs another read. */
void read_ahead_finish(struct read_ahead *ahead, struct share *share, uint64_t bytes,
                       struct job *again);

/* Whether the workers have finished half of the jobs that they had at the last admission. */
bool read_ahead_is_half_empty(const struct read_ahead *ahead);

/* These need no lock. */
void read_ahead_note_submitted(struct job *job);
void read_ahead_note_read(struct job *job);
bool read_ahead_has_stream(const struct read_ahead *ahead, const struct stream *stream);
bool read_ahead_refuses(const struct read_ahead *ahead, const struct stream *stream);

/* How long the reading thread may sleep before a stream must be set aside. 0 for no limit. */
uint64_t read_ahead_timeout_ns(const struct read_ahead *ahead);
