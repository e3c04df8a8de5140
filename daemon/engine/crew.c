#include "engine/crew.h"

#include <string.h>

#include "common/util.h"
#include "engine/read_ahead.h"
#include "engine/transfer.h"
#include "thread.h"

#define ROWS_PER_CLAIM 8

/* Reads are gathered before they are submitted, so that neighbours can be merged. */
#define MAX_GATHERED 256

/* A reader that has had nothing to do for this long frees its buffers. */
#define IDLE_NS (2 * NS_PER_S)

struct worker {
    struct crew *crew;
    pthread_t thread;
    struct tools tools;
};

struct crew {
    struct scheduler *scheduler;
    struct budget *large_images;
    struct claimant claimant;
    struct reader *reader;
    pthread_t reading_thread;
    struct buffers buffers;
    struct job *gathered[MAX_GATHERED];
    size_t gathered_count;
    struct worker workers[CREW_MAX_WORKERS];
    unsigned thread_count; /* workers, on duty or not */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_arrived, recalled;
    atomic_uint worker_count; /* on duty */
    struct cpuset cpus;
    atomic_bool reader_must_move, has_awakened;
    struct read_ahead ahead;
    struct job_list ready;    /* read, and waiting for a worker */
    struct job_list awakened; /* whose wait for another job is over */
    bool reader_needs_room, stopping, reader_stopped;
};

static void wake_reader(struct crew *crew)
{
    crew->reader->backend->wake(crew->reader);
}

static void on_rows_available(struct claimant *claimant)
{
    wake_reader(CONTAINER_OF(claimant, struct crew, claimant));
}

static bool refuses(const struct claimant *claimant, const struct stream *stream)
{
    return read_ahead_refuses(&CONTAINER_OF(claimant, struct crew, claimant)->ahead, stream);
}

static void admit(struct crew *crew, struct admission *admission)
{
    pthread_mutex_lock(&crew->lock);
    read_ahead_admit(&crew->ahead, crew->worker_count, admission);
    admission->room = crew->stopping ? 0 : admission->room;
    crew->reader_needs_room = admission->is_held_back;
    pthread_mutex_unlock(&crew->lock);
}

static void pass_to_workers(struct crew *crew, struct job *job)
{
    pthread_mutex_lock(&crew->lock);
    STAILQ_INSERT_TAIL(&crew->ready, job, link);
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_signal(&crew->work_arrived);
}

static bool claim_jobs(struct crew *crew, unsigned room)
{
    struct claim claim;
    if (!scheduler_claim(crew->scheduler, &crew->claimant, MIN(room, ROWS_PER_CLAIM), &claim))
        return false;
    struct job *jobs[CLAIM_MAX_ROWS];
    unsigned count = 0;
    for (uint32_t i = 0; i < claim.rows; i++) {
        if ((jobs[count] = job_new(claim.batch, claim.first_row + i)))
            count++;
    }
    pthread_mutex_lock(&crew->lock);
    read_ahead_plan(&crew->ahead, jobs, count);
    pthread_mutex_unlock(&crew->lock);
    return true;
}

static bool crew_is_off_duty(const struct crew *crew)
{
    return crew->worker_count == 0;
}

static void end_reads(struct crew *crew, struct job_list *ended)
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
    pthread_mutex_lock(&crew->lock);
    STAILQ_CONCAT(&crew->ready, ended);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < MIN(count, CREW_MAX_WORKERS); i++)
        pthread_cond_signal(&crew->work_arrived);
}

static void submit_gathered(struct crew *crew)
{
    struct job_list failed = STAILQ_HEAD_INITIALIZER(failed);
    transfers_submit(crew->reader, &crew->buffers, crew->gathered, crew->gathered_count, &failed);
    crew->gathered_count = 0;
    if (!STAILQ_EMPTY(&failed))
        wake_reader(crew); /* as the end of any other read does */
    end_reads(crew, &failed);
}

static void on_awakened(struct shelf_waiter *waiter)
{
    struct job *job = CONTAINER_OF(waiter, struct job, waiter);
    struct crew *crew = job->crew;
    pthread_mutex_lock(&crew->lock);
    STAILQ_INSERT_TAIL(&crew->awakened, job, link);
    crew->has_awakened = true;
    wake_reader(crew);
    pthread_mutex_unlock(&crew->lock);
}

