#include "engine/workers/job.h"

#include <inttypes.h>
#include <string.h>

#include "common/util.h"
#include "source/parts.h"

#define MAX_FAILURES_PER_ROW 100

/*
 * The largest read that a worker copies from the page cache itself. That leaves the bytes in its
 * CPU's cache, and spares the reading thread.
 */
#define MAX_OWN_READ (16 * MIB)

static bool is_likely_cached(const struct job *job)
{
    const struct pipeline *pipeline = job->batch->pipeline;
    return pipeline->settings.workers_read && !pipeline->reads_direct &&
           !page_cache_hint_is_cold(stream_page_cache_hint(job->batch->stream));
}

static void prepare_read(struct job *job)
{
    struct read_request *read = &job->read;
    struct range *range = &job->sample.range;
    read->is_direct = job->batch->pipeline->reads_direct && !read->is_check;
    read->store->ops->prepare(read->store, read);
    if (read->length > range->length) /* the store wants more of the file than the sample does */
        *range = (struct range){range->file, read->offset - read->lent_offset, read->length};
}

/* Stays in JOB_PLANNING if seek tables must come from the disk, unless it may block. */
static enum job_state plan(struct job *job, bool may_block)
{
    const struct pipeline *pipeline = job->batch->pipeline;
    struct sample *sample = &job->sample;
    job->error.code = 0;
    job->read = (struct read_request){.error = &job->error};
    enum cache_lookup_state lookup =
        cache_lookup_advance(&job->lookup, pipeline, sample, &job->read);
    if (lookup == LOOKUP_WAITING)
        return JOB_WAITING;
    if (lookup != LOOKUP_CHECKING) {
        if (cache_lookup_wants_tables(&job->lookup, pipeline) &&
            !sample_look_up(sample, pipeline, job->key, may_block))
            return JOB_PLANNING;
        job->work.cache_hits = lookup == LOOKUP_HIT;
        cache_lookup_apply(&job->lookup, pipeline, sample);
        int result =
            sample_gather(sample, pipeline, 0, pipeline->field_count, &job->read, &job->error);
        if (result != -EAGAIN)
            return result < 0 ? JOB_FAILED : JOB_FILLING;
    }
    prepare_read(job);
    return JOB_READING;
}

/* If memory is short, settles the rows with that error and returns NULL. */
static struct job *allocate(struct batch *batch, uint32_t first_row, uint32_t rows)
{
    struct job *job = malloc(sizeof(*job));
    if (!job) {
        struct error error;
        fail_no_memory(&error);
        report_fatal(&batch->report, first_row, NULL, &error);
        batch_settle(batch, rows, &(struct work){0});
        return NULL;
    }
    /* The error's text and the path are kilobytes that need no zeroing. */
    memset(job, 0, offsetof(struct job, sample.path));
    job->batch = batch;
    job->row = first_row;
    job->error.code = 0;
    return job;
}

struct job *job_new(struct batch *batch, uint32_t row)
{
    struct job *job = allocate(batch, row, 1);
    if (!job)
        return NULL;
    const struct pipeline *pipeline = batch->pipeline;
    job->sample.omitted_fields = batch->gds_fields;
    job->key = batch_key_of_row(batch, row);
    if (batch->request.flags & RING_REQUEST_HAS_IDS)
        memcpy(&job->sample.id, batch_id_of_row(batch, job->row), sizeof(job->sample.id));
    else
        job->sample.id = source_sample_at(pipeline->source, job->key, pipeline_order(pipeline));

    if (job->sample.id >= pipeline->source->samples) {
        fail(&job->error, EINVAL, "index %" PRId64 " is not in the dataset",
             (int64_t)job->sample.id);
        job->state = JOB_FAILED;
    } else {
        /* A worker plans the reads that it is likely to serve itself. */
        job->state = is_likely_cached(job) ? JOB_PLANNING : plan(job, false);
    }
    return job;
}

struct job *job_new_run(const struct claim *claim)
{
    struct job *job = allocate(claim->batch, claim->first_row, claim->rows);
    if (job) {
        job->state = JOB_RUN;
        job->run.first_row = claim->first_row;
        job->run.rows = claim->rows;
    }
    return job;
}

unsigned job_split(struct job **run_job, struct job **jobs, unsigned room)
{
    struct run *run = &(*run_job)->run;
    unsigned count = 0;
    while (count < room && run->unfilled_count > 0) {
        if ((jobs[count] = job_new((*run_job)->batch, run_take_unfilled(run))))
            count++;
    }
    if (run->unfilled_count == 0)
        free(TAKE(*run_job));
    return count;
}

static void take_note(struct job *job, enum note_stage stage, const char *label, const char *path)
{
    job->note = job->note ?: activity_log_take(job->batch->pipeline->activity_log);
    note_write(job->note, stage, job->sample.id, label, path);
}

