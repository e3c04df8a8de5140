#include "engine/workers/worker_group.h"

#include <string.h>

#include "base/thread.h"
#include "common/util.h"
#include "engine/workers/read_ahead.h"
#include "engine/workers/transfer.h"

#define ROWS_PER_CLAIM 8

/* Reads are gathered before they are submitted, so that neighbours can be merged. */
#define MAX_GATHERED 256

/* A reader that has had nothing to do for this long frees its buffers. */
#define IDLE_NS (2 * NS_PER_S)

struct worker {
    struct worker_group *group;
    pthread_t thread;
    struct worker_state state;
};

struct worker_group {
    struct scheduler *scheduler;
    struct budget *large_images;
    struct claimant claimant;
    struct reader *reader;
    pthread_t reading_thread;
    struct buffers buffers;
    struct job *gathered[MAX_GATHERED];
    size_t gathered_count;
    struct worker workers[GROUP_MAX_WORKERS];
    unsigned thread_count; /* worker threads, including parked ones */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_arrived, back_on_duty;
    atomic_uint worker_count; /* workers that are not parked */
    struct cpuset cpus;
    atomic_bool reader_must_move, has_awakened;
    struct read_ahead ahead;
    struct job_list ready;      /* read, and waiting for a worker */
    struct job_list awakened;   /* whose wait for another job is over */
    struct job_list split_runs; /* with unfilled rows that have no jobs yet */
    atomic_uint split_run_count;
    bool reader_needs_room, stopping, reader_stopped;
};

static void wake_reader(struct worker_group *group)
{
    group->reader->backend->wake(group->reader);
}

static void on_rows_available(struct claimant *claimant)
{
    wake_reader(CONTAINER_OF(claimant, struct worker_group, claimant));
}

static bool refuses(const struct claimant *claimant, const struct stream *stream)
{
    return read_ahead_refuses(&CONTAINER_OF(claimant, struct worker_group, claimant)->ahead,
                              stream);
}

static void admit(struct worker_group *group, struct admission *admission)
{
    pthread_mutex_lock(&group->lock);
    read_ahead_admit(&group->ahead, group->worker_count, admission);
    admission->room = group->stopping ? 0 : admission->room;
    group->reader_needs_room = admission->is_held_back;
    pthread_mutex_unlock(&group->lock);
}

static void pass_to_workers(struct worker_group *group, struct job *job)
{
    pthread_mutex_lock(&group->lock);
    STAILQ_INSERT_TAIL(&group->ready, job, link);
    pthread_mutex_unlock(&group->lock);
    pthread_cond_signal(&group->work_arrived);
}

static void plan_jobs(struct worker_group *group, struct job *const *jobs, unsigned count)
{
    pthread_mutex_lock(&group->lock);
    read_ahead_plan(&group->ahead, jobs, count);
    pthread_mutex_unlock(&group->lock);
}

static bool claim_jobs(struct worker_group *group, unsigned room)
{
    struct claim claim;
    if (!scheduler_claim(group->scheduler, &group->claimant, MIN(room, ROWS_PER_CLAIM), &claim))
        return false;
    struct job *jobs[CLAIM_MAX_ROWS];
    unsigned count = 0;
    if (claim.is_run && (jobs[0] = job_new_run(&claim)))
        count = 1;
    for (uint32_t i = 0; !claim.is_run && i < claim.rows; i++) {
        if ((jobs[count] = job_new(claim.batch, claim.first_row + i)))
            count++;
    }
    plan_jobs(group, jobs, count);
    return true;
}

static bool group_is_off_duty(const struct worker_group *group)
{
    return group->worker_count == 0;
}

/* Removes a run with unfilled rows that may have jobs now. The lock must be held. */
static struct job *take_split_run(struct worker_group *group, bool has_room)
{
    /* A group that takes no more claims never has room, but must finish those that it has. */
    bool is_closing = group->stopping || group_is_off_duty(group);
    struct job *job;
    STAILQ_FOREACH (job, &group->split_runs, link) {
        const struct stream *stream = job->batch->stream;
        if (is_closing ? !read_ahead_has_stream(&group->ahead, stream)
                       : has_room && !read_ahead_refuses(&group->ahead, stream)) {
            STAILQ_REMOVE(&group->split_runs, job, job, link);
            return job;
        }
    }
    return NULL;
}