static void take_awakened(struct crew *crew, struct job_list *jobs)
{
    if (!crew->has_awakened)
        return;
    pthread_mutex_lock(&crew->lock);
    STAILQ_CONCAT(jobs, &crew->awakened);
    crew->has_awakened = false;
    pthread_mutex_unlock(&crew->lock);
}

static void start_read(struct crew *crew, struct job *job)
{
    job->follows_neighbour = false;
    if (!job_begin_read(job)) {
        pass_to_workers(crew, job);
        return;
    }
    /* A wait counts as a read, since it may be for one that is stuck. */
    read_ahead_note_submitted(job);
    if (job->state == JOB_WAITING) {
        job->crew = crew;
        job->waiter.wake = on_awakened;
        shelf_await(job->recall.entry, &job->waiter);
        return;
    }
    crew->gathered[crew->gathered_count++] = job;
    if (crew->gathered_count == MAX_GATHERED)
        submit_gathered(crew);
}

static void start_reads(struct crew *crew)
{
    struct admission admission;
    do {
        admit(crew, &admission);
        for (struct job *job = STAILQ_FIRST(&admission.jobs), *next; job; job = next) {
            next = STAILQ_NEXT(job, link);
            start_read(crew, job);
        }
        /* The admission has not seen the reads that were just begun. */
    } while (!STAILQ_EMPTY(&admission.jobs) ||
             (admission.room > 0 && claim_jobs(crew, admission.room)));
    submit_gathered(crew);
    crew->reader->backend->excuse(crew->reader, admission.reads_aside);
    /* With no room it cannot answer a wake-up, and with no workers it never will. */
    if (admission.room == 0 && crew_is_off_duty(crew))
        scheduler_forget(crew->scheduler, &crew->claimant);
}

/* Only the reading thread may touch the reader, so it moves itself. */
static void move_reader(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    struct cpuset cpus = crew->cpus;
    pthread_mutex_unlock(&crew->lock);
    sched_setaffinity(0, sizeof(cpus), cpus.parts);
    crew->reader->backend->confine(crew->reader, &cpus);
}

static bool reading_is_over(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    bool over = crew->reader_stopped = crew->stopping && crew->ahead.jobs == 0;
    pthread_mutex_unlock(&crew->lock);
    return over;
}

static void await_reads(struct crew *crew, struct read_list *finished)
{
    bool has_buffers = crew->buffers.slabs != NULL;
    uint64_t began = has_buffers ? now_ns() : 0, patience_ns = read_ahead_patience_ns(&crew->ahead);
    crew->reader->backend->wait(crew->reader, patience_ns ?: has_buffers * IDLE_NS, finished);
    if (has_buffers && now_ns() - began >= IDLE_NS)
        buffers_trim(&crew->buffers);
}

static void *keep_reading(void *argument)
{
    struct crew *crew = argument;
    pthread_setname_np(pthread_self(), "feedd-read");
    for (start_reads(crew); !reading_is_over(crew); start_reads(crew)) {
        struct read_list finished = STAILQ_HEAD_INITIALIZER(finished);
        await_reads(crew, &finished);
        if (atomic_exchange(&crew->reader_must_move, false))
            move_reader(crew);
        struct job_list ended = STAILQ_HEAD_INITIALIZER(ended);
        for (struct read_request *read = STAILQ_FIRST(&finished), *next; read; read = next) {
            next = STAILQ_NEXT(read, link);
            transfer_finish(read, &ended);
        }
        take_awakened(crew, &ended);
        end_reads(crew, &ended);
    }
    scheduler_forget(crew->scheduler, &crew->claimant);
    pthread_cond_broadcast(&crew->work_arrived);
    pthread_cond_broadcast(&crew->recalled);
    return NULL;
}

/* The lock must be held. `again` is the job, if it needs another read. */
static void return_buffer(struct crew *crew, struct share *share, uint64_t bytes, struct job *again)
{
    read_ahead_finish(&crew->ahead, share, bytes, again);
    /* Waking it at half empty, not for each row, lets it read several files per system call. */
    bool worth_waking = read_ahead_is_half_empty(&crew->ahead);
    /* Neighbours in one read are likely to be so in the next, if they come back together. */
    const struct job *next = STAILQ_FIRST(&crew->ready);
    bool must_read = crew->ahead.has_second_reads && !(next && next->follows_neighbour);
    if (must_read || crew->stopping || (crew->reader_needs_room && worth_waking)) {
        crew->reader_needs_room = false;
        wake_reader(crew);
    }
}

