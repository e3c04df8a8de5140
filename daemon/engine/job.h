/* One row of a batch on its way: plan, read, process, and back to read if it must. */
#pragma once

#include "engine/recall.h"
#include "engine/stream.h"

struct job {
    STAILQ_ENTRY(job) link;
    TAILQ_ENTRY(job) reading_link;
    struct share *share;
    struct batch *batch;
    uint32_t row;
    uint32_t failures; /* damaged samples met at this row */
    bool needs_read;
    bool needs_planning;    /* which the reading thread has left to a worker */
    bool follows_neighbour; /* in one merged read */
    struct draw_key key;
    struct read_request read;
    uint64_t read_began_ns;
    struct recall recall;
    enum stage_route route; /* of the read */
    uint64_t checked_ns;    /* when the file was found to have `read.found` as its version */
    struct crew *crew;      /* while it waits for another job */
    struct shelf_waiter waiter;
    struct work work;
    struct note *note;
    struct sample sample;
    struct error error;
};

STAILQ_HEAD(job_list, job);

/* Before any job. Has the reading threads do every read, even from the page cache. */
void jobs_leave_reads_to_readers(void);

/* Plans a row's read. If memory is short, settles the row with that error and returns NULL. */
struct job *job_new(struct batch *batch, uint32_t row);

/* False if there is nothing to read, and the job can be processed at once. */
bool job_begin_read(struct job *job);
void job_end_read(struct job *job);

/* In place of a read, it waits for another job, which is making the same sample. */
static inline bool job_waits(const struct job *job)
{
    return job->recall.state == RECALL_WAITING;
}

/* Its read is for the file's status, and none of the sample's bytes. */
static inline bool job_only_checks(const struct job *job)
{
    return job->recall.state == RECALL_CHECKING || job->route == STAGE_CHECK;
}

/* True if another read is planned; if not, the job is settled and freed. */
bool job_process(struct job *job, struct tools *tools);