/* Makes jobs of some rows that a run has left unfilled, within the limits that a claim has. */
static bool split_run(struct worker_group *group, unsigned room)
{
    if (group->split_run_count == 0)
        return false;
    pthread_mutex_lock(&group->lock);
    struct job *run_job = take_split_run(group, room > 0), *jobs[ROWS_PER_CLAIM];
    pthread_mutex_unlock(&group->lock);
    if (!run_job)
        return false;
    plan_jobs(group, jobs, job_split(&run_job, jobs, ROWS_PER_CLAIM));
    pthread_mutex_lock(&group->lock);
    if (run_job)
        STAILQ_INSERT_HEAD(&group->split_runs, run_job, link);
    else
        group->split_run_count--;
    pthread_mutex_unlock(&group->lock);
    return true;
}

static void end_reads(struct worker_group *group, struct job_list *ended)
{
    struct job *job;
    unsigned count = 0;
    STAILQ_FOREACH (job, ended, link) {
        read_ahead_note_read(job);
        job_end_read(job);
        count++;
    }
    if (count == 0)
        return;
    pthread_mutex_lock(&group->lock);
    STAILQ_CONCAT(&group->ready, ended);
    pthread_mutex_unlock(&group->lock);
    for (unsigned i = 0; i < MIN(count, GROUP_MAX_WORKERS); i++)
        pthread_cond_signal(&group->work_arrived);
}

static void submit_gathered(struct worker_group *group)
{
    struct job_list failed = STAILQ_HEAD_INITIALIZER(failed);
    transfers_submit(group->reader, &group->buffers, group->gathered, group->gathered_count,
                     &failed);
    group->gathered_count = 0;
    if (!STAILQ_EMPTY(&failed))
        wake_reader(group); /* as the end of any other read does */
    end_reads(group, &failed);
}

static void on_awakened(struct cache_table_waiter *waiter)
{
    struct job *job = CONTAINER_OF(waiter, struct job, waiter);
    struct worker_group *group = job->group;
    pthread_mutex_lock(&group->lock);
    STAILQ_INSERT_TAIL(&group->awakened, job, link);
    group->has_awakened = true;
    wake_reader(group);
    pthread_mutex_unlock(&group->lock);
}

static void take_awakened(struct worker_group *group, struct job_list *jobs)
{
    if (!group->has_awakened)
        return;
    pthread_mutex_lock(&group->lock);
    STAILQ_CONCAT(jobs, &group->awakened);
    group->has_awakened = false;
    pthread_mutex_unlock(&group->lock);
}

static void start_read(struct worker_group *group, struct job *job)
{
    job->follows_neighbour = false;
    if (!job_begin_read(job)) {
        pass_to_workers(group, job);
        return;
    }
    /* Waiting for another job counts as a read, since that job's read may be stuck. */
    read_ahead_note_submitted(job);
    if (job->state == JOB_WAITING) {
        job->group = group;
        job->waiter.wake = on_awakened;
        cache_table_await(job->lookup.entry, &job->waiter);
        return;
    }
    group->gathered[group->gathered_count++] = job;
    if (group->gathered_count == MAX_GATHERED)
        submit_gathered(group);
}

static void start_reads(struct worker_group *group)
{
    struct admission admission;
    do {
        admit(group, &admission);
        for (struct job *job = STAILQ_FIRST(&admission.jobs), *next; job; job = next) {
            next = STAILQ_NEXT(job, link);
            start_read(group, job);
        }
        /* Admit again, since the last admission did not count the reads just begun. */
    } while (!STAILQ_EMPTY(&admission.jobs) || split_run(group, admission.room) ||
             (admission.room > 0 && claim_jobs(group, admission.room)));
    submit_gathered(group);
    group->reader->backend->set_stuck_count(group->reader, admission.reads_aside);
    /* A group with no room and no workers would waste a wake-up from the scheduler. */
    if (admission.room == 0 && group_is_off_duty(group))
        scheduler_forget(group->scheduler, &group->claimant);
}