static void note_by_name(struct job *job, enum note_stage stage)
{
    const struct source *source = job->batch->pipeline->source;
    struct sample_name name = {0};
    source->format->describe(source, job->sample.id, &name);
    take_note(job, stage, name.label, name.path);
}

/* Asking the source for a name costs too much for every sample of an ordinary engine. */
static void note_decoding(struct job *job)
{
    const struct pipeline *pipeline = job->batch->pipeline;
    if (pipeline->on_trial && job->sample.id < pipeline->source->samples)
        note_by_name(job, NOTE_DECODING);
    else if (job->sample.reads > 0)
        note_set_stage(job->note, NOTE_DECODING);
    else
        take_note(job, NOTE_DECODING, "", "");
}

bool job_begin_read(struct job *job)
{
    if (!job_is_blocked(job) || !batch_is_wanted(job->batch))
        return false;
    job->read.began_ns = now_ns();
    if (job->state == JOB_WAITING)
        note_by_name(job, NOTE_READING);
    else
        take_note(job, NOTE_READING, "", job->read.path);
    return true;
}

void job_end_read(struct job *job)
{
    job->work.read_ns += now_ns() - job->read.began_ns;
    note_set_stage(job->note, NOTE_QUEUED);
    job->state = job->state == JOB_WAITING ? JOB_PLANNING : JOB_HAS_READ;
}

static enum job_state plan_in_worker(struct job *job)
{
    enum job_state next = plan(job, false);
    if (next != JOB_PLANNING)
        return next;
    /* Mark the stream cold, so that the reading thread fetches the next seek tables ahead. */
    page_cache_hint_note_miss(stream_page_cache_hint(job->batch->stream));
    return plan(job, true);
}

static bool suits_worker(const struct job *job)
{
    struct page_cache_hint *page_cache_hint = stream_page_cache_hint(job->batch->stream);
    if (!is_likely_cached(job))
        return false;
    if (job->read.length > MAX_OWN_READ)
        page_cache_hint_stay_cold(page_cache_hint, now_ns() + LONGEST_COLD_SPELL_NS);
    else if (job->read.is_local)
        return true;
    else if (job->batch->pipeline->store->makes_local_copies)
        page_cache_hint_note_miss(page_cache_hint);
    else
        page_cache_hint_stay_cold(page_cache_hint, UINT64_MAX);
    return false;
}

/* Stays in JOB_READING if the read is left to the reading thread. */
static enum job_state read_from_page_cache(struct job *job, struct worker_state *worker)
{
    struct page_cache_hint *page_cache_hint = stream_page_cache_hint(job->batch->stream);
    if (!suits_worker(job) || !job_begin_read(job))
        return JOB_READING;
    if (!job->read.is_check && !(job->read.data = sample_read_buffer(&job->sample))) {
        fail_no_memory(&job->error);
        return JOB_FAILED;
    }
    if (read_if_cached(&job->read, &worker->kept_file)) {
        work_count_read(&job->work, &job->read);
        uint64_t before_ns = job->work.read_ns;
        job_end_read(job);
        job->work.cached_read_ns += job->work.read_ns - before_ns;
        page_cache_hint_note_hit(page_cache_hint);
    } else {
        if (!job->read.is_check)
            fetch_drop_chunk(&job->sample.fetch);
        page_cache_hint_note_miss(page_cache_hint);
    }
    note_decoding(job);
    return job->state;
}

/* Runs the store's `finish`, timed as reading. True if the read must be repeated. */
static bool finish_in_store(struct job *job)
{
    struct store *store = job->read.store;
    if (!store->ops->finish)
        return false;
    /* Anything else is quicker than reading the clock. */
    if (!job->read.must_verify && !job->read.is_mirrored)
        return store->ops->finish(store, &job->read);
    uint64_t began = now_ns();
    bool asks_again = store->ops->finish(store, &job->read);
    uint64_t spent_ns = now_ns() - began;
    job->work.read_ns += spent_ns;
    job->work.cached_read_ns += spent_ns;
    return asks_again;
}

static enum job_state take_read(struct job *job)
{
    const struct read_request *read = &job->read;
    if (job->lookup.state == LOOKUP_CHECKING) {
        /* The sample's own read will meet any error again. */
        cache_lookup_note_check(&job->lookup, read);
        return JOB_PLANNING;
    }
    bool has_bytes = !job->error.code && !read->is_check;
    if (finish_in_store(job)) {
        if (has_bytes)
            fetch_drop_chunk(&job->sample.fetch);
        return JOB_PLANNING;
    }
    if (job->error.code)
        return sample_accept_new_size(&job->sample, read) ? JOB_PLANNING : JOB_FAILED;
    fetch_note_version(&job->sample.fetch, &read->found);
    cache_lookup_note_read(&job->lookup, &job->sample, &read->found,
                           read->found_ns ?: read->began_ns);
    return JOB_PLANNING;
}

