#include "engine/job.h"

#include <inttypes.h>
#include <string.h>

#include "common/util.h"
#include "engine/parts.h"

#define MAX_FAILURES_PER_ROW 100

/*
 * A worker copies from the page cache for itself: that leaves the bytes in its own cache, and the
 * reading thread with next to nothing to do.
 */
#define MAX_OWN_READ (16 * MIB)

static bool workers_may_read = true;

void jobs_leave_reads_to_readers(void)
{
    workers_may_read = false;
}

static bool is_likely_cached(const struct job *job)
{
    return workers_may_read && !job->batch->pipeline->reads_direct &&
           !warmth_is_cold(stream_warmth(job->batch->stream));
}

static uint8_t *id_in_slot(const struct job *job)
{
    return job->batch->slot + job->batch->pipeline->layout.ids_offset +
           job->row * sizeof(job->sample.id);
}

static void route_read(struct job *job)
{
    const struct pipeline *pipeline = job->batch->pipeline;
    struct range *range = &job->sample.range;
    job->read.is_direct = pipeline->reads_direct;
    if (!pipeline->stage || job->read.is_local || range->file.is_copy)
        return;
    job->route = stage_route(pipeline->stage, pipeline->opened_ns, &job->read, &job->checked_ns);
    if (job->route == STAGE_WHOLE)
        *range = (struct range){range->file, 0, range->file.size};
}

/* Gets what it can without reading, and plans the read for the rest. */
static void gather(struct job *job, bool may_block)
{
    const struct pipeline *pipeline = job->batch->pipeline;
    struct sample *sample = &job->sample;
    job->error.code = 0;
    job->read = (struct read_request){.error = &job->error};
    job->route = STAGE_ORIGINAL;
    enum recall_state recalled = recall_look_up(&job->recall, pipeline, sample, &job->read);
    job->needs_read = recalled == RECALL_WAITING || recalled == RECALL_CHECKING;
    job->needs_planning = !job->needs_read && recall_wants_tables(&job->recall, pipeline) &&
                          !sample_look_up(sample, pipeline, job->key, may_block);
    if (job->needs_read || job->needs_planning)
        return;
    job->work.cache_hits = recalled == RECALL_FOUND;
    recall_apply(&job->recall, pipeline, sample);
    job->needs_read = sample_gather(sample, pipeline, 0, pipeline->field_count, &job->read,
                                    &job->error) == -EAGAIN;
    if (job->needs_read)
        route_read(job);
}

struct job *job_new(struct batch *batch, uint32_t row)
{
    struct job *job = malloc(sizeof(*job));
    if (!job) {
        struct error error;
        fail_no_memory(&error);
        report_fatal(&batch->report, row, NULL, &error);
        batch_settle(batch, 1, &(struct work){0});
        return NULL;
    }
    const struct pipeline *pipeline = batch->pipeline;
    const struct ring_request *request = &batch->request;
    /* The error's text and the path are kilobytes that need no zeroing. */
    memset(job, 0, offsetof(struct job, sample.path));
    job->batch = batch;
    job->row = row;
    job->sample.omitted_fields = batch->gds_fields;
    job->error.code = 0;
    job->key = (struct draw_key){pipeline->seed, request->epoch,
                                 request->position + (uint64_t)row * request->stride};
    if (request->flags & RING_REQUEST_HAS_IDS)
        memcpy(&job->sample.id, id_in_slot(job), sizeof(job->sample.id));
    else
        job->sample.id = parts_sample_at(pipeline, job->key);

    if (job->sample.id >= pipeline->source->samples)
        fail(&job->error, EINVAL, "index %" PRId64 " is not in the dataset",
             (int64_t)job->sample.id);
    else if (is_likely_cached(job))
        job->needs_planning = true;
    else
        gather(job, false);
    return job;
}

static void take_note(struct job *job, enum note_stage stage, const char *label, const char *path)
{
    job->note = job->note ?: notebook_take(job->batch->pipeline->notebook);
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
    if (!job->needs_read || !batch_is_wanted(job->batch))
        return false;
    job->read_began_ns = now_ns();
    if (job_waits(job))
        note_by_name(job, NOTE_READING);
    else
        take_note(job, NOTE_READING, "", job->read.path);
    return true;
}

void job_end_read(struct job *job)
{
    job->work.read_ns += now_ns() - job->read_began_ns;
    note_set_stage(job->note, NOTE_QUEUED);
    struct stage *stage = job->batch->pipeline->stage;
    if (job->recall.state == RECALL_CHECKING) {
        recall_note_check(&job->recall, &job->read);
        job->error.code = 0; /* the sample's own read will meet it again */
    } else if (job->error.code == -EIO && job->route == STAGE_COPY) {
        stage_give_up(stage, &job->error);
        job->error.code = 0;
    } else if (job->error.code) {
        sample_accept_new_size(&job->sample, &job->read);
        job->route = STAGE_ORIGINAL;
    } else if (job_waits(job)) {
        return;
    } else if (job->route == STAGE_CHECK) {
        stage_note_seen(stage, &job->read, job->read_began_ns);
    } else {
        if (job->route != STAGE_COPY)
            job->checked_ns = job->read_began_ns;
        fetch_note_version(&job->sample.fetch, &job->read.found);
        recall_note_read(&job->recall, &job->sample, &job->read.found, job->checked_ns);
    }
}