/* The lock must be held. An idle worker keeps no file from being unmounted or freed. */
static void rest(struct worker *worker, pthread_cond_t *until)
{
    if (!worker->tools.kept_file.identity) {
        pthread_cond_wait(until, &worker->crew->lock);
        return;
    }
    pthread_mutex_unlock(&worker->crew->lock);
    kept_file_close(&worker->tools.kept_file);
    pthread_mutex_lock(&worker->crew->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct crew *crew = worker->crew;
    pthread_setname_np(pthread_self(), "feedd-work");
    pthread_mutex_lock(&crew->lock);
    while (!crew->reader_stopped) {
        if (worker - crew->workers >= MAX(crew->worker_count, 1)) {
            rest(worker, &crew->recalled);
            continue;
        }
        struct job *job = STAILQ_FIRST(&crew->ready);
        if (!job) {
            rest(worker, &crew->work_arrived);
            continue;
        }
        STAILQ_REMOVE_HEAD(&crew->ready, link);
        pthread_mutex_unlock(&crew->lock);
        struct share *share = job->share;
        uint64_t bytes = job->read.length;
        bool again = job_step(job, &worker->tools) != JOB_STEP_DONE;
        pthread_mutex_lock(&crew->lock);
        return_buffer(crew, share, bytes, again ? job : NULL);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

int crew_new(struct scheduler *scheduler, unsigned pool, const struct reader_backend *backend,
             struct budget *large_images, struct crew **created, struct error *error)
{
    AUTO_FREE struct crew *crew = malloc(sizeof(*crew));
    if (!crew)
        return fail_no_memory(error);
    *crew = (struct crew){
        .scheduler = scheduler,
        .large_images = large_images,
        .claimant = {.wake = on_rows_available, .refuses = refuses, .pool = pool},
        .buffers = BUFFERS_INIT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_arrived = PTHREAD_COND_INITIALIZER,
        .recalled = PTHREAD_COND_INITIALIZER,
        .ready = STAILQ_HEAD_INITIALIZER(crew->ready),
        .awakened = STAILQ_HEAD_INITIALIZER(crew->awakened),
    };
    read_ahead_init(&crew->ahead);
    if (backend->create(&crew->reader, error) < 0)
        return error->code;
    int errnum = thread_start(&crew->reading_thread, keep_reading, crew);
    if (errnum) {
        backend->free(crew->reader);
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    *created = TAKE(crew);
    return 0;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_mutex_unlock(&crew->lock);
    wake_reader(crew);
    pthread_join(crew->reading_thread, NULL);
    for (unsigned i = 0; i < crew->thread_count; i++) {
        pthread_join(crew->workers[i].thread, NULL);
        tools_cleanup(&crew->workers[i].tools);
    }
    crew->reader->backend->free(crew->reader);
    read_ahead_cleanup(&crew->ahead);
    buffers_trim(&crew->buffers);
    free(crew);
}

static int start_worker(struct crew *crew, struct error *error)
{
    struct worker *worker = &crew->workers[crew->thread_count];
    worker->crew = crew;
    int errnum = -tools_init(&worker->tools, crew->large_images);
    if (errnum == 0)
        errnum = thread_start(&worker->thread, work, worker);
    if (errnum) {
        tools_cleanup(&worker->tools);
        return fail(error, errnum, "cannot start a worker: %s", strerror(errnum));
    }
    crew->thread_count++;
    return 0;
}

int crew_add_worker(struct crew *crew, struct error *error)
{
    if (crew->worker_count == crew->thread_count && start_worker(crew, error) < 0)
        return error->code;
    pthread_mutex_lock(&crew->lock);
    crew->worker_count++;
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->recalled);
    wake_reader(crew);
    return 0;
}

void crew_remove_worker(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->worker_count--;
    /* Else it could take a later signal that was meant for a worker on duty. */
    pthread_cond_broadcast(&crew->work_arrived);
    pthread_mutex_unlock(&crew->lock);
    wake_reader(crew);
}

void crew_confine(struct crew *crew, const struct cpuset *cpus)
{
    for (unsigned i = 0; i < crew->thread_count; i++)
        pthread_setaffinity_np(crew->workers[i].thread, sizeof(*cpus), cpus->parts);
    pthread_mutex_lock(&crew->lock);
    crew->cpus = *cpus;
    crew->reader_must_move = true;
    pthread_mutex_unlock(&crew->lock);
    wake_reader(crew);
}

unsigned crew_workers(const struct crew *crew)
{
    return crew->worker_count;
}
