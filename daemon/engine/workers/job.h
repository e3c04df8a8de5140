/*
 * One row of a batch, as a state machine that a reading thread and the workers advance in turn. A
 * job may instead be a run of cheap rows, which takes a single step.
 */
#pragma once

#include "engine/stats/work.h"
#include "engine/stream.h"
#include "engine/workers/cache_lookup.h"
#include "engine/workers/run.h"

enum job_state {
    JOB_PLANNING, /* gets what values it can, and finds out what must be read */
    JOB_READING,  /* `read` is to be served */
    JOB_WAITING,  /* for another job, which is putting the same sample into the cache */
    JOB_HAS_READ, /* `read` has been served, or has failed */
    JOB_FILLING,  /* has every value, and decodes them into its row */
    JOB_FAILED,   /* reports `error`, or starts over with a substitute */
    JOB_FINISHED,
    JOB_RUN, /* fills the rows of `run` */
};

/* What a job needs next. */
enum job_step {
    JOB_STEP_READ,
    JOB_STEP_WAIT,
    JOB_STEP_SPLIT, /* a run has left rows unfilled: see job_split() */
    JOB_STEP_DONE,
};

struct job {
    STAILQ_ENTRY(job) link;
    TAILQ_ENTRY(job) reading_link;
    struct share *share;
    struct batch *batch;
    uint32_t row;
    uint32_t failures; /* damaged samples met at this row */
    enum job_state state;
    bool follows_neighbour; /* in one merged read */
    struct draw_key key;
    struct read_request read;
    struct cache_lookup lookup;
    struct worker_group *group; /* while it waits for another job */
    struct cache_table_waiter waiter;
    struct work work;
    struct note *note;
    struct sample sample;
    struct error error;
    struct run run;
};

STAILQ_HEAD(job_list, job);

/* What a worker thread keeps from one job to the next. */
struct worker_state {
    struct field_worker fields;
    struct kept_file kept_file;
    struct cpu_mark cpu_mark;
    struct run_scratch *run_scratch;
};

/* For the reading thread. If memory is short, settles the row with that error and returns NULL. */
struct job *job_new(struct batch *batch, uint32_t row);

/* Like job_new(), for all the rows of a claim that is a run. */
struct job *job_new_run(const struct claim *claim);

/*
 * For the reading thread. Makes jobs of up to `room` of a run's unfilled rows, and returns their
 * number. After the last row, frees the run's job and sets `*run_job` to NULL.
 */
unsigned job_split(struct job **run_job, struct job **jobs, unsigned room);

static inline bool job_is_blocked(const struct job *job)
{
    return job->state == JOB_READING || job->state == JOB_WAITING;
}

/* Around a read or a wait. job_begin_read() returns false if neither is needed. */
bool job_begin_read(struct job *job);
void job_end_read(struct job *job);

/* For a worker. Advances the job as far as it can. After JOB_STEP_DONE, the job has been freed. */
enum job_step job_step(struct job *job, struct worker_state *worker);