static enum job_state fill_row(struct job *job, struct worker_state *worker)
{
    struct batch *batch = job->batch;
    worker->fields.transform_ns = 0;
    cache_lookup_keep(&job->lookup, batch->pipeline, &job->sample, &worker->fields);
    int result = sample_fill(&job->sample, batch->pipeline, &worker->fields, job->key, batch->slot,
                             &batch->pool, job->row, &job->error);
    job->work.transform_ns += worker->fields.transform_ns;
    if (result == -ESTALE && sample_drop_tables(&job->sample, batch->pipeline))
        return JOB_PLANNING;
    if (result < 0)
        return JOB_FAILED;
    memcpy(batch_id_of_row(batch, job->row), &job->sample.id, sizeof(job->sample.id));
    batch->slot[batch->pipeline->layout.valid_offset + job->row] =
        job->row < batch->request.real_rows && job->failures == 0;
    job->work.samples = 1;
    return JOB_FINISHED;
}

static enum job_state handle_failure(struct job *job)
{
    struct batch *batch = job->batch;
    char blamed[PATH_MAX];
    const char *path = job->sample.id < batch->pipeline->source->samples ? blamed : NULL;
    if (path)
        sample_blame(&job->sample, batch->pipeline, blamed, &job->error);
    bool skippable = job->error.code == -EBADMSG && batch->pipeline->skip_damaged;
    if (!skippable || job->failures == MAX_FAILURES_PER_ROW) {
        if (skippable)
            error_prefix(&job->error, "damaged, like the %u samples tried before it",
                         job->failures);
        report_fatal(&batch->report, job->row, path, &job->error);
        return JOB_FINISHED;
    }
    report_skipped(&batch->report, job->row, path, &job->error);
    sample_reset(&job->sample, batch->pipeline);
    cache_lookup_end(&job->lookup);
    job->sample.id =
        source_substitute(batch->pipeline->source, job->sample.id, job->key, ++job->failures);
    note_decoding(job); /* so that a crash is blamed on the substitute */
    return JOB_PLANNING;
}

static enum job_step run(struct job *job, struct worker_state *worker)
{
    for (;;) {
        switch (job->state) {
        case JOB_PLANNING:
            job->state = plan_in_worker(job);
            break;
        case JOB_READING:
            if ((job->state = read_from_page_cache(job, worker)) == JOB_READING)
                return JOB_STEP_READ;
            break;
        case JOB_WAITING:
            return JOB_STEP_WAIT;
        case JOB_HAS_READ:
            job->state = take_read(job);
            break;
        case JOB_FILLING:
            job->state = fill_row(job, worker);
            break;
        case JOB_FAILED:
            job->state = handle_failure(job);
            break;
        case JOB_FINISHED:
        case JOB_RUN:
            return JOB_STEP_DONE;
        }
    }
}

/* A worker's time that is not reading or transforming counts as decoding. */
static enum job_step run_timed(struct job *job, struct worker_state *worker)
{
    struct work *work = &job->work;
    uint64_t began = now_ns(), before_ns = work_worker_ns(work);
    cpu_mark_renew(&worker->cpu_mark, began);
    enum job_step step = run(job, worker);
    uint64_t now = now_ns();
    work->decode_ns += before_ns + (now - began) - work_worker_ns(work);
    if (work->samples > 0)
        outliers_consider(&stream_meter(job->batch->stream)->outliers, job->sample.id, work,
                          &worker->cpu_mark, now);
    return step;
}

/* All of a run's time counts as reading from the page cache. */
static enum job_step step_run(struct job *job, struct worker_state *worker)
{
    struct batch *batch = job->batch;
    struct work work = {0};
    job->run.unfilled_count = 0;
    if (batch_is_wanted(batch)) {
        uint64_t began = now_ns();
        run_fill(&job->run, batch, &worker->run_scratch, &worker->kept_file, &work);
        work.read_ns = work.cached_read_ns = now_ns() - began;
    }
    uint32_t unfilled = job->run.unfilled_count;
    batch_settle(batch, job->run.rows - unfilled, &work);
    if (unfilled > 0)
        return JOB_STEP_SPLIT;
    free(job);
    return JOB_STEP_DONE;
}

enum job_step job_step(struct job *job, struct worker_state *worker)
{
    if (job->state == JOB_RUN)
        return step_run(job, worker);
    note_decoding(job);
    enum job_step step = batch_is_wanted(job->batch) ? run_timed(job, worker) : JOB_STEP_DONE;
    if (step != JOB_STEP_DONE) {
        note_set_stage(job->note, NOTE_UNUSED);
        return step;
    }
    activity_log_put_back(job->batch->pipeline->activity_log, job->note);
    sample_reset(&job->sample, job->batch->pipeline);
    cache_lookup_end(&job->lookup);
    batch_settle(job->batch, 1, &job->work);
    free(job);
    return JOB_STEP_DONE;
}