/* Applies the group's CPUs. Runs on the reading thread, which alone may touch the reader. */
static void move_reader(struct worker_group *group)
{
    pthread_mutex_lock(&group->lock);
    struct cpuset cpus = group->cpus;
    pthread_mutex_unlock(&group->lock);
    sched_setaffinity(0, sizeof(cpus), cpus.parts);
    group->reader->backend->confine(group->reader, &cpus);
}

static bool reading_is_over(struct worker_group *group)
{
    pthread_mutex_lock(&group->lock);
    bool over = group->reader_stopped =
        group->stopping && group->ahead.jobs == 0 && group->split_run_count == 0;
    pthread_mutex_unlock(&group->lock);
    return over;
}

static void await_reads(struct worker_group *group, struct read_list *finished)
{
    bool has_buffers = group->buffers.slabs != NULL;
    uint64_t began = has_buffers ? now_ns() : 0, timeout_ns = read_ahead_timeout_ns(&group->ahead);
    group->reader->backend->wait(group->reader, timeout_ns ?: has_buffers * IDLE_NS, finished);
    if (has_buffers && now_ns() - began >= IDLE_NS)
        buffers_trim(&group->buffers);
}

static void *keep_reading(void *argument)
{
    struct worker_group *group = argument;
    pthread_setname_np(pthread_self(), "feedd-read");
    for (start_reads(group); !reading_is_over(group); start_reads(group)) {
        struct read_list finished = STAILQ_HEAD_INITIALIZER(finished);
        await_reads(group, &finished);
        if (atomic_exchange(&group->reader_must_move, false))
            move_reader(group);
        struct job_list ended = STAILQ_HEAD_INITIALIZER(ended);
        for (struct read_request *read = STAILQ_FIRST(&finished), *next; read; read = next) {
            next = STAILQ_NEXT(read, link);
            transfer_finish(read, &ended);
        }
        take_awakened(group, &ended);
        end_reads(group, &ended);
    }
    scheduler_forget(group->scheduler, &group->claimant);
    pthread_cond_broadcast(&group->work_arrived);
    pthread_cond_broadcast(&group->back_on_duty);
    return NULL;
}

/* The lock must be held. `again` is the job, if it needs another read. */
static void return_buffer(struct worker_group *group, struct share *share, uint64_t bytes,
                          struct job *again)
{
    read_ahead_finish(&group->ahead, share, bytes, again);
    /* Waking the reader at half empty, not for each row, lets it batch its system calls. */
    bool worth_waking = read_ahead_is_half_empty(&group->ahead);
    /* Let the rows of a merged read return together, so that their next reads can merge too. */
    const struct job *next = STAILQ_FIRST(&group->ready);
    bool must_read = group->ahead.has_second_reads && !(next && next->follows_neighbour);
    if (must_read || group->stopping || (group->reader_needs_room && worth_waking)) {
        group->reader_needs_room = false;
        wake_reader(group);
    }
}