static int fill_row(struct job *job, struct tools *tools)
{
    struct batch *batch = job->batch;
    tools->transform_ns = 0;
    recall_keep(&job->recall, batch->pipeline, &job->sample, tools);
    int result = sample_fill(&job->sample, batch->pipeline, tools, job->key, batch->slot,
                             &batch->pool, job->row, &job->error);
    job->work.transform_ns += tools->transform_ns;
    if (result < 0)
        return result;
    memcpy(id_in_slot(job), &job->sample.id, sizeof(job->sample.id));
    batch->slot[batch->pipeline->layout.valid_offset + job->row] =
        job->row < batch->request.real_rows && job->failures == 0;
    job->work.samples = 1;
    return 0;
}

/* True if a substitute is planned. */
static bool handle_failure(struct job *job)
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
        return false;
    }
    report_skipped(&batch->report, job->row, path, &job->error);
    sample_reset(&job->sample, batch->pipeline);
    recall_end(&job->recall);
    job->sample.id =
        parts_substitute(batch->pipeline->source, job->sample.id, job->key, ++job->failures);
    gather(job, true);
    return true;
}

static bool suits_worker(const struct job *job)
{
    struct warmth *warmth = stream_warmth(job->batch->stream);
    if (job_waits(job) || !is_likely_cached(job))
        return false;
    if (job->read.length > MAX_OWN_READ)
        warmth_stay_cold(warmth, now_ns() + LONGEST_COLD_SPELL_NS);
    else if (job->read.is_local)
        return true;
    else if (job->batch->pipeline->stage) /* it will be local by and by */
        warmth_note_miss(warmth);
    else
        warmth_stay_cold(warmth, UINT64_MAX);
    return false;
}

static bool read_here(struct job *job, struct tools *tools)
{
    struct warmth *warmth = stream_warmth(job->batch->stream);
    if (!suits_worker(job) || !job_begin_read(job))
        return false;
    bool wants_bytes = !job_only_checks(job);
    if (wants_bytes && !(job->read.data = sample_read_buffer(&job->sample))) {
        fail_no_memory(&job->error);
        return false;
    }
    bool served = read_if_cached(&job->read, &tools->kept_file);
    if (served) {
        work_count_read(&job->work, &job->read);
        uint64_t before_ns = job->work.read_ns;
        job_end_read(job);
        job->work.cached_read_ns += job->work.read_ns - before_ns;
        warmth_note_hit(warmth);
    } else {
        if (wants_bytes)
            fetch_drop_chunk(&job->sample.fetch);
        warmth_note_miss(warmth);
    }
    note_decoding(job);
    return served;
}

static void stage_file(struct job *job)
{
    uint64_t began = now_ns();
    stage_keep(job->batch->pipeline->stage, &job->read, job->read_began_ns);
    uint64_t spent_ns = now_ns() - began;
    job->work.read_ns += spent_ns;
    job->work.cached_read_ns += spent_ns;
}

/* True if another read is planned. */
static bool advance(struct job *job, struct tools *tools)
{
    if (job->route == STAGE_WHOLE && job->read.data && !job->error.code)
        stage_file(job);
    while ((job->needs_read || job->needs_planning) && !job->error.code) {
        gather(job, false);
        if (job->needs_planning) { /* the reader has tables fetched from the disk in good time */
            warmth_note_miss(stream_warmth(job->batch->stream));
            gather(job, true);
        }
        if (job->needs_read && !read_here(job, tools) && !job->error.code)
            return true;
    }
    int result = job->error.code ?: fill_row(job, tools);
    if (result != -ESTALE || !sample_drop_tables(&job->sample, job->batch->pipeline))
        return result < 0 && handle_failure(job);
    gather(job, true);
    return true;
}

/* Whatever else a worker does for a sample counts as decoding it. */
static bool advance_timed(struct job *job, struct tools *tools)
{
    struct work *work = &job->work;
    uint64_t began = now_ns(), before_ns = work_worker_ns(work);
    cpu_mark_renew(&tools->cpu_mark, began);
    bool again = advance(job, tools);
    uint64_t now = now_ns();
    work->decode_ns += before_ns + (now - began) - work_worker_ns(work);
    if (work->samples > 0)
        outliers_consider(&stream_meter(job->batch->stream)->outliers, job->sample.id, work,
                          &tools->cpu_mark, now);
    return again;
}

bool job_process(struct job *job, struct tools *tools)
{
    note_decoding(job);
    if (batch_is_wanted(job->batch) && advance_timed(job, tools)) {
        note_set_stage(job->note, NOTE_UNUSED);
        return true;
    }
    notebook_put_back(job->batch->pipeline->notebook, job->note);
    sample_reset(&job->sample, job->batch->pipeline);
    recall_end(&job->recall);
    batch_settle(job->batch, 1, &job->work);
    free(job);
    return false;
}