/* Waits, or first closes the kept file so that it can be unmounted. The lock must be held. */
static void wait_idle(struct worker *worker, pthread_cond_t *until)
{
    if (!worker->state.kept_file.identity) {
        pthread_cond_wait(until, &worker->group->lock);
        return;
    }
    pthread_mutex_unlock(&worker->group->lock);
    kept_file_close(&worker->state.kept_file);
    pthread_mutex_lock(&worker->group->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct worker_group *group = worker->group;
    pthread_setname_np(pthread_self(), "feedd-work");
    pthread_mutex_lock(&group->lock);
    while (!group->reader_stopped) {
        if (worker - group->workers >= MAX(group->worker_count, 1)) {
            wait_idle(worker, &group->back_on_duty);
            continue;
        }
        struct job *job = STAILQ_FIRST(&group->ready);
        if (!job) {
            wait_idle(worker, &group->work_arrived);
            continue;
        }
        STAILQ_REMOVE_HEAD(&group->ready, link);
        pthread_mutex_unlock(&group->lock);
        struct share *share = job->share;
        uint64_t bytes = job->read.length;
        enum job_step step = job_step(job, &worker->state);
        pthread_mutex_lock(&group->lock);
        bool again = step == JOB_STEP_READ || step == JOB_STEP_WAIT;
        return_buffer(group, share, bytes, again ? job : NULL);
        if (step == JOB_STEP_SPLIT) {
            STAILQ_INSERT_TAIL(&group->split_runs, job, link);
            group->split_run_count++;
            wake_reader(group);
        }
    }
    pthread_mutex_unlock(&group->lock);
    return NULL;
}

int worker_group_new(struct scheduler *scheduler, unsigned pool,
                     const struct reader_backend *backend, struct budget *large_images,
                     struct worker_group **created, struct error *error)
{
    AUTO_FREE struct worker_group *group = malloc(sizeof(*group));
    if (!group)
        return fail_no_memory(error);
    *group = (struct worker_group){
        .scheduler = scheduler,
        .large_images = large_images,
        .claimant = {.wake = on_rows_available, .refuses = refuses, .pool = pool},
        .buffers = BUFFERS_INIT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_arrived = PTHREAD_COND_INITIALIZER,
        .back_on_duty = PTHREAD_COND_INITIALIZER,
        .ready = STAILQ_HEAD_INITIALIZER(group->ready),
        .awakened = STAILQ_HEAD_INITIALIZER(group->awakened),
        .split_runs = STAILQ_HEAD_INITIALIZER(group->split_runs),
    };
    read_ahead_init(&group->ahead);
    if (backend->create(&group->reader, error) < 0)
        return error->code;
    int errnum = thread_start(&group->reading_thread, keep_reading, group);
    if (errnum) {
        backend->free(group->reader);
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    *created = TAKE(group);
    return 0;
}

void worker_group_free(struct worker_group *group)
{
    if (!group)
        return;
    pthread_mutex_lock(&group->lock);
    group->stopping = true;
    pthread_mutex_unlock(&group->lock);
    wake_reader(group);
    pthread_join(group->reading_thread, NULL);
    for (unsigned i = 0; i < group->thread_count; i++) {
        pthread_join(group->workers[i].thread, NULL);
        field_worker_cleanup(&group->workers[i].state.fields);
        kept_file_close(&group->workers[i].state.kept_file);
        free(group->workers[i].state.run_scratch);
    }
    group->reader->backend->free(group->reader);
    read_ahead_cleanup(&group->ahead);
    buffers_trim(&group->buffers);
    free(group);
}

static int start_worker(struct worker_group *group, struct error *error)
{
    struct worker *worker = &group->workers[group->thread_count];
    worker->group = group;
    int errnum = -field_worker_init(&worker->state.fields, group->large_images);
    if (errnum == 0)
        errnum = thread_start(&worker->thread, work, worker);
    if (errnum) {
        field_worker_cleanup(&worker->state.fields);
        return fail(error, errnum, "cannot start a worker: %s", strerror(errnum));
    }
    group->thread_count++;
    return 0;
}

int worker_group_add_worker(struct worker_group *group, struct error *error)
{
    if (group->worker_count == group->thread_count && start_worker(group, error) < 0)
        return error->code;
    pthread_mutex_lock(&group->lock);
    group->worker_count++;
    pthread_mutex_unlock(&group->lock);
    pthread_cond_broadcast(&group->back_on_duty);
    wake_reader(group);
    return 0;
}

void worker_group_remove_worker(struct worker_group *group)
{
    pthread_mutex_lock(&group->lock);
    group->worker_count--;
    /* Otherwise the parked worker could consume a signal that was meant for an active one. */
    pthread_cond_broadcast(&group->work_arrived);
    pthread_mutex_unlock(&group->lock);
    wake_reader(group);
}

void worker_group_confine(struct worker_group *group, const struct cpuset *cpus)
{
    for (unsigned i = 0; i < group->thread_count; i++)
        pthread_setaffinity_np(group->workers[i].thread, sizeof(*cpus), cpus->parts);
    pthread_mutex_lock(&group->lock);
    group->cpus = *cpus;
    group->reader_must_move = true;
    pthread_mutex_unlock(&group->lock);
    wake_reader(group);
}

unsigned worker_group_workers(const struct worker_group *group)
{
    return group->worker_count;
}
